//! A case: one source, the flags that build it, and how it is launched.

mod edit;
pub mod launch_file;
pub mod launch_text;
mod plan;
mod scalar;
mod setup;
mod size;

pub use edit::Edit;
pub use scalar::{Number, Scalar};
pub use setup::{Address, Arg, Buffer, Data, Fill, Launch, Setup};

use crate::cache::{self, Key};
use crate::source::{self, Source};
use crate::toolkit::{Arch, Unit};

#[derive(Clone, Debug, Default)]
pub struct Case {
    /// The source's own file name.
    pub name: String,
    pub source: Source,
    /// For nvcc, one word each.
    pub flags: Vec<String>,
    /// Empty where the oracle launches nothing itself.
    pub setup: Setup,
    /// A test script may look at lines and comments, so they stay as the user wrote them.
    pub is_verbatim: bool,
    /// Its own host code instantiates the launched kernels, so one build serves any launch.
    pub shares_its_build: bool,
}

impl Case {
    /// The source as it is handed to people, and to their scripts.
    pub fn text(&self) -> String {
        if self.is_verbatim { self.source.verbatim() } else { self.source.tidy() }
    }

    /// The same case as read back from `text`, so that line numbers are those of the result.
    pub fn as_written(&self) -> Self {
        Self { source: Source::new(&self.text(), &source::label(&self.name)), ..self.clone() }
    }

    pub fn unit(&self, arch: Arch, flags: Vec<String>) -> Unit {
        let (name, text) = (source::label(&self.name), self.source.located());
        Unit { name, text, symbols: self.setup.symbols(), arch, flags }
    }

    pub fn key(&self) -> Key {
        let text = if self.is_verbatim { self.source.verbatim() } else { self.source.located() };
        cache::key(&(&self.name, text, &self.flags, &self.setup))
    }
}
