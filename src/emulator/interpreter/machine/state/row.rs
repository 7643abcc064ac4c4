//! Thirty-two words side by side: one register or stack word for each lane of a warp, or one page of
//! memory. The bits are contiguous for the host's vector instructions, and common shadows need no allocation.

use super::word::{LOW_32_BITS, Word};
use crate::emulator::interpreter::check::{Note, Shadow, Value};
use crate::emulator::interpreter::program::{Operand, Reg};
use crate::emulator::semantics::Lanes;
use crate::emulator::semantics::warp::lanes;
use std::marker::PhantomData;

/// Each mask has a bit for each word.
#[derive(Clone)]
#[repr(align(32))]
pub struct Row<W> {
    pub bits: Lanes,
    /// The low halves that nothing wrote, and the high ones.
    holes: [u32; 2],
    /// The words with any other shadow, which is in `shadows`.
    marked: u32,
    shadows: Option<Box<[Shadow; 32]>>,
    word: PhantomData<W>,
}

impl<W: Word> Row<W> {
    /// The most that one takes.
    pub const BYTES: usize = size_of::<Self>() + W::CHECKED as usize * size_of::<[Shadow; 32]>();

    pub fn defined(bits: Lanes) -> Self {
        Self { bits, holes: [0; 2], marked: 0, shadows: None, word: PhantomData }
    }

    pub fn unwritten() -> Self {
        Self { holes: [u32::MAX; 2], ..Self::defined([0; 32]) }
    }

    /// The words that have a shadow.
    #[inline(always)]
    pub fn shaded(&self) -> u32 {
        if W::CHECKED { self.holes[0] | self.holes[1] | self.marked } else { 0 }
    }

    /// The same for only `size` bytes of each, at `offset` from any earlier word.
    #[inline(always)]
    pub fn shaded_in(&self, offset: usize, size: u8) -> u32 {
        if W::CHECKED && size < 8 {
            self.holes[offset / 4 % 2] | self.marked
        } else {
            self.shaded()
        }
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> W {
        let at = at % 32;
        let shadow = if self.shaded() >> at & 1 == 0 { Shadow::default() } else { self.shadow(at) };
        W::of(Value { bits: self.bits[at], shadow })
    }

    fn shadow(&self, at: usize) -> Shadow {
        match &self.shadows {
            Some(shadows) if self.marked >> at & 1 == 1 => shadows[at % 32],
            _ => {
                let [low, high] = self.holes.map(|holes| u64::from(holes >> at & 1) * LOW_32_BITS);
                Shadow { undefined: low | high << 32, note: Note::NONE }
            }
        }
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, word: W) {
        let (at, Value { bits, shadow }) = (at % 32, word.value());
        self.bits[at] = bits;
        self.unshade(1 << at);
        if !shadow.is_blank() {
            self.shade(at, shadow);
        }
    }

    fn shade(&mut self, at: usize, shadow: Shadow) {
        let halves = [shadow.undefined & LOW_32_BITS, shadow.undefined >> 32];
        if shadow.note == Note::NONE && halves.iter().all(|&half| half == 0 || half == LOW_32_BITS)
        {
            self.holes = [0, 1].map(|half| self.holes[half] | u32::from(halves[half] != 0) << at);
        } else {
            self.marked |= 1 << at;
            self.shadows.get_or_insert_default()[at % 32] = shadow;
        }
    }

    #[inline(always)]
    pub fn unshade(&mut self, words: u32) {
        if W::CHECKED {
            self.holes = self.holes.map(|holes| holes & !words);
            self.marked &= !words;
        }
    }

    /// Gives these words defined values.
    #[inline(always)]
    pub fn write(&mut self, words: u32, bits: &Lanes) {
        self.write_bits(words, bits);
        self.unshade(words);
    }

    #[inline(always)]
    pub fn write_bits(&mut self, words: u32, bits: &Lanes) {
        if words == u32::MAX {
            self.bits = *bits;
        } else {
            lanes(words).for_each(|at| self.bits[at % 32] = bits[at % 32]);
        }
    }

    /// The words in which a defined store of these bytes needs `set`, and not `fill_part`.
    #[inline(always)]
    pub fn resists(&self, offset: usize, size: u8) -> u32 {
        match size {
            8 => 0,
            4 => self.marked,
            _ => self.shaded_in(offset, size),
        }
    }

    /// Notes such a store in these words.
    #[inline(always)]
    pub fn fill_part(&mut self, words: u32, offset: usize, size: u8) {
        if size == 8 {
            self.unshade(words);
        } else if W::CHECKED {
            self.holes[offset / 4 % 2] &= !words;
        }
    }

    /// In a page: `size` bytes at `offset` become defined, and their word gets these bits.
    #[inline(always)]
    pub fn store(&mut self, offset: usize, size: u8, bits: u64) {
        let at = offset / 8 % 32;
        if self.resists(offset, size) >> at & 1 == 0 {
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
            self.holes = self.holes.map(|holes| holes | words);
        }
    }

    /// Copies these words of one row to another, with their shadows.
    #[inline(always)]
    pub fn copy(rows: &mut [Self], from: usize, to: usize, words: u32) {
        let Ok([from, to]) = rows.get_disjoint_mut([from, to]) else { return };
        to.write(words, &from.bits);
        if from.shaded() & words != 0 {
            to.holes = [0, 1].map(|half| to.holes[half] | from.holes[half] & words);
            lanes(from.marked & words).for_each(|at| to.shade(at, from.shadow(at)));
        }
    }

    pub fn renote(&mut self, mut new: impl FnMut(Note) -> Note) {
        if let Some(shadows) = &mut self.shadows {
            lanes(self.marked).for_each(|at| shadows[at].note = new(shadows[at].note));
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
