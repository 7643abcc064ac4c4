//! Looks for a change to the user's source that removes the cause of a finding.

use super::launch::FirstLook;
use super::program;
use crate::answer::{Cure, Inquiry, reached};
use crate::execution::{Finding, Kind};
use crate::experiment::{Comparison, MOST_TO_MARK_WHOLE, changes_for};
use crate::input::Input;
use crate::progress::phase;
use crate::slice::{Binding, Slicer};
use crate::triage::patch;

pub fn of(
    finding: &Finding,
    input: &Input,
    look: &FirstLook,
    comparison: &Comparison,
) -> Inquiry<Option<Cure>> {
    phase("looking for a cure");
    if matches!(finding.kind, Kind::StreamRace | Kind::UnawaitedLaunch) {
        return between_launches(finding, input, look, comparison);
    }
    let Some(mut case) = look.accused.take() else { return Ok(None) };
    if case.source.tokens.len() > MOST_TO_MARK_WHOLE {
        let slicer = Slicer::new(look.lab, &comparison.bad);
        let Some(slice) = slicer.slice(&slicer.with_nameable_kernels(&case)?, Binding::Exact)?
        else {
            return Ok(None);
        };
        case = slice;
    }
    let change = comparison.guard.cure_for(look.lab, &case, finding, comparison.first_budget())?;
    Ok(change.map(|change| patch::cure((&case, &input.origins), &change, None)))
}

/// No single launch shows such a race, so the changed program has to run.
fn between_launches(
    finding: &Finding,
    input: &Input,
    look: &FirstLook,
    comparison: &Comparison,
) -> Inquiry<Option<Cure>> {
    let (original, file) = ((&look.forms[0], &input.origins), input.options.file.canonicalize()?);
    for change in changes_for(original.0, finding) {
        // Only the input's own text can be replaced for a build.
        let Some([changed]) = patch::changed_files(original, &change, None)
            .and_then(|it| <[_; 1]>::try_from(it).ok())
        else {
            continue;
        };
        if changed.path == file && input.companions.is_empty() {
            let text = String::from_utf8_lossy(&changed.after);
            if reached(program::run(input, &text, look, comparison, |_| {
                crate::record::Next::Continue
            }))?
            .is_some()
            {
                return Ok(Some(patch::cure(original, &change, None)));
            }
        }
    }
    Ok(None)
}
