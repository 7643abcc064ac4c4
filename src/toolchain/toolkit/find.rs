//! Finds the toolkits on this machine.

use super::Toolkit;
use crate::support::{files, process};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

/// In a toolkit overlay, the link to the toolkit that it stands for.
pub const OVERLAID_TOOLKIT: &str = "overlaid-toolkit";

const INSTALL_HINT: &str = "name the folder that holds bin/nvcc with --toolkit DIR, or fetch \
                              one from NVIDIA's wheels with `reduce toolkit install 13.2.86`";

/// Returns the toolkit that `--toolkit` names by folder or version, the ptxas that `--ptxas` names,
/// or else the first toolkit found.
pub fn find(wanted: Option<&str>) -> Result<Toolkit> {
    let Some(wanted) = wanted else {
        let first = installed().next();
        return first.with_context(|| format!("no CUDA toolkit found; {INSTALL_HINT}"));
    };
    if Path::new(wanted).is_file() {
        return Toolkit::of_ptxas(Path::new(wanted));
    }
    if Path::new(wanted).is_dir() || !wanted.chars().all(|c| c.is_ascii_digit() || c == '.') {
        return Toolkit::at(Path::new(wanted));
    }
    let mut others = Vec::new();
    for toolkit in installed() {
        if format!("{}.", toolkit.version).starts_with(&format!("{wanted}.")) {
            return Ok(toolkit);
        }
        others.push(toolkit.version);
    }
    let others = if others.is_empty() { "none".into() } else { others.join(", ") };
    bail!("CUDA {wanted} is not installed (found: {others}); {INSTALL_HINT}")
}

/// Returns every toolkit found, starting with the one that the environment selects.
pub fn installed() -> impl Iterator<Item = Toolkit> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let on_path = which::which_all("nvcc")
        .into_iter()
        .flatten()
        .filter_map(|nvcc| Some(nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let usual = ["usr/local/cuda", "opt/cuda", "usr/local/cuda-*"];
    let usual = usual.into_iter().flat_map(|pattern| newest_first(Path::new("/"), pattern));
    let ours = download_folder().into_iter().flat_map(|folder| {
        ["*/nvidia/cu[0-9]*", "12.*"].map(|pattern| newest_first(&folder, pattern)).concat()
    });
    let roots = named.map(PathBuf::from).chain(on_path).chain(usual).chain(ours);
    let mut seen = std::collections::HashSet::new();
    roots
        .chain(std::iter::once_with(python_wheels).flatten())
        .filter_map(|root| Toolkit::at(&root).ok())
        .filter(move |toolkit| seen.insert(toolkit.root.clone()))
}

/// Finds `libcupti.so`. `given` is that library, or a folder above it.
pub fn find_cupti(given: Option<&Path>, preferred: Option<&Toolkit>) -> Result<PathBuf> {
    let under = |root: PathBuf| {
        let folders = ["", "lib/", "lib64/", "extras/CUPTI/lib64/", "targets/*/lib/"];
        let mut found = folders
            .into_iter()
            .flat_map(|folder| newest_first(&root, &format!("{folder}libcupti.so*")));
        found.next()
    };
    if let Some(given) = given {
        let given = std::path::absolute(given)?;
        let found = if given.is_file() { Some(given.clone()) } else { under(given.clone()) };
        return found.with_context(|| format!("there is no CUPTI at {}", given.display()));
    }
    let wheels = std::iter::once_with(python_wheels).flatten();
    // Before CUDA 13, each wheel has its own folder.
    let wheels = wheels.chain(std::iter::once_with(|| in_python("nvidia/cuda_cupti")).flatten());
    let others = installed().map(|other| other.root);
    preferred
        .map(|it| it.root.clone())
        .into_iter()
        .chain(wheels)
        .chain(others)
        .find_map(under)
        .context(
            "capture needs CUPTI (libcupti.so), and none was found; install it with \
         `pip install nvidia-cuda-cupti`, or name it with --cupti PATH",
        )
}

/// Where `reduce toolkit install` puts toolkits.
pub fn download_folder() -> Result<PathBuf> {
    Ok(files::data_folder()?.join("toolkits"))
}

pub fn newest_first(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&base.to_string_lossy()));
    let mut found: Vec<_> = glob::glob(&pattern).into_iter().flatten().flatten().collect();
    found.sort_by_cached_key(|path| {
        let text = path.to_string_lossy();
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        std::cmp::Reverse(numbers.collect::<Vec<u64>>())
    });
    found
}

pub fn python_wheels() -> Vec<PathBuf> {
    static FOUND: LazyLock<Vec<PathBuf>> = LazyLock::new(|| in_python("nvidia/cu[0-9]*"));
    FOUND.clone()
}

/// Returns the paths that match `pattern` under Python's `sys.path`.
pub fn in_python(pattern: &str) -> Vec<PathBuf> {
    let mut python = Command::new("python3");
    python.args(["-c", "import sys; print('\\n'.join(sys.path[1:]))"]);
    let listed = process::run(&mut python, Duration::from_secs(20)).map(|run| run.stdout);
    let folders = listed.unwrap_or_default();
    folders.lines().flat_map(|folder| newest_first(Path::new(folder), pattern)).collect()
}

pub(super) fn version_of(program: &Path) -> Result<String> {
    let output = process::run(Command::new(program).arg("--version"), Duration::from_secs(60))?;
    let version = output.stdout.split_once(", V").and_then(|(_, rest)| rest.lines().next());
    Ok(version.with_context(|| format!("{} gives no version", program.display()))?.to_owned())
}

/// A toolkit's include folders, with links resolved.
#[derive(Default)]
pub struct OwnHeaders(Vec<PathBuf>);

impl OwnHeaders {
    pub fn contains(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.0.iter().any(|folder| path.starts_with(folder)))
    }
}

impl Toolkit {
    fn at(root: &Path) -> Result<Self> {
        if root.join(OVERLAID_TOOLKIT).exists() {
            return Self::at(&root.join(OVERLAID_TOOLKIT));
        }
        let nvcc = root.join("bin/nvcc");
        ensure!(nvcc.is_file(), "{} does not exist; {INSTALL_HINT}", nvcc.display());
        Self::with_version_of(&nvcc, root.canonicalize()?, None)
    }

    fn of_ptxas(ptxas: &Path) -> Result<Self> {
        let ptxas = ptxas.canonicalize()?;
        let root = ptxas.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned();
        Self::with_version_of(&ptxas, root, Some(ptxas.clone()))
    }

    fn with_version_of(program: &Path, root: PathBuf, lone_ptxas: Option<PathBuf>) -> Result<Self> {
        let mut toolkit =
            Self { root, version: version_of(program)?, lone_ptxas, stamp: Vec::new() };
        let compilers = [
            toolkit.root.join("bin/nvcc"),
            toolkit.ptxas_path(),
            toolkit.root.join("nvvm/bin/cicc"),
        ];
        toolkit.stamp = (compilers.into_iter().chain(toolkit.nvrtc_library()))
            .filter_map(|path| path.metadata().ok())
            .filter_map(|file| Some((file.len(), file.modified().ok()?)))
            .collect();
        Ok(toolkit)
    }

    pub fn has_nvcc(&self) -> bool {
        self.lone_ptxas.is_none()
    }

    pub fn ptxas_path(&self) -> PathBuf {
        self.lone_ptxas.clone().unwrap_or_else(|| self.root.join("bin/ptxas"))
    }

    /// Installers, wheels and conda each have their own layout.
    fn folders(&self, patterns: &[&str]) -> Vec<PathBuf> {
        patterns.iter().flat_map(|pattern| newest_first(&self.root, pattern)).collect()
    }

    pub fn library_folders(&self) -> Vec<PathBuf> {
        self.folders(&["lib64", "lib", "targets/*/lib"])
    }

    pub fn include_folders(&self) -> Vec<PathBuf> {
        self.folders(&["targets/*/include", "targets/*/include/cccl", "include", "include/cccl"])
    }

    pub fn own_headers(&self) -> OwnHeaders {
        OwnHeaders(self.include_folders().iter().flat_map(|folder| folder.canonicalize()).collect())
    }

    /// NVIDIA's shared runtime, under the name that programs load it by.
    pub fn runtime_library(&self) -> Result<PathBuf> {
        let name = format!("libcudart.so.{}", self.release().0);
        // conda's `lib` also holds a C++ library of its own, and Debian uses the system's folders.
        let folders = self.folders(&["targets/*/lib", "lib64", "lib", "lib/*-linux-gnu"]);
        let found = folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file());
        found.with_context(|| format!("the toolkit in {} has no {name}", self.root.display()))
    }

    pub fn nvrtc_library(&self) -> Option<PathBuf> {
        let folders = self.library_folders();
        folders.iter().find_map(|folder| newest_first(folder, "libnvrtc.so.*").pop())
    }

    /// The toolkit's own copy of a program, or else the one on PATH.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let own = self.root.join("bin").join(name);
        if own.is_file() { Some(own) } else { which::which(name).ok() }
    }

    pub fn release(&self) -> (u32, u32) {
        let mut numbers = self.version.split('.').map(|number| number.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }
}
