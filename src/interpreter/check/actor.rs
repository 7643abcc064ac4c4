//! Happens-before: which accesses of other threads a thread is sure to come after.
//!
//! Each block counts its synchronisations, and that count is the time of its threads. Barriers
//! and warp collectives, by far the commonest, only move plain numbers; clocks come into play
//! with fences and with barriers for part of a block.

use super::Object;
use super::clock::{Clock, Lanes};
use crate::interpreter::program::{Order, Scope, SiteId};
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ThreadId(u32);

impl ThreadId {
    pub fn new(block: u32, in_block: u32) -> Self {
        Self(block << 10 | in_block)
    }

    pub fn block(self) -> u32 {
        self.0 >> 10
    }

    pub fn in_block(self) -> u32 {
        self.0 % 1024
    }

    pub fn warp(self) -> u32 {
        self.in_block() / 32
    }

    pub fn lane(self) -> usize {
        self.0 as usize % 32
    }

    /// Stands for the hardware that makes this thread's asynchronous copies. No launch has its block.
    pub fn copier(self) -> Self {
        Self(self.0 | !1023)
    }

    pub fn is_copier(self) -> bool {
        self == self.copier()
    }

    /// `None` if that would be a copier's.
    pub fn plus(self, count: usize) -> Option<Self> {
        Some(Self(self.0.checked_add(count.try_into().ok()?)?)).filter(|id| !id.is_copier())
    }

    pub fn after(self, first: Self) -> Option<usize> {
        Some(self.0.checked_sub(first.0)? as usize)
    }

    /// 0 within a warp, 1 within a block, and 2 beyond.
    #[inline(always)]
    pub fn distance(self, other: ThreadId) -> usize {
        let differing = self.0 ^ other.0;
        usize::from(differing >= 32) + usize::from(differing >= 1024)
    }
}

/// One clock for the threads of the same block, and one for all.
#[derive(Clone, Default)]
pub struct Scoped {
    pub block: Clock,
    pub device: Clock,
}

/// What threads pass on when they synchronise.
#[derive(Clone, Default)]
pub struct Knowledge {
    seen: Clock,
    /// Released to flags that were read since, but not acquired by a fence yet.
    glimpsed: Scoped,
    /// Behind a fence, so that the next write to a flag releases it.
    fenced: Scoped,
}

#[derive(Clone, Default)]
pub struct Actor {
    pub id: ThreadId,
    /// Never 0, which stands for "before the launch".
    pub time: u32,
    /// All that its block did before this time is known.
    floor: u32,
    /// The sites of its plain reads since then, as a bit for each.
    read_at: RefCell<Vec<u64>>,
    /// When it last passed a `__syncwarp` with each lane, and when any collective.
    synced: Meetings,
    met: Meetings,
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
        self.block.join(&other.block);
        self.device.join(&other.device);
    }

    fn widen(&mut self, clock: &Clock, scope: Scope) {
        self.block.join(clock);
        if scope == Scope::Device {
            self.device.join(clock);
        }
    }

    fn within(&self, scope: Scope) -> Clock {
        let mut clock = self.block.clone();
        if scope == Scope::Device {
            clock.join(&self.device);
        }
        clock
    }
}

impl Knowledge {
    /// As it stays in a kernel with no fences.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        let Self { seen, glimpsed, fenced } = self;
        [seen, &glimpsed.block, &glimpsed.device, &fenced.block, &fenced.device]
            .iter()
            .all(|clock| clock.is_empty())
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
    pub fn new(id: ThreadId) -> Self {
        Self { id, time: 1, ..Self::default() }
    }

    #[inline(always)]
    pub fn follows(&self, thread: ThreadId, time: u32) -> bool {
        let differing = self.id.0 ^ thread.0;
        let floor = if differing < 1024 { self.floor } else { 0 };
        let seen = &self.knowledge.seen;
        (differing == 0) | (time < floor.max(1))
            || (time < self.synced.with(thread.lane())) & (differing < 32)
            || (!seen.is_empty() && seen.covers(thread, time))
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
    pub fn glimpsed(&self, thread: ThreadId, time: u32) -> bool {
        let Scoped { block, device } = &self.knowledge.glimpsed;
        block.covers(thread, time) || device.covers(thread, time)
    }

    /// A flag that is set right after a fence counts as part of what it releases: whoever sees
    /// the flag may reset it with a plain store.
    pub fn time_of_signal(&self) -> u32 {
        self.time - u32::from(self.time == self.last_fence)
    }

    /// Everything that happened before this point. `now` is a fresh time.
    fn past(&mut self, now: u32) -> Clock {
        self.time = now;
        let met = |lane| if lane == self.id.lane() { now } else { self.met.with(lane) };
        let mut past = Clock::of_warp(self.id, std::array::from_fn(met));
        if self.floor != 0 {
            past.join(&Clock::of_block(self.id, self.floor));
        }
        past.join(&self.knowledge.seen);
        past
    }

    pub fn fence(&mut self, order: Order, now: u32) {
        if order.acquire {
            let glimpsed = self.knowledge.glimpsed.within(order.scope);
            self.knowledge.seen.join(&glimpsed);
        }
        if order.release {
            let past = self.past(now);
            self.knowledge.fenced.widen(&past, order.scope);
            self.last_fence = now;
        }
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
            let mut past = self.past(now);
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
        self.knowledge.seen.join(&Clock::of_thread(agent, time));
    }

    /// Whoever waits at the barrier that it arrives at next then follows the copies that it began
    /// before `time`. It does not itself.
    pub fn hand_over_copies(&mut self, time: u32) {
        self.knowledge.fenced.block.join(&Clock::of_thread(self.id.copier(), time));
    }

    /// What it brings to a barrier in memory, or to its cluster's.
    pub(super) fn brought(&mut self, releases: bool, now: u32) -> Clock {
        let mut brought = self.knowledge.fenced.block.clone();
        if releases {
            brought.join(&self.past(now));
            brought.join(&self.knowledge.glimpsed.block);
        }
        brought
    }

    pub(super) fn learn(&mut self, released: &Clock, acquires: bool) {
        let Knowledge { seen, glimpsed, .. } = &mut self.knowledge;
        if acquires { seen } else { &mut glimpsed.block }.join(released);
    }

    /// What it brings to a barrier for part of the block.
    pub fn whole_knowledge(&mut self, now: u32) -> Knowledge {
        Knowledge { seen: self.past(now), ..self.knowledge.clone() }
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
