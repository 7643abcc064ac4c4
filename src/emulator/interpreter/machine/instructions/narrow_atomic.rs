//! libcu++ implements 8-bit and 16-bit atomics on the enclosing 32-bit word. This recovers the access
//! that the source asked for, so that the neighbouring bytes cause no false findings.

use crate::emulator::interpreter::check::Value;
use crate::emulator::interpreter::machine::state::{ThreadContext, Word};
use crate::emulator::interpreter::program::{Access, Strength};

/// How many calls lie between the function that widens an atomic and the instruction.
const MAX_WIDENING_DEPTH: usize = 3;

impl<W: Word> ThreadContext<'_, '_, W> {
    /// The access that the source asks for, where libcu++ has widened it to the word around it. Also
    /// gives its address, and how many bits up that word it lies.
    #[inline(always)]
    pub fn source_access(&self, access: &Access, pointer: Value) -> (Access, Value, u32) {
        let may_be_widened = access.order.strength != Strength::Plain && access.size <= 4;
        let narrow = may_be_widened.then(|| self.narrowed_atomic(access, pointer)).flatten();
        narrow.unwrap_or((*access, pointer, 0))
    }

    fn narrowed_atomic(&self, access: &Access, word: Value) -> Option<(Access, Value, u32)> {
        let frames = self.thread.calls.callers.iter().skip(1).chain([&self.thread.frame]);
        frames.rev().take(MAX_WIDENING_DEPTH).find_map(|frame| {
            let function = &self.machine.program.functions[frame.function];
            let size = function.narrow_atomic.filter(|&size| size < access.size)?;
            let position = frame.position + function.params.first()?.offset;
            let pointer = self.stacks.memory.get(position / 8)?.get(self.thread.lane()).value();
            let offset =
                pointer.bits.checked_sub(word.bits).filter(|&it| it < access.size.into())?;
            Some((
                Access { element: size, size, needed: size, ..*access },
                pointer,
                8 * offset as u32,
            ))
        })
    }
}
