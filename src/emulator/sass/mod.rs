//! Simulates a cubin's machine code, to show faults of ptxas where there is no card.
//!
//! It serves only to diagnose builds for NVIDIA's cards: it reads what `nvdisasm` prints, and emits
//! no code. Timing, scoreboards, the driver and the card itself are beyond it.

mod decode;
mod held;
mod instruction;
mod layout;
mod listing;
mod machine;
mod module;
mod syntax;

pub use held::is_held;
pub use listing::{Listing, MachineCode, source_line};

use crate::ptx::launch::divergence::{self, Divergence, Place};
use crate::ptx::launch::probe::{Probe, Probed};
use crate::ptx::launch::{Image, LaunchError, Outcome, Plan};
use machine::Machine;
use module::Module;
use std::collections::BTreeSet;

/// As a message names them.
pub const ARCHITECTURES: &str = "sm_90, sm_100, sm_103, sm_120 and sm_121";

pub struct Program<'a> {
    pub cubin: &'a [u8],
    pub listing: Listing,
}

pub struct Run {
    pub outcome: Outcome,
    /// Those of the instructions that were executed.
    pub forms: BTreeSet<String>,
}

/// Why a run ends before its end.
pub enum Stop {
    Trapped(LaunchError, String),
    Endless,
    Refused(String),
}

type Running<T> = Result<T, Stop>;

fn refused<T>(why: impl Into<String>) -> Running<T> {
    Err(Stop::Refused(why.into()))
}

pub fn simulates(architecture: u32) -> bool {
    layout::DriverBank::of(architecture).is_some()
}

impl Program<'_> {
    fn load(&self, plan: &Plan) -> Running<Module<'_>> {
        Module::load(self.cubin, &self.listing, plan)
    }

    /// Where its values part from those of a build that is right, with the text of that instruction.
    pub fn first_divergence(
        &self,
        right: &Self,
        plan: &Plan,
        place: Place,
    ) -> Option<(Divergence, String)> {
        let (wrong, right) = ((self.load(plan).ok()?, plan), (right.load(plan).ok()?, plan));
        let parting = divergence::first_divergence(&wrong, &right, place)?;
        let text = self.listing.lines[parting.instruction].clone();
        Some((parting, text))
    }

    /// `budget` is in thread-instructions. Ctrl-C cuts the run short, and its result then means nothing.
    pub fn run(&self, plan: &Plan, budget: u64) -> Run {
        let mut forms = BTreeSet::new();
        let result = self.load(plan).and_then(|module| {
            let mut machine = Machine::new(&module, plan, budget);
            let result = machine.run();
            let executed = machine.was_executed.iter().enumerate().filter(|(_, was)| **was);
            forms.extend(executed.flat_map(|(index, _)| module.instruction(index).forms.clone()));
            result
        });
        let outcome = match result {
            Ok((buffers, printed)) => Outcome::Finished { buffers, printed },
            Err(Stop::Trapped(error, what)) => Outcome::Trapped(error, what),
            Err(Stop::Endless) => Outcome::Endless,
            Err(Stop::Refused(why)) => Outcome::Refused(why),
        };
        Run { outcome, forms }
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
