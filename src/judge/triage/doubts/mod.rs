//! Finds the doubts about a wrong answer that remain after every experiment that could resolve them.

mod input;
mod right_build;

pub use input::of_the_input;
pub use right_build::{needs_right_build, right_build};

use super::verdict::Cause;
use super::{Request, Workarounds};
use crate::emulator::interpreter::{self, Settings, UnspecifiedBehaviour};
use crate::judge::experiment::{
    CheckedRun, Comparison, Difference, Doubt, Effect, EvidenceGap, Observation, OpenDoubts,
    SourceDoubt, Stage, exposed_padding, for_probes, instrument,
};
use crate::ptx::Feature;
use crate::shrink::case::Case;
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::Tools;

#[derive(Default)]
pub struct RemainingDoubts {
    pub doubts: OpenDoubts,
    pub cause: Option<Cause>,
    /// The checks that resolved the other doubts, as the report lists them.
    pub checks: Vec<String>,
}

/// Returns `None` if the interpreter could not check the case.
pub fn remaining(
    request: &Request,
    comparison: &Comparison,
    (case, observation): (&Case, &Observation),
    stage: Stage,
    triggers: &Workarounds,
) -> Answer<Option<RemainingDoubts>> {
    let Some(checked) = &observation.checked else { return Ok(None) };
    let (tools, mut checks) = (request.tools, Vec::new());
    let mut doubts = all_doubts(request, (case, observation, checked), triggers)?;
    doubts.retain(|doubt| doubt.matters_at(stage));
    for doubt in Vec::from_iter(doubts.about_the_source()) {
        if let Some(check) = clearing_check(tools, comparison, (case, observation), doubt)? {
            doubts.retain(|it| it != Doubt::Source(doubt));
            checks.push(check);
        }
    }
    let mut cause = None;
    for doubt in doubts.about_the_source() {
        if let Some(Effect::Goes(change)) = comparison.rewrite(tools, case, observation, doubt)? {
            let of_original = comparison.observe_instrumented(tools, request.original)?;
            let in_original =
                match comparison.rewrite(tools, request.original, &of_original, doubt)? {
                    Some(Effect::Goes(change)) => Some(change),
                    _ => None,
                };
            cause = Some(Cause { doubt, change, in_original });
            break;
        }
    }
    Ok(Some(RemainingDoubts { doubts, cause, checks }))
}

/// Describes a check which shows that this doubt is not the cause, if there is one.
fn clearing_check(
    tools: &Tools,
    comparison: &Comparison,
    (case, observation): (&Case, &Observation),
    doubt: SourceDoubt,
) -> Answer<Option<String>> {
    if let Some(rules) = comparison.ignored_rules(tools, case, doubt)? {
        return Ok(Some(format!("a probe of this compiler, which makes no use of {rules}")));
    }
    if doubt == SourceDoubt::ReadOnlyLoad
        && observation.checked.as_ref().is_some_and(writes_nothing_that_it_reads)
    {
        return Ok(Some("that no byte is both read and written, as `__ldg` needs".into()));
    }
    let assert_no_panic_on_mutants =
        comparison.remains_with_hidden_values(tools, case, observation, doubt)? == Some(true);
    let name = doubt.name();
    Ok(assert_no_panic_on_mutants
        .then(|| format!("that the fault stays when the optimiser cannot see the {name}")))
}

/// The validator's doubts, and the common ones that only a verdict considers.
fn of_the_source(case: &Case, checked: &CheckedRun) -> OpenDoubts {
    let mut doubts = OpenDoubts::default();
    if let Some(source) = case.as_cpp() {
        for_probes(source, &checked.built.ptx, &checked.built.plan).add_to(&mut doubts);
    }
    checked.doubts.add_to(&mut doubts);
    doubts
}

/// The doubts about the source, and those that depend on how the builds differ.
fn all_doubts(
    request: &Request,
    (case, observation, checked): (&Case, &Observation, &CheckedRun),
    triggers: &Workarounds,
) -> Answer<OpenDoubts> {
    let mut doubts = of_the_source(case, checked);
    if observation.bad.flags.iter().any(|flag| flag == "-restrict") {
        doubts.add(EvidenceGap::UncheckedRestrict, []);
    }
    if matches!(observation.difference, Difference::Traps { .. })
        && checked.is_misaligned_in(request.tools, case, &observation.bad)?
    {
        doubts.add(SourceDoubt::Alignment, []);
    }
    if observation.difference.may_be_between_nans()
        && checked.built.ptx.has(Feature::FloatArithmetic)
    {
        doubts.add(SourceDoubt::NanBits, []);
    }
    let Some(source) = case.as_cpp() else { return Ok(doubts) };
    let tree = source.parse();
    let is_unchecked = |restrict: &instrument::RestrictAnnotation| {
        instrument::restrict_scope_start(&tree, restrict).is_none()
            && (triggers.tried.is_empty() || triggers.needed().any(|at| at == restrict.token))
    };
    let unchecked = instrument::restrict_annotations(source).into_iter().filter(is_unchecked);
    doubts.add_at(EvidenceGap::UncheckedRestrict, unchecked.map(|restrict| restrict.site));
    // A kernel's only shared variable lies at the same place in every build.
    if source.tokens.iter().any(|token| token.text == "__shared__")
        && checked.built.ptx.text.matches(".shared .align").nth(1).is_some()
        && checked.depends_on_shared_addresses(request.tools, case, &observation.reference)?
    {
        doubts.add(SourceDoubt::UnspecifiedBehaviour(UnspecifiedBehaviour::Placement), []);
    }
    doubts.add_at(SourceDoubt::Padding, exposed_padding(source, &checked.built.ptx));
    Ok(doubts)
}

fn writes_nothing_that_it_reads(checked: &CheckedRun) -> bool {
    let settings = Settings { checked: true, budget: checked.budget(), ..Settings::default() };
    interpreter::footprint(&checked.built.ptx, &checked.built.plan, &settings)
        .is_some_and(|it| !it.reads_what_it_writes())
}
