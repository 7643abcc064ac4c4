//! Holds an access to the alignment that its variable's declaration promises. Here every variable
//! lies well aligned, as it may by luck in any one build.

use super::Word;
use super::step::Core;
use super::thread::Local;
use crate::execution::Kind;
use crate::interpreter::address::Target;
use crate::interpreter::check::Object;
use crate::interpreter::program::{Access, NO_SITE, SiteId, Space, WIDEST};

impl<W: Word> Core<'_, '_, W> {
    #[cold]
    pub fn underaligned(&mut self, access: &Access, address: u64, writes: bool) {
        let Some(bounds) = self.bounds(access.space, address) else { return };
        // The compiler knows where it has put a variable, and may use that.
        if !self.machine.program.is_debug || self.source().expanded {
            return;
        }
        let declared = self.local_at(address).map_or(NO_SITE, |local| local.declared);
        let (site, id) = (self.site(), self.thread.actor.id);
        let sites = [site, if declared == site { NO_SITE } else { declared }];
        self.machine.checker.report.add(Kind::Misaligned, sites, |report| {
            format!(
                "{} {} {} bytes at once in {}, whose declaration aligns it to only {}",
                report.thread(id),
                if writes { "writes" } else { "reads" },
                access.size,
                report.object(bounds.object),
                bounds.align
            )
        });
    }

    /// The marked build gives the declarations of locals, which PTX does not.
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
            _ => self.declare_alignment(address, WIDEST.into(), NO_SITE),
        }
    }

    fn local_at(&mut self, address: u64) -> Option<&mut Local> {
        let Target::Local { object, .. } = self.machine.layout.resolve(address) else {
            return None;
        };
        self.thread.calls.locals.get_mut(object)
    }
}
