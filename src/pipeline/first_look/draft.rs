//! A launch that `reduce init` only guessed must neither accuse a kernel nor quite clear it.

use super::Survey;
use crate::findings::{Finding, Kind};
use crate::judge::experiment::Fault;
use crate::judge::oracle::Started;
use crate::toolchain::answer::{Answer, NotShown, SourceFault, unfit};
use std::path::Path;

/// Whether wrong sizes or values can give it to a correct kernel. A race seldom depends on them.
fn may_be_the_drafts(kind: Kind) -> bool {
    kind.is_error()
        && !matches!(kind, Kind::SharedRace | Kind::GlobalRace)
        && !kind.breaks_restrict()
}

fn note(path: &Path) -> String {
    format!(
        "{} is an unedited draft, whose sizes and values may not be those of a real launch",
        path.display()
    )
}

fn doubt(finding: impl std::fmt::Display, path: &Path) -> String {
    format!(
        "this may come from the guesses in {}, so set its sizes and values, or remove its line `# unedited draft`: {finding}",
        path.display()
    )
}

/// `answer` is for the draft at `path`.
pub fn qualified(mut answer: Answer<Started>, path: &Path) -> Answer<Started> {
    let first_fault = |list: &[Finding]| list.iter().find(|it| it.kind.is_fatal()).cloned();
    match &mut answer {
        Ok(started) => match started.oracle.fault() {
            Fault::Hazard(hazard) if may_be_the_drafts(hazard.kind) => {
                return unfit(doubt(&started.evidence, path));
            }
            _ => started.notes.push(note(path)),
        },
        Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) => {
            if let Some(finding) =
                first_fault(&findings.list).filter(|it| may_be_the_drafts(it.kind))
            {
                return unfit(doubt(finding, path));
            }
        }
        Err(NotShown::Absent(absence)) => {
            if let Some(finding) =
                first_fault(&absence.lesser.list).filter(|it| may_be_the_drafts(it.kind))
            {
                return unfit(doubt(finding, path));
            }
            absence.why += &format!("\nnote: {}", note(path));
        }
        Err(_) => {}
    }
    answer
}

impl Survey {
    /// All of its findings are from the draft at `path`.
    pub(super) fn qualify(&mut self, path: &Path) {
        let doubted = self.findings.extract_if(.., |(finding, _)| may_be_the_drafts(finding.kind));
        self.gaps.extend(doubted.map(|(finding, _)| doubt(finding, path)));
        self.note(note(path));
    }
}
