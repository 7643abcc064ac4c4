//! Where undefined values come from, and the findings for those that come to matter.

use super::{Checker, Note, Object, Shadow, ThreadId};
use crate::emulator::interpreter::program::{NO_SITE, SiteId};
use crate::emulator::interpreter::{UnspecifiedBehaviour, limits};
use crate::findings::Kind;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    Register,
    Memory(Object),
    /// Inline assembly skipped the instruction that writes it.
    AsmOutput,
    /// A shuffle read from a lane that took no part.
    AbsentLane,
    /// It is defined, and only followed to see what it decides.
    Taint,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    cause: Cause,
    born: SiteId,
    /// The store that put it in global memory, and whether that may have been a copy of padding.
    stored: Option<(SiteId, bool)>,
}

impl Origin {
    pub const REGISTER: Origin = Origin { cause: Cause::Register, born: NO_SITE, stored: None };

    fn kind(self) -> Kind {
        match self.cause {
            Cause::Register | Cause::Memory(_) | Cause::AsmOutput | Cause::Taint => {
                Kind::Uninitialised
            }
            Cause::AbsentLane => Kind::BadWarpMask,
        }
    }
}

impl Checker<'_> {
    #[cold]
    pub fn origin(&mut self, cause: Cause, born: SiteId) -> Note {
        self.intern(Origin { cause, born, stored: None }, false)
    }

    pub(super) fn intern(&mut self, origin: Origin, computed: bool) -> Note {
        let index = if self.origins.len() < limits::ORIGINS {
            self.origins.insert_full(origin).0
        } else {
            self.origins.get_index_of(&origin).unwrap_or(0)
        };
        Note::of_origin(index, computed)
    }

    /// The note to keep with an undefined value that a store puts in global memory. It is a
    /// finding only if it is still there at the end.
    #[cold]
    pub fn spill(&mut self, shadow: Shadow, may_be_padding: bool, site: SiteId) -> Note {
        let computed = shadow.note.is_computed();
        let stored = Some((site, may_be_padding && !computed));
        self.intern(Origin { stored, ..self.origins[shadow.note.origin()] }, computed)
    }

    pub fn is_tainted(&self, note: Note) -> bool {
        self.origins[note.origin()].cause == Cause::Taint
    }

    pub fn is_from_a_variable(&self, note: Note) -> bool {
        matches!(self.origins[note.origin()].cause, Cause::Register | Cause::Memory(Object::Local))
    }

    /// Called for each undefined word of a result.
    pub fn left_in_result(&mut self, note: Note, buffer: usize) {
        match self.origins[note.origin()].stored {
            Some((site, true)) => {
                self.report.take_liberty(UnspecifiedBehaviour::UnwrittenBytes, site)
            }
            Some((site, false)) => {
                let buffer = self.report.object(Object::Global(buffer));
                self.report_use(note, site, |_| format!("ends up in {buffer}"));
            }
            None => {}
        }
    }

    /// `role` completes "uses it ...".
    #[cold]
    pub fn undefined_use(&mut self, note: Note, thread: ThreadId, site: SiteId, role: &str) {
        self.report_use(note, site, |report| {
            format!("is used {role} by {}", report.thread(thread))
        });
    }

    fn report_use(&mut self, note: Note, site: SiteId, fate: impl Fn(&super::Report) -> String) {
        let origin = self.origins[note.origin()];
        let born = if origin.born == site { NO_SITE } else { origin.born };
        self.report.add(origin.kind(), [born, site], |report| {
            let value = match origin.cause {
                Cause::Register | Cause::Taint => "an uninitialised variable".into(),
                Cause::Memory(object) => {
                    format!("a value read from unwritten bytes of {}", report.object(object))
                }
                Cause::AsmOutput => "an output that inline assembly did not write".into(),
                Cause::AbsentLane => "a value shuffled from a lane that took no part".into(),
            };
            format!("{value} {}", fate(report))
        });
    }
}
