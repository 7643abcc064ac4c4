//! Handles out-of-bounds and misaligned accesses. They normally trap. On request the run continues past
//! them, as a GPU usually does, since it checks addresses only page by page.

use crate::emulator::interpreter::check::{Object, Tag};
use crate::emulator::interpreter::machine::state::{
    Bounds, Machine, Region, ResolvedAddress, ThreadContext, Word,
};
use crate::emulator::interpreter::program::{Access, GlobalKind, Space, Strength};
use crate::emulator::interpreter::results::Overrun;
use crate::emulator::semantics::address::Target;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;
use std::sync::Arc;

/// This far from its object, an access is taken to meet no mapped page.
const MAX_MAPPED_DISTANCE: u64 = 1 << 30;

impl<W: Word> ThreadContext<'_, '_, W> {
    /// Optimised code no longer shows which atomics libcu++ has widened to a word, so there any may
    /// overhang its object. An aligned word never crosses into memory that is not there.
    #[cold]
    pub fn widened_atomic(&self, access: &Access, address: u64) -> Option<ResolvedAddress> {
        let Bounds { object, offset, size, is_writable, .. } =
            self.bounds(access.space, address)?;
        let may_be_one = !self.machine.program.is_debug && access.order.strength != Strength::Plain;
        let is_a_word = access.size <= 4 && address.is_multiple_of(access.size.into());
        (may_be_one && is_a_word && is_writable && offset < size && object != Object::Local)
            .then_some(ResolvedAddress {
                object,
                offset: offset as usize,
                address,
                provenance: Tag::NONE,
            })
    }

    #[cold]
    pub fn invalid_access_trap(
        &mut self,
        access: &Access,
        address: u64,
        writes: bool,
    ) -> Box<Outcome> {
        let verb = if writes { "writes" } else { "reads" };
        let action =
            format!("{verb} {} byte{}", access.size, if access.size == 1 { "" } else { "s" });
        let Some(Bounds { object, offset, size, .. }) = self.bounds(access.space, address) else {
            let place = match self.machine.layout.resolve(address) {
                Target::Local { .. } => "in a local variable that no longer exists",
                _ if address < 1 << 16 => {
                    self.machine.checker.report.hit_null_pointer = true;
                    "through a null pointer"
                }
                _ => {
                    return self.trap_unmapped(&format!(
                        "{action} at {address:#x}, where there is no object"
                    ));
                }
            };
            return self.trap(Kind::OutOfBounds, &format!("{action} {place}"));
        };
        if let (Object::Global(index), true) = (object, writes) {
            self.machine.record_refused_write(index);
        }
        let name = self.machine.checker.report.describe_object(object);
        let (kind, why_invalid) = if offset >= size || u64::from(access.needed) > size - offset {
            let was_freed = size == 0 && self.is_on_heap(object);
            let extent = if was_freed { "was freed".into() } else { format!("has {size} bytes") };
            (Kind::OutOfBounds, format!("which {extent}"))
        } else if !address.is_multiple_of(access.size.into()) {
            (Kind::Misaligned, format!("which is not aligned to {} bytes", access.size))
        } else {
            (Kind::OutOfBounds, "which is read-only".into())
        };
        self.trap(kind, &format!("{action} at byte {} of {name}, {why_invalid}", offset as i64))
    }

    /// Where a stray access lands, if the run goes on past it.
    #[cold]
    pub fn redirect_invalid_access(
        &mut self,
        access: &Access,
        address: u64,
        writes: bool,
    ) -> Option<ResolvedAddress> {
        self.machine.invalid_accesses.as_ref()?;
        let bounds = self.bounds(access.space, address);
        let is_near = bounds.as_ref().is_some_and(|Bounds { offset, size, .. }| {
            offset.wrapping_add(MAX_MAPPED_DISTANCE) < size + 2 * MAX_MAPPED_DISTANCE
        });
        let is_read_only = bounds.as_ref().is_some_and(|bounds| !bounds.is_writable);
        // Addresses in shared, local and constant memory are small on a GPU, so one that is wild in
        // our layout, such as 0, may be valid there.
        let is_in_a_window = matches!(access.space, Space::Shared | Space::Local)
            || is_read_only
            || !matches!(
                self.machine.layout.resolve(address),
                Target::Global { .. } | Target::Nothing
            );
        let traps = !(is_near || is_in_a_window)
            || (writes && is_read_only)
            || !address.is_multiple_of(access.size.into());
        if traps && writes {
            return None;
        }
        let Machine { program, globals, invalid_accesses: Some(invalid_accesses), .. } =
            &mut *self.machine
        else {
            return None;
        };
        invalid_accesses.has_trapping_load |= traps;
        if let Some(Bounds { object: Object::Global(index), offset, size, .. }) = bounds
            && let Some(global) = program.globals.get(index)
            && global.kind == GlobalKind::Writable
        {
            let new = || Overrun { symbol: global.name.clone(), size, needed: size };
            let overrun = invalid_accesses.overruns.entry(index).or_insert_with(new);
            overrun.needed = overrun.needed.max(offset.saturating_add(access.size.into()));
        }
        let size = usize::from(access.size);
        let filled = Region::new(size, Arc::new(vec![invalid_accesses.filler; size]), &[]);
        let scratch = *invalid_accesses.scratch.get_or_insert(globals.len());
        match globals.get_mut(scratch) {
            Some(region) => *region = filled,
            None => globals.push(filled),
        }
        Some(ResolvedAddress {
            object: Object::Global(scratch),
            offset: 0,
            address,
            provenance: Tag::NONE,
        })
    }
}
