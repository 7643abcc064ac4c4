//! Detects arithmetic whose result depends on where the compiler places an object.
//!
//! A relocated run (every object at another address) does not reveal all such cases: it keeps each
//! object's alignment and the order of locals, which valid code and the interpreter rely on. Two
//! correct builds may differ in both.

use crate::emulator::interpreter::check::Object;
use crate::emulator::interpreter::machine::state::{Bounds, ThreadContext, Word};
use crate::emulator::interpreter::program::{NO_SITE, Pure, Space};
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::emulator::semantics::address::{SLOT_BITS, stays_near};
use crate::emulator::semantics::{Flow, Input, Signed, Watch};
use crate::findings::Kind;

impl<W: Word> ThreadContext<'_, '_, W> {
    #[inline(always)]
    pub fn check_address_arithmetic(
        &mut self,
        pure: &Pure,
        operands @ [a, b]: [u64; 2],
        result: u64,
    ) {
        if W::CHECKED && ((a | b) & pure.input_masks[0]) >> SLOT_BITS != 0 {
            self.check_address_operands(pure, operands, result);
        }
    }

    /// Only `size` bytes of `bits` go on.
    #[inline(always)]
    pub fn check_truncation(&mut self, bits: u64, size: u8) {
        if W::CHECKED && size < 8 && bits >> SLOT_BITS != 0 {
            self.check_truncated_address(bits);
        }
    }

    #[inline(never)]
    fn check_address_operands(&mut self, pure: &Pure, [a, b]: [u64; 2], result: u64) {
        if pure.inputs[0] != Input::Bits(64) || pure.flow == Flow::Select {
            return;
        }
        let is_a_difference = matches!(pure.watch, Watch::Overflow(Signed::Difference));
        if (pure.bits == 1 || is_a_difference) && stays_near(a, b) {
            [a, b].into_iter().for_each(|pointer| self.check_compared_pointer(pointer));
        }
        let bytes_left = [a, b].map(|bits| self.bytes_left_in_variable(bits));
        let is_a_step = matches!(pure.flow, Flow::Upward | Flow::Or) && stays_near(a, result);
        if bytes_left == [None; 2] || is_a_step || (pure.inputs.len() > 1 && stays_near(a, b)) {
            return;
        }
        let is_equality = pure.bits == 1 && pure.apply([b, a, 0, 0]) == result;
        // The end of one variable may be the start of another.
        let may_touch = bytes_left.contains(&Some(0)) && !bytes_left.contains(&None);
        if !is_equality {
            [a, b].into_iter().for_each(|bits| self.trust_address(bits));
        }
        if !is_equality || may_touch {
            self.depends_on_placement();
        }
    }

    /// The optimiser takes it that a pointer lies within its object or at its end.
    fn check_compared_pointer(&mut self, pointer: u64) {
        let machine = &*self.machine;
        if machine.program.is_debug
            && machine.layout.may_be_address(pointer)
            && self.source().own
            && let Some(Bounds { object, offset, size, .. }) = self.bounds(Space::Generic, pointer)
            && offset > size
        {
            let (sites, id) = ([self.site(), NO_SITE], self.thread.sync.id);
            self.machine.checker.report.add(Kind::PointerComparison, sites, |report| {
                format!(
                    "{} compares or subtracts a pointer to byte {} of {}, which has {size} bytes",
                    report.describe_thread(id),
                    offset as i64,
                    report.describe_object(object)
                )
            });
        }
    }

    #[inline(never)]
    fn check_truncated_address(&mut self, bits: u64) {
        // A copy of an aggregate may move a pointer in pieces.
        if self.bytes_left_in_variable(bits).is_some() && !self.source().expanded {
            self.trust_address(bits);
            self.depends_on_placement();
        }
    }

    fn depends_on_placement(&mut self) {
        // The toolkit's code looks at alignment only to choose between equal ways.
        if self.source().own {
            self.record_unspecified(UnspecifiedBehaviour::Placement);
        }
    }

    /// The bytes up to the end of the variable that this points into, if it does. A buffer is no
    /// variable: it is aligned alike in every build.
    fn bytes_left_in_variable(&self, bits: u64) -> Option<u64> {
        let Bounds { object, offset, size, .. } = self.bounds(Space::Generic, bits)?;
        let is_buffer = matches!(object, Object::Global(index)
            if self.machine.plan.buffers.get(index).is_some_and(|buffer| buffer.symbol.is_none()));
        size.checked_sub(offset).filter(|_| !is_buffer)
    }
}
