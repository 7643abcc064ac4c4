//! The toolkit overlay: a folder of links that a build takes for a CUDA toolkit. Its nvcc
//! adds to the ledger, and its static runtime is NVIDIA's shared one, which a stand-in can replace.
//!
//! Build folders remember the compiler's path, so an overlay is kept, and never loses a file.

use super::wrapper::{COMMAND, EXECUTABLE_LINK, REAL_NVCC};
use crate::launches::stubs;
use crate::ptx::Arch;
use crate::support::{cache, files, process};
use crate::toolchain::toolkit::{OVERLAID_TOOLKIT, Toolkit, layout};
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const NVIDIA_SMI: &str = include_str!("../../../kernels/standin/nvidia-smi.sh");
/// The variables by which builds find a toolkit's folder, and its nvcc.
const ROOT_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT"];
const NVCC_VARIABLES: [&str; 2] = ["CUDACXX", "NVCC"];
const TARGET_VARIABLE: &str = "REDUCE_DEVICE_ARCHITECTURE";
/// An overlay is never changed, so one with other contents needs another number.
const LAYOUT: u32 = 2;

pub struct Overlay<'a> {
    pub root: PathBuf,
    toolkit: &'a Toolkit,
}

impl<'a> Overlay<'a> {
    /// Makes the overlay if there is none for this toolkit yet.
    pub fn open(toolkit: &'a Toolkit) -> Result<Self> {
        let folder = files::data_folder()?.join("overlays");
        let name = format!("{}-{}", toolkit.version, &cache::key(&(toolkit, LAYOUT)).to_hex()[..8]);
        let overlay = Self { root: folder.join(name), toolkit };
        let attempt = || -> Result<()> {
            std::fs::create_dir_all(&folder)?;
            let staging = tempfile::tempdir_in(&folder)?;
            if !overlay.root.exists() {
                let made = staging.path().join("overlay");
                overlay.fill(&made)?;
                // This fails if another run has just made the same overlay.
                std::fs::rename(made, &overlay.root)
                    .or_else(|it| overlay.root.metadata().map(drop).or(Err(it)))?;
            }
            overlay.link_libraries(&overlay.root)?;
            let link = staging.path().join(EXECUTABLE_LINK);
            symlink(std::env::current_exe()?, &link)?;
            Ok(std::fs::rename(link, overlay.root.join(EXECUTABLE_LINK))?)
        };
        attempt().with_context(|| format!("cannot make {}", overlay.root.display()))?;
        Ok(overlay)
    }

    fn fill(&self, root: &Path) -> Result<()> {
        let toolkit = self.toolkit;
        let [bin, libraries] = ["bin", "lib64"].map(|name| root.join(name));
        link_entries(&toolkit.root.join("bin"), &bin, &["nvcc"])?;
        // nvcc takes its toolkit from its own path, with symbolic links resolved.
        let nvcc = toolkit.root.join("bin/nvcc").canonicalize()?;
        if std::fs::hard_link(&nvcc, bin.join(REAL_NVCC)).is_err() {
            std::fs::copy(&nvcc, bin.join(REAL_NVCC))?;
        }
        self.write_wrapper(&bin)?;
        files::write_with_mode(&root.join("no-gpu/nvidia-smi"), NVIDIA_SMI.as_bytes(), 0o755)?;

        let runtime = toolkit.runtime_library()?;
        self.link_libraries(root)?;
        // The linker reads a file that is no archive as a script.
        files::write(
            &libraries.join("libcudart_static.a"),
            format!("INPUT(\"{}\")\n", runtime.display()),
        )?;
        stubs::add_driver_stub(toolkit, &libraries)?;

        let include = toolkit.include_folders().into_iter().next().context("it has no headers")?;
        symlink(include, root.join("include"))?;
        symlink("lib64", root.join("lib"))?;
        for target in toolkit.root.join("targets").read_dir().into_iter().flatten() {
            let real = target?;
            let target = root.join("targets").join(real.file_name());
            // conda's toolkits have the compiler's own programs there too.
            link_entries(&real.path(), &target, &["include", "lib"])?;
            symlink("../../include", target.join("include"))?;
            symlink("../../lib64", target.join("lib"))?;
        }
        symlink(&toolkit.root, root.join(OVERLAID_TOOLKIT))?;
        link_entries(&toolkit.root, root, &["bin", "include", "lib", "lib64", "targets"])
    }

    /// This is done in every run, since the user may have added a library to the toolkit.
    fn link_libraries(&self, root: &Path) -> Result<()> {
        let (own, linked) =
            (self.toolkit.runtime_library()?.with_file_name(""), root.join("lib64"));
        link_entries(&own, &linked, &["libcudart_static.a", "stubs"])?;
        link_entries(&own.join("stubs"), &linked.join("stubs"), &[])?;
        layout::add_linker_names(&linked)
    }

    /// The script runs the real nvcc if `reduce` has gone, so that a build folder keeps working.
    fn write_wrapper(&self, bin: &Path) -> Result<()> {
        let root = self.root.to_string_lossy();
        let root = shlex::try_quote(&root)?;
        let script = format!(
            "#!/bin/sh\n\
             [ -x {root}/{EXECUTABLE_LINK} ] && exec {root}/{EXECUTABLE_LINK} {COMMAND} {root} \"$@\"\n\
             exec {root}/bin/{REAL_NVCC} \"$@\"\n"
        );
        files::write_with_mode(&bin.join("nvcc"), script.as_bytes(), 0o755)
    }

    /// Makes `command` build through this overlay, for a machine with one card of architecture `card`.
    pub fn apply_to(&self, command: &mut Command, card: Arch) -> Result<()> {
        let within = |path: &str| self.root.join(path);
        command.envs(ROOT_VARIABLES.map(|name| (name, &self.root)));
        command.envs(NVCC_VARIABLES.map(|name| (name, within("bin/nvcc"))));
        prepend_paths(command, "PATH", [within("bin")])?;
        prepend_paths(command, "LIBRARY_PATH", [within("lib64"), within("lib64/stubs")])?;
        // So that a program finds the shared runtime later, and NVRTC, where no system folder has them.
        prepend_paths(command, "LD_RUN_PATH", [within("lib64")])?;
        // Cargo would take objects that were built without the overlay to be up to date.
        let name = format!("{}-sm_{}", self.toolkit.version, card.number);
        command.env("CARGO_TARGET_DIR", cargo_target_folder().join("reduce").join(name));
        Ok(())
    }

    /// Adds what a build finds on a machine that has such a card. On one that does, this would put the
    /// toolkit's libraries in the place of those that an application brings.
    pub fn imitate_card(&self, command: &mut Command, card: Arch) -> Result<()> {
        command.env(TARGET_VARIABLE, card.number.to_string());
        command.env("REDUCE_TOOLKIT_RELEASE", &self.toolkit.version);
        prepend_paths(command, "PATH", [self.root.join("no-gpu")])?;
        prepend_paths(command, "LD_LIBRARY_PATH", [self.root.join("lib64")])
    }
}

/// Links each entry of `from` into the folder `to`, apart from the `excluded` names.
fn link_entries(from: &Path, to: &Path, excluded: &[&str]) -> Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in from.read_dir().into_iter().flatten() {
        let name = entry?.file_name();
        if !excluded.iter().any(|it| name == *it) {
            files::link_if_missing(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

/// Puts `paths` at the front of a search path in the environment that `command` will have.
pub fn prepend_paths(
    command: &mut Command,
    variable: &str,
    paths: impl IntoIterator<Item = PathBuf>,
) -> Result<()> {
    let own = command.get_envs().find(|(name, _)| *name == OsStr::new(variable));
    let earlier = own.map_or(std::env::var_os(variable), |(_, value)| value.map(OsString::from));
    let earlier = earlier.iter().filter(|it| !it.is_empty()).flat_map(std::env::split_paths);
    let joined = std::env::join_paths(paths.into_iter().chain(earlier))
        .with_context(|| format!("a folder with a colon in its path cannot be in {variable}"))?;
    command.env(variable, joined);
    Ok(())
}

/// Where Cargo would build, as far as the current folder tells.
fn cargo_target_folder() -> PathBuf {
    #[derive(serde::Deserialize)]
    struct Metadata {
        target_directory: PathBuf,
    }
    let here = std::env::current_dir().unwrap_or_default();
    let ask_cargo = || {
        here.ancestors().find(|folder| folder.join("Cargo.toml").is_file())?;
        let mut cargo = Command::new("cargo");
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
        let answer = process::run(&mut cargo, Duration::from_secs(60)).ok()?;
        serde_json::from_str::<Metadata>(&answer.stdout).ok().map(|it| it.target_directory)
    };
    let named = std::env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
    named.or_else(ask_cargo).unwrap_or("target".into())
}
