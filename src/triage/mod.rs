//! Triage: the experiments on a case, and the verdict that they support.

mod crash;
mod experiments;
mod listings;
mod toolkits;
mod triggers;
mod verdict;
mod workaround;
mod wrong_answer;

pub use experiments::{Cell, Row, Table};
pub use listings::Listing;
pub use toolkits::Range;
pub use triggers::Cures;
pub use verdict::Verdict;
pub use workaround::Workaround;

use crate::case::Case;
use crate::execution::Finding;
use crate::input::Origins;
use crate::lab::{Compiler, Lab};
use crate::oracle::Question;
use crate::oracle::compare::Difference;
use anyhow::Result;

pub struct Request<'a> {
    pub lab: &'a Lab,
    /// The input, before any reduction.
    pub original: &'a Case,
    pub origins: &'a Origins,
    /// Without this, only what the verdict rests on is run.
    pub is_thorough: bool,
    pub bisects_toolkits: bool,
}

#[derive(Default)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// One line, fit for a bug tracker.
    pub title: String,
    /// The evidence for the verdict, or what stands in the way of one.
    pub reason: String,
    /// Where the fault lies, as a key that like faults share.
    pub stage: Option<String>,
    pub ran_on: Option<String>,
    pub difference: Option<Difference>,
    /// How far from the expected value a float may be.
    pub slack: f64,
    pub is_flaky: bool,
    pub findings: Vec<Finding>,
    /// The checks that the reduced case has passed.
    pub checks: Vec<String>,
    /// The qualifiers and pragmas whose removal cures the fault.
    pub triggers: Vec<String>,
    pub toolkits: Range,
    pub workaround: Option<Workaround>,
    pub tables: Vec<Table>,
    pub listings: Vec<Listing>,
    /// Logs for the bundle, by file name.
    pub logs: Vec<(String, String)>,
}

/// Tries the triggers, and carries the cures back. `case` still knows the user's lines.
pub fn source_cures(request: &Request, question: Question, case: &Case) -> Result<Cures> {
    match question {
        Question::WrongAnswer(sides) if request.is_thorough => {
            triggers::cures(request, sides, case)
        }
        _ => Ok(Cures::default()),
    }
}

/// `case` is as it was written, and has the tokens of the one that `cures` were found in.
pub fn diagnose(
    request: &Request,
    question: Question,
    case: &Case,
    cures: Cures,
) -> Result<Diagnosis> {
    let undetermined = |title: &str, reason: &str| Diagnosis {
        title: title.into(),
        reason: reason.into(),
        ..Diagnosis::default()
    };
    match question {
        Question::WrongAnswer(sides) => wrong_answer::diagnose(request, sides, case, cures),
        Question::Crash(crash) => crash::diagnose(request, crash, case),
        Question::Hazard(hazard) => {
            let mut findings = hazard.examine(request.lab, Compiler::Nvcc, case)?.run.findings;
            findings.retain(|finding| finding.kind == hazard.kind);
            let lines: Vec<_> = findings.iter().map(Finding::to_string).collect();
            let verdict = if hazard.kind.breaks_restrict() {
                Verdict::RestrictContract
            } else {
                Verdict::SourceFault
            };
            Ok(Diagnosis { verdict, ..source_fault(findings, lines.join("\n")) })
        }
        Question::Program(program) => Ok(Diagnosis {
            ran_on: Some(program.sides.bad.describe()),
            ..undetermined(
                &format!(
                    "A program's output differs between {} and {}",
                    program.sides.good.title(),
                    program.sides.bad.title()
                ),
                "The whole program was reduced. compute-sanitizer, where there was one, and the compilers' warnings were its only \
                 guards. They miss races in global memory and most faults of host code, so read the result before you report it.",
            )
        }),
        Question::Script => Ok(undetermined(
            "A source that a test script accepts",
            "The script alone chose what to keep. Nothing checked that the result is a valid program, or whose fault it shows.",
        )),
    }
}

pub fn source_fault(findings: Vec<Finding>, explanation: String) -> Diagnosis {
    let kind = findings.first().map(|finding| finding.kind.to_string());
    Diagnosis {
        verdict: Verdict::SourceFault,
        title: format!(
            "The source has a fault of its own{}",
            kind.as_ref().map_or(String::new(), |kind| format!(": {kind}"))
        ),
        reason: "A checked run of the unoptimised build finds it, so no optimisation is to blame."
            .into(),
        logs: vec![("findings.txt".into(), explanation)],
        stage: kind,
        findings,
        ..Diagnosis::default()
    }
}
