//! The launches that the user wrote in a launch file. They run one after another, as a single case.

use super::interface::{LaunchSource, SourceSummary, StoredLaunch, Visitor};
use crate::pipeline::input::Input;
use crate::pipeline::prepare::PreparedInput;
use crate::shrink::case::launch_file;
use crate::toolchain::answer::{Answer, fail};
use std::path::PathBuf;

pub struct LaunchFile<'a> {
    pub prepared: PreparedInput<'a>,
    pub path: PathBuf,
}

/// The launch file or capture that the user names, or else the launch file beside the source.
pub fn path_for(input: &Input) -> Option<PathBuf> {
    let beside = input.file.with_extension("launch.toml");
    input.options.launch.clone().or(Some(beside).filter(|path| path.is_file()))
}

impl LaunchSource for LaunchFile<'_> {
    fn for_each_launch(&self, visitor: &dyn Visitor) -> Answer<SourceSummary> {
        if self.prepared.input.options.kernel.is_some() {
            fail!(
                "--kernel does not go with a launch file, whose launches are checked as one; remove the others from it"
            );
        }
        let setup = &launch_file::read(&self.path)?;
        visitor.stored(StoredLaunch { prepared: self.prepared, setup, recording: None })?;
        Ok(SourceSummary::default())
    }
}
