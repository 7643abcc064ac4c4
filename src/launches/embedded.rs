//! Builds the C++ that is embedded in this binary, as libraries that run inside the user's processes.

use super::channel::Command;
use super::server::cpp_enum;
use crate::support::{cache, files, process};
use crate::toolchain::toolkit::{Toolkit, environment, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::path::{Path, PathBuf};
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
const COMMON_HEADERS: &[EmbeddedFile] =
    embed!("launches": "caller.h", "channel.h", "descriptors.h");

const NVCC_OPTIONS: &[&str] = &[
    "-shared",
    "-w",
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

/// The part of a library that depends on Rust's types, or on the toolkit.
#[derive(Default)]
pub struct Generated {
    /// The declarations of `protocol.h`.
    pub protocol: String,
    /// Names and texts.
    pub files: Vec<(&'static str, String)>,
    pub nvcc_options: Vec<String>,
}

/// A shared library, and how to build it. Each of its `.cpp` files is compiled.
pub struct EmbeddedLibrary {
    /// What an error message calls it.
    pub description: &'static str,
    pub files: &'static [EmbeddedFile],
    pub generate: fn(&Toolkit) -> Result<Generated>,
}

impl EmbeddedLibrary {
    /// Returns the built file, from the cache if possible. `user_flags` only choose the host compiler.
    pub fn build(
        &self,
        tools: &Tools,
        toolkit: &Toolkit,
        user_flags: &[String],
    ) -> Result<Vec<u8>> {
        let Self { description, files, generate } = *self;
        let host_flags = flags::for_our_host_code(user_flags);
        let compiler = environment::host_compiler_fingerprint(&host_flags);
        // A library that is added to the toolkit changes the time of its folder.
        let libraries = Vec::from_iter(
            toolkit
                .library_folders()
                .iter()
                .map(|it| it.metadata().and_then(|it| it.modified()).ok()),
        );
        let key = cache::key(&(description, toolkit, libraries, &host_flags, compiler));
        let built = tools.common_cache.get_or(key, || {
            let (folder, generated) = (files::scratch()?, generate(toolkit)?);
            let protocol = cpp_enum::<Command>("Command") + &generated.protocol;
            let texts = generated.files.iter().map(|(name, text)| (*name, &text[..]));
            let texts = COMMON_HEADERS.iter().chain(files).copied().chain(texts);
            for (name, text) in texts.chain([("protocol.h", &protocol[..])]) {
                files::write(&folder.path().join(name), text)?;
            }
            let sources =
                Vec::from_iter(files.iter().map(|it| it.0).filter(|it| it.ends_with(".cpp")));
            let nvcc = |more: &[&str]| {
                let mut nvcc = toolkit.nvcc(folder.path());
                let run =
                    process::run(nvcc.args(&host_flags).args(NVCC_OPTIONS).args(more), TIME_LIMIT)?;
                ensure!(run.status.is_some(), "nvcc did not finish in {} s", TIME_LIMIT.as_secs());
                ensure!(run.succeeded(), "{description} does not compile:\n{}", run.log());
                Ok(())
            };
            let compiled = process::map_on_own_threads(&sources, |source| nvcc(&["-c", source]));
            compiled.into_iter().collect::<Result<()>>()?;
            let objects = Vec::from_iter(sources.iter().map(|it| it.replace(".cpp", ".o")));
            let words = objects.iter().chain(&generated.nvcc_options).map(String::as_str);
            nvcc(&Vec::from_iter(words.chain(["-o", "output"])))?;
            Ok(serde_bytes::ByteBuf::from(std::fs::read(folder.path().join("output"))?))
        })?;
        Ok(built.into_vec())
    }
}

/// A path to `folder` that the dynamic linker's lists can hold, which spaces and colons would split.
pub fn listable_path(folder: &Path) -> Result<PathBuf> {
    if !folder.to_string_lossy().contains([' ', ':', ';']) {
        return Ok(folder.to_owned());
    }
    // It stays open for as long as this process lives.
    let descriptor = std::fs::File::open(folder)?.into_raw_fd().as_raw_fd();
    Ok(format!("/proc/{}/fd/{descriptor}", std::process::id()).into())
}
