//! The `reduce` binary.

/// A checked run makes millions of small allocations, for which the C library's takes a third of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cuda_reduce::main()
}
