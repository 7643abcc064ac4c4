//! The launches of a single source with `main`, which we build and run on the stand-in device.

use super::interface::{LaunchSource, RunLimits, SourceSummary, Visitor};
use super::live::LiveSource;
use super::running::Run;
use super::sources::Sources;
use crate::launches::callers::HostLines;
use crate::launches::compilers::CompilerWatcher;
use crate::launches::program::{self, HostProgram};
use crate::launches::standin::{self, Ended, Streams};
use crate::pipeline::prepare::PreparedInput;
use crate::shrink::source::Source;
use crate::support::progress::phase;
use crate::support::{files, process};
use crate::toolchain::answer::Answer;
use crate::toolchain::toolkit::flags;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub struct Program<'a> {
    prepared: PreparedInput<'a>,
    source: &'a Source,
    limits: RunLimits<'a>,
}

impl<'a> Program<'a> {
    /// `None` unless the input is C++ with a `main`.
    pub fn open(prepared: PreparedInput<'a>, limits: RunLimits<'a>) -> Option<Self> {
        let source = prepared.variants.first()?.as_cpp()?;
        let has_main = source.tokens.windows(2).any(|it| it[0].text == "main" && it[1].text == "(");
        has_main.then_some(Self { prepared, source, limits })
    }

    pub fn run(&self, visitor: &dyn Visitor) -> Answer<(SourceSummary, Ended)> {
        let PreparedInput { input, tools, config, .. } = self.prepared;
        let good = &config.builds()?.good;
        let mut flags = flags::overridden(&input.flags, &flags::macros(&good.flags));
        flags.extend(input.linked_files.clone());
        let (toolkit, arch) = (&good.toolkit, good.arch);
        let program =
            HostProgram { file: &input.file, text: &input.text, flags: &flags, arch, toolkit };

        phase("building the program");
        let (built, library, own) = std::thread::scope(|scope| {
            let built = process::begin(scope, || program::build(tools, &program));
            let library = process::begin(scope, || standin::build_library(tools, toolkit, &flags));
            let own = LiveSource::new(self.prepared, true);
            (built(), library(), own)
        });
        let (built, folder) = (built?, files::scratch()?);
        let executable = folder.path().join("program");
        files::write_with_mode(&executable, &built.executable, 0o700)?;
        let mut command = Command::new(&executable);
        command.arg0(input.file.with_extension("")).args(&input.options.arguments);
        standin::install(&library?, toolkit, &folder.path().join("lib"), &mut command)?;

        let sources = Sources::new(&input.options, config, tools)?.with_own(own?, built.own_code);
        let compilers = CompilerWatcher::new()?;
        if flags.iter().any(|flag| flag.contains("nvrtc")) {
            compilers.install(tools, toolkit, &mut command)?;
        }
        let host_lines = HostLines::Labelled(self.source.files());
        let run = Run {
            sources,
            compilers,
            visitor,
            limits: self.limits,
            host_lines,
            program: Some(self.source),
        };
        run.start(&mut command, Streams::Captured)
    }
}

impl LaunchSource for Program<'_> {
    fn for_each_launch(&self, visitor: &dyn Visitor) -> Answer<SourceSummary> {
        self.run(visitor).map(|(summary, _)| summary)
    }
}
