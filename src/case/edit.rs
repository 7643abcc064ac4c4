//! Edits as data. Every edit of a set speaks of the same case, as it was before any of them.

use super::{Buffer, Case, Launch};
use crate::source::{Span, Token};

#[derive(Clone, Debug)]
pub enum Edit {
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
    pub fn clashes_with(&self, other: &Edit) -> bool {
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
    /// No two of `edits` may clash.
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
        Self { name: self.name.clone(), source, flags, setup, ..*self }
    }
}
