//! Turns a program with `main` into launches: its host code runs once, against a stand-in for
//! the CUDA runtime that hands each launch to us.

mod build;
pub mod channel;
pub mod describe;
mod device;
mod host_lines;
mod launching;
mod memory;
mod ordering;
mod races;
pub mod reach;
mod runtime;
mod streams;
mod work;

pub use channel::Breakoff::{self, NotCovered};

use crate::answer::{Early, Inquiry, Obstacle, OwnFault, Reach, cannot_tell};
use crate::case::Setup;
use crate::case::launch_file::MOST_MEMORY;
use crate::execution::Finding;
use crate::executor::Executor;
use crate::files;
use crate::lab::Lab;
use crate::process::{self, Group};
use crate::ptx::Arch;
use crate::toolkit::Toolkit;
use crate::toolkit::flags;
use anyhow::Result;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

#[derive(Clone, Copy)]
pub struct HostProgram<'a> {
    pub file: &'a Path,
    /// The file's, and that of any further sources with device code.
    pub text: &'a str,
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
}

/// Runs the program, and shows each launch to `visit` before the unoptimised build executes it.
/// A launch that repeats an earlier one, on the same memory, is not shown again.
pub fn record(
    lab: &Lab,
    executor: &dyn Executor,
    program: &HostProgram,
    visit: impl FnMut(Recorded) -> Result<Next>,
) -> Inquiry<Ended> {
    crate::progress::phase("building the program");
    let built = build::build(lab, program)?;
    let device = device::Device::new(lab, executor, program, built.ptx)?;
    run(device, program, &built.executable, visit).or_else(|error| match Breakoff::of(error)? {
        NotCovered(what) => cannot_tell(Obstacle::NotCovered(what)),
        Breakoff::Faults(findings) => {
            Err(Early::OwnFault(OwnFault::checked(findings, Reach::BetweenLaunches)))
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
    let (mut child, group) = Group::spawn(&mut command)?;
    // It holds the program's end of the channel, which must close when the program ends.
    drop(command);

    let lines = host_lines::HostLines { executable: &executable, user_files: program.user_files };
    let races = races::Races::new(lines);
    let mut runtime =
        runtime::Runtime::new(channel::Channel::new(ours)?, device, races, program.is_waived)?;
    let served = runtime.serve(&mut visit);
    // A process that has begun to exit keeps its status when it is killed.
    drop(group);
    let status = child.wait()?;
    let status = match served {
        Ok(Next::Stop) => None,
        Ok(Next::Continue) => Some(status),
        Err(error) => match Breakoff::of(error)? {
            Breakoff::Closed => Some(status),
            other => return Err(other.into()),
        },
    };
    Ok(Ended { status, launches: runtime.launches, output: process::drain(&mut output)? })
}
