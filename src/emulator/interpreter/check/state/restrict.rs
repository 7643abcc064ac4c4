//! The state of the `__restrict__` rule: each thread's open scopes, and its accesses within them.

use crate::emulator::interpreter::check::ids::{Interned, ThreadId};
use crate::emulator::interpreter::check::order::ThreadSync;
use crate::emulator::interpreter::check::shadow::Tag;
use crate::emulator::interpreter::program::SiteId;
use rustc_hash::FxHashMap;

pub struct RestrictState {
    /// Sorted ids. The first is empty, for a pointer with no note.
    pub provenances: Interned<Vec<u32>>,
    pub threads: FxHashMap<ThreadId, ThreadScopes>,
    /// Live promises and marks, of all threads.
    pub entries: usize,
}

/// The live promises of one thread, and what it has accessed since the first of them.
#[derive(Default)]
pub struct ThreadScopes {
    pub live: Vec<RestrictScope>,
    /// By address, in units of eight bytes.
    pub accesses: FxHashMap<u64, Vec<ScopedAccess>>,
    pub access_count: usize,
}

pub struct RestrictScope {
    pub id: u32,
    /// The thread as it was when the promise began.
    pub start: ThreadSync,
    /// Where on the stack the pointer variable lies.
    pub stack_position: Option<usize>,
}

pub struct ScopedAccess {
    pub bytes: u8,
    pub writes: bool,
    pub provenance: Tag,
    pub time: u32,
    pub site: SiteId,
}

impl RestrictState {
    pub fn new() -> Self {
        Self {
            provenances: Interned::from_iter([vec![]]),
            threads: FxHashMap::default(),
            entries: 0,
        }
    }

    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.entries != 0
    }

    pub fn bytes(&self) -> usize {
        self.entries * size_of::<RestrictScope>()
    }

    pub fn derive(&mut self, parent: Tag, id: u32) -> Tag {
        let mut ids = self.provenances[parent.as_provenance().0 as usize].clone();
        if let Err(place) = ids.binary_search(&id) {
            ids.insert(place, id);
        }
        self.provenance(ids)
    }

    pub fn provenance(&mut self, ids: Vec<u32>) -> Tag {
        // A record has 16 bits for its lineage. With no room left, a pointer is in no lineage.
        if self.provenances.len() > u16::MAX.into() {
            return Tag(self.provenances.get_index_of(&ids).unwrap_or(0) as u32);
        }
        Tag(self.provenances.insert_full(ids).0 as u32)
    }

    /// The live promises of `thread` that a pointer of this lineage descends from.
    pub fn scopes_of(
        &self,
        thread: ThreadId,
        provenance: Tag,
    ) -> impl Iterator<Item = &RestrictScope> {
        let ids = &self.provenances[provenance.0 as usize];
        let scopes = if ids.is_empty() { None } else { self.threads.get(&thread) };
        let live = scopes.into_iter().flat_map(|scopes| &scopes.live);
        live.filter(move |scope| ids.contains(&scope.id))
    }
}
