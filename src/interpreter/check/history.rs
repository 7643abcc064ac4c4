//! The latest accesses to each part of one object, and what its flags have released.

use super::actor::Scoped;
use super::clock::Clock;
use super::{Actor, Checker, Note, ThreadId};
use crate::interpreter::paged::{PAGE_BYTES, Paged};
use crate::interpreter::program::{Order, Scope, SiteId, Strength};
use rustc_hash::FxHashMap;

const WIDEST_CELL: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Manner {
    #[default]
    Plain,
    /// A plain store of the value that an unordered store had put there.
    Echo,
    Volatile,
    Atomic,
    /// Atomic only among the threads of one block.
    BlockAtomic,
}

/// The default is an access before the launch.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub thread: ThreadId,
    pub time: u32,
    pub site: SiteId,
    pub manner: Manner,
    /// The lineage of the pointer.
    pub through: u16,
}

/// Accesses that need no order among themselves. Keeping them all would cost memory in proportion
/// to the run's length, so it keeps the latest, and one unordered predecessor each from the same
/// warp, the same block and another block: barriers cannot order those and miss the rest.
#[derive(Clone, Default)]
pub struct Crowd {
    pub latest: Record,
    others: Option<Box<[Record; 3]>>,
}

/// Volatile and atomic accesses.
#[derive(Clone, Default)]
pub struct Strong {
    pub reads: Crowd,
    pub writes: Crowd,
    /// The last thread to read what the latest of `writes` left.
    pub observer: Option<ThreadId>,
}

/// Bytes that have so far been accessed only together.
#[derive(Clone, Default)]
pub struct Cell {
    pub write: Record,
    pub reads: Crowd,
    pub strong: Option<Box<Strong>>,
}

struct Page {
    /// Each cell covers `1 << grain` bytes.
    grain: u32,
    cells: Vec<Cell>,
}

#[derive(Default)]
pub struct History {
    pages: Paged<Page>,
    /// By offset, and by block for what is released to that block alone.
    flags: FxHashMap<(usize, Option<u32>), Clock>,
    bytes: usize,
}

impl Manner {
    #[inline(always)]
    pub fn of(order: Order) -> Manner {
        match (order.strength, order.scope) {
            (Strength::Plain, _) => Manner::Plain,
            (Strength::Volatile, _) => Manner::Volatile,
            (Strength::Atomic, Scope::Device) => Manner::Atomic,
            (Strength::Atomic, Scope::Block) => Manner::BlockAtomic,
        }
    }

    #[inline(always)]
    pub fn is_plain(self) -> bool {
        matches!(self, Manner::Plain | Manner::Echo)
    }
}

impl Record {
    pub fn lineage(&self) -> Note {
        Note(self.through.into())
    }

    #[inline(always)]
    pub fn precedes(&self, actor: &Actor) -> bool {
        actor.follows(self.thread, self.time)
    }
}

impl Crowd {
    #[inline(always)]
    pub fn add(&mut self, record: Record, actor: &Actor) {
        let previous = std::mem::replace(&mut self.latest, record);
        if !previous.precedes(actor) {
            self.others.get_or_insert_default()[previous.thread.distance(actor.id)] = previous;
        }
    }

    #[inline(always)]
    pub fn members(&self) -> impl Iterator<Item = &Record> {
        let others = self.others.as_deref().map_or(&[][..], |others| others);
        std::iter::once(&self.latest).chain(others).filter(|record| record.time != 0)
    }

    /// Where this thread has read since its last barrier. Of a gang's reads only the last lanes' are kept.
    pub fn read_by(&self, actor: &Actor) -> Option<SiteId> {
        let of_its_warp = self.members().filter(|it| it.thread.distance(actor.id) == 0);
        of_its_warp.map(|it| it.site).find(|&site| actor.has_read_at(site))
    }

    #[inline(always)]
    fn precedes(&self, actor: &Actor) -> bool {
        let all = |others: &[Record; 3]| others.iter().all(|other| other.precedes(actor));
        self.latest.precedes(actor) && self.others.as_deref().is_none_or(all)
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.latest = Record::default();
        if let Some(others) = &mut self.others {
            **others = Default::default();
        }
    }
}

impl History {
    /// Counts each cell as if a crowd had read it.
    const CELL_BYTES: usize = size_of::<Cell>() + size_of::<[Record; 3]>();
    const FLAG_BYTES: usize = 64;

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The cells of an aligned access, which never spans two pages.
    #[inline(always)]
    pub fn cells(&mut self, offset: usize, len: usize) -> &mut [Cell] {
        page_for(&mut self.pages, [&mut self.bytes, &mut 0], offset, len).cells(offset, len)
    }

    pub(super) fn count_strong_cell(&mut self, cells: usize) {
        self.bytes += cells * (size_of::<Strong>() + size_of::<[Record; 6]>());
    }

    pub(super) fn released(&self, offset: usize, reader: ThreadId) -> Option<Scoped> {
        let clock = |to| self.flags.get(&(offset, to)).cloned().unwrap_or_default();
        (!self.flags.is_empty())
            .then(|| Scoped { block: clock(Some(reader.block())), device: clock(None) })
    }

    /// An update continues what earlier writes released, and a store replaces it.
    pub(super) fn release(&mut self, offset: usize, by: ThreadId, new: &Scoped, updates: bool) {
        for (to, clock) in [(Some(by.block()), &new.block), (None, &new.device)] {
            if !clock.is_empty() || (!updates && self.flags.contains_key(&(offset, to))) {
                let flag = self.flags.entry((offset, to)).or_insert_with(|| {
                    self.bytes += Self::FLAG_BYTES;
                    Clock::default()
                });
                if !updates {
                    *flag = Clock::default();
                }
                flag.join(clock);
            }
        }
    }
}

/// The page of this access, with cells that are no wider than it. What it adds goes to both `counts`.
#[inline(always)]
fn page_for<'h>(
    pages: &'h mut Paged<Page>,
    counts: [&mut usize; 2],
    offset: usize,
    len: usize,
) -> &'h mut Page {
    let grain = (offset | len | WIDEST_CELL).trailing_zeros();
    let new = || Box::new(Page { grain: u32::MAX, cells: Vec::new() });
    let page = pages.slot(offset / PAGE_BYTES).get_or_insert_with(new);
    if page.grain > grain {
        let added = page.refine(grain) * History::CELL_BYTES;
        counts.into_iter().for_each(|count| *count += added);
    }
    page
}

impl Page {
    #[inline(always)]
    fn cells(&mut self, offset: usize, len: usize) -> &mut [Cell] {
        let start = offset % PAGE_BYTES;
        self.cells.get_mut(start >> self.grain..(start + len) >> self.grain).unwrap_or_default()
    }

    /// Gives the number of cells that this adds.
    #[cold]
    fn refine(&mut self, grain: u32) -> usize {
        let (coarse, count) = (std::mem::take(&mut self.cells), PAGE_BYTES >> grain);
        match coarse.len() {
            0 => self.cells.resize_with(count, Cell::default),
            _ => self.cells.extend((0..count).map(|at| coarse[at >> (self.grain - grain)].clone())),
        }
        self.grain = grain;
        count - coarse.len()
    }
}

/// One instruction's plain accesses to one page, as far as they are of the commonest sort: in no race,
/// and of bytes that have had no atomic. One that fails part of the way may be noted again.
pub struct Routine<'h> {
    page: &'h mut Page,
    len: usize,
    site: SiteId,
}

impl Checker<'_> {
    /// For accesses of `len` bytes in the page of `offset`, each aligned as that is.
    #[inline(always)]
    pub fn routine<'h>(
        &mut self,
        history: &'h mut History,
        offset: usize,
        len: usize,
        site: SiteId,
    ) -> Routine<'h> {
        let counts = [&mut history.bytes, &mut self.history_bytes];
        Routine { page: page_for(&mut history.pages, counts, offset, len), len, site }
    }
}

impl Routine<'_> {
    #[inline(always)]
    fn record(&self, actor: &Actor) -> Record {
        let (thread, time, site) = (actor.id, actor.time, self.site);
        Record { thread, time, site, manner: Manner::Plain, through: 0 }
    }

    #[inline(always)]
    pub fn try_read(&mut self, offset: usize, actor: &Actor) -> bool {
        let record = self.record(actor);
        actor.note_read_at(self.site);
        for cell in self.page.cells(offset, self.len) {
            if cell.strong.is_some() || !cell.write.precedes(actor) {
                return false;
            }
            cell.reads.add(record, actor);
        }
        true
    }

    /// For a lane in the midst of others that read the same bytes. A crowd would not keep its read.
    #[inline(always)]
    pub fn may_read(&mut self, offset: usize, actor: &Actor) -> bool {
        actor.note_read_at(self.site);
        let is_settled = |cell: &Cell| cell.strong.is_none() && cell.write.precedes(actor);
        match self.page.cells(offset, self.len) {
            [only] => is_settled(only),
            cells => cells.iter().all(is_settled),
        }
    }

    #[inline(always)]
    pub fn try_write(&mut self, offset: usize, actor: &Actor) -> bool {
        let record = self.record(actor);
        for cell in self.page.cells(offset, self.len) {
            if cell.strong.is_some() || !cell.write.precedes(actor) || !cell.reads.precedes(actor) {
                return false;
            }
            cell.write = record;
            cell.reads.clear();
        }
        true
    }
}
