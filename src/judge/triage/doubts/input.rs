//! Resolves the doubts of the user's original. The search may have removed a doubtful construct and
//! kept its effect, so each doubt is tested on the original itself.

use super::{clearing_check, needs_right_build, of_the_source, right_build};
use crate::judge::experiment::{Comparison, Doubt, Effect, EvidenceGap, Stage};
use crate::judge::triage::tester::BuildTester;
use crate::judge::triage::{Request, Workarounds};
use crate::shrink::case::Case;
use crate::shrink::source::same_text;
use crate::toolchain::answer::{Answer, optional};

#[derive(Default)]
pub struct InputDoubts {
    /// A doubt that may explain why the original fails, with its line.
    pub possible_cause: Option<(Doubt, Option<u32>)>,
    /// The doubts that no experiment can resolve, but that the reduced case shows the fault without.
    untested: Vec<Doubt>,
}

impl InputDoubts {
    /// A sentence to append to the verdict's explanation. It is empty if every doubt was tested.
    pub fn caveat(&self) -> String {
        let mut names = Vec::from_iter(self.untested.iter().map(|doubt| doubt.name()));
        names.dedup();
        match names.join(", ") {
            none if none.is_empty() => none,
            list => format!(
                " The fault does without the other doubts of your original, which stay open: {list}."
            ),
        }
    }
}

/// `case` is the reduced case, which has no doubt left, and `of_result` is the comparison used for it.
pub fn of_the_input(
    request: &Request,
    of_result: &Comparison,
    case: &Case,
    stage: Stage,
    triggers: &Workarounds,
) -> Answer<InputDoubts> {
    let (tools, original, mut found) = (request.tools, request.original, InputDoubts::default());
    if same_text(&case.source.tokens, &original.source.tokens) {
        return Ok(found);
    }
    let comparison = &for_the_input(of_result);
    let Some(observation) = optional(comparison.observe_instrumented(tools, original))? else {
        return Ok(found);
    };
    let Some(checked) = &observation.checked else {
        found.untested.push(EvidenceGap::Unchecked.into());
        return Ok(found);
    };
    let mut doubts = of_the_source(original, checked);
    doubts.retain(|doubt| doubt.matters_at(stage));
    for (open, sites) in doubts.iter() {
        let Doubt::Source(doubt) = open else {
            found.untested.push(open);
            continue;
        };
        // The oracle tested each violated `__restrict__` when it started.
        if doubt.breaks_restrict() {
            continue;
        }
        if clearing_check(tools, comparison, (original, &observation), doubt)?.is_some() {
            continue;
        }
        let may_be_the_cause = match comparison.rewrite(tools, original, &observation, doubt)? {
            Some(Effect::Survives(_)) => continue,
            Some(Effect::Goes(_)) => true,
            None if comparison
                .remains_with_hidden_values(tools, original, &observation, doubt)?
                .is_some() =>
            {
                true
            }
            // What remains of those lines may still do the same harm, in a form that no check detects.
            None => doubt.is_undefined() && sites.iter().any(|site| triggers.lines.contains(site)),
        };
        if may_be_the_cause {
            found.possible_cause = Some((open, sites.last().map(|site| site.line)));
            return Ok(found);
        }
        found.untested.push(open);
    }
    let tester = BuildTester::new(tools, comparison, &observation);
    if needs_right_build(original, stage)
        && right_build(&tester, comparison, (original, &observation))?.is_none()
    {
        found.possible_cause = Some((EvidenceGap::NoRightBuild.into(), None));
    }
    Ok(found)
}

/// Turns strict floats back on, since the input may need them where the reduced case does not.
fn for_the_input(of_result: &Comparison) -> Comparison {
    let mut comparison = of_result.clone();
    let Comparison { good, bad, validator, control, tolerance } = &mut comparison;
    for build in [good, bad, &mut validator.build].into_iter().chain(control) {
        build.strict_floats |= !tolerance.is_given();
    }
    comparison
}
