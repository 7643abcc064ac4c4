//! What a verb works on: the user's source or command, the question about it, and the tools to answer it.

use super::input::{self, Input};
use super::prepare;
use crate::findings::Finding;
use crate::judge::oracle::{self, InputTraits, OracleConfig};
use crate::launches::capture::manifest::Manifest;
use crate::launches::card;
use crate::launches::standin::Streams;
use crate::ptx::Arch;
use crate::shrink::case::Origins;
use crate::shrink::language;
use crate::support::output::remark;
use crate::toolchain::executor::ProgramHost;
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::borrow::Cow;
use std::path::PathBuf;

pub struct Card {
    pub host: ProgramHost,
    pub cupti: PathBuf,
}

pub struct Task {
    pub options: input::Options,
    /// `None` for a command or a capture's folder, until one of its sources is found at fault.
    pub input: Option<Input>,
    /// The card on which a command runs. With none, it runs on the stand-in device.
    pub card: Option<Card>,
    pub config: OracleConfig,
    pub tools: Tools,
    /// Whether our stdout is for a program to read, so that a command must not write there.
    pub owns_stdout: bool,
    /// Findings made while reproducing the fault, for example in a program's earlier launches.
    pub other_findings: Vec<Finding>,
}

impl Task {
    /// `target` replaces the targets that the input's flags name.
    pub fn new(
        options: &input::Options,
        oracle: &oracle::Options,
        target: Option<Arch>,
        tools: Tools,
    ) -> Result<Self> {
        let Some(file) = options.file.as_ref().filter(|it| !Manifest::is_in(it)) else {
            return Self::of_many_sources(options, oracle, target, tools);
        };
        let mut input = Input::read(file, options)?;
        if let Some(target) = target {
            input.targets = vec![target];
        }
        let config = OracleConfig::new(oracle, prepare::traits_of(&input))?;
        Self::of_source(input, config, &tools)
    }

    fn of_many_sources(
        options: &input::Options,
        oracle: &oracle::Options,
        mut target: Option<Arch>,
        tools: Tools,
    ) -> Result<Self> {
        if let Some(folder) = &options.file {
            ensure!(
                options.flags.is_empty() && options.launch.is_none(),
                "a capture's folder has its own launches and flags"
            );
            let first =
                Manifest::read(folder)?.launches.first().map(|it| Arch::plain(it.architecture));
            target = target.or(first);
        } else {
            ensure!(
                options.flags.first().is_some_and(|program| !program.starts_with('-')),
                "name a source before `--`, or give a command after it"
            );
        }
        let config_for = |target: Option<Arch>| {
            let targets = Vec::from_iter(target);
            OracleConfig::new(
                oracle,
                InputTraits { language: language::cuda(), targets, toolkit: None },
            )
        };
        let mut config = config_for(target)?;
        ensure!(
            config.takes_a_command() && (options.file.is_none() || config.comparison.is_some()),
            "--oracle {} needs a source, and takes no {}",
            config.choice,
            if options.file.is_some() { "folder" } else { "command" }
        );
        let card = if options.file.is_none() { card_for(&config, options)? } else { None };
        if let (Some(card), None) = (&card, target) {
            config = config_for(Some(card.host.arch))?;
        }
        let (options, other_findings) = (options.clone(), Vec::new());
        Ok(Self { options, input: None, card, config, tools, owns_stdout: false, other_findings })
    }

    pub fn of_source(input: Input, config: OracleConfig, tools: &Tools) -> Result<Self> {
        let (options, tools) = (input.options.clone(), prepare::tools_for(&input, &config, tools)?);
        Ok(Self {
            options,
            input: Some(input),
            card: None,
            config,
            tools,
            owns_stdout: false,
            other_findings: Vec::new(),
        })
    }

    /// The subject of a sentence.
    pub fn name(&self) -> &str {
        let whole = if self.options.file.is_some() { "the recording" } else { "the command" };
        self.input.as_ref().map_or(whole, |input| &input.name)
    }

    pub fn origins(&self) -> Cow<'_, Origins> {
        self.input.as_ref().map_or_else(Cow::default, |input| Cow::Borrowed(&input.origins))
    }

    pub(super) fn streams_of_a_command(&self) -> Streams {
        if self.owns_stdout { Streams::OutputToStderr } else { Streams::Inherited }
    }
}

/// The card of this machine that `--run-on` chooses, if a command can be watched on it.
fn card_for(config: &OracleConfig, options: &input::Options) -> Result<Option<Card>> {
    let run_on = &config.settings.run_on;
    // That option describes the stand-in device.
    let Some(builds) = config.comparison.as_ref().filter(|_| options.multiprocessors.is_none())
    else {
        return Ok(None);
    };
    let Some(host) = run_on.choose(builds.bad.arch)?.program_host() else { return Ok(None) };
    match card::find_cupti(None, &builds.bad.toolkit) {
        Ok(cupti) => Ok(Some(Card { host, cupti })),
        Err(why) if run_on.is_auto => {
            remark!("note: the command runs on the stand-in device, and not on the card: {why:#}");
            Ok(None)
        }
        Err(why) => Err(why),
    }
}
