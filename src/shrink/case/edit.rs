//! Edits to a case. All edits of one set use the indices of the case before any of them is applied.

use super::{Buffer, Case, Launch};
use crate::shrink::search::Deletion;
use crate::shrink::source::{Span, Token};
use crate::support::cache;
use std::hash::{Hash, Hasher};

/// A deletion may insert one token, such as `0` or `;`. An edit that inserts more is a rewrite.
const MAX_INSERTED_TOKENS: usize = 1;

#[derive(Clone, Debug)]
pub enum Edit {
    /// Replaces a span of tokens.
    Splice(Span, Vec<Token>),
    /// Replaces a launch, or drops it.
    Launch(usize, Option<Launch>),
    DropArgument {
        launch: usize,
        index: usize,
    },
    /// Replaces a buffer, or drops it.
    Buffer(String, Option<Buffer>),
    DropFlag(String),
}

impl Edit {
    /// Hashes a change to the launches, buffers or flags, for a candidate's id. The caller hashes
    /// splices, and a dropped argument is implied by the splice that deletes its parameter.
    pub fn hash_setup_change(&self, hasher: &mut impl Hasher) {
        match self {
            Edit::Launch(index, launch) => cache::key(&(index, launch)).hash(hasher),
            Edit::Buffer(name, buffer) => cache::key(&(name, buffer)).hash(hasher),
            Edit::DropFlag(flag) => flag.hash(hasher),
            Edit::Splice(..) | Edit::DropArgument { .. } => {}
        }
    }

    pub fn conflicts_with(&self, other: &Edit) -> bool {
        use Edit::*;
        match (self, other) {
            (Splice(a, _), Splice(b, _)) => {
                a.start == b.start || (a.start < b.end && b.start < a.end)
            }
            (Launch(a, _), Launch(b, _) | DropArgument { launch: b, .. })
            | (DropArgument { launch: a, .. }, Launch(b, _)) => a == b,
            (DropArgument { launch: a, index: i }, DropArgument { launch: b, index: j }) => {
                (a, i) == (b, j)
            }
            (Buffer(a, _), Buffer(b, _)) | (DropFlag(a), DropFlag(b)) => a == b,
            _ => false,
        }
    }
}

impl Case {
    /// The tokens that `edits` delete, or `None` if they do more than delete.
    pub(super) fn deletion_by(&self, edits: &[Edit]) -> Option<Deletion> {
        let (mut spans, mut inserted) = (Vec::new(), 0);
        for edit in edits {
            let Edit::Splice(span, with) = edit else { return None };
            spans.push(span.clone());
            inserted += with.len();
        }
        let is_whole_statements = spans.iter().all(|span| {
            self.source.tokens[span.clone()].last().is_some_and(|it| matches!(&*it.text, ";" | "}"))
        });
        (inserted <= MAX_INSERTED_TOKENS).then(|| Deletion::new(spans, is_whole_statements))
    }

    /// Applies `edits`, no two of which may conflict.
    pub fn edited<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> Self {
        let (mut flags, mut setup) = (self.flags.clone(), self.setup.clone());
        let mut launches: Vec<_> = setup.launches.drain(..).map(Some).collect();
        let (mut splices, mut dropped_arguments) = (Vec::new(), Vec::new());
        for edit in edits {
            match edit {
                Edit::Splice(span, with) => splices.push((span.clone(), &with[..])),
                Edit::Launch(index, launch) => launches[*index].clone_from(launch),
                Edit::DropArgument { launch, index } => dropped_arguments.push((*launch, *index)),
                Edit::Buffer(name, Some(buffer)) => {
                    drop(setup.buffers.insert(name.clone(), buffer.clone()))
                }
                Edit::Buffer(name, None) => drop(setup.buffers.shift_remove(name)),
                Edit::DropFlag(flag) => flags.retain(|other| other != flag),
            }
        }
        dropped_arguments.sort_unstable();
        for (launch, index) in dropped_arguments.into_iter().rev() {
            launches[launch].iter_mut().for_each(|launch| drop(launch.args.remove(index)));
        }
        setup.launches = launches.into_iter().flatten().collect();
        setup.prune();
        splices.sort_by_key(|(span, _)| span.start);
        let source = self.source.spliced(splices);
        Self {
            headers: self.headers.clone(),
            name: self.name.clone(),
            source,
            flags,
            setup,
            ..*self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shrink::source::{Source, words};

    #[test]
    fn only_a_deletion_of_whole_statements_contains_another() {
        let case = Case { source: Source::new("if (a) f(b); g();", "k.cu"), ..Case::default() };
        let deletion =
            |span, with| case.deletion_by(&[Edit::Splice(span, words(with))]).unwrap_or_default();
        let (statement, condition) = (deletion(0..9, ""), deletion(2..3, "0"));
        assert!(statement.contains(&condition) && statement.contains(&deletion(4..9, ";")));
        assert!(!deletion(0..4, "").contains(&condition), "the call is then made");
        assert!(!deletion(0..9, "f(b);").contains(&condition), "so it is here");
        assert!(
            !statement.contains(&deletion(4..13, "")) && !statement.contains(&deletion(0..9, ";"))
        );
        assert!(!statement.contains(&deletion(6..7, "b + 1")));
    }
}
