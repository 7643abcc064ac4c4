//! A set of vector clocks, one for each kind of ordering.
//!
//! Some synchronisation orders only certain accesses, or orders them on real hardware but not by the
//! PTX memory model. Each such ordering has its own clock, and threads exchange the whole set.

use super::clock::Clock;
use crate::emulator::interpreter::check::ids::ThreadId;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub enum Ordering {
    /// Happens-before, for every access.
    Full,
    /// For accesses to shared memory.
    SharedMemory,
    /// For `mbarrier.init`, through its fence, and with no fence at all.
    BarrierInit,
    UnfencedInit,
    /// It would be full, had a barrier or a fence the scope of the cluster.
    NarrowScope,
    /// Through flags, whatever fences were around them.
    Signalled,
    /// Before a proxy fence for global memory, and for shared.
    AsyncGlobal,
    AsyncShared,
    /// Before the release of a tensor map, and before its acquisition too.
    MapReleased,
    MapAcquired,
    /// Not empty after a wait for the kernel that this launch depends on.
    PrimaryLaunch,
}

const ORDERINGS: usize = Ordering::PrimaryLaunch as usize + 1;

#[derive(Clone, Default)]
pub struct ClockSet(Option<Rc<[Clock; ORDERINGS]>>);

impl ClockSet {
    pub fn of(ordering: Ordering, clock: Clock) -> Self {
        let mut view = Self::default();
        view.add(ordering, &clock);
        view
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn has(&self, ordering: Ordering) -> bool {
        self.0.as_ref().is_some_and(|clocks| !clocks[ordering as usize].is_empty())
    }

    #[inline(always)]
    pub fn covers(&self, ordering: Ordering, thread: ThreadId, time: u32) -> bool {
        self.0.as_ref().is_some_and(|clocks| clocks[ordering as usize].covers(thread, time))
    }

    /// What it knows by any of these.
    pub fn clock(&self, orderings: &[Ordering]) -> Clock {
        let mut all = Clock::default();
        if let Some(clocks) = &self.0 {
            orderings.iter().for_each(|&ordering| all.join(&clocks[ordering as usize]));
        }
        all
    }

    pub fn add(&mut self, ordering: Ordering, clock: &Clock) {
        if !clock.is_empty() {
            Rc::make_mut(self.0.get_or_insert_default())[ordering as usize].join(clock);
        }
    }

    /// With all that is fully ordered here only ordered by `non_fatal`.
    pub fn weakened(mut self, weaker: Ordering) -> Self {
        if let Some(clocks) = self.0.as_mut().map(Rc::make_mut) {
            let full = std::mem::take(&mut clocks[Ordering::Full as usize]);
            clocks[weaker as usize].join(&full);
        }
        self
    }

    #[inline(always)]
    pub fn join(&mut self, other: &ClockSet) {
        match (&mut self.0, &other.0) {
            (Some(own), Some(other)) if !Rc::ptr_eq(own, other) => join_each(own, other),
            (own @ None, other) => own.clone_from(other),
            _ => {}
        }
    }
}

fn join_each(own: &mut Rc<[Clock; ORDERINGS]>, other: &Rc<[Clock; ORDERINGS]>) {
    let mut joined = (**own).clone();
    joined.iter_mut().zip(other.iter()).for_each(|(own, other)| own.join(other));
    let is_the_join =
        |clocks: &[Clock; ORDERINGS]| clocks.iter().zip(&joined).all(|(a, b)| a.is(b));
    // Preferring the other makes views converge on shared ones.
    if is_the_join(other) {
        own.clone_from(other);
    } else if !is_the_join(own) {
        *own = Rc::new(joined);
    }
}
