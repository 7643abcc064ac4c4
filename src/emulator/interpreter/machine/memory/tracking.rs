//! Passes each memory access to the checker, with a fast path for those that cannot race.

use crate::emulator::interpreter::check::{Object, Stamp, Touch, Use};
use crate::emulator::interpreter::machine::state::{Core, Spot, Word};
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
    /// As in `Touch`. A compare-and-swap that fails does not write.
    Update {
        writes: bool,
        rechecks: bool,
        is_order_free: bool,
    },
}

impl<W: Word> Core<'_, '_, W> {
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

    /// Notes an access to another block's shared memory.
    #[cold]
    pub fn visit(&mut self, spot: Spot, by: Option<Stamp>) {
        let Target::Remote { rank, .. } = self.machine.layout.resolve(spot.address) else { return };
        let (site, around, actor) = (self.site(), &mut self.block.cluster, &self.thread.actor);
        let when = if around.ended >> rank & 1 == 1 {
            "may have exited by then"
        } else if around.barrier.counter.phase() == 0 && !actor.has_acquired() {
            "may not have begun"
        } else {
            let (visitor, time) = by.unwrap_or((actor.id, actor.time));
            around.visits.insert((rank, visitor), (time, site, spot.object));
            return;
        };
        let object = self.machine.checker.report.object(spot.object);
        self.report(Kind::AbsentBlock, || {
            format!("uses {object} of the block of rank {rank}, which {when}")
        });
    }
}
