//! `mbarrier` objects. Their layout is opaque, so their state is kept in a side table. Their bytes in
//! memory serve only to find a use that races with the initialisation.

use crate::emulator::interpreter::check::{Ordering, Stamp, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    Core, Counter, Pause, Registers, Running, Spot, Wait, Word,
};
use crate::emulator::interpreter::program::{Access, Mbarrier, MbarrierStep, Scope, Space};
use crate::emulator::semantics::address;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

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
        let Some(barrier) = around.mbarriers.get_mut(&place) else { return Err(self.unmade(spot)) };
        match step {
            MbarrierStep::Test { by_parity } => {
                let has_passed = barrier.counter.has_completed(value, by_parity);
                registers.write(dst, Value::defined(has_passed.into()));
                if has_passed {
                    barrier.order.pass(&mut self.thread.actor, scope);
                } else if around.vain_wait.is_none() || barrier.counter.pending() == 0 {
                    around.vain_wait = Some((id, site, Some(place)));
                }
                self.thread.wait = Wait::Mbarrier(place);
                return Ok((!has_passed).then_some(Pause::Waiting));
            }
            MbarrierStep::Arrive { .. } | MbarrierStep::ArriveAfterCopies
                if value > barrier.counter.pending() =>
            {
                let (sites, lack) = ([barrier.site, site], barrier.counter.describe_shortfall());
                let report = &mut self.machine.checker.report;
                let detail = format!(
                    "{} arrives once too often at a barrier that {lack}",
                    report.thread(id)
                );
                return Err(Box::new(report.fault(Kind::BarrierCount, &sites, detail)));
            }
            MbarrierStep::Arrive { drops } => {
                registers.write(dst, Value::defined(barrier.counter.state()));
                if W::CHECKED {
                    barrier.order.arrive(&mut self.thread.actor, distance(spot), scope, now);
                }
                barrier.update(|it| it.arrive(value, drops));
            }
            MbarrierStep::ArriveAfterCopies => {
                copies
                    .into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|it| barrier.order.include((it, now)));
                barrier.update(|it| it.arrive(value, false));
            }
            MbarrierStep::ExpectBytes => {
                barrier.site = site;
                barrier.update(|it| it.add_transaction_bytes(value.into()));
            }
            _ => barrier.update(|it| it.add_transaction_bytes(-i64::from(value))),
        }
        around.events += 1;
        Ok(None)
    }

    /// Tells the barrier at this shared address that bytes have landed, which is the end of this `work`.
    /// Unless it `releases`, that says nothing of what the thread itself has done.
    pub fn complete(
        &mut self,
        address: u64,
        bytes: u64,
        work: &[Option<Stamp>],
        releases: bool,
    ) -> Running<()> {
        let spot = self.reach(&Access::within(Space::Shared, 8), Value::defined(address), true)?;
        let now = self.block.tick();
        let Some(barrier) = self.block.cluster.mbarriers.get_mut(&(spot.object, spot.offset))
        else {
            return Err(self.unmade(spot));
        };
        if W::CHECKED && releases {
            barrier.order.arrive(&mut self.thread.actor, distance(spot), Some(Scope::Cluster), now);
        }
        work.iter().flatten().for_each(|&stamp| barrier.order.include(stamp));
        barrier.update(|it| it.add_transaction_bytes(-(bytes as i64)));
        self.block.cluster.events += 1;
        Ok(())
    }

    fn unmade(&mut self, spot: Spot) -> Box<Outcome> {
        let object = self.machine.checker.report.object(spot.object);
        let deed = format!(
            "uses a barrier at byte {} of {object}, which nothing has initialised",
            spot.offset
        );
        self.fault(Kind::Uninitialised, &deed)
    }
}
