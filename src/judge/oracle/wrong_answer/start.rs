//! Tests the input, and makes the oracle that holds candidates to what it showed.

use super::WrongAnswer;
use super::out_of_bounds::{Variants, Visibility};
use crate::findings::Kind;
use crate::judge::experiment::instrument::RestrictAnnotation;
use crate::judge::experiment::{
    BUDGET_WITH_GPU, Build, CheckedRun, Comparison, Effect, FIRST_RUNS, SourceDoubt, Stage,
};
use crate::judge::oracle::cause::Cause;
use crate::judge::oracle::interface::Reproduced;
use crate::shrink::case::Case;
use crate::toolchain::answer::{Answer, NotShown, RunEnd, SourceFault, optional};
use crate::toolchain::tools::{Compiler, Tools};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Undefined behaviour that is removed from the input first, so that the search cannot make it the cause.
const REMOVED_FIRST: [SourceDoubt; 4] = [
    SourceDoubt::Finding(Kind::Misaligned),
    SourceDoubt::Finding(Kind::UnfencedRead),
    SourceDoubt::Finding(Kind::SignedOverflow),
    SourceDoubt::UndeclaredAssembly,
];
/// The accepted chance that one test misses a flaky fault.
const MISS_RATE: f64 = 0.01;

impl WrongAnswer {
    pub fn start(
        tools: &Tools,
        mut comparison: Comparison,
        mut case: Case,
        leads_to_a_search: bool,
    ) -> Answer<Reproduced> {
        let mut seen = comparison.observe_and_prefetch(tools, &case)?;
        let budget = seen.checked.as_ref().map_or(BUDGET_WITH_GPU, CheckedRun::budget);
        let (validated, control) = rayon::join(
            || match &mut seen.checked {
                Some(checked) => {
                    comparison.validator.run_instrumented(tools, Compiler::Nvcc, &case, checked)
                }
                None => comparison.sanitize(tools, Compiler::Nvcc, &case),
            },
            || {
                let run = |build: &Build| {
                    Comparison::difference(
                        tools,
                        build,
                        (&case, &build.compile(tools, Compiler::Nvcc, &case)?),
                        &seen.reference,
                        (budget, 1),
                    )
                };
                comparison.control.as_ref().map(|build| optional(run(build))).transpose()
            },
        );
        validated?;
        seen.checked.iter().try_for_each(|checked| comparison.validator.require_valid(checked))?;
        let mut notes = Vec::new();
        if let Some(control) = control?
            .filter(|difference| *difference != Some(None))
            .and_then(|_| comparison.control.take())
        {
            notes.push(format!(
                "the input is not right with {} either, so there is no control",
                control.title()
            ));
        }
        let mut causes = Vec::new();
        for doubt in REMOVED_FIRST {
            let Some(checked) = seen.checked.as_ref().filter(|checked| checked.doubts.has(doubt))
            else {
                continue;
            };
            let place = checked
                .doubts
                .sites(doubt)
                .last()
                .map_or(String::new(), |site| format!("{site}: "));
            match comparison.rewrite(tools, &case, &seen, doubt)? {
                Some(Effect::Survives(rewritten)) => {
                    (seen, case) = (comparison.observe_instrumented(tools, &rewritten)?, rewritten);
                    notes.push(format!("{place}{doubt}, but it is wrong with that fixed too"));
                }
                _ if doubt == SourceDoubt::Finding(Kind::Misaligned) => {
                    let fatal = Vec::from_iter(
                        comparison.validator.fatal_findings(checked).into_iter().cloned(),
                    );
                    if !fatal.is_empty() {
                        return Err(NotShown::SourceFault(SourceFault::checked(
                            fatal,
                            RunEnd::Finished,
                        )));
                    }
                }
                Some(Effect::Goes(fix)) => {
                    causes.push(doubt);
                    notes.push(format!(
                        "{place}{doubt}, and the result is right once you {}",
                        fix.action
                    ));
                }
                None => {}
            }
        }
        let (responsible, shown) = rayon::join(
            || comparison.responsible_restricts(tools, Compiler::Nvcc, &case, &seen),
            || comparison.count_shown(tools, &case, &seen, FIRST_RUNS),
        );
        let (responsible, shown) = (responsible?, shown?);
        notes.extend(responsible.iter().map(|RestrictAnnotation { pointer, site, .. }| {
            format!("{site}: the __restrict__ on `{pointer}` is violated by this code, and without it the result is right")
        }));
        let stage = comparison.stage(tools, &case, &seen)?;
        let (mut cause, mut in_ptx) = (Cause::new(seen.checked.as_ref()), None);
        if let Some(checked) = &seen.checked {
            cause.require_one_of(&case, checked, |it| {
                responsible.iter().any(|restrict_id| restrict_id.is_violated_in(it))
            });
            for doubt in causes {
                cause.require_one_of(&case, checked, |it| SourceDoubt::Finding(it.kind) == doubt);
            }
            in_ptx = comparison.difference_in_ptx(
                tools,
                (&case, &seen.bad),
                checked,
                &seen.reference,
            )?;
        }
        let mut doubts = seen.checked.as_ref().map(|checked| checked.doubts.clone());
        match (&seen.checked, &mut doubts) {
            // A violated `__restrict__` that is not the cause goes now, so that the search cannot make it the cause.
            (Some(checked), Some(doubts)) if responsible.is_empty() && !checked.violated_restricts.is_empty() => {
                let sites = checked
                    .violated_restricts
                    .iter()
                    .map(|restrict_id| format!("`{}` at {}", restrict_id.pointer, restrict_id.site));
                notes.push(format!(
                    "this code breaks the __restrict__ on {}, but is wrong without it too",
                    sites.collect::<Vec<_>>().join(" and ")
                ));
                case = case.edited(&checked.violated_restricts.iter().map(RestrictAnnotation::removal).collect::<Vec<_>>());
                doubts.forget_violated_restricts();
            }
            (None, _) => notes.push(
                "the interpreter cannot run this, so compute-sanitizer is the validator; it sees no race in global memory"
                    .into(),
            ),
            _ => {}
        }
        let rate = f64::from(shown.0.max(1)) / f64::from(shown.1);
        let repeats = if shown.0 == shown.1 {
            1
        } else {
            (MISS_RATE.ln() / (1.0 - rate * 0.8).ln()).ceil() as u32
        };
        notes.extend((repeats > 1).then(|| {
            format!(
                "the fault comes and goes ({} of {} runs), so each test has up to {repeats} runs",
                shown.0, shown.1
            )
        }));
        let unvalidated_variants = match stage {
            Stage::Machine => comparison.bad.unvalidated_variants(tools, &seen.bad, budget)?,
            _ => BTreeSet::new(),
        };
        notes.extend(unvalidated_variants.first().map(|variant| {
            format!(
                "the simulator has never been validated on `{variant}`, so the fault may be its own"
            )
        }));
        let evidence = format!("{} ({})", seen.difference, comparison.bad.describe());
        let mut oracle = Self {
            comparison,
            compiler: Compiler::Nvcc,
            may_use_nvrtc: true,
            symptom_in_ptx: in_ptx.flatten().unwrap_or_else(|| seen.difference.clone()),
            symptom: seen.difference.clone(),
            visibility: Visibility::Hidden,
            stage,
            doubts,
            cause,
            responsible: responsible.into_iter().map(|it| (it.site, it.pointer)).collect(),
            confirms_machine_code_of: None,
            input: Arc::new(case.clone()),
            unvalidated_variants,
            budget,
            repeats,
        };
        // The search would fold a table of zeros into the code, where no later change of data could reach it.
        if leads_to_a_search
            && oracle.visibility_of(&case, &seen) == Visibility::ByChance
            && let Some(variants) = Variants::of(&case, &seen)
            && let Some(other) = oracle.first_visible(tools, variants.with_other_data())?
        {
            notes.push("with this data a card may not notice the out-of-bounds access, so the search uses other data".into());
            oracle =
                Self { input: Arc::new(other.clone()), ..oracle.for_symptom_of(tools, &other)? };
            case = other;
        }
        Ok(Reproduced { oracle: Arc::new(oracle), case, evidence, notes })
    }
}
