//! Finds the source of the code that a program loads, by the code's hash.

use crate::judge::oracle::OracleConfig;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::ledger::image::CodeImage;
use crate::launches::ledger::{self, BuildRecord, Lookup};
use crate::launches::nvrtc::{NvrtcProgram, NvrtcWatcher};
use crate::launches::standin::{ProcessInfo, SourceId};
use crate::pipeline::input::{self, Input};
use crate::pipeline::launch_source::live::LiveSource;
use crate::pipeline::launch_source::omission::Omission;
use crate::pipeline::prepare::{self, with_prepared};
use crate::ptx::Arch;
use crate::support::output::{printable_command, remark};
use crate::support::sync::lock;
use crate::support::{cache, files};
use crate::toolchain::answer::{Answer, NotShown};
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use indexmap::IndexSet;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub const HOW_TO_REBUILD: &str = "Rebuild it through reduce: make its build a part of the command, in a new build \
    folder, as in `reduce sanitize -- sh -c 'cmake -B b && cmake --build b && ctest --test-dir b'`";

/// The source, or why the code cannot be run. `None` until the first process has asked.
type Opened = Option<Result<SourceId, String>>;

pub struct Sources<'a> {
    pub(super) options: &'a input::Options,
    pub(super) config: &'a OracleConfig,
    tools: &'a Tools,
    pub(super) card: Arch,
    pub nvrtc: NvrtcWatcher,
    /// The code of source 0, if that is the user's own file.
    own_code: Vec<blake3::Hash>,
    all: Mutex<Vec<Arc<LiveSource>>>,
    /// Each has its own lock, so that several sources can be built at once.
    by_code: Mutex<HashMap<Vec<blake3::Hash>, Arc<Mutex<Opened>>>>,
    pub(super) omissions: Mutex<IndexSet<Omission>>,
}

/// Reads the sources of `records`, which a device link has joined, as one input.
pub fn input_for(records: &[&BuildRecord], options: &input::Options) -> Result<Input> {
    let [first, others @ ..] = records else { anyhow::bail!("there is no source") };
    let mut words = IndexSet::<String>::from_iter(first.flags.iter().cloned());
    for other in others {
        let parsed = flags::parse(&other.flags).into_iter();
        words.extend(
            parsed
                .filter(|flag| matches!(&flag.name[..], "-I" | "-isystem" | "-D"))
                .map(|it| it.word()),
        );
        words.insert(other.source.to_string_lossy().into_owned());
    }
    let flags = if others.is_empty() { first.flags.clone() } else { words.into_iter().collect() };
    let input = Input::read(&first.source, &for_another_source(options, flags))?;
    Ok(Input { toolkit: Some(first.toolkit.to_string_lossy().into_owned()), ..input })
}

fn for_another_source(options: &input::Options, flags: Vec<String>) -> input::Options {
    input::Options {
        inline_toolkit_headers: options.inline_toolkit_headers,
        ..input::Options::with_flags(flags)
    }
}

/// Where a text that has no file is saved, so that the user can open the lines that a finding names.
fn folder_for(contents: &impl serde::Serialize) -> Result<PathBuf> {
    Ok(files::data_folder()?.join("sources").join(&cache::key(contents).to_hex()[..16]))
}

fn shown(path: &Path) -> String {
    printable_command(&[path.to_string_lossy().into_owned()])
}

impl<'a> Sources<'a> {
    pub fn new(
        options: &'a input::Options,
        config: &'a OracleConfig,
        tools: &'a Tools,
    ) -> Result<Self> {
        let (card, nvrtc) = (config.builds()?.bad.arch, NvrtcWatcher::new()?);
        let (own_code, all, by_code, omissions) = Default::default();
        Ok(Self { options, config, tools, card, nvrtc, own_code, all, by_code, omissions })
    }

    pub fn with_own(self, source: LiveSource, own_code: Vec<blake3::Hash>) -> Self {
        Self { own_code, all: Mutex::new(vec![Arc::new(source)]), ..self }
    }

    pub(super) fn get(&self, id: SourceId) -> Arc<LiveSource> {
        lock(&self.all)[id].clone()
    }

    pub(super) fn open(
        &self,
        images: &[Arc<CodeImage>],
        process: &ProcessInfo,
    ) -> Result<SourceId> {
        let code = Vec::from_iter(images.iter().map(|image| image.hash));
        if code.iter().any(|hash| self.own_code.contains(hash)) {
            return Ok(0);
        }
        let slot = lock(&self.by_code).entry(code).or_default().clone();
        let mut slot = lock(&slot);
        let opened = match &*slot {
            Some(known) => known,
            None => slot.insert(self.find(images, process)?.map(|source| {
                let mut all = lock(&self.all);
                all.push(Arc::new(source));
                all.len() - 1
            })),
        };
        Ok(opened.clone().map_err(NotCovered)?)
    }

    /// The CUDA source if it is known and builds, and otherwise the PTX. The error says why neither serves.
    fn find(
        &self,
        images: &[Arc<CodeImage>],
        process: &ProcessInfo,
    ) -> Result<Result<LiveSource, String>> {
        let why = match self.original(images, process)? {
            Ok(input) => {
                remark!("reduce: building {} for the checks", shown(&input.file));
                match self.build(input, images)? {
                    Ok(source) => return Ok(Ok(source)),
                    Err(why) => why,
                }
            }
            Err(why) => why,
        };
        let ([image], card) = (images, self.card.number) else {
            return Ok(Err(format!("linked device code, since {why}")));
        };
        let Some(ptx) = image.ptx(card) else {
            return Ok(Err(format!("code with no PTX, since {why}")));
        };
        let file = folder_for(&ptx)?.join("module.ptx");
        files::write(&file, ptx)?;
        lock(&self.omissions).insert(Omission::OnlyPtx(why));
        match Input::read(&file, &input::Options::default()) {
            Ok(input) => {
                Ok(self.build(input, images)?.map_err(|why| format!("this code, since {why}")))
            }
            Err(error) => Ok(Err(format!("this code, since {error:#}"))),
        }
    }

    /// What the code was compiled from, or else why that is not known.
    fn original(
        &self,
        images: &[Arc<CodeImage>],
        process: &ProcessInfo,
    ) -> Result<Result<Input, String>> {
        let mut records = Vec::new();
        for image in images {
            let mut found = ledger::look_up(image.hash, &process.executable)?;
            if matches!(found, Lookup::Unknown) {
                for cubin in image.cubin_hashes() {
                    if let known @ Lookup::Found(_) = ledger::look_up(cubin, &process.executable)? {
                        found = known;
                    }
                }
            }
            match found {
                Lookup::Found(record) => records.push(record),
                Lookup::Stale(source) => {
                    return Ok(Err(format!("{} has changed since it was built", shown(&source))));
                }
                Lookup::Unknown => {
                    let program = self.nvrtc.programs().maker_of(image.hash).cloned();
                    return Ok(match program.filter(|_| images.len() == 1) {
                        Some(program) => {
                            self.saved(&program, process).map_err(|error| format!("{error:#}"))
                        }
                        None => Err(format!(
                            "`{}` has code that was not built through reduce. {HOW_TO_REBUILD}",
                            shown(&process.executable)
                        )),
                    });
                }
            }
        }
        Ok(input_for(&Vec::from_iter(&records), self.options).map_err(|error| format!("{error:#}")))
    }

    /// The file that a program for NVRTC was read from, or else a copy of its text.
    fn saved(&self, program: &NvrtcProgram, process: &ProcessInfo) -> Result<Input> {
        let folder = folder_for(&(&program.name, &program.text, &program.headers))?;
        program.save(&folder)?;
        let mut words = flags::normalised(&program.nvcc_flags(), &process.resolve(Path::new("")));
        words.extend(
            (!program.headers.is_empty()).then(|| flags::including(&folder.join("include"))),
        );
        let named = process.resolve(Path::new(&program.name));
        // NVRTC looks for headers beside the program's name, whether or not that is a file.
        let beside = named.with_file_name("");
        words.extend(beside.is_dir().then(|| flags::including(&beside)));
        let text = files::decoded(program.text.as_bytes());
        let is_the_file = named.is_file() && files::read_text(&named).is_ok_and(|it| it == text);
        let file = if is_the_file { named } else { folder.join(program.file_name()) };
        Input::read(&file, &for_another_source(self.options, words))
    }

    fn build(
        &self,
        mut input: Input,
        images: &[Arc<CodeImage>],
    ) -> Result<Result<LiveSource, String>> {
        let name = shown(&input.file);
        if input.targets.is_empty() {
            input.targets = images.iter().flat_map(|image| image.architectures()).collect();
        }
        input.targets.push(target_for(&input.targets, self.card));
        let mut attempt = || -> Answer<LiveSource> {
            let config = self.config.about(prepare::traits_of(&input))?;
            let tools = prepare::tools_for(&input, &config, self.tools)?;
            with_prepared(&mut input, &tools, &config, |prepared| LiveSource::new(prepared, false))
        };
        match attempt() {
            Ok(source) => {
                if !source.builds.case.headers.is_empty() {
                    lock(&self.omissions).insert(Omission::HeadersNotInlined(name));
                }
                Ok(Ok(source))
            }
            Err(NotShown::Error(error)) if crate::support::cancel::is_cancelled() => Err(error),
            Err(failure) => Ok(Err(format!("{name} cannot be prepared: {}", failure.summary()))),
        }
    }
}

/// The code that the driver would run on `card`, given what the project builds.
fn target_for(targets: &[Arch], card: Arch) -> Arch {
    let older = targets.iter().filter(|it| it.number < card.number && it.suffix.is_none());
    let from_older_ptx = older.max_by_key(|it| it.number).map(|it| it.assembled_for(card.number));
    Arch::best_for(targets, card.number)
        .or(from_older_ptx)
        .or(targets.first().copied())
        .unwrap_or(card)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_runs_its_own_code_or_else_the_newest_older_ptx() {
        for (built, expected) in [
            ("sm_80 sm_120a", "-gencode=arch=compute_120a,code=sm_120a"),
            ("sm_75 sm_89 sm_90a", "-gencode=arch=compute_89,code=sm_120"),
            ("", "-arch=sm_120"),
        ] {
            let targets = Vec::from_iter(built.split_whitespace().map(|it| it.parse().unwrap()));
            assert_eq!(target_for(&targets, Arch::plain(120)).flag(), expected);
        }
    }
}
