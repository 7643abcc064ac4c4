//! Tracks the origins of undefined values, and reports the values that affect the program.

use crate::emulator::interpreter::check::ids::{Object, ThreadId};
use crate::emulator::interpreter::check::report::Report;
use crate::emulator::interpreter::check::shadow::{Note, Shadow};
use crate::emulator::interpreter::check::state::{Cause, Checker, Origin};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::program::{NO_SITE, SiteId};
use crate::emulator::interpreter::results::UnspecifiedBehaviour;

impl Checker<'_> {
    #[cold]
    pub fn origin(&mut self, cause: Cause, born: SiteId) -> Note {
        self.intern(Origin { cause, born, stored: None }, false)
    }

    pub fn intern(&mut self, origin: Origin, computed: bool) -> Note {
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

    fn report_use(&mut self, note: Note, site: SiteId, fate: impl Fn(&Report) -> String) {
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
