//! One object in global or shared memory. Its pages come into being when they are first touched.

use super::word::Word;
use crate::execution::Image;
use crate::interpreter::check::{History, Note, Shadow, Value};
use crate::interpreter::program::WIDEST;
use std::ops::Range;
use std::sync::Arc;

const PAGE_WORDS: usize = 64;
const PAGE_BYTES: usize = PAGE_WORDS * 8;

pub struct Region<W> {
    pub size: usize,
    pub is_writable: bool,
    /// The alignment that may be relied on, whatever its address has.
    pub align: u8,
    pub history: History,
    pages: Vec<Option<Box<[W; PAGE_WORDS]>>>,
    /// What it starts as: these bytes, then zeros.
    start: Arc<Vec<u8>>,
    unwritten: Vec<Range<usize>>,
}

impl<W: Word> Region<W> {
    pub fn new(size: usize, start: Arc<Vec<u8>>, unwritten: Vec<Range<usize>>) -> Self {
        let (history, pages) = (History::default(), Vec::new());
        Self { size, is_writable: true, align: WIDEST, history, pages, start, unwritten }
    }

    pub fn unwritten(size: usize) -> Self {
        Self::new(size, Arc::default(), std::iter::once(0..size).collect())
    }

    /// The word that holds the byte at `offset`.
    #[inline(always)]
    pub fn word(&mut self, offset: usize) -> &mut W {
        let number = offset / PAGE_BYTES;
        if number >= self.pages.len() {
            self.make_room(number);
        }
        let page = self.pages[number]
            .get_or_insert_with(|| first_contents(&self.start, &self.unwritten, number));
        &mut page[offset / 8 % PAGE_WORDS]
    }

    #[cold]
    fn make_room(&mut self, number: usize) {
        self.pages.resize_with(number + 1, || None);
    }

    /// Whether it holds what it started with.
    pub fn is_unchanged(&self) -> bool {
        let contents = |word: &W| (word.value().bits, word.value().shadow.undefined);
        self.pages.iter().enumerate().all(|(number, page)| {
            page.as_ref().is_none_or(|page| {
                let first = first_contents::<W>(&self.start, &self.unwritten, number);
                page.iter().map(contents).eq(first.iter().map(contents))
            })
        })
    }

    /// Its contents now. `undefined` gets the note of each word that a thread left undefined.
    pub fn image(&self, places: &[Range<u64>], mut undefined: impl FnMut(Note)) -> Image {
        let mut bytes = self.start.to_vec();
        bytes.resize(self.size, 0);
        let mut unwritten: Vec<Range<usize>> = Vec::new();
        let mut add = |range: Range<usize>| match unwritten.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => unwritten.push(range),
        };
        for (number, chunk) in bytes.chunks_mut(PAGE_BYTES).enumerate() {
            let span = number * PAGE_BYTES..number * PAGE_BYTES + chunk.len();
            let Some(Some(page)) = self.pages.get(number) else {
                overlaps(&self.unwritten, span).filter(|_| W::CHECKED).for_each(&mut add);
                continue;
            };
            for ((word, bytes), at) in page.iter().zip(chunk.chunks_mut(8)).zip(span.step_by(8)) {
                let Value { bits, shadow } = word.value();
                bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
                if shadow.undefined != 0 {
                    let masks = shadow.undefined.to_le_bytes();
                    let holes = (0..bytes.len()).filter(|&byte| masks[byte] != 0);
                    holes.for_each(|byte| add(at + byte..at + byte + 1));
                    undefined(shadow.note);
                }
            }
        }
        Image { unwritten, ..Image::from_memory(bytes, places) }
    }
}

/// The parts of `ranges`, which are in order, that lie in `span`.
fn overlaps(ranges: &[Range<usize>], span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let rest = &ranges[ranges.partition_point(|range| range.end <= span.start)..];
    rest.iter()
        .take_while(move |range| range.start < span.end)
        .map(move |range| range.start.max(span.start)..range.end.min(span.end))
}

#[cold]
#[inline(never)]
fn first_contents<W: Word>(
    start: &[u8],
    unwritten: &[Range<usize>],
    number: usize,
) -> Box<[W; PAGE_WORDS]> {
    let first = number * PAGE_BYTES;
    let (mut bytes, mut masks) = ([0; PAGE_BYTES], [0; PAGE_BYTES]);
    let known = start.get(first..start.len().min(first + PAGE_BYTES)).unwrap_or_default();
    bytes[..known.len()].copy_from_slice(known);
    for hole in overlaps(unwritten, first..first + PAGE_BYTES).filter(|hole| !hole.is_empty()) {
        masks[hole.start - first..hole.end - first].fill(u8::MAX);
    }
    let word = |bytes: &[u8], at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
    Box::new(std::array::from_fn(|at| {
        let shadow = Shadow { undefined: word(&masks, at), note: Note::NONE };
        W::of(Value { bits: word(&bytes, at), shadow })
    }))
}
