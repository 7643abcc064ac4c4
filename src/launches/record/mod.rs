//! Turns a program with `main` into launches: its host code runs once, against a stand-in for
//! the CUDA runtime that hands each launch to us.

mod build;
pub mod channel;
pub mod describe;
mod device;
mod host_lines;
mod launching;
mod loader_log;
mod memory;
mod ordering;
mod races;
pub mod reach;
mod rejections;
mod runtime;
mod stdin;
mod streams;
mod work;

pub use channel::Breakoff::{self, NotCovered};

use crate::findings::Finding;
use crate::ptx::Arch;
use crate::shrink::case::Setup;
use crate::shrink::case::launch_file::MOST_MEMORY;
use crate::shrink::source::Source;
use crate::support::files;
use crate::support::process::{self, Group};
use crate::toolchain::answer::{Answer, NotShown, Obstacle, Reach, SourceFault, cannot_tell};
use crate::toolchain::executor::Executor;
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::{Result, bail};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

/// How long the program's processes have to end, once they have closed the channel.
const EXIT_TIME: Duration = Duration::from_secs(2);
/// Of a failed program's output, so much of the end is shown.
const SHOWN_LINES: usize = 100;
const SHOWN_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct HostProgram<'a> {
    pub file: &'a Path,
    /// The file's, and that of any further sources with device code.
    pub text: &'a str,
    /// The same with its headers and macros, where that could be had.
    pub source: &'a Source,
    /// As `flags::normalised` leaves them. The target and the optimisation are set here.
    pub flags: &'a [String],
    pub arch: Arch,
    pub toolkit: &'a Toolkit,
    /// The program's own command line.
    pub args: &'a [String],
    /// The names by which findings speak of the user's files.
    pub user_files: &'a [String],
    /// The thread-instructions of one launch.
    pub budget: u64,
    /// Whether a finding is known to be benign.
    pub is_waived: &'a (dyn Fn(&Finding) -> bool + Sync),
}

pub struct Recorded {
    /// One launch, and the memory that it can reach, as it was just before.
    pub setup: Setup,
    /// Counted from 1.
    pub number: usize,
    /// What the launch may reach although `setup` does not hold it.
    pub may_lack: Option<&'static str>,
    /// On a card, the host or another stream could write its memory while it runs.
    pub has_other_writers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Continue,
    Stop,
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if the visitor stopped the program.
    pub status: Option<ExitStatus>,
    pub launches: usize,
    /// Its stdout and stderr, and what its kernels printed.
    pub output: String,
    /// The calls that CUDA would reject, errors first, waived or not.
    pub rejected: Vec<Finding>,
    /// Each way in which launches may have been missed, in a sentence.
    pub gaps: Vec<String>,
    /// Some work was too old or too long to be held against work in other streams.
    pub has_unchecked_overlap: bool,
}

impl Ended {
    /// The end of its output, as a sentence that can follow another.
    pub fn printed(&self) -> String {
        let output = self.output.trim_end();
        if output.is_empty() {
            return "It printed nothing".into();
        }
        let by_lines = output.rmatch_indices('\n').nth(SHOWN_LINES).map_or(0, |(at, _)| at + 1);
        let mut starts = by_lines.max(output.len().saturating_sub(SHOWN_BYTES))..output.len();
        let start = starts.find(|&at| output.is_char_boundary(at)).unwrap_or(output.len());
        format!(
            "{}:\n{}",
            if start == 0 { "It printed" } else { "Its output ends with" },
            &output[start..]
        )
    }
}

/// Runs the program, and shows each launch to `visit` before the unoptimised build executes it.
/// A launch that repeats an earlier one, on the same memory, is not shown again.
pub fn record(
    tools: &Tools,
    executor: &dyn Executor,
    program: &HostProgram,
    visit: impl FnMut(Recorded) -> Result<Next>,
) -> Answer<Ended> {
    crate::support::progress::phase("building the program");
    let built = build::build(tools, program)?;
    let device = device::Device::new(tools, executor, program, built.ptx)?;
    run(device, program, &built.executable, visit).or_else(|error| match Breakoff::of(error)? {
        NotCovered(what) => cannot_tell(Obstacle::NotCovered(what)),
        Breakoff::Faults(findings) => {
            Err(NotShown::SourceFault(SourceFault::checked(findings, Reach::BetweenLaunches)))
        }
        closed => Err(closed.into()),
    })
}

fn run(
    device: device::Device,
    program: &HostProgram,
    image: &[u8],
    mut visit: impl FnMut(Recorded) -> Result<Next>,
) -> Result<Ended> {
    let folder = files::scratch()?;
    let executable = folder.path().join("program");
    files::write_with_mode(&executable, image, 0o700)?;

    let (ours, theirs) = UnixStream::pair()?;
    let mut output = tempfile::tempfile()?;
    let mut command = Command::new(&executable);
    command.arg0(program.file.with_extension("")).args(program.args);
    command.env("REDUCE_ARCHITECTURE", program.arch.number.to_string());
    let limits = program.arch.limits();
    command.env("REDUCE_THREADS", limits.threads_per_multiprocessor.to_string());
    command.env("REDUCE_BLOCKS", limits.blocks_per_multiprocessor.to_string());
    command.env("REDUCE_SHARED", limits.shared_per_block.to_string());
    command.env("REDUCE_RESERVED", limits.reserved_per_block.to_string());
    command.env("REDUCE_MEMORY", MOST_MEMORY.to_string());
    command.env(
        "REDUCE_STREAM_PER_THREAD",
        u8::from(flags::has_stream_per_thread(program.flags)).to_string(),
    );
    command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let fork_note = folder.path().join("fork");
    command.env("REDUCE_FORK_NOTE", &fork_note);
    let loader_log = loader_log::LoaderLog::of(&mut command, folder.path());
    let mut stdin = stdin::Stdin::for_next_run()?;
    stdin.send(&ours)?;
    let (mut child, group) = Group::spawn(&mut command)?;
    // It holds the program's end of the channel, which must close when the program ends.
    drop(command);

    let lines = host_lines::HostLines { executable: &executable, user_files: program.user_files };
    let races = races::Races::new(lines);
    let mut runtime =
        runtime::Runtime::new(channel::Channel::new(ours)?, device, races, program.is_waived)?;
    let served = runtime.serve(&mut visit);
    let has_closed =
        served.as_ref().is_err_and(|it| matches!(it.downcast_ref(), Some(Breakoff::Closed)));
    let is_still_running = has_closed && !group.ends_within(EXIT_TIME);
    // A process that has begun to exit keeps its status when it is killed.
    drop(group);
    let status = Some(child.wait()?).filter(|_| has_closed);
    let has_failed = status.is_some_and(|status| !status.success());
    let rejected = runtime.rejections.findings(&runtime.races.lines, program.source, has_failed);
    let trouble = match has_closed {
        true => std::fs::read_to_string(fork_note).ok().map(|what| NotCovered(what).into()),
        false => served.err(),
    };
    if let Some(error) = trouble {
        // A rejected call is often why the rest goes wrong, so it comes first.
        let is_an_error = |it: &Finding| it.kind.is_error() && !(program.is_waived)(it);
        let errors = Vec::from_iter(rejected.into_iter().filter(is_an_error));
        bail!(match Breakoff::of(error)? {
            Breakoff::Faults(races) => Breakoff::Faults([errors, races].concat()),
            _ if !errors.is_empty() => Breakoff::Faults(errors),
            other => other,
        });
    }
    let mut ended = Ended {
        status,
        launches: runtime.launches,
        output: process::drain(&mut output)?,
        rejected,
        gaps: loader_log.unseen_launches(child.id())?,
        has_unchecked_overlap: runtime.races.has_forgotten
            || runtime.device.lacks_a_footprint.get(),
    };
    if runtime.is_out_of_time {
        ended
            .gaps
            .push("the time limit passed before the program ended; raise --time-limit".into());
    }
    if stdin.was_missed() {
        let gap = "the program reads its standard input, and a terminal is not passed on; redirect it from a file";
        ended.gaps.push(gap.into());
    }
    if is_still_running && ended.gaps.is_empty() {
        ended.gaps.push("a process of the program goes on where its launches are not seen".into());
    }
    if let Some(status) = status.filter(|_| has_failed) {
        ended.gaps.push(format!(
            "the program ended with {status}, so it may not have made all its launches. {}",
            ended.printed()
        ));
    }
    Ok(ended)
}
