//! What a case needs of the language that it is written in.

use super::{Case, Edit, Size};
use crate::lab::{Compiler, Lab};
use crate::ptx::Ptx;
use crate::search::{Candidate, Subject};
use crate::source::Source;
use crate::toolkit::{Compiled, Toolkit, Unit};
use anyhow::Result;
use std::path::Path;

pub trait Language: std::fmt::Debug + Send + Sync {
    /// Whether an input of this name is written in it.
    fn claims(&self, file: &Path) -> bool;

    /// Splits a text into tokens, which remember `label` as their file.
    fn read(&self, text: &str, label: &str) -> Source;

    /// Lays a source out for people to read.
    fn write(&self, source: &Source) -> String;

    /// Whether the parser finds no error. It is far cheaper than a compile.
    fn parses(&self, source: &Source) -> bool;

    fn size(&self, case: &Case) -> Size;

    /// What all of its passes propose.
    fn candidates(&self, case: &Case) -> Vec<Candidate<Edit>>;

    /// `unit` is the case's text, or a marked copy of it, with the target and the flags.
    fn build(
        &self,
        lab: &Lab,
        tools: (&Toolkit, Compiler),
        case: &Case,
        unit: &Unit,
    ) -> Result<Compiled<Ptx>>;
}

impl Subject for Case {
    type Edit = Edit;

    fn candidates(&self) -> Vec<Candidate<Edit>> {
        self.language.candidates(self)
    }

    fn shrunk(&self, edits: &[&Edit]) -> Option<Self> {
        Some(self.edited(edits.iter().copied())).filter(|edited| edited.size() < self.size())
    }

    fn clash(a: &Edit, b: &Edit) -> bool {
        a.clashes_with(b)
    }

    fn tokens(&self) -> usize {
        self.source.count()
    }
}
