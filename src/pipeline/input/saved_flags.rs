//! Reads the flags that `reduce capture` saved with a source from NVRTC.

use super::compile_commands;
use crate::launches::capture::manifest;
use crate::support::files;
use crate::toolchain::toolkit::flags;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

/// The flags of a source that capture saved from NVRTC, or none for any other source.
pub fn of(launch: &Path, source: &Path) -> Result<Vec<String>> {
    let Some(folder) = folder_that_saved(launch, source) else { return Ok(Vec::new()) };
    let database = files::inside(&folder, "compile_commands.json")?;
    let saved = compile_commands::of(&database, source)?.flags;
    if let Some(flag) = flags::parse(&saved).iter().find(|flag| !flag.is_harmless()) {
        bail!(
            "the recording asks for `{}`, which could make nvcc run a program or write a file. \
             If you trust it, add --compile-commands {}",
            flag.word(),
            folder.display()
        );
    }
    Ok(saved)
}

fn folder_that_saved(launch: &Path, source: &Path) -> Option<PathBuf> {
    let folder = manifest::folder_of(launch).join(".").canonicalize().ok()?;
    let is_saved = source.canonicalize().ok()?.starts_with(folder.join("nvrtc"));
    (is_saved && folder.join(manifest::NAME).is_file()).then_some(folder)
}
