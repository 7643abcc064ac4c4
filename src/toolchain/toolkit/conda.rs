//! Installs CUDA 12 from conda-forge, since NVIDIA's wheels have no nvcc before 13.0.

use crate::support::process;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(3600);
const MANAGERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// The package whose version is nvcc's version.
const NVCC: &str = "cuda-nvcc-tools";
/// These packages do not depend on a host compiler, so the machine's own is used.
const PACKAGES: [&str; 7] = [
    "cuda-nvcc-impl",
    "cuda-cudart-static",
    "cuda-nvrtc",
    "cuda-cccl",
    "cuda-nvdisasm",
    "cuda-nvtx-dev",
    "cuda-profiler-api",
];

fn run(arguments: &[&OsStr]) -> Result<String> {
    let manager = MANAGERS.iter().find_map(|name| which::which(name).ok()).context(
        "CUDA 12 comes from conda-forge, and there is no micromamba, mamba or conda on the PATH. \
         Install one of those, or get the toolkit another way and name it with --toolkit DIR",
    )?;
    let mut command = Command::new(&manager);
    command.args(arguments).args(["--override-channels", "-c", "conda-forge"]);
    let run = process::run(&mut command, TIMEOUT)?;
    ensure!(run.succeeded(), "{} failed:\n{}", manager.display(), run.log());
    Ok(run.stdout)
}

pub fn releases() -> Result<Vec<String>> {
    let listed = run(&["search", "--json", &format!("{NVCC}<13")].map(AsRef::as_ref))?;
    let listed: Value = serde_json::from_str(&listed)?;
    // conda lists the results under the package's name, and mamba and micromamba under `result`.
    let packages = listed[NVCC].as_array().or(listed["result"]["pkgs"].as_array());
    let versions = packages.into_iter().flatten().filter_map(|package| package["version"].as_str());
    Ok(versions.map(String::from).collect())
}

pub fn fetch(version: &str, folder: &Path) -> Result<()> {
    let nvcc = format!("{NVCC}=={version}");
    let mut arguments = Vec::from_iter(
        ["create", "--yes", "--quiet", &nvcc].into_iter().chain(PACKAGES).map(OsStr::new),
    );
    arguments.extend([OsStr::new("--prefix"), folder.as_os_str()]);
    run(&arguments).map(drop)
}
