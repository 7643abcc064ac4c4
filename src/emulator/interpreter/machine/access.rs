//! Loads and stores: finds the object behind an address, holds the access to its bounds, and
//! tells the checker.

use super::deadlock::Wait;
use super::grid::Schedule;
use super::region::Region;
use super::row::Registers;
use super::step::{Core, Pause};
use super::thread::{Life, Local};
use super::word::byte_mask;
use super::{Running, Word};
use crate::emulator::interpreter::address::{self, Target};
use crate::emulator::interpreter::check::{Note, Object, Stamp, Touch, Use, Value};
use crate::emulator::interpreter::program::{Access, Operand, Reg, Space, Strength};
use crate::findings::Kind;
use crate::ptx::launch::Outcome;
use std::hash::BuildHasher;

/// Where an access lands.
#[derive(Clone, Copy)]
pub struct Spot {
    pub object: Object,
    /// For a local, from the bottom of the stack.
    pub offset: usize,
    pub address: u64,
    pub through: Note,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    Write {
        is_silent: bool,
    },
    InitialiseBarrier,
    /// As in `Touch`. A compare-and-swap that fails does not write.
    Update {
        writes: bool,
        rechecks: bool,
        is_order_free: bool,
    },
}

impl<W: Word> Core<'_, '_, W> {
    #[inline(always)]
    pub fn load_one(&mut self, access: &Access, pointer: Value) -> Running<Value> {
        let spot = self.reach(access, pointer, false)?;
        let value = self.get(spot, 0, access.size);
        self.record(access, spot, Effect::Read);
        Ok(value)
    }

    #[inline(never)]
    pub fn load(
        &mut self,
        registers: &mut Registers<W>,
        access: &Access,
        dst: &[Reg],
        signed: bool,
    ) -> Running<Option<Pause>> {
        let (access, pointer, shift) = &self.as_meant(access, registers.read(access.address));
        let spot = self.reach(access, *pointer, false)?;
        self.record(access, spot, Effect::Read);
        let mut seen = 0u64;
        for (index, &dst) in dst.iter().enumerate() {
            let value = self.get(spot, index * usize::from(access.element), access.element);
            let value = value.map(|bits| bits << shift);
            seen = seen.rotate_left(16) ^ value.bits;
            registers.write(dst, if signed { value.sign_extended(access.element) } else { value });
        }
        if access.order.strength == Strength::Plain {
            return Ok(None);
        }
        Ok(self.turn_after(access, spot, Some(seen)))
    }

    #[inline(never)]
    pub fn store(
        &mut self,
        registers: &Registers<W>,
        access: &Access,
        src: &[Operand],
    ) -> Running<Option<Pause>> {
        let spot = self.reach(access, registers.read(access.address), true)?;
        if self.machine.probe.is_some() && !self.show_store(registers, access, spot, src) {
            return Ok(None);
        }
        let mut is_silent = true;
        for (index, &src) in src.iter().enumerate() {
            let offset = index * usize::from(access.element);
            is_silent &= !self.put(spot, offset, access.element, registers.read(src));
        }
        self.record(access, spot, Effect::Write { is_silent });
        if access.order.strength == Strength::Plain {
            return Ok(None);
        }
        self.machine.progress += u64::from(!is_silent);
        Ok(self.turn_after(access, spot, None))
    }

    /// `seen` stands for what the access read, if anything.
    pub fn turn_after(&mut self, access: &Access, spot: Spot, seen: Option<u64>) -> Option<Pause> {
        if spot.object == Object::Local {
            return None;
        }
        let is_volatile = access.order.strength == Strength::Volatile;
        let (machine, thread) = (&mut *self.machine, &mut *self.thread);
        machine.has_signalled |=
            (thread.has_fenced || access.order.release) && matches!(spot.object, Object::Global(_));
        if let Some(seen) = seen {
            if is_volatile {
                let read = rustc_hash::FxBuildHasher.hash_one((thread.actor.id, thread.pc, seen));
                machine.volatile_reads = machine.volatile_reads.wrapping_add(read);
            }
            if thread.polls.repeats(thread.pc, spot.address, seen) {
                machine.checker.contest.polled = true;
                thread.wait = Wait::Memory((spot.object, spot.offset));
                return Some(Pause::Polling);
            }
        }
        match machine.schedule {
            Schedule::Lockstep if is_volatile => Some(Pause::InStep),
            Schedule::Interleaved => Some(Pause::Busy),
            _ => None,
        }
    }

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

    #[inline(always)]
    pub fn bounds(&self, space: Space, address: u64) -> Option<Bounds> {
        let (object, offset, region) = match (self.machine.layout.resolve(address), space) {
            (Target::Global { object, offset }, Space::Generic | Space::Global) => {
                (Object::Global(object), offset, self.machine.globals.get(object)?)
            }
            (Target::Shared { object, offset }, Space::Generic | Space::Shared) => {
                self.in_shared(self.block.rank, object, offset)?
            }
            (Target::Remote { rank, object, offset }, Space::Generic | Space::Shared) => {
                self.in_shared(rank, object, offset)?
            }
            (Target::Local { object, position }, Space::Generic | Space::Local) => {
                let Local { bytes, align, life, .. } =
                    self.thread.calls.locals.get(object).filter(|it| it.life != Life::Ended)?;
                let (start, size) = (bytes.start, bytes.len() as u64);
                let offset = position.wrapping_sub(start as u64);
                return Some(Bounds {
                    object: Object::Local,
                    start,
                    offset,
                    size,
                    is_writable: *life == Life::Writable,
                    align: *align,
                });
            }
            _ => return None,
        };
        let (size, is_writable) = (region.size as u64, region.is_writable);
        Some(Bounds { object, start: 0, offset, size, is_writable, align: region.align })
    }

    #[inline(always)]
    fn in_shared(
        &self,
        rank: usize,
        object: usize,
        offset: u64,
    ) -> Option<(Object, u64, &Region<W>)> {
        let objects = &self.machine.program.shared;
        let lead = objects.get(object)?.lead;
        let index = rank * objects.len() + object;
        Some((
            Object::Shared(index),
            offset.wrapping_sub(lead),
            self.block.cluster.shared.get(index)?,
        ))
    }

    /// Optimised code no longer shows which atomics libcu++ has widened to a word, so there any may
    /// overhang its object. An aligned word never crosses into memory that is not there.
    #[cold]
    fn widened(&self, access: &Access, address: u64) -> Option<Spot> {
        let Bounds { object, offset, size, is_writable, .. } =
            self.bounds(access.space, address)?;
        let may_be_one = !self.machine.program.is_debug && access.order.strength != Strength::Plain;
        let is_a_word = access.size <= 4 && address.is_multiple_of(access.size.into());
        (may_be_one && is_a_word && is_writable && offset < size && object != Object::Local)
            .then_some(Spot { object, offset: offset as usize, address, through: Note::NONE })
    }

    #[cold]
    fn stray(&mut self, access: &Access, address: u64, writes: bool) -> Box<Outcome> {
        let verb = if writes { "writes" } else { "reads" };
        let deed =
            format!("{verb} {} byte{}", access.size, if access.size == 1 { "" } else { "s" });
        let Some(Bounds { object, offset, size, .. }) = self.bounds(access.space, address) else {
            let place = match self.machine.layout.resolve(address) {
                Target::Local { .. } => "in a local variable that no longer exists",
                _ if address < 1 << 16 => "through a null pointer",
                _ => {
                    return self
                        .wild_fault(&format!("{deed} at {address:#x}, where there is no object"));
                }
            };
            return self.fault(Kind::OutOfBounds, &format!("{deed} {place}"));
        };
        if let (Object::Global(index), true) = (object, writes) {
            self.machine.note_a_refused_write(index);
        }
        let name = self.machine.checker.report.object(object);
        let (kind, flaw) = if offset >= size || u64::from(access.needed) > size - offset {
            let was_freed = size == 0 && self.is_on_heap(object);
            let extent = if was_freed { "was freed".into() } else { format!("has {size} bytes") };
            (Kind::OutOfBounds, format!("which {extent}"))
        } else if !address.is_multiple_of(access.size.into()) {
            (Kind::Misaligned, format!("which is not aligned to {} bytes", access.size))
        } else {
            (Kind::OutOfBounds, "which is read-only".into())
        };
        self.fault(kind, &format!("{deed} at byte {} of {name}, {flaw}", offset as i64))
    }

    pub fn is_on_heap(&self, object: Object) -> bool {
        matches!(object, Object::Global(index) if index >= self.machine.program.globals.len())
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

    #[inline(always)]
    pub fn record(&mut self, access: &Access, spot: Spot, effect: Effect) {
        let checker = &self.machine.checker;
        if W::CHECKED
            && (checker.footprint.is_some()
                || checker.watches(spot.object)
                || !self.is_routine(access, spot, effect))
        {
            self.check_access(access, spot, effect, None);
        }
    }

    /// As `record`, for an access that an agent may make in the thread's stead.
    pub fn record_by(&mut self, access: &Access, spot: Spot, effect: Effect, by: Option<Stamp>) {
        match by {
            Some(_) if W::CHECKED => self.check_access(access, spot, effect, by),
            _ => self.record(access, spot, effect),
        }
    }

    /// Deals with an access that can be in no race, where that is quick to see.
    #[inline(always)]
    fn is_routine(&mut self, access: &Access, spot: Spot, effect: Effect) -> bool {
        let (site, has_promises) = (self.site(), self.machine.checker.has_promises());
        let region = match spot.object {
            Object::Global(index) => &mut self.machine.globals[index],
            Object::Shared(_) if address::is_remote(spot.address) => return false,
            Object::Shared(index) => &mut self.block.cluster.shared[index],
            Object::Local => return !has_promises,
        };
        let is_plain_read = effect == Effect::Read && access.order.strength == Strength::Plain;
        !region.is_writable
            || (is_plain_read && !has_promises && {
                let (checker, len) = (&mut self.machine.checker, access.needed.into());
                let mut page = checker.routine(&mut region.history, spot.offset, len, site);
                page.try_read(spot.offset, &self.thread.actor)
            })
    }

    /// `memcpy` and `memset` are the compiler's, but write where the user says.
    fn is_internal(&self, spot: Spot) -> bool {
        let function = &self.machine.program.functions[self.thread.frame.function];
        matches!(spot.object, Object::Shared(_))
            && !self.source().own
            && !matches!(&function.name[..], "memcpy" | "memset")
    }

    #[inline(never)]
    fn check_access(&mut self, access: &Access, spot: Spot, effect: Effect, by: Option<Stamp>) {
        if address::is_remote(spot.address) {
            self.visit(spot, by);
        }
        let touch = Touch {
            by,
            object: spot.object,
            offset: spot.offset,
            len: access.needed.into(),
            site: self.site(),
            order: access.order,
            through: spot.through,
            writes: !matches!(effect, Effect::Read | Effect::Update { writes: false, .. }),
            reads: matches!(effect, Effect::Read | Effect::Update { .. }),
            is_order_free: matches!(effect, Effect::Update { is_order_free: true, .. }),
            initialises_barrier: effect == Effect::InitialiseBarrier,
            element: access.element,
            is_internal: effect != Effect::Read && self.is_internal(spot),
            is_silent: effect == Effect::Write { is_silent: true },
            rechecks: matches!(effect, Effect::Update { rechecks: true, .. }),
        };
        let (checker, actor) = (&mut self.machine.checker, &mut self.thread.actor);
        if let (Some(footprint), Object::Global(buffer)) = (&mut checker.footprint, spot.object) {
            let how = Use {
                writes: touch.writes,
                is_silent: touch.is_silent || !touch.writes,
                is_strong: access.order.strength != Strength::Plain,
                has_waited: actor.follows_primary_launch(),
                has_released: self.thread.has_released,
            };
            footprint.add(buffer, touch.offset..touch.offset + touch.len, how, touch.site);
        }
        if checker.has_promises() {
            checker.watch_alias(actor, spot.address, &touch);
        }
        let now = if access.is_plain() { 0 } else { self.block.tick() };
        let region = match spot.object {
            Object::Global(index) => &mut self.machine.globals[index],
            Object::Shared(index) => &mut self.block.cluster.shared[index],
            Object::Local => return,
        };
        if !region.is_writable {
            return;
        }
        if access.order.strength == Strength::Plain {
            checker.plain_access(actor, &mut region.history, &touch);
        } else {
            checker.signal(actor, &mut region.history, &touch, now);
        }
    }
}

/// The object that an address belongs to, and how far from its start the address lies.
pub struct Bounds {
    pub object: Object,
    pub start: usize,
    pub offset: u64,
    pub size: u64,
    pub is_writable: bool,
    pub align: u8,
}
