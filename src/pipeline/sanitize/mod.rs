//! `reduce sanitize`: every launch gets the checks, and all findings are kept.

mod launch;
mod results;

pub use results::SanitizeResults;

use super::draft::UneditedDraft;
use super::fix::FixSearch;
use super::input::Input;
use super::launch_source::{self, Claim, SourceSummary, SourcedLaunch};
use super::prepare::{PreparedInput, with_prepared};
use crate::judge::experiment::Comparison;
use crate::judge::oracle::Question;
use crate::support::cancel;
use crate::toolchain::answer::{Answer, NotShown, Obstacle, SourceFault};
use crate::toolchain::tools::Tools;
use launch::Sanitizer;
use std::ops::ControlFlow;

/// A program's launch runs only after its checked run has ended, so it needs no limit of its own.
const NO_BUDGET: u64 = u64::MAX;

/// Never fails: whatever ends the run early is a gap in the results.
pub fn run(input: &mut Input, tools: &Tools, question: &Question) -> SanitizeResults {
    let mut results = SanitizeResults::default();
    let ended = with_prepared(input, tools, question, |prepared| {
        check_all(prepared, question.builds()?, &mut results)
    });
    match ended {
        Ok(()) => {}
        Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) => {
            results.add(findings);
            results.gaps.push("what would follow the finding that ends the run".into());
        }
        Err(_) if cancel::is_cancelled() => results.gaps.push(
            "the time limit passed in a build or in the program's own code; raise --time-limit"
                .into(),
        ),
        Err(NotShown::CannotTell(gap @ Obstacle::NotCovered(_))) => {
            results.gaps.push(format!("{gap}; write a launch file for the rest (reduce init)"))
        }
        Err(other) => results.gaps.push(other.to_string()),
    }
    if let Some(draft) = UneditedDraft::of(input) {
        let unsure = results.findings.extract_if(.., |(it, _)| UneditedDraft::may_cause(it.kind));
        results.gaps.extend(unsure.map(|(finding, _)| draft.caveat(finding)));
        results.note(draft.note());
    }
    results
}

fn check_all(
    prepared: PreparedInput,
    comparison: &Comparison,
    results: &mut SanitizeResults,
) -> Answer {
    let source = launch_source::open(prepared, comparison, NO_BUDGET)?;
    let (mut sanitizer, mut ended) = (Sanitizer::new(prepared, comparison, results), Ok(()));
    let summary = source.for_each_launch(&mut |launch| {
        ended = check_launch(prepared, &mut sanitizer, launch);
        if ended.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let case = sanitizer.trapped_case;
    match summary {
        Ok(summary) => add_summary(results, summary, comparison),
        Err(failure) => ended = Err(failure),
    }
    if let Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) = &mut ended {
        FixSearch { prepared, comparison, case, budget: NO_BUDGET }.add_fix_to(findings)?;
    }
    ended
}

fn check_launch(
    prepared: PreparedInput,
    sanitizer: &mut Sanitizer,
    SourcedLaunch { setup, recording }: SourcedLaunch,
) -> Answer {
    let is_recorded = recording.is_some();
    let ended =
        prepared.try_variants(setup, is_recorded, |whole| sanitizer.check(whole, is_recorded));
    if let (Err(NotShown::SourceFault(fault)), Some(recording)) = (&ended, recording) {
        recording.confirm(Claim::SourceFault(fault))?;
    }
    ended.map(drop)
}

fn add_summary(results: &mut SanitizeResults, summary: SourceSummary, comparison: &Comparison) {
    // Calls are not merged as other findings are: two may share a line, or have none.
    for call in summary.rejected_calls {
        if comparison.validator.waives(&call) {
            results.waived.push(call);
        } else {
            results.findings.push((call, None));
        }
    }
    for omission in summary.omissions {
        if omission.is_gap() {
            results.gaps.push(omission.to_string());
        } else {
            results.note(omission.to_string());
        }
    }
}
