//! Reads the user's source and flags, and produces the source variants that a reduction can start
//! from.

mod compile_commands;
mod cuda;
mod cuda_draft;
mod draft;
mod inline_includes;
mod join;
mod ownership;
mod preprocess;
mod ptx;
pub mod saved_flags;

pub use draft::draft_launch_file;

use crate::ptx::Arch;
use crate::shrink::case::{Case, CompilerProgram, Language, Origins, Setup};
use crate::shrink::language;
use crate::shrink::source;
use crate::support::files;
use crate::support::output::remark;
use crate::toolchain::executor;
use crate::toolchain::toolkit::{Toolkit, flags};
use anyhow::{Result, ensure};
use indexmap::IndexSet;
use std::path::{Path, PathBuf};

/// How the user's files in one language are read.
struct Loader {
    /// What to ask for when the user gives a binary file.
    expected_content: &'static str,
    /// Checks a file's text. The error continues a sentence that begins with the file's name.
    require_readable: fn(&str) -> Result<(), String>,
    /// The architecture that the text itself names.
    declared_target: fn(&str) -> Option<Arch>,
    count_tokens: fn(&Input) -> usize,
    variants: fn(&mut Input, &PreprocessOptions) -> Result<Vec<Case>>,
    /// Guesses a launch of each kernel. It is given the user's choice of toolkit.
    draft: fn(&mut Input, Option<&str>) -> Result<DraftSetup>,
}

/// Guessed launches, with notes on what the user must check or add.
struct DraftSetup {
    setup: Setup,
    caveats: IndexSet<String>,
}

fn loader(language: &dyn Language) -> &'static Loader {
    match language.compiler() {
        CompilerProgram::Nvcc => &cuda::LOADER,
        CompilerProgram::Ptxas => &ptx::LOADER,
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Input")]
pub struct Options {
    /// CUDA kernels or PTX with a launch file, a program with main, or a folder from `reduce capture`.
    /// It is never changed
    #[arg(required_unless_present = "flags")]
    pub file: Option<PathBuf>,
    /// How the kernels are launched: a launch file, or a folder from `reduce capture` [default:
    /// NAME.launch.toml beside the source]
    #[arg(long, value_name = "FILE|DIR", requires = "file")]
    pub launch: Option<PathBuf>,
    /// Take the source's flags from a compile_commands.json, or from the folder that holds one
    #[arg(long, value_name = "FILE", requires = "file")]
    pub compile_commands: Option<PathBuf>,
    /// Reduce into the toolkit's own headers too, such as CUB's. This is slow
    #[arg(long)]
    pub inline_toolkit_headers: bool,
    /// An argument for the program's main
    #[arg(long = "arg", value_name = "ARG", allow_hyphen_values = true, requires = "file")]
    pub arguments: Vec<String>,
    /// Check or compare only the kernels whose names match. The others just run
    #[arg(long, value_name = "REGEX")]
    pub kernel: Option<regex::Regex>,
    /// Of the device that a command or a program sees [default: those of the target's largest card]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub multiprocessors: Option<u32>,
    /// With a FILE: flags for nvcc. With none: a command that builds or runs your tests
    #[arg(last = true, value_name = "NVCC_FLAGS|COMMAND")]
    pub flags: Vec<String>,
}

impl Options {
    pub fn with_flags(flags: Vec<String>) -> Self {
        Self { flags, ..Self::default() }
    }

    pub fn selects(&self, kernel: &str) -> bool {
        self.kernel.as_ref().is_none_or(|pattern| pattern.is_match(kernel))
    }
}

#[derive(Clone)]
pub struct Input {
    pub file: PathBuf,
    pub options: Options,
    pub language: &'static dyn Language,
    pub name: String,
    /// The file's text, followed by that of any further sources that are joined to it.
    pub text: String,
    /// The nvcc flags, one word each, without any that select an architecture.
    pub flags: Vec<String>,
    /// Other sources, objects and archives that a program is linked with.
    pub linked_files: Vec<String>,
    pub targets: Vec<Arch>,
    /// The folder of the toolkit that the compile command names.
    pub toolkit: Option<String>,
    pub origins: Origins,
}

/// Says how to preprocess the input: for which build, and whether macros may be expanded.
pub struct PreprocessOptions {
    pub toolkit: Option<Toolkit>,
    pub arch: Option<Arch>,
    /// Flags that are added to the input's own.
    pub flags: Vec<String>,
    /// False if the two builds define macros differently, so that the macros must stay unexpanded.
    pub may_expand: bool,
    /// Whether the oracle is a test script, which has its own flags and may need the exact text.
    pub is_for_a_script: bool,
}

impl Input {
    pub fn read(file: &Path, options: &Options) -> Result<Self> {
        ensure!(
            !file.is_dir(),
            "{} is a folder; for many cases use `reduce batch`",
            file.display()
        );
        let (language, text) = (language::of(file), read_source(file)?);
        let (command, toolkit) = match (&options.compile_commands, &options.launch) {
            (Some(database), _) => {
                let command = compile_commands::of(database, file)?;
                (command.flags, command.compiler.as_deref().and_then(toolkit_of))
            }
            (_, Some(launch)) => (saved_flags::of(launch, file)?, None),
            _ => (Vec::new(), None),
        };
        let typed = flags::read(&options.flags, &std::env::current_dir()?)?;
        let mut all = flags::with_environment(&flags::overridden(&command, &typed))?;
        if let Some(rest) = flags::without_link_time_optimisation(&all) {
            remark!(
                "note: link-time optimisation makes no PTX, so it is left out, and a fault of it cannot show"
            );
            all = rest;
        }
        let mut targets = flags::targets(&all);
        if flags::asks_for_native(&all) {
            targets.extend(executor::cards().unwrap_or_default().iter().map(|card| card.arch));
        }
        if targets.is_empty() {
            targets.extend((loader(language).declared_target)(&text));
        }
        let (linked_files, all): (Vec<_>, _) =
            all.into_iter().partition(|word| Path::new(word).is_file());
        let absolute = |word| Ok(std::path::absolute(word)?.to_string_lossy().into_owned());
        let linked_files = linked_files.into_iter().map(absolute).collect::<Result<_>>()?;
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut origins = Origins::default();
        let flags = flags::without_target(&all);
        origins.label(file, &name);
        (origins.sources, origins.flags) = (vec![file.to_owned()], flags.clone());
        Ok(Self {
            file: file.to_owned(),
            options: options.clone(),
            language,
            name,
            text,
            flags,
            linked_files,
            targets,
            toolkit,
            origins,
        })
    }

    fn case(&self, text: &str, flags: Vec<String>) -> Case {
        Case::new(self.language, &self.name, text, flags)
    }

    /// The input's size in tokens. It includes the project's headers once `variants` has found
    /// them.
    pub fn tokens(&self) -> usize {
        (loader(self.language).count_tokens)(self)
    }

    /// Returns the input with its further CUDA sources joined into its text, or `None` if it has
    /// none.
    pub fn joined(&self) -> Result<Option<Self>> {
        let (further, linked_files): (Vec<_>, _) =
            self.linked_files.iter().cloned().partition(|path| path.ends_with(".cu"));
        if further.is_empty() {
            return Ok(None);
        }
        let mut joined = Self { linked_files, ..self.clone() };
        let mut sources = vec![(source::label(&self.name), self.text.clone())];
        for path in further.iter().map(Path::new) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            sources.push((joined.origins.label(path, &name), read_source(path)?));
            joined.origins.sources.push(path.to_owned());
            joined.flags.push(flags::including(&path.with_file_name("")));
        }
        Ok(Some(Self { text: join::join(&sources), ..joined }))
    }

    /// The source as the user wrote it, for use when preprocessing fails or hides the fault.
    pub fn unprocessed(&self) -> Result<Case> {
        let folder = std::path::absolute(&self.file)?.with_file_name("");
        let has_local_include = self.text.lines().any(|line| {
            line.trim_start().starts_with('#') && line.contains("include") && line.contains('"')
        });
        let beside = has_local_include.then(|| flags::including(&folder));
        let case = self.case(&self.text, beside.into_iter().chain(self.flags.clone()).collect());
        Ok(Case { headers: self.origins.headers(), ..case })
    }

    /// The source variants that a reduction can start from, best first.
    pub fn variants(&mut self, options: &PreprocessOptions) -> Result<Vec<Case>> {
        (loader(self.language).variants)(self, options)
    }
}

/// The root folder of the toolkit that contains `nvcc`.
fn toolkit_of(nvcc: &Path) -> Option<String> {
    let root = nvcc.canonicalize().ok().and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned()));
    let root = root.filter(|root| root.join("bin/nvcc").is_file());
    if root.is_none() {
        remark!(
            "note: the compile command's {} is no toolkit's nvcc on this machine",
            nvcc.display()
        );
    }
    root.map(|root| root.to_string_lossy().into_owned())
}

fn read_source(file: &Path) -> Result<String> {
    let (loader, mut text) = (loader(language::of(file)), files::read_text(file)?);
    // PTX is often saved from a C string, with the zero that ends it.
    text.truncate(text.trim_end_matches('\0').len());
    let expected = loader.expected_content;
    ensure!(!text.contains('\0'), "{} is not text; give {expected}", file.display());
    (loader.require_readable)(&text).map_err(|why| anyhow::anyhow!("{} {why}", file.display()))?;
    Ok(text)
}
