//! `cp.async`, and the commit groups through which all asynchronous operations are awaited.
//!
//! An unchecked run stores the bytes when the copy is awaited. A checked run stores them at once, and
//! records the write as that of the thread's copy agent.

use crate::emulator::interpreter::check::{AgentKind, Epoch, ThreadId, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    AsyncOperation, AsyncWork, ExecResult, PendingCopy, Registers, ThreadContext, Word, refused,
};
use crate::emulator::interpreter::program::{Access, NO_SITE, Operand, Queue};
use crate::findings::Kind;

/// The hardware keeps no more under way either. It bounds what a thread that never waits can hold.
const MAX_PENDING_COPIES: usize = 4096;

const MAX_GROUPS: usize = 256;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn copy(
        &mut self,
        registers: &Registers<W>,
        to: &Access,
        from: &Access,
        filled: Operand,
    ) -> ExecResult<()> {
        let filled = self.require_defined(registers.read(filled), u32::MAX.into(), "as a size");
        let from = Access { needed: filled.min(from.size.into()) as u8, ..*from };
        let mut bytes = [Value::default(); 16];
        if from.needed != 0 {
            let resolved = self.resolve(&from, registers.read(from.address), false)?;
            // The source is read at some time between now and the wait.
            let by = self.begin_async(AsyncOperation::CopyReads(self.thread.sync.id.in_block()))?;
            self.record_by(&from, resolved, Effect::Read, by);
            self.record(&from, resolved, Effect::Read);
            for (offset, byte) in bytes.iter_mut().enumerate().take(from.needed.into()) {
                *byte = self.get(resolved, offset, 1);
            }
        }
        let (resolved, began) =
            (self.resolve(to, registers.read(to.address), true)?, self.block.tick());
        let copies = self.thread.copies.get_or_insert_default();
        if !W::CHECKED {
            let bytes = bytes.map(|byte| byte.bits as u8);
            copies.pending.push_back(PendingCopy { began, to: resolved, bytes, size: to.size });
            if copies.pending.len() > MAX_PENDING_COPIES {
                let oldest = copies.pending[0].began;
                self.store_pending_copies(oldest + 1);
            }
            return Ok(());
        }
        let mut is_silent = true;
        for (offset, byte) in bytes.into_iter().enumerate().take(to.size.into()) {
            is_silent &= !self.put(resolved, offset, 1, byte);
        }
        self.record_by(
            to,
            resolved,
            Effect::Write { is_silent },
            Some((self.thread.sync.id.copier(), began)),
        );
        Ok(())
    }

    /// Who does the work that begins now. Nobody in an unchecked run.
    pub fn begin_async(&mut self, operation: AsyncOperation) -> ExecResult<Option<Epoch>> {
        if !W::CHECKED {
            return Ok(None);
        }
        let kind = match operation {
            AsyncOperation::CopyReads(_) | AsyncOperation::StoresToBarrier(_) => AgentKind::Copy,
            AsyncOperation::BulkReads(_)
            | AsyncOperation::BulkWrites(_)
            | AsyncOperation::BulkCopiesToBarrier(_) => AgentKind::BulkCopy,
            AsyncOperation::MapReads(_) => AgentKind::MapReader,
            AsyncOperation::Warpgroup(_) => AgentKind::Wgmma,
        };
        let known = self.block.agents.get(&operation).copied();
        let Some(agent) =
            known.or_else(|| self.machine.checker.new_agent(kind, self.thread.sync.id))
        else {
            return refused("asynchronous work in so large a grid");
        };
        self.block.agents.insert(operation, agent);
        Ok(Some((agent, self.block.tick())))
    }

    pub fn commit(&mut self, queue: Queue) {
        let groups = &mut self.thread.copies.get_or_insert_default().groups[queue as usize];
        groups.drain(..groups.len().saturating_sub(MAX_GROUPS));
        groups.push_back(self.block.tick());
    }

    pub fn await_groups(&mut self, queue: Queue, left: usize, reads_only: bool) {
        let Some(AsyncWork { groups, bulk_store, .. }) = self.thread.copies.as_deref_mut() else {
            return;
        };
        let Some(&closed) = groups[queue as usize].iter().nth_back(left) else { return };
        bulk_store.take_if(|(began, _)| queue == Queue::Bulk && *began < closed);
        if queue == Queue::Copies {
            self.store_pending_copies(closed);
        }
        for agent in self.agents(queue, reads_only).into_iter().flatten() {
            self.thread.sync.await_work(agent, closed);
        }
    }

    /// Those who do this thread's work of that queue. Nobody in an unchecked run.
    fn agents(&self, queue: Queue, reads_only: bool) -> [Option<ThreadId>; 3] {
        let (id, of) =
            (self.thread.sync.id, |operation| self.block.agents.get(&operation).copied());
        match queue {
            _ if !W::CHECKED => [None; 3],
            Queue::Copies => {
                [Some(id.copier()), of(AsyncOperation::CopyReads(id.in_block())), None]
            }
            Queue::Products => [of(AsyncOperation::Warpgroup(id.warp() / 4)), None, None],
            Queue::Bulk => [
                of(AsyncOperation::MapReads(id.in_block())),
                of(AsyncOperation::BulkReads(id.in_block())),
                of(AsyncOperation::BulkWrites(id.in_block())).filter(|_| !reads_only),
            ],
        }
    }

    /// For an arrival that stands for the thread's copies. Gives who made them.
    pub fn complete_copies(&mut self, now: u32) -> [Option<ThreadId>; 3] {
        self.store_pending_copies(now);
        self.agents(Queue::Copies, false)
    }

    /// For a thread that exits.
    #[inline(always)]
    pub fn finish_copies(&mut self) {
        let Some(copies) = &self.thread.copies else { return };
        if let Some((_, site)) = copies.bulk_store {
            let id = self.thread.sync.id;
            self.machine.checker.report.add(Kind::ExitDuringCopy, [site, NO_SITE], |report| {
                let thread = report.describe_thread(id);
                format!("{thread} exits while its bulk store may still be reading shared memory")
            });
        }
        self.store_pending_copies(u32::MAX);
    }

    /// Stores the copies that began before `time`.
    fn store_pending_copies(&mut self, time: u32) {
        while let Some(copies) = &mut self.thread.copies
            && copies.pending.front().is_some_and(|copy| copy.began < time)
            && let Some(PendingCopy { to, bytes, size, .. }) = copies.pending.pop_front()
        {
            for (offset, byte) in bytes.into_iter().enumerate().take(size.into()) {
                self.put(to, offset, 1, Value::defined(byte.into()));
            }
        }
    }
}
