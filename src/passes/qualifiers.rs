//! Removes qualifiers, hints, pragmas and includes.

use super::view::{cut, token};
use super::{Offers, View};
use crate::source::Span;
use crate::toolkit::nvrtc::CPP_HEADERS;
use std::collections::BTreeMap;

const WORDS: [&str; 14] = [
    "const",
    "volatile",
    "inline",
    "static",
    "constexpr",
    "explicit",
    "noexcept",
    "extern",
    "mutable",
    "virtual",
    "override",
    "final",
    "friend",
    "unsigned",
];
/// A heavy header costs more time than any code does.
const INCLUDE_WEIGHT: f64 = 20.0;

pub fn propose(view: &View, offers: &mut Offers) {
    let is_launched = !view.case.setup.launches.is_empty();
    let words =
        (0..view.tree.tokens.len()).filter(|&at| WORDS.contains(&view.tree.word(at))).map(token);
    // A C++ library header would stand in for a lighter one, and then have to stay.
    let (device, mut heavy) = super::unreachable::includes(view);
    let is_heavy = |span: &&Span| CPP_HEADERS.contains(&view.tree.word(span.start + 3));
    let (library, light): (Vec<_>, Vec<_>) = device.into_iter().partition(is_heavy);
    heavy.extend(library);
    let waits = |span: &Span| !heavy.is_empty() && light.contains(&span);
    let mut by_word = BTreeMap::<&str, Vec<Span>>::new();
    for span in view.tree.masked.iter().filter(|span| !waits(span)).cloned().chain(words) {
        let word = view.tree.word(span.start + usize::from(view.tree.word(span.start) == "#"));
        if !(is_launched && matches!(word, "__global__" | "__device__")) {
            by_word.entry(word).or_default().push(span);
        }
    }
    for (word, spans) in by_word {
        let weight = if word == "include" { INCLUDE_WEIGHT } else { 1.0 };
        offers.weighted(weight, spans.iter().cloned().map(cut));
        spans.into_iter().for_each(|span| offers.weighted(weight, [cut(span)]));
    }
}
