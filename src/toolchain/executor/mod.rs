//! Executors: the ways to run a build, namely the PTX interpreter, the SASS simulator and a GPU.
//!
//! To add one, implement `Executor` in a file of its own, and add its `RunOnSyntax` to `SYNTAXES`.

mod gpu;
mod interface;
mod interpreter;
mod run_on;
mod simulator;

pub use gpu::{GPU_INDEX_VARIABLE, cards, local as local_gpu};
pub use interface::{Code, Component, Executor, ProgramHost, RunOptions};
pub use interpreter::interpreter;
pub use run_on::RunOn;
pub use simulator::for_target as simulator;

use crate::support::output::one_of;
use run_on::{ParseError, RunOnSyntax};
use std::str::FromStr;

const SYNTAXES: &[RunOnSyntax] =
    &[AUTO, interpreter::CPU, simulator::SASS, gpu::LOCAL, gpu::REMOTE];

const AUTO: RunOnSyntax =
    RunOnSyntax { usage: &["auto"], parse: |text| (text == "auto").then(|| Ok(RunOn::auto())) };

impl RunOn {
    /// A local GPU if there is one, and otherwise the interpreter.
    pub fn auto() -> Self {
        Self::automatic(|target| Ok(gpu::local(None, target).unwrap_or_else(|_| interpreter())))
    }

    /// Lists the accepted values, for help and error messages.
    pub fn usage() -> String {
        one_of(SYNTAXES.iter().flat_map(|syntax| syntax.usage).copied(), "or")
    }
}

impl FromStr for RunOn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match SYNTAXES.iter().find_map(|syntax| (syntax.parse)(text)) {
            Some(Ok(run_on)) => Ok(run_on),
            Some(Err(ParseError::BadHost(host))) => {
                Err(format!("`{host}` is not the name of a host"))
            }
            Some(Err(ParseError::BadOrdinal)) | None => Err(format!("expected {}", Self::usage())),
        }
    }
}
