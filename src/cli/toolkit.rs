//! `reduce toolkit`.

use crate::exit::Exit;
use crate::output::answer;
use crate::toolkit::{self, wheels};
use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Toolkit {
    /// Show the toolkits on this machine, the default first
    List {
        /// Show the releases that can be installed. This asks pip's index
        #[arg(long)]
        available: bool,
    },
    /// Fetch a release from NVIDIA's wheels. It needs pip, and no GPU or root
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
                wheels::releases()?.iter().try_for_each(|release| answer!("{release}"))?
            }
            Toolkit::List { available: false } => toolkit::installed().try_for_each(show)?,
            Toolkit::Install { versions } => {
                versions.iter().try_for_each(|version| wheels::install(version).and_then(show))?
            }
        }
        Ok(Exit::Success)
    }
}
