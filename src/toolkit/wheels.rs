//! Toolkits from NVIDIA's wheels, fetched by pip. Nothing here runs unless the user asks.

use super::Toolkit;
use crate::process;
use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(3600);

pub fn folder() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.data_dir().join("reduce/toolkits"))
}

/// Orders versions.
pub fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map(|number| number.parse().unwrap_or(0)).collect()
}

fn pip(arguments: &[&std::ffi::OsStr]) -> Result<String> {
    let mut python = Command::new("python3");
    python.args(["-m", "pip", "--disable-pip-version-check"]).args(arguments);
    let run = process::run(&mut python, LIMIT).context("NVIDIA's wheels need Python 3 with pip")?;
    ensure!(run.succeeded(), "pip failed:\n{}", run.stderr.trim_end());
    Ok(run.stdout)
}

/// The releases that the wheels hold whole, oldest first. Those before 13.0 have no nvcc.
pub fn releases() -> Result<Vec<String>> {
    let listed = pip(&["index", "versions", "nvidia-cuda-nvcc"].map(AsRef::as_ref))?;
    let line =
        listed.lines().find_map(|line| line.strip_prefix("Available versions: ")).unwrap_or("");
    let mut versions: Vec<_> = line
        .split(", ")
        .filter(|version| numbers(version) >= vec![13])
        .map(str::to_owned)
        .collect();
    versions.sort_by_key(|version| numbers(version));
    Ok(versions)
}

/// Does nothing if this release is installed.
pub fn install(version: &str) -> Result<Toolkit> {
    let is_release = version.split('.').count() == 3
        && version.split('.').all(|number| number.parse::<u32>().is_ok());
    ensure!(
        is_release,
        "`{version}` is no release such as 13.2.86; `reduce toolkit list --available` names them"
    );
    ensure!(
        numbers(version)[0] >= 13,
        "NVIDIA's wheels hold nvcc from 13.0 on; install {version} another way and name it with --toolkit DIR"
    );
    if let Ok(installed) = super::find(Some(version)) {
        return Ok(installed);
    }
    let folder = folder()?;
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    // Beside the folder that is searched, so that a half-installed toolkit is never found.
    let partial = tempfile::tempdir_in(folder.with_file_name(""))?;
    // The cuda-toolkit wheel pins the parts that were released with this nvcc.
    let (major, minor) = (numbers(version)[0], numbers(version)[1]);
    let parts =
        format!("cuda-toolkit[nvcc,nvvm,crt,cudart,nvrtc,cccl,nvtx,profiler]=={major}.{minor}.*");
    let nvcc = format!("nvidia-cuda-nvcc=={version}");
    let mut arguments = ["install", "--quiet", &parts, &nvcc, "nvidia-cuda-nvdisasm", "--target"]
        .map(AsRef::as_ref)
        .to_vec();
    arguments.push(partial.path().as_os_str());
    pip(&arguments).with_context(|| {
        format!(
            "cannot install CUDA {version}; `reduce toolkit list --available` names the releases"
        )
    })?;
    let place = folder.join(version);
    std::fs::rename(partial.path(), &place)
        .with_context(|| format!("cannot write {}; remove it and try again", place.display()))?;
    super::find(Some(version))
}
