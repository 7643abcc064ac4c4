//! The overlay's nvcc. It runs the real program, and enters what that made in the ledger.

use super::entry::BuildRecord;
use super::{assembly, image};
use crate::support::files;
use crate::support::output::remark;
use crate::toolchain::toolkit::OVERLAID_TOOLKIT;
use crate::toolchain::toolkit::flags::{self, Flag};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

/// The first argument of `reduce` when an overlay's script runs it.
pub const COMMAND: &str = "__compile";
/// The overlay's link to `reduce`.
pub const EXECUTABLE_LINK: &str = "reduce";
pub const REAL_NVCC: &str = "nvcc.real";
/// Names a folder that gets a record of each source that fails to compile.
pub const FAILURES_VARIABLE: &str = "REDUCE_FAILED_BUILDS";

/// With one of these, nvcc makes no code.
const MAKES_NO_CODE: [&str; 11] =
    ["-E", "-M", "-MM", "-dryrun", "-V", "-h", "-cuda", "-dlink", "-clean", "-arch-ls", "-code-ls"];
/// The options that make one file for each source, with that file's extension.
const PHASES: [(&str, &str); 6] = [
    ("-c", "o"),
    ("-dc", "o"),
    ("-dw", "o"),
    ("-ptx", "ptx"),
    ("-cubin", "cubin"),
    ("-fatbin", "fatbin"),
];
const FOR_THE_LINKER: [&str; 5] = ["-l", "-L", "-Xlinker", "-Xnvlink", "-cudart"];

/// `arguments` are the overlay's folder, and nvcc's own arguments.
pub fn main(arguments: &[OsString]) -> ExitCode {
    let [overlay, arguments @ ..] = arguments else { return ExitCode::FAILURE };
    match nvcc(Path::new(overlay), arguments) {
        Ok(status) => {
            ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8)
        }
        Err(error) => {
            remark!("reduce: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// One command line of nvcc.
struct Invocation {
    folder: PathBuf,
    words: Vec<String>,
    flags: Vec<Flag>,
}

impl Invocation {
    fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|flag| flag.name == name)?.value.as_deref()
    }

    /// The CUDA sources that it compiles.
    fn sources(&self) -> Vec<PathBuf> {
        let files = self.flags.iter().filter(|it| it.value.is_none() && !it.name.starts_with('-'));
        let is_cuda = |path: &PathBuf| match self.value("-x") {
            Some(language) => language == "cu",
            None => path.extension().is_some_and(|it| it == "cu" || it == "ptx"),
        };
        let paths = files.map(|flag| self.folder.join(&flag.name));
        paths.filter(|path| is_cuda(path) && path.is_file()).collect()
    }

    /// The file that holds the code of `source`. For a link, that is an object in `kept`.
    fn output_of(&self, source: &Path, kept: &Path) -> PathBuf {
        let named = |folder: &Path, extension| {
            folder.join(source.file_name().unwrap_or_default()).with_extension(extension)
        };
        match (PHASES.iter().find(|(name, _)| self.has(name)), self.value("-o")) {
            (Some(_), Some(output)) => self.folder.join(output),
            (Some((_, extension)), None) => {
                named(Path::new(self.value("-odir").unwrap_or(".")), extension)
            }
            (None, _) => named(kept, &"o"),
        }
    }

    /// The flags that compile each source on its own.
    fn source_flags(&self, overlay: &Path) -> Result<Vec<String>> {
        let all = flags::with_environment(&flags::read(&self.words, &self.folder)?)?;
        // nvcc searches these by itself, and another toolkit must search its own.
        let is_the_overlays =
            |flag: &Flag| flag.value.iter().any(|it| Path::new(it).starts_with(overlay));
        let kept = flags::parse(&all).into_iter().filter_map(|flag| match &flag.name[..] {
            "-I" | "-isystem" if is_the_overlays(&flag) => None,
            "-dc" => Some("-rdc=true".to_owned()),
            name if !name.starts_with('-') || FOR_THE_LINKER.contains(&name) => None,
            _ => Some(flag.word()),
        });
        Ok(kept.collect())
    }
}

fn nvcc(overlay: &Path, arguments: &[OsString]) -> Result<ExitStatus> {
    let folder = std::env::current_dir()?;
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy().into_owned()));
    // nvcc itself explains an options file that cannot be read.
    let flags = flags::parse(&flags::with_options_files(&words, &folder).unwrap_or(words.clone()));
    let given = Invocation { folder, words, flags };
    let makes_code = !MAKES_NO_CODE.iter().any(|name| given.has(name));
    let sources = if makes_code { given.sources() } else { Vec::new() };
    let links = makes_code && !PHASES.iter().any(|(name, _)| given.has(name));

    let mut nvcc = Command::new(overlay.join("bin").join(REAL_NVCC));
    if !sources.is_empty() {
        // Line tables give a finding the host's line, and change no code. A later -g overrides this.
        nvcc.arg("-Xcompiler=-g1");
    }
    nvcc.args(arguments);
    if links && !given.has("-lib") && !arguments.is_empty() {
        nvcc.arg(format!("-Xlinker=-rpath={}", overlay.join("lib64").display()));
    }
    // A link removes its objects, unless it is told to keep them. They are kept by their stems.
    let (scratch, keeps) = (tempfile::tempdir()?, given.has("-keep") || given.has("-save-temps"));
    let stems = std::collections::HashSet::<_>::from_iter(sources.iter().map(|it| it.file_stem()));
    let mut kept = given.folder.join(given.value("-keep-dir").unwrap_or("."));
    if links && !keeps && !sources.is_empty() && stems.len() == sources.len() {
        kept = scratch.path().to_owned();
        nvcc.arg("--keep").arg("--keep-dir").arg(&kept);
    }
    let status = nvcc.status().context("cannot run nvcc")?;

    let toolkit = overlay.join(OVERLAID_TOOLKIT).canonicalize()?;
    let failures = std::env::var_os(FAILURES_VARIABLE).map(PathBuf::from);
    for source in sources.into_iter().filter(|_| status.success() || failures.is_some()) {
        let output = given.output_of(&source, &kept);
        let record = BuildRecord::new(
            Some(toolkit.clone()),
            source,
            given.source_flags(overlay)?,
            given.folder.clone(),
        );
        if let Some(failures) = failures.as_ref().filter(|_| !status.success()) {
            let name = format!("{}.json", crate::support::cache::key(&record).to_hex());
            files::write(&failures.join(name), serde_json::to_vec(&record)?)?;
        } else if let Ok(bytes) = std::fs::read(output) {
            let record = match record.is_of_ptx() {
                true => assembly::source_of(&std::fs::read(&record.source)?, &given.folder)?
                    .unwrap_or(record),
                false => record,
            };
            image::in_bytes(&bytes).iter().try_for_each(|image| record.save(image.hash))?;
        }
    }
    Ok(status)
}
