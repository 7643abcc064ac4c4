//! Adds findings at the running thread's current instruction.

use crate::emulator::interpreter::machine::state::{ThreadContext, Word};
use crate::emulator::interpreter::program::NO_SITE;
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

impl<W: Word> ThreadContext<'_, '_, W> {
    /// Adds a finding at this instruction. `action` follows the thread's name.
    #[cold]
    pub fn report(&mut self, kind: Kind, action: impl FnOnce() -> String) {
        let (sites, id) = ([self.site(), NO_SITE], self.thread.sync.id);
        let report = &mut self.machine.checker.report;
        report.add(kind, sites, |report| format!("{} {}", report.describe_thread(id), action()));
    }

    /// As `report`, for a finding that ends the run.
    #[cold]
    pub fn trap(&mut self, kind: Kind, action: &str) -> Box<Outcome> {
        let sites = [self.site(), NO_SITE];
        let report = &mut self.machine.checker.report;
        let detail = format!("{} {action}", report.describe_thread(self.thread.sync.id));
        Box::new(report.trap(kind, &sites, detail))
    }

    /// Like `trap`, for an address that leads to no object or function.
    #[cold]
    pub fn trap_unmapped(&mut self, action: &str) -> Box<Outcome> {
        self.machine.checker.report.hit_unmapped_address = true;
        self.trap(Kind::OutOfBounds, action)
    }

    #[cold]
    pub fn record_unspecified(&mut self, behaviour: UnspecifiedBehaviour) {
        let site = self.site();
        self.machine.checker.report.record_unspecified(behaviour, site);
    }
}
