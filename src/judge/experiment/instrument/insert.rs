//! Inserts instrumentation into a source's tokens, and keeps their line numbers.

use crate::shrink::source::{Node, Source, Span, words, words_at};
use std::cmp::Reverse;
use std::collections::HashMap;

/// Text that replaces a span of tokens, or is inserted there if the span is empty.
pub type Insertion = (Span, String);

/// Text that goes before and after a span of tokens.
pub struct Wrapper {
    pub span: Span,
    pub opening: String,
    pub closing: String,
}

impl Wrapper {
    /// Wraps `operand` in a call to `__reduce::function`.
    pub fn call(operand: Node, function: &str) -> Self {
        let opening = format!("__reduce::{function}(");
        Self { span: operand.span(), opening, closing: ")".into() }
    }
}

/// Applies the instrumentation. Of two wraps around the same tokens, the earlier is the outer.
pub fn applied(source: &Source, insertions: Vec<Insertion>, mut wraps: Vec<Wrapper>) -> Source {
    let slots = || vec![String::new(); source.tokens.len() + 1];
    // For each token: the text that stays on the previous token's line, and the text that goes on its
    // own.
    let (mut trailing, mut leading, mut replacements) = (slots(), slots(), HashMap::new());
    for (span, text) in insertions {
        if span.is_empty() {
            trailing[span.start] += &text;
        } else {
            replacements.extend(span.clone().map(|at| (at, String::new())));
            replacements.insert(span.start, text);
        }
    }
    wraps.sort_by_key(|wrap| (wrap.span.start, Reverse(wrap.span.end)));
    for Wrapper { span, opening, closing } in wraps {
        leading[span.start] += &format!(" {opening} ");
        trailing[span.end].insert_str(0, &closing);
    }
    let splice = |at: usize| {
        let (mut tokens, word) = (words(&trailing[at]), replacements.get(&at));
        if let Some(token) = source.tokens.get(at) {
            let own = format!("{}{}", leading[at], word.map_or("", String::as_str));
            tokens.extend(words_at(&own, token));
        }
        (at..at + usize::from(word.is_some()), tokens)
    };
    let is_changed = |at: &usize| {
        !trailing[*at].is_empty() || !leading[*at].is_empty() || replacements.contains_key(at)
    };
    let splices = Vec::from_iter((0..trailing.len()).filter(is_changed).map(splice));
    source.spliced(splices.iter().map(|(at, tokens)| (at.clone(), &tokens[..])))
}

pub fn with_prelude(source: &Source, prelude: &str) -> String {
    let text = source.located();
    // The prelude goes after the includes, so that a precompiled header can still be used.
    let is_head = |line: &&str| line.trim_start().starts_with('#') && !line.starts_with("#line");
    let head = text.split_inclusive('\n').take_while(is_head).map(str::len).sum();
    let (includes, rest) = text.split_at(head);
    format!("{includes}#line 1 \"reduce instrumentation\"\n{prelude}{rest}")
}
