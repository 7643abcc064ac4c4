//! `bad-on-smNN` and `differs`: a valid program gets another result from the bad build.

mod out_of_bounds;
mod start;

use super::cause::Cause;
use super::interface::{CachePolicy, Oracle, Prefetch, Transitions};
use crate::findings::Site;
use crate::judge::experiment::instrument::RestrictAnnotation;
use crate::judge::experiment::{
    Build, CheckedRun, Comparison, Difference, Doubts, Effect, Fault, Observation, Stage,
};
use crate::ptx::Feature;
use crate::shrink::case::{Case, PreFilter};
use crate::shrink::search::Depth;
use crate::support::cache::Key;
use crate::support::cancel;
use crate::toolchain::answer::{Answer, does_not_show, fault_is_gone, no_answer, optional, shows};
use crate::toolchain::executor::Component;
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;
use out_of_bounds::Visibility;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

#[derive(Clone, Serialize)]
pub struct WrongAnswer {
    comparison: Comparison,
    compiler: Compiler,
    may_use_nvrtc: bool,
    #[serde(serialize_with = "serialize_kind")]
    symptom: Difference,
    /// The symptom of the optimised PTX in the interpreter. It differs from a GPU's where the interpreter
    /// stops at an out-of-bounds access that the GPU does not notice.
    #[serde(serialize_with = "serialize_kind")]
    symptom_in_ptx: Difference,
    /// How surely a GPU must notice a candidate's out-of-bounds access.
    visibility: Visibility,
    stage: Stage,
    /// The doubts that a candidate may have. `None` while compute-sanitizer is the validator.
    doubts: Option<Doubts>,
    cause: Cause,
    /// The `__restrict__` qualifiers without which the input is right, each with its pointer's name.
    responsible: Vec<(Site, String)>,
    /// The input's key, if a candidate's machine code must be wrong wherever the input's is.
    confirms_machine_code_of: Option<Key>,
    #[serde(skip)]
    input: Arc<Case>,
    /// The instruction variants in the input that the simulator was never validated on. A candidate
    /// with a further one could show a bug of the simulator instead.
    unvalidated_variants: BTreeSet<String>,
    budget: u64,
    repeats: u32,
}

fn serialize_kind<S: serde::Serializer>(
    symptom: &Difference,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut hasher = std::hash::DefaultHasher::new();
    std::mem::discriminant(symptom).hash(&mut hasher);
    serializer.serialize_u64(hasher.finish())
}

impl WrongAnswer {
    fn observe(&self, tools: &Tools, case: &Case, depth: Depth) -> Answer<Observation> {
        let (comparison, compiler) = (&self.comparison, self.compiler);
        let require_no_gain = |checked: &CheckedRun| {
            let gained =
                self.doubts.as_ref().and_then(|allowed| checked.doubts.gained_over(allowed));
            gained.map_or(Ok(()), |gained| does_not_show(format!("it gains a doubt: {gained}")))
        };
        if depth == Depth::Full {
            comparison.prefetch_builds(tools, compiler, case);
        }
        let is_checked = self.doubts.is_some();
        let checked = if is_checked || depth == Depth::Full {
            comparison.examine(tools, compiler, case, self.budget)?
        } else {
            None
        };
        if is_checked {
            checked
                .as_ref()
                .map_or_else(|| does_not_show("the interpreter cannot run it"), require_no_gain)?;
        }
        let reference = comparison.reference(tools, compiler, case, checked.as_ref(), depth)?;
        let bad = comparison.bad.compile(tools, compiler, case)?;
        self.cause.require_valid_on_a_gpu(&bad)?;
        let mut from_ptx = None;
        // The PTX is interpreted first: ptxas costs more than that, and a kernel that hangs on a GPU far more.
        if let Some(checked) = &checked
            && self.stage != Stage::Unknown
            && case.as_cpp().is_some()
            && comparison.bad.executor.exercises(Component::Ptxas)
        {
            let in_ptx = comparison.difference_in_ptx(tools, (case, &bad), checked, &reference)?;
            let is_alike =
                in_ptx.as_ref().map(|it| it.as_ref().map(|it| it.is_like(&self.symptom_in_ptx)));
            if is_alike != Some((self.stage == Stage::Ptx).then_some(true)) {
                return fault_is_gone("the fault is gone, or has moved to another stage");
            }
            // Wrong PTX is nearly always wrong on the card too, which the full test confirms.
            from_ptx = in_ptx.flatten().filter(|_| depth == Depth::Quick);
        }
        let limits = (self.budget, self.repeats);
        let (found, symptom) = match from_ptx {
            None => (
                Comparison::difference(tools, &comparison.bad, (case, &bad), &reference, limits)?,
                &self.symptom,
            ),
            found => (found, &self.symptom_in_ptx),
        };
        let difference = match found {
            Some(difference) if difference.is_like(symptom) => difference,
            Some(Difference::Hangs) if !comparison.bad.executor.is_deterministic() => {
                return no_answer("it timed out");
            }
            _ => return fault_is_gone("the fault is gone"),
        };
        let mut seen = Observation { checked, reference, bad, difference };
        if self.visibility_of(case, &seen) < self.visibility {
            return fault_is_gone("a card might not show the out-of-bounds access");
        }

        // The quick test normally skips the instrumented build. But if only that build would reject many
        // candidates, the combination of those that passed would keep failing.
        let needs_instrumentation = self.cause.requires_a_finding()
            || seen.checked.as_ref().is_some_and(|checked| !checked.run.wraps.is_empty());
        if depth == Depth::Quick && !needs_instrumentation {
            return Ok(seen);
        }
        match &mut seen.checked {
            Some(checked) => comparison
                .validator
                .run_instrumented(tools, compiler, case, checked)
                .and_then(|()| require_no_gain(checked))
                .and_then(|()| self.cause.require_same(checked))?,
            None => comparison.sanitize(tools, compiler, case)?,
        }
        if self.stage == Stage::Machine
            && !comparison
                .bad
                .unvalidated_variants(tools, &seen.bad, self.budget)?
                .is_subset(&self.unvalidated_variants)
        {
            return does_not_show(
                "it gains an instruction variant that the simulator was never validated on",
            );
        }
        if depth == Depth::Full {
            self.confirm(tools, case, &seen)?;
        }
        Ok(seen)
    }

    /// The further builds that only the full test makes.
    fn confirm(&self, tools: &Tools, case: &Case, seen: &Observation) -> Answer {
        let comparison = &self.comparison;
        let is_right = |build, case, repeats| {
            Comparison::is_right(tools, (build, self.compiler), case, seen, (self.budget, repeats))
        };
        if let Some(control) = &comparison.control
            && !is_right(control, case, 1)?
        {
            return does_not_show(format!("it is wrong on {} too", control.arch));
        }
        let broken = seen.checked.as_ref().map_or(&[][..], |checked| &checked.violated_restricts);
        let is_responsible = |it: &&RestrictAnnotation| {
            self.responsible.contains(&(it.site.clone(), it.pointer.clone()))
        };
        let removals =
            Vec::from_iter(broken.iter().filter(is_responsible).map(RestrictAnnotation::removal));
        let fixed = case.edited(&removals);
        if (1..broken.len()).contains(&removals.len())
            && !is_right(&comparison.bad, &fixed, self.repeats)?
        {
            return does_not_show("another broken __restrict__ has become the cause");
        }
        let is_wrong = |case, seen: &_| {
            comparison
                .difference_in_machine_code(tools, case, seen)
                .map(|ran| ran.map(|it| it.is_some()))
        };
        if self.confirms_machine_code_of.is_some()
            && is_wrong(case, seen)? == Some(false)
            && is_wrong(&self.input, &comparison.observe(tools, &self.input)?)? == Some(true)
        {
            return fault_is_gone("its machine code is right");
        }
        Ok(())
    }
}

impl Oracle for WrongAnswer {
    fn cache_policy(&self) -> CachePolicy {
        CachePolicy::keyed_by(&("wrong answer", self))
    }

    fn test(&self, tools: &Tools, case: &Case, depth: Depth) -> Answer {
        self.observe(tools, case, depth).map(drop)
    }

    fn prefetch(&self) -> &dyn Prefetch {
        self
    }

    fn transitions(&self) -> &dyn Transitions {
        self
    }

    fn fault(&self) -> Fault<'_> {
        Fault::WrongAnswer(&self.comparison)
    }
}

impl Prefetch for WrongAnswer {
    fn for_batch(&self, tools: &Tools, cases: &[&Case], filter: PreFilter) {
        let Self { comparison, compiler, .. } = self;
        let prefetch = |case: &Case| -> Answer {
            cancel::check()?;
            let Some(checked) = comparison.examine(tools, *compiler, case, self.budget)? else {
                return Ok(());
            };
            if !comparison.is_answered_by(&checked, case, Depth::Quick) {
                comparison.good.prefetch(tools, *compiler, case)?;
            }
            comparison.bad.prefetch(tools, *compiler, case)
        };
        if comparison.bad.executor.is_simulation() {
            cases
                .par_iter()
                .filter(|case| filter.passes(case))
                .for_each(|case| drop(prefetch(case)));
        }
    }

    fn for_quick_test(&self, tools: &Tools, case: &Case) {
        drop(self.comparison.bad.compile(tools, self.compiler, case));
    }

    fn for_full_test(&self, tools: &Tools, case: &Case) {
        self.comparison.prefetch_builds(tools, Compiler::Nvcc, case);
    }
}

impl Transitions for WrongAnswer {
    fn after_accepting(&self, tools: &Tools, case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        let fast = Self { compiler: Compiler::Nvrtc, ..self.clone() };
        let nvrtc_shows_it = self.compiler == Compiler::Nvcc
            && self.may_use_nvrtc
            && optional(fast.observe(tools, case, Depth::Full))?.is_some();
        let mut next = if nvrtc_shows_it { fast } else { self.clone() };
        if let Some(mut checked) =
            optional(next.comparison.examine(tools, next.compiler, case, next.budget))?.flatten()
        {
            next.comparison.validator.run_instrumented(tools, next.compiler, case, &mut checked)?;
            if next.traps_in_ptx() {
                let bad = next.comparison.bad.compile(tools, next.compiler, case)?;
                let reference = next.comparison.reference(
                    tools,
                    next.compiler,
                    case,
                    Some(&checked),
                    Depth::Quick,
                )?;
                // Asking for more would keep a table's initialiser up to the element that is read.
                next.visibility = Visibility::of((case, &bad), &checked, &reference)
                    .min(Visibility::WithOtherData);
            }
            (next.budget, next.doubts) = (checked.budget(), Some(checked.doubts));
        }
        Ok(Some(Arc::new(next)))
    }

    fn with_nvcc_only(&self) -> Option<Arc<dyn Oracle>> {
        let stops_at_ptx = !self.comparison.bad.executor.exercises(Component::Ptxas);
        Some(Arc::new(Self {
            compiler: Compiler::Nvcc,
            may_use_nvrtc: false,
            confirms_machine_code_of: stops_at_ptx.then(|| self.input.key()),
            ..self.clone()
        }))
    }

    fn without_lines(&self) -> Option<Arc<dyn Oracle>> {
        Some(Arc::new(Self { cause: Cause::default(), responsible: Vec::new(), ..self.clone() }))
    }

    fn remove_doubts(&self, tools: &Tools, mut case: Case) -> Answer<Case> {
        let mut seen = self.comparison.observe_instrumented(tools, &case)?;
        let doubts =
            seen.checked.iter().flat_map(|checked| checked.doubts.iter()).map(|(doubt, _)| doubt);
        for doubt in Vec::from_iter(doubts.filter(|doubt| doubt.matters_at(self.stage))) {
            if let Some(Effect::Survives(rewritten)) =
                self.comparison.rewrite(tools, &case, &seen, doubt)?
                && shows(self.test(tools, &rewritten, Depth::Full))?
            {
                (seen, case) =
                    (self.comparison.observe_instrumented(tools, &rewritten)?, rewritten);
            }
        }
        self.make_visible(tools, case, &seen)
    }

    fn for_result(&self, tools: &Tools, case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        let mut next =
            if self.traps_in_ptx() { self.for_symptom_of(tools, case)? } else { self.clone() };
        // Both refer to the input's names, which are about to change.
        (next.cause, next.responsible) = Default::default();
        let comparison = &mut next.comparison;
        comparison.validator.forget_lines();
        let has_float_arithmetic = |build: &Build| {
            build
                .compile(tools, self.compiler, case)
                .map(|built| built.ptx.has(Feature::FloatArithmetic))
        };
        if !has_float_arithmetic(&comparison.validator.build)?
            && !has_float_arithmetic(&comparison.bad)?
        {
            let all = [&mut comparison.good, &mut comparison.bad, &mut comparison.validator.build]
                .into_iter()
                .chain(&mut comparison.control);
            all.for_each(|build| build.strict_floats = false);
        }
        Ok(Some(Arc::new(next)))
    }
}
