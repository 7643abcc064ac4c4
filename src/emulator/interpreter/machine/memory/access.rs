//! Resolves an address to its object, checks bounds and alignment, and reads or writes the bytes.

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::state::{Bounds, Core, Running, Spot, Word, byte_mask};
use crate::emulator::interpreter::program::{Access, Space};
use crate::emulator::semantics::address;

impl<W: Word> Core<'_, '_, W> {
    #[inline(always)]
    pub fn reach(&mut self, access: &Access, pointer: Value, writes: bool) -> Running<Spot> {
        let address = match access.space {
            Space::Shared => {
                address::SHARED_WINDOW + self.decisive(pointer, u32::MAX.into(), "as an address")
            }
            _ => self.decisive(pointer, u64::MAX, "as an address"),
        };
        match self.bounds(access.space, address) {
            Some(Bounds { object, start, offset, size, is_writable, align })
                if offset < size
                    && u64::from(access.needed) <= size - offset
                    && address & u64::from(access.size - 1) == 0
                    && (is_writable || !writes) =>
            {
                if W::CHECKED && access.size > align {
                    self.underaligned(access, address, writes);
                }
                let through = pointer.shadow.note.as_lineage();
                Ok(Spot { object, offset: start + offset as usize, address, through })
            }
            _ => self
                .widened(access, address)
                .or_else(|| self.tolerated(access, address, writes))
                .ok_or_else(|| self.stray(access, address, writes)),
        }
    }

    /// The word around `size` bytes that are read.
    #[inline(always)]
    pub fn word(&mut self, object: Object, offset: usize, size: u8) -> W {
        match object {
            Object::Global(index) => self.machine.globals[index].read(offset, size),
            Object::Shared(index) => self.block.cluster.shared[index].read(offset, size),
            Object::Local => self.stacks.memory[offset / 8].get(self.thread.lane()),
        }
    }

    /// Replaces the word around `size` bytes that are written.
    #[inline(always)]
    pub fn set_word(&mut self, object: Object, offset: usize, size: u8, word: W) {
        match object {
            Object::Global(index) => self.machine.globals[index].write(offset, size, word),
            Object::Shared(index) => self.block.cluster.shared[index].write(offset, size, word),
            Object::Local => self.stacks.memory[offset / 8].set(self.thread.lane(), word),
        }
    }

    #[inline(always)]
    pub fn get(&mut self, spot: Spot, offset: usize, size: u8) -> Value {
        let offset = spot.offset + offset;
        let word = self.word(spot.object, offset, size);
        self.narrowed(word.value().bits, size);
        let value = word.part(offset, size);
        self.loaded(value, spot.object)
    }

    /// Tells whether memory changed.
    #[inline(always)]
    pub fn put(&mut self, spot: Spot, offset: usize, size: u8, mut value: Value) -> bool {
        let (offset, mask) = (spot.offset + offset, byte_mask(size));
        if spot.object == Object::Local {
            self.store_local(offset, size, value);
            return false;
        }
        if W::CHECKED
            && value.shadow.undefined != 0
            && self.machine.checker.is_tainted(value.shadow.note)
        {
            (self.machine.checker.has_tainted_use, value) = (true, Value::defined(value.bits));
        }
        self.handled(value, mask);
        self.narrowed(value.bits, size);
        let undefined = value.shadow.undefined & mask;
        if W::CHECKED && undefined != 0 && matches!(spot.object, Object::Global(_)) {
            let (may_be_padding, site) = (undefined != mask || self.source().expanded, self.site());
            value.shadow.note = self.machine.checker.spill(value.shadow, may_be_padding, site);
        }
        let mut word = self.word(spot.object, offset, size);
        let old = word.part(offset, size);
        word.set_part(offset, size, value);
        self.set_word(spot.object, offset, size, word);
        let has_changed = old.bits != value.bits & mask || old.shadow.undefined != undefined;
        self.machine.stores += u64::from(has_changed);
        has_changed
    }

    #[inline(always)]
    pub fn store_local(&mut self, position: usize, size: u8, mut value: Value) {
        self.narrowed(value.bits, size);
        if W::CHECKED && self.machine.checker.has_promises() && value.shadow.undefined == 0 {
            let id = self.thread.actor.id;
            value.shadow.note = self.machine.checker.assign(id, position, value.shadow.note);
        }
        let mut word = self.word(Object::Local, position, size);
        word.set_part(position, size, value);
        self.set_word(Object::Local, position, size, word);
    }
}
