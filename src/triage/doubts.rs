//! What is left in doubt about a wrong answer, once every experiment on it has been made.

use super::{Cures, Request};
use crate::answer::Inquiry;
use crate::case::Case;
use crate::experiment::{
    Change, Comparison, Difference, Doubt, Doubts, Effect, Examination, Sighting, Stage,
    exposed_padding, marked_build,
};
use crate::interpreter::{self, Settings};
use crate::ptx::Feature;

/// A doubt without which the fault goes.
pub struct Cause {
    pub doubt: Doubt,
    /// The rewrite of the reduced case.
    pub change: Change,
    /// The same for the original, if that is cured by it too.
    pub in_original: Option<Change>,
}

#[derive(Default)]
pub struct Remaining {
    pub doubts: Doubts,
    pub cause: Option<Cause>,
    /// Why the other doubts cannot matter.
    pub checks: Vec<String>,
}

/// `None` if the interpreter could not check the case.
pub fn remaining(
    request: &Request,
    comparison: &Comparison,
    (case, seen): (&Case, &Sighting),
    stage: Stage,
    cures: &Cures,
) -> Inquiry<Option<Remaining>> {
    let Some(exam) = &seen.exam else { return Ok(None) };
    let (lab, mut checks) = (request.lab, Vec::new());
    let mut doubts = with_those_of_the_difference(request, (case, seen, exam), cures)?;
    doubts.retain(|doubt| doubt.matters_at(stage));
    if doubts.has(Doubt::PointerCast) && !comparison.relies_on_aliasing_rules(lab, case)? {
        doubts.retain(|doubt| doubt != Doubt::PointerCast);
        checks.push("a probe of this compiler, which makes no use of the aliasing rules: the casts cannot be the cause".into());
    }
    if doubts.has(Doubt::ReadOnlyLoad) && writes_nothing_that_it_reads(exam) {
        doubts.retain(|doubt| doubt != Doubt::ReadOnlyLoad);
        checks.push("that no byte is both read and written, as `__ldg` needs".into());
    }
    let mut cause = None;
    for (doubt, _) in doubts.iter() {
        if let Some(Effect::Goes(change)) = comparison.rewrite(lab, case, seen, doubt)? {
            let whole = comparison.sight_fully(lab, request.original)?;
            let in_original = match comparison.rewrite(lab, request.original, &whole, doubt)? {
                Some(Effect::Goes(change)) => Some(change),
                _ => None,
            };
            cause = Some(Cause { doubt, change, in_original });
            break;
        }
    }
    Ok(Some(Remaining { doubts, cause, checks }))
}

fn with_those_of_the_difference(
    request: &Request,
    (case, seen, exam): (&Case, &Sighting, &Examination),
    cures: &Cures,
) -> Inquiry<Doubts> {
    let (tree, mut doubts) = (case.cpp().parse(), exam.doubts.clone());
    let is_unchecked = |promise: &marked_build::Promise| {
        marked_build::beginning(&tree, promise).is_none()
            && (cures.tried.is_empty() || cures.needed().any(|at| at == promise.token))
    };
    let unchecked = marked_build::promises(case.cpp()).into_iter().filter(is_unchecked);
    doubts.add_at(Doubt::UncheckedPromise, unchecked.map(|promise| promise.site));
    if seen.bad.flags.iter().any(|flag| flag == "-restrict") {
        doubts.add(Doubt::UncheckedPromise, []);
    }
    if matches!(seen.difference, Difference::Faults { .. })
        && exam.is_misaligned_in(request.lab, case, &seen.bad)?
    {
        doubts.add(Doubt::Alignment, []);
    }
    if seen.difference.may_be_between_nans() && exam.built.ptx.has(Feature::FloatArithmetic) {
        doubts.add(Doubt::NanBits, []);
    }
    doubts.add_at(Doubt::Padding, exposed_padding(case.cpp(), &exam.built.ptx));
    Ok(doubts)
}

fn writes_nothing_that_it_reads(exam: &Examination) -> bool {
    let settings = Settings { checked: true, budget: exam.budget(), ..Settings::default() };
    interpreter::footprint(&exam.built.ptx, &exam.built.plan, &settings)
        .is_some_and(|it| !it.reads_what_it_writes())
}
