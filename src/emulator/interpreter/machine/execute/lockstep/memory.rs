//! Plain loads and stores through an address, in lockstep. Each returns the mask of the lanes that it
//! skipped, which must execute the instruction alone.

use super::group::{LockstepGroup, address_lanes, each_lane, lanes_where, part, with_part};
use crate::emulator::interpreter::check::{Object, PlainAccesses};
use crate::emulator::interpreter::machine::state::{Bounds, Thread, Word};
use crate::emulator::interpreter::program::{Access, Operand, Reg, Space};
use crate::emulator::semantics::Lanes;
use crate::emulator::semantics::address::{self, SHARED_WINDOW};
use crate::emulator::semantics::paged::PAGE_BYTES;
use crate::emulator::semantics::warp::lanes;

/// Where the lanes' accesses land.
struct LaneAddresses {
    object: Object,
    /// For a local, from the bottom of the stack.
    offsets: Lanes,
    /// Those that lie well within that object.
    lanes: u32,
}

#[inline(always)]
fn first_offset(lanes: u32, offsets: &Lanes) -> usize {
    offsets[lanes.trailing_zeros() as usize % 32] as usize
}

/// Takes the lanes that share the first one's page out of `left`. Gives its offset, and them.
#[inline(always)]
fn take_page(left: &mut u32, offsets: &Lanes) -> Option<(usize, u32)> {
    if *left == 0 {
        return None;
    }
    let first = first_offset(*left, offsets);
    let here = *left & lanes_where(|at| (offsets[at] ^ first as u64) < PAGE_BYTES as u64);
    *left &= !here;
    Some((first, here))
}

/// Returns those of `these` lanes whose reads needed no further check.
#[inline(always)]
fn record_reads(
    mut history: PlainAccesses,
    mut mask: u32,
    offsets: &Lanes,
    threads: &[Thread],
) -> u32 {
    let same_as_next = lanes_where(|at| offsets[at] == offsets[(at + 1) % 32]) & mask & mask >> 1;
    let interior = same_as_next << 1 & same_as_next & same_as_next >> 1;
    for lane in lanes(mask) {
        let (offset, sync) = (offsets[lane % 32] as usize, &threads[lane].sync);
        let is_race_free = match interior >> lane & 1 {
            1 => history.may_read(offset, sync),
            _ => history.try_read(offset, sync),
        };
        mask &= !(u32::from(!is_race_free) << lane);
    }
    mask
}

impl<W: Word> LockstepGroup<'_, '_, W> {
    /// In the object of the leader's address.
    #[inline(always)]
    fn resolve(&mut self, access: &Access, writes: bool) -> Option<LaneAddresses> {
        let (mut all, shadowed) = self.operand(access.address);
        if access.space == Space::Shared {
            all = each_lane(|lane| SHARED_WINDOW + u64::from(all[lane] as u32));
        }
        let (own, checker) = (all[self.leader % 32], &self.machine.checker);
        let is_watched = W::CHECKED && checker.has_restrict_scopes();
        if address::is_remote(own) || checker.watches_all() {
            return None;
        }
        let Bounds { object, start, offset, size, is_writable, align } =
            self.thread_context(self.leader).bounds(access.space, own)?;
        if W::CHECKED && self.machine.checker.watches(object) {
            return None;
        }
        let last = size.checked_sub(access.needed.into())?;
        let is_underaligned = W::CHECKED && access.size > align;
        if is_underaligned || if is_writable { is_watched } else { writes } {
            return None;
        }
        let (base, alignment_mask) = (own.wrapping_sub(offset), u64::from(access.size - 1));
        let mut lanes = self.lanes & !shadowed;
        lanes &= lanes_where(|at| {
            (all[at].wrapping_sub(base) <= last) & (all[at] & alignment_mask == 0)
        });
        if object == Object::Local {
            lanes &= lanes_where(|lane| all[lane] == own);
        }
        let offsets = each_lane(|lane| all[lane].wrapping_sub(base).wrapping_add(start as u64));
        (lanes != 0).then_some(LaneAddresses { object, offsets, lanes })
    }

    #[inline(always)]
    pub fn load(&mut self, pc: usize, access: &Access, dst: &[Reg], signed: bool) -> u32 {
        let Some(LaneAddresses { object, offsets, lanes: mut left }) = self.resolve(access, false)
        else {
            return self.lanes;
        };
        let (size, site, layout) = (access.element, self.site(pc), self.machine.layout);
        let region = match object {
            Object::Global(index) => &mut self.machine.globals[index],
            Object::Shared(index) => &mut self.block.cluster.shared[index],
            Object::Local => {
                return self.load_local(
                    pc,
                    left,
                    dst,
                    (first_offset(left, &offsets), size),
                    signed,
                );
            }
        };
        let (rows, mut handled) =
            (&mut self.stacks.registers[self.threads[self.leader].frame.first_register..], 0);
        let each = || {
            dst.iter().enumerate().map(|(index, &dst)| (dst as usize, index * usize::from(size)))
        };
        while let Some((first, mut here)) = take_page(&mut left, &offsets) {
            let page = region.contents.page(first);
            // Parameters and constants are mostly read like this.
            if !region.is_writable
                && page.row.shadowed() == 0
                && here & lanes_where(|at| offsets[at] != first as u64) == 0
            {
                let word = |within: usize| page.row.bits[(first + within) / 8 % 32];
                if !(W::CHECKED
                    && size < 8
                    && each().any(|(_, within)| layout.may_be_address(word(within))))
                {
                    each().for_each(|(dst, within)| {
                        rows[dst].write_bits(
                            here,
                            &[part(word(within), first + within, size, signed); 32],
                        )
                    });
                    handled |= here;
                    continue;
                }
            }
            if W::CHECKED {
                let has_no_shadows = here.count_ones() > 4
                    && page.row.shadowed()
                        | if size < 8 { address_lanes::<W>(layout, &page.row.bits) } else { 0 }
                        == 0;
                for lane in lanes(if has_no_shadows { 0 } else { here }) {
                    for at in each().map(|(_, within)| offsets[lane % 32] as usize + within) {
                        let needs_fallback = page.row.shadowed_in(at, size) >> (at / 8 % 32) & 1
                            == 1
                            || (size < 8 && layout.may_be_address(page.row.bits[at / 8 % 32]));
                        here &= !(u32::from(needs_fallback) << lane);
                    }
                }
                if region.is_writable {
                    let history = self.machine.checker.plain_accesses(
                        &mut region.history,
                        first,
                        access.needed.into(),
                        site,
                    );
                    here = record_reads(history, here, &offsets, self.threads);
                }
            }
            for (dst, within) in each() {
                let (bits, words) = (&mut rows[dst].bits, &page.row.bits);
                for lane in lanes(here) {
                    let at = offsets[lane % 32] as usize + within;
                    bits[lane % 32] = part(words[at / 8 % 32], at, size, signed);
                }
            }
            if region.is_writable && matches!(object, Object::Global(_)) {
                lanes(here).for_each(|lane| {
                    page.usage.add(offsets[lane % 32] as usize, access.size, false)
                });
            }
            handled |= here;
        }
        dst.iter().for_each(|&dst| rows[dst as usize].clear_shadows(handled));
        self.lanes & !handled
    }

    #[inline(always)]
    pub fn store(&mut self, pc: usize, access: &Access, src: &[Operand]) -> u32 {
        let Some(LaneAddresses { object, offsets, lanes: mut left }) = self.resolve(access, true)
        else {
            return self.lanes;
        };
        let (size, site) = (access.element, self.site(pc));
        for &src in src.iter().filter(|_| object != Object::Local) {
            let (bits, shadowed) = self.operand(src);
            left &= !(shadowed
                | if size < 8 { address_lanes::<W>(self.machine.layout, &bits) } else { 0 });
        }
        let region = match object {
            Object::Global(index) => &mut self.machine.globals[index],
            Object::Shared(index) => &mut self.block.cluster.shared[index],
            Object::Local => {
                return self.store_local(left, src, (first_offset(left, &offsets), size));
            }
        };
        self.machine.stores += 1;
        let (rows, mut handled) =
            (&self.stacks.registers[self.threads[self.leader].frame.first_register..], 0);
        while let Some((first, mut here)) = take_page(&mut left, &offsets) {
            let page = region.contents.page(first);
            let len = access.needed.into();
            let mut history = W::CHECKED.then(|| {
                self.machine.checker.plain_accesses(&mut region.history, first, len, site)
            });
            while here != 0 {
                let (offset, lane) =
                    (first_offset(here, &offsets), here.trailing_zeros() as usize % 32);
                here &= here - 1;
                if let Some(history) = &mut history
                    && !history.try_write(offset, &self.threads[lane].sync)
                {
                    continue;
                }
                for (index, src) in src.iter().enumerate() {
                    let bits = rows[src.reg as usize].bits[lane].wrapping_add(src.plus);
                    let at = offset + index * usize::from(size);
                    page.row.store(at, size, with_part(page.row.bits[at / 8 % 32], at, size, bits));
                }
                page.usage.add(offset, access.size, true);
                handled |= 1 << lane;
            }
        }
        self.lanes & !handled
    }
}
