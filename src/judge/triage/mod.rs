//! Triage: runs experiments on a reduced case, and gives the verdict that they support.

mod crash;
mod doubts;
pub mod fix;
mod host;
mod listings;
pub mod patch;
mod request;
pub mod suppressed;
mod tester;
mod toolkits;
mod triggers;
mod verdict;
mod workaround;
mod wrong_answer;
mod wrong_instruction;

pub use request::Request;
pub use triggers::Workarounds;

use crate::findings::Finding;
use crate::judge::diagnosis::{Cell, Diagnosis, Listing, Log, Quoted, Range, Row, Table, Verdict};
use crate::judge::experiment::{BUDGET_WITHOUT_GPU, EvidenceGap, Fault, Hazard, OpenDoubts};
use crate::shrink::case::Case;
use crate::toolchain::answer::{Answer, Fix};
use crate::toolchain::tools::Compiler;
use fix::Search;

/// Finds the small changes that make the fault disappear, and tries them on the original. The tokens of
/// `case` must still have their original line numbers.
pub fn workarounds(request: &Request, fault: Fault, case: &Case) -> Answer<Workarounds> {
    let trigger_results = match fault {
        Fault::WrongAnswer(comparison) if request.is_thorough => {
            triggers::test_all(request, comparison, case)?
        }
        Fault::Hazard(hazard) if request.is_thorough => {
            let in_the_original = hazard.examine(request.tools, Compiler::Nvcc, case)?.run.findings;
            Workarounds { in_the_original, ..Workarounds::default() }
        }
        _ => Workarounds::default(),
    };
    Ok(Workarounds {
        lines: case.source.tokens.iter().map(|token| token.site()).collect(),
        ..trigger_results
    })
}

/// Gives the verdict. `case` has the line numbers of the written result, and the same tokens as the
/// case that `trigger_results` come from.
pub fn diagnose(
    request: &Request,
    fault: Fault,
    case: &Case,
    trigger_results: impl FnOnce() -> Answer<Workarounds> + Send,
) -> Answer<Diagnosis> {
    let undetermined = |title: &str, reason: &str| Diagnosis {
        title: title.into(),
        reason: reason.into(),
        doubts: OpenDoubts::only(EvidenceGap::NoValidator),
        ..Diagnosis::default()
    };
    match fault {
        Fault::WrongAnswer(comparison) => {
            wrong_answer::diagnose(request, comparison, case, trigger_results)
        }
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
            let (quoted, workaround) = if request.is_thorough {
                in_the_original(request, hazard, &trigger_results()?.in_the_original)?
            } else {
                Default::default()
            };
            Ok(Diagnosis {
                verdict,
                workaround,
                source_findings: quoted,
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
                 checks. They miss races in global memory and most errors in host code, so read the result before you report it.",
            )
        }),
        Fault::Unexplained { title, reason } => Ok(undetermined(title, reason)),
    }
}

/// Returns the hazard's findings in the user's own files, and a tested fix for them.
fn in_the_original(
    request: &Request,
    hazard: &Hazard,
    kept: &[Finding],
) -> Answer<(Vec<Quoted>, Option<Fix>)> {
    let (tools, original) = (request.tools, request.original);
    let (validator, budget) = (&hazard.validator, BUDGET_WITHOUT_GPU);
    let before = &fix::examine(tools, validator, original, budget)?;
    let mut findings = before.run.findings.clone();
    findings.retain(|it| it.kind == hazard.kind);
    triggers::kept_first(&mut findings, kept);
    let search = Search { tools, validator, original: (original, request.origins), before, budget };
    let fix = search.run(hazard.kind)?.map(|tested| tested.fix);
    Ok((Quoted::all(&findings, request.origins), fix))
}

/// The diagnosis for an input that the validator rejects.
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
