//! `bad-on-smNN` and `differs`: a valid program gets another result from the bad build.

use super::{About, Entry, Manner, Options, Oracle, Question, Spec, Started, head_start};
use crate::answer::{
    Answer, Early, Inquiry, OwnFault, Reach, does_not_show, fault_is_gone, no_answer, reached,
};
use crate::cache::{self, Key};
use crate::case::{Case, Sieve};
use crate::execution::Kind;
use crate::executor::Witness;
use crate::experiment::marked_build::Promise;
use crate::experiment::{
    BUDGET_BESIDE_GPU, Build, Comparison, Difference, Doubt, Doubts, Effect, Examination,
    FIRST_RUNS, Fault, Sighting, Stage,
};
use crate::lab::{Compiler, Lab};
use crate::process::has_spare_threads;
use crate::ptx::{Arch, Feature};
use crate::search::Depth;
use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Undefined behaviour that the input is rid of first, lest the search make it the cause.
const SETTLED_FIRST: [Doubt; 4] = [
    Doubt::Finding(Kind::Misaligned),
    Doubt::Finding(Kind::UnfencedRead),
    Doubt::Finding(Kind::SignedOverflow),
    Doubt::UndeclaredAssembly,
];
/// The chance of missing a fault that is there, in one test.
const MISS: f64 = 0.01;

pub const BAD_ON: Entry = Entry { usage: "bad-on-smNN", spec: &BadOn };
pub const DIFFERS: Entry = Entry { usage: "differs", spec: &Differs };

struct BadOn;
struct Differs;

impl Spec for BadOn {
    fn manner(&self) -> Manner {
        Manner::Compares
    }

    fn argument(&self, given: &str) -> Result<String, String> {
        format!("sm{given}").parse::<Arch>().map(|arch| arch.to_string().replace("sm_", ""))
    }

    fn comparison(&self, options: &Options, about: &About) -> Result<Option<Comparison>> {
        let arch: Arch =
            format!("sm{}", options.choice.argument).parse().map_err(|why| anyhow!("{why}"))?;
        // `-arch=sm_120a` among the flags says more than the oracle's name does.
        let as_built = |arch: Arch| {
            Arch::best_for(&about.targets, arch.number)
                .filter(|_| arch.suffix.is_none())
                .unwrap_or(arch)
        };
        let bad = options.build("", &[as_built(arch)])?;
        let control = (options.control.number != arch.number)
            .then(|| Build { arch: as_built(options.control), ..bad.clone() });
        Ok(Some(against_unoptimised(options, about, bad, control)))
    }

    fn start(&self, lab: &Lab, question: &Question, case: Case) -> Inquiry<Started> {
        let comparison = question.builds()?;
        let look = || WrongAnswer::start(lab, comparison.clone(), case.clone());
        if question.leads_to_a_search && case.language.has_front_end() && has_spare_threads() {
            head_start::during(lab, (comparison, &case), look)
        } else {
            look()
        }
    }
}

/// PTX is held to its own meaning, so its unoptimised cubin is the control.
pub fn against_unoptimised(
    options: &Options,
    about: &About,
    bad: Build,
    control: Option<Build>,
) -> Comparison {
    let good = bad.unoptimised(about.language);
    let control = if about.language.has_front_end() { control } else { Some(good.clone()) };
    options.comparison(about, (good, bad), control)
}

impl Spec for Differs {
    fn manner(&self) -> Manner {
        Manner::Compares
    }

    fn comparison(&self, options: &Options, about: &About) -> Result<Option<Comparison>> {
        ensure!(
            options.good != options.bad,
            "--oracle differs needs two builds, such as --good=-G --bad=-O3, or --good '--toolkit 13.2.86' --bad '--toolkit 13.2.51'"
        );
        let build =
            |words: &Option<String>| options.build(words.as_deref().unwrap_or(""), &about.targets);
        Ok(Some(options.comparison(about, (build(&options.good)?, build(&options.bad)?), None)))
    }

    fn start(&self, lab: &Lab, question: &Question, case: Case) -> Inquiry<Started> {
        BadOn.start(lab, question, case)
    }
}

#[derive(Clone, Serialize)]
struct WrongAnswer {
    comparison: Comparison,
    compiler: Compiler,
    may_use_nvrtc: bool,
    #[serde(serialize_with = "kind_only")]
    symptom: Difference,
    stage: Stage,
    /// `None` while compute-sanitizer is the guard.
    doubts: Option<Doubts>,
    /// Removing a broken `__restrict__` cures the input, so a broken one has to stay.
    blames_restrict: bool,
    /// A candidate with a further one could show a fault of the simulator instead.
    unheld_forms: BTreeSet<String>,
    budget: u64,
    repeats: u32,
}

fn kind_only<S: serde::Serializer>(symptom: &Difference, serializer: S) -> Result<S::Ok, S::Error> {
    format!("{:?}", std::mem::discriminant(symptom)).serialize(serializer)
}

impl WrongAnswer {
    fn start(lab: &Lab, mut comparison: Comparison, mut case: Case) -> Inquiry<Started> {
        let mut seen = comparison.sight_ahead(lab, &case)?;
        let budget = seen.exam.as_ref().map_or(BUDGET_BESIDE_GPU, Examination::budget);
        let (guarded, control) = rayon::join(
            || match &mut seen.exam {
                Some(exam) => comparison.guard.deepen(lab, Compiler::Nvcc, &case, exam),
                None => comparison.sanitize(lab, Compiler::Nvcc, &case),
            },
            || {
                let run = |build: &Build| {
                    Comparison::difference(
                        lab,
                        build,
                        (&case, &build.compile(lab, Compiler::Nvcc, &case)?),
                        &seen.reference,
                        (budget, 1),
                    )
                };
                comparison.control.as_ref().map(|build| reached(run(build))).transpose()
            },
        );
        guarded?;
        seen.exam.iter().try_for_each(|exam| comparison.guard.require_valid(exam))?;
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
        for doubt in SETTLED_FIRST {
            let Some(exam) = seen.exam.as_ref().filter(|exam| exam.doubts.has(doubt)) else {
                continue;
            };
            let place =
                exam.doubts.sites(doubt).last().map_or(String::new(), |site| format!("{site}: "));
            match comparison.rewrite(lab, &case, &seen, doubt)? {
                Some(Effect::Survives(firm)) => {
                    (seen, case) = (comparison.sight_fully(lab, &firm)?, firm);
                    notes.push(format!("{place}{doubt}, but it is wrong with that mended too"));
                }
                _ if doubt == Doubt::Finding(Kind::Misaligned) => {
                    let faults = Vec::from_iter(comparison.guard.faults(exam).into_iter().cloned());
                    if !faults.is_empty() {
                        return Err(Early::OwnFault(OwnFault::checked(faults, Reach::Finished)));
                    }
                }
                Some(Effect::Goes(cure)) => notes.push(format!(
                    "{place}{doubt}, and the result is right once you {}",
                    cure.action
                )),
                None => {}
            }
        }
        let (guilty, shown) = rayon::join(
            || comparison.guilty_promises(lab, Compiler::Nvcc, &case, &seen),
            || comparison.count_shown(lab, &case, &seen, FIRST_RUNS),
        );
        let (guilty, shown) = (guilty?, shown?);
        notes.extend(guilty.iter().map(|Promise { pointer, site, .. }| {
            format!("{site}: the __restrict__ on `{pointer}` is a promise that this code breaks, and without it the result is right")
        }));
        let stage = comparison.stage(lab, &case, &seen)?;
        let mut doubts = seen.exam.as_ref().map(|exam| exam.doubts.clone());
        match (&seen.exam, &mut doubts) {
            // Broken promises that are not the cause go now, lest the search make them the cause.
            (Some(exam), Some(doubts)) if guilty.is_empty() && !exam.broken.is_empty() => {
                let sites = exam
                    .broken
                    .iter()
                    .map(|promise| format!("`{}` at {}", promise.pointer, promise.site));
                notes.push(format!(
                    "this code breaks the __restrict__ on {}, but is wrong without it too",
                    sites.collect::<Vec<_>>().join(" and ")
                ));
                case = case.edited(&exam.broken.iter().map(Promise::removal).collect::<Vec<_>>());
                doubts.forget_broken_promises();
            }
            (None, _) => notes.push(
                "the interpreter cannot run this, so compute-sanitizer is the guard; it sees no race in global memory"
                    .into(),
            ),
            _ => {}
        }
        let rate = f64::from(shown.0.max(1)) / f64::from(shown.1);
        let repeats = if shown.0 == shown.1 {
            1
        } else {
            (MISS.ln() / (1.0 - rate * 0.8).ln()).ceil() as u32
        };
        notes.extend((repeats > 1).then(|| {
            format!(
                "the fault comes and goes ({} of {} runs), so each test has up to {repeats} runs",
                shown.0, shown.1
            )
        }));
        let unheld_forms = match stage {
            Stage::Machine => comparison.bad.unheld_forms(lab, &seen.bad, budget)?,
            _ => BTreeSet::new(),
        };
        notes.extend(unheld_forms.first().map(|form| {
            format!("the simulator has never been held to a reference on `{form}`, so the fault may be its own")
        }));
        let evidence = format!("{} ({})", seen.difference, comparison.bad.describe());
        let (symptom, blames_restrict) = (seen.difference, !guilty.is_empty());
        let oracle = Self {
            comparison,
            compiler: Compiler::Nvcc,
            may_use_nvrtc: true,
            symptom,
            stage,
            doubts,
            blames_restrict,
            unheld_forms,
            budget,
            repeats,
        };
        Ok(Started { oracle: Arc::new(oracle), case, evidence, notes })
    }

    fn judge(&self, lab: &Lab, case: &Case, depth: Depth) -> Inquiry<Option<Examination>> {
        let (comparison, compiler) = (&self.comparison, self.compiler);
        let require_no_gain = |exam: &Examination| {
            let gained = self.doubts.as_ref().and_then(|allowed| exam.doubts.gained_over(allowed));
            gained.map_or(Ok(()), |gained| does_not_show(format!("it gains a doubt: {gained}")))
        };
        if depth == Depth::Full {
            comparison.build_ahead(lab, compiler, case);
        }
        let is_checked = self.doubts.is_some();
        let exam = if is_checked || depth == Depth::Full {
            comparison.examine(lab, compiler, case, self.budget)?
        } else {
            None
        };
        if is_checked {
            exam.as_ref()
                .map_or_else(|| does_not_show("it is beyond the interpreter"), require_no_gain)?;
        }
        let reference = comparison.reference(lab, compiler, case, exam.as_ref(), depth)?;
        let bad = comparison.bad.compile(lab, compiler, case)?;
        let mut screened = None;
        // Before the card: ptxas costs more than this, and a kernel that hangs there far more.
        if let Some(exam) = &exam
            && self.stage != Stage::Unknown
            && case.language.has_front_end()
            && comparison.bad.executor.witnesses(Witness::Ptxas)
        {
            let in_ptx = comparison.difference_in_ptx(lab, (case, &bad), exam, &reference)?;
            let is_alike =
                in_ptx.as_ref().map(|it| it.as_ref().map(|it| it.is_like(&self.symptom)));
            if is_alike != Some((self.stage == Stage::Ptx).then_some(true)) {
                return fault_is_gone("the fault is gone, or has moved to another stage");
            }
            // Wrong PTX is nearly always wrong on the card too, which the full test confirms.
            screened = in_ptx.flatten().filter(|_| depth == Depth::Screen);
        }
        let limits = (self.budget, self.repeats);
        let found = match screened {
            None => Comparison::difference(lab, &comparison.bad, (case, &bad), &reference, limits)?,
            found => found,
        };
        let difference = match found {
            Some(difference) if difference.is_like(&self.symptom) => difference,
            Some(Difference::Hangs) if !comparison.bad.executor.is_deterministic() => {
                return no_answer("it timed out");
            }
            _ => return fault_is_gone("the fault is gone"),
        };
        let mut seen = Sighting { exam, reference, bad, difference };

        // Where signed arithmetic may have wrapped, too many successes would spoil the union.
        if depth == Depth::Screen && seen.exam.as_ref().is_none_or(|exam| exam.run.wraps.is_empty())
        {
            return Ok(seen.exam);
        }
        match &mut seen.exam {
            Some(exam) => comparison
                .guard
                .deepen(lab, compiler, case, exam)
                .and_then(|()| require_no_gain(exam))?,
            None => comparison.sanitize(lab, compiler, case)?,
        }
        if self.blames_restrict
            && seen.exam.as_ref().is_some_and(|exam| !exam.doubts.breaks_restrict())
        {
            return does_not_show("the broken __restrict__ is gone, so this is another fault");
        }
        if self.stage == Stage::Machine
            && !comparison
                .bad
                .unheld_forms(lab, &seen.bad, self.budget)?
                .is_subset(&self.unheld_forms)
        {
            return does_not_show("it gains a form that the simulator has never been held to");
        }
        if let Some(control) = comparison.control.as_ref().filter(|_| depth == Depth::Full) {
            let built = control.compile(lab, compiler, case)?;
            if Comparison::difference(
                lab,
                control,
                (case, &built),
                &seen.reference,
                (self.budget, 1),
            )?
            .is_some()
            {
                return does_not_show(format!("it is wrong on {} too", control.arch));
            }
        }
        Ok(seen.exam)
    }
}

impl Oracle for WrongAnswer {
    fn key(&self) -> Key {
        cache::key(&("wrong answer", self))
    }

    fn test(&self, lab: &Lab, case: &Case, depth: Depth) -> Result<Answer> {
        Answer::of(self.judge(lab, case, depth).map(drop))
    }

    fn prepare(&self, lab: &Lab, cases: &[&Case], sieve: Sieve) {
        let Self { comparison, compiler, .. } = self;
        let announce = |case: &Case| -> Inquiry<()> {
            crate::process::stop_if_interrupted()?;
            let Some(exam) = comparison.examine(lab, *compiler, case, self.budget)? else {
                return Ok(());
            };
            if !comparison.is_answered_by(&exam, case, Depth::Screen) {
                comparison.good.announce(lab, *compiler, case)?;
            }
            comparison.bad.announce(lab, *compiler, case)
        };
        if comparison.bad.executor.is_simulation() {
            cases
                .par_iter()
                .filter(|case| sieve.passes(case))
                .for_each(|case| drop(announce(case)));
        }
    }

    fn hasten(&self, lab: &Lab, case: &Case) {
        drop(self.comparison.bad.compile(lab, self.compiler, case));
    }

    fn adopted(&self, lab: &Lab, case: &Case) -> Inquiry<Option<Arc<dyn Oracle>>> {
        let fast = Self { compiler: Compiler::Nvrtc, ..self.clone() };
        let takes_over = self.compiler == Compiler::Nvcc
            && self.may_use_nvrtc
            && reached(fast.judge(lab, case, Depth::Full))?.is_some();
        let mut next = if takes_over { fast } else { self.clone() };
        if let Some(mut exam) =
            reached(next.comparison.examine(lab, next.compiler, case, next.budget))?.flatten()
        {
            next.comparison.guard.deepen(lab, next.compiler, case, &mut exam)?;
            (next.budget, next.doubts) = (exam.budget(), Some(exam.doubts));
        }
        Ok(Some(Arc::new(next)))
    }

    fn without_shortcuts(&self) -> Option<Arc<dyn Oracle>> {
        Some(Arc::new(Self { compiler: Compiler::Nvcc, may_use_nvrtc: false, ..self.clone() }))
    }

    fn firmest(&self, lab: &Lab, mut case: Case) -> Inquiry<Case> {
        let mut seen = self.comparison.sight_fully(lab, &case)?;
        let doubts = seen.exam.iter().flat_map(|exam| exam.doubts.iter()).map(|(doubt, _)| doubt);
        for doubt in Vec::from_iter(doubts.filter(|doubt| doubt.matters_at(self.stage))) {
            if let Some(Effect::Survives(firm)) =
                self.comparison.rewrite(lab, &case, &seen, doubt)?
                && self.test(lab, &firm, Depth::Full)?.shows()
            {
                (seen, case) = (self.comparison.sight_fully(lab, &firm)?, firm);
            }
        }
        Ok(case)
    }

    fn settled(&self, lab: &Lab, case: &Case) -> Inquiry<Option<Arc<dyn Oracle>>> {
        let mut settled = self.clone();
        let comparison = &mut settled.comparison;
        comparison.guard.forget_lines();
        let rounds = |build: &Build| {
            build
                .compile(lab, self.compiler, case)
                .map(|built| built.ptx.has(Feature::FloatArithmetic))
        };
        if !rounds(&comparison.guard.build)? && !rounds(&comparison.bad)? {
            let all = [&mut comparison.good, &mut comparison.bad, &mut comparison.guard.build]
                .into_iter()
                .chain(&mut comparison.control);
            all.for_each(|build| build.strict_floats = false);
        }
        Ok(Some(Arc::new(settled)))
    }

    fn fault(&self) -> Fault<'_> {
        Fault::WrongAnswer(&self.comparison)
    }
}
