//! Resolves an address to its object, checks bounds and alignment, and reads or writes the bytes.

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::state::{
    Bounds, ExecResult, ResolvedAddress, ThreadContext, Word, byte_mask,
};
use crate::emulator::interpreter::program::{Access, Space};
use crate::emulator::semantics::address;

impl<W: Word> ThreadContext<'_, '_, W> {
    #[inline(always)]
    pub fn resolve(
        &mut self,
        access: &Access,
        pointer: Value,
        writes: bool,
    ) -> ExecResult<ResolvedAddress> {
        let address = match access.space {
            Space::Shared => {
                address::SHARED_WINDOW
                    + self.require_defined(pointer, u32::MAX.into(), "as an address")
            }
            _ => self.require_defined(pointer, u64::MAX, "as an address"),
        };
        match self.bounds(access.space, address) {
            Some(Bounds { object, start, offset, size, is_writable, align })
                if offset < size
                    && u64::from(access.needed) <= size - offset
                    && address & u64::from(access.size - 1) == 0
                    && (is_writable || !writes) =>
            {
                if W::CHECKED && access.size > align {
                    self.report_underaligned(access, address, writes);
                }
                let provenance = pointer.shadow.tag.as_provenance();
                Ok(ResolvedAddress { object, offset: start + offset as usize, address, provenance })
            }
            _ => self
                .widened_atomic(access, address)
                .or_else(|| self.redirect_invalid_access(access, address, writes))
                .ok_or_else(|| self.invalid_access_trap(access, address, writes)),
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
    pub fn get(&mut self, resolved: ResolvedAddress, offset: usize, size: u8) -> Value {
        let offset = resolved.offset + offset;
        let word = self.word(resolved.object, offset, size);
        self.check_truncation(word.value().bits, size);
        let value = word.part(offset, size);
        self.with_origin(value, resolved.object)
    }

    /// Tells whether memory changed.
    #[inline(always)]
    pub fn put(
        &mut self,
        resolved: ResolvedAddress,
        offset: usize,
        size: u8,
        mut value: Value,
    ) -> bool {
        let (offset, mask) = (resolved.offset + offset, byte_mask(size));
        if resolved.object == Object::Local {
            self.store_local(offset, size, value);
            return false;
        }
        if W::CHECKED
            && value.shadow.undefined != 0
            && self.machine.checker.is_tainted(value.shadow.tag)
        {
            (self.machine.checker.has_tainted_use, value) = (true, Value::defined(value.bits));
        }
        self.check_indeterminate(value, mask);
        self.check_truncation(value.bits, size);
        let undefined = value.shadow.undefined & mask;
        if W::CHECKED && undefined != 0 && matches!(resolved.object, Object::Global(_)) {
            let (may_be_padding, site) = (undefined != mask || self.source().expanded, self.site());
            value.shadow.tag =
                self.machine.checker.tag_stored_undefined(value.shadow, may_be_padding, site);
        }
        let mut word = self.word(resolved.object, offset, size);
        let old = word.part(offset, size);
        word.set_part(offset, size, value);
        self.set_word(resolved.object, offset, size, word);
        let has_changed = old.bits != value.bits & mask || old.shadow.undefined != undefined;
        self.machine.stores += u64::from(has_changed);
        has_changed
    }

    /// The value that a load of `size` bytes at `position` gives, from their `word` of the stack.
    #[inline(always)]
    pub fn part_of_local(&mut self, word: W, (position, size): (usize, u8), signed: bool) -> Value {
        let value = self.with_origin(word.part(position, size), Object::Local);
        if signed { value.sign_extended(size) } else { value }
    }

    #[inline(always)]
    pub fn store_local(&mut self, position: usize, size: u8, mut value: Value) {
        self.check_truncation(value.bits, size);
        if W::CHECKED && self.machine.checker.has_restrict_scopes() && value.shadow.undefined == 0 {
            let id = self.thread.sync.id;
            value.shadow.tag =
                self.machine.checker.tag_assigned_pointer(id, position, value.shadow.tag);
        }
        let mut word = self.word(Object::Local, position, size);
        word.set_part(position, size, value);
        self.set_word(Object::Local, position, size, word);
    }
}
