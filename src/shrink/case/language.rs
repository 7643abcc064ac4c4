//! What a case needs of the language that it is written in.

use super::{Case, Edit, Size};
use crate::ptx::Ptx;
use crate::shrink::search::{Candidate, Cut, Subject};
use crate::shrink::source::Source;
use crate::toolchain::toolkit::{Compiled, Toolkit, Unit};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Afresh, for people.
    Tidy,
    /// With the user's own spaces and comments.
    Verbatim,
    /// For a build, so that what is said of a line is said of the user's.
    Located,
}

/// The program that a user gives a file of some language to.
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
    /// The extension of its files, without the dot.
    fn extension(&self) -> &'static str;

    fn compiler(&self) -> CompilerProgram;

    /// `source` for the analyses of C++, or `None` if they do not apply to this language.
    fn as_cpp<'a>(&self, source: &'a Source) -> Option<&'a Source>;

    /// Whether the compiler's behaviour on this language depends on an nvcc flag.
    fn is_affected_by(&self, flag: &str) -> bool;

    /// Whether a compiler makes PTX of it. If not it is PTX, and ptxas is all that can go wrong.
    fn has_front_end(&self) -> bool;

    /// Why a text is none of this language, in words that go on from the name of the file.
    fn require_readable(&self, text: &str) -> Result<(), String>;

    /// Splits a text into tokens, which remember `label` as their file.
    fn read(&self, text: &str, label: &str) -> Source;

    fn write(&self, source: &Source, layout: Layout) -> String;

    /// The user's flags, as nvcc spells them.
    fn flags(&self, given: &[String]) -> Vec<String>;

    /// The flag that turns optimisation off.
    fn unoptimising_flag(&self) -> &'static str;

    /// The result under other names, the best first. Anonymous ones tell nothing of the user's.
    fn renamed(&self, case: &Case, is_anonymous: bool) -> Vec<Case>;

    /// Whether the parser finds no error. It is far cheaper than a compile.
    fn parses(&self, source: &Source) -> bool;

    fn size(&self, case: &Case) -> Size;

    /// What all of its passes propose.
    fn candidates(&self, case: &Case) -> Vec<Candidate<Edit>>;

    /// `unit` is the case's text, or a marked copy of it, with the target and the flags.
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

    fn cut(&self, edits: &[Edit]) -> Cut {
        self.cut_by(edits).unwrap_or_default()
    }

    fn clash(a: &Edit, b: &Edit) -> bool {
        a.clashes_with(b)
    }

    fn tokens(&self) -> usize {
        self.source.count()
    }
}
