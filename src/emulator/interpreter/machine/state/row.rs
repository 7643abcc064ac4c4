//! Thirty-two words side by side: one register or stack word for each lane of a warp, or one page of
//! memory. The bits are contiguous for the host's vector instructions, and common shadows need no allocation.

use super::word::{LOW_32_BITS, Word};
use crate::emulator::interpreter::check::{Shadow, Tag, Value};
use crate::emulator::interpreter::program::{Operand, Reg};
use crate::emulator::semantics::Lanes;
use crate::emulator::semantics::warp::lanes;
use std::marker::PhantomData;

/// Each mask has a bit for each word.
#[derive(Clone)]
#[repr(align(64))]
pub struct Row<W> {
    pub bits: Lanes,
    /// The low halves that nothing wrote, and the high ones.
    unwritten_halves: [u32; 2],
    /// The words with any other shadow.
    has_full_shadow: u32,
    /// Those of them whose shadow is not `common_shadow`, but their own in `shadows`.
    has_own_shadow: u32,
    common_shadow: Shadow,
    shadows: Option<Box<[Shadow; 32]>>,
    word: PhantomData<W>,
}

impl<W: Word> Row<W> {
    /// The most that one takes.
    pub const BYTES: usize = size_of::<Self>() + W::CHECKED as usize * size_of::<[Shadow; 32]>();

    pub fn defined(bits: Lanes) -> Self {
        Self {
            bits,
            unwritten_halves: [0; 2],
            has_full_shadow: 0,
            has_own_shadow: 0,
            common_shadow: Shadow::default(),
            shadows: None,
            word: PhantomData,
        }
    }

    pub fn unwritten() -> Self {
        Self { unwritten_halves: [u32::MAX; 2], ..Self::defined([0; 32]) }
    }

    /// The words that have a shadow.
    #[inline(always)]
    pub fn shadowed(&self) -> u32 {
        if W::CHECKED {
            self.unwritten_halves[0] | self.unwritten_halves[1] | self.has_full_shadow
        } else {
            0
        }
    }

    /// The same for only `size` bytes of each, at `offset` from any earlier word.
    #[inline(always)]
    pub fn shadowed_in(&self, offset: usize, size: u8) -> u32 {
        if W::CHECKED && size < 8 {
            self.unwritten_halves[offset / 4 % 2] | self.has_full_shadow
        } else {
            self.shadowed()
        }
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> W {
        let at = at % 32;
        let shadow =
            if self.shadowed() >> at & 1 == 0 { Shadow::default() } else { self.shadow(at) };
        W::of(Value { bits: self.bits[at], shadow })
    }

    fn shadow(&self, at: usize) -> Shadow {
        match &self.shadows {
            Some(shadows) if self.has_own_shadow >> at & 1 == 1 => shadows[at % 32],
            _ if self.has_full_shadow >> at & 1 == 1 => self.common_shadow,
            _ => {
                let [low, high] = self
                    .unwritten_halves
                    .map(|unwritten_halves| u64::from(unwritten_halves >> at & 1) * LOW_32_BITS);
                Shadow { undefined: low | high << 32, tag: Tag::NONE }
            }
        }
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, word: W) {
        let (at, Value { bits, shadow }) = (at % 32, word.value());
        self.bits[at] = bits;
        self.clear_shadows(1 << at);
        if !shadow.is_blank() {
            self.set_shadows(1 << at, shadow);
        }
    }

    /// Words that are sure to have the same shadow as the one `at`, which is among them.
    #[inline(always)]
    pub fn shadowed_like(&self, at: usize) -> u32 {
        if !W::CHECKED {
            return u32::MAX;
        }
        let agree_in = |words: u32| if words >> at & 1 == 1 { words } else { !words };
        let [low, high] = self.unwritten_halves.map(agree_in);
        match self.has_own_shadow >> at & 1 {
            1 => 1 << at,
            _ => low & high & agree_in(self.has_full_shadow) & !self.has_own_shadow,
        }
    }

    /// These words must have no shadow yet.
    pub fn set_shadows(&mut self, words: u32, shadow: Shadow) {
        let halves = [shadow.undefined & LOW_32_BITS, shadow.undefined >> 32];
        if shadow.tag == Tag::NONE && halves.iter().all(|&half| half == 0 || half == LOW_32_BITS) {
            self.unwritten_halves =
                [0, 1].map(|half| self.unwritten_halves[half] | words & halves[half] as u32);
            return;
        }
        if self.has_full_shadow == self.has_own_shadow {
            self.common_shadow = shadow;
        } else if self.common_shadow != shadow {
            self.has_own_shadow |= words;
            let shadows = self.shadows.get_or_insert_default();
            lanes(words).for_each(|at| shadows[at % 32] = shadow);
        }
        self.has_full_shadow |= words;
    }

    #[inline(always)]
    pub fn clear_shadows(&mut self, words: u32) {
        if W::CHECKED {
            self.unwritten_halves =
                self.unwritten_halves.map(|unwritten_halves| unwritten_halves & !words);
            self.has_full_shadow &= !words;
            self.has_own_shadow &= !words;
        }
    }

    /// Gives these words defined values.
    #[inline(always)]
    pub fn write(&mut self, words: u32, bits: &Lanes) {
        self.write_bits(words, bits);
        self.clear_shadows(words);
    }

    #[inline(always)]
    pub fn write_bits(&mut self, words: u32, bits: &Lanes) {
        if words == u32::MAX {
            self.bits = *bits;
        } else {
            for (at, (old, new)) in self.bits.iter_mut().zip(bits).enumerate() {
                *old = if u64::from(words) >> at & 1 == 1 { *new } else { *old };
            }
        }
    }

    /// The words in which a defined store of these bytes needs `set`, and not `fill_part`.
    #[inline(always)]
    pub fn needs_shadow_update(&self, offset: usize, size: u8) -> u32 {
        match size {
            8 => 0,
            4 => self.has_full_shadow,
            _ => self.shadowed_in(offset, size),
        }
    }

    /// Notes such a store in these words.
    #[inline(always)]
    pub fn fill_part(&mut self, words: u32, offset: usize, size: u8) {
        if size == 8 {
            self.clear_shadows(words);
        } else if W::CHECKED {
            self.unwritten_halves[offset / 4 % 2] &= !words;
        }
    }

    /// In a page: `size` bytes at `offset` become defined, and their word gets these bits.
    #[inline(always)]
    pub fn store(&mut self, offset: usize, size: u8, bits: u64) {
        let at = offset / 8 % 32;
        if self.needs_shadow_update(offset, size) >> at & 1 == 0 {
            self.fill_part(1 << at, offset, size);
        } else {
            let mut word = self.get(at);
            word.set_part(offset, size, Value::default());
            self.set(at, word);
        }
        self.bits[at] = bits;
    }

    /// Makes these words unwritten.
    #[inline(always)]
    pub fn clear(&mut self, words: u32) {
        self.write(words, &[0; 32]);
        if W::CHECKED {
            self.unwritten_halves =
                self.unwritten_halves.map(|unwritten_halves| unwritten_halves | words);
        }
    }

    /// Copies these words of one row to another, with their shadows.
    #[inline(always)]
    pub fn copy(rows: &mut [Self], from: usize, to: usize, words: u32) {
        let Ok([from, to]) = rows.get_disjoint_mut([from, to]) else { return };
        to.write(words, &from.bits);
        if from.shadowed() & words != 0 {
            to.unwritten_halves =
                [0, 1].map(|half| to.unwritten_halves[half] | from.unwritten_halves[half] & words);
            if let common @ 1.. = from.has_full_shadow & !from.has_own_shadow & words {
                to.set_shadows(common, from.common_shadow);
            }
            lanes(from.has_own_shadow & words)
                .for_each(|at| to.set_shadows(1 << at, from.shadow(at)));
        }
    }

    pub fn map_tags(&mut self, mut new: impl FnMut(Tag) -> Tag) {
        if self.has_full_shadow != self.has_own_shadow {
            self.common_shadow.tag = new(self.common_shadow.tag);
        }
        if let Some(shadows) = &mut self.shadows {
            lanes(self.has_own_shadow).for_each(|at| shadows[at].tag = new(shadows[at].tag));
        }
    }
}

/// One thread's registers, in one frame.
pub struct Registers<'r, W> {
    pub rows: &'r mut [Row<W>],
    pub lane: usize,
}

impl<W: Word> Registers<'_, W> {
    #[inline(always)]
    pub fn read(&self, operand: Operand) -> Value {
        let value = self.rows[operand.reg as usize].get(self.lane).value();
        Value { bits: value.bits.wrapping_add(operand.plus), ..value }
    }

    #[inline(always)]
    pub fn write(&mut self, reg: Reg, value: Value) {
        self.rows[reg as usize].set(self.lane, W::of(value));
    }
}
