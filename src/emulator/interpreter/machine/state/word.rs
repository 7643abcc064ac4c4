//! The unit of registers and of memory: eight bytes, with their shadow in a checked run.

use crate::emulator::interpreter::check::{Shadow, Tag, Value};

pub const LOW_32_BITS: u64 = u32::MAX as u64;

/// The machine is compiled once for each kind of word. With plain `u64` every shadow is a
/// constant, so the code that handles shadows folds away.
pub trait Word: Copy + Send + Sync + 'static {
    const CHECKED: bool;
    const UNWRITTEN: Self;

    fn of(value: Value) -> Self;
    fn value(self) -> Value;

    /// The `size` bytes at `offset`, which is aligned and counts from any earlier word.
    #[inline(always)]
    fn part(self, offset: usize, size: u8) -> Value {
        let mut part = self.value().map(|bits| (bits >> (offset % 8 * 8)) & byte_mask(size));
        if part.shadow.undefined == 0 {
            part.shadow.tag = part.shadow.tag.as_provenance();
        }
        part
    }

    #[inline(always)]
    fn set_part(&mut self, offset: usize, size: u8, part: Value) {
        let place = byte_mask(size) << (offset % 8 * 8);
        let new = part.map(|bits| (bits << (offset % 8 * 8)) & place);
        let old = self.value().map(|bits| bits & !place);
        let tag = match (new.shadow.undefined, old.shadow.undefined) {
            (0, 0) => new.shadow.tag.as_provenance(),
            (0, _) => old.shadow.tag,
            _ if new.shadow.tag.as_origin() == Tag::NONE => Tag::FROM_REGISTER,
            _ => new.shadow.tag,
        };
        let shadow = Shadow { undefined: old.shadow.undefined | new.shadow.undefined, tag };
        *self = Self::of(Value { bits: old.bits | new.bits, shadow });
    }
}

/// `size` is from 1 to 8.
#[inline(always)]
pub fn byte_mask(size: u8) -> u64 {
    u64::MAX.wrapping_shr(64u32.wrapping_sub(u32::from(size) * 8))
}

impl Word for u64 {
    const CHECKED: bool = false;
    const UNWRITTEN: Self = 0;

    #[inline(always)]
    fn of(value: Value) -> Self {
        value.bits
    }

    #[inline(always)]
    fn value(self) -> Value {
        Value::defined(self)
    }
}

impl Word for Value {
    const CHECKED: bool = true;
    const UNWRITTEN: Self = Value { bits: 0, shadow: Shadow::UNWRITTEN };

    #[inline(always)]
    fn of(value: Value) -> Self {
        value
    }

    #[inline(always)]
    fn value(self) -> Value {
        self
    }
}
