//! Runs a recorded program's launches, in its unoptimised build, on one executor.

use super::module::Module;
use super::{NotCovered, Program};
use crate::execution::{Outcome, Plan};
use crate::gpu::Card;
use crate::interpreter::Settings;
use crate::lab::{Executor, Lab};
use crate::toolkit::{Ptx, flags};
use anyhow::Result;
use std::time::Duration;

/// Thread-instructions that the interpreter gives one launch.
const BUDGET: u64 = 2_000_000_000;
const GPU_LIMIT: Duration = Duration::from_secs(60);

pub struct Device<'a> {
    lab: &'a Lab,
    pub ptx: Ptx,
    pub module: Module,
    gpu: Option<(&'a Card, Vec<u8>)>,
}

impl<'a> Device<'a> {
    pub fn new(
        lab: &'a Lab,
        executor: &'a Executor,
        program: &Program,
        text: String,
    ) -> Result<Self> {
        let module = Module::read(&text);
        let ptx = Ptx { text, symbols: Vec::new(), warnings: String::new() };
        let assemble = |card| -> Result<_> {
            let flags = flags::unoptimised(program.flags);
            let cubin = lab.assemble(program.toolkit, &ptx, (program.arch, &flags), card)?;
            let refusal = |log| NotCovered(format!("code that {} cannot run:\n{log}", card.name));
            Ok((card, cubin.map_err(refusal)?))
        };
        let gpu = executor.card().map(assemble).transpose()?;
        Ok(Self { lab, ptx, module, gpu })
    }

    pub fn run(&self, plan: &Plan) -> Result<Outcome> {
        if let Some((card, cubin)) = &self.gpu {
            return self.lab.launch(card, cubin, plan, GPU_LIMIT);
        }
        let settings = Settings { checked: false, budget: BUDGET, user_files: Vec::new() };
        Ok(self.lab.interpret(&self.ptx, plan, &settings)?.outcome)
    }

    /// How long a launch may take.
    pub fn patience(&self) -> String {
        match self.gpu {
            Some(_) => format!("{} s on the GPU", GPU_LIMIT.as_secs()),
            None => format!("{BUDGET} instructions in the interpreter"),
        }
    }
}
