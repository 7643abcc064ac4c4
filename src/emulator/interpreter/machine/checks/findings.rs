//! Adds findings at the running thread's current instruction.

use crate::emulator::interpreter::machine::state::{Core, Word};
use crate::emulator::interpreter::program::NO_SITE;
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

impl<W: Word> Core<'_, '_, W> {
    /// Adds a finding at this instruction. `deed` follows the thread's name.
    #[cold]
    pub fn report(&mut self, kind: Kind, deed: impl FnOnce() -> String) {
        let (sites, id) = ([self.site(), NO_SITE], self.thread.actor.id);
        let report = &mut self.machine.checker.report;
        report.add(kind, sites, |report| format!("{} {}", report.thread(id), deed()));
    }

    /// As `report`, for a finding that ends the run.
    #[cold]
    pub fn fault(&mut self, kind: Kind, deed: &str) -> Box<Outcome> {
        let sites = [self.site(), NO_SITE];
        let report = &mut self.machine.checker.report;
        let detail = format!("{} {deed}", report.thread(self.thread.actor.id));
        Box::new(report.fault(kind, &sites, detail))
    }

    /// As `fault`, for an address that leads to no object or function.
    #[cold]
    pub fn wild_fault(&mut self, deed: &str) -> Box<Outcome> {
        self.machine.checker.report.went_wild = true;
        self.fault(Kind::OutOfBounds, deed)
    }

    #[cold]
    pub fn take_liberty(&mut self, liberty: UnspecifiedBehaviour) {
        let site = self.site();
        self.machine.checker.report.take_liberty(liberty, site);
    }
}
