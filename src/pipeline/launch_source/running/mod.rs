//! Runs a program on the stand-in device, and connects the device to the sources and the visitor.

mod summary;

use super::live::{LiveLaunch, Runner};
use super::race::Race;
use super::sources::Sources;
use crate::findings::{Finding, Site};
use crate::launches::callers::{Caller, HostLines, ProcessInfo};
use crate::launches::compilers::CompilerWatcher;
use crate::launches::describe;
use crate::launches::error::RecordingError;
use crate::launches::ledger::image::CodeImage;
use crate::launches::standin::{
    self, Backend, Device, Ended, Execution, PendingLaunch, RacingLaunch, SourceId, Streams,
};
use crate::pipeline::launch_source::interface::{
    Next, RunLimits, SourceSummary, TimeLimit, Visitor,
};
use crate::pipeline::launch_source::omission::Omission;
use crate::ptx::Definition;
use crate::ptx::launch::Plan;
use crate::shrink::source::Source;
use crate::support::progress::phase;
use crate::support::sync::{into_inner, lock};
use crate::toolchain::answer::{Answer, NotShown, Obstacle};
use anyhow::Result;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

pub struct Run<'a> {
    pub sources: Sources<'a>,
    pub compilers: CompilerWatcher,
    pub visitor: &'a dyn Visitor,
    pub limits: RunLimits<'a>,
    pub host_lines: HostLines,
    /// The source of a program with `main`. `None` for a command.
    pub program: Option<&'a Source>,
}

struct Running<'a> {
    sources: Sources<'a>,
    visitor: &'a dyn Visitor,
    limits: RunLimits<'a>,
    host_lines: Arc<HostLines>,
    is_a_command: bool,
    visited: AtomicUsize,
    /// The first kernel that `--kernel` left out, and the first with several arguments in one allocation.
    not_matched: OnceLock<String>,
    shares_an_allocation: OnceLock<String>,
    /// Why a program with `main` could not go on.
    obstacle: Mutex<Option<Obstacle>>,
}

impl Run<'_> {
    pub fn start(self, command: &mut Command, streams: Streams) -> Answer<(SourceSummary, Ended)> {
        let Self { sources, compilers, visitor, limits, host_lines, program } = self;
        let (arch, options) = (sources.card, sources.options);
        let multiprocessors = options.multiprocessors.unwrap_or(arch.multiprocessors());
        let device = Device {
            arch,
            multiprocessors,
            release: sources.config.builds()?.bad.toolkit.release().0,
        };
        let (visited, not_matched, shares_an_allocation, obstacle) = Default::default();
        let (host_lines, is_a_command) = (Arc::new(host_lines), program.is_none());
        let running = Running {
            sources,
            visitor,
            limits,
            host_lines,
            is_a_command,
            visited,
            not_matched,
            shares_an_allocation,
            obstacle,
        };
        phase("running the program");
        let ended = compilers.watch_during(|| standin::run(&running, device, command, streams))?;
        if let Some(obstacle) = into_inner(running.obstacle) {
            return Err(NotShown::CannotTell(obstacle));
        }

        let launches =
            if options.kernel.is_some() { running.visited.into_inner() } else { ended.launches };
        let mut omissions = summary::omissions(&ended, launches, is_a_command);
        omissions.extend(into_inner(running.sources.omissions));
        omissions.extend(running.not_matched.into_inner().map(Omission::NotMatched));
        omissions.extend(running.shares_an_allocation.into_inner().map(Omission::SharedAllocation));
        let has_failed = ended.status.is_some_and(|status| !status.success());
        let rejected_calls = ended.rejections.findings(&running.host_lines, program, has_failed);
        Ok((SourceSummary { launches: Some(launches), rejected_calls, omissions }, ended))
    }
}

fn go_on(next: Next) -> Result<()> {
    match next {
        Next::Continue => Ok(()),
        Next::StopProcess => Err(RecordingError::ProcessStopped.into()),
        Next::Stop => Err(RecordingError::AllStopped.into()),
    }
}

impl Running<'_> {
    /// The error that stops the process for which there is no answer.
    fn stop_for(&self, failure: NotShown) -> anyhow::Error {
        match failure {
            NotShown::CannotTell(Obstacle::NotCovered(what)) => {
                RecordingError::NotCovered(what).into()
            }
            NotShown::CannotTell(obstacle) if !self.is_a_command => {
                lock(&self.obstacle).get_or_insert(obstacle);
                RecordingError::AllStopped.into()
            }
            NotShown::Error(error) => error,
            other => {
                RecordingError::NotCovered(format!("this code, since {}", other.summary())).into()
            }
        }
    }

    fn buffer_names(&self, source: SourceId, plan: &Plan) -> Answer<Vec<String>> {
        let module = self.sources.get(source).module_of(&plan.launches[0].entry)?;
        Ok(describe::buffer_names(plan, module.declarations()))
    }

    /// One of several tests may take half of the time that is left, so that it cannot starve the others.
    fn deadline_for(&self, process: &ProcessInfo) -> Option<Instant> {
        let (deadline, now) = (self.deadline()?, Instant::now());
        Some(if process.is_root {
            deadline
        } else {
            now + deadline.saturating_duration_since(now) / 2
        })
    }
}

impl Backend for Running<'_> {
    fn open(&self, images: &[Arc<CodeImage>], process: &ProcessInfo) -> Result<SourceId> {
        self.sources.open_images(images, process)
    }

    fn definition(&self, source: SourceId, symbol: &str) -> Result<Option<Definition>> {
        let source = self.sources.get(source);
        let found = source.builds.definition(
            &source.tools,
            (&source.comparison.validator.build, None),
            symbol,
        );
        Ok(found.map_err(|failure| self.stop_for(failure))?.map(|(_, definition)| definition))
    }

    fn launch(&self, mut pending: PendingLaunch) -> Result<Execution> {
        self.limits.time.inspect(|limit| limit.begin());
        let names = self
            .buffer_names(pending.source, &pending.plan)
            .map_err(|failure| self.stop_for(failure))?;
        pending.plan.buffers.iter_mut().zip(names).for_each(|(buffer, name)| buffer.name = name);
        let launch = LiveLaunch {
            source: self.sources.get(pending.source),
            deadline: self.deadline_for(&pending.caller.process),
            runner: if self.is_a_command { Runner::Command } else { Runner::Program },
            host_lines: self.host_lines.clone(),
            execution: OnceLock::new(),
            pending,
        };
        let name = || crate::ptx::names::without_arguments(&launch.pending.name).to_owned();
        if self.sources.options.selects(&launch.pending.name) {
            self.visited.fetch_add(1, Relaxed);
            if launch.pending.shares_an_allocation {
                self.shares_an_allocation.get_or_init(name);
            }
            go_on(self.visitor.live(&launch)?)?;
        } else {
            self.not_matched.get_or_init(name);
        }
        let is_selected = self.sources.options.selects(&launch.pending.name);
        launch.execute(self.limits.budget, is_selected).map_err(|failure| self.stop_for(failure))
    }

    fn files(&self, source: SourceId) -> Vec<String> {
        self.sources.get(source).builds.source().files().to_vec()
    }

    fn locate(&self, source: SourceId, site: Site) -> Site {
        self.sources.get(source).locate(site)
    }

    fn buffer_name(&self, source: SourceId, plan: &Plan, buffer: usize) -> Option<String> {
        self.buffer_names(source, plan).ok()?.into_iter().nth(buffer)
    }

    fn report(
        &self,
        finding: Finding,
        caller: &Caller,
        launches: Option<[RacingLaunch; 2]>,
    ) -> Result<()> {
        let (occasion, sources) = (&|| caller.occasion(), &self.sources);
        go_on(self.visitor.race(Race { finding, occasion, sources, launches })?)
    }

    fn host_lines(&self) -> &HostLines {
        &self.host_lines
    }

    fn deadline(&self) -> Option<Instant> {
        self.limits.time.and_then(TimeLimit::deadline)
    }
}
