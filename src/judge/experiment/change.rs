//! A change to a source that can be described to the user, and turned into a patch for their files.

use crate::shrink::case::{Case, Edit};
use crate::shrink::source::{Class, Span, spell, words};

#[derive(Clone, Debug)]
pub struct Change {
    /// What to do, such as "add `__noinline__`".
    pub action: String,
    /// Each text replaces its span of tokens, or is inserted there if the span is empty. Sorted by
    /// position.
    pub edits: Vec<(Span, String)>,
}

impl Change {
    /// Returns `None` if there are no edits. Of edits that overlap, the first is kept.
    pub fn of(
        action: impl Into<String>,
        edits: impl IntoIterator<Item = (Span, String)>,
    ) -> Option<Self> {
        let mut edits = Vec::from_iter(edits);
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        edits.dedup_by(|next, kept| next.0.start < kept.0.end || next == kept);
        (!edits.is_empty()).then(|| Self { action: action.into(), edits })
    }

    pub fn removal(case: &Case, span: Span) -> Self {
        let action = format!("remove `{}`", spell(&case.source.tokens[span.clone()]));
        Self { action, edits: vec![(span, String::new())] }
    }

    pub fn addition(span: Span, text: &str) -> Self {
        Self { action: format!("add `{text}`"), edits: vec![(span, text.into())] }
    }

    /// The span of the first edit.
    pub fn span(&self) -> Span {
        self.edits[0].0.clone()
    }

    pub fn is_removal(&self) -> bool {
        self.edits.iter().all(|(_, text)| text.is_empty())
    }

    /// Whether this is the same edit in several places, each of which could be made alone.
    pub fn is_divisible(&self) -> bool {
        self.edits.len() > 1 && self.edits.iter().all(|(_, text)| *text == self.edits[0].1)
    }

    pub fn applied(&self, case: &Case) -> Case {
        let splice = |(span, text): &(Span, String)| Edit::Splice(span.clone(), words(text));
        case.edited(&Vec::from_iter(self.edits.iter().map(splice)))
    }

    /// The name of the declaration that the first edit applies to.
    pub fn subject(&self, case: &Case) -> Option<String> {
        Self::subject_of(&self.edits[0], case)
    }

    /// The name that a qualifier or an initialiser applies to. A pragma or a statement has none.
    pub fn subject_of((span, text): &(Span, String), case: &Case) -> Option<String> {
        let tokens = &case.source.tokens;
        if text == "{}" {
            let mut depth = 0;
            let name = tokens[..span.start].iter().rev().find(|token| {
                depth += i32::from(token.text == "]") - i32::from(token.text == "[");
                depth == 0 && token.class == Class::Name
            });
            return name.map(|name| name.text.clone());
        }
        let is_a_qualifier = tokens.get(span.start).is_some_and(|it| it.text != "#")
            && (text.is_empty()
                || text.starts_with("alignas")
                || !text.contains([' ', '(', '"', '{']));
        let rest = tokens[span.end..].windows(2).filter(|_| is_a_qualifier);
        let mut declared = rest.filter(|pair| {
            pair[0].class == Class::Name
                && !pair[0].text.starts_with("__")
                && "([,)=;".contains(&pair[1].text)
        });
        declared.next().map(|pair| pair[0].text.clone())
    }
}
