//! Runs PTX with a `Probe` attached, which sees each result and store of one thread. This is used
//! to find the first instruction at which two builds diverge.

use super::decode;
use super::machine::{Machine, Schedule};
use super::program::{NO_SITE, Program};
use super::settings::{FastPathThresholds, Settings};
use crate::ptx::Ptx;
use crate::ptx::launch::probe::{Probe, Probed};
use crate::ptx::launch::{Image, Outcome, Plan};

pub struct Probing<'a> {
    program: Program,
    plan: &'a Plan,
    settings: Settings,
}

impl<'a> Probing<'a> {
    pub fn new(ptx: &Ptx, plan: &'a Plan, user_files: Vec<String>) -> Option<Self> {
        let settings = Settings {
            user_files,
            is_probed: true,
            fast_paths: FastPathThresholds::NEVER,
            ..Settings::default()
        };
        Some(Self { program: decode::decode(ptx, plan, &settings).ok()?, plan, settings })
    }

    /// Returns an instruction's text, and its line in the user's source.
    pub fn instruction(&self, index: usize) -> (String, Option<u32>) {
        let site = self.program.sources[index].site;
        (
            self.program.texts[index].clone(),
            (site != NO_SITE).then(|| self.program.sites[site as usize].line),
        )
    }
}

impl Probed for Probing<'_> {
    fn address(&self, buffer: usize) -> Option<u64> {
        Some(self.program.layout.global(buffer))
    }

    fn run(&self, probe: &mut Probe, budget: u64) -> (Option<Vec<Image>>, u64) {
        let mut machine = Machine::<u64>::new(&self.program, self.plan, Schedule::Lockstep, budget)
            .with_settings(&self.settings);
        machine.probe = Some(Box::new(std::mem::take(probe)));
        let outcome = machine.run();
        *probe = *machine.probe.take().unwrap_or_default();
        match outcome {
            Outcome::Finished { buffers, .. } => (Some(buffers), machine.steps),
            _ => (None, machine.steps),
        }
    }
}
