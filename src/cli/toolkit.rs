//! `reduce toolkit`: lists and installs CUDA toolkits.

use crate::launches::stubs;
use crate::support::exit::Exit;
use crate::support::output::answer;
use crate::toolchain::toolkit::{self, layout, releases};
use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Toolkit {
    /// Show the toolkits on this machine, the default first
    List {
        /// Show the releases that can be installed. This asks pip's index, and conda-forge
        #[arg(long)]
        available: bool,
    },
    /// Fetch a release, with no GPU or root. CUDA 13 needs pip, and CUDA 12 micromamba, mamba or
    /// conda
    Install {
        /// With its patch level, such as 13.2.86
        #[arg(required = true)]
        versions: Vec<String>,
    },
}

impl Toolkit {
    pub fn run(self) -> Result<Exit> {
        let show = |toolkit: toolkit::Toolkit| {
            answer!("{:<9} {}", toolkit.version, toolkit.root.display())
        };
        match self {
            Toolkit::List { available: true } => {
                releases::available()?.iter().try_for_each(|release| answer!("{release}"))?
            }
            Toolkit::List { available: false } => toolkit::installed().try_for_each(show)?,
            Toolkit::Install { versions } => {
                versions.iter().try_for_each(|version| install(version).and_then(show))?
            }
        }
        Ok(Exit::Success)
    }
}

/// Also adds what CMake and the linker expect of a toolkit, if it is one that we have fetched.
fn install(version: &str) -> Result<toolkit::Toolkit> {
    let installed = releases::install(version)?;
    if toolkit::download_folder()?.canonicalize().is_ok_and(|ours| installed.root.starts_with(ours))
    {
        layout::complete(&installed)?;
        stubs::add_driver_stub(&installed, &installed.runtime_library()?.with_file_name(""))?;
    }
    Ok(installed)
}
