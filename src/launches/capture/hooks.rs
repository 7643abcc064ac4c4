//! Builds the libraries that `reduce capture` loads into the application.

use crate::launches::embedded::{EmbeddedBuild, EmbeddedFile, embed};
use crate::support::{files, process};
use crate::toolchain::toolkit::{self, Toolkit, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const FILES: &[EmbeddedFile] = embed!(
    "capture": "connection.h", "cupti.h", "driver.h", "launches.cpp", "nvrtc.cpp", "translation.h",
);

const NVCC_OPTIONS: &[&str] = &[
    "-shared",
    "-O1",
    "-std=c++17",
    "-cudart=none",
    "-cudadevrt=none",
    "--no-device-link",
    // The application may bring an older C++ library than the compiler's.
    "-Xcompiler=-fPIC,-static-libstdc++,-static-libgcc",
    "-Xlinker=--exclude-libs=ALL,--as-needed",
    "-ldl",
    "-lpthread",
];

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
    let mut audit = OsString::from(library(tools, toolkit, "nvrtc.cpp", folder)?);
    if let Some(others) = std::env::var_os("LD_AUDIT") {
        audit.extend([":".into(), others]);
    }
    command.env("CUDA_INJECTION64_PATH", library(tools, toolkit, "launches.cpp", folder)?);
    command.env("REDUCE_CAPTURE_CUPTI", cupti).env("LD_AUDIT", audit);
    // A kernel from CuPy's disk cache would never pass through NVRTC.
    command.env("CUPY_CACHE_IN_MEMORY", "1");
    Ok(())
}

fn library(
    tools: &Tools,
    toolkit: &Toolkit,
    main_file: &'static str,
    folder: &Path,
) -> Result<PathBuf> {
    let description = "the capture hook";
    let build = EmbeddedBuild { description, files: FILES, main_file, nvcc_options: NVCC_OPTIONS };
    let path = folder.join(main_file).with_extension("so");
    files::write(&path, build.build(tools, toolkit, &flags::with_environment(&[])?)?)?;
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
