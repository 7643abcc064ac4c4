//! `--run-on cpu`: the PTX interpreter, with its checks off.

use super::{Code, Executor, Place, RunOn, Terms, Witness};
use crate::emulator::interpreter::{self, Settings};
use crate::ptx::Arch;
use crate::ptx::launch::{Outcome, Plan};
use crate::support::cache::{self, Key};
use crate::support::cancel;
use anyhow::Result;
use std::sync::Arc;

pub const CPU: Place =
    Place { usage: &["cpu"], parse: |text| (text == "cpu").then(|| Ok(RunOn::cpu())) };

struct Interpreter;

pub fn interpreter() -> Arc<dyn Executor> {
    Arc::new(Interpreter)
}

impl Executor for Interpreter {
    fn identity(&self) -> Key {
        cache::key(&self.name())
    }

    fn name(&self) -> &str {
        "interpreter"
    }

    fn describe(&self, target: Arch) -> String {
        format!("{target} PTX in the interpreter, on no GPU")
    }

    fn witnesses(&self, part: Witness) -> bool {
        part == Witness::FrontEnd
    }

    fn run(&self, code: &Code, plan: &Plan, terms: Terms) -> Result<Outcome> {
        let Terms { budget, is_relocated, .. } = terms;
        let settings = Settings { budget, is_relocated, ..Settings::default() };
        let run = interpreter::run(code.ptx, plan, &settings);
        cancel::check().map(|()| run.outcome)
    }
}
