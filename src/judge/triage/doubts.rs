//! What is left in doubt about a wrong answer, once every experiment on it has been made.

mod backstop;
mod input;

pub use backstop::right_build;
pub use input::of_the_input;

use super::{Cures, Request};
use crate::emulator::interpreter::{self, Settings, UnspecifiedBehaviour};
use crate::judge::experiment::{
    Change, CheckedRun, Comparison, Difference, Doubt, Effect, EvidenceGap, Observation,
    OpenDoubts, SourceDoubt, Stage, exposed_padding, for_probes, instrument,
};
use crate::ptx::Feature;
use crate::shrink::case::Case;
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::Tools;

/// A doubt without which the fault goes.
pub struct Cause {
    pub doubt: SourceDoubt,
    /// The rewrite of the reduced case.
    pub change: Change,
    /// The same for the original, if that is cured by it too.
    pub in_original: Option<Change>,
}

#[derive(Default)]
pub struct Remaining {
    pub doubts: OpenDoubts,
    pub cause: Option<Cause>,
    /// Why the other doubts cannot matter.
    pub checks: Vec<String>,
}

/// `None` if the interpreter could not check the case.
pub fn remaining(
    request: &Request,
    comparison: &Comparison,
    (case, seen): (&Case, &Observation),
    stage: Stage,
    cures: &Cures,
) -> Answer<Option<Remaining>> {
    let Some(checked) = &seen.checked else { return Ok(None) };
    let (tools, mut checks) = (request.tools, Vec::new());
    let mut doubts = with_those_of_the_difference(request, (case, seen, checked), cures)?;
    doubts.retain(|doubt| doubt.matters_at(stage));
    for doubt in Vec::from_iter(doubts.about_the_source()) {
        if let Some(check) = clearing(tools, comparison, (case, seen), doubt)? {
            doubts.retain(|it| it != Doubt::Source(doubt));
            checks.push(check);
        }
    }
    let mut cause = None;
    for doubt in doubts.about_the_source() {
        if let Some(Effect::Goes(change)) = comparison.rewrite(tools, case, seen, doubt)? {
            let whole = comparison.sight_fully(tools, request.original)?;
            let in_original = match comparison.rewrite(tools, request.original, &whole, doubt)? {
                Some(Effect::Goes(change)) => Some(change),
                _ => None,
            };
            cause = Some(Cause { doubt, change, in_original });
            break;
        }
    }
    Ok(Some(Remaining { doubts, cause, checks }))
}

/// The experiment that shows this doubt not to be the cause, if one does.
fn clearing(
    tools: &Tools,
    comparison: &Comparison,
    (case, seen): (&Case, &Observation),
    doubt: SourceDoubt,
) -> Answer<Option<String>> {
    if let Some(rules) = comparison.ignored_rules(tools, case, doubt)? {
        return Ok(Some(format!("a probe of this compiler, which makes no use of {rules}")));
    }
    if doubt == SourceDoubt::ReadOnlyLoad
        && seen.checked.as_ref().is_some_and(writes_nothing_that_it_reads)
    {
        return Ok(Some("that no byte is both read and written, as `__ldg` needs".into()));
    }
    let survives = comparison.survives_hiding(tools, case, seen, doubt)? == Some(true);
    let name = doubt.name();
    Ok(survives.then(|| format!("that the fault stays when the optimiser cannot see the {name}")))
}

/// Those of the examination, and those that only a verdict weighs.
fn of_the_source(case: &Case, checked: &CheckedRun) -> OpenDoubts {
    let mut doubts = OpenDoubts::default();
    for_probes(case.cpp(), &checked.built.ptx, &checked.built.plan).add_to(&mut doubts);
    checked.doubts.add_to(&mut doubts);
    doubts
}

fn with_those_of_the_difference(
    request: &Request,
    (case, seen, checked): (&Case, &Observation, &CheckedRun),
    cures: &Cures,
) -> Answer<OpenDoubts> {
    let (tree, mut doubts) = (case.cpp().parse(), of_the_source(case, checked));
    let is_unchecked = |promise: &instrument::Promise| {
        instrument::beginning(&tree, promise).is_none()
            && (cures.tried.is_empty() || cures.needed().any(|at| at == promise.token))
    };
    let unchecked = instrument::promises(case.cpp()).into_iter().filter(is_unchecked);
    doubts.add_at(EvidenceGap::UncheckedRestrict, unchecked.map(|promise| promise.site));
    if seen.bad.flags.iter().any(|flag| flag == "-restrict") {
        doubts.add(EvidenceGap::UncheckedRestrict, []);
    }
    if matches!(seen.difference, Difference::Faults { .. })
        && checked.is_misaligned_in(request.tools, case, &seen.bad)?
    {
        doubts.add(SourceDoubt::Alignment, []);
    }
    if seen.difference.may_be_between_nans() && checked.built.ptx.has(Feature::FloatArithmetic) {
        doubts.add(SourceDoubt::NanBits, []);
    }
    // A kernel's only shared variable lies at the same place in every build.
    if case.cpp().tokens.iter().any(|token| token.text == "__shared__")
        && checked.built.ptx.text.matches(".shared .align").nth(1).is_some()
        && checked.depends_on_shared_addresses(request.tools, case, &seen.reference)?
    {
        doubts.add(SourceDoubt::UnspecifiedBehaviour(UnspecifiedBehaviour::Placement), []);
    }
    doubts.add_at(SourceDoubt::Padding, exposed_padding(case.cpp(), &checked.built.ptx));
    Ok(doubts)
}

fn writes_nothing_that_it_reads(checked: &CheckedRun) -> bool {
    let settings = Settings { checked: true, budget: checked.budget(), ..Settings::default() };
    interpreter::footprint(&checked.built.ptx, &checked.built.plan, &settings)
        .is_some_and(|it| !it.reads_what_it_writes())
}
