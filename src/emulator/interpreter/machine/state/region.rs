//! The contents of one object in global or shared memory. Pages are allocated on first use.

use super::row::Row;
use super::word::Word;
use crate::emulator::interpreter::check::{History, Shadow, Tag, Value};
use crate::emulator::interpreter::program::WIDEST;
use crate::emulator::semantics::paged::{PAGE_BYTES, Paged};
use crate::emulator::semantics::warp::lanes;
use crate::ptx::launch::Image;
use crate::ptx::launch::effects::{Effects, push_range, ranges_within};
use rangemap::RangeSet;
use std::borrow::Cow;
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
    initial: Arc<InitialContents>,
    /// Another machine read some bytes, and its record of which ones was not kept.
    pub has_unrecorded_reads: bool,
}

/// What an object starts as.
#[derive(Default)]
struct InitialContents {
    /// These bytes, and then zeros.
    bytes: Arc<Vec<u8>>,
    /// Addresses that replace eight bytes each, with their offsets, in order.
    pointers: Vec<(usize, u64)>,
    unwritten: Vec<Range<usize>>,
}

impl InitialContents {
    /// Writes the pointers that overlap `bytes`, which hold the contents from offset `first` on.
    fn place_pointers(&self, bytes: &mut [u8], first: usize) {
        let (span, skipped) =
            (first..first + bytes.len(), self.pointers.partition_point(|it| it.0 + 8 <= first));
        for &(at, address) in self.pointers[skipped..].iter().take_while(|it| it.0 < span.end) {
            for (at, byte) in (at..).zip(address.to_le_bytes()).filter(|it| span.contains(&it.0)) {
                bytes[at - first] = byte;
            }
        }
    }
}

#[derive(Clone)]
pub struct Page<W> {
    pub row: Row<W>,
    pub usage: Usage,
}

/// A bit for each byte of a page that the launch has read, and for each that it has written.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub read: [u64; PAGE_BYTES / 64],
    pub written: [u64; PAGE_BYTES / 64],
}

impl Usage {
    /// The bytes are aligned, and at most 32.
    #[inline(always)]
    pub fn add(&mut self, offset: usize, size: u8, writes: bool) {
        let (at, bytes) = (offset % PAGE_BYTES / 64, ((1u64 << size) - 1) << (offset % 64));
        (if writes { &mut self.written } else { &mut self.read })[at] |= bytes;
    }

    fn used(&self) -> [u64; PAGE_BYTES / 64] {
        std::array::from_fn(|at| self.read[at] | self.written[at])
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        (0..4)
            .any(|at| self.used()[at] & other.written[at] | self.written[at] & other.read[at] != 0)
    }

    pub fn include(&mut self, other: &Self) {
        self.read = std::array::from_fn(|at| self.read[at] | other.read[at]);
        self.written = std::array::from_fn(|at| self.written[at] | other.written[at]);
    }
}

impl<W: Word> Contents<W> {
    /// The page that holds the byte at `offset`.
    #[inline(always)]
    pub fn page(&mut self, offset: usize) -> &mut Page<W> {
        let (Self { pages, parent_pages, initial, .. }, number) = (self, offset / PAGE_BYTES);
        pages.slot(number).get_or_insert_with(|| new_page(parent_pages, initial, number))
    }

    /// The same bytes for another machine, which reads these pages through `parent_pages`.
    pub fn shared_copy(&self) -> Self {
        let (parent_pages, initial) = (self.parent_pages.clone(), self.initial.clone());
        Self { pages: Paged::default(), parent_pages, initial, has_unrecorded_reads: false }
    }

    /// The words of a page as they are now, whether or not it has been touched.
    fn row(&self, number: usize) -> Cow<'_, Row<W>> {
        match self.pages.get(number) {
            Some(page) => Cow::Borrowed(&page.row),
            None => Cow::Owned(first_contents(&self.initial, number)),
        }
    }
}

impl<W: Word> Region<W> {
    pub fn new(size: usize, bytes: Arc<Vec<u8>>, unwritten: &[Range<usize>]) -> Self {
        Self::with_pointers(size, bytes, Vec::new(), unwritten)
    }

    /// Each of `pointers` is an offset, and the address that replaces the eight bytes there.
    pub fn with_pointers(
        size: usize,
        bytes: Arc<Vec<u8>>,
        mut pointers: Vec<(usize, u64)>,
        unwritten: &[Range<usize>],
    ) -> Self {
        pointers.sort_by_key(|&(at, _)| at);
        let contents = Contents {
            pages: Paged::default(),
            parent_pages: None,
            initial: Arc::new(InitialContents { bytes, pointers, unwritten: unwritten.into() }),
            has_unrecorded_reads: false,
        };
        Self::holding(size, contents)
    }

    pub fn holding(size: usize, contents: Contents<W>) -> Self {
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
        let Contents { pages, initial, .. } = &self.contents;
        let undefined = |row: &Row<W>, at| row.get(at).value().shadow.undefined;
        pages.iter().all(|(number, Page { row, .. })| {
            let first = first_contents::<W>(initial, number);
            row.bits == first.bits
                && lanes(row.shadowed() | first.shadowed())
                    .all(|at| undefined(row, at) == undefined(&first, at))
        })
    }

    /// Whether `other`, from another run of the same plan, has the same value in each defined byte.
    pub fn agrees_with<V: Word>(&self, other: &Region<V>) -> bool {
        let touched = self.contents.pages.iter().map(|it| it.0);
        touched.chain(other.contents.pages.iter().map(|it| it.0)).all(|number| {
            let (own, theirs) = (self.contents.row(number), other.contents.row(number));
            own.bits == theirs.bits
                || (0..own.bits.len()).all(|at| {
                    let undefined = own.get(at).value().shadow.undefined.to_le_bytes();
                    let different = (own.bits[at] ^ theirs.bits[at]).to_le_bytes();
                    different.iter().zip(undefined).all(|(&bits, mask)| bits == 0 || mask != 0)
                })
        })
    }

    /// Its contents now. `undefined` gets the tag of each word that a thread left undefined.
    pub fn image(&self, buffer_ranges: &[Range<u64>], undefined: impl FnMut(Tag)) -> Image {
        self.image_of(0..self.size, buffer_ranges, undefined)
    }

    /// `span` begins at a whole word.
    fn image_of(
        &self,
        span: Range<usize>,
        buffer_ranges: &[Range<u64>],
        mut undefined: impl FnMut(Tag),
    ) -> Image {
        let Contents { pages, initial, .. } = &self.contents;
        let known = initial.bytes.get(span.start..span.end.min(initial.bytes.len()));
        let mut bytes = known.unwrap_or_default().to_vec();
        bytes.resize(span.len(), 0);
        initial.place_pointers(&mut bytes, span.start);
        let mut unwritten = Vec::new();
        let mut add = |range: Range<usize>| {
            push_range(&mut unwritten, range.start - span.start..range.end - span.start, 0)
        };
        for number in span.start / PAGE_BYTES..span.end.div_ceil(PAGE_BYTES) {
            let part = span.start.max(number * PAGE_BYTES)..span.end.min((number + 1) * PAGE_BYTES);
            let Some(page) = pages.get(number) else {
                ranges_within(&initial.unwritten, part).filter(|_| W::CHECKED).for_each(&mut add);
                continue;
            };
            let chunk = &mut bytes[part.start - span.start..part.end - span.start];
            for (bytes, at) in chunk.chunks_mut(8).zip(part.step_by(8)) {
                let Value { bits, shadow } = page.row.get(at / 8).value();
                bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
                if shadow.undefined != 0 {
                    let masks = shadow.undefined.to_le_bytes();
                    let undefined_bytes = (0..bytes.len()).filter(|&byte| masks[byte] != 0);
                    undefined_bytes.for_each(|byte| add(at + byte..at + byte + 1));
                    undefined(shadow.tag);
                }
            }
        }
        Image { unwritten, ..Image::from_memory(bytes, buffer_ranges) }
    }

    /// What the latest launch did to it. `undefined` is as for `image`.
    pub fn effects(&self, buffer_ranges: &[Range<u64>], mut undefined: impl FnMut(Tag)) -> Effects {
        let (mut used, mut written, mut words) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_read = self.contents.has_unrecorded_reads;
        for (number, page) in self.contents.pages.iter() {
            is_read |= page.usage.read != [0; 4];
            push_set_bits(&mut used, &page.usage.used(), number * PAGE_BYTES, self.size);
            push_set_bits(&mut written, &page.usage.written, number * PAGE_BYTES, self.size);
        }
        if self.contents.has_unrecorded_reads {
            used = Vec::from_iter(Some(0..self.size));
        }
        for Range { start, end } in &written {
            push_range(&mut words, start / 8 * 8..end.next_multiple_of(8).min(self.size), 0);
        }
        let is_only_overwritten = !is_read && words == written;
        let contents = words.into_iter().map(|span| {
            let mut image = self.image_of(span.clone(), buffer_ranges, &mut undefined);
            if !W::CHECKED {
                // This run has no shadow bits, so each byte that it did not write stays as it was.
                let before = ranges_within(&self.contents.initial.unwritten, span.clone());
                let mut left = RangeSet::from_iter(before.filter(|it| !it.is_empty()));
                ranges_within(&written, span.clone()).for_each(|it| left.remove(it));
                let moved = left.into_iter().map(|it| it.start - span.start..it.end - span.start);
                image.unwritten = moved.collect();
            }
            (span.start, image)
        });
        Effects { contents: contents.collect(), used, written, is_only_overwritten }
    }
}

/// Adds the bytes of a page whose bits are set, up to offset `end`. The page begins at `first`.
fn push_set_bits(list: &mut Vec<Range<usize>>, bits: &[u64], first: usize, end: usize) {
    for (mut bits, mut at) in bits.iter().copied().zip((first..).step_by(64)) {
        while bits != 0 {
            at += bits.trailing_zeros() as usize;
            bits >>= bits.trailing_zeros();
            let count = bits.trailing_ones();
            if at < end {
                push_range(list, at..end.min(at + count as usize), 0);
            }
            (at, bits) = (at + count as usize, bits.unbounded_shr(count));
        }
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
    parent_pages: &Option<Arc<Paged<Page<W>>>>,
    initial: &InitialContents,
    number: usize,
) -> Box<Page<W>> {
    let row = match parent_pages.as_ref().and_then(|pages| pages.get(number)) {
        Some(page) => page.row.clone(),
        None => first_contents(initial, number),
    };
    Box::new(Page { row, usage: Usage::default() })
}

fn first_contents<W: Word>(initial: &InitialContents, number: usize) -> Row<W> {
    let InitialContents { bytes: start, unwritten, .. } = initial;
    let first = number * PAGE_BYTES;
    let words = |bytes: &[u8; PAGE_BYTES]| {
        std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))
    };
    let (mut bytes, mut masks) = ([0; PAGE_BYTES], [0; PAGE_BYTES]);
    let known = start.get(first..start.len().min(first + PAGE_BYTES)).unwrap_or_default();
    bytes[..known.len()].copy_from_slice(known);
    initial.place_pointers(&mut bytes, first);
    let mut row = Row::defined(words(&bytes));
    for hole in ranges_within(unwritten, first..first + PAGE_BYTES)
        .filter(|it| W::CHECKED && !it.is_empty())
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
