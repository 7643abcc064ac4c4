//! Triage: the experiments on a case, and the verdict that they support.

mod crash;
mod culprit;
pub mod cure;
mod doubts;
mod experiments;
mod host;
mod listings;
pub mod patch;
pub mod set_aside;
mod toolkits;
mod triggers;
mod verdict;
mod workaround;
mod wrong_answer;

pub use triggers::Cures;

use crate::findings::Finding;
use crate::judge::diagnosis::{Cell, Diagnosis, Listing, Log, Quoted, Range, Row, Table, Verdict};
use crate::judge::experiment::{BUDGET_ALONE, EvidenceGap, Fault, Hazard, OpenDoubts};
use crate::shrink::case::Case;
use crate::shrink::case::Origins;
use crate::toolchain::answer::{Answer, Cure};
use crate::toolchain::tools::{Compiler, Tools};
use cure::Search;

pub struct Request<'a> {
    pub tools: &'a Tools,
    /// The input, before any reduction.
    pub original: &'a Case,
    pub origins: &'a Origins,
    /// Without this, only what the verdict rests on is run.
    pub is_thorough: bool,
    pub bisects_toolkits: bool,
}

/// Tries the triggers, and carries the cures back. `case` still knows the user's lines.
pub fn source_cures(request: &Request, fault: Fault, case: &Case) -> Answer<Cures> {
    let cures = match fault {
        Fault::WrongAnswer(comparison) if request.is_thorough => {
            triggers::cures(request, comparison, case)?
        }
        Fault::Hazard(hazard) if request.is_thorough => {
            let in_the_original = hazard.examine(request.tools, Compiler::Nvcc, case)?.run.findings;
            Cures { in_the_original, ..Cures::default() }
        }
        _ => Cures::default(),
    };
    Ok(Cures { lines: case.source.tokens.iter().map(|token| token.site()).collect(), ..cures })
}

/// `case` is as it was written, and has the tokens of the one that `cures` are found in.
pub fn diagnose(
    request: &Request,
    fault: Fault,
    case: &Case,
    cures: impl FnOnce() -> Answer<Cures> + Send,
) -> Answer<Diagnosis> {
    let undetermined = |title: &str, reason: &str| Diagnosis {
        title: title.into(),
        reason: reason.into(),
        doubts: OpenDoubts::only(EvidenceGap::NoValidator),
        ..Diagnosis::default()
    };
    match fault {
        Fault::WrongAnswer(comparison) => wrong_answer::diagnose(request, comparison, case, cures),
        Fault::Crash(crash) => Ok(crash::diagnose(request, crash, case)?),
        Fault::Hazard(hazard) => {
            let mut findings = hazard.examine(request.tools, Compiler::Nvcc, case)?.run.findings;
            findings.retain(|finding| finding.kind == hazard.kind);
            let lines: Vec<_> = findings.iter().map(Finding::to_string).collect();
            let verdict = if hazard.kind.breaks_restrict() {
                Verdict::RestrictContract
            } else {
                Verdict::SourceFault
            };
            let (own_findings, workaround) = if request.is_thorough {
                in_the_original(request, hazard, &cures()?.in_the_original)?
            } else {
                Default::default()
            };
            Ok(Diagnosis {
                verdict,
                workaround,
                own_findings,
                ..source_fault(findings, lines.join("\n"))
            })
        }
        Fault::WholeProgram(comparison, _) => Ok(Diagnosis {
            ran_on: Some(comparison.bad.describe()),
            ..undetermined(
                &format!(
                    "A program's output differs between {} and {}",
                    comparison.good.title(),
                    comparison.bad.title()
                ),
                "The whole program was reduced. compute-sanitizer, where there was one, and the compilers' warnings were its only \
                 guards. They miss races in global memory and most faults of host code, so read the result before you report it.",
            )
        }),
        Fault::Unexplained { title, reason } => Ok(undetermined(title, reason)),
    }
}

/// The finding in the user's own files, and its cure there.
fn in_the_original(
    request: &Request,
    hazard: &Hazard,
    kept: &[Finding],
) -> Answer<(Vec<Quoted>, Option<Cure>)> {
    let (tools, original) = (request.tools, request.original);
    let (validator, budget) = (&hazard.validator, BUDGET_ALONE);
    let before = &cure::examine(tools, validator, original, budget)?;
    let mut findings = before.run.findings.clone();
    findings.retain(|it| it.kind == hazard.kind);
    triggers::kept_first(&mut findings, kept);
    let search = Search { tools, validator, original: (original, request.origins), before, budget };
    let cure = search.run(hazard.kind)?.map(|tested| tested.cure);
    Ok((Quoted::all(&findings, request.origins), cure))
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
        logs: vec![(Log::Checker, explanation)],
        stage: kind,
        findings,
        ..Diagnosis::default()
    }
}
