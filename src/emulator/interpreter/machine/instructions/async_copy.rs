//! `cp.async`, and the commit groups through which all asynchronous operations are awaited.
//!
//! An unchecked run stores the bytes when the copy is awaited. A checked run stores them at once, and
//! records the write as that of the thread's copy agent.

use crate::emulator::interpreter::check::{Agent, Stamp, ThreadId, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    Copies, Copy, Core, Errand, Registers, Running, Word, refused,
};
use crate::emulator::interpreter::program::{Access, NO_SITE, Operand, Queue};
use crate::findings::Kind;

/// The hardware keeps no more under way either. It bounds what a thread that never waits can hold.
const MOST_UNDER_WAY: usize = 4096;

const MOST_GROUPS: usize = 256;

impl<W: Word> Core<'_, '_, W> {
    pub fn copy(
        &mut self,
        registers: &Registers<W>,
        to: &Access,
        from: &Access,
        filled: Operand,
    ) -> Running<()> {
        let filled = self.decisive(registers.read(filled), u32::MAX.into(), "as a size");
        let from = Access { needed: filled.min(from.size.into()) as u8, ..*from };
        let mut bytes = [Value::default(); 16];
        if from.needed != 0 {
            let spot = self.reach(&from, registers.read(from.address), false)?;
            // The source is read at some time between now and the wait.
            let by = self.stamp(Errand::CopyReads(self.thread.actor.id.in_block()))?;
            self.record_by(&from, spot, Effect::Read, by);
            self.record(&from, spot, Effect::Read);
            for (offset, byte) in bytes.iter_mut().enumerate().take(from.needed.into()) {
                *byte = self.get(spot, offset, 1);
            }
        }
        let (spot, began) = (self.reach(to, registers.read(to.address), true)?, self.block.tick());
        let copies = self.thread.copies.get_or_insert_default();
        if !W::CHECKED {
            let bytes = bytes.map(|byte| byte.bits as u8);
            copies.under_way.push_back(Copy { began, to: spot, bytes, size: to.size });
            if copies.under_way.len() > MOST_UNDER_WAY {
                let oldest = copies.under_way[0].began;
                self.land(oldest + 1);
            }
            return Ok(());
        }
        let mut is_silent = true;
        for (offset, byte) in bytes.into_iter().enumerate().take(to.size.into()) {
            is_silent &= !self.put(spot, offset, 1, byte);
        }
        self.record_by(
            to,
            spot,
            Effect::Write { is_silent },
            Some((self.thread.actor.id.copier(), began)),
        );
        Ok(())
    }

    /// Who does the work that begins now. Nobody in an unchecked run.
    pub fn stamp(&mut self, errand: Errand) -> Running<Option<Stamp>> {
        if !W::CHECKED {
            return Ok(None);
        }
        let kind = match errand {
            Errand::CopyReads(_) | Errand::SignallingStores(_) => Agent::Copy,
            Errand::BulkReads(_) | Errand::BulkWrites(_) | Errand::Signalling(_) => Agent::BulkCopy,
            Errand::MapReads(_) => Agent::MapReader,
            Errand::Warpgroup(_) => Agent::Product,
        };
        let known = self.block.agents.get(&errand).copied();
        let Some(agent) =
            known.or_else(|| self.machine.checker.new_agent(kind, self.thread.actor.id))
        else {
            return refused("asynchronous work in so large a grid");
        };
        self.block.agents.insert(errand, agent);
        Ok(Some((agent, self.block.tick())))
    }

    pub fn commit(&mut self, queue: Queue) {
        let groups = &mut self.thread.copies.get_or_insert_default().groups[queue as usize];
        groups.drain(..groups.len().saturating_sub(MOST_GROUPS));
        groups.push_back(self.block.tick());
    }

    pub fn await_groups(&mut self, queue: Queue, left: usize, reads_only: bool) {
        let Some(Copies { groups, bulk_store, .. }) = self.thread.copies.as_deref_mut() else {
            return;
        };
        let Some(&closed) = groups[queue as usize].iter().nth_back(left) else { return };
        bulk_store.take_if(|(began, _)| queue == Queue::Bulk && *began < closed);
        if queue == Queue::Copies {
            self.land(closed);
        }
        for agent in self.agents(queue, reads_only).into_iter().flatten() {
            self.thread.actor.await_work(agent, closed);
        }
    }

    /// Those who do this thread's work of that queue. Nobody in an unchecked run.
    fn agents(&self, queue: Queue, reads_only: bool) -> [Option<ThreadId>; 3] {
        let (id, of) = (self.thread.actor.id, |errand| self.block.agents.get(&errand).copied());
        match queue {
            _ if !W::CHECKED => [None; 3],
            Queue::Copies => [Some(id.copier()), of(Errand::CopyReads(id.in_block())), None],
            Queue::Products => [of(Errand::Warpgroup(id.warp() / 4)), None, None],
            Queue::Bulk => [
                of(Errand::MapReads(id.in_block())),
                of(Errand::BulkReads(id.in_block())),
                of(Errand::BulkWrites(id.in_block())).filter(|_| !reads_only),
            ],
        }
    }

    /// For an arrival that stands for the thread's copies. Gives who made them.
    pub fn hand_over_copies(&mut self, now: u32) -> [Option<ThreadId>; 3] {
        self.land(now);
        self.agents(Queue::Copies, false)
    }

    /// For a thread that exits.
    #[inline(always)]
    pub fn finish_copies(&mut self) {
        let Some(copies) = &self.thread.copies else { return };
        if let Some((_, site)) = copies.bulk_store {
            let id = self.thread.actor.id;
            self.machine.checker.report.add(Kind::ExitDuringCopy, [site, NO_SITE], |report| {
                let thread = report.thread(id);
                format!("{thread} exits while its bulk store may still be reading shared memory")
            });
        }
        self.land(u32::MAX);
    }

    /// Stores the copies that began before `time`.
    fn land(&mut self, time: u32) {
        while let Some(copies) = &mut self.thread.copies
            && copies.under_way.front().is_some_and(|copy| copy.began < time)
            && let Some(Copy { to, bytes, size, .. }) = copies.under_way.pop_front()
        {
            for (offset, byte) in bytes.into_iter().enumerate().take(size.into()) {
                self.put(to, offset, 1, Value::defined(byte.into()));
            }
        }
    }
}
