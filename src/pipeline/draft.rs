//! A launch file that `reduce init` drafted and nobody edited. Its sizes are guesses, so a run of it
//! can neither blame a kernel nor quite clear it.

use super::input::Input;
use super::launch_source::launch_file_path;
use crate::findings::{Finding, Kind};
use crate::judge::oracle::Reproduced;
use crate::shrink::case::launch_file;
use crate::toolchain::answer::{Answer, NotShown, SourceFault, unusable};
use std::path::PathBuf;

pub struct UneditedDraft(PathBuf);

impl UneditedDraft {
    pub fn of(input: &Input) -> Option<Self> {
        launch_file_path(input).filter(|path| launch_file::is_unedited_draft(path)).map(Self)
    }

    /// Whether wrong sizes or values can give this finding to a correct kernel. A race seldom depends on them.
    pub fn may_cause(kind: Kind) -> bool {
        kind.is_error()
            && !matches!(kind, Kind::SharedRace | Kind::GlobalRace)
            && !kind.breaks_restrict()
    }

    pub fn note(&self) -> String {
        format!(
            "{} is an unedited draft, whose sizes and values may not be those of a real launch",
            self.0.display()
        )
    }

    /// The message for a finding that the draft may have caused.
    pub fn caveat(&self, finding: impl std::fmt::Display) -> String {
        format!(
            "this may come from the guesses in {}, so set its sizes and values, or remove its line `# unedited draft`: {finding}",
            self.0.display()
        )
    }

    /// Turns an answer that the draft may have caused into "cannot tell", and adds a note to any other.
    pub fn qualify(&self, mut answer: Answer<Reproduced>) -> Answer<Reproduced> {
        let require_other_cause =
            |findings: &[Finding]| match findings.iter().find(|it| it.kind.is_fatal()) {
                Some(finding) if Self::may_cause(finding.kind) => unusable(self.caveat(finding)),
                _ => Ok(()),
            };
        match &mut answer {
            Ok(reproduced) if reproduced.hazard().is_some_and(Self::may_cause) => {
                return unusable(self.caveat(&reproduced.evidence));
            }
            Ok(reproduced) => reproduced.notes.push(self.note()),
            Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) => {
                require_other_cause(&findings.list)?;
            }
            Err(NotShown::Absent(absence)) => {
                require_other_cause(&absence.non_fatal.list)?;
                absence.why += &format!("\nnote: {}", self.note());
            }
            Err(_) => {}
        }
        answer
    }
}
