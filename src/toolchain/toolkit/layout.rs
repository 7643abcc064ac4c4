//! Adds the names that builds expect in a toolkit, and that NVIDIA's wheels lack.

use super::{Toolkit, newest_first};
use crate::support::files;
use anyhow::Result;
use std::os::unix::fs::symlink;
use std::path::Path;

/// Gives each `libNAME.so.N` in `folder` the link `libNAME.so`, which `-lNAME` looks for.
pub fn add_linker_names(folder: &Path) -> Result<()> {
    for library in newest_first(folder, "lib*.so.*") {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let plain = folder.join(name.split_inclusive(".so").next().unwrap_or_default());
        files::link_if_missing(Path::new(&*name), &plain)?;
    }
    Ok(())
}

/// Makes a toolkit that we have installed usable by nvcc's own links, and by CMake.
pub fn complete(toolkit: &Toolkit) -> Result<()> {
    let lib64 = toolkit.root.join("lib64");
    if !lib64.exists() {
        symlink("lib", lib64)?;
    }
    add_linker_names(&toolkit.runtime_library()?.with_file_name(""))
}
