//! Builds of a case, runs of them, and what can be learnt by comparing the runs. The oracles ask
//! these questions about every candidate, and triage asks them again about the result.

mod build;
mod casts;
mod change;
mod comparison;
mod crash;
mod difference;
mod doubt;
pub mod instrument;
mod launch_limits;
mod object_marks;
mod opaque;
mod probes;
pub mod rewrites;
pub mod sanitizer;
mod settle;
mod shared_memory;
mod signature;
mod stage;
mod suspects;
mod validator;

pub use build::{Build, Built};
pub use change::Change;
pub use comparison::{
    BUDGET_ALONE, BUDGET_BESIDE_GPU, Comparison, FIRST_RUNS, MAX_TOKENS_TO_INSTRUMENT, Observation,
};
pub use crash::{Crash, Voucher};
pub use difference::{Difference, Reference, Tolerance};
pub use doubt::{Doubt, Doubts, EvidenceGap, OpenDoubts, SourceDoubt};
pub use settle::Effect;
pub use signature::Signature;
pub use stage::Stage;
pub use suspects::{exposed_padding, for_probes};
pub use validator::{CheckedRun, Hazard, Validator, Waiver};

/// The shell function that builds a whole program, in `run.sh` and for the oracle alike.
pub const BUILD_FUNCTION: &str = include_str!("../../../kernels/repro/build.sh");

/// What an oracle has kept in a case, for triage to look into and for the bundle to show.
#[derive(Clone, Copy)]
pub enum Fault<'a> {
    WrongAnswer(&'a Comparison),
    /// Two builds of a whole program end differently, given these arguments.
    WholeProgram(&'a Comparison, &'a [String]),
    Hazard(&'a Hazard),
    Crash(&'a Crash),
    /// Only the oracle knows, so there is no experiment to run and no verdict.
    Unexplained {
        title: &'a str,
        reason: &'a str,
    },
}
