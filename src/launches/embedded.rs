//! Builds the C++ that is embedded in this binary and that runs inside the user's process.

use crate::support::{cache, files, process};
use crate::toolchain::toolkit::{Toolkit, environment, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(900);

/// The name and the text of a source file.
pub type EmbeddedFile = (&'static str, &'static str);

/// Embeds the named files of one folder of `kernels/`, as a slice of `EmbeddedFile`.
macro_rules! embed {
    ($folder:literal: $($name:literal),+ $(,)?) => {
        &[$((
            $name,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $folder, "/", $name)),
        )),+]
    };
}
pub(super) use embed;

/// Every build can include these.
const COMMON_HEADERS: &[EmbeddedFile] = embed!("launches": "channel.h", "descriptors.h");

/// An object file or a shared library, and how to build it.
pub struct EmbeddedBuild {
    /// What an error message calls it.
    pub description: &'static str,
    pub files: &'static [EmbeddedFile],
    /// The one of `files` that is compiled.
    pub main_file: &'static str,
    pub nvcc_options: &'static [&'static str],
}

impl EmbeddedBuild {
    /// Returns the built file, from the cache if possible. `user_flags` only choose the host compiler.
    pub fn build(
        &self,
        tools: &Tools,
        toolkit: &Toolkit,
        user_flags: &[String],
    ) -> Result<Vec<u8>> {
        let Self { description, files, main_file, nvcc_options } = *self;
        let host_flags = flags::for_our_host_code(user_flags);
        let compiler = environment::host_compiler_fingerprint(&host_flags);
        let key = cache::key(&(description, main_file, toolkit, &host_flags, compiler));
        tools.common_cache.get_or(key, || {
            let folder = files::scratch()?;
            for (name, text) in COMMON_HEADERS.iter().chain(files) {
                files::write(&folder.path().join(name), text)?;
            }
            let mut nvcc = toolkit.nvcc(folder.path());
            nvcc.args(&host_flags).args(nvcc_options).args(["-o", "output", main_file]);
            let run = process::run(&mut nvcc, TIME_LIMIT)?;
            ensure!(run.status.is_some(), "nvcc did not finish in {} s", TIME_LIMIT.as_secs());
            ensure!(run.succeeded(), "{description} does not compile:\n{}", run.log());
            Ok(std::fs::read(folder.path().join("output"))?)
        })
    }
}
