//! The command line.

mod capture;
mod execute;
mod record;

use crate::exit::Exit;
use crate::{process, worker};
use anyhow::Result;
use clap::Parser;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Parser)]
#[command(name = "reduce", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record launches from a running application
    Capture(capture::Capture),
    #[command(name = "__execute", hide = true)]
    Execute(execute::Execute),
    #[command(name = "__record", hide = true)]
    Record(record::Record),
    #[command(name = worker::COMMAND, hide = true)]
    Worker { scratch: PathBuf },
}

/// Runs `reduce` on this process's arguments.
pub fn main() -> ExitCode {
    let exit = dispatch(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("reduce: {error:#}");
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

fn dispatch(cli: Cli) -> Result<Exit> {
    process::catch_interrupts()?;
    match cli.command {
        Command::Capture(capture) => capture.run(),
        Command::Execute(execute) => execute.run(),
        Command::Record(record) => record.run(),
        Command::Worker { scratch } => worker::serve(&scratch).map(|()| Exit::Success),
    }
}
