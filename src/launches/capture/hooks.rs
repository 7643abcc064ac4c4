//! Builds the library that `reduce capture` loads into the application.

use super::requests::Request;
use crate::launches::embedded::{EmbeddedLibrary, Generated, embed};
use crate::launches::server::cpp_enum;
use crate::support::{files, process};
use crate::toolchain::toolkit::{self, Toolkit, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const HOOK: EmbeddedLibrary = EmbeddedLibrary {
    description: "the capture hook",
    files: embed!("capture": "cupti.h", "driver.h", "launches.cpp", "translation.h"),
    generate: |_| {
        Ok(Generated { protocol: cpp_enum::<Request>("Request"), ..Generated::default() })
    },
};

/// Puts the hook in `folder`, and has `command` and its children load it.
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
    let hook = folder.join("launches.so");
    files::write(&hook, HOOK.build(tools, toolkit, &flags::with_environment(&[])?)?)?;
    command.env("CUDA_INJECTION64_PATH", hook).env("REDUCE_CAPTURE_CUPTI", cupti);
    // A kernel from CuPy's disk cache would never pass through NVRTC.
    command.env("CUPY_CACHE_IN_MEMORY", "1");
    Ok(())
}

/// Before 2.35, glibc tells an audit library of no symbol that it binds at the start.
pub fn glibc_that_hides_nvrtc() -> Option<String> {
    let about =
        process::run(Command::new("getconf").arg("GNU_LIBC_VERSION"), Duration::from_secs(10))
            .ok()?;
    let version = about.stdout.trim().strip_prefix("glibc ")?;
    (toolkit::releases::numbers(version) < vec![2, 35]).then(|| version.to_owned())
}
