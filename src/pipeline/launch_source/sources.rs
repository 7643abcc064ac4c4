//! Finds and builds the source of the code that a program loads, by the code's hash.

use super::live::LiveSource;
use super::omission::Omission;
use crate::judge::oracle::{Method, OracleConfig};
use crate::launches::callers::ProcessInfo;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::ledger::image::CodeImage;
use crate::launches::ledger::{self, BuildRecord, Code, Unknown};
use crate::launches::standin::SourceId;
use crate::pipeline::input::{self, Input};
use crate::pipeline::prepare::{self, with_prepared};
use crate::ptx::{self, Arch, Producer};
use crate::support::cache::{self, Key};
use crate::support::output::{printable_command, remark};
use crate::support::sync::lock;
use crate::toolchain::answer::{Answer, NotShown};
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use indexmap::IndexSet;
use std::collections::HashMap;
use std::path::Path;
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
    /// The code of source 0, if that is the user's own file.
    own_code: Vec<blake3::Hash>,
    all: Mutex<Vec<Arc<LiveSource>>>,
    /// Each has its own lock, so that several sources can be built at once.
    by_code: Mutex<HashMap<Key, Arc<Mutex<Opened>>>>,
    pub(super) omissions: Mutex<IndexSet<Omission>>,
}

/// Reads the sources of `records`, which a device link has joined, as one input.
pub fn input_for(records: &[BuildRecord], options: &input::Options) -> Result<Input> {
    let sources = Vec::from_iter(records.iter().map(|it| (&*it.source, &it.flags[..])));
    let toolkit = records.first().and_then(|it| it.toolkit.as_ref());
    let toolkit = toolkit.map(|it| it.to_string_lossy().into_owned());
    Ok(Input { toolkit, ..read_as_one(&sources, options)? })
}

/// Takes each source with its flags.
pub(super) fn read_as_one(
    sources: &[(&Path, &[String])],
    options: &input::Options,
) -> Result<Input> {
    let [(first, own), others @ ..] = sources else { anyhow::bail!("there is no source") };
    let mut words = IndexSet::<String>::from_iter(own.iter().cloned());
    for (other, flags) in others {
        let is_needed = |flag: &flags::Flag| matches!(&flag.name[..], "-I" | "-isystem" | "-D");
        words.extend(flags::parse(flags).into_iter().filter(is_needed).map(|it| it.word()));
        words.insert(other.to_string_lossy().into_owned());
    }
    let flags = if others.is_empty() { own.to_vec() } else { words.into_iter().collect() };
    let inline_toolkit_headers = options.inline_toolkit_headers;
    Input::read(
        first,
        &input::Options { inline_toolkit_headers, ..input::Options::with_flags(flags) },
    )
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
        let (own_code, all, by_code, omissions) = Default::default();
        let card = config.builds()?.bad.arch;
        Ok(Self { options, config, tools, card, own_code, all, by_code, omissions })
    }

    pub fn with_own(self, source: LiveSource, own_code: Vec<blake3::Hash>) -> Self {
        Self { own_code, all: Mutex::new(vec![Arc::new(source)]), ..self }
    }

    pub(super) fn get(&self, id: SourceId) -> Arc<LiveSource> {
        lock(&self.all)[id].clone()
    }

    /// For the stand-in device, which runs whatever PTX there is.
    pub(super) fn open_images(
        &self,
        images: &[Arc<CodeImage>],
        process: &ProcessInfo,
    ) -> Result<SourceId> {
        let hashes = Vec::from_iter(images.iter().map(|image| image.hash));
        if hashes.iter().any(|hash| self.own_code.contains(hash)) {
            return Ok(0);
        }
        self.open_once(cache::key(&hashes), || {
            self.find(&Code::of(images, &process.executable, self.card.number, CodeImage::ptx)?)
        })
    }

    pub(super) fn open(&self, code: &Code) -> Result<SourceId> {
        // An older recording has no hashes.
        let contents = code.hashes.is_empty().then(|| (code.builds.as_ref().ok(), &code.ptx));
        self.open_once(cache::key(&(&code.hashes, contents)), || self.find(code))
    }

    fn open_once(
        &self,
        key: Key,
        find: impl FnOnce() -> Result<Result<LiveSource, String>>,
    ) -> Result<SourceId> {
        let slot = lock(&self.by_code).entry(key).or_default().clone();
        let mut slot = lock(&slot);
        let opened = match &*slot {
            Some(known) => known,
            None => slot.insert(find()?.map(|source| {
                let mut all = lock(&self.all);
                all.push(Arc::new(source));
                all.len() - 1
            })),
        };
        Ok(opened.clone().map_err(NotCovered)?)
    }

    /// The source if it is known and builds, and otherwise the PTX. The error says why neither serves.
    fn find(&self, code: &Code) -> Result<Result<LiveSource, String>> {
        let has_own_ptxas =
            |record: &BuildRecord| record.toolkit.as_ref().is_some_and(|it| it.is_file());
        let why_only_ptx = match code.builds.as_deref() {
            Ok([record]) if record.is_of_ptx() && !has_own_ptxas(record) => None,
            Ok(records) => {
                if let Some(first) = records.first().filter(|it| !it.is_of_ptx()) {
                    remark!("reduce: building {} for the checks", shown(&first.source));
                }
                match self.build(input_for(records, self.options), &code.architectures)? {
                    Ok(source) => return Ok(Ok(source)),
                    Err(why) => Some(why),
                }
            }
            Err(_) if code.ptx.as_deref().and_then(Producer::of).is_some() => None,
            Err(Unknown::Stale(source)) => {
                Some(format!("{} has changed since it was built", shown(source)))
            }
            Err(Unknown::NotBuiltHere(program)) => Some(format!(
                "`{}` has code that was not built through reduce. {HOW_TO_REBUILD}",
                shown(program)
            )),
            Err(Unknown::NotRecorded) => {
                Some("the recording has no source for it; name the source, with --launch".into())
            }
        };
        let Some(ptx) = &code.ptx else {
            return Ok(Err(format!(
                "code with no PTX, since {}",
                why_only_ptx.unwrap_or("its copy has been deleted".into())
            )));
        };
        let is_compared = self.config.method() == Method::Compares;
        let omission =
            why_only_ptx.map(Omission::OnlyPtx).or(is_compared.then_some(Omission::OtherAssembler));
        lock(&self.omissions).extend(omission);
        let built = self.build(self.input_of_ptx(ptx), &code.architectures)?;
        Ok(built.map_err(|why| format!("this code, since {why}")))
    }

    /// For the toolkit's ptxas.
    pub(super) fn input_of_ptx(&self, text: &str) -> Result<Input> {
        let text = ptx::for_release(text, self.config.builds()?.bad.toolkit.release());
        Input::read(&ledger::save_ptx(&text)?, &input::Options::default())
    }

    /// `built_for` are the architectures of the program's own code. The error says why it does not build.
    pub(super) fn build(
        &self,
        input: Result<Input>,
        built_for: &[Arch],
    ) -> Result<Result<LiveSource, String>> {
        let mut input = match input {
            Ok(input) => input,
            Err(error) => return Ok(Err(format!("{error:#}"))),
        };
        let name = shown(&input.file);
        if input.targets.is_empty() {
            input.targets = built_for.to_vec();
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
