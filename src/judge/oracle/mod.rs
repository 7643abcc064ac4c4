//! Oracles: each decides whether a case still shows the fault.
//!
//! To add one, implement `Spec` and `Oracle` in a file of its own, and give it a line in `ORACLES` in
//! `question.rs`.

mod cause;
mod comparisons;
mod config;
mod crash;
mod hazard;
mod interface;
mod prefetch;
mod script;
mod settings;
mod spec;
mod whole_program;
mod wrong_answer;

pub use config::{Options, OracleConfig};
pub use hazard::NO_HAZARD;
pub use interface::{CachePolicy, Oracle, Reproduced};
pub use settings::InputTraits;
pub use spec::Method;
pub use whole_program::WholeProgram;
