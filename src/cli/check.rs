//! `reduce check`: asks the oracle once.

use super::Resources;
use super::not_shown::NotShownMessage;
use crate::findings::Finding;
use crate::judge::oracle;
use crate::pipeline::reproduce::{self, Purpose};
use crate::pipeline::{Task, input};
use crate::support::exit::Exit;
use crate::support::output::answer;
use crate::support::progress::Display;
use crate::toolchain::answer::Findings;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    oracle: oracle::Options,
    /// Print the answer as JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
    #[command(flatten)]
    resources: Resources,
}

impl Check {
    pub fn run(self) -> Result<Exit> {
        let checked = match self.ask() {
            Err(error) if self.json => {
                let (exit, reason) = (Exit::of(&error), super::message(&error));
                let answer = Err(NotShownMessage { exit, reason, findings: Findings::default() });
                CheckResult { answer, warnings: Vec::new() }
            }
            checked => checked?,
        };
        if self.json { checked.print_json() } else { checked.print() }
    }

    fn ask(&self) -> Result<CheckResult> {
        let _display = Display::begin("reading the input");
        let mut task = Task::new(&self.input, &self.oracle, None, self.resources.tools()?)?;
        task.owns_stdout = self.json;
        let reproduced = reproduce::run(&mut task, Purpose::Check);
        let answer = match reproduced {
            Ok(reproduced) => Ok((reproduced.evidence, reproduced.notes)),
            Err(other) => Err(NotShownMessage::of(other, &task)?),
        };

        let told = answer.as_ref().err().map_or(&[][..], |message| &message.findings.list);
        let mut warnings: Vec<(Finding, String)> = Vec::new();
        for finding in task.other_findings.iter().filter(|it| !it.kind.is_error()) {
            let is_waived = task.config.comparison.iter().any(|it| it.validator.waives(finding));
            let mut known = told.iter().chain(warnings.iter().map(|(known, _)| known));
            if !is_waived && !known.any(|it| (it.kind, &it.sites) == (finding.kind, &finding.sites))
            {
                warnings
                    .push((finding.clone(), task.origins().explain(std::slice::from_ref(finding))));
            }
        }
        Ok(CheckResult { answer, warnings })
    }
}

struct CheckResult {
    /// The evidence and the notes, if the fault shows.
    answer: Result<(String, Vec<String>), NotShownMessage>,
    /// The warnings that are no part of the answer, each with its text.
    warnings: Vec<(Finding, String)>,
}

impl CheckResult {
    fn print(self) -> Result<Exit> {
        let exit = match self.answer {
            Ok((evidence, notes)) => {
                answer!("the fault shows: {evidence}")?;
                notes.iter().try_for_each(|note| answer!("note: {note}"))?;
                Exit::Success
            }
            Err(NotShownMessage { exit: Exit::NotShown, reason, .. }) => {
                answer!("{reason}")?;
                Exit::NotShown
            }
            Err(message) => message.print(),
        };
        self.warnings.iter().try_for_each(|(_, text)| answer!("{}", text.trim_end()))?;
        Ok(exit)
    }

    fn print_json(self) -> Result<Exit> {
        let (exit, reason, notes, findings) = match self.answer {
            Ok((evidence, notes)) => (Exit::Success, evidence, notes, Findings::default()),
            Err(NotShownMessage { exit, reason, findings }) => (exit, reason, Vec::new(), findings),
        };
        let with_level = |finding: &Finding| {
            let mut entry = serde_json::json!(finding);
            entry["level"] = finding.kind.level().into();
            entry
        };
        let all = findings.list.iter().chain(self.warnings.iter().map(|(warning, _)| warning));
        let answer = serde_json::json!({
            "format": 1, "shows": exit == Exit::Success, "exit": exit as u8,
            "reason": reason, "notes": notes, "findings": Vec::from_iter(all.map(with_level)),
            "cure": findings.fix.map(|fix| fix.advice),
        });
        answer!("{answer:#}").map(|()| exit)
    }
}
