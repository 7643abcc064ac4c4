//! `mbarrier` objects. Their layout is opaque, so their state is kept in a side table. Their bytes in
//! memory serve only to find a use that races with the initialisation.

use crate::emulator::interpreter::check::{Epoch, Ordering, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    ExecResult, Pause, PhaseBarrier, Registers, ResolvedAddress, ThreadContext, Wait, Word,
};
use crate::emulator::interpreter::program::{Access, Mbarrier, MbarrierStep, Scope, Space};
use crate::emulator::semantics::address;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

/// The scope that holds both a thread and a barrier that it uses.
fn distance(barrier: ResolvedAddress) -> Scope {
    if address::is_remote(barrier.address) { Scope::Cluster } else { Scope::Block }
}

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn mbarrier(
        &mut self,
        registers: &mut Registers<W>,
        mbarrier: &Mbarrier,
    ) -> ExecResult<Option<Pause>> {
        let Mbarrier { step, ref access, value, dst, orders, scope } = *mbarrier;
        let scope = orders.then_some(scope);
        let resolved = self.resolve(access, registers.read(access.address), true)?;
        let value =
            self.require_defined(registers.read(value), u32::MAX.into(), "in a barrier") as u32;
        let (place, site, id) =
            ((resolved.object, resolved.offset), self.site(), self.thread.sync.id);
        if let MbarrierStep::Begin | MbarrierStep::End = step {
            self.put(resolved, 0, 8, Value::defined(0));
            if step == MbarrierStep::End {
                self.record(access, resolved, Effect::Write { is_silent: false });
                self.block.cluster.mbarriers.remove(&place);
                return Ok(None);
            }
            self.record(access, resolved, Effect::InitialiseBarrier);
            self.block.cluster.mbarriers.insert(place, PhaseBarrier::new(value, site));
            // NVIDIA's own libraries publish a new barrier by a relaxed arrival, with no fence.
            if W::CHECKED {
                self.thread.sync.publish_barriers(Ordering::UnfencedInit, self.block.tick());
            }
            return Ok(None);
        }
        // Nothing could be known to follow a relaxed signal, not even the exit of the block that awaits it.
        if orders || !address::is_remote(resolved.address) {
            self.record(access, resolved, Effect::Read);
        }
        let now = self.block.tick();
        let copies = (step == MbarrierStep::ArriveAfterCopies).then(|| self.complete_copies(now));
        let cluster = &mut self.block.cluster;
        let Some(barrier) = cluster.mbarriers.get_mut(&place) else {
            return Err(self.uninitialised_barrier_trap(resolved));
        };
        match step {
            MbarrierStep::Test { by_parity } => {
                let has_passed = barrier.counter.has_completed(value, by_parity);
                registers.write(dst, Value::defined(has_passed.into()));
                if has_passed {
                    barrier.order.acquire(&mut self.thread.sync, scope);
                } else if cluster.failed_wait.is_none() || barrier.counter.pending() == 0 {
                    cluster.failed_wait = Some((id, site, Some(place)));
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
                    report.describe_thread(id)
                );
                return Err(Box::new(report.trap(Kind::BarrierCount, &sites, detail)));
            }
            MbarrierStep::Arrive { drops } => {
                registers.write(dst, Value::defined(barrier.counter.state()));
                if W::CHECKED {
                    barrier.order.arrive(&mut self.thread.sync, distance(resolved), scope, now);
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
        cluster.events += 1;
        Ok(None)
    }

    /// Tells the barrier at this shared address that bytes have landed, which is the end of this `work`.
    /// Unless it `releases`, that says nothing of what the thread itself has done.
    pub fn complete_transaction(
        &mut self,
        address: u64,
        bytes: u64,
        work: &[Option<Epoch>],
        releases: bool,
    ) -> ExecResult<()> {
        let resolved =
            self.resolve(&Access::within(Space::Shared, 8), Value::defined(address), true)?;
        let now = self.block.tick();
        let Some(barrier) =
            self.block.cluster.mbarriers.get_mut(&(resolved.object, resolved.offset))
        else {
            return Err(self.uninitialised_barrier_trap(resolved));
        };
        if W::CHECKED && releases {
            barrier.order.arrive(
                &mut self.thread.sync,
                distance(resolved),
                Some(Scope::Cluster),
                now,
            );
        }
        work.iter().flatten().for_each(|&epoch| barrier.order.include(epoch));
        barrier.update(|it| it.add_transaction_bytes(-(bytes as i64)));
        self.block.cluster.events += 1;
        Ok(())
    }

    fn uninitialised_barrier_trap(&mut self, resolved: ResolvedAddress) -> Box<Outcome> {
        let object = self.machine.checker.report.describe_object(resolved.object);
        let action = format!(
            "uses a barrier at byte {} of {object}, which nothing has initialised",
            resolved.offset
        );
        self.trap(Kind::Uninitialised, &action)
    }
}
