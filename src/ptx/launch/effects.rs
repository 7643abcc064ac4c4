//! What a launch did to one buffer, in a form whose size follows what the launch touched.

use super::{Image, Pointer};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// All lists are in order of offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effects {
    /// At least the bytes that were read or written.
    pub used: Vec<Range<usize>>,
    pub written: Vec<Range<usize>>,
    /// The final contents of the words around `written`, each piece with its offset.
    pub contents: Vec<(usize, Image)>,
    /// Whether it is known that nothing depended on what the buffer held, not even `contents`.
    pub is_only_overwritten: bool,
}

impl Effects {
    /// For a run that reports only the final contents, of which any byte may have been read.
    pub fn between(before: &Image, after: Image) -> Self {
        let all = Vec::from_iter(Some(0..after.bytes.len()));
        if *before == after {
            return Self { used: all, ..Self::default() };
        }
        Self { used: all.clone(), written: all, contents: vec![(0, after)], ..Self::default() }
    }

    /// The contents of the whole buffer, which were `before`, after the launch.
    pub fn applied_to(&self, before: &Image) -> Image {
        let mut bytes = before.bytes.to_vec();
        let mut unwritten = rangemap::RangeSet::from_iter(before.unwritten.iter().cloned());
        let mut pointers =
            std::collections::BTreeMap::from_iter(before.pointers.iter().map(|it| (it.at, *it)));
        for (start, piece) in &self.contents {
            let span = *start..start + piece.bytes.len();
            // A variable that is left to its initialiser has no bytes yet.
            bytes.resize(bytes.len().max(span.end), 0);
            bytes[span.clone()].copy_from_slice(&piece.bytes);
            unwritten.remove(span.clone());
            unwritten.extend(piece.unwritten.iter().map(|it| start + it.start..start + it.end));
            let replaced = Vec::from_iter(pointers.range(span).map(|(&at, _)| at));
            replaced.iter().for_each(|at| _ = pointers.remove(at));
            let moved = piece.pointers.iter().map(|it| Pointer { at: start + it.at, ..*it });
            pointers.extend(moved.map(|it| (it.at, it)));
        }
        pointers.keys().for_each(|&at| bytes[at..at + 8].fill(0));
        Image {
            bytes: Arc::new(bytes),
            pointers: pointers.into_values().collect(),
            unwritten: unwritten.into_iter().collect(),
        }
    }
}

/// Adds `range` to a list that is in order, joining it to the last one if at most `gap` lies between.
pub fn push_range(list: &mut Vec<Range<usize>>, range: Range<usize>, gap: usize) {
    match list.last_mut() {
        Some(last) if last.end + gap >= range.start => last.end = last.end.max(range.end),
        _ => list.push(range),
    }
}

/// The parts of `ranges`, which are in order, that lie in `span`.
pub fn ranges_within(
    ranges: &[Range<usize>],
    span: Range<usize>,
) -> impl Iterator<Item = Range<usize>> {
    let rest = &ranges[ranges.partition_point(|range| range.end <= span.start)..];
    rest.iter()
        .take_while(move |range| range.start < span.end)
        .map(move |range| range.start.max(span.start)..range.end.min(span.end))
}

impl Image {
    /// The image as it is stored and compared, with zeros in place of its pointers' addresses.
    pub fn with_pointers_zeroed(mut self) -> Self {
        for pointer in &self.pointers {
            Arc::make_mut(&mut self.bytes)[pointer.at..pointer.at + 8].fill(0);
        }
        self
    }

    /// The bytes in `span`, which begins at a whole word. The image's pointers must be in order.
    pub fn part(&self, span: Range<usize>) -> Self {
        if span == (0..self.bytes.len()) {
            return self.clone();
        }
        let start = span.start;
        let pointers = &self.pointers[self.pointers.partition_point(|it| it.at < start)..];
        let pointers = pointers.iter().take_while(|it| it.at + 8 <= span.end);
        Self {
            bytes: Arc::new(self.bytes[span.clone()].to_vec()),
            pointers: pointers.map(|it| Pointer { at: it.at - start, ..*it }).collect(),
            unwritten: ranges_within(&self.unwritten, span.clone())
                .map(|it| it.start - start..it.end - start)
                .collect(),
        }
    }
}
