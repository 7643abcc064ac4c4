//! The latest accesses to each part of one object, and what its flags have released.

use super::actor::Scoped;
use super::clock::Clock;
use super::{Actor, Note, ThreadId};
use crate::interpreter::program::{Order, Scope, SiteId, Strength};
use rustc_hash::FxHashMap;

const PAGE_BYTES: usize = 256;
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

#[derive(Clone)]
struct Page {
    /// Each cell covers `1 << grain` bytes.
    grain: u32,
    cells: Vec<Cell>,
}

#[derive(Default)]
pub struct History {
    pages: Vec<Option<Box<Page>>>,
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
        let (number, start) = (offset / PAGE_BYTES, offset % PAGE_BYTES);
        let grain = (offset | len | WIDEST_CELL).trailing_zeros();
        if !matches!(self.pages.get(number), Some(Some(page)) if page.grain <= grain) {
            self.refine(number, grain);
        }
        let Some(page) = &mut self.pages[number] else { return &mut [] };
        page.cells.get_mut(start >> page.grain..(start + len) >> page.grain).unwrap_or_default()
    }

    /// Notes a plain read, if it is of the commonest sort: of whole cells that were last written
    /// before it, and never atomically. It may be noted again when this fails part of the way.
    #[inline(always)]
    pub fn try_read(&mut self, offset: usize, len: usize, site: SiteId, actor: &Actor) -> bool {
        let Some(Some(page)) = self.pages.get_mut(offset / PAGE_BYTES) else { return false };
        let start = offset % PAGE_BYTES;
        let cells = page.cells.get_mut(start >> page.grain..(start + len) >> page.grain);
        let Some(cells) = cells.filter(|_| (offset | len).trailing_zeros() >= page.grain) else {
            return false;
        };
        for cell in cells {
            if cell.strong.is_some() || !cell.write.precedes(actor) {
                return false;
            }
            let (thread, time) = (actor.id, actor.time);
            cell.reads.add(Record { thread, time, site, manner: Manner::Plain, through: 0 }, actor);
        }
        true
    }

    #[cold]
    fn refine(&mut self, number: usize, grain: u32) {
        if number >= self.pages.len() {
            self.bytes += (number + 1 - self.pages.len()) * size_of::<usize>();
            self.pages.resize(number + 1, None);
        }
        let count = PAGE_BYTES >> grain;
        let cells = match self.pages[number].take() {
            None => vec![Cell::default(); count],
            Some(coarse) => {
                self.bytes -= coarse.cells.len() * Self::CELL_BYTES;
                (0..count).map(|at| coarse.cells[at >> (coarse.grain - grain)].clone()).collect()
            }
        };
        self.bytes += count * Self::CELL_BYTES;
        self.pages[number] = Some(Box::new(Page { grain, cells }));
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
