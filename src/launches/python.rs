//! Prepares the Python processes of a command. `kernels/python/sitecustomize.py` runs in each.

use super::ledger::{self, overlay::prepend_paths};
use crate::support::files;
use anyhow::Result;
use std::path::Path;
use std::process::Command;

const MODULE: &str = include_str!("../../kernels/python/sitecustomize.py");

/// Code from the user's own caches would never pass through a compiler, and so would not be in the ledger.
const CACHES: [(&str, &str); 5] = [
    ("TRITON_CACHE_DIR", "triton"),
    ("TORCHINDUCTOR_CACHE_DIR", "inductor"),
    ("TORCH_EXTENSIONS_DIR", "extensions"),
    ("CUPY_CACHE_DIR", "cupy"),
    ("NUMBA_CACHE_DIR", "numba"),
];

/// Each package that generates PTX will leave its version in the folder `versions`.
pub fn install(command: &mut Command, versions: &Path) -> Result<()> {
    let own = ledger::folder()?.join("python");
    command.envs(CACHES.map(|(variable, name)| (variable, own.join(name))));
    command.env("REDUCE_PYTHON_VERSIONS", versions);
    let folder = own.join(&blake3::hash(MODULE.as_bytes()).to_hex()[..16]);
    let file = folder.join("sitecustomize.py");
    if !file.exists() {
        files::write(&file, MODULE)?;
    }
    prepend_paths(command, "PYTHONPATH", [folder])
}

/// The packages that the command has imported so far, each with its version.
pub fn packages(versions: &Path) -> Vec<(String, String)> {
    let entries = versions.read_dir().into_iter().flatten().flatten();
    let mut packages = Vec::from_iter(entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, files::read_text(&entry.path()).ok()?))
    }));
    packages.sort();
    packages
}
