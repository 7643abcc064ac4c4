//! Simulates a cubin's machine code (SASS), to show ptxas bugs without a GPU.
//!
//! The simulator serves only to diagnose builds for NVIDIA's GPUs: it reads what `nvdisasm` prints,
//! and emits no code. It does not model timing, scoreboards, the driver or the hardware itself.

mod decode;
mod error;
mod instruction;
mod layout;
mod listing;
mod machine;
mod module;
mod syntax;
mod validated;

pub use listing::{Listing, MachineCode, source_line};
pub use validated::is_validated;

use crate::ptx::launch::divergence::{self, Divergence, Place};
use crate::ptx::launch::probe::{Probe, Probed};
use crate::ptx::launch::{Image, Outcome, Plan};
use error::{RunError, RunResult};
use machine::Machine;
use module::Module;
use std::collections::BTreeSet;

/// The simulated architectures, for messages.
pub const ARCHITECTURES: &str = "sm_90, sm_100, sm_103, sm_120 and sm_121";

pub struct Program<'a> {
    pub cubin: &'a [u8],
    pub listing: Listing,
}

pub struct Run {
    pub outcome: Outcome,
    /// The instruction variants that were executed.
    pub forms: BTreeSet<String>,
}

pub fn simulates(architecture: u32) -> bool {
    layout::DriverBank::of(architecture).is_some()
}

impl Program<'_> {
    fn load(&self, plan: &Plan) -> RunResult<Module<'_>> {
        Module::load(self.cubin, &self.listing, plan)
    }

    /// Finds where this build's values first diverge from those of the correct build `right`, and
    /// returns that with the instruction's text.
    pub fn first_divergence(
        &self,
        right: &Self,
        plan: &Plan,
        difference: Place,
    ) -> Option<(Divergence, String)> {
        let (wrong, right) = ((self.load(plan).ok()?, plan), (right.load(plan).ok()?, plan));
        let divergence = divergence::first_divergence(&wrong, &right, difference)?;
        let text = self.listing.lines[divergence.instruction].clone();
        Some((divergence, text))
    }

    /// `budget` is in thread-instructions. Ctrl-C cuts the run short, and its result then means nothing.
    pub fn run(&self, plan: &Plan, budget: u64) -> Run {
        let mut variants = BTreeSet::new();
        let result = self.load(plan).and_then(|module| {
            let mut machine = Machine::new(&module, plan, budget);
            let result = machine.run();
            let executed = machine.was_executed.iter().enumerate().filter(|(_, was)| **was);
            variants
                .extend(executed.flat_map(|(index, _)| module.instruction(index).variants.clone()));
            result
        });
        let outcome = match result {
            Ok((buffers, printed)) => Outcome::Finished { buffers, printed },
            Err(RunError::Trapped(error, what)) => Outcome::Trapped(error, what),
            Err(RunError::OverBudget) => Outcome::TimedOut,
            Err(RunError::Refused(why)) => Outcome::Refused(why),
        };
        Run { outcome, forms: variants }
    }
}

impl Probed for (Module<'_>, &Plan) {
    fn address(&self, buffer: usize) -> Option<u64> {
        Some(self.0.memory(self.1).ok()?.1[buffer].start)
    }

    fn run(&self, probe: &mut Probe, budget: u64) -> (Option<Vec<Image>>, u64) {
        let mut machine = Machine::new(&self.0, self.1, budget);
        machine.probe = Some(std::mem::take(probe));
        let result = machine.run();
        *probe = machine.probe.take().unwrap_or_default();
        (result.ok().map(|(buffers, _)| buffers), machine.steps)
    }
}
