//! The contents of one object in global or shared memory. Pages are allocated on first use.

use super::row::Row;
use super::word::Word;
use crate::emulator::interpreter::check::{History, Shadow, Tag, Value};
use crate::emulator::interpreter::program::WIDEST;
use crate::emulator::semantics::paged::{PAGE_BYTES, Paged};
use crate::emulator::semantics::warp::lanes;
use crate::ptx::launch::Image;
use std::ops::Range;
use std::sync::Arc;

pub struct Region<W> {
    pub size: usize,
    pub is_writable: bool,
    /// The alignment that may be relied on, whatever its address has.
    pub align: u8,
    pub history: History,
    pub contents: Contents<W>,
}

pub struct Contents<W> {
    pub pages: Paged<Page<W>>,
    /// Another machine's, which stand for those that this one has not touched.
    pub parent_pages: Option<Arc<Paged<Page<W>>>>,
    /// What it starts as: these bytes, then zeros.
    start: Arc<Vec<u8>>,
    unwritten: Arc<[Range<usize>]>,
}

#[derive(Clone)]
pub struct Page<W> {
    pub row: Row<W>,
    pub usage: Usage,
}

/// A bit for each byte of a page that the launch has read or written, and for each that it has written.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub used: [u64; PAGE_BYTES / 64],
    pub written: [u64; PAGE_BYTES / 64],
}

impl Usage {
    /// The bytes are aligned, and at most 32.
    #[inline(always)]
    pub fn add(&mut self, offset: usize, size: u8, writes: bool) {
        let (at, bytes) = (offset % PAGE_BYTES / 64, ((1u64 << size) - 1) << (offset % 64));
        self.used[at] |= bytes;
        if writes {
            self.written[at] |= bytes;
        }
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        (0..4).any(|at| self.used[at] & other.written[at] | self.written[at] & other.used[at] != 0)
    }

    pub fn include(&mut self, other: &Self) {
        self.used = std::array::from_fn(|at| self.used[at] | other.used[at]);
        self.written = std::array::from_fn(|at| self.written[at] | other.written[at]);
    }
}

impl<W: Word> Contents<W> {
    /// The page that holds the byte at `offset`.
    #[inline(always)]
    pub fn page(&mut self, offset: usize) -> &mut Page<W> {
        let (Self { pages, parent_pages: borrowed, start, unwritten }, number) =
            (self, offset / PAGE_BYTES);
        pages.slot(number).get_or_insert_with(|| new_page(borrowed, start, unwritten, number))
    }

    /// The same bytes for another machine, which reads these pages through `borrowed`.
    pub fn shared_copy(&self) -> Self {
        let (start, unwritten) = (self.start.clone(), self.unwritten.clone());
        Self { pages: Paged::default(), parent_pages: self.parent_pages.clone(), start, unwritten }
    }
}

impl<W: Word> Region<W> {
    pub fn new(size: usize, start: Arc<Vec<u8>>, unwritten: &[Range<usize>]) -> Self {
        let contents = Contents {
            pages: Paged::default(),
            parent_pages: None,
            start,
            unwritten: unwritten.into(),
        };
        Self { size, is_writable: true, align: WIDEST, history: History::default(), contents }
    }

    pub fn unwritten(size: usize) -> Self {
        Self::new(size, Arc::default(), std::slice::from_ref(&(0..size)))
    }

    /// The word around these bytes.
    #[inline(always)]
    pub fn read(&mut self, offset: usize, size: u8) -> W {
        let page = self.contents.page(offset);
        page.usage.add(offset, size, false);
        page.row.get(offset / 8)
    }

    #[inline(always)]
    pub fn write(&mut self, offset: usize, size: u8, word: W) {
        let page = self.contents.page(offset);
        page.usage.add(offset, size, true);
        page.row.set(offset / 8, word);
    }

    /// Whether it holds what it started with.
    pub fn is_unchanged(&self) -> bool {
        let Contents { pages, start, unwritten, .. } = &self.contents;
        let undefined = |row: &Row<W>, at| row.get(at).value().shadow.undefined;
        pages.iter().all(|(number, Page { row, .. })| {
            let first = first_contents::<W>(start, unwritten, number);
            row.bits == first.bits
                && lanes(row.shadowed() | first.shadowed())
                    .all(|at| undefined(row, at) == undefined(&first, at))
        })
    }

    /// Its contents now. `undefined` gets the note of each word that a thread left undefined.
    pub fn image(&self, buffer_ranges: &[Range<u64>], mut undefined: impl FnMut(Tag)) -> Image {
        let mut bytes = self.contents.start.to_vec();
        bytes.resize(self.size, 0);
        let mut unwritten: Vec<Range<usize>> = Vec::new();
        let mut add = |range: Range<usize>| match unwritten.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => unwritten.push(range),
        };
        for (number, chunk) in bytes.chunks_mut(PAGE_BYTES).enumerate() {
            let span = number * PAGE_BYTES..number * PAGE_BYTES + chunk.len();
            let Some(page) = self.contents.pages.get(number) else {
                overlaps(&self.contents.unwritten, span).filter(|_| W::CHECKED).for_each(&mut add);
                continue;
            };
            for (bytes, at) in chunk.chunks_mut(8).zip(span.step_by(8)) {
                let Value { bits, shadow } = page.row.get(at / 8).value();
                bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
                if shadow.undefined != 0 {
                    let masks = shadow.undefined.to_le_bytes();
                    let unwritten_halves = (0..bytes.len()).filter(|&byte| masks[byte] != 0);
                    unwritten_halves.for_each(|byte| add(at + byte..at + byte + 1));
                    undefined(shadow.tag);
                }
            }
        }
        Image { unwritten, ..Image::from_memory(bytes, buffer_ranges) }
    }
}

impl<W: Word> Page<W> {
    /// Takes the bytes that were written in `later`.
    pub fn overlay(&mut self, later: &Self) {
        let (row, theirs) = (&mut self.row, &later.row);
        for at in 0..32 {
            match (later.usage.written[at / 8] >> (at % 8 * 8)) as u8 {
                0 => {}
                u8::MAX => row.set(at, theirs.get(at)),
                bytes => {
                    let mut word = row.get(at);
                    for byte in (0..8).filter(|byte| bytes >> byte & 1 == 1) {
                        word.set_part(byte, 1, theirs.get(at).part(byte, 1));
                    }
                    row.set(at, word);
                }
            }
        }
        self.usage.include(&later.usage);
    }
}

#[cold]
#[inline(never)]
fn new_page<W: Word>(
    borrowed: &Option<Arc<Paged<Page<W>>>>,
    start: &[u8],
    unwritten: &[Range<usize>],
    number: usize,
) -> Box<Page<W>> {
    let row = match borrowed.as_ref().and_then(|pages| pages.get(number)) {
        Some(page) => page.row.clone(),
        None => first_contents(start, unwritten, number),
    };
    Box::new(Page { row, usage: Usage::default() })
}

/// The parts of `ranges`, which are in order, that lie in `span`.
fn overlaps(ranges: &[Range<usize>], span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let rest = &ranges[ranges.partition_point(|range| range.end <= span.start)..];
    rest.iter()
        .take_while(move |range| range.start < span.end)
        .map(move |range| range.start.max(span.start)..range.end.min(span.end))
}

fn first_contents<W: Word>(start: &[u8], unwritten: &[Range<usize>], number: usize) -> Row<W> {
    let first = number * PAGE_BYTES;
    let words = |bytes: &[u8; PAGE_BYTES]| {
        std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))
    };
    let (mut bytes, mut masks) = ([0; PAGE_BYTES], [0; PAGE_BYTES]);
    let known = start.get(first..start.len().min(first + PAGE_BYTES)).unwrap_or_default();
    bytes[..known.len()].copy_from_slice(known);
    let mut row = Row::defined(words(&bytes));
    for hole in
        overlaps(unwritten, first..first + PAGE_BYTES).filter(|it| W::CHECKED && !it.is_empty())
    {
        if hole.len() == PAGE_BYTES && known.is_empty() {
            return Row::unwritten();
        }
        masks[hole.start - first..hole.end - first].fill(u8::MAX);
    }
    if masks != [0; PAGE_BYTES] {
        for (at, undefined) in words(&masks).into_iter().enumerate() {
            let shadow = Shadow { undefined, tag: Tag::NONE };
            row.set(at, W::of(Value { bits: row.bits[at], shadow }));
        }
    }
    row
}
