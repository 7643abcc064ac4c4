//! Removes qualifiers, hints and pragmas.

use super::view::{delete, token};
use super::{CaseView, Proposals};
use crate::shrink::source::Span;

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

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    let is_launched = !view.case.setup.launches.is_empty();
    let words =
        (0..view.tree.tokens.len()).filter(|&at| WORDS.contains(&view.tree.word(at))).map(token);
    let mut by_word = BTreeMap::<&str, Vec<Span>>::new();
    for span in view.tree.masked.iter().cloned().chain(words) {
        let word = view.tree.word(span.start + usize::from(view.tree.word(span.start) == "#"));
        if word != "include" && !(is_launched && matches!(word, "__global__" | "__device__")) {
            by_word.entry(word).or_default().push(span);
        }
    }
    for spans in by_word.into_values() {
        proposals.add(spans.iter().cloned().map(delete));
        spans.into_iter().for_each(|span| proposals.add([delete(span)]));
    }
}
