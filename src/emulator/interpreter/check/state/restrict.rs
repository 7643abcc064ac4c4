//! The state of the `__restrict__` rule: each thread's open scopes, and its accesses within them.

use crate::emulator::interpreter::check::ids::{Interned, ThreadId};
use crate::emulator::interpreter::check::order::Actor;
use crate::emulator::interpreter::check::shadow::Note;
use crate::emulator::interpreter::program::SiteId;
use rustc_hash::FxHashMap;

pub struct Promises {
    /// Sorted ids. The first is empty, for a pointer with no note.
    pub lineages: Interned<Vec<u32>>,
    pub threads: FxHashMap<ThreadId, Pledges>,
    /// Live promises and marks, of all threads.
    pub entries: usize,
}

/// The live promises of one thread, and what it has accessed since the first of them.
#[derive(Default)]
pub struct Pledges {
    pub live: Vec<Promise>,
    /// By address, in units of eight bytes.
    pub marks: FxHashMap<u64, Vec<Mark>>,
    pub mark_count: usize,
}

pub struct Promise {
    pub id: u32,
    /// The thread as it was when the promise began.
    pub start: Actor,
    /// Where on the stack the pointer variable lies.
    pub home: Option<usize>,
}

pub struct Mark {
    pub bytes: u8,
    pub writes: bool,
    pub through: Note,
    pub time: u32,
    pub site: SiteId,
}

impl Promises {
    pub fn new() -> Self {
        Self { lineages: Interned::from_iter([vec![]]), threads: FxHashMap::default(), entries: 0 }
    }

    #[inline(always)]
    pub fn are_made(&self) -> bool {
        self.entries != 0
    }

    pub fn bytes(&self) -> usize {
        self.entries * size_of::<Promise>()
    }

    pub fn descend(&mut self, parent: Note, id: u32) -> Note {
        let mut ids = self.lineages[parent.as_lineage().0 as usize].clone();
        if let Err(place) = ids.binary_search(&id) {
            ids.insert(place, id);
        }
        self.lineage(ids)
    }

    pub fn lineage(&mut self, ids: Vec<u32>) -> Note {
        // A record has 16 bits for its lineage. With no room left, a pointer is in no lineage.
        if self.lineages.len() > u16::MAX.into() {
            return Note(self.lineages.get_index_of(&ids).unwrap_or(0) as u32);
        }
        Note(self.lineages.insert_full(ids).0 as u32)
    }

    /// The live promises of `thread` that a pointer of this lineage descends from.
    pub fn behind(&self, thread: ThreadId, lineage: Note) -> impl Iterator<Item = &Promise> {
        let ids = &self.lineages[lineage.0 as usize];
        let pledges = if ids.is_empty() { None } else { self.threads.get(&thread) };
        let live = pledges.into_iter().flat_map(|pledges| &pledges.live);
        live.filter(move |promise| ids.contains(&promise.id))
    }
}
