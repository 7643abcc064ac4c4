//! Builds a program with nvcc, and links it against the stand-in for the CUDA runtime.

use super::program::HostProgram;
use crate::launches::embedded::{EmbeddedBuild, embed};
use crate::shrink::case::with_users_paths;
use crate::support::process::{self, Finished};
use crate::support::{cache, files};
use crate::toolchain::answer::{Answer, Obstacle, cannot_tell, fail};
use crate::toolchain::toolkit::flags::{self, Flag};
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use object::{Object, ObjectSymbol};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(900);

const STAND_IN: EmbeddedBuild = EmbeddedBuild {
    description: "the stand-in runtime",
    files: embed!(
        "recorder": "device.h", "driver.h", "errors.h", "launch.h", "memory.h", "ordering.h",
        "requests.h", "runtime.cpp", "streams.h", "textures.h",
    ),
    main_file: "runtime.cpp",
    nvcc_options: &["-w", "-c"],
};

/// The C library's functions that `kernels/recorder/requests.h` replaces.
const WRAPPED: [&str; 7] =
    ["dlopen", "execle", "execve", "execvpe", "fexecve", "posix_spawn", "posix_spawnp"];

/// The names of NVIDIA's libraries and of their functions, all of which need a real GPU.
static NVIDIA_LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^(cu(da|blas|fft|rand|sparse|solver|dnn|tensor|file|pti|libos)|npp|nccl|nv)")
        .unwrap()
});
static NVIDIA_FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(__)?(cu(da|blas|fft|rand|sparse|solver|dnn|tensor|pti)?[A-Z]|npp|nccl|nv)\w*$")
        .unwrap()
});

#[derive(Serialize, Deserialize)]
pub struct BuiltProgram {
    #[serde(with = "serde_bytes")]
    pub executable: Vec<u8>,
    /// The PTX of the unoptimised build.
    pub ptx: String,
    /// Every file that the build read, with its hash.
    inputs: Vec<(PathBuf, blake3::Hash)>,
}

pub fn build(tools: &Tools, program: &HostProgram) -> Answer<BuiltProgram> {
    let file = std::path::absolute(program.file)?;
    let HostProgram { file: given_path, text, flags, arch, toolkit, .. } = *program;
    let key = cache::key(&("program", toolkit, &file, given_path, text, flags, arch));
    let is_fresh =
        |built: &BuiltProgram| built.inputs.iter().all(|(path, was)| hash(path) == Some(*was));
    if let Some(built) = tools.cache.get(key).filter(is_fresh) {
        return Ok(built);
    }
    let folder = files::scratch()?;
    let build_folder = BuildFolder::new(folder.path(), program, &file)?;
    let (compiled, stand_in) =
        rayon::join(|| build_folder.compile(text), || STAND_IN.build(tools, toolkit, flags));
    compiled?;
    let stand_in = stand_in?;
    let ptx = String::from_utf8_lossy(&std::fs::read(build_folder.folder.join("unit.ptx"))?).into();
    let executable = build_folder.link(&stand_in)?;
    let Some(inputs) = build_folder.inputs() else {
        return Ok(BuiltProgram { executable, ptx, inputs: Vec::new() });
    };
    let built = BuiltProgram { executable, ptx, inputs };
    tools.cache.put(key, &built);
    Ok(built)
}

/// Whether a symbol is a variable, which no stub function can replace. Only a C++ name shows that.
fn may_be_a_variable(symbol: &str) -> bool {
    symbol.starts_with("_Z") && crate::ptx::names::parameter_types(symbol).is_none()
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

fn hash(path: &Path) -> Option<blake3::Hash> {
    Some(blake3::hash(&std::fs::read(path).ok()?))
}

/// A temporary folder to build in, and the user's flags with their paths made relative to it.
struct BuildFolder<'a> {
    folder: &'a Path,
    program: &'a HostProgram<'a>,
    flags: Vec<Flag>,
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
        let own_folder =
            Flag { name: "-I".into(), value: Some(link_to(&file.with_file_name(""))?) };
        let (mut kept, mut extra_inputs, mut extra_includes) =
            (vec![own_folder], Vec::new(), Vec::new());
        for mut flag in flags::parse(&flags::unoptimised(&flags::without_target(program.flags))) {
            match (&flag.name[..], &mut flag.value) {
                // `-dc` also implies `-c`, which would stop nvcc from linking.
                ("-dc", _) => kept.push(Flag { name: "-rdc".into(), value: Some("true".into()) }),
                ("-cudart", _) => {}
                ("-l", Some(library)) if NVIDIA_LIBRARY.is_match(library) => {}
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
        Ok(Self { folder, program, flags: kept, extra_inputs, links })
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
        // nvcc can preprocess for the host and for the device in parallel.
        let names_threads = self.flags.iter().any(|flag| flag.name == "-t");
        nvcc.args((process::has_spare_threads() && !names_threads).then_some("--threads=2"));
        let compiled = run(nvcc.args(["-w", "-Xcompiler=-g1", "--keep", "-MD", "-c", "unit.cu"]))?;
        if !compiled.succeeded() {
            let (advice, log) = (format!("{name} does not compile:"), self.log_of(&compiled));
            return cannot_tell(Obstacle::DoesNotCompile { advice, log });
        }
        Ok(())
    }

    /// Links the program with the object file `stand_in`. A function that the stand-in lacks gets a
    /// stub, so it stops the recording only if the program calls it.
    fn link(&self, stand_in: &[u8]) -> Answer<Vec<u8>> {
        std::fs::write(self.folder.join("runtime.o"), stand_in)?;
        let attempt = |more: &[String]| {
            let mut nvcc = self.nvcc();
            nvcc.args(["-cudart=none", "-cudadevrt=none", "--no-device-link", "-o", "program"]);
            nvcc.args(WRAPPED.map(|name| format!("-Xlinker=--wrap={name}")));
            nvcc.args(["-Xlinker=--no-demangle", "-ldl", "-lpthread"]);
            // `HostLines` cannot read compressed DWARF, which `-gz` asks for.
            nvcc.arg("-Xlinker=--compress-debug-sections=none");
            run(nvcc.args(["unit.o", "runtime.o"]).args(&self.extra_inputs).args(more))
        };
        let mut linked = attempt(&[])?;
        if !linked.succeeded() {
            linked = attempt(&self.define_missing(&linked.log(), &defined_symbols(stand_in)?)?)?;
        }
        let name = self.program.file.display();
        if !linked.succeeded() {
            fail!("{name} does not link:\n{}", self.log_of(&linked));
        }
        Ok(std::fs::read(self.folder.join("program"))?)
    }

    /// Returns the nvcc arguments that define the symbols that the linker's `log` reports as
    /// missing.
    fn define_missing(&self, log: &str, in_stand_in: &HashSet<&str>) -> Answer<Vec<String>> {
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
            // With a per-thread default stream, the headers add these suffixes to function names.
            let base_name = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
            if symbol.starts_with("__cudaRegisterLinkedBinary") {
                // Relocatable code registers its kernels in a callback, which the device link would
                // call.
                writeln!(
                    source,
                    "extern \"C\" void {symbol}(void (*back)(void**)) {{ back(0); }}"
                )?;
            } else if !NVIDIA_FUNCTION.is_match(symbol) {
                let name = crate::ptx::names::readable(symbol);
                let description = format!(
                    "`{name}`, which another file defines; name that file or its library after `--`"
                );
                if may_be_a_variable(symbol) {
                    return cannot_tell(Obstacle::NotCovered(description));
                }
                writeln!(
                    source,
                    "extern \"C\" void {symbol}() {{ reduce_uncovered({description:?}); }}"
                )?;
            } else if base_name != symbol && in_stand_in.contains(base_name) {
                arguments.push(format!("-Xlinker=--defsym={symbol}={base_name}"));
            } else {
                writeln!(
                    source,
                    "extern \"C\" void {symbol}() {{ reduce_uncovered({base_name:?}); }}"
                )?;
            }
        }
        std::fs::write(self.folder.join("missing.cpp"), source)?;
        Ok(arguments)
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
                hash(&path).map(|hash| (path, hash))
            })
            .collect()
    }
}

fn run(nvcc: &mut Command) -> Result<Finished> {
    let finished = process::run(nvcc, TIME_LIMIT)?;
    ensure!(finished.status.is_some(), "nvcc did not finish in {} s", TIME_LIMIT.as_secs());
    Ok(finished)
}

/// The names of the global symbols that an object file defines.
fn defined_symbols(object_file: &[u8]) -> Result<HashSet<&str>> {
    let file = object::File::parse(object_file)?;
    let defined = file.symbols().filter(|symbol| symbol.is_global() && symbol.is_definition());
    Ok(defined.filter_map(|symbol| symbol.name().ok()).collect())
}
