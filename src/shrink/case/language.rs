//! The `Language` trait: how a case is tokenised, printed, reduced and built.

use super::{Case, Edit};
use crate::ptx::Ptx;
use crate::shrink::search::{Candidate, Deletion, Subject};
use crate::shrink::source::Source;
use crate::toolchain::toolkit::{Compiled, Toolkit, Unit};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;

/// How tokens are printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Reformatted for people to read.
    Tidy,
    /// With the user's own spaces and comments.
    Verbatim,
    /// With line directives, so that compilers and findings report the user's line numbers.
    Located,
}

/// The program that compiles a language.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompilerProgram {
    Nvcc,
    Ptxas,
}

impl CompilerProgram {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvcc => "nvcc",
            Self::Ptxas => "ptxas",
        }
    }
}

pub trait Language: std::fmt::Debug + Send + Sync {
    /// The extension of the language's files, without the dot.
    fn extension(&self) -> &'static str;

    fn compiler(&self) -> CompilerProgram;

    /// `source` for the analyses of C++, or `None` if they do not apply to this language.
    fn as_cpp<'a>(&self, source: &'a Source) -> Option<&'a Source>;

    /// Whether the compiler's behaviour on this language depends on an nvcc flag.
    fn is_affected_by(&self, flag: &str) -> bool;

    /// Splits a text into tokens, which remember `label` as their file.
    fn read(&self, text: &str, label: &str) -> Source;

    fn write(&self, source: &Source, layout: Layout) -> String;

    /// Translates the user's flags to nvcc's syntax.
    fn flags(&self, given: &[String]) -> Vec<String>;

    /// The flag that turns optimisation off.
    fn unoptimising_flag(&self) -> &'static str;

    /// Returns copies of `case` with identifiers renamed, best first. With `is_anonymous`, the new
    /// names reveal nothing about the user's code.
    fn renamed(&self, case: &Case, is_anonymous: bool) -> Vec<Case>;

    /// Whether `source` passes a quick syntax check, which is far cheaper than a compile.
    fn parses(&self, source: &Source) -> bool;

    /// The candidates of all of the language's passes.
    fn candidates(&self, case: &Case) -> Vec<Candidate<Edit>>;

    /// Compiles `unit` to PTX. `unit` holds the case's text or an instrumented copy, with the
    /// target and the flags.
    fn build(
        &self,
        tools: &Tools,
        compiler: (&Toolkit, Compiler),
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

    fn deletion(&self, edits: &[Edit]) -> Deletion {
        self.deletion_by(edits).unwrap_or_default()
    }

    fn conflicts(a: &Edit, b: &Edit) -> bool {
        a.conflicts_with(b)
    }

    fn tokens(&self) -> usize {
        self.source.count()
    }
}
