//! Turns an input into cases: joins its sources, preprocesses them, and pairs them with a launch.

use super::input::{Input, PreprocessOptions};
use crate::emulator::interpreter::GLOBAL_BYTES;
use crate::judge::experiment::Comparison;
use crate::judge::oracle::{InputTraits, Method, OracleConfig};
use crate::shrink::case::{Buffer, Case, CompilerProgram, Setup};
use crate::support::cache::Key;
use crate::support::process;
use crate::toolchain::answer::{Answer, NotShown, Obstacle, unusable};
use crate::toolchain::toolkit::{self, environment, flags};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use bytesize::ByteSize;
use std::path::PathBuf;

/// An input whose source is ready to be built.
#[derive(Clone, Copy)]
pub struct PreparedInput<'a> {
    pub tools: &'a Tools,
    pub config: &'a OracleConfig,
    pub input: &'a Input,
    /// The source preprocessed, with its headers inlined, or as it stands. The best to reduce is first.
    pub variants: &'a [Case],
}

pub fn traits_of(input: &Input) -> InputTraits {
    let Input { language, targets, toolkit, .. } = input;
    InputTraits { language: *language, targets: targets.clone(), toolkit: toolkit.clone() }
}

/// Tools whose cache depends on the headers that `input` may include.
pub fn tools_for(input: &Input, config: &OracleConfig, tools: &Tools) -> Result<Tools> {
    Ok(headers_key(input, config)?.map_or_else(|| tools.clone(), |key| tools.depending_on(key)))
}

/// A hash of every header that a build of `input` may read. `None` if our builds read none.
fn headers_key(input: &Input, config: &OracleConfig) -> Result<Option<Key>> {
    if input.language.compiler() == CompilerProgram::Ptxas || config.method() == Method::ReadsText {
        return Ok(None);
    }
    let mut sources = vec![input.file.clone()];
    sources.extend(input.linked_files.iter().filter(|it| it.ends_with(".cu")).map(PathBuf::from));
    let PreprocessOptions { toolkit, flags, .. } = reading(config);
    let good = config.comparison.as_ref().map(|builds| &builds.good);
    let flags = [&input.flags[..], &flags, good.map_or(&[], |build| &build.flags)].concat();
    let mut toolkits = Vec::from_iter(toolkit.iter().chain(good.map(|build| &build.toolkit)));
    toolkits.dedup();
    environment::headers_key(&sources, &flags, &toolkits).map(Some)
}

/// Prepares `input` and gives it to `work`. Further sources with device code become a part of `input`.
pub fn with_prepared<T>(
    input: &mut Input,
    tools: &Tools,
    config: &OracleConfig,
    mut work: impl FnMut(PreparedInput) -> Answer<T>,
) -> Answer<T> {
    let mut prepare_and_work = |input: &mut Input| {
        let variants = &input.variants(&reading(config))?;
        work(PreparedInput { tools, config, input, variants })
    };
    if let Some(mut joined) = input.joined()?.filter(|_| config.comparison.is_some()) {
        let answer = prepare_and_work(&mut joined);
        let does_not_build =
            matches!(answer, Err(NotShown::CannotTell(Obstacle::DoesNotCompile { .. })));
        // Sources that do not build as one can still be linked, if their device code stands alone.
        if flags::is_relocatable(&input.flags) || !does_not_build {
            *input = joined;
            return answer;
        }
    }
    prepare_and_work(input)
}

fn reading(config: &OracleConfig) -> PreprocessOptions {
    let is_for_a_script = config.method() == Method::ReadsText;
    match &config.comparison {
        Some(builds) => PreprocessOptions {
            toolkit: Some(builds.bad.toolkit.clone()),
            arch: Some(builds.bad.arch),
            flags: builds.bad.flags.clone(),
            may_expand: flags::macros(&builds.good.flags) == flags::macros(&builds.bad.flags),
            is_for_a_script,
        },
        None => PreprocessOptions {
            toolkit: toolkit::find(config.settings.toolkit.as_deref()).ok(),
            arch: config.input.targets.last().copied(),
            flags: Vec::new(),
            may_expand: true,
            is_for_a_script,
        },
    }
}

impl PreparedInput<'_> {
    /// Gives `work` each variant of the source with `setup`, until one builds. Also returns why the
    /// variant before that one failed.
    pub fn try_variants<T>(
        &self,
        setup: &Setup,
        shares_its_build: bool,
        mut work: impl FnMut(Case) -> Answer<T>,
    ) -> Answer<(T, Option<NotShown>)> {
        if let Some(comparison) = &self.config.comparison {
            require_memory_for(setup, comparison)?;
        }
        let may_try_next = |failure: &NotShown| match failure {
            NotShown::CannotTell(Obstacle::DoesNotCompile { .. }) => true,
            // A wrong answer that shows only before preprocessing comes from a macro, not from the compiler.
            NotShown::Absent(_) => self.config.comparison.is_none(),
            _ => false,
        };
        let mut last_failure = None;
        for variant in self.variants {
            match work(Case { setup: setup.clone(), shares_its_build, ..variant.clone() }) {
                Ok(value) => return Ok((value, last_failure)),
                Err(failure) if may_try_next(&failure) => last_failure = Some(failure),
                Err(failure) => return Err(failure),
            }
        }
        Err(last_failure.unwrap_or_else(|| anyhow::anyhow!("there is no source").into()))
    }
}

/// Refuses a launch whose buffers do not fit, before any of them is allocated.
fn require_memory_for(setup: &Setup, comparison: &Comparison) -> Answer {
    let bytes = setup.buffers.values().map(Buffer::size).sum::<usize>() as u64;
    let has = format!("the launch has {} of buffers", ByteSize(bytes));
    if bytes > GLOBAL_BYTES && !comparison.bad.executor.runs_beyond_the_interpreter() {
        return unusable(format!(
            "{has}, and the interpreter's limit is {} GiB; use a smaller launch",
            GLOBAL_BYTES >> 30
        ));
    }
    match process::lack_of_memory_for(bytes) {
        Some(lack) => unusable(format!("{has}, {lack}")),
        None => Ok(()),
    }
}
