//! Builds a case, runs the builds and compares the results. The oracles do so for every candidate, and
//! triage does so again for the reduced case.

mod build;
mod builds;
mod casts;
mod change;
mod checked_run;
mod comparison;
mod crash;
mod difference;
mod doubt;
pub mod instrument;
mod launch_limits;
mod opaque;
mod probes;
mod resolve;
mod restrict_cause;
pub mod rewrites;
pub mod sanitizer;
mod shared_builds;
mod shared_memory;
mod signature;
mod stage;
mod static_doubts;
mod validator;
mod waiver;

pub use build::{Build, Built};
pub use builds::{Builds, CaseBuilds};
pub use change::Change;
pub use checked_run::CheckedRun;
pub use comparison::{
    BUDGET_WITH_GPU, BUDGET_WITHOUT_GPU, Comparison, FIRST_RUNS, MAX_TOKENS_TO_INSTRUMENT,
    Observation,
};
pub use crash::{Crash, SecondCompiler};
pub use difference::{Difference, Reference, Tolerance};
pub use doubt::{Doubt, Doubts, EvidenceGap, OpenDoubts, SourceDoubt};
pub use resolve::Effect;
pub use shared_builds::{LaunchBuilds, SharedBuilds, SharedModule};
pub use signature::Signature;
pub use stage::Stage;
pub use static_doubts::{exposed_padding, for_probes};
pub use validator::{Hazard, Validator};
pub use waiver::Waiver;

/// The shell function that builds a whole program. `run.sh` and the oracle both use it.
pub const BUILD_FUNCTION: &str = include_str!("../../../kernels/repro/build.sh");

/// The fault that an oracle has preserved, for triage to examine and for the bundle to reproduce.
#[derive(Clone, Copy)]
pub enum Fault<'a> {
    WrongAnswer(&'a Comparison),
    /// Two builds of a whole program end differently, given these arguments.
    WholeProgram(&'a Comparison, &'a [String]),
    Hazard(&'a Hazard),
    Crash(&'a Crash),
    /// Only the oracle can detect the fault, so there is no experiment to run and no verdict.
    Unexplained {
        title: &'a str,
        reason: &'a str,
    },
}
