//! Installs CUDA 13 and later from NVIDIA's wheels, with pip.

use crate::support::process;
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(3600);

fn pip(arguments: &[&std::ffi::OsStr]) -> Result<String> {
    let mut python = Command::new("python3");
    python.args(["-m", "pip", "--disable-pip-version-check"]).args(arguments);
    let run =
        process::run(&mut python, TIMEOUT).context("NVIDIA's wheels need Python 3 with pip")?;
    ensure!(run.succeeded(), "pip failed:\n{}", run.stderr.trim_end());
    Ok(run.stdout)
}

/// The list includes releases before 13.0, which have no nvcc.
pub fn releases() -> Result<Vec<String>> {
    let listed = pip(&["index", "versions", "nvidia-cuda-nvcc"].map(AsRef::as_ref))?;
    let line = listed.lines().find_map(|line| line.strip_prefix("Available versions: "));
    Ok(line.into_iter().flat_map(|line| line.split(", ")).map(String::from).collect())
}

pub fn fetch(version: &str, folder: &Path) -> Result<()> {
    // The cuda-toolkit wheel pins the parts that were released with this nvcc.
    let series = version.rsplit_once('.').map_or(version, |(series, _)| series);
    let parts = format!("cuda-toolkit[nvcc,nvvm,crt,cudart,nvrtc,cccl,nvtx,profiler]=={series}.*");
    let nvcc = format!("nvidia-cuda-nvcc=={version}");
    let arguments = ["install", "--quiet", &parts, &nvcc, "nvidia-cuda-nvdisasm", "--target"];
    pip(&[&arguments.map(AsRef::as_ref)[..], &[folder.as_os_str()]].concat()).map(drop)
}
