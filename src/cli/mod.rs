//! The command line.

mod batch;
mod cache;
mod capture;
mod check;
mod compare;
mod doctor;
mod execute;
mod findings;
mod init;
mod not_shown;
mod record;
mod reduce;
mod referee;
mod resources;
mod sanitize;
mod toolkit;

use crate::launches::ledger::wrapper;
use crate::support::cancel;
use crate::support::exit::Exit;
use crate::support::log;
use crate::support::output::{self, remark};
use crate::support::{janitor, process};
use crate::toolchain::toolkit::nvrtc;
use crate::toolchain::worker;
use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Subcommand};
use resources::{CacheOptions, Resources};
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  reduce --oracle bad-on-sm120 -- cargo test my_test      find the launch that goes wrong in a test, and shrink it
  reduce sanitize -- sh -c 'cmake -B b && cmake --build b && ctest --test-dir b'
  reduce kernel.cu --oracle bad-on-sm120                  shrink a wrong answer, and say whose fault it is
  reduce test.cu --oracle bad-on-sm120 --compile-commands build
  reduce kernel.cu --oracle differs --good '--toolkit 13.2.86' --bad '--toolkit 13.2.51' -- -arch=sm_120
  reduce crash.cu --oracle compiler-crash -- -std=c++20
  reduce sanitize kernel.cu                               look for races and bad accesses, as in CI
  reduce batch failures/ --oracle bad-on-sm120 --time-limit 8h
  reduce doctor                                           see what this machine can do";

const VERBOSE: &str = "verbose";

const EXITS: &str = "\
Exit status: 0 reduced, or the fault shows; 1 the fault does not show; 2 bad usage or input, or something is
missing; 3 the input has a fault of its own; 130 interrupted. Reducing a program runs it.";

/// The main job has no subcommand, so its arguments are defined beside the subcommands.
struct Cli;

#[derive(Subcommand)]
enum Command {
    /// Ask the oracle once and say why; serves as a test script for other reducers
    Check(check::Check),
    /// Check for races, out-of-bounds accesses and uninitialised values, with no GPU; exits 0 if clean
    Sanitize(sanitize::Sanitize),
    /// Run the experiments and write the report, with no reduction
    Triage(reduce::Triage),
    /// Reduce many cases, and say which distinct faults there are
    Batch(batch::Batch),
    /// Record launches from a running application
    Capture(capture::Capture),
    /// Draft a launch file from the kernels' signatures
    Init(init::Init),
    /// List and install CUDA toolkits
    #[command(subcommand)]
    Toolkit(toolkit::Toolkit),
    /// Show or empty the cache of compiled code and answers
    #[command(subcommand)]
    Cache(cache::Cache),
    /// Say what this machine has, and which oracles it can serve
    Doctor(doctor::Doctor),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    #[command(name = "__execute", hide = true)]
    Execute(execute::Execute),
    #[command(name = "__compare", hide = true)]
    Compare(compare::Compare),
    #[command(name = "__record", hide = true)]
    Record(record::Record),
    #[command(name = "__referee", hide = true)]
    Referee(referee::Referee),
    #[command(name = worker::COMMAND, hide = true)]
    Worker { scratch: PathBuf },
    #[command(name = worker::REPLAY_COMMAND, hide = true)]
    Replay { job: PathBuf },
    #[command(name = worker::RELAY_COMMAND, hide = true)]
    Relay,
    #[command(name = janitor::COMMAND, hide = true)]
    Janitor { folder: PathBuf },
}

impl CommandFactory for Cli {
    fn command() -> clap::Command {
        let command = reduce::Reduce::augment_args(Command::augment_subcommands(
            clap::Command::new("reduce"),
        ));
        command
            .arg(
                clap::Arg::new(VERBOSE)
                    .short('v')
                    .long(VERBOSE)
                    .global(true)
                    .action(clap::ArgAction::SetTrue)
                    .help_heading("Output")
                    .help("Log each command that is run, and why each candidate is rejected"),
            )
            .version(env!("CARGO_PKG_VERSION"))
            .about(format!("{}.\n\n{EXAMPLES}", env!("CARGO_PKG_DESCRIPTION")))
            .long_about(None)
            .after_help(EXITS)
            .args_conflicts_with_subcommands(true)
            .subcommand_negates_reqs(true)
            .args_override_self(true)
            .arg_required_else_help(true)
    }

    fn command_for_update() -> clap::Command {
        Self::command()
    }
}

/// Runs `reduce` on this process's arguments.
pub fn main() -> ExitCode {
    // A build runs this for each compiler call, with arguments that are not ours to parse.
    if let [_, first, rest @ ..] = &Vec::from_iter(std::env::args_os())[..]
        && first == wrapper::COMMAND
    {
        return wrapper::main(rest);
    }
    let matches = Cli::command().try_get_matches().unwrap_or_else(|error| {
        crate::batch::failure::report(error.to_string().trim_start_matches("error: "));
        error.exit()
    });
    let exit = dispatch(&matches).unwrap_or_else(|error| {
        print_failure(&message(&error));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

/// Tells the user, and the batch that started this process if there is one, why it has no result.
fn print_failure(message: &str) {
    remark!("reduce: {message}");
    crate::batch::failure::report(message);
}

/// The error with its causes. An interruption needs only its outermost context.
fn message(error: &anyhow::Error) -> String {
    if Exit::of(error) == Exit::Interrupted { error.to_string() } else { format!("{error:#}") }
}

fn dispatch(matches: &clap::ArgMatches) -> Result<Exit> {
    let has_output_folder = matches!(matches.subcommand_name(), None | Some("triage"));
    log::start(matches.get_flag(VERBOSE), has_output_folder);
    // A batch and a capture wait for their children, to which they pass the signal on.
    let takes_one_input =
        matches!(matches.subcommand_name(), None | Some("check" | "sanitize" | "triage" | "init"));
    cancel::on_signals(if takes_one_input {
        cancel::AfterShutdown::Exit
    } else {
        cancel::AfterShutdown::Wait
    })?;
    // Worker processes have their parent's janitor. The others start no child, and work on a full disk.
    let needs_no_janitor =
        [worker::COMMAND, worker::REPLAY_COMMAND, janitor::COMMAND, "cache", "completions", "man"]
            .iter()
            .any(|name| matches.subcommand_name() == Some(name));
    let _janitor = (!needs_no_janitor).then(janitor::start).transpose()?;
    if takes_one_input {
        process::exit_when_out_of_memory()?;
    }
    if matches.subcommand().is_none() {
        return reduce::Reduce::from_arg_matches(matches)?.run();
    }
    match Command::from_arg_matches(matches)? {
        Command::Check(check) => return check.run(),
        Command::Sanitize(sanitize) => return sanitize.run(),
        Command::Triage(triage) => return triage.run(),
        Command::Batch(batch) => return batch.run(),
        Command::Capture(capture) => return capture.run(),
        Command::Init(init) => return init.run(),
        Command::Toolkit(toolkit) => return toolkit.run(),
        Command::Cache(cache) => return cache.run(),
        Command::Doctor(doctor) => return doctor.run(),
        Command::Execute(execute) => return execute.run(),
        Command::Compare(compare) => return compare.run(),
        Command::Record(record) => return record.run(),
        Command::Referee(referee) => return referee.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reduce", &mut script);
            output::print(script)?
        }
        Command::Man => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            output::print(page)?
        }
        Command::Worker { scratch } => worker::serve(&scratch, nvrtc::server(&scratch))?,
        Command::Replay { job } => worker::replay(&job)?,
        Command::Relay => worker::relay()?,
        Command::Janitor { folder } => janitor::serve(&folder),
    }
    Ok(Exit::Success)
}
