//! Looks for a change to the user's source that removes the cause of a finding.

use super::launch::FirstLook;
use super::program;
use crate::findings::{Finding, Kind};
use crate::judge::experiment::{Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::slice::{Binding, Slicer};
use crate::judge::triage::cure::{self, Search, Tested};
use crate::judge::triage::patch;
use crate::pipeline::input::Input;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, Cure, optional};
use anyhow::Result;

/// Each search costs several builds and runs, so only the first errors of short launches get one.
const MOST_SEARCHES: usize = 3;
const MOST_STEPS_TO_SEARCH: u64 = 1 << 30;

/// The cures of one launch for `sanitize`. One serves all findings of a kind.
#[derive(Default)]
pub struct Cures {
    found: Vec<Tested>,
    sought: Vec<Kind>,
}

impl Cures {
    /// `searches` counts those of all launches.
    pub fn of(
        &mut self,
        kind: Kind,
        search: &Search,
        searches: &mut usize,
    ) -> Result<Option<Cure>> {
        let known = |found: &[Tested]| {
            found.iter().find(|it| it.removes.contains(&kind)).map(|it| it.cure.clone())
        };
        let is_affordable =
            *searches < MOST_SEARCHES && search.before.run.steps <= MOST_STEPS_TO_SEARCH;
        if kind.is_error()
            && is_affordable
            && known(&self.found).is_none()
            && !self.sought.contains(&kind)
        {
            phase("looking for a cure");
            *searches += 1;
            self.sought.push(kind);
            self.found.extend(search.run(kind)?);
        }
        Ok(known(&self.found))
    }
}

pub fn of(
    finding: &Finding,
    input: &Input,
    look: &FirstLook,
    comparison: &Comparison,
) -> Answer<Option<Cure>> {
    phase("looking for a cure");
    if matches!(finding.kind, Kind::StreamRace | Kind::UnawaitedLaunch) {
        return between_launches(finding, input, look, comparison);
    }
    let Some(mut case) = look.accused.take() else { return Ok(None) };
    if !cure::is_conceivable(&case, finding) {
        return Ok(None);
    }
    if case.source.tokens.len() > MAX_TOKENS_TO_INSTRUMENT {
        let slicer = Slicer::new(look.tools, &comparison.bad);
        let Some(slice) = slicer.slice(&slicer.with_nameable_kernels(&case)?, Binding::Exact)?
        else {
            return Ok(None);
        };
        case = slice;
    }
    let (tools, validator, budget) = (look.tools, &comparison.validator, comparison.first_budget());
    let before = &cure::examine(tools, validator, &case, budget)?;
    let search = Search { tools, validator, original: (&case, &input.origins), before, budget };
    Ok(search.run(finding.kind)?.map(|tested| tested.cure))
}

/// No single launch shows such a race, so the changed program has to run.
fn between_launches(
    finding: &Finding,
    input: &Input,
    look: &FirstLook,
    comparison: &Comparison,
) -> Answer<Option<Cure>> {
    let (original, file) = ((&look.forms[0], &input.origins), input.options.file.canonicalize()?);
    for change in cure::rewrites(original.0, &[finding]) {
        // Only the input's own text can be replaced for a build.
        let Some([changed]) = patch::changed_files(original, &change, None)
            .and_then(|it| <[_; 1]>::try_from(it).ok())
        else {
            continue;
        };
        if changed.path == file && input.companions.is_empty() {
            let text = String::from_utf8_lossy(&changed.after).into_owned();
            if optional(program::run(input, &text, look, comparison, |_| {
                crate::launches::record::Next::Continue
            }))?
            .is_some()
            {
                return Ok(Some(patch::cure(original, &change, &[changed])));
            }
        }
    }
    Ok(None)
}
