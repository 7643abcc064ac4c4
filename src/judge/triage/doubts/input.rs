//! The doubts of the user's original. The search may write one away and keep its effect, so each is
//! settled on the original itself.

use super::{clearing, of_the_source, right_build};
use crate::judge::experiment::{Comparison, Doubt, Effect, EvidenceGap, Stage};
use crate::judge::triage::experiments::Trial;
use crate::judge::triage::{Cures, Request};
use crate::shrink::case::Case;
use crate::shrink::source::same_text;
use crate::toolchain::answer::{Answer, optional};

#[derive(Default)]
pub struct InputDoubts {
    /// One that may be why the original fails, with its line.
    pub standing: Option<(Doubt, Option<u32>)>,
    /// Those that no experiment can settle, and that the fault does without.
    untested: Vec<Doubt>,
}

impl InputDoubts {
    /// To follow the reason for a verdict.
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

/// `case` is the result, which has no doubt left.
pub fn of_the_input(
    request: &Request,
    settled: &Comparison,
    case: &Case,
    stage: Stage,
    cures: &Cures,
) -> Answer<InputDoubts> {
    let (tools, original, mut found) = (request.tools, request.original, InputDoubts::default());
    if same_text(&case.source.tokens, &original.source.tokens) {
        return Ok(found);
    }
    let comparison = &for_the_input(settled);
    let Some(seen) = optional(comparison.sight_fully(tools, original))? else { return Ok(found) };
    let Some(checked) = &seen.checked else {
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
        if clearing(tools, comparison, (original, &seen), doubt)?.is_some() {
            continue;
        }
        let stands = match comparison.rewrite(tools, original, &seen, doubt)? {
            Some(Effect::Survives(_)) => continue,
            Some(Effect::Goes(_)) => true,
            None if comparison.survives_hiding(tools, original, &seen, doubt)?.is_some() => true,
            // What is left of its lines may still do the same harm, in a form that no check knows.
            None => doubt.is_undefined() && sites.iter().any(|site| cures.lines.contains(site)),
        };
        if stands {
            found.standing = Some((open, sites.last().map(|site| site.line)));
            return Ok(found);
        }
        found.untested.push(open);
    }
    let trial = Trial::new(tools, comparison, &seen);
    if stage == Stage::Ptx
        && original.language.has_front_end()
        && right_build(&trial, comparison, (original, &seen))?.is_none()
    {
        found.standing = Some((EvidenceGap::NoRightBuild.into(), None));
    }
    Ok(found)
}

/// The result may need no strict floats where the input does.
fn for_the_input(settled: &Comparison) -> Comparison {
    let mut comparison = settled.clone();
    let Comparison { good, bad, validator, control, tolerance } = &mut comparison;
    for build in [good, bad, &mut validator.build].into_iter().chain(control) {
        build.strict_floats |= !tolerance.is_given();
    }
    comparison
}
