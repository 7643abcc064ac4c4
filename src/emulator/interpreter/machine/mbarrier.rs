//! Barriers in memory. Their layout is opaque, so their state is kept beside the memory, which
//! only serves to find a use that races with the barrier's creation.

use super::access::{Effect, Spot};
use super::deadlock::Wait;
use super::row::Registers;
use super::step::{Core, Pause};
use super::{Running, Word};
use crate::emulator::interpreter::address;
use crate::emulator::interpreter::check::{Object, Ordering, Phases, Stamp, Value};
use crate::emulator::interpreter::program::{Access, Mbarrier, MbarrierStep, Scope, SiteId, Space};
use crate::findings::Kind;

/// An object, and an offset in it.
pub type Place = (Object, usize);

#[derive(Default)]
pub struct Counter {
    pub phase: u32,
    /// The arrivals of a whole phase, and those still to come.
    expected: u32,
    pending: u32,
    /// Announced, less those that have landed.
    bytes: i64,
    /// Where bytes were last announced, or else where it was made.
    pub site: SiteId,
    pub order: Phases,
}

impl Counter {
    pub fn new(expected: u32, site: SiteId) -> Self {
        Self { expected, pending: expected, site, ..Self::default() }
    }

    /// `count` is at most `pending`.
    pub fn arrive(&mut self, count: u32, drops: bool) {
        self.expected = self.expected.saturating_sub(if drops { count } else { 0 });
        self.pending -= count;
        self.settle();
    }

    #[inline(always)]
    pub fn drop_out(&mut self, has_arrived: bool) {
        self.expected -= 1;
        if !has_arrived {
            self.arrive(1, false);
        }
    }

    fn announce(&mut self, bytes: i64) {
        self.bytes += bytes;
        self.settle();
    }

    fn settle(&mut self) {
        if self.pending == 0 && self.bytes == 0 {
            (self.phase, self.pending) = (self.phase.wrapping_add(1), self.expected);
            self.order.complete();
        }
    }

    /// Completes "a barrier that ...".
    pub fn lack(&self) -> String {
        match (self.pending, self.bytes) {
            (0, bytes @ 1..) => format!("expects {bytes} bytes more than it gets"),
            (0, bytes) => format!("gets {} bytes more than it expects", -bytes),
            (pending, _) => format!(
                "gets {} of its {} arrivals",
                self.expected.saturating_sub(pending),
                self.expected
            ),
        }
    }
}

/// The scope that holds both a thread and a barrier that it uses.
fn distance(barrier: Spot) -> Scope {
    if address::is_remote(barrier.address) { Scope::Cluster } else { Scope::Block }
}

impl<W: Word> Core<'_, '_, W> {
    pub fn mbarrier(
        &mut self,
        registers: &mut Registers<W>,
        mbarrier: &Mbarrier,
    ) -> Running<Option<Pause>> {
        let Mbarrier { step, ref access, value, dst, orders, scope } = *mbarrier;
        let scope = orders.then_some(scope);
        let spot = self.reach(access, registers.read(access.address), true)?;
        let value = self.decisive(registers.read(value), u32::MAX.into(), "in a barrier") as u32;
        let (place, site, id) = ((spot.object, spot.offset), self.site(), self.thread.actor.id);
        if let MbarrierStep::Begin | MbarrierStep::End = step {
            self.put(spot, 0, 8, Value::defined(0));
            if step == MbarrierStep::End {
                self.record(access, spot, Effect::Write { is_silent: false });
                self.block.cluster.mbarriers.remove(&place);
                return Ok(None);
            }
            self.record(access, spot, Effect::InitialiseBarrier);
            self.block.cluster.mbarriers.insert(place, Counter::new(value, site));
            // NVIDIA's own libraries publish a new barrier by a relaxed arrival, with no fence.
            if W::CHECKED {
                self.thread.actor.publish_barriers(Ordering::UnfencedInit, self.block.tick());
            }
            return Ok(None);
        }
        // Nothing could be known to follow a relaxed signal, not even the exit of the block that awaits it.
        if orders || !address::is_remote(spot.address) {
            self.record(access, spot, Effect::Read);
        }
        let now = self.block.tick();
        let copies = (step == MbarrierStep::ArriveAfterCopies).then(|| self.hand_over_copies(now));
        let around = &mut self.block.cluster;
        let Some(counter) = around.mbarriers.get_mut(&place) else { return Err(self.unmade(spot)) };
        match step {
            MbarrierStep::Test { by_parity } => {
                let has_passed = if by_parity {
                    (counter.phase ^ value) & 1 == 1
                } else {
                    counter.phase != value
                };
                registers.write(dst, Value::defined(has_passed.into()));
                if has_passed {
                    counter.order.pass(&mut self.thread.actor, scope);
                } else if around.vain_wait.is_none() || (counter.pending == 0) {
                    around.vain_wait = Some((id, site, Some(place)));
                }
                self.thread.wait = Wait::Mbarrier(place);
                return Ok((!has_passed).then_some(Pause::Waiting));
            }
            MbarrierStep::Arrive { .. } | MbarrierStep::ArriveAfterCopies
                if value > counter.pending =>
            {
                let (sites, lack) = ([counter.site, site], counter.lack());
                let report = &mut self.machine.checker.report;
                let detail = format!(
                    "{} arrives once too often at a barrier that {lack}",
                    report.thread(id)
                );
                return Err(Box::new(report.fault(Kind::BarrierCount, &sites, detail)));
            }
            MbarrierStep::Arrive { drops } => {
                registers.write(
                    dst,
                    Value::defined(u64::from(counter.pending) << 32 | u64::from(counter.phase)),
                );
                if W::CHECKED {
                    counter.order.arrive(&mut self.thread.actor, distance(spot), scope, now);
                }
                counter.arrive(value, drops);
            }
            MbarrierStep::ArriveAfterCopies => {
                copies
                    .into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|it| counter.order.include((it, now)));
                counter.arrive(value, false);
            }
            MbarrierStep::ExpectBytes => {
                counter.site = site;
                counter.announce(value.into());
            }
            _ => counter.announce(-i64::from(value)),
        }
        around.events += 1;
        Ok(None)
    }

    /// Tells the barrier at this shared address that bytes have landed, which is the end of this `work`.
    /// Unless it `releases`, that says nothing of what the thread itself has done.
    pub fn complete(
        &mut self,
        barrier: u64,
        bytes: u64,
        work: &[Option<Stamp>],
        releases: bool,
    ) -> Running<()> {
        let spot = self.reach(&Access::within(Space::Shared, 8), Value::defined(barrier), true)?;
        let now = self.block.tick();
        let Some(counter) = self.block.cluster.mbarriers.get_mut(&(spot.object, spot.offset))
        else {
            return Err(self.unmade(spot));
        };
        if W::CHECKED && releases {
            counter.order.arrive(&mut self.thread.actor, distance(spot), Some(Scope::Cluster), now);
        }
        work.iter().flatten().for_each(|&stamp| counter.order.include(stamp));
        counter.announce(-(bytes as i64));
        self.block.cluster.events += 1;
        Ok(())
    }

    fn unmade(&mut self, spot: Spot) -> Box<crate::ptx::launch::Outcome> {
        let object = self.machine.checker.report.object(spot.object);
        let deed = format!(
            "uses a barrier at byte {} of {object}, which nothing has initialised",
            spot.offset
        );
        self.fault(Kind::Uninitialised, &deed)
    }
}
