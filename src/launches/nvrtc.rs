//! Records what a command's processes build with NVRTC, so that a kernel can be traced to its source.

use super::channel::Channel;
use super::embedded::{self, EmbeddedLibrary, Generated, embed};
use super::ledger::image::CodeImage;
use super::ledger::overlay::prepend_paths;
use super::server::{self, Listener, Reply, RequestHandler};
use crate::support::files;
use crate::support::sync;
use crate::toolchain::toolkit::{Toolkit, flags};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use regex::bytes::Regex;
use serde::Deserialize;
use std::collections::HashMap;
use std::path::{Component, Path};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

const HOOK: EmbeddedLibrary = EmbeddedLibrary {
    description: "the hook for NVRTC",
    files: embed!("launches": "nvrtc.cpp"),
    generate: |_| Ok(Generated::default()),
};

/// The calls that the hook reports, in the order of `kNames` in `kernels/launches/nvrtc.cpp`.
#[derive(Deserialize)]
pub enum NvrtcRequest {
    Created(NvrtcCreation),
    Compiled { program: NvrtcHandle, count: u64, options: u64 },
    CubinSize { program: NvrtcHandle, size: u64 },
    Cubin { program: NvrtcHandle, cubin: u64 },
    Ptx { program: NvrtcHandle, ptx: u64 },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub struct NvrtcHandle {
    process: u64,
    handle: u64,
}

/// The process, and then the arguments of `nvrtcCreateProgram`.
#[derive(Deserialize)]
pub struct NvrtcCreation {
    process: u64,
    out: u64,
    text: u64,
    name: u64,
    header_count: u64,
    headers: u64,
    header_names: u64,
}

pub struct NvrtcWatcher {
    listener: Listener,
    programs: Mutex<NvrtcPrograms>,
}

struct Connection<'a>(Channel, &'a NvrtcWatcher);

impl NvrtcWatcher {
    pub fn new() -> Result<Self> {
        Ok(Self { listener: Listener::new()?, programs: Mutex::default() })
    }

    /// Puts the hook in `folder`, and has `command` and its children load it.
    pub fn install(
        &self,
        tools: &Tools,
        toolkit: &Toolkit,
        folder: &Path,
        command: &mut Command,
    ) -> Result<()> {
        files::write(
            &folder.join("nvrtc.so"),
            HOOK.build(tools, toolkit, &flags::with_environment(&[])?)?,
        )?;
        command.env("REDUCE_NVRTC_SOCKET", &self.listener.name);
        // With an auditor, glibc sizes static TLS before it has seen the program's libraries. rustc
        // and jemalloc then fail to load.
        prepend_paths(command, "GLIBC_TUNABLES", ["glibc.rtld.optional_static_tls=65536".into()])?;
        prepend_paths(command, "LD_AUDIT", [embedded::listable_path(folder)?.join("nvrtc.so")])
    }

    pub fn watch_during<T>(&self, work: impl FnOnce() -> T) -> T {
        // The hook closes its connection after each call, which is the only error to expect.
        self.listener
            .serve_during(|channel, _| drop(server::serve(&mut Connection(channel, self))), work)
    }

    pub fn programs(&self) -> MutexGuard<'_, NvrtcPrograms> {
        sync::lock(&self.programs)
    }
}

impl RequestHandler for Connection<'_> {
    type Request = NvrtcRequest;

    fn channel(&mut self) -> &mut Channel {
        &mut self.0
    }

    fn handle(&mut self, request: NvrtcRequest) -> Result<Option<Reply>> {
        let (channel, mut programs) = (&mut self.0, self.1.programs());
        match request {
            NvrtcRequest::Created(call) => programs.created(channel, call),
            NvrtcRequest::Compiled { program, count, options } => {
                programs.compiled(channel, program, count, options)
            }
            NvrtcRequest::CubinSize { program, size } => {
                programs.gave_cubin_size(channel, program, size)
            }
            NvrtcRequest::Cubin { program, cubin } => programs.gave_cubin(channel, program, cubin),
            NvrtcRequest::Ptx { program, ptx } => programs.gave_ptx(channel, program, ptx),
        }?;
        Ok(Some(Reply::OK))
    }
}

/// Options that only NVRTC has, and that change nothing that nvcc needs to be told.
const NVRTC_ONLY: [&str; 12] = [
    "default-device",
    "device-as-default-execution-space",
    "device-int128",
    "device-float128",
    "builtin-",
    "minimal",
    "no-cache",
    "no-source-include",
    "pch",
    "create-pch",
    "use-pch",
    "instantiate-templates-in-pch",
];

#[derive(Clone, Default)]
pub struct NvrtcProgram {
    pub name: String,
    pub text: String,
    /// Names and texts.
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
    cubin_size: u64,
}

#[derive(Default)]
pub struct NvrtcPrograms {
    all: Vec<NvrtcProgram>,
    open: HashMap<NvrtcHandle, usize>,
    /// Cubins and PTX, each with the index of its program.
    outputs: Vec<(Vec<u8>, usize)>,
}

fn strings(channel: &mut Channel, array: u64, count: u64) -> Result<Vec<String>> {
    // The count is a C `int`, and the rest of its register is undefined.
    let addresses = channel.read_words(array, (count as i32).max(0) as u64)?;
    addresses.into_iter().map(|address| channel.read_c_string(address)).collect()
}

impl NvrtcPrograms {
    fn created(&mut self, channel: &mut Channel, call: NvrtcCreation) -> Result<()> {
        let NvrtcCreation { process, out, text, name, header_count: count, headers, header_names } =
            call;
        let names = strings(channel, header_names, count)?;
        let program = NvrtcProgram {
            name: channel.read_c_string(name)?,
            text: channel.read_c_string(text)?,
            headers: names.into_iter().zip(strings(channel, headers, count)?).collect(),
            ..NvrtcProgram::default()
        };
        let handle = channel.read_words(out, 1)?[0];
        self.open.insert(NvrtcHandle { process, handle }, self.all.len());
        self.all.push(program);
        Ok(())
    }

    fn compiled(
        &mut self,
        channel: &mut Channel,
        handle: NvrtcHandle,
        count: u64,
        options: u64,
    ) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.all[index].options = strings(channel, options, count)?;
        }
        Ok(())
    }

    fn gave_cubin_size(
        &mut self,
        channel: &mut Channel,
        handle: NvrtcHandle,
        size: u64,
    ) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.all[index].cubin_size = channel.read_words(size, 1)?[0];
        }
        Ok(())
    }

    fn gave_cubin(&mut self, channel: &mut Channel, handle: NvrtcHandle, cubin: u64) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.outputs.push((channel.read(cubin, self.all[index].cubin_size)?, index));
        }
        Ok(())
    }

    fn gave_ptx(&mut self, channel: &mut Channel, handle: NvrtcHandle, ptx: u64) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.outputs.push((channel.read_c_string(ptx)?.into_bytes(), index));
        }
        Ok(())
    }

    /// The latest program whose cubin or PTX has this hash.
    pub fn maker_of(&self, code: blake3::Hash) -> Option<&NvrtcProgram> {
        let (_, index) =
            self.outputs.iter().rfind(|(output, _)| CodeImage::new(output).hash == code)?;
        Some(&self.all[*index])
    }

    /// The latest program that defines this kernel, and its index.
    pub fn defining(&self, symbol: &str) -> Option<(usize, &NvrtcProgram)> {
        let symbol = regex::escape(symbol);
        let definition = Regex::new(&format!(r"\.text\.{symbol}\x00|\.entry {symbol}\(")).ok()?;
        let (_, index) = self.outputs.iter().rfind(|(output, _)| definition.is_match(output))?;
        Some((*index, &self.all[*index]))
    }
}

impl NvrtcProgram {
    /// Its own name, where that is a plain one.
    pub fn file_name(&self) -> String {
        let stem = Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy();
        let is_plain = stem.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let stem = if is_plain && (1..32).contains(&stem.len()) { &stem } else { "kernel" };
        format!("{stem}.cu")
    }

    /// Writes the source to `folder`, and its headers to `folder/include`. A header whose name leads
    /// out of that folder is left out.
    pub fn save(&self, folder: &Path) -> Result<()> {
        for (name, text) in self.headers_to_save() {
            files::write(&folder.join("include").join(name), text)?;
        }
        files::write(&folder.join(self.file_name()), &self.text)
    }

    fn headers_to_save(&self) -> impl Iterator<Item = &(String, String)> {
        self.headers.iter().filter(|(name, _)| {
            let mut parts = Path::new(name).components();
            !name.is_empty()
                && parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        })
    }

    pub fn nvcc_flags(&self) -> Vec<String> {
        let is_for_nvcc = |option: &&String| {
            let name = option.trim_start_matches('-');
            !NVRTC_ONLY.iter().any(|own| name.starts_with(own))
        };
        // NVRTC takes an option and its value in one string, with a space between.
        let words = self.options.iter().filter(is_for_nvcc).flat_map(|option| {
            let is_spaced = option.split_once(' ').is_some_and(|(name, _)| {
                !name.contains(['=', '/']) && (name.len() == 2 || !name.starts_with("-D"))
            });
            option.splitn(1 + usize::from(is_spaced), ' ').map(String::from)
        });
        let mut parsed = flags::parse(&words.collect::<Vec<_>>());
        // The folders are those of one machine, and most kernels need none of them.
        let includes = self.text.contains("include") || parsed.iter().any(|f| f.name == "-include");
        parsed.retain(|flag| includes || flag.name != "-I");
        parsed.iter().map(flags::Flag::word).collect()
    }
}
