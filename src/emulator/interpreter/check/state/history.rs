//! Shadow memory for race detection: the latest accesses to each part of one object, as in
//! ThreadSanitizer, and the clocks that were released at each address.

use crate::emulator::interpreter::check::ids::ThreadId;
use crate::emulator::interpreter::check::order::{Actor, Past, Scoped, View};
use crate::emulator::interpreter::check::shadow::Note;
use crate::emulator::interpreter::program::{Order, Scope, SiteId, Strength};
use crate::emulator::semantics::paged::{PAGE_BYTES, Paged};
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
    /// Atomic only among the threads of one cluster, or of one block.
    ClusterAtomic,
    BlockAtomic,
    BarrierInit,
}

/// The default is an access before the launch.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub thread: ThreadId,
    pub time: u32,
    pub site: SiteId,
    pub manner: Manner,
    /// A volatile or atomic access right after a fence. Its `time` is that before the fence: whoever
    /// sees such a flag may reset it with a plain store.
    pub is_backdated: bool,
    /// The lineage of the pointer.
    pub through: u16,
}

/// Accesses that need no order among themselves. Keeping them all would cost memory in proportion
/// to the run's length, so it keeps the latest, and one unordered predecessor each from the same
/// warp, the same block and another block. `__syncthreads` cannot order those and miss the rest.
/// Where something else orders them, a second run keeps all: see `readers`.
#[derive(Clone, Default)]
pub struct Crowd {
    pub latest: Record,
    others: Option<Box<Others>>,
}

#[derive(Clone, Default)]
struct Others {
    by_distance: [Record; 3],
    /// Some access has had to make room.
    is_partial: bool,
}

/// Volatile and atomic accesses.
#[derive(Clone, Default)]
pub struct Strong {
    pub reads: Crowd,
    pub writes: Crowd,
    /// The last thread to read what the latest of `writes` left.
    pub observer: Option<ThreadId>,
    /// The bytes of the latest access.
    pub size: u8,
    /// Only in a program with volatile accesses.
    pub last_write: Option<Box<LastWrite>>,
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

/// Whom something is released to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Audience {
    Block(u32),
    Cluster(u32),
    Device,
}

/// Those that a thread belongs to, in the order of `Scoped`.
fn audiences(actor: &Actor) -> [Option<Audience>; 3] {
    [
        Some(Audience::Block(actor.id.block())),
        actor.cluster.map(Audience::Cluster),
        Some(Audience::Device),
    ]
}

#[derive(Default)]
pub struct History {
    pages: Paged<Page>,
    flags: FxHashMap<(usize, Audience), View>,
    pub readers: Readers,
    pub bytes: usize,
}

impl Manner {
    #[inline(always)]
    pub fn of(order: Order) -> Manner {
        match (order.strength, order.scope) {
            (Strength::Plain, _) => Manner::Plain,
            (Strength::Volatile, _) => Manner::Volatile,
            (Strength::Atomic, Scope::Device) => Manner::Atomic,
            (Strength::Atomic, Scope::Cluster) => Manner::ClusterAtomic,
            (Strength::Atomic, Scope::Block) => Manner::BlockAtomic,
        }
    }

    #[inline(always)]
    pub fn is_plain(self) -> bool {
        matches!(self, Manner::Plain | Manner::Echo | Manner::BarrierInit)
    }

    pub fn is_atomic(self) -> bool {
        !self.is_plain() && self != Manner::Volatile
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
        if previous.thread != record.thread && !previous.precedes(actor) {
            let others = self.others.get_or_insert_default();
            let slot = &mut others.by_distance[previous.thread.distance(actor.id)];
            let old = std::mem::replace(slot, previous);
            others.is_partial |=
                (old.time != 0) & (old.thread != previous.thread) & (old.thread != record.thread);
        }
    }

    #[inline(always)]
    pub fn members(&self) -> impl Iterator<Item = &Record> {
        let others = self.others.as_deref().map_or(&[][..], |it| &it.by_distance);
        std::iter::once(&self.latest).chain(others).filter(|record| record.time != 0)
    }

    /// Where this thread has read since its last barrier. Of a gang's reads only the last lanes' are kept.
    pub fn read_by(&self, actor: &Actor) -> Option<SiteId> {
        let of_its_warp = self.members().filter(|it| it.thread.distance(actor.id) == 0);
        of_its_warp.map(|it| it.site).find(|&site| actor.has_read_at(site))
    }

    /// Whether an access that it has not kept may be in no order with this thread's.
    #[inline(always)]
    pub fn may_hide_a_race(&self, actor: &Actor) -> bool {
        let stands_alone = |(distance, kept): (usize, &Record)| {
            kept.time != 0 && !actor.follows_all_near(distance, kept.thread, kept.time)
        };
        let others = self.others.as_deref().filter(|others| others.is_partial);
        others.is_some_and(|others| others.by_distance.iter().enumerate().any(stands_alone))
    }

    #[inline(always)]
    fn precedes(&self, actor: &Actor) -> bool {
        let all = |others: &Others| {
            others.by_distance.iter().all(|it| it.precedes(actor)) && !self.may_hide_a_race(actor)
        };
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
    const CELL_BYTES: usize = size_of::<Cell>() + size_of::<Others>();

    const FLAG_BYTES: usize = 64;

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The cells of an aligned access, which never spans two pages.
    #[inline(always)]
    pub fn cells(&mut self, offset: usize, len: usize) -> &mut [Cell] {
        page_for(&mut self.pages, [&mut self.bytes, &mut 0], offset, len).cells(offset, len)
    }

    /// Who last wrote this byte in the launch, and where.
    pub fn last_write(&self, offset: usize) -> Option<(ThreadId, SiteId)> {
        let page = self.pages.get(offset / PAGE_BYTES)?;
        let cell = page.cells.get((offset % PAGE_BYTES) >> page.grain)?;
        let strong = cell.strong.iter().map(|strong| &strong.writes.latest);
        let write = strong.chain([&cell.write]).find(|it| it.time != 0)?;
        Some((write.thread, write.site))
    }

    pub fn count_strong_cell(&mut self, cells: usize) {
        self.bytes += cells * (size_of::<Strong>() + size_of::<[Others; 2]>());
    }

    pub fn released(&self, offset: usize, reader: &Actor) -> Option<Scoped> {
        let view = |to: Option<Audience>| self.flags.get(&(offset, to?)).cloned();
        (!self.flags.is_empty())
            .then(|| Scoped(audiences(reader).map(|to| view(to).unwrap_or_default())))
    }

    /// An update continues what earlier writes released, and a store replaces it.
    pub fn release(&mut self, offset: usize, by: &Actor, new: &Scoped, updates: bool) {
        for (to, view) in audiences(by).into_iter().zip(&new.0) {
            if let Some(to) = to
                && (!view.is_empty() || (!updates && self.flags.contains_key(&(offset, to))))
            {
                let flag = self.flags.entry((offset, to)).or_insert_with(|| {
                    self.bytes += Self::FLAG_BYTES;
                    View::default()
                });
                if !updates {
                    *flag = View::default();
                }
                flag.join(view);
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
    pub len: usize,
    pub site: SiteId,
}

impl<'h> Routine<'h> {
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
    fn record(&self, actor: &Actor) -> Record {
        let (thread, time, site) = (actor.id, actor.time, self.site);
        Record { thread, time, site, ..Record::default() }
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

/// A volatile or atomic write.
#[derive(Clone)]
pub struct LastWrite {
    pub record: Record,
    pub past: Past,
    /// Some thread has come upon these bytes with nothing to tell it that they were written.
    pub is_flag: bool,
}

impl Strong {
    /// Whoever drew the last ticket has seen all the draws, and may reset the counter, or read it
    /// at once. A read after a barrier is of a total, to which others may be yet to add.
    pub fn is_last_draw(&self, actor: &Actor, writes: bool) -> bool {
        self.observer == Some(actor.id)
            && (writes || !actor.has_passed_a_barrier_since(self.writes.latest.time))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    PlainRead,
    StrongRead,
    StrongWrite,
}

/// By word. Each access has a bit for each byte of the word that it uses.
#[derive(Default)]
pub struct Readers(pub FxHashMap<(usize, Class), Vec<(Record, u8)>>);
