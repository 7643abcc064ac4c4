//! Builds a program with nvcc, and links it against the stand-in for the CUDA runtime.

use super::HostProgram;
use crate::shrink::case::with_users_paths;
use crate::support::process::{self, Finished};
use crate::support::{cache, files};
use crate::toolchain::answer::{Answer, Obstacle, cannot_tell, fail};
use crate::toolchain::toolkit::environment;
use crate::toolchain::toolkit::flags::{self, Flag};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(900);

const STAND_IN: [(&str, &str); 12] = [
    ("descriptors.h", include_str!("../../../kernels/recorder/descriptors.h")),
    ("driver.h", include_str!("../../../kernels/recorder/driver.h")),
    ("textures.h", include_str!("../../../kernels/recorder/textures.h")),
    ("work.h", include_str!("../../../kernels/recorder/work.h")),
    ("runtime.cpp", include_str!("../../../kernels/recorder/runtime.cpp")),
    ("channel.h", include_str!("../../../kernels/recorder/channel.h")),
    ("device.h", include_str!("../../../kernels/recorder/device.h")),
    ("errors.h", include_str!("../../../kernels/recorder/errors.h")),
    ("launch.h", include_str!("../../../kernels/recorder/launch.h")),
    ("memory.h", include_str!("../../../kernels/recorder/memory.h")),
    ("requests.h", include_str!("../../../kernels/recorder/requests.h")),
    ("streams.h", include_str!("../../../kernels/recorder/streams.h")),
];

/// The C library's functions that `kernels/recorder/requests.h` replaces.
const WRAPPED: [&str; 7] =
    ["dlopen", "execle", "execve", "execvpe", "fexecve", "posix_spawn", "posix_spawnp"];

/// NVIDIA's libraries, and the functions in them. All would want a real GPU.
static NVIDIA_LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^(cu(da|blas|fft|rand|sparse|solver|dnn|tensor|file|pti|libos)|npp|nccl|nv)")
        .unwrap()
});
static NVIDIA_FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(__)?(cu(da|blas|fft|rand|sparse|solver|dnn|tensor|pti)?[A-Z]|npp|nccl|nv)\w*$")
        .unwrap()
});

#[derive(Serialize, Deserialize)]
pub struct Built {
    #[serde(with = "serde_bytes")]
    pub executable: Vec<u8>,
    /// Unoptimised.
    pub ptx: String,
    /// Every file that went in, and its hash.
    inputs: Vec<(PathBuf, blake3::Hash)>,
}

pub fn build(tools: &Tools, program: &HostProgram) -> Answer<Built> {
    let file = std::path::absolute(program.file)?;
    let HostProgram { file: spelling, text, flags, arch, toolkit, .. } = *program;
    let key = cache::key(&("program", toolkit, &file, spelling, text, flags, arch));
    let is_fresh = |built: &Built| built.inputs.iter().all(|(path, was)| hash(path) == Some(*was));
    if let Some(built) = tools.cache.get(key).filter(is_fresh) {
        return Ok(built);
    }
    let folder = files::scratch()?;
    let workshop = Workshop::new(folder.path(), program, &file)?;
    let (compiled, stand_in) =
        rayon::join(|| workshop.compile(text), || workshop.compile_stand_in(tools));
    compiled?;
    stand_in?;
    let ptx = String::from_utf8_lossy(&std::fs::read(workshop.folder.join("unit.ptx"))?).into();
    let executable = workshop.link()?;
    let Some(inputs) = workshop.inputs() else {
        return Ok(Built { executable, ptx, inputs: Vec::new() });
    };
    let built = Built { executable, ptx, inputs };
    tools.cache.put(key, &built);
    Ok(built)
}

/// Whether a symbol may be a variable, for which no stub can stand. A C name does not say.
fn is_data(symbol: &str) -> bool {
    symbol.starts_with("_Z") && crate::ptx::names::parameter_types(symbol).is_none()
}

/// Whether it may bring in a library that is not the system's own.
fn may_link_a_file(flag: &Flag) -> bool {
    let value = flag.value.as_deref().unwrap_or_default();
    match &flag.name[..] {
        "-L" | "-Xlinker" => true,
        "-l" => !matches!(value, "m" | "dl" | "rt" | "pthread" | "stdc++" | "gomp"),
        // Of the host compiler's options, those for code and warnings are known to name no file.
        "-Xcompiler" => value.split([',', ' ']).any(|option| {
            option == "-Wl"
                || !["-f", "-W", "-O", "-m", "-g", "-D", "-pthread"]
                    .iter()
                    .any(|it| option.starts_with(it))
        }),
        name => name.starts_with("-Wl,") || !name.starts_with('-'),
    }
}

fn hash(path: &Path) -> Option<blake3::Hash> {
    Some(blake3::hash(&std::fs::read(path).ok()?))
}

/// A temporary folder, and the user's flags as they read from inside it.
struct Workshop<'a> {
    folder: &'a Path,
    program: &'a HostProgram<'a>,
    flags: Vec<Flag>,
    /// Further sources, objects and archives, for the link.
    companions: Vec<String>,
    /// Each with the user's path that it stands for.
    links: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Workshop<'a> {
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
        let beside = Flag { name: "-I".into(), value: Some(link_to(&file.with_file_name(""))?) };
        let (mut kept, mut companions, mut beside_companions) =
            (vec![beside], Vec::new(), Vec::new());
        for mut flag in flags::parse(&flags::unoptimised(&flags::without_target(program.flags))) {
            match (&flag.name[..], &mut flag.value) {
                // The long form leaves the link to a later command.
                ("-dc", _) => kept.push(Flag { name: "-rdc".into(), value: Some("true".into()) }),
                ("-cudart", _) => {}
                ("-l", Some(library)) if NVIDIA_LIBRARY.is_match(library) => {}
                ("-I" | "-isystem" | "-L", Some(path)) => {
                    *path = link_to(Path::new(path))?;
                    kept.push(flag);
                }
                (word, None) if !word.starts_with('-') && Path::new(word).is_file() => {
                    companions.push(link_to(Path::new(word))?);
                    // Through its link, it would not find the headers beside it.
                    beside_companions
                        .push(Flag::new("-I", &link_to(&Path::new(word).with_file_name("."))?));
                }
                _ => kept.push(flag),
            }
        }
        kept.append(&mut beside_companions);
        Ok(Self { folder, program, flags: kept, companions, links })
    }

    fn log_of(&self, run: &Finished) -> String {
        with_users_paths(&run.log(), self.program.file, &self.links)
    }

    fn nvcc(&self) -> Command {
        let target = self.program.arch.as_virtual();
        let mut nvcc = self.program.toolkit.nvcc(self.folder);
        nvcc.args(self.flags.iter().map(Flag::word));
        nvcc.arg(format!("-gencode=arch={target},code={target}"));
        nvcc
    }

    fn compile(&self, text: &str) -> Answer {
        let name = self.program.file.to_string_lossy();
        std::fs::write(self.folder.join("unit.cu"), format!("#line 1 {name:?}\n{text}"))?;
        let mut nvcc = self.nvcc();
        // It can preprocess for the host and for the device at once.
        let names_threads = self.flags.iter().any(|flag| flag.name == "-t");
        nvcc.args((process::has_spare_threads() && !names_threads).then_some("--threads=2"));
        let compiled = run(nvcc.args(["-w", "-Xcompiler=-g1", "--keep", "-MD", "-c", "unit.cu"]))?;
        if !compiled.succeeded() {
            let (advice, log) = (format!("{name} does not compile:"), self.log_of(&compiled));
            return cannot_tell(Obstacle::Unbuilt { advice, log });
        }
        Ok(())
    }

    fn compile_stand_in(&self, tools: &Tools) -> Result<()> {
        let host = flags::for_our_host_code(self.program.flags);
        let (toolkit, object) = (self.program.toolkit, self.folder.join("runtime.o"));
        let question =
            cache::key(&("stand-in", toolkit, &host, environment::host_compiler_stamp(&host)));
        let bytes = tools.common_cache.get_or(question, || {
            for (name, text) in STAND_IN {
                files::write(&self.folder.join("stand-in").join(name), text)?;
            }
            let mut nvcc = toolkit.nvcc(self.folder);
            let compiled = run(nvcc.args(&host).args(["-w", "-c", "stand-in/runtime.cpp"]))?;
            let log = compiled.log();
            ensure!(compiled.succeeded(), "the stand-in runtime does not compile:\n{log}");
            Ok(std::fs::read(&object)?)
        })?;
        Ok(std::fs::write(object, bytes)?)
    }

    /// A function that the stand-in lacks is refused only when the program calls it.
    fn link(&self) -> Answer<Vec<u8>> {
        let attempt = |more: &[String]| {
            let mut nvcc = self.nvcc();
            nvcc.args(["-cudart=none", "-cudadevrt=none", "--no-device-link", "-o", "program"]);
            nvcc.args(WRAPPED.map(|name| format!("-Xlinker=--wrap={name}")));
            nvcc.args(["-Xlinker=--no-demangle", "-ldl", "-lpthread"]);
            run(nvcc.args(["unit.o", "runtime.o"]).args(&self.companions).args(more))
        };
        let mut linked = attempt(&[])?;
        if !linked.succeeded() {
            linked = attempt(&self.define_missing(&linked.log())?)?;
        }
        let name = self.program.file.display();
        if !linked.succeeded() {
            fail!("{name} does not link:\n{}", self.log_of(&linked));
        }
        Ok(std::fs::read(self.folder.join("program"))?)
    }

    /// The arguments that supply what the linker's `log` asks for.
    fn define_missing(&self, log: &str) -> Answer<Vec<String>> {
        static MISSING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"undefined (?:reference to .|symbol: )([\w$]+)").unwrap());
        let missing: BTreeSet<_> =
            MISSING.captures_iter(log).map(|c| c.extract::<1>().1[0]).collect();
        if missing.contains("main") {
            fail!("{} has no `main`", self.program.file.display());
        }
        let mut arguments = vec!["missing.cpp".to_owned()];
        let mut source = String::from("extern \"C\" void reduce_uncovered(const char*);\n");
        for symbol in missing {
            // With a default stream for each thread, calls go to variants under other names.
            let plain = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
            let spellings = [format!(" {plain}("), format!("NO_EFFECT({plain})")];
            let defines = |text: &str| spellings.iter().any(|spelling| text.contains(spelling));
            if symbol.starts_with("__cudaRegisterLinkedBinary") {
                // Relocatable code waits for the device link to call it back.
                writeln!(
                    source,
                    "extern \"C\" void {symbol}(void (*back)(void**)) {{ back(0); }}"
                )?;
            } else if !NVIDIA_FUNCTION.is_match(symbol) {
                let name = crate::ptx::names::readable(symbol);
                let lacking = format!(
                    "`{name}`, which another file defines; name that file or its library after `--`"
                );
                if is_data(symbol) {
                    return cannot_tell(Obstacle::NotCovered(lacking));
                }
                writeln!(
                    source,
                    "extern \"C\" void {symbol}() {{ reduce_uncovered({lacking:?}); }}"
                )?;
            } else if plain != symbol && STAND_IN.iter().any(|(_, text)| defines(text)) {
                arguments.push(format!("-Xlinker=--defsym={symbol}={plain}"));
            } else {
                writeln!(
                    source,
                    "extern \"C\" void {symbol}() {{ reduce_uncovered({plain:?}); }}"
                )?;
            }
        }
        std::fs::write(self.folder.join("missing.cpp"), source)?;
        Ok(arguments)
    }

    /// `None` if they cannot all be told, so that the build must not be cached.
    fn inputs(&self) -> Option<Vec<(PathBuf, blake3::Hash)>> {
        if !self.companions.is_empty() || self.flags.iter().any(may_link_a_file) {
            return None;
        }
        let rule = std::fs::read_to_string(self.folder.join("unit.d")).ok()?;
        let paths = shlex::split(rule.split_once(':')?.1)?.into_iter();
        // The rule names the program's own text twice: as nvcc got it, and as its `#line` has it.
        let own = [Path::new("unit.cu"), self.program.file];
        let paths = paths.filter(|path| !path.is_empty() && !own.contains(&Path::new(path)));
        paths
            .map(|path| {
                let path = self.folder.join(path).canonicalize().ok()?;
                hash(&path).map(|hash| (path, hash))
            })
            .collect()
    }
}

fn run(nvcc: &mut Command) -> Result<Finished> {
    let finished = process::run(nvcc, LIMIT)?;
    ensure!(finished.status.is_some(), "nvcc did not finish in {} s", LIMIT.as_secs());
    Ok(finished)
}
