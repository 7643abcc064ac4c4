//! Builds the library that the driver loads into the application.

use super::requests::{Event, Request};
use crate::launches::embedded::{EmbeddedLibrary, Generated, embed};
use crate::launches::server::cpp_enum;
use crate::ptx::launch::POISON;
use crate::support::{files, process};
use crate::toolchain::toolkit::{self, Toolkit, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const HOOK: EmbeddedLibrary = EmbeddedLibrary {
    description: "the hook for the driver",
    files: embed!(
        "card": "launches.cpp", "calls.h", "connection.h", "cupti.h", "driver.h", "graphs.h", "kernels.h",
        "translation.h",
    ),
    generate: |_| {
        let poison = format!("constexpr unsigned kPoison = {};\n", u32::from_le_bytes(POISON));
        let protocol = cpp_enum::<Event>("Event") + &cpp_enum::<Request>("Request") + &poison;
        Ok(Generated { protocol, ..Generated::default() })
    },
};

/// Fails if an application cannot be watched with this toolkit.
pub fn find_cupti(given: Option<&Path>, toolkit: &Toolkit) -> Result<PathBuf> {
    ensure!(
        toolkit.release() >= (12, 4),
        "watching a GPU needs CUDA 12.4 or later; choose it with --toolkit"
    );
    toolkit::find_cupti(given, Some(toolkit))
}

/// Puts the hook in `folder`, and has `command` and its children load it.
pub fn install(
    tools: &Tools,
    toolkit: &Toolkit,
    cupti: &Path,
    folder: &Path,
    command: &mut Command,
) -> Result<()> {
    let hook = folder.join("launches.so");
    files::write(&hook, HOOK.build(tools, toolkit, &flags::with_environment(&[])?)?)?;
    command.env("CUDA_INJECTION64_PATH", hook).env("REDUCE_CUPTI", cupti);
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
