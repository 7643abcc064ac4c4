//! Checks an access against the alignment that its variable's declaration guarantees. The interpreter
//! aligns every variable generously, as any one build may by luck, so the address alone would not tell.

use crate::emulator::interpreter::check::Object;
use crate::emulator::interpreter::machine::state::{ThreadContext, Word};
use crate::emulator::interpreter::program::{Access, NO_SITE, SiteId, Space, WIDEST};
use crate::findings::Kind;

impl<W: Word> ThreadContext<'_, '_, W> {
    #[cold]
    pub fn report_underaligned(&mut self, access: &Access, address: u64, writes: bool) {
        // The compiler knows where it has put a variable, and may use that.
        if self.machine.program.is_debug && !self.source().expanded {
            let verb = if writes { "writes" } else { "reads" };
            let action = || format!("{verb} {} bytes at once", access.size);
            self.report_alignment(Kind::Misaligned, (access.space, address), action);
        }
    }

    /// A cast gives an address a type that needs `align`. The mark on it tells an access of the user's
    /// own from the compiler's copy of a struct.
    pub fn check_cast_alignment(&mut self, address: u64, align: u64, is_accessed: bool) {
        let align = align.min(WIDEST.into());
        if self.bounds(Space::Generic, address).is_some_and(|it| u64::from(it.align) < align) {
            let kind = if is_accessed { Kind::Misaligned } else { Kind::UnderAligned };
            let action = || format!("casts to a type that needs an alignment of {align} bytes");
            self.report_alignment(kind, (Space::Generic, address), action);
        }
    }

    fn report_alignment(
        &mut self,
        kind: Kind,
        (space, address): (Space, u64),
        action: impl FnOnce() -> String,
    ) {
        let Some(bounds) = self.bounds(space, address) else { return };
        let declared = self.local_at(address).map_or(NO_SITE, |local| local.declared);
        let (site, id) = (self.site(), self.thread.sync.id);
        let sites = [site, if declared == site { NO_SITE } else { declared }];
        self.machine.checker.report.add(kind, sites, |report| {
            format!(
                "{} {} in {}, whose declaration aligns it to only {}",
                report.describe_thread(id),
                action(),
                report.describe_object(bounds.object),
                bounds.align
            )
        });
    }

    /// The instrumented build gives the declarations of locals, which PTX does not.
    pub fn declare_alignment(&mut self, address: u64, align: u64, declared: SiteId) {
        if let Some(local) = self.local_at(address) {
            (local.align, local.declared) = (align.clamp(1, WIDEST.into()) as u8, declared);
        }
    }

    /// Code that looks at an address may choose wide accesses by what it sees.
    pub fn trust_address(&mut self, address: u64) {
        match self.bounds(Space::Generic, address).map(|it| it.object) {
            Some(Object::Global(index)) => self.machine.globals[index].align = WIDEST,
            Some(Object::Shared(index)) => self.block.cluster.shared[index].align = WIDEST,
            _ => {
                self.thread.has_trusted_a_local |= self.local_at(address).is_some();
                self.declare_alignment(address, WIDEST.into(), NO_SITE)
            }
        }
    }
}
