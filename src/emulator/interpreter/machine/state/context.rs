//! What a running thread can reach, and how it looks up the object at an address.

use super::block::{Block, BlockContext};
use super::location::Bounds;
use super::machine::Machine;
use super::region::Region;
use super::thread::{Local, LocalState, Thread, WarpStacks};
use super::word::Word;
use crate::emulator::interpreter::check::Object;
use crate::emulator::interpreter::program::{SiteId, Source, Space};
use crate::emulator::semantics::address::Target;

/// Why a thread leaves the inner loop. What it waits at is the instruction that it last began.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// For the other lanes of its warp to catch up.
    NextLane,
    /// It has made an atomic update, and may go on at once.
    Atomic,
    /// Its turn is over.
    Preempted,
    /// It waits for memory to change.
    Polling,
    /// It waits at a barrier in memory, or at its cluster's, and will look again.
    Waiting,
    Matrix,
    ActiveMask,
    Collective,
    Barrier,
    Exit,
    /// These two go on at once, in another frame.
    Call,
    Return,
}

/// A running thread, and all that it can reach.
pub struct ThreadContext<'a, 'p, W> {
    pub machine: &'a mut Machine<'p, W>,
    pub block: &'a mut BlockContext<'p, W>,
    pub thread: &'a mut Thread,
    pub stacks: &'a mut WarpStacks<W>,
}

impl<W: Word> ThreadContext<'_, '_, W> {
    #[inline(always)]
    pub fn bounds(&self, space: Space, address: u64) -> Option<Bounds> {
        let (object, offset, region) = match (self.machine.layout.resolve(address), space) {
            (Target::Global { object, offset }, Space::Generic | Space::Global) => {
                (Object::Global(object), offset, self.machine.globals.get(object)?)
            }
            (Target::Shared { object, offset }, Space::Generic | Space::Shared) => {
                self.in_shared(self.block.rank, object, offset)?
            }
            (Target::Remote { rank, object, offset }, Space::Generic | Space::Shared) => {
                self.in_shared(rank, object, offset)?
            }
            (Target::Local { object, position }, Space::Generic | Space::Local) => {
                let Local { bytes, align, state, .. } = self
                    .thread
                    .calls
                    .locals
                    .get(object)
                    .filter(|it| it.state != LocalState::Ended)?;
                let (start, size) = (bytes.start, bytes.len() as u64);
                let offset = position.wrapping_sub(start as u64);
                return Some(Bounds {
                    object: Object::Local,
                    start,
                    offset,
                    size,
                    is_writable: *state == LocalState::Writable,
                    align: *align,
                });
            }
            _ => return None,
        };
        let (size, is_writable) = (region.size as u64, region.is_writable);
        Some(Bounds { object, start: 0, offset, size, is_writable, align: region.align })
    }

    #[inline(always)]
    fn in_shared(
        &self,
        rank: usize,
        object: usize,
        offset: u64,
    ) -> Option<(Object, u64, &Region<W>)> {
        let objects = &self.machine.program.shared;
        let lead = objects.get(object)?.lead;
        let index = rank * objects.len() + object;
        Some((
            Object::Shared(index),
            offset.wrapping_sub(lead),
            self.block.cluster.shared.get(index)?,
        ))
    }

    pub fn is_on_heap(&self, object: Object) -> bool {
        matches!(object, Object::Global(index) if index >= self.machine.program.globals.len())
    }

    #[inline(always)]
    pub fn site(&self) -> SiteId {
        self.thread.site(self.machine.program)
    }

    /// Of the instruction under way.
    #[inline(always)]
    pub fn source(&self) -> Source {
        self.machine.program.sources[self.thread.pc - 1]
    }

    pub fn local_at(&mut self, address: u64) -> Option<&mut Local> {
        let Target::Local { object, .. } = self.machine.layout.resolve(address) else {
            return None;
        };
        self.thread.calls.locals.get_mut(object)
    }
}

impl<'p, W: Word> Block<'p, W> {
    #[inline(always)]
    pub fn thread_context<'a>(
        &'a mut self,
        machine: &'a mut Machine<'p, W>,
        thread: usize,
    ) -> ThreadContext<'a, 'p, W> {
        let stacks = &mut self.stacks[thread / 32];
        ThreadContext {
            machine,
            block: &mut self.context,
            thread: &mut self.threads[thread],
            stacks,
        }
    }
}
