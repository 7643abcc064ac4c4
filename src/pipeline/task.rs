//! What a verb works on: the user's source or command, the question about it, and the tools to answer it.

use super::input::{self, Input};
use super::prepare;
use crate::findings::Finding;
use crate::judge::oracle::{self, InputTraits, OracleConfig};
use crate::launches::standin::Streams;
use crate::ptx::Arch;
use crate::shrink::case::Origins;
use crate::shrink::language;
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::borrow::Cow;

pub struct Task {
    pub options: input::Options,
    /// `None` for a command, until one of its sources is found at fault.
    pub input: Option<Input>,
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
        let Some(file) = &options.file else {
            ensure!(
                options.flags.first().is_some_and(|program| !program.starts_with('-')),
                "name a source before `--`, or give a command after it"
            );
            let traits = InputTraits {
                language: language::cuda(),
                targets: Vec::from_iter(target),
                toolkit: None,
            };
            let config = OracleConfig::new(oracle, traits)?;
            ensure!(
                config.takes_a_command(),
                "--oracle {} needs a source, and takes no command",
                config.choice
            );
            let (options, other_findings) = (options.clone(), Vec::new());
            return Ok(Self {
                options,
                input: None,
                config,
                tools,
                owns_stdout: false,
                other_findings,
            });
        };
        let mut input = Input::read(file, options)?;
        if let Some(target) = target {
            input.targets = vec![target];
        }
        let config = OracleConfig::new(oracle, prepare::traits_of(&input))?;
        Self::of_source(input, config, &tools)
    }

    pub fn of_source(input: Input, config: OracleConfig, tools: &Tools) -> Result<Self> {
        let (options, tools) = (input.options.clone(), prepare::tools_for(&input, &config, tools)?);
        Ok(Self {
            options,
            input: Some(input),
            config,
            tools,
            owns_stdout: false,
            other_findings: Vec::new(),
        })
    }

    /// The subject of a sentence.
    pub fn name(&self) -> &str {
        self.input.as_ref().map_or("the command", |input| &input.name)
    }

    pub fn origins(&self) -> Cow<'_, Origins> {
        self.input.as_ref().map_or_else(Cow::default, |input| Cow::Borrowed(&input.origins))
    }

    pub(super) fn streams_of_a_command(&self) -> Streams {
        if self.owns_stdout { Streams::OutputToStderr } else { Streams::Inherited }
    }
}
