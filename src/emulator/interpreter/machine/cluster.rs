//! The blocks of a cluster, which run together and can reach each other's shared memory.

use super::access::Spot;
use super::block::Block;
use super::deadlock::{Wait, Waits};
use super::grid::{Grid, Schedule};
use super::mbarrier::{Counter, Place};
use super::region::Region;
use super::step::{Core, Pause};
use super::{Machine, Running, Word};
use crate::emulator::interpreter::address::{SHARED_WINDOW, Target};
use crate::emulator::interpreter::check::{Object, Stamp, ThreadId, Value, coordinate};
use crate::emulator::interpreter::program::{NO_SITE, Program, Scope, SiteId, Space};
use crate::findings::Kind;
use crate::ptx::launch::Outcome;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Rounds in which threads do nothing but look at barriers, before they count as stuck. A program
/// may try one a few times and then give up.
const FRUITLESS_ROUNDS: u32 = 512;

pub struct Cluster<'p, W> {
    pub blocks: Vec<Block<'p, W>>,
    pub neighbourhood: Neighbourhood<W>,
}

/// What the blocks of a cluster have in common.
pub struct Neighbourhood<W> {
    /// Every object of the first block, then of the next.
    pub shared: Vec<Region<W>>,
    pub mbarriers: FxHashMap<Place, Counter>,
    pub barrier: Counter,
    /// Counts the changes to either kind of barrier.
    pub events: u64,
    /// Some thread has yielded for another reason than such a barrier.
    pub is_astir: bool,
    /// The latest wait in vain, at a barrier in memory or else the cluster's. One that lacks bytes is kept.
    pub vain_wait: Option<(ThreadId, SiteId, Option<Place>)>,
    /// A bit for each block that has ended.
    ended: u32,
    /// By rank and thread: the latest access from outside that no exit is known to follow.
    visits: IndexMap<(usize, ThreadId), (u32, SiteId, Object), FxBuildHasher>,
}

impl<W> Default for Neighbourhood<W> {
    fn default() -> Self {
        let (shared, mbarriers, barrier, events, is_astir, vain_wait, ended, visits) =
            Default::default();
        Self { shared, mbarriers, barrier, events, is_astir, vain_wait, ended, visits }
    }
}

impl<'p, W: Word> Cluster<'p, W> {
    pub fn new(program: &Program, grid: Grid<'p>, index: u32) -> Self {
        let extent @ [width, height, _] = grid.launch.grid;
        let clusters = [0, 1, 2].map(|axis| extent[axis] / grid.cluster[axis]);
        let block = |rank: usize| {
            let [x, y, z] = [0, 1, 2].map(|axis| {
                coordinate(index, clusters, axis) * grid.cluster[axis]
                    + coordinate(rank as u32, grid.cluster, axis)
            });
            Block::new(grid, x + width * (y + height * z), (index, rank))
        };
        let shared = (0..grid.ranks()).flat_map(|_| &program.shared).map(|shared| {
            let mut region =
                Region::unwritten(shared.kind.bytes(grid.launch.shared_bytes) as usize);
            region.align = shared.align;
            region
        });
        let barrier = Counter::new(grid.threads * grid.ranks() as u32, NO_SITE);
        let neighbourhood =
            Neighbourhood { shared: shared.collect(), barrier, ..Neighbourhood::default() };
        Self { blocks: (0..grid.ranks()).map(block).collect(), neighbourhood }
    }

    pub fn has_ended(&self) -> bool {
        self.neighbourhood.ended.count_ones() as usize == self.blocks.len()
    }

    fn lending<T>(&mut self, rank: usize, work: impl FnOnce(&mut Block<'p, W>) -> T) -> T {
        let block = &mut self.blocks[rank];
        std::mem::swap(&mut block.commons.cluster, &mut self.neighbourhood);
        let result = work(block);
        std::mem::swap(&mut block.commons.cluster, &mut self.neighbourhood);
        result
    }

    pub fn run_to_a_signal(&mut self, machine: &mut Machine<'p, W>) -> Running<()> {
        (0..self.blocks.len())
            .try_for_each(|rank| self.lending(rank, |block| block.run_to_a_signal(machine)))
    }

    /// As `Block::run`. It goes on for as long as threads wait only for each other.
    pub fn run(&mut self, machine: &mut Machine<'p, W>) -> Running<bool> {
        let (count, mut fruitless) = (self.blocks.len(), 0);
        loop {
            let before = (self.neighbourhood.events, machine.progress);
            (self.neighbourhood.is_astir, self.neighbourhood.vain_wait) = (false, None);
            let mut is_polling = true;
            for turn in 0..count {
                let rank =
                    if machine.schedule == Schedule::Backwards { count - 1 - turn } else { turn };
                is_polling &= self.lending(rank, |block| block.run(machine))?;
                if self.blocks[rank].has_ended() && self.neighbourhood.ended >> rank & 1 == 0 {
                    self.end_block(machine, rank);
                }
            }
            if self.has_ended() {
                self.neighbourhood
                    .shared
                    .iter_mut()
                    .for_each(|region| machine.checker.forget(&mut region.history));
                return Ok(is_polling);
            }
            if self.neighbourhood.is_astir {
                return Ok(is_polling && before.0 == self.neighbourhood.events);
            }
            fruitless = if before == (self.neighbourhood.events, machine.progress) {
                fruitless + 1
            } else {
                0
            };
            if fruitless == FRUITLESS_ROUNDS {
                return Err(self.deadlock(machine));
            }
        }
    }

    fn end_block(&mut self, machine: &mut Machine<'p, W>, rank: usize) {
        self.neighbourhood.ended |= 1 << rank;
        for (&(_, visitor), &(_, site, object)) in
            self.neighbourhood.visits.iter().filter(|(key, _)| key.0 == rank)
        {
            machine.checker.report.add(Kind::AbsentBlock, [site, NO_SITE], |report| {
                let (visitor, object) = (report.thread(visitor), report.object(object));
                format!("{visitor} uses {object} of the block of rank {rank}, which may have exited by then")
            });
        }
    }

    fn deadlock(&self, machine: &mut Machine<'p, W>) -> Box<Outcome> {
        let (report, around) = (&mut machine.checker.report, &self.neighbourhood);
        let (thread, site, place) = around.vain_wait.unwrap_or_default();
        let counter = place.and_then(|place| around.mbarriers.get(&place));
        let (kind, counter) = counter
            .map_or((Kind::DivergentBarrier, &around.barrier), |it| (Kind::BarrierCount, it));
        let detail = format!(
            "{} waits for ever at a barrier that {}",
            report.thread(thread),
            counter.lack()
        );
        report.add(kind, [counter.site, site], |_| detail);
        let mut waits = Waits::default();
        self.blocks.iter().for_each(|block| waits.add(machine, block, around));
        waits.report(machine)
    }
}

impl<W: Word> Core<'_, '_, W> {
    pub fn arrive_in_cluster(&mut self, releases: bool) -> Running<()> {
        let (now, around) = (self.block.tick(), &mut self.block.cluster);
        if self.thread.cluster_phase.replace(around.barrier.phase) == Some(around.barrier.phase) {
            return Err(self.fault(
                Kind::DivergentBarrier,
                "arrives twice at its cluster's barrier, with no wait between",
            ));
        }
        if W::CHECKED {
            let actor = &mut self.thread.actor;
            let within = if actor.cluster.is_some() { Scope::Cluster } else { Scope::Block };
            around.barrier.order.arrive(actor, within, releases.then_some(Scope::Cluster), now);
        }
        around.barrier.arrive(1, false);
        around.events += 1;
        Ok(())
    }

    pub fn wait_for_cluster(&mut self) -> Option<Pause> {
        let (site, around) = (self.site(), &mut self.block.cluster);
        if self.thread.cluster_phase.is_some_and(|phase| phase != around.barrier.phase) {
            around.barrier.order.pass(&mut self.thread.actor, Some(Scope::Cluster));
            return None;
        }
        around.vain_wait.get_or_insert((self.thread.actor.id, site, None));
        (self.thread.pc, self.thread.wait) = (self.thread.pc - 1, Wait::Cluster);
        Some(Pause::Waiting)
    }

    /// Nobody waits for a thread that has exited.
    #[inline(always)]
    pub fn leave_cluster(&mut self) {
        let (own, around, thread) = (self.block.rank, &mut self.block.cluster, &*self.thread);
        around.barrier.drop_out(thread.cluster_phase == Some(around.barrier.phase));
        if W::CHECKED && !around.visits.is_empty() {
            around.visits.retain(|&(rank, visitor), (time, ..)| {
                rank != own || !thread.actor.follows_in_practice(visitor, *time)
            });
        }
    }

    /// Notes an access to another block's shared memory.
    #[cold]
    pub fn visit(&mut self, spot: Spot, by: Option<Stamp>) {
        let Target::Remote { rank, .. } = self.machine.layout.resolve(spot.address) else { return };
        let (site, around, actor) = (self.site(), &mut self.block.cluster, &self.thread.actor);
        let when = if around.ended >> rank & 1 == 1 {
            "may have exited by then"
        } else if around.barrier.phase == 0 && !actor.has_acquired() {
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

    /// The same place in the block of `rank`, or with none the rank of the block that it is in.
    pub fn locate(&mut self, pointer: Value, space: Space, rank: Option<Value>) -> Value {
        let shared = u64::from(pointer.bits as u32);
        let Some(rank) = rank else {
            let rank = match self.machine.layout.resolve(SHARED_WINDOW + shared) {
                Target::Remote { rank, .. } => rank,
                _ => self.block.rank,
            };
            return Value { bits: rank as u64, shadow: pointer.shadow.spread() };
        };
        let moved = self.in_block(shared, rank.bits as u32);
        let shadow = pointer
            .shadow
            .within(u32::MAX.into())
            .union(rank.shadow.within(u32::MAX.into()))
            .spread();
        Value { bits: moved + if space == Space::Shared { 0 } else { SHARED_WINDOW }, shadow }
    }

    /// A rank that the cluster lacks gives an address where there is nothing.
    pub fn in_block(&self, shared: u64, rank: u32) -> u64 {
        let is_real = (rank as usize) < self.block.grid.ranks();
        let other = (rank as usize != self.block.rank).then_some(rank.into());
        if is_real { self.machine.layout.in_block(shared, other) } else { 0 }
    }
}
