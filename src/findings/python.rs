//! What usually fixes a finding, in the words of a Python kernel language.

use super::Kind;
use crate::ptx::KernelLanguage::{self, Inductor, Numba, Triton};

/// `None` where the general advice holds in that language too.
pub fn advice(kind: Kind, language: KernelLanguage) -> Option<&'static str> {
    Some(match (language, kind) {
        (_, Kind::StreamRace) => {
            "order the two streams, as `torch.cuda.Stream.wait_stream` or an event does, or synchronise the first"
        }
        (Triton | Inductor, Kind::Uninitialised) => {
            "write the array before it is read, or make it with `zeros` in place of `empty`"
        }
        (Inductor, Kind::OutOfBounds | Kind::Trap) => {
            "check the indices in your tensors; if those are right, report this kernel to PyTorch"
        }
        (Triton | Inductor, Kind::UnusedRacyRead) => {
            "Triton gives several threads each element of a small tile, and one stores it; if that is all, nothing needs to change"
        }
        (Inductor, Kind::AtomicOrder) => {
            "if every run must give the same bits, call `torch.use_deterministic_algorithms(True)`"
        }
        (Inductor, _) if kind.is_error() => {
            "you did not write this kernel: report it to PyTorch, and meanwhile leave its operator out with `torch.compiler.disable`"
        }
        (Triton, Kind::OutOfBounds) => {
            "give the access a `mask=` that leaves out every offset past the tensor, or make the tensor larger"
        }
        (Triton, Kind::GlobalRace | Kind::SameValueRace | Kind::RacyRead) => {
            "give each program elements of its own, put `tl.debug_barrier()` between two accesses of one program, or use `tl.atomic_*`"
        }
        (Triton, Kind::SharedRace | Kind::MissingSyncwarp) => {
            "Triton places shared memory and its barriers, so report this to it; `tl.debug_barrier()` between the lines may avoid it"
        }
        (Triton, Kind::Misaligned) => {
            "correct the `tl.multiple_of` or `tl.max_contiguous` that promises this alignment"
        }
        (Triton, Kind::UnawaitedLaunch) => "call `tl.extra.cuda.gdc_wait()` before the access",
        (Numba, Kind::OutOfBounds) => {
            "guard the access with `if i < array.size:`, or make the array larger"
        }
        (Numba, Kind::SharedRace) => {
            "order the two accesses with `cuda.syncthreads()` or `cuda.syncwarp()`, or use `cuda.atomic`"
        }
        (Numba, Kind::GlobalRace) => {
            "give each thread elements of its own, use `cuda.atomic`, or order them with `cuda.syncthreads()` or another launch"
        }
        (Numba, Kind::MissingSyncwarp) => "put `cuda.syncwarp()` between the two accesses",
        (Numba, Kind::MissingFence) => {
            "put `cuda.threadfence()` between the data's store and the flag's"
        }
        _ => return None,
    })
}

/// Whether every kernel in this language may have the finding, with no harm and no way to mend it.
pub fn is_by_design(kind: Kind, language: KernelLanguage) -> bool {
    language == Inductor && matches!(kind, Kind::SameValueRace | Kind::UnusedRacyRead)
}
