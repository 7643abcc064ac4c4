//! A case: one source, the flags that build it, and how it is launched.

mod descriptor_entries;
mod diagnostics;
mod edit;
mod language;
pub mod launch_file;
pub mod launch_text;
mod origins;
mod plan;
mod pre_filter;
mod scalar;
mod setup;
mod size;

pub use diagnostics::with_users_paths;
pub use edit::Edit;
pub use language::{CompilerProgram, Language, Layout};
pub use origins::Origins;
pub use pre_filter::PreFilter;
pub use scalar::{Number, Scalar};
pub use setup::{Address, Arg, Buffer, Data, Fill, Launch, Setup};
pub use size::Size;

use crate::ptx::Arch;
use crate::shrink::source::{self, Source};
use crate::support::cache::{self, Key};
use crate::toolchain::toolkit::Unit;

/// A case with more tokens than this is sliced first. For a smaller one, the search alone does as
/// well.
pub const LARGE: usize = 2000;

#[derive(Clone, Debug)]
pub struct Case {
    pub language: &'static dyn Language,
    /// The source's own file name.
    pub name: String,
    pub source: Source,
    /// The labels of the user's headers, if the source still includes them.
    pub headers: Vec<String>,
    /// The nvcc flags, one word each.
    pub flags: Vec<String>,
    /// The buffers and launches. It is empty if the oracle launches nothing itself.
    pub setup: Setup,
    /// Whether to keep the user's layout and comments, which a test script may depend on.
    pub is_verbatim: bool,
    /// Whether the source's host code instantiates the launched kernels, so that one build serves
    /// every launch.
    pub shares_its_build: bool,
}

impl Case {
    /// Creates a case with no launches.
    pub fn new(
        language: &'static dyn Language,
        name: &str,
        text: &str,
        flags: Vec<String>,
    ) -> Self {
        let (source, setup) = (language.read(text, &source::label(name)), Setup::default());
        let (headers, is_verbatim, shares_its_build) = Default::default();
        Self {
            language,
            name: name.into(),
            source,
            headers,
            flags,
            setup,
            is_verbatim,
            shares_its_build,
        }
    }

    /// The labels of the files in which a finding may lie.
    pub fn files(&self) -> Vec<String> {
        [self.source.files(), self.headers.clone()].concat()
    }

    /// Returns the case with `text` as its source, and with `file` as the file of its tokens.
    pub fn with_text(&self, text: &str, file: &str) -> Self {
        Self { source: self.language.read(text, &source::label(file)), ..self.clone() }
    }

    pub fn size(&self) -> Size {
        Size::of(self)
    }

    /// The source text for people and for their test scripts.
    pub fn text(&self) -> String {
        self.written(Layout::Tidy)
    }

    fn written(&self, layout: Layout) -> String {
        self.language.write(&self.source, if self.is_verbatim { Layout::Verbatim } else { layout })
    }

    /// The source for the analyses of C++, or `None` in another language.
    pub fn as_cpp(&self) -> Option<&Source> {
        self.language.as_cpp(&self.source)
    }

    /// Prints the case and reads it back, so that its line numbers are those of the output file.
    pub fn as_written(&self) -> Self {
        self.with_text(&self.text(), &self.name)
    }

    pub fn unit(&self, arch: Arch, flags: Vec<String>) -> Unit {
        let (name, text) = (source::label(&self.name), self.written(Layout::Located));
        Unit { name, text, symbols: self.setup.symbols(), arch, flags }
    }

    pub fn key(&self) -> Key {
        cache::key(&(&self.name, self.written(Layout::Located), &self.flags, &self.setup))
    }
}
