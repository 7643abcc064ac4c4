//! Asynchronous copies, which land when they are awaited.
//!
//! A checked run stores the bytes at once, on behalf of a *copier*. No thread follows the copier
//! until a wait says so, and any use of the bytes before that is a finding.

use super::access::{Effect, Spot};
use super::step::Core;
use super::word::Registers;
use super::{Running, Word};
use crate::interpreter::check::{Checker, Object, Value};
use crate::interpreter::program::{Access, Operand};
use std::collections::VecDeque;

/// The hardware keeps no more under way either. It bounds what a thread that never waits can hold.
const MOST_UNDER_WAY: usize = 4096;

/// Those of one thread. The times are its block's.
#[derive(Default)]
pub struct Copies {
    /// When each group was closed that has not been awaited, the oldest first.
    groups: VecDeque<u32>,
    under_way: VecDeque<Copy>,
}

struct Copy {
    began: u32,
    to: Spot,
    bytes: [u8; 16],
    size: u8,
}

impl<W: Word> Core<'_, '_, W> {
    pub fn copy(
        &mut self,
        registers: &[W],
        to: &Access,
        from: &Access,
        filled: Operand,
    ) -> Running<()> {
        let filled = self.decisive(registers.read(filled), u32::MAX.into(), "as a size");
        let from = Access { needed: filled.min(from.size.into()) as u8, ..*from };
        let mut bytes = [Value::default(); 16];
        if from.needed != 0 {
            let spot = self.reach(&from, registers.read(from.address), false)?;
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
        self.record(to, spot, Effect::Write { is_silent });
        if let Object::Shared(index) = spot.object {
            let history = &mut self.block.shared[index].history;
            Checker::detach_write(
                &self.thread.actor,
                history,
                (spot.offset, to.size.into()),
                began,
            );
        }
        Ok(())
    }

    pub fn commit_copies(&mut self) {
        let groups = &mut self.thread.copies.get_or_insert_default().groups;
        groups.drain(..groups.len().saturating_sub(MOST_UNDER_WAY));
        groups.push_back(self.block.tick());
    }

    pub fn await_copies(&mut self, groups_left: usize) {
        let Some(Copies { groups, .. }) = self.thread.copies.as_deref_mut() else { return };
        let Some(closed) = groups.drain(..groups.len().saturating_sub(groups_left)).next_back()
        else {
            return;
        };
        self.land(closed);
        if W::CHECKED {
            self.thread.actor.await_copies(closed);
        }
    }

    pub fn hand_over_copies(&mut self) {
        let now = self.block.tick();
        self.land(now);
        if W::CHECKED {
            self.thread.actor.hand_over_copies(now);
        }
    }

    /// For a thread that exits.
    #[inline(always)]
    pub fn finish_copies(&mut self) {
        if self.thread.copies.is_some() {
            self.land(u32::MAX);
        }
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
