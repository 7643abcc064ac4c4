//! Shadow memory for race detection: the latest accesses to each part of one object, as in
//! ThreadSanitizer, and the clocks that were released at each address.

use crate::emulator::interpreter::check::ids::ThreadId;
use crate::emulator::interpreter::check::order::{
    ClockSet, ScopedClocks, SyncSnapshot, ThreadSync,
};
use crate::emulator::interpreter::check::shadow::Tag;
use crate::emulator::interpreter::program::{Order, Scope, SiteId, Strength};
use crate::emulator::semantics::paged::{PAGE_BYTES, Paged};
use rustc_hash::FxHashMap;

const MAX_CELL_BYTES: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum AccessKind {
    #[default]
    Plain,
    /// A plain store of the value that an unordered store had put there.
    SameValueStore,
    Volatile,
    Atomic,
    /// Atomic only among the threads of one cluster, or of one block.
    ClusterAtomic,
    BlockAtomic,
    BarrierInit,
}

/// The default is an access before the launch.
#[derive(Clone, Copy, Default)]
pub struct AccessRecord {
    pub thread: ThreadId,
    pub time: u32,
    pub site: SiteId,
    pub kind: AccessKind,
    /// A volatile or atomic access right after a fence. Its `time` is that before the fence: whoever
    /// sees such a flag may reset it with a plain store.
    pub is_backdated: bool,
    /// The lineage of the pointer.
    pub provenance: u16,
}

/// Accesses that need no order among themselves. Keeping them all would cost memory in proportion
/// to the run's length, so it keeps the latest, and one unordered predecessor each from the same
/// warp, the same block and another block. `__syncthreads` cannot order those and miss the rest.
/// Where something else orders them, a second run keeps all: see `readers`.
#[derive(Clone, Default)]
pub struct AccessSample {
    pub latest: AccessRecord,
    others: Option<Box<Predecessors>>,
}

#[derive(Clone, Default)]
struct Predecessors {
    by_distance: [AccessRecord; 3],
    /// Some access has had to make room.
    is_partial: bool,
}

/// Volatile and atomic accesses.
#[derive(Clone, Default)]
pub struct StrongAccesses {
    pub reads: AccessSample,
    pub writes: AccessSample,
    /// The last thread to read what the latest of `writes` left.
    pub observer: Option<ThreadId>,
    /// The bytes of the latest access.
    pub size: u8,
    /// Only in a program with volatile accesses.
    pub last_write: Option<Box<LastWrite>>,
}

/// Bytes that have so far been accessed only together.
#[derive(Clone, Default)]
pub struct ShadowCell {
    pub write: AccessRecord,
    pub reads: AccessSample,
    pub strong: Option<Box<StrongAccesses>>,
}

struct ShadowPage {
    /// Each cell covers `1 << grain` bytes.
    cell_shift: u32,
    cells: Vec<ShadowCell>,
}

/// Whom something is released to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ScopeInstance {
    Block(u32),
    Cluster(u32),
    Device,
}

/// Those that a thread belongs to, in the order of `ScopedClocks`.
fn scope_instances(sync: &ThreadSync) -> [Option<ScopeInstance>; 3] {
    [
        Some(ScopeInstance::Block(sync.id.block())),
        sync.cluster.map(ScopeInstance::Cluster),
        Some(ScopeInstance::Device),
    ]
}

#[derive(Default)]
pub struct History {
    pages: Paged<ShadowPage>,
    flags: FxHashMap<(usize, ScopeInstance), ClockSet>,
    pub full_history: FullHistory,
    pub bytes: usize,
}

impl AccessKind {
    #[inline(always)]
    pub fn of(order: Order) -> AccessKind {
        match (order.strength, order.scope) {
            (Strength::Plain, _) => AccessKind::Plain,
            (Strength::Volatile, _) => AccessKind::Volatile,
            (Strength::Atomic, Scope::Device) => AccessKind::Atomic,
            (Strength::Atomic, Scope::Cluster) => AccessKind::ClusterAtomic,
            (Strength::Atomic, Scope::Block) => AccessKind::BlockAtomic,
        }
    }

    #[inline(always)]
    pub fn is_plain(self) -> bool {
        matches!(self, AccessKind::Plain | AccessKind::SameValueStore | AccessKind::BarrierInit)
    }

    pub fn is_atomic(self) -> bool {
        !self.is_plain() && self != AccessKind::Volatile
    }
}

impl AccessRecord {
    pub fn provenance(&self) -> Tag {
        Tag(self.provenance.into())
    }

    #[inline(always)]
    pub fn precedes(&self, sync: &ThreadSync) -> bool {
        sync.follows(self.thread, self.time)
    }
}

impl AccessSample {
    #[inline(always)]
    pub fn add(&mut self, record: AccessRecord, sync: &ThreadSync) {
        let previous = std::mem::replace(&mut self.latest, record);
        if previous.thread != record.thread && !previous.precedes(sync) {
            let others = self.others.get_or_insert_default();
            let slot = &mut others.by_distance[previous.thread.distance(sync.id)];
            let old = std::mem::replace(slot, previous);
            others.is_partial |=
                (old.time != 0) & (old.thread != previous.thread) & (old.thread != record.thread);
        }
    }

    #[inline(always)]
    pub fn members(&self) -> impl Iterator<Item = &AccessRecord> {
        let others = self.others.as_deref().map_or(&[][..], |it| &it.by_distance);
        std::iter::once(&self.latest).chain(others).filter(|record| record.time != 0)
    }

    /// Where this thread has read since its last barrier. Of a gang's reads only the last lanes' are kept.
    pub fn recent_read_site(&self, sync: &ThreadSync) -> Option<SiteId> {
        let of_its_warp = self.members().filter(|it| it.thread.distance(sync.id) == 0);
        of_its_warp.map(|it| it.site).find(|&site| sync.has_read_at(site))
    }

    /// Whether an access that it has not kept may be in no order with this thread's.
    #[inline(always)]
    pub fn may_hide_a_race(&self, sync: &ThreadSync) -> bool {
        let is_uncovered = |(distance, kept): (usize, &AccessRecord)| {
            kept.time != 0 && !sync.follows_all_near(distance, kept.thread, kept.time)
        };
        let others = self.others.as_deref().filter(|others| others.is_partial);
        others.is_some_and(|others| others.by_distance.iter().enumerate().any(is_uncovered))
    }

    #[inline(always)]
    fn precedes(&self, sync: &ThreadSync) -> bool {
        let all = |others: &Predecessors| {
            others.by_distance.iter().all(|it| it.precedes(sync)) && !self.may_hide_a_race(sync)
        };
        self.latest.precedes(sync) && self.others.as_deref().is_none_or(all)
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.latest = AccessRecord::default();
        if let Some(others) = &mut self.others {
            **others = Default::default();
        }
    }
}

impl History {
    /// Counts each cell as if a crowd had read it.
    const CELL_BYTES: usize = size_of::<ShadowCell>() + size_of::<Predecessors>();

    const FLAG_BYTES: usize = 64;

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The cells of an aligned access, which never spans two pages.
    #[inline(always)]
    pub fn cells(&mut self, offset: usize, len: usize) -> &mut [ShadowCell] {
        page_for(&mut self.pages, [&mut self.bytes, &mut 0], offset, len).cells(offset, len)
    }

    /// Who last wrote this byte in the launch, and where.
    pub fn last_write(&self, offset: usize) -> Option<(ThreadId, SiteId)> {
        let page = self.pages.get(offset / PAGE_BYTES)?;
        let cell = page.cells.get((offset % PAGE_BYTES) >> page.cell_shift)?;
        let strong = cell.strong.iter().map(|strong| &strong.writes.latest);
        let write = strong.chain([&cell.write]).find(|it| it.time != 0)?;
        Some((write.thread, write.site))
    }

    pub fn count_strong_cell(&mut self, cells: usize) {
        self.bytes += cells * (size_of::<StrongAccesses>() + size_of::<[Predecessors; 2]>());
    }

    pub fn released(&self, offset: usize, reader: &ThreadSync) -> Option<ScopedClocks> {
        let view = |to: Option<ScopeInstance>| self.flags.get(&(offset, to?)).cloned();
        (!self.flags.is_empty())
            .then(|| ScopedClocks(scope_instances(reader).map(|to| view(to).unwrap_or_default())))
    }

    /// An update continues what earlier writes released, and a store replaces it.
    pub fn release(&mut self, offset: usize, by: &ThreadSync, new: &ScopedClocks, updates: bool) {
        for (to, view) in scope_instances(by).into_iter().zip(&new.0) {
            if let Some(to) = to
                && (!view.is_empty() || (!updates && self.flags.contains_key(&(offset, to))))
            {
                let flag = self.flags.entry((offset, to)).or_insert_with(|| {
                    self.bytes += Self::FLAG_BYTES;
                    ClockSet::default()
                });
                if !updates {
                    *flag = ClockSet::default();
                }
                flag.join(view);
            }
        }
    }
}

/// The page of this access, with cells that are no wider than it. What it adds goes to both `counts`.
#[inline(always)]
fn page_for<'h>(
    pages: &'h mut Paged<ShadowPage>,
    counts: [&mut usize; 2],
    offset: usize,
    len: usize,
) -> &'h mut ShadowPage {
    let cell_shift = (offset | len | MAX_CELL_BYTES).trailing_zeros();
    let new = || Box::new(ShadowPage { cell_shift: u32::MAX, cells: Vec::new() });
    let page = pages.slot(offset / PAGE_BYTES).get_or_insert_with(new);
    if page.cell_shift > cell_shift {
        let added = page.refine(cell_shift) * History::CELL_BYTES;
        counts.into_iter().for_each(|count| *count += added);
    }
    page
}

impl ShadowPage {
    #[inline(always)]
    fn cells(&mut self, offset: usize, len: usize) -> &mut [ShadowCell] {
        let start = offset % PAGE_BYTES;
        self.cells
            .get_mut(start >> self.cell_shift..(start + len) >> self.cell_shift)
            .unwrap_or_default()
    }

    /// Gives the number of cells that this adds.
    #[cold]
    fn refine(&mut self, cell_shift: u32) -> usize {
        let (coarse, count) = (std::mem::take(&mut self.cells), PAGE_BYTES >> cell_shift);
        match coarse.len() {
            0 => self.cells.resize_with(count, ShadowCell::default),
            _ => self
                .cells
                .extend((0..count).map(|at| coarse[at >> (self.cell_shift - cell_shift)].clone())),
        }
        self.cell_shift = cell_shift;
        count - coarse.len()
    }
}

/// One instruction's plain accesses to one page, as far as they are of the commonest sort: in no race,
/// and of bytes that have had no atomic. One that fails part of the way may be noted again.
pub struct PlainAccesses<'h> {
    page: &'h mut ShadowPage,
    pub len: usize,
    pub site: SiteId,
}

impl<'h> PlainAccesses<'h> {
    /// Adds the memory that this allocates to `total_bytes`.
    #[inline(always)]
    pub fn new(
        history: &'h mut History,
        total_bytes: &mut usize,
        offset: usize,
        len: usize,
        site: SiteId,
    ) -> Self {
        let counts = [&mut history.bytes, total_bytes];
        Self { page: page_for(&mut history.pages, counts, offset, len), len, site }
    }

    #[inline(always)]
    fn record(&self, sync: &ThreadSync) -> AccessRecord {
        let (thread, time, site) = (sync.id, sync.time, self.site);
        AccessRecord { thread, time, site, ..AccessRecord::default() }
    }

    #[inline(always)]
    pub fn try_read(&mut self, offset: usize, sync: &ThreadSync) -> bool {
        let record = self.record(sync);
        sync.record_read_site(self.site);
        for cell in self.page.cells(offset, self.len) {
            if cell.strong.is_some() || !cell.write.precedes(sync) {
                return false;
            }
            cell.reads.add(record, sync);
        }
        true
    }

    /// For a lane in the midst of others that read the same bytes. A crowd would not keep its read.
    #[inline(always)]
    pub fn may_read(&mut self, offset: usize, sync: &ThreadSync) -> bool {
        sync.record_read_site(self.site);
        let is_race_free = |cell: &ShadowCell| cell.strong.is_none() && cell.write.precedes(sync);
        match self.page.cells(offset, self.len) {
            [only] => is_race_free(only),
            cells => cells.iter().all(is_race_free),
        }
    }

    #[inline(always)]
    pub fn try_write(&mut self, offset: usize, sync: &ThreadSync) -> bool {
        let record = self.record(sync);
        for cell in self.page.cells(offset, self.len) {
            if cell.strong.is_some() || !cell.write.precedes(sync) || !cell.reads.precedes(sync) {
                return false;
            }
            cell.write = record;
            cell.reads.clear();
        }
        true
    }
}

/// A volatile or atomic write.
#[derive(Clone)]
pub struct LastWrite {
    pub record: AccessRecord,
    pub before: SyncSnapshot,
    /// Some thread has come upon these bytes with nothing to tell it that they were written.
    pub is_flag: bool,
}

impl StrongAccesses {
    /// Whoever drew the last ticket has seen all the draws, and may reset the counter, or read it
    /// at once. A read after a barrier is of a total, to which others may be yet to add.
    pub fn has_observed_all_updates(&self, sync: &ThreadSync, writes: bool) -> bool {
        self.observer == Some(sync.id)
            && (writes || !sync.has_passed_a_barrier_since(self.writes.latest.time))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum AccessClass {
    PlainRead,
    StrongRead,
    StrongWrite,
}

/// By word. Each access has a bit for each byte of the word that it uses.
#[derive(Default)]
pub struct FullHistory(pub FxHashMap<(usize, AccessClass), Vec<(AccessRecord, u8)>>);
