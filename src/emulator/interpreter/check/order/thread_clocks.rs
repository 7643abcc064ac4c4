//! A thread's happens-before state: which accesses of other threads are ordered before its next one.
//!
//! Each block counts its synchronisations, and that count is the logical time of its threads. Block
//! barriers and warp collectives, by far the commonest, only update integers. Vector clocks are needed
//! only for fences and for barriers that cover part of a block.

use super::clock::{Clock, Lanes};
use super::clock_set::{Ordering, View};
use crate::emulator::interpreter::check::ids::{Object, ThreadId};
use crate::emulator::interpreter::program::{Fence, Order, Scope, SiteId, Space};
use std::cell::RefCell;
use std::rc::Rc;

/// A view for the threads of the same block, one for those of its cluster, and one for all.
#[derive(Clone, Default)]
pub struct Scoped(pub [View; 3]);

/// What threads pass on when they synchronise.
#[derive(Clone, Default)]
pub struct Knowledge {
    seen: View,
    /// Released to flags that were read since, but not acquired by a fence yet.
    glimpsed: Scoped,
    /// Behind a fence, so that the next write to a flag releases it.
    fenced: Scoped,
}

#[derive(Clone, Default)]
pub struct Actor {
    pub id: ThreadId,
    /// `None` where its block is the only one of its cluster.
    pub cluster: Option<u32>,
    /// Never 0, which stands for "before the launch".
    pub time: u32,
    /// All that its block did before this time is known.
    floor: u32,
    /// The sites of its plain reads since then, as a bit for each.
    read_at: RefCell<Vec<u64>>,
    /// When it last passed a `__syncwarp` with each lane, and when any collective.
    synced: Meetings,
    met: Meetings,
    /// When its warp last passed a matrix instruction that uses memory.
    pub last_matrix: u32,
    last_fence: u32,
    pub knowledge: Knowledge,
    /// What it has lately released at each flag, and read there without acquiring it.
    patterns: Vec<Pattern>,
}

/// A time for each lane. They are mostly all the same.
#[derive(Clone, Default)]
struct Meetings {
    with_all: u32,
    with_some: Option<Rc<Lanes>>,
}

impl Meetings {
    #[inline(always)]
    fn with(&self, lane: usize) -> u32 {
        self.with_some.as_ref().map_or(self.with_all, |lanes| lanes[lane % 32])
    }
}

/// Everything that happened before some point of a thread. Making it a view costs more than keeping it.
#[derive(Clone)]
pub struct Past {
    thread: ThreadId,
    pub time: u32,
    floor: u32,
    met: Meetings,
    seen: View,
}

impl Past {
    fn view(&self) -> View {
        let own = self.thread.lane();
        let met = |lane| if lane == own { self.time } else { self.met.with(lane) };
        let mut clock = Clock::of_warp(self.thread, std::array::from_fn(met));
        if self.floor != 0 {
            clock.join(&Clock::of_block(self.thread, self.floor));
        }
        let mut view = self.seen.clone();
        view.add(Ordering::Full, &clock);
        view
    }
}

/// An object, and an offset in it.
pub type Flag = (Object, usize);

/// PTX lets a release cover the thread's later writes to the same flag, and an acquire its earlier
/// reads of it.
#[derive(Clone)]
struct Pattern {
    flag: Flag,
    released: Scoped,
    read: Scoped,
}

const MOST_PATTERNS: usize = 4;

impl Scoped {
    fn join(&mut self, other: &Scoped) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| own.join(other));
    }

    fn widen(&mut self, view: &View, scope: Scope) {
        self.0[..=scope as usize].iter_mut().for_each(|own| own.join(view));
    }

    fn within(&self, scope: Scope) -> View {
        let mut all = View::default();
        self.0[..=scope as usize].iter().for_each(|view| all.join(view));
        all
    }

    fn of(&self, scope: Scope) -> &View {
        &self.0[scope as usize]
    }
}

impl Knowledge {
    /// As it stays in a kernel with no fences.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        let Self { seen, glimpsed, fenced } = self;
        seen.is_empty() && glimpsed.0.iter().chain(&fenced.0).all(View::is_empty)
    }

    #[inline(always)]
    pub fn join(&mut self, other: &Knowledge) {
        if !other.is_empty() {
            self.seen.join(&other.seen);
            self.glimpsed.join(&other.glimpsed);
            self.fenced.join(&other.fenced);
        }
    }

    /// As `join`, for knowledge that includes its own.
    #[inline(always)]
    pub fn grow_to(&mut self, all: &Knowledge) {
        if !all.is_empty() {
            self.clone_from(all);
        }
    }
}

impl Actor {
    pub fn new(id: ThreadId, cluster: Option<u32>) -> Self {
        Self { id, cluster, time: 1, ..Self::default() }
    }

    #[inline(always)]
    pub fn follows(&self, thread: ThreadId, time: u32) -> bool {
        let differing = self.id.0 ^ thread.0;
        let floor = if differing < 1024 { self.floor } else { 0 };
        (differing == 0) | (time < floor.max(1))
            || (time < self.synced.with(thread.lane())) & (differing < 32)
            || self.knows(Ordering::Full, thread, time)
    }

    #[inline(always)]
    pub fn knows(&self, ordering: Ordering, thread: ThreadId, time: u32) -> bool {
        self.knowledge.seen.covers(ordering, thread, time)
    }

    /// As `follows`, or by an ordering that draws at most a finding of its own.
    pub fn follows_in_practice(&self, thread: ThreadId, time: u32) -> bool {
        self.follows(thread, time)
            || self.has_met(thread, time)
            || self.knows(Ordering::SharedMemory, thread, time)
            || self.knows(Ordering::NarrowScope, thread, time)
    }

    /// Whether it follows all that the thread's warp (`distance` 0) or block (1) did at that time.
    #[inline(always)]
    pub fn follows_all_near(&self, distance: usize, thread: ThreadId, time: u32) -> bool {
        let own = self.id.distance(thread);
        let has_met_all = self.met.with_some.is_none() && time < self.met.with_all;
        (distance.max(own) < 2 && time < self.floor) || (distance.max(own) == 0 && has_met_all)
    }

    /// Whether it has synchronised with anyone by other means than `__syncthreads` and `__syncwarp`.
    pub fn has_acquired(&self) -> bool {
        let Knowledge { seen, glimpsed, .. } = &self.knowledge;
        let orderings = [Ordering::Full, Ordering::SharedMemory, Ordering::NarrowScope];
        orderings.into_iter().any(|it| seen.has(it)) || !glimpsed.0.iter().all(View::is_empty)
    }

    pub fn await_primary_launch(&mut self) {
        self.knowledge.seen.add(Ordering::PrimaryLaunch, &Clock::of_block(ThreadId::default(), 1));
    }

    /// It has waited for the kernel that its launch depends on, or for a thread that has.
    pub fn follows_primary_launch(&self) -> bool {
        let Knowledge { seen, glimpsed, .. } = &self.knowledge;
        glimpsed.0.iter().chain([seen]).any(|view| view.has(Ordering::PrimaryLaunch))
    }

    pub fn has_passed_a_barrier_since(&self, time: u32) -> bool {
        time < self.floor
    }

    #[inline(always)]
    pub fn note_read_at(&self, site: SiteId) {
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
    pub fn has_met(&self, thread: ThreadId, time: u32) -> bool {
        self.id.distance(thread) == 0 && time < self.met.with(thread.lane())
    }

    /// Whether a fence here would have made it follow.
    pub fn glimpsed(&self, ordering: Ordering, thread: ThreadId, time: u32) -> bool {
        self.knowledge.glimpsed.0.iter().any(|view| view.covers(ordering, thread, time))
    }

    pub fn has_just_fenced(&self) -> bool {
        self.time == self.last_fence
    }

    /// `now` is a fresh time.
    pub fn past(&self, now: u32) -> Past {
        let (met, seen) = (self.met.clone(), self.knowledge.seen.clone());
        Past { thread: self.id, time: now, floor: self.floor, met, seen }
    }

    /// Its past, which its later accesses are not part of.
    fn end_past(&mut self, now: u32) -> View {
        self.time = now;
        self.past(now).view()
    }

    /// It has read what a thread with this past wrote.
    pub fn observe(&mut self, past: &Past) {
        let clock = past.view().clock(&[Ordering::Full, Ordering::Signalled]);
        self.knowledge.seen.add(Ordering::Signalled, &clock);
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
                let past = self.end_past(now).clock(&[Full, SharedMemory, NarrowScope]);
                for (ordering, other) in
                    [(AsyncGlobal, Space::Shared), (AsyncShared, Space::Global)]
                {
                    if space != other {
                        self.knowledge.seen.add(ordering, &past);
                    }
                }
            }
            Fence::ReleaseTensorMap => {
                let past = self.end_past(now).clock(&[Full]);
                self.knowledge.seen.add(MapReleased, &past);
            }
            Fence::AcquireTensorMap => {
                let Knowledge { seen, glimpsed, .. } = &mut self.knowledge;
                let mut released = seen.clock(&[MapReleased]);
                released.join(&glimpsed.within(Scope::Device).clock(&[MapReleased]));
                seen.add(MapAcquired, &released);
            }
        }
    }

    fn order_accesses(&mut self, order: Order, now: u32, restrict: fn(View) -> View) {
        if order.acquire {
            let glimpsed = self.knowledge.glimpsed.within(order.scope);
            self.knowledge.seen.join(&restrict(glimpsed));
        }
        if order.release {
            let past = restrict(self.end_past(now));
            self.knowledge.fenced.widen(&past, order.scope);
            self.last_fence = now;
        }
    }

    /// Whoever waits for its next arrival may use the barriers that it has initialised.
    pub fn publish_barriers(&mut self, ordering: Ordering, now: u32) {
        let past = self.end_past(now).clock(&[Ordering::Full]);
        self.knowledge.fenced.widen(&View::of(ordering, past), Scope::Cluster);
    }

    /// Moves the flag's pattern to the end, where it is the last to be dropped.
    fn pattern(&mut self, flag: Flag) -> &mut Pattern {
        let known = self.patterns.iter().position(|pattern| pattern.flag == flag);
        let pattern = known.map(|at| self.patterns.remove(at));
        self.patterns.drain(..(self.patterns.len() + 1).saturating_sub(MOST_PATTERNS));
        let (released, read) = Default::default();
        self.patterns.push(pattern.unwrap_or(Pattern { flag, released, read }));
        let last = self.patterns.len() - 1;
        &mut self.patterns[last]
    }

    /// What a strong write hands to those who read it.
    pub fn release(&mut self, flag: Flag, order: Order, now: u32) -> Scoped {
        if order.release {
            let mut past = self.end_past(now);
            past.join(&self.knowledge.glimpsed.within(order.scope));
            self.pattern(flag).released.widen(&past, order.scope);
        }
        let mut released = self.knowledge.fenced.clone();
        self.patterns
            .iter()
            .filter(|it| it.flag == flag)
            .for_each(|it| released.join(&it.released));
        released
    }

    pub fn acquire(&mut self, flag: Flag, order: Order, released: &Scoped) {
        self.knowledge.glimpsed.join(released);
        let read = &mut self.pattern(flag).read;
        read.join(released);
        if order.acquire {
            let acquired = read.within(order.scope);
            self.knowledge.seen.join(&acquired);
        }
    }

    /// It now follows the work that `agent` began before `time`.
    pub fn await_work(&mut self, agent: ThreadId, time: u32) {
        self.knowledge.seen.add(Ordering::Full, &Clock::of_thread(agent, time));
    }

    /// What it brings to a barrier in memory, or to its cluster's, for the threads `within` that scope.
    /// `release` is the scope of an arrival that releases.
    pub fn brought(&mut self, within: Scope, release: Option<Scope>, now: u32) -> View {
        let mut brought = self.knowledge.fenced.of(Scope::Block).clone();
        brought
            .add(Ordering::PrimaryLaunch, &self.knowledge.seen.clock(&[Ordering::PrimaryLaunch]));
        if release.is_some() {
            brought.join(&self.end_past(now));
            brought.join(self.knowledge.glimpsed.of(Scope::Block));
        }
        if within > release.unwrap_or(Scope::Block) {
            brought = brought.weakened(Ordering::NarrowScope);
            brought.join(self.knowledge.fenced.of(within));
        }
        brought
    }

    /// It has waited at a barrier, for threads `within` that scope. `acquire` is as `release` above.
    pub fn learn(&mut self, released: &View, within: Scope, acquire: Option<Scope>) {
        let Knowledge { seen, glimpsed, .. } = &mut self.knowledge;
        match acquire {
            Some(scope) if scope >= within => return seen.join(released),
            Some(_) => seen.join(&released.clone().weakened(Ordering::NarrowScope)),
            None => {}
        }
        glimpsed.0[within as usize].join(released);
    }

    /// What it brings to a barrier for part of the block.
    pub fn whole_knowledge(&mut self, now: u32) -> Knowledge {
        Knowledge { seen: self.end_past(now), ..self.knowledge.clone() }
    }

    pub fn pass_block_barrier(&mut self, now: u32) {
        (self.time, self.floor) = (now, now);
        self.read_at.get_mut().clear();
    }

    /// The lanes in `mask` pass a collective, which `orders_memory` if it is `__syncwarp`.
    /// `actor` finds the actor in one of `warp`.
    pub fn meet<T>(
        warp: &mut [T],
        mask: u32,
        now: u32,
        orders_memory: bool,
        actor: impl Fn(&mut T) -> &mut Actor,
    ) {
        let is_member = |lane: usize| mask >> lane & 1 == 1;
        let mut lanes: Lanes = std::array::from_fn(|lane| if is_member(lane) { now } else { 0 });
        let mut knowledge = Knowledge::default();
        for (_, member) in warp.iter_mut().enumerate().filter(|(lane, _)| is_member(*lane)) {
            let member = actor(member);
            knowledge.join(&member.knowledge);
            if mask != u32::MAX {
                lanes = std::array::from_fn(|lane| lanes[lane].max(member.met.with(lane)));
            }
        }
        let met = Meetings { with_all: now, with_some: (mask != u32::MAX).then(|| Rc::new(lanes)) };
        for (_, member) in warp.iter_mut().enumerate().filter(|(lane, _)| is_member(*lane)) {
            let member = actor(member);
            (member.time, member.met) = (now, met.clone());
            member.knowledge.grow_to(&knowledge);
            if orders_memory {
                member.synced = met.clone();
            }
        }
    }
}
