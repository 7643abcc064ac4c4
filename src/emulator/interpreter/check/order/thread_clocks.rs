//! A thread's happens-before state: which accesses of other threads are ordered before its next one.
//!
//! Each block counts its synchronisations, and that count is the logical time of its threads. Block
//! barriers and warp collectives, by far the commonest, only update integers. Vector clocks are needed
//! only for fences and for barriers that cover part of a block.

use super::clock::{Clock, LaneTimes};
use super::clock_set::{ClockSet, Ordering};
use crate::emulator::interpreter::check::ids::{Object, ThreadId};
use crate::emulator::interpreter::program::{Fence, Order, Scope, SiteId, Space};
use std::cell::RefCell;
use std::rc::Rc;

/// A view for the threads of the same block, one for those of its cluster, and one for all.
#[derive(Clone, Default)]
pub struct ScopedClocks(pub [ClockSet; 3]);

/// What threads pass on when they synchronise.
#[derive(Clone, Default)]
pub struct SyncClocks {
    acquired: ClockSet,
    /// Released to flags that were read since, but not acquired by a fence yet.
    awaiting_acquire: ScopedClocks,
    /// Behind a fence, so that the next write to a flag releases it.
    awaiting_release: ScopedClocks,
}

#[derive(Clone, Default)]
pub struct ThreadSync {
    pub id: ThreadId,
    /// `None` where its block is the only one of its cluster.
    pub cluster: Option<u32>,
    /// Never 0, which stands for "before the launch".
    pub time: u32,
    /// All that its block did before this time is known.
    last_barrier: u32,
    /// The sites of its plain reads since then, as a bit for each.
    read_at: RefCell<Vec<u64>>,
    /// When it last passed a `__syncwarp` with each lane, and when any collective.
    last_syncwarp: LaneSyncTimes,
    last_collective: LaneSyncTimes,
    /// When its warp last passed a matrix instruction that uses memory.
    pub last_matrix: u32,
    last_fence: u32,
    pub clocks: SyncClocks,
    /// What it has lately released at each flag, and read there without acquiring it.
    patterns: Vec<FlagPattern>,
}

/// A time for each lane. They are mostly all the same.
#[derive(Clone, Default)]
struct LaneSyncTimes {
    with_all: u32,
    with_some: Option<Rc<LaneTimes>>,
}

impl LaneSyncTimes {
    #[inline(always)]
    fn with(&self, lane: usize) -> u32 {
        self.with_some.as_ref().map_or(self.with_all, |lanes| lanes[lane % 32])
    }
}

/// Everything that happened before some point of a thread. Making it a view costs more than keeping it.
#[derive(Clone)]
pub struct SyncSnapshot {
    thread: ThreadId,
    pub time: u32,
    last_barrier: u32,
    last_collective: LaneSyncTimes,
    acquired: ClockSet,
}

impl SyncSnapshot {
    fn view(&self) -> ClockSet {
        let own = self.thread.lane();
        let last_collective =
            |lane| if lane == own { self.time } else { self.last_collective.with(lane) };
        let mut clock = Clock::of_warp(self.thread, std::array::from_fn(last_collective));
        if self.last_barrier != 0 {
            clock.join(&Clock::of_block(self.thread, self.last_barrier));
        }
        let mut view = self.acquired.clone();
        view.add(Ordering::Full, &clock);
        view
    }
}

/// An object, and an offset in it.
pub type FlagAddress = (Object, usize);

/// PTX lets a release cover the thread's later writes to the same flag, and an acquire its earlier
/// reads of it.
#[derive(Clone)]
struct FlagPattern {
    flag: FlagAddress,
    released: ScopedClocks,
    read: ScopedClocks,
}

const MAX_PATTERNS: usize = 4;

impl ScopedClocks {
    fn join(&mut self, other: &ScopedClocks) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| own.join(other));
    }

    fn widen(&mut self, view: &ClockSet, scope: Scope) {
        self.0[..=scope as usize].iter_mut().for_each(|own| own.join(view));
    }

    fn within(&self, scope: Scope) -> ClockSet {
        let mut all = ClockSet::default();
        self.0[..=scope as usize].iter().for_each(|view| all.join(view));
        all
    }

    fn of(&self, scope: Scope) -> &ClockSet {
        &self.0[scope as usize]
    }
}

impl SyncClocks {
    /// As it stays in a kernel with no fences.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        let Self { acquired, awaiting_acquire, awaiting_release } = self;
        acquired.is_empty()
            && awaiting_acquire.0.iter().chain(&awaiting_release.0).all(ClockSet::is_empty)
    }

    #[inline(always)]
    pub fn join(&mut self, other: &SyncClocks) {
        if !other.is_empty() {
            self.acquired.join(&other.acquired);
            self.awaiting_acquire.join(&other.awaiting_acquire);
            self.awaiting_release.join(&other.awaiting_release);
        }
    }

    /// As `join`, for knowledge that includes its own.
    #[inline(always)]
    pub fn assign_superset(&mut self, all: &SyncClocks) {
        if !all.is_empty() {
            self.clone_from(all);
        }
    }
}

impl ThreadSync {
    pub fn new(id: ThreadId, cluster: Option<u32>) -> Self {
        Self { id, cluster, time: 1, ..Self::default() }
    }

    #[inline(always)]
    pub fn follows(&self, thread: ThreadId, time: u32) -> bool {
        let differing = self.id.0 ^ thread.0;
        let last_barrier = if differing < 1024 { self.last_barrier } else { 0 };
        (differing == 0) | (time < last_barrier.max(1))
            || (time < self.last_syncwarp.with(thread.lane())) & (differing < 32)
            || self.knows(Ordering::Full, thread, time)
    }

    #[inline(always)]
    pub fn knows(&self, ordering: Ordering, thread: ThreadId, time: u32) -> bool {
        self.clocks.acquired.covers(ordering, thread, time)
    }

    /// As `follows`, or by an ordering that draws at most a finding of its own.
    pub fn follows_in_practice(&self, thread: ThreadId, time: u32) -> bool {
        self.follows(thread, time)
            || self.has_collective_since(thread, time)
            || self.knows(Ordering::SharedMemory, thread, time)
            || self.knows(Ordering::NarrowScope, thread, time)
    }

    /// Whether it follows all that the thread's warp (`distance` 0) or block (1) did at that time.
    #[inline(always)]
    pub fn follows_all_near(&self, distance: usize, thread: ThreadId, time: u32) -> bool {
        let own = self.id.distance(thread);
        let follows_warp =
            self.last_collective.with_some.is_none() && time < self.last_collective.with_all;
        (distance.max(own) < 2 && time < self.last_barrier)
            || (distance.max(own) == 0 && follows_warp)
    }

    /// Whether it has synchronised with anyone by other means than `__syncthreads` and `__syncwarp`.
    pub fn has_acquired(&self) -> bool {
        let SyncClocks { acquired, awaiting_acquire, .. } = &self.clocks;
        let orderings = [Ordering::Full, Ordering::SharedMemory, Ordering::NarrowScope];
        orderings.into_iter().any(|it| acquired.has(it))
            || !awaiting_acquire.0.iter().all(ClockSet::is_empty)
    }

    pub fn await_primary_launch(&mut self) {
        self.clocks.acquired.add(Ordering::PrimaryLaunch, &Clock::of_block(ThreadId::default(), 1));
    }

    /// It has waited for the kernel that its launch depends on, or for a thread that has.
    pub fn follows_primary_launch(&self) -> bool {
        let SyncClocks { acquired, awaiting_acquire, .. } = &self.clocks;
        awaiting_acquire.0.iter().chain([acquired]).any(|view| view.has(Ordering::PrimaryLaunch))
    }

    pub fn has_passed_a_barrier_since(&self, time: u32) -> bool {
        time < self.last_barrier
    }

    #[inline(always)]
    pub fn record_read_site(&self, site: SiteId) {
        let (mut words, word) = (self.read_at.borrow_mut(), site as usize / 64);
        if words.len() <= word {
            words.resize(word + 1, 0);
        }
        words[word] |= 1 << (site % 64);
    }

    pub fn has_read_at(&self, site: SiteId) -> bool {
        self.read_at
            .borrow()
            .get(site as usize / 64)
            .is_some_and(|word| word >> (site % 64) & 1 == 1)
    }

    /// Whether a shuffle or a vote lies between.
    pub fn has_collective_since(&self, thread: ThreadId, time: u32) -> bool {
        self.id.distance(thread) == 0 && time < self.last_collective.with(thread.lane())
    }

    /// Whether a fence here would have made it follow.
    pub fn would_follow_with_fence(&self, ordering: Ordering, thread: ThreadId, time: u32) -> bool {
        self.clocks.awaiting_acquire.0.iter().any(|view| view.covers(ordering, thread, time))
    }

    pub fn has_just_fenced(&self) -> bool {
        self.time == self.last_fence
    }

    /// `now` is a fresh time.
    pub fn snapshot(&self, now: u32) -> SyncSnapshot {
        let (last_collective, acquired) =
            (self.last_collective.clone(), self.clocks.acquired.clone());
        SyncSnapshot {
            thread: self.id,
            time: now,
            last_barrier: self.last_barrier,
            last_collective,
            acquired,
        }
    }

    /// Its past, which its later accesses are not part of.
    fn release_point(&mut self, now: u32) -> ClockSet {
        self.time = now;
        self.snapshot(now).view()
    }

    /// It has read what a thread with this past wrote.
    pub fn observe(&mut self, before: &SyncSnapshot) {
        let clock = before.view().clock(&[Ordering::Full, Ordering::Signalled]);
        self.clocks.acquired.add(Ordering::Signalled, &clock);
    }

    pub fn fence(&mut self, fence: Fence, now: u32) {
        use Ordering::*;
        match fence {
            Fence::All(order) => self.order_accesses(order, now, |view| view),
            Fence::OfSharedMemory(order) => {
                self.order_accesses(order, now, |view| view.weakened(SharedMemory))
            }
            Fence::OfBarrierInit => self.publish_barriers(BarrierInit, now),
            Fence::AsyncProxy(space) => {
                let before = self.release_point(now).clock(&[Full, SharedMemory, NarrowScope]);
                for (ordering, other) in
                    [(AsyncGlobal, Space::Shared), (AsyncShared, Space::Global)]
                {
                    if space != other {
                        self.clocks.acquired.add(ordering, &before);
                    }
                }
            }
            Fence::ReleaseTensorMap => {
                let before = self.release_point(now).clock(&[Full]);
                self.clocks.acquired.add(MapReleased, &before);
            }
            Fence::AcquireTensorMap => {
                let SyncClocks { acquired, awaiting_acquire, .. } = &mut self.clocks;
                let mut released = acquired.clock(&[MapReleased]);
                released.join(&awaiting_acquire.within(Scope::Device).clock(&[MapReleased]));
                acquired.add(MapAcquired, &released);
            }
        }
    }

    fn order_accesses(&mut self, order: Order, now: u32, restrict: fn(ClockSet) -> ClockSet) {
        if order.acquire {
            let awaiting_acquire = self.clocks.awaiting_acquire.within(order.scope);
            self.clocks.acquired.join(&restrict(awaiting_acquire));
        }
        if order.release {
            let before = restrict(self.release_point(now));
            self.clocks.awaiting_release.widen(&before, order.scope);
            self.last_fence = now;
        }
    }

    /// Whoever waits for its next arrival may use the barriers that it has initialised.
    pub fn publish_barriers(&mut self, ordering: Ordering, now: u32) {
        let before = self.release_point(now).clock(&[Ordering::Full]);
        self.clocks.awaiting_release.widen(&ClockSet::of(ordering, before), Scope::Cluster);
    }

    /// Moves the flag's pattern to the end, where it is the last to be dropped.
    fn pattern(&mut self, flag: FlagAddress) -> &mut FlagPattern {
        let known = self.patterns.iter().position(|pattern| pattern.flag == flag);
        let pattern = known.map(|at| self.patterns.remove(at));
        self.patterns.drain(..(self.patterns.len() + 1).saturating_sub(MAX_PATTERNS));
        let (released, read) = Default::default();
        self.patterns.push(pattern.unwrap_or(FlagPattern { flag, released, read }));
        let last = self.patterns.len() - 1;
        &mut self.patterns[last]
    }

    /// What a strong write hands to those who read it.
    pub fn release(&mut self, flag: FlagAddress, order: Order, now: u32) -> ScopedClocks {
        if order.release {
            let mut before = self.release_point(now);
            before.join(&self.clocks.awaiting_acquire.within(order.scope));
            self.pattern(flag).released.widen(&before, order.scope);
        }
        let mut released = self.clocks.awaiting_release.clone();
        self.patterns
            .iter()
            .filter(|it| it.flag == flag)
            .for_each(|it| released.join(&it.released));
        released
    }

    pub fn acquire(&mut self, flag: FlagAddress, order: Order, released: &ScopedClocks) {
        self.clocks.awaiting_acquire.join(released);
        let read = &mut self.pattern(flag).read;
        read.join(released);
        if order.acquire {
            let acquired = read.within(order.scope);
            self.clocks.acquired.join(&acquired);
        }
    }

    /// It now follows the work that `agent` began before `time`.
    pub fn await_work(&mut self, agent: ThreadId, time: u32) {
        self.clocks.acquired.add(Ordering::Full, &Clock::of_thread(agent, time));
    }

    /// What it brings to a barrier in memory, or to its cluster's, for the threads `within` that scope.
    /// `release` is the scope of an arrival that releases.
    pub fn arrival_clocks(&mut self, within: Scope, release: Option<Scope>, now: u32) -> ClockSet {
        let mut released = self.clocks.awaiting_release.of(Scope::Block).clone();
        released
            .add(Ordering::PrimaryLaunch, &self.clocks.acquired.clock(&[Ordering::PrimaryLaunch]));
        if release.is_some() {
            released.join(&self.release_point(now));
            released.join(self.clocks.awaiting_acquire.of(Scope::Block));
        }
        if within > release.unwrap_or(Scope::Block) {
            released = released.weakened(Ordering::NarrowScope);
            released.join(self.clocks.awaiting_release.of(within));
        }
        released
    }

    /// It has waited at a barrier, for threads `within` that scope. `acquire` is as `release` above.
    pub fn acquire_from_barrier(
        &mut self,
        released: &ClockSet,
        within: Scope,
        acquire: Option<Scope>,
    ) {
        let SyncClocks { acquired, awaiting_acquire, .. } = &mut self.clocks;
        match acquire {
            Some(scope) if scope >= within => return acquired.join(released),
            Some(_) => acquired.join(&released.clone().weakened(Ordering::NarrowScope)),
            None => {}
        }
        awaiting_acquire.0[within as usize].join(released);
    }

    /// What it brings to a barrier for part of the block.
    pub fn release_all_clocks(&mut self, now: u32) -> SyncClocks {
        SyncClocks { acquired: self.release_point(now), ..self.clocks.clone() }
    }

    pub fn pass_block_barrier(&mut self, now: u32) {
        (self.time, self.last_barrier) = (now, now);
        self.read_at.get_mut().clear();
    }

    /// The lanes in `mask` pass a collective, which `orders_memory` if it is `__syncwarp`.
    /// `actor` finds the actor in one of `warp`.
    pub fn pass_collective<T>(
        warp: &mut [T],
        mask: u32,
        now: u32,
        orders_memory: bool,
        sync: impl Fn(&mut T) -> &mut ThreadSync,
    ) {
        let is_member = |lane: usize| mask >> lane & 1 == 1;
        let mut lanes: LaneTimes =
            std::array::from_fn(|lane| if is_member(lane) { now } else { 0 });
        let mut clocks = SyncClocks::default();
        for (_, member) in warp.iter_mut().enumerate().filter(|(lane, _)| is_member(*lane)) {
            let member = sync(member);
            clocks.join(&member.clocks);
            if mask != u32::MAX {
                lanes =
                    std::array::from_fn(|lane| lanes[lane].max(member.last_collective.with(lane)));
            }
        }
        let last_collective =
            LaneSyncTimes { with_all: now, with_some: (mask != u32::MAX).then(|| Rc::new(lanes)) };
        for (_, member) in warp.iter_mut().enumerate().filter(|(lane, _)| is_member(*lane)) {
            let member = sync(member);
            (member.time, member.last_collective) = (now, last_collective.clone());
            member.clocks.assign_superset(&clocks);
            if orders_memory {
                member.last_syncwarp = last_collective.clone();
            }
        }
    }
}
