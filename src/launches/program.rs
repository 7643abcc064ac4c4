//! Builds a single source with `main` for the stand-in device. The program is not linked with a CUDA
//! runtime, since the stand-in is preloaded when it runs.

use super::ledger::image;
use super::stubs;
use crate::ptx::Arch;
use crate::shrink::case::with_users_paths;
use crate::support::process::{self, Finished};
use crate::support::{cache, files};
use crate::toolchain::answer::{Answer, Obstacle, cannot_tell, fail};
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::toolkit::flags::{self, Flag};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(900);

/// A function that no file defines is then an error only if the program calls it.
const LAZY_LINKING: &str = "-Xlinker=--unresolved-symbols=ignore-all,--export-dynamic,-z,lazy";

#[derive(Clone, Copy)]
pub struct HostProgram<'a> {
    pub file: &'a Path,
    /// The text of `file`, followed by that of any other sources with device code.
    pub text: &'a str,
    /// As `flags::normalised` returns them. Their target and optimisation are overridden.
    pub flags: &'a [String],
    pub arch: Arch,
    pub toolkit: &'a Toolkit,
}

#[derive(Serialize, Deserialize)]
pub struct BuiltProgram {
    #[serde(with = "serde_bytes")]
    pub executable: Vec<u8>,
    /// The hashes of the device code that was compiled from the program's text.
    pub own_code: Vec<blake3::Hash>,
    /// Every file that the build read, with its hash.
    inputs: Vec<(PathBuf, blake3::Hash)>,
}

pub fn build(tools: &Tools, program: &HostProgram) -> Answer<BuiltProgram> {
    let file = std::path::absolute(program.file)?;
    let HostProgram { file: given_path, text, flags, arch, toolkit } = *program;
    let key = cache::key(&("program", toolkit, &file, given_path, text, flags, arch));
    let is_fresh = |built: &BuiltProgram| {
        built.inputs.iter().all(|(path, was)| files::hash(path) == Some(*was))
    };
    if let Some(built) = tools.cache.get(key).filter(is_fresh) {
        return Ok(built);
    }
    let folder = files::scratch()?;
    let build_folder = BuildFolder::new(folder.path(), program, &file)?;
    let own_code = image::in_bytes(&build_folder.compile(text)?).iter().map(|it| it.hash).collect();
    let mut built = BuiltProgram { executable: build_folder.link()?, own_code, inputs: Vec::new() };
    if let Some(inputs) = build_folder.inputs() {
        built.inputs = inputs;
        tools.cache.put(key, &built);
    }
    Ok(built)
}

/// Whether the flag may make the linker read a library that is not one of the system's.
fn may_link_a_file(flag: &Flag) -> bool {
    let value = flag.value.as_deref().unwrap_or_default();
    match &flag.name[..] {
        "-L" | "-Xlinker" => true,
        "-l" => !matches!(value, "m" | "dl" | "rt" | "pthread" | "stdc++" | "gomp"),
        // The host compiler's options for code generation and warnings are known to name no file.
        "-Xcompiler" => value.split([',', ' ']).any(|option| {
            option == "-Wl"
                || !["-f", "-W", "-O", "-m", "-g", "-D", "-pthread"]
                    .iter()
                    .any(|it| option.starts_with(it))
        }),
        name => name.starts_with("-Wl,") || !name.starts_with('-'),
    }
}

/// A temporary folder to build in, and the user's flags with their paths made relative to it.
struct BuildFolder<'a> {
    folder: &'a Path,
    program: &'a HostProgram<'a>,
    flags: Vec<Flag>,
    /// The link to the source's folder. It comes first for `#include "..."`, and last for `#include <...>`.
    own_folder: String,
    /// Other sources, objects and archives to link.
    extra_inputs: Vec<String>,
    /// Each symbolic link in the folder, with the user's path that it points to.
    links: Vec<(PathBuf, PathBuf)>,
}

impl<'a> BuildFolder<'a> {
    fn new(folder: &'a Path, program: &'a HostProgram<'a>, file: &Path) -> Result<Self> {
        let mut links = Vec::new();
        // nvcc hands paths to a shell, so it sees the user's only through plainly named links.
        let mut link_to = |path: &Path| -> Result<String> {
            let extension = path.extension().filter(|_| path.is_file()).unwrap_or_default();
            let name = PathBuf::from(format!("path{}", links.len() + 1)).with_extension(extension);
            std::os::unix::fs::symlink(std::path::absolute(path)?, folder.join(&name))?;
            links.push((name.clone(), std::path::absolute(path)?));
            Ok(name.to_string_lossy().into_owned())
        };
        let own_folder = link_to(&file.with_file_name(""))?;
        let mut kept = Vec::new();
        let (mut extra_inputs, mut extra_includes) =
            (Vec::new(), vec![Flag::new("-I", &own_folder)]);
        for mut flag in flags::parse(&flags::unoptimised(&flags::without_target(program.flags))) {
            match (&flag.name[..], &mut flag.value) {
                // `-dc` also implies `-c`, which would stop nvcc from linking.
                ("-dc", _) => kept.push(Flag { name: "-rdc".into(), value: Some("true".into()) }),
                ("-cudart", _) => {}
                ("-l", Some(library)) if stubs::is_replaced(library) => {}
                ("-I" | "-isystem" | "-L", Some(path)) => {
                    *path = link_to(Path::new(path))?;
                    kept.push(flag);
                }
                (word, None) if !word.starts_with('-') && Path::new(word).is_file() => {
                    extra_inputs.push(link_to(Path::new(word))?);
                    // A source that is compiled through a link would not find the headers beside
                    // it.
                    extra_includes
                        .push(Flag::new("-I", &link_to(&Path::new(word).with_file_name("."))?));
                }
                _ => kept.push(flag),
            }
        }
        kept.append(&mut extra_includes);
        Ok(Self { folder, program, flags: kept, own_folder, extra_inputs, links })
    }

    fn log_of(&self, run: &Finished) -> String {
        with_users_paths(&run.log(), self.program.file, &self.links)
    }

    fn nvcc(&self) -> Command {
        let target = self.program.arch.as_virtual();
        let mut nvcc = self.program.toolkit.nvcc(self.folder);
        nvcc.arg(format!("-Xcompiler=-iquote,{}", self.own_folder));
        nvcc.args(self.flags.iter().map(Flag::word));
        // The device link, which generates a function that the host code calls, needs machine code.
        if flags::is_relocatable(self.program.flags) {
            nvcc.arg(self.program.arch.flag());
        } else {
            nvcc.arg(format!("-gencode=arch={target},code={target}"));
        }
        nvcc
    }

    /// Returns the object file.
    fn compile(&self, text: &str) -> Answer<Vec<u8>> {
        let name = self.program.file.to_string_lossy();
        std::fs::write(self.folder.join("unit.cu"), format!("#line 1 {name:?}\n{text}"))?;
        let mut nvcc = self.nvcc();
        // nvcc can preprocess for the host and for the device in parallel.
        let names_threads = self.flags.iter().any(|flag| flag.name == "-t");
        nvcc.args((process::has_spare_threads() && !names_threads).then_some("--threads=2"));
        let compiled = run(nvcc.args(["-w", "-Xcompiler=-g1", "-MD", "-c", "unit.cu"]))?;
        if !compiled.succeeded() {
            let (advice, log) = (format!("{name} does not compile:"), self.log_of(&compiled));
            return cannot_tell(Obstacle::DoesNotCompile { advice, log });
        }
        Ok(std::fs::read(self.folder.join("unit.o"))?)
    }

    fn link(&self) -> Answer<Vec<u8>> {
        let mut nvcc = self.nvcc();
        nvcc.args([
            "-cudart=none",
            "-cudadevrt=none",
            "--no-device-link",
            "-Xcompiler=-g1",
            LAZY_LINKING,
        ]);
        // The toolkit's other libraries, such as NVRTC, are in no system folder.
        for folder in self.program.toolkit.library_folders() {
            nvcc.arg(format!("-L{}", folder.display()))
                .arg(format!("-Xlinker=-rpath={}", folder.display()));
        }
        nvcc.args(["-ldl", "-lpthread", "-o", "program", "unit.o"]).args(&self.extra_inputs);
        // nvcc makes no device link of its own accord when it links no runtime.
        if flags::is_relocatable(self.program.flags) {
            let objects =
                self.extra_inputs.iter().filter(|it| it.ends_with(".o") || it.ends_with(".a"));
            let folders = self.program.toolkit.library_folders();
            let mut linker = self.nvcc();
            linker.args(folders.iter().map(|it| format!("-L{}", it.display())));
            self.run_linker(linker.args(["-dlink", "-o", "device.o", "unit.o"]).args(objects))?;
            nvcc.args(["device.o", "-lcudadevrt"]);
        }
        self.run_linker(&mut nvcc)?;
        Ok(std::fs::read(self.folder.join("program"))?)
    }

    fn run_linker(&self, nvcc: &mut Command) -> Answer {
        let linked = run(nvcc)?;
        if !linked.succeeded() {
            fail!("{} does not link:\n{}", self.program.file.display(), self.log_of(&linked));
        }
        Ok(())
    }

    /// The files that the build read. `None` if some may be unknown, so that it must not be cached.
    fn inputs(&self) -> Option<Vec<(PathBuf, blake3::Hash)>> {
        if !self.extra_inputs.is_empty() || self.flags.iter().any(may_link_a_file) {
            return None;
        }
        let rule = std::fs::read_to_string(self.folder.join("unit.d")).ok()?;
        let paths = shlex::split(rule.split_once(':')?.1)?.into_iter();
        // The dependency file names the main source twice: as nvcc got it, and as its `#line` has
        // it.
        let own = [Path::new("unit.cu"), self.program.file];
        let paths = paths.filter(|path| !path.is_empty() && !own.contains(&Path::new(path)));
        paths
            .map(|path| {
                let path = self.folder.join(path).canonicalize().ok()?;
                files::hash(&path).map(|hash| (path, hash))
            })
            .collect()
    }
}

fn run(nvcc: &mut Command) -> Result<Finished> {
    let finished = process::run(nvcc, TIME_LIMIT)?;
    ensure!(finished.status.is_some(), "nvcc did not finish in {} s", TIME_LIMIT.as_secs());
    Ok(finished)
}
