//! `reduce init`: drafts a launch file.

use crate::pipeline::input::{self, Input};
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::output::answer;
use anyhow::{Result, ensure};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Init {
    /// A CUDA source or PTX with kernels in it
    file: PathBuf,
    /// The toolkit whose preprocessor reads it
    #[arg(long, value_name = "DIR|VERSION")]
    toolkit: Option<String>,
    /// Flags for nvcc
    #[arg(last = true, value_name = "NVCC_FLAGS")]
    flags: Vec<String>,
}

impl Init {
    pub fn run(self) -> Result<Exit> {
        let path = self.file.with_extension("launch.toml");
        ensure!(!path.exists(), "{} exists already; remove it to get a new draft", path.display());
        let mut input = Input::read(&self.file, &input::Options::with_flags(self.flags))?;
        let draft = input::draft_launch_file(&mut input, self.toolkit.as_deref())?;
        files::write_new(&path, draft.text)?;
        draft.caveats.iter().try_for_each(|caveat| answer!("note: {caveat}"))?;
        answer!("wrote {}; set its sizes and values, then run reduce check", path.display())?;
        Ok(Exit::Success)
    }
}
