//! Passes each memory access to the checker, with a fast path for those that cannot race.

use crate::emulator::interpreter::check::{Epoch, MemoryAccess, Object, Use};
use crate::emulator::interpreter::machine::state::{ResolvedAddress, ThreadContext, Word};
use crate::emulator::interpreter::program::{Access, Strength};
use crate::emulator::semantics::address::{self, Target};
use crate::findings::Kind;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    Write {
        is_silent: bool,
    },
    InitialiseBarrier,
    /// As in `MemoryAccess`. A compare-and-swap that fails does not write.
    Update {
        writes: bool,
        rechecks: bool,
        is_order_free: bool,
    },
}

impl<W: Word> ThreadContext<'_, '_, W> {
    #[inline(always)]
    pub fn record(&mut self, access: &Access, resolved: ResolvedAddress, effect: Effect) {
        let checker = &self.machine.checker;
        if W::CHECKED
            && (checker.watches_all()
                || checker.watches(resolved.object)
                || !self.try_record_fast(access, resolved, effect))
        {
            self.check_access(access, resolved, effect, None);
        }
    }

    /// As `record`, for an access that an agent may make in the thread's stead.
    pub fn record_by(
        &mut self,
        access: &Access,
        resolved: ResolvedAddress,
        effect: Effect,
        by: Option<Epoch>,
    ) {
        match by {
            Some(_) if W::CHECKED => self.check_access(access, resolved, effect, by),
            _ => self.record(access, resolved, effect),
        }
    }

    /// Deals with an access that can be in no race, where that is quick to see.
    #[inline(always)]
    fn try_record_fast(
        &mut self,
        access: &Access,
        resolved: ResolvedAddress,
        effect: Effect,
    ) -> bool {
        let (site, has_restrict_scopes) = (self.site(), self.machine.checker.has_restrict_scopes());
        let region = match resolved.object {
            Object::Global(index) => &mut self.machine.globals[index],
            Object::Shared(_) if address::is_remote(resolved.address) => return false,
            Object::Shared(index) => &mut self.block.cluster.shared[index],
            Object::Local => return !has_restrict_scopes,
        };
        let is_plain_read = effect == Effect::Read && access.order.strength == Strength::Plain;
        !region.is_writable
            || (is_plain_read && !has_restrict_scopes && {
                let (checker, len) = (&mut self.machine.checker, access.needed.into());
                let mut page =
                    checker.plain_accesses(&mut region.history, resolved.offset, len, site);
                page.try_read(resolved.offset, &self.thread.sync)
            })
    }

    /// `memcpy` and `memset` are the compiler's, but write where the user says.
    fn is_internal(&self, resolved: ResolvedAddress) -> bool {
        let function = &self.machine.program.functions[self.thread.frame.function];
        matches!(resolved.object, Object::Shared(_))
            && !self.source().own
            && !matches!(&function.name[..], "memcpy" | "memset")
    }

    #[inline(never)]
    fn check_access(
        &mut self,
        access: &Access,
        resolved: ResolvedAddress,
        effect: Effect,
        by: Option<Epoch>,
    ) {
        if address::is_remote(resolved.address) {
            self.record_remote_access(resolved, by);
        }
        let tracked = MemoryAccess {
            by,
            object: resolved.object,
            offset: resolved.offset,
            len: access.needed.into(),
            site: self.site(),
            order: access.order,
            provenance: resolved.provenance,
            writes: !matches!(effect, Effect::Read | Effect::Update { writes: false, .. }),
            reads: matches!(effect, Effect::Read | Effect::Update { .. }),
            is_order_free: matches!(effect, Effect::Update { is_order_free: true, .. }),
            initialises_barrier: effect == Effect::InitialiseBarrier,
            element: access.element,
            is_internal: effect != Effect::Read && self.is_internal(resolved),
            is_silent: effect == Effect::Write { is_silent: true },
            rechecks: matches!(effect, Effect::Update { rechecks: true, .. }),
        };
        let (checker, sync) = (&mut self.machine.checker, &mut self.thread.sync);
        if let (Some(footprint), Object::Global(buffer)) = (&mut checker.footprint, resolved.object)
        {
            let how = Use {
                writes: tracked.writes,
                is_silent: tracked.is_silent || !tracked.writes,
                is_strong: access.order.strength != Strength::Plain,
                has_waited: sync.follows_primary_launch(),
                has_released: self.thread.has_released_dependents,
            };
            footprint.add(buffer, tracked.offset..tracked.offset + tracked.len, how, tracked.site);
        }
        if let (Some(loads), Object::Global(index)) = (&mut checker.racy_loads, resolved.object)
            && tracked.writes
        {
            loads.store(tracked.site, sync, index, tracked.offset..tracked.offset + tracked.len);
        }
        if checker.has_restrict_scopes() {
            checker.check_restrict_alias(sync, resolved.address, &tracked);
        }
        let now = if access.is_plain() { 0 } else { self.block.tick() };
        let region = match resolved.object {
            Object::Global(index) => &mut self.machine.globals[index],
            Object::Shared(index) => &mut self.block.cluster.shared[index],
            Object::Local => return,
        };
        if !region.is_writable {
            return;
        }
        if access.order.strength == Strength::Plain {
            checker.plain_access(sync, &mut region.history, &tracked);
        } else {
            checker.strong_access(sync, &mut region.history, &tracked, now);
        }
    }

    /// Notes an access to another block's shared memory.
    #[cold]
    pub fn record_remote_access(&mut self, resolved: ResolvedAddress, by: Option<Epoch>) {
        let Target::Remote { rank, .. } = self.machine.layout.resolve(resolved.address) else {
            return;
        };
        let (site, cluster, sync) = (self.site(), &mut self.block.cluster, &self.thread.sync);
        let when = if cluster.ended >> rank & 1 == 1 {
            "may have exited by then"
        } else if cluster.barrier.counter.phase() == 0 && !sync.has_acquired() {
            "may not have begun"
        } else {
            let (accessor, time) = by.unwrap_or((sync.id, sync.time));
            cluster.remote_accesses.insert((rank, accessor), (time, site, resolved.object));
            return;
        };
        let object = self.machine.checker.report.describe_object(resolved.object);
        self.report(Kind::AbsentBlock, || {
            format!("uses {object} of the block of rank {rank}, which {when}")
        });
    }
}
