//! The message and the exit code for every answer but "the fault shows".

use crate::pipeline::Task;
use crate::support::exit::Exit;
use crate::toolchain::answer::{Absence, Findings, NotShown, RunEnd, SourceFault};
use anyhow::Result;

/// An answer other than "it shows", as the command line gives it.
pub struct NotShownMessage {
    pub exit: Exit,
    pub reason: String,
    pub findings: Findings,
}

impl NotShownMessage {
    pub fn of(answer: NotShown, task: &Task) -> Result<Self> {
        let (exit, reason, findings) = match answer {
            NotShown::Error(error) => return Err(error),
            NotShown::Absent(Absence { mut why, non_fatal, .. }) => {
                if !non_fatal.list.is_empty() {
                    why += match non_fatal.list.iter().any(|it| it.kind.is_undefined()) {
                        true => {
                            "\nBut the source has undefined behaviour, which another build or card may bring out:\n"
                        }
                        false => "\nBut there is a warning:\n",
                    };
                    why += excerpt(&non_fatal, task).trim_end();
                }
                (Exit::NotShown, why, non_fatal)
            }
            NotShown::CannotTell(obstacle) => {
                (Exit::Usage, obstacle.to_string(), Findings::default())
            }
            NotShown::SourceFault(SourceFault::Checked(findings, reach)) => {
                (Exit::SourceFault, source_fault_message(&findings, reach, task), findings)
            }
            NotShown::SourceFault(fault) => {
                (Exit::SourceFault, fault.to_string(), Findings::default())
            }
        };
        Ok(Self { exit, reason, findings })
    }

    pub fn print(self) -> Exit {
        super::print_failure(&self.reason);
        self.exit
    }
}

/// The findings with the lines of the user's source, and the fix.
fn excerpt(findings: &Findings, task: &Task) -> String {
    task.origins().explain_with_fix(&findings.list, findings.fix.as_ref().map(|it| &it.advice[..]))
}

fn source_fault_message(findings: &Findings, reach: RunEnd, task: &Task) -> String {
    let shrink = match reach {
        RunEnd::BetweenLaunches | RunEnd::NotBegun => "",
        _ => ", or shrink it with --oracle hazard",
    };
    let mut advice = format!("Fix it first{shrink}.");
    if matches!(reach, RunEnd::Finished | RunEnd::BetweenLaunches) {
        advice += &format!(" If it is benign, add --waive {}.", findings.list[0].kind);
    }
    let (name, excerpt) = (task.name(), excerpt(findings, task));
    let launch =
        String::from_iter(findings.launch.iter().map(|it| format!("note: that is in {it}\n")));
    let is_generated = task.origins().producer.is_some();
    let later_stage = if is_generated { "ptxas" } else { "the compiler" };
    format!(
        "{name} has a fault of its own, whatever {later_stage} does:\n{excerpt}{launch}{advice}"
    )
}
