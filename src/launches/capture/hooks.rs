//! Builds the libraries that go into the application, and finds the CUPTI that they need.

use crate::support::{cache, files, process};
use crate::toolchain::toolkit::{self, Toolkit, environment, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const SOURCES: [(&str, &str); 8] = [
    ("descriptors.h", include_str!("../../../kernels/recorder/descriptors.h")),
    ("translation.h", include_str!("../../../kernels/capture/translation.h")),
    ("channel.h", include_str!("../../../kernels/recorder/channel.h")),
    ("connection.h", include_str!("../../../kernels/capture/connection.h")),
    ("cupti.h", include_str!("../../../kernels/capture/cupti.h")),
    ("driver.h", include_str!("../../../kernels/capture/driver.h")),
    ("launches.cpp", include_str!("../../../kernels/capture/launches.cpp")),
    ("nvrtc.cpp", include_str!("../../../kernels/capture/nvrtc.cpp")),
];

/// `given` is the library, or a folder above it.
pub fn find_cupti(given: Option<&Path>, toolkit: &Toolkit) -> Result<PathBuf> {
    let under = |root: PathBuf| {
        let folders = ["", "lib/", "lib64/", "extras/CUPTI/lib64/", "targets/*/lib/"];
        let mut found = folders
            .into_iter()
            .flat_map(|folder| toolkit::newest_first(&root, &format!("{folder}libcupti.so*")));
        found.next()
    };
    if let Some(given) = given {
        let given = std::path::absolute(given)?;
        let found = if given.is_file() { Some(given.clone()) } else { under(given.clone()) };
        return found.with_context(|| format!("there is no CUPTI at {}", given.display()));
    }
    let wheels = std::iter::once_with(toolkit::python_wheels).flatten();
    // Wheels before CUDA 13 have a folder each.
    let wheels =
        wheels.chain(std::iter::once_with(|| toolkit::in_python("nvidia/cuda_cupti")).flatten());
    let others = toolkit::installed().map(|other| other.root);
    [toolkit.root.clone()].into_iter().chain(wheels).chain(others).find_map(under).context(
        "capture needs CUPTI (libcupti.so), and none was found; install it with \
         `pip install nvidia-cuda-cupti`, or name it with --cupti PATH",
    )
}

/// Puts the hooks in `folder`, and has `command` and its children load them.
pub fn install(
    tools: &Tools,
    toolkit: &Toolkit,
    cupti: &Path,
    folder: &Path,
    command: &mut Command,
) -> Result<()> {
    ensure!(
        toolkit.release() >= (12, 4),
        "capture needs CUDA 12.4 or later; choose it with --toolkit"
    );
    let mut audit = OsString::from(library(tools, toolkit, "nvrtc", folder)?);
    if let Some(others) = std::env::var_os("LD_AUDIT") {
        audit.extend([":".into(), others]);
    }
    command.env("CUDA_INJECTION64_PATH", library(tools, toolkit, "launches", folder)?);
    command.env("REDUCE_CAPTURE_CUPTI", cupti).env("LD_AUDIT", audit);
    // A kernel from CuPy's disk cache would never pass through NVRTC.
    command.env("CUPY_CACHE_IN_MEMORY", "1");
    Ok(())
}

fn library(tools: &Tools, toolkit: &Toolkit, name: &str, folder: &Path) -> Result<PathBuf> {
    let host = flags::for_our_host_code(&flags::with_environment(&[])?);
    let question =
        cache::key(&("capture hook", toolkit, name, environment::host_compiler_stamp(&host)));
    let bytes = tools.common_cache.get_or(question, || {
        let workshop = files::scratch()?;
        for (name, text) in SOURCES {
            files::write(&workshop.path().join(name), text)?;
        }
        let mut nvcc = toolkit.nvcc(workshop.path());
        nvcc.args(&host);
        nvcc.args(["-shared", "-O1", "-std=c++17", "-cudart=none", "-cudadevrt=none"]);
        // The application may bring an older C++ library than the compiler's.
        nvcc.args(["--no-device-link", "-Xcompiler=-fPIC,-static-libstdc++,-static-libgcc"]);
        nvcc.args([
            "-Xlinker=--exclude-libs=ALL,--as-needed",
            "-ldl",
            "-lpthread",
            "-o",
            "hook.so",
        ]);
        let built = process::run(nvcc.arg(format!("{name}.cpp")), Duration::from_secs(300))?;
        ensure!(built.succeeded(), "the capture hook does not compile:\n{}", built.log());
        Ok(std::fs::read(workshop.path().join("hook.so"))?)
    })?;
    let path = folder.join(format!("{name}.so"));
    files::write(&path, bytes)?;
    Ok(path)
}

/// Before 2.35, glibc tells an audit library of no symbol that it binds at the start.
pub fn glibc_that_hides_nvrtc() -> Option<String> {
    let about =
        process::run(Command::new("getconf").arg("GNU_LIBC_VERSION"), Duration::from_secs(10))
            .ok()?;
    let version = about.stdout.trim().strip_prefix("glibc ")?;
    (toolkit::releases::numbers(version) < vec![2, 35]).then(|| version.to_owned())
}
