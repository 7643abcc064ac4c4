//! Enters in the ledger what a command's processes build with NVRTC, nvJitLink or ptxas, as they do so.

use super::callers::ProcessInfo;
use super::channel::{Channel, Text};
use super::embedded::{self, EmbeddedLibrary, Generated, embed};
use super::ledger::assembly::{Links, PtxasRun};
use super::ledger::image;
use super::ledger::nvrtc::NvrtcProgram;
use super::ledger::overlay::prepend_paths;
use super::python;
use super::server::{self, Listener, Reply, RequestHandler, cpp_enum};
use crate::support::files;
use crate::support::sync::lock;
use crate::toolchain::toolkit::{Toolkit, flags};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use serde::Deserialize;
use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

const HOOK: EmbeddedLibrary = EmbeddedLibrary {
    description: "the hook for compilers",
    files: embed!("launches": "compilers.cpp"),
    generate: |_| {
        Ok(Generated { protocol: cpp_enum::<Request>("Request"), ..Generated::default() })
    },
};

/// Fields are in the order in which `kernels/launches/compilers.cpp` sends them. Most are addresses.
#[derive(Deserialize, strum::VariantNames)]
enum Request {
    ProgramCreated {
        program: u64,
        text: u64,
        name: u64,
        count: u64,
        headers: u64,
        names: u64,
    },
    ProgramCompiled {
        program: u64,
        count: u64,
        options: u64,
    },
    /// `code` is a cubin or PTX. `ptx` may be null.
    ProgramOutput {
        program: u64,
        code: u64,
        ptx: u64,
    },
    /// `second` is the link that the hook makes for its PTX, or 0. It is the reply to the next three.
    LinkCreated {
        link: u64,
        second: u64,
    },
    LinkData {
        link: u64,
        data: u64,
        size: u64,
    },
    LinkFile {
        link: u64,
        path: Text,
    },
    TakeSecondLink {
        link: u64,
    },
    /// `ptx` is from the second link, or null.
    LinkOutput {
        link: u64,
        cubin: u64,
        ptx: u64,
    },
    /// The process is ptxas, began at this time, and is about to exit.
    Assembled {
        seconds: u64,
        nanoseconds: u32,
    },
}

pub struct CompilerWatcher {
    listener: Listener,
    /// Holds the hook, and the folder of Python packages' versions.
    folder: TempDir,
    processes: Mutex<HashMap<i32, Arc<Mutex<Compilations>>>>,
}

/// One process's programs and links, by their handles.
#[derive(Default)]
struct Compilations {
    programs: HashMap<u64, NvrtcProgram>,
    links: Links,
    second_links: HashMap<u64, u64>,
}

struct Connection<'a> {
    channel: Channel,
    process: ProcessInfo,
    watcher: &'a CompilerWatcher,
}

impl CompilerWatcher {
    pub fn new() -> Result<Self> {
        let folder = files::scratch()?;
        std::fs::create_dir(folder.path().join("versions"))?;
        Ok(Self { listener: Listener::new()?, folder, processes: Mutex::default() })
    }

    /// Has `command` and its children load the hook.
    pub fn install(&self, tools: &Tools, toolkit: &Toolkit, command: &mut Command) -> Result<()> {
        let (folder, hook) =
            (self.folder.path(), HOOK.build(tools, toolkit, &flags::with_environment(&[])?)?);
        files::write(&folder.join("compilers.so"), hook)?;
        command.env("REDUCE_COMPILERS_SOCKET", &self.listener.name);
        python::install(command, &folder.join("versions"))?;
        // With an auditor, glibc sizes static TLS before it has seen the program's libraries. rustc
        // and jemalloc then fail to load.
        prepend_paths(command, "GLIBC_TUNABLES", ["glibc.rtld.optional_static_tls=65536".into()])?;
        prepend_paths(command, "LD_AUDIT", [embedded::listable_path(folder)?.join("compilers.so")])
    }

    pub fn watch_during<T>(&self, work: impl FnOnce() -> T) -> T {
        let serve = |channel, id| {
            let process = ProcessInfo::read(id, false);
            // The hook closes its connection after each call. Code that is not entered is later named as such.
            if let Err(error) = server::serve(&mut Connection { channel, process, watcher: self })
                && error.downcast_ref::<super::error::RecordingError>().is_none()
            {
                tracing::debug!("a compile is not in the ledger: {error:#}");
            }
        };
        self.listener.serve_during(serve, work)
    }

    pub(super) fn packages(&self) -> Vec<(String, String)> {
        python::packages(&self.folder.path().join("versions"))
    }
}

fn strings(channel: &mut Channel, array: u64, count: u64) -> Result<Vec<String>> {
    let addresses = channel.read_words(array, count)?;
    addresses.into_iter().map(|address| channel.read_c_string(address)).collect()
}

impl RequestHandler for Connection<'_> {
    type Request = Request;

    fn channel(&mut self) -> &mut Channel {
        &mut self.channel
    }

    fn handle(&mut self, request: Request) -> Result<Option<Reply>> {
        let Self { channel, process, watcher } = self;
        let own = lock(&watcher.processes).entry(process.id).or_default().clone();
        let Compilations { programs, links, second_links } = &mut *lock(&own);
        let (folder, mut second) = (process.resolve(Path::new("")), None);
        match request {
            Request::ProgramCreated { program, text, name, count, headers, names } => {
                let (names, texts) =
                    (strings(channel, names, count)?, strings(channel, headers, count)?);
                let (name, text) = (channel.read_c_string(name)?, channel.read_c_string(text)?);
                let headers = names.into_iter().zip(texts).collect();
                programs.insert(program, NvrtcProgram { name, text, headers, options: Vec::new() });
            }
            Request::ProgramCompiled { program, count, options } => {
                programs.entry(program).or_default().options = strings(channel, options, count)?;
            }
            Request::ProgramOutput { program, code, ptx } => {
                let (images, ptx) = (image::load(channel, code)?, channel.read_c_string(ptx)?);
                if let (Some(program), [image]) = (programs.get(&program), &images[..]) {
                    program.enter(image.hash, &ptx, &folder)?;
                }
            }
            Request::LinkCreated { link, second } => {
                links.forget(link);
                second_links.insert(link, second);
            }
            Request::LinkData { link, data, size } => {
                links.add(link, &channel.read(data, size)?);
                second = second_links.get(&link).copied();
            }
            Request::LinkFile { link, path } => {
                links.add(link, &std::fs::read(folder.join(path.as_path()))?);
                second = second_links.get(&link).copied();
            }
            Request::TakeSecondLink { link } => second = second_links.remove(&link),
            Request::LinkOutput { link, cubin, ptx } => {
                let ptx = Some(channel.read_c_string(ptx)?).filter(|it| !it.is_empty());
                if let [image] = &image::load(channel, cubin)?[..] {
                    links.enter(link, image, ptx, &watcher.packages())?;
                }
            }
            Request::Assembled { seconds, nanoseconds } => {
                let began = SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds);
                let (program, arguments) = (process.executable.clone(), process.arguments.clone());
                PtxasRun { program, arguments, folder, began }.enter(&watcher.packages())?;
            }
        }
        Ok(Some(Reply::value(second.unwrap_or(0))))
    }
}
