//! Tracks the origins of undefined values, and reports the values that affect the program.

use crate::emulator::interpreter::check::ids::{Object, ThreadId};
use crate::emulator::interpreter::check::report::Report;
use crate::emulator::interpreter::check::shadow::{Shadow, Tag};
use crate::emulator::interpreter::check::state::{Checker, Origin, OriginKind};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::program::{NO_SITE, SiteId};
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::findings::Kind;

impl Checker<'_> {
    #[cold]
    pub fn origin(&mut self, cause: OriginKind, created_at: SiteId) -> Tag {
        self.intern(Origin { cause, created_at, stored: None }, false)
    }

    pub fn intern(&mut self, origin: Origin, computed: bool) -> Tag {
        let index = if self.origins.len() < limits::ORIGINS {
            self.origins.insert_full(origin).0
        } else {
            self.origins.get_index_of(&origin).unwrap_or(0)
        };
        Tag::of_origin(index, computed)
    }

    /// The note to keep with an undefined value that a store puts in global memory. It is a
    /// finding only if it is still there at the end.
    #[cold]
    pub fn tag_stored_undefined(
        &mut self,
        shadow: Shadow,
        may_be_padding: bool,
        site: SiteId,
    ) -> Tag {
        let computed = shadow.tag.is_computed();
        let stored = Some((site, may_be_padding && !computed));
        self.intern(Origin { stored, ..self.origins[shadow.tag.origin()] }, computed)
    }

    pub fn is_tainted(&self, tag: Tag) -> bool {
        self.origins[tag.origin()].cause == OriginKind::Taint
    }

    pub fn is_from_a_variable(&self, tag: Tag) -> bool {
        matches!(
            self.origins[tag.origin()].cause,
            OriginKind::Register | OriginKind::Memory(Object::Local)
        )
    }

    /// Called for each undefined word of a result.
    pub fn check_undefined_result(&mut self, tag: Tag, buffer: usize) {
        match self.origins[tag.origin()].stored {
            Some((site, true)) => {
                self.report.record_unspecified(UnspecifiedBehaviour::UnwrittenBytes, site)
            }
            Some((site, false)) => {
                let buffer = self.report.describe_object(Object::Global(buffer));
                let kind = self.origins[tag.origin()].kind();
                self.report_use(kind, tag, site, |_| format!("ends up in {buffer}"));
            }
            None => {}
        }
    }

    /// `role` completes "uses it ...".
    #[cold]
    pub fn undefined_use(&mut self, tag: Tag, thread: ThreadId, site: SiteId, role: &str) {
        let kind = match self.origins[tag.origin()] {
            Origin { cause: OriginKind::LibraryLocal, stored: None, .. } => {
                Kind::LibraryUninitialised
            }
            origin => origin.kind(),
        };
        self.report_use(kind, tag, site, |report| {
            format!("is used {role} by {}", report.describe_thread(thread))
        });
    }

    fn report_use(
        &mut self,
        kind: Kind,
        tag: Tag,
        site: SiteId,
        describe_use: impl Fn(&Report) -> String,
    ) {
        let origin = self.origins[tag.origin()];
        let created_at = if origin.created_at == site { NO_SITE } else { origin.created_at };
        self.report.add(kind, [created_at, site], |report| {
            let value = match origin.cause {
                OriginKind::Register | OriginKind::Taint => "an uninitialised variable".into(),
                OriginKind::Memory(object) => {
                    format!(
                        "a value read from unwritten bytes of {}",
                        report.describe_object(object)
                    )
                }
                OriginKind::LibraryLocal => "an uninitialised variable of the toolkit's".into(),
                OriginKind::AsmOutput => "an output that inline assembly did not write".into(),
                OriginKind::AbsentLane => "a value shuffled from a lane that took no part".into(),
            };
            format!("{value} {}", describe_use(report))
        });
    }
}
