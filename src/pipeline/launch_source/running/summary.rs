//! Says in the user's terms what a run on the stand-in device has missed.

use crate::launches::standin::{Ended, Gap};
use crate::pipeline::launch_source::omission;
use crate::pipeline::launch_source::omission::Omission::{self, UnseenLaunches};
use crate::pipeline::launch_source::sources::HOW_TO_REBUILD;

/// The limits on how much of the end of a failed program's output is shown.
const MAX_SHOWN_LINES: usize = 100;
const MAX_SHOWN_BYTES: usize = 16 << 10;
/// The dynamic linker's exit status for a symbol that it cannot find.
const MISSING_SYMBOL: i32 = 127;
const ON_A_CARD: &str = "Run this command on a machine with a card, or run `reduce capture` there and `reduce sanitize FOLDER` here";

pub fn omissions(ended: &Ended, checked_launches: usize, is_a_command: bool) -> Vec<Omission> {
    let subject = if is_a_command { "the command" } else { "the program" };
    // A command's own output is on the screen already.
    let printed = if is_a_command { String::new() } else { format!(". {}", quoted(&ended.output)) };
    let mut omissions =
        Vec::from_iter(ended.gaps.iter().map(|gap| explain(gap, subject, is_a_command)));
    if let Some(status) = ended.status.filter(|status| !status.success()) {
        let mut gap = omission::failure(subject, status);
        if status.code() == Some(MISSING_SYMBOL) && !is_a_command {
            gap += ". If it calls a function that another file defines, name that file or its library after `--`";
        }
        omissions.push(UnseenLaunches(gap + &printed));
    }
    if checked_launches == 0 && ended.status.is_some() && !omissions.iter().any(Omission::is_gap) {
        omissions.push(UnseenLaunches(match (ended.launches, is_a_command) {
            (0, false) => format!("the program launched no kernel. If it needs arguments, give each with --arg{printed}"),
            (launches, _) => omission::no_launch_of_a_command(launches > 0),
        }));
    }
    omissions
}

fn explain(gap: &Gap, subject: &str, is_a_command: bool) -> Omission {
    UnseenLaunches(match gap {
        Gap::UncheckedOverlap => return Omission::UncheckedOverlap,
        Gap::AssumedWait => return Omission::AssumedWait,
        Gap::NotCovered { what, process } => {
            return Omission::NotCovered { what: what.clone(), process: is_a_command.then(|| process.clone()) };
        }
        Gap::ForeignRuntime(file) if file.contains("-packages/") => {
            format!("{file} has a CUDA runtime of its own, as PyTorch and CuPy do, which needs a card. {ON_A_CARD}")
        }
        Gap::ForeignRuntime(file) if is_a_command => format!(
            "{file} has a CUDA runtime of its own, which needs a card. {HOW_TO_REBUILD}. Or else: {ON_A_CARD}"
        ),
        Gap::ForeignRuntime(file) => format!(
            "{file} has a CUDA runtime of its own, which needs a card. Give its sources after `--` instead, or give \
             the command that builds and runs it all: `reduce sanitize -- COMMAND`"
        ),
        Gap::ForeignDriver(file) => format!("a process loaded the driver {file} by its path, so its launches were not seen"),
        Gap::Hung(process) => format!("`{process}` seemed to hang in its host code, and was stopped"),
        Gap::Outlived => omission::outlived(subject),
        Gap::TimeLimit => omission::time_limit(subject),
        Gap::MissedInput => {
            "the program reads its standard input, and a terminal is not passed on; redirect it from a file".into()
        }
    })
}

/// Quotes the end of a program's output, as a sentence.
fn quoted(output: &str) -> String {
    let output = output.trim_end();
    if output.is_empty() {
        return "It printed nothing".into();
    }
    let by_lines = output.rmatch_indices('\n').nth(MAX_SHOWN_LINES).map_or(0, |(at, _)| at + 1);
    let mut starts = by_lines.max(output.len().saturating_sub(MAX_SHOWN_BYTES))..output.len();
    let start = starts.find(|&at| output.is_char_boundary(at)).unwrap_or(output.len());
    format!(
        "{}:\n{}",
        if start == 0 { "It printed" } else { "Its output ends with" },
        &output[start..]
    )
}
