//! `--run-on cpu`: the PTX interpreter, with its checks off.

use super::interface::{Code, Executor, ExecutorKind, RunOptions};
use super::run_on::{RunOn, RunOnSyntax};
use crate::emulator::interpreter::{self, Settings};
use crate::ptx::Arch;
use crate::ptx::launch::{Outcome, Plan};
use crate::support::cancel;
use anyhow::Result;
use std::sync::Arc;

pub const CPU: RunOnSyntax =
    RunOnSyntax { usage: &["cpu"], parse: |text| (text == "cpu").then(|| Ok(RunOn::cpu())) };

impl RunOn {
    pub fn cpu() -> Self {
        Self::new(|_| Ok(interpreter()))
    }
}

struct Interpreter;

pub fn interpreter() -> Arc<dyn Executor> {
    Arc::new(Interpreter)
}

impl Executor for Interpreter {
    fn kind(&self) -> ExecutorKind<'_> {
        ExecutorKind::Interpreter
    }

    fn name(&self) -> &str {
        "interpreter"
    }

    fn describe(&self, target: Arch) -> String {
        format!("{target} PTX in the interpreter, on no GPU")
    }

    fn run(&self, code: &Code, plan: &Plan, options: RunOptions) -> Result<Outcome> {
        let RunOptions { budget, is_relocated, .. } = options;
        let settings = Settings { budget, is_relocated, ..Settings::default() };
        let run = interpreter::run(code.ptx, plan, &settings);
        cancel::check().map(|()| run.outcome)
    }
}
