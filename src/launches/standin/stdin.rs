//! The standard input of a recorded program, which is our own whenever that can be passed on.

use anyhow::Result;
use std::fs::File;
use std::io::{IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;

pub enum Stdin {
    Inherited(File),
    /// A file with one empty line, whose offset shows whether the program has read it. It replaces
    /// a terminal, which another process group cannot use, and a pipe that an earlier run has read.
    Placeholder(File),
}

impl Stdin {
    pub fn for_next_run() -> Result<Self> {
        /// Where the first run began to read, if the input can be read again.
        static START: OnceLock<Option<u64>> = OnceLock::new();
        let mut ours = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        let is_first_run = START.set(ours.stream_position().ok()).is_ok();
        let start = START.get().copied().flatten();
        let is_rewound = start.is_some_and(|start| ours.seek(SeekFrom::Start(start)).is_ok());
        if (is_first_run || is_rewound) && !ours.is_terminal() {
            return Ok(Self::Inherited(ours));
        }
        let mut placeholder = tempfile::tempfile()?;
        placeholder.write_all(b"\n")?;
        placeholder.rewind()?;
        Ok(Self::Placeholder(placeholder))
    }

    pub fn file(&self) -> Result<File> {
        let (Self::Inherited(file) | Self::Placeholder(file)) = self;
        Ok(file.try_clone()?)
    }

    /// Whether the program asked for input that it could not be given.
    pub fn was_missed(&mut self) -> bool {
        match self {
            Self::Inherited(_) => false,
            Self::Placeholder(file) => file.stream_position().is_ok_and(|offset| offset > 0),
        }
    }
}
