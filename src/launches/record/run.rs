//! Starts the built program, serves its requests, and sums up how it ended.

use super::program::{Ended, HostProgram, Next, Recorded};
use super::{build, device, dispatch, host_lines, loader_log, races, runtime, stdin};
use crate::findings::Finding;
use crate::launches::channel::Channel;
use crate::launches::error::RecordingError::{self, NotCovered};
use crate::shrink::case::launch_file::MAX_MEMORY;
use crate::support::files;
use crate::support::process::{self, Group};
use crate::toolchain::answer::{Answer, NotShown, Obstacle, RunEnd, SourceFault, cannot_tell};
use crate::toolchain::executor::Executor;
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::{Result, bail};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// How long the program's processes have to end, once they have closed the channel.
const EXIT_TIME_LIMIT: Duration = Duration::from_secs(2);

/// Runs the program, and passes each launch to `visit` before the unoptimised build executes it. A
/// launch that repeats an earlier one, on the same memory, is not passed again.
pub fn record(
    tools: &Tools,
    executor: &dyn Executor,
    program: &HostProgram,
    visit: impl FnMut(Recorded) -> Result<Next>,
) -> Answer<Ended> {
    crate::support::progress::phase("building the program");
    let built = build::build(tools, program)?;
    let device = device::Device::new(tools, executor, program, built.ptx)?;
    run(device, program, &built.executable, visit).or_else(|error| match error.downcast()? {
        NotCovered(what) => cannot_tell(Obstacle::NotCovered(what)),
        RecordingError::HostErrors(findings) => {
            Err(NotShown::SourceFault(SourceFault::checked(findings, RunEnd::BetweenLaunches)))
        }
        closed => Err(closed.into()),
    })
}

fn run(
    device: device::Device,
    program: &HostProgram,
    image: &[u8],
    visit: impl FnMut(Recorded) -> Result<Next>,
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
    command.env("REDUCE_MEMORY", MAX_MEMORY.to_string());
    command.env(
        "REDUCE_STREAM_PER_THREAD",
        u8::from(flags::has_stream_per_thread(program.flags)).to_string(),
    );
    command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let fork_error_file = folder.path().join("fork");
    command.env("REDUCE_FORK_ERROR_FILE", &fork_error_file);
    let loader_log = loader_log::LoaderLog::enable(&mut command, folder.path());
    let mut stdin = stdin::Stdin::for_next_run()?;
    stdin.send(&ours)?;
    let (mut child, group) = Group::spawn(&mut command)?;
    // The command holds the program's end of the channel, which must close when the program ends.
    drop(command);

    let lines = host_lines::HostLines::new(image, program.user_files);
    let races = races::RaceDetector::new(lines);
    let mut runtime = runtime::Runtime::new(Channel::new(ours)?, device, races, program.is_waived)?;
    let served = dispatch::serve(&mut runtime, visit);
    let has_closed = served
        .as_ref()
        .is_err_and(|it| matches!(it.downcast_ref(), Some(RecordingError::Disconnected)));
    let is_still_running = has_closed && !group.ends_within(EXIT_TIME_LIMIT);
    // A process that has begun to exit keeps its status when it is killed.
    drop(group);
    let status = Some(child.wait()?).filter(|_| has_closed);
    let has_failed = status.is_some_and(|status| !status.success());
    let rejected = runtime.rejections.findings(&runtime.races.lines, program.source, has_failed);
    let failure = match has_closed {
        true => std::fs::read_to_string(fork_error_file).ok().map(|what| NotCovered(what).into()),
        false => served.err(),
    };
    if let Some(error) = failure {
        // A rejected call is often why the rest goes wrong, so it comes first.
        let is_an_error = |it: &Finding| it.kind.is_error() && !(program.is_waived)(it);
        let errors = Vec::from_iter(rejected.into_iter().filter(is_an_error));
        bail!(match error.downcast()? {
            RecordingError::HostErrors(races) =>
                RecordingError::HostErrors([errors, races].concat()),
            _ if !errors.is_empty() => RecordingError::HostErrors(errors),
            other => other,
        });
    }
    let mut ended = Ended {
        status,
        launches: runtime.launches,
        output: process::drain(&mut output)?,
        rejected,
        gaps: loader_log.unseen_launches(child.id())?,
        has_unchecked_overlap: runtime.races.has_dropped_unordered
            || runtime.device.has_missing_footprint.get(),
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
