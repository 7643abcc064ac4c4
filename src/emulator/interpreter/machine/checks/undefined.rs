//! Detects the running thread's uses of undefined values.

use crate::emulator::interpreter::check::{Object, OriginKind, Tag, Value};
use crate::emulator::interpreter::machine::state::{ThreadContext, Word};
use crate::emulator::interpreter::program::{Mark, NO_SITE, Source};
use crate::findings::Kind;

impl<W: Word> ThreadContext<'_, '_, W> {
    /// The bits of a value that must be defined. `role` completes "is used ...".
    #[inline(always)]
    pub fn require_defined(&mut self, value: Value, mask: u64, role: &str) -> u64 {
        if W::CHECKED && value.shadow.undefined & mask != 0 {
            self.undefined_use(value.shadow.tag, role);
        }
        value.bits & mask
    }

    #[cold]
    fn undefined_use(&mut self, tag: Tag, role: &str) {
        if self.machine.checker.is_tainted(tag) {
            self.machine.checker.has_tainted_use = true;
            return;
        }
        // The marks branch on every operand, though the program itself may not.
        let function = self.machine.program.functions.get(self.thread.frame.function);
        if function.is_some_and(|it| Mark::is_helper(&it.name)) {
            return self.report(Kind::IndeterminateValue, || "reads what nothing wrote".into());
        }
        let (id, site) = (self.thread.sync.id, self.site());
        self.machine.checker.undefined_use(tag, id, site, role);
    }

    /// Gives a value that comes from unwritten memory its origin.
    #[inline(always)]
    pub fn with_origin(&mut self, mut value: Value, object: Object) -> Value {
        if W::CHECKED && value.shadow.undefined != 0 && value.shadow.tag.as_origin() == Tag::NONE {
            let site = self.site();
            let cause = match (object, site) {
                (Object::Local, NO_SITE) if self.source().in_template_header => {
                    OriginKind::LibraryLocal
                }
                _ => OriginKind::Memory(object),
            };
            value.shadow.tag = self.machine.checker.origin(cause, site);
        }
        value
    }

    /// C++ forbids even reading a variable that has no value, wherever the value then goes.
    #[inline(always)]
    pub fn check_indeterminate(&mut self, value: Value, mask: u64) {
        if W::CHECKED && value.shadow.undefined & mask == mask && mask != 0 {
            self.report_indeterminate(value.shadow.tag);
        }
    }

    #[cold]
    fn report_indeterminate(&mut self, tag: Tag) {
        let Source { own, expanded, .. } = self.source();
        let is_written_so = own && !expanded && self.machine.program.is_debug;
        if is_written_so && self.machine.checker.is_from_a_variable(tag) {
            self.report(Kind::IndeterminateValue, || "reads a variable that nothing wrote".into());
        }
    }
}
