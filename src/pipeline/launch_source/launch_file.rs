//! The launches that the user wrote in a launch file. They run one after another, as a single case.

use super::interface::{LaunchSource, SourceSummary, SourcedLaunch, Visitor};
use crate::pipeline::input::Input;
use crate::shrink::case::launch_file;
use crate::toolchain::answer::Answer;
use std::path::PathBuf;

pub struct LaunchFile(pub PathBuf);

/// The launch file or capture that the user names, or else the launch file beside the source.
pub fn path_for(input: &Input) -> Option<PathBuf> {
    let beside = input.options.file.with_extension("launch.toml");
    input.options.launch.clone().or(Some(beside).filter(|path| path.is_file()))
}

impl LaunchSource for LaunchFile {
    fn for_each_launch(&self, visit: Visitor) -> Answer<SourceSummary> {
        // Nothing follows, whether or not the visitor would go on.
        let _ = visit(SourcedLaunch { setup: &launch_file::read(&self.0)?, recording: None });
        Ok(SourceSummary::default())
    }
}
