//! Vector clocks over all the threads of a launch.
//!
//! A clock is a persistent trie. Clocks that descend from one another share most of their nodes,
//! so a join costs what differs between the two, however many threads they cover.

use crate::emulator::interpreter::check::ids::ThreadId;
use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::rc::Rc;

/// For each lane of a warp, the time before which its accesses are known.
pub type LaneTimes = [u32; 32];

const REMEMBERED_JOINS: usize = 1024;

const WAYS: u32 = 8;

/// A block has a key for each warp, and this one for all its threads at once.
const WHOLE_BLOCK: u32 = 32;

#[derive(Clone, Default)]
pub struct Clock(Option<Rc<Node>>);

struct Node {
    lanes: Option<Rc<LaneTimes>>,
    children: [Clock; WAYS as usize],
}

thread_local! {
    /// A run stays on one thread, so this counts that run's nodes.
    static LIVE_NODES: Cell<usize> = const { Cell::new(0) };
    /// Two clocks and their join. Every thread at a barrier tends to need the same joins.
    static JOINS: RefCell<Vec<[Clock; 3]>> = const { RefCell::new(Vec::new()) };
}

pub fn forget_joins() {
    JOINS.take();
}

pub fn live_clock_bytes() -> usize {
    LIVE_NODES.get() * (size_of::<Node>() + size_of::<LaneTimes>())
}

impl Drop for Node {
    fn drop(&mut self) {
        LIVE_NODES.set(LIVE_NODES.get() - 1);
    }
}

fn key(thread: ThreadId, part: u32) -> u32 {
    thread.block() * (WHOLE_BLOCK + 1) + part
}

impl Clock {
    fn node(lanes: Option<Rc<LaneTimes>>, children: [Clock; WAYS as usize]) -> Clock {
        LIVE_NODES.set(LIVE_NODES.get() + 1);
        Clock(Some(Rc::new(Node { lanes, children })))
    }

    fn single(key: u32, lanes: LaneTimes) -> Clock {
        let mut children: [Clock; WAYS as usize] = Default::default();
        if key == 0 {
            return Clock::node(Some(Rc::new(lanes)), children);
        }
        children[(key % WAYS) as usize] = Clock::single(key / WAYS, lanes);
        Clock::node(None, children)
    }

    pub fn of_warp(member: ThreadId, lanes: LaneTimes) -> Clock {
        Clock::single(key(member, member.warp()), lanes)
    }

    pub fn of_thread(thread: ThreadId, time: u32) -> Clock {
        Clock::of_warp(
            thread,
            std::array::from_fn(|lane| if lane == thread.lane() { time } else { 0 }),
        )
    }

    pub fn of_block(member: ThreadId, time: u32) -> Clock {
        Clock::single(key(member, WHOLE_BLOCK), [time; 32])
    }

    /// Whether both are one and the same trie.
    pub fn is(&self, other: &Clock) -> bool {
        same(&self.0, &other.0)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it knows of what `thread` did at `time`.
    pub fn covers(&self, thread: ThreadId, time: u32) -> bool {
        let knows = |part| self.find(key(thread, part)).is_some_and(|at| time < at[thread.lane()]);
        knows(WHOLE_BLOCK) || knows(thread.warp())
    }

    fn find(&self, mut key: u32) -> Option<&LaneTimes> {
        let mut node = self.0.as_deref()?;
        while key != 0 {
            node = node.children[(key % WAYS) as usize].0.as_deref()?;
            key /= WAYS;
        }
        node.lanes.as_deref()
    }

    #[inline]
    pub fn join(&mut self, other: &Clock) {
        if !other.is_empty() {
            *self = self.joined(other);
        }
    }

    #[inline(always)]
    fn joined(&self, other: &Clock) -> Clock {
        match (&self.0, &other.0) {
            (Some(a), Some(b)) if !Rc::ptr_eq(a, b) => self.recall_or_merge(other, a, b),
            (None, _) => other.clone(),
            _ => self.clone(),
        }
    }

    /// `a` and `b` are the nodes of `self` and `other`.
    fn recall_or_merge(&self, other: &Clock, a: &Rc<Node>, b: &Rc<Node>) -> Clock {
        let pair = (Rc::as_ptr(a), Rc::as_ptr(b));
        let slot = rustc_hash::FxBuildHasher.hash_one(pair) as usize % REMEMBERED_JOINS;
        let remembered = JOINS.with_borrow(|joins| {
            let [first, second, join] = joins.get(slot)?;
            (same(&first.0, &self.0) && same(&second.0, &other.0)).then(|| join.clone())
        });
        remembered.unwrap_or_else(|| {
            let join = Clock::merged(a, b);
            JOINS.with_borrow_mut(|joins| {
                joins.resize(REMEMBERED_JOINS, Default::default());
                joins[slot] = [self.clone(), other.clone(), join.clone()];
            });
            join
        })
    }

    fn merged(a: &Rc<Node>, b: &Rc<Node>) -> Clock {
        let lanes = match (&a.lanes, &b.lanes) {
            (Some(a), Some(b)) => Some(later(a, b)),
            (a, b) => a.clone().or(b.clone()),
        };
        let children = std::array::from_fn(|way| a.children[way].joined(&b.children[way]));
        let is_result = |node: &Node| {
            same(&node.lanes, &lanes)
                && node
                    .children
                    .iter()
                    .zip(&children)
                    .all(|(old, new): (_, &Clock)| same(&old.0, &new.0))
        };
        // Preferring the other's nodes makes clocks converge on shared ones.
        match [b, a].into_iter().find(|node| is_result(node)) {
            Some(node) => Clock(Some(node.clone())),
            None => Clock::node(lanes, children),
        }
    }
}

fn same<T>(a: &Option<Rc<T>>, b: &Option<Rc<T>>) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}

fn later(a: &Rc<LaneTimes>, b: &Rc<LaneTimes>) -> Rc<LaneTimes> {
    let lanes = std::array::from_fn(|lane| a[lane].max(b[lane]));
    [b, a].into_iter().find(|known| ***known == lanes).map_or_else(|| Rc::new(lanes), Rc::clone)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_covers_what_either_clock_did_and_no_more() {
        let (near, far) = (ThreadId::new(0, 33), ThreadId::new(4000, 5));
        let mut lanes = LaneTimes::default();
        lanes[near.lane()] = 7;
        let mut clock = Clock::of_warp(near, lanes);
        clock.join(&Clock::of_block(far, 3));
        assert!(clock.covers(near, 6) && clock.covers(ThreadId::new(4000, 900), 2));
        assert!(!clock.covers(near, 7) && !clock.covers(far, 3));
        assert!(!clock.covers(ThreadId::new(0, 34), 1) && !clock.covers(ThreadId::new(1, 33), 1));
    }

    #[test]
    fn a_join_that_adds_nothing_allocates_nothing() {
        let thread = ThreadId::new(77, 0);
        let (old, mut new) = (Clock::of_block(thread, 3), Clock::of_block(thread, 9));
        let before = (live_clock_bytes(), new.clone());
        new.join(&old);
        assert!(live_clock_bytes() == before.0 && same(&new.0, &before.1.0));
    }
}
