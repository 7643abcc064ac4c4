//! `bad-on-smNN` and `differs`: a valid program gets another result from the bad build.

use super::compare::{Difference, Reference, Tolerance};
use super::guard::{Examination, Guard, Hazards};
use super::marks::Promise;
use super::side::{Built, Side};
use super::{Oracle, Started, answered, sanitizer};
use crate::cache::{self, Key};
use crate::case::Case;
use crate::execution::Outcome;
use crate::exit::Stop;
use crate::lab::{Compiler, Lab, NoAnswer};
use crate::search::Depth;
use anyhow::{Result, bail};
use serde::Serialize;

/// Thread-instructions for the input's checked run. With a GPU there is another guard to turn to.
const BUDGET_ALONE: u64 = 1 << 32;
const BUDGET_BESIDE_GPU: u64 = 1 << 28;
/// GPU runs at the start, to see whether the fault comes and goes.
const FIRST_RUNS: u32 = 50;
/// The chance of missing a fault that is there, in one test.
const MISS: f64 = 0.01;

/// Where the right answer is lost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Stage {
    /// The optimised PTX already means something else.
    Ptx,
    /// The optimised PTX is right, and the card's run of it is not.
    Machine,
    /// The interpreter cannot run the optimised PTX.
    Unknown,
}

/// What is compared. It never changes during a reduction.
#[derive(Clone, Serialize)]
pub struct Sides {
    pub good: Side,
    pub bad: Side,
    /// An architecture on which the input is right.
    pub control: Option<Side>,
    pub guard: Guard,
    pub tolerance: Tolerance,
}

/// All that one test saw.
pub struct Sighting {
    /// `None` where the interpreter cannot run the case.
    pub exam: Option<Examination>,
    pub reference: Reference,
    pub bad: Built,
    pub difference: Difference,
}

#[derive(Clone, Serialize)]
pub struct WrongAnswer {
    pub sides: Sides,
    compiler: Compiler,
    may_use_nvrtc: bool,
    #[serde(serialize_with = "kind_only")]
    symptom: Difference,
    stage: Stage,
    /// `None` while compute-sanitizer is the guard.
    hazards: Option<Hazards>,
    /// Removing a broken `__restrict__` cures the input, so a broken one has to stay.
    blames_restrict: bool,
    budget: u64,
    repeats: u32,
}

fn kind_only<S: serde::Serializer>(symptom: &Difference, serializer: S) -> Result<S::Ok, S::Error> {
    format!("{:?}", std::mem::discriminant(symptom)).serialize(serializer)
}

fn not_shown<T>(why: impl Into<String>) -> Result<T> {
    Err(Stop::NotShown(why.into()).into())
}

impl Sides {
    pub fn first_budget(&self) -> u64 {
        if self.bad.executor.card().is_some() { BUDGET_BESIDE_GPU } else { BUDGET_ALONE }
    }

    /// The checked run, or `None` if the case is beyond it and a GPU can go on without.
    pub fn examine(
        &self,
        lab: &Lab,
        compiler: Compiler,
        case: &Case,
        budget: u64,
    ) -> Result<Option<Examination>> {
        let exam = self.guard.examine(lab, compiler, case, budget)?;
        if exam.is_beyond_the_interpreter()
            && self.bad.executor.card().is_some()
            && self.guard.faults(&exam).is_empty()
        {
            return Ok(None);
        }
        self.guard.require_valid(&exam).map(|()| Some(exam))
    }

    /// The right answer. With `Depth::Screen`, the guard's own run serves where it can.
    pub fn reference(
        &self,
        lab: &Lab,
        compiler: Compiler,
        case: &Case,
        exam: Option<&Examination>,
        depth: Depth,
    ) -> Result<Reference> {
        let checked = exam.and_then(|exam| match &exam.run.outcome {
            Outcome::Finished { buffers, printed } => Some(Reference::new(
                &case.setup,
                (buffers.clone(), printed.clone()),
                &exam.run.rescheduled,
                self.tolerance,
            )),
            _ => None,
        });
        let is_exact = exam.is_some_and(|exam| {
            !exam.built.ptx.text.contains(".approx") && !exam.built.ptx.text.contains(".full")
        });
        let is_same_build =
            self.good.interpreted().all_flags(case) == self.guard.side.all_flags(case);
        let serves = is_same_build
            && (self.good.executor.card().is_none() || (depth == Depth::Screen && is_exact));
        if let Some(checked) = checked.clone().filter(|_| serves) {
            return Ok(checked);
        }
        let built = self.good.build(lab, compiler, case)?;
        let run =
            || match self.good.run(lab, &built, exam.map_or(BUDGET_ALONE, Examination::budget))? {
                Outcome::Finished { buffers, printed } => Ok((buffers, printed)),
                Outcome::Endless if self.good.executor.card().is_some() => {
                    bail!(NoAnswer("the good build does not end".into()))
                }
                other => bail!(Stop::Unfit(format!(
                    "the good build ({}) gives no answer: {other:?}",
                    self.good.title()
                ))),
            };
        let (buffers, printed) = run()?;
        Ok(match checked {
            Some(checked) => checked.with_values(buffers, printed),
            // Repeats on the card are all that can show what the schedule decides.
            None => Reference::new(
                &case.setup,
                (buffers, printed),
                &[run()?.0, run()?.0],
                self.tolerance,
            ),
        })
    }

    /// How `side`'s build differs from the right answer, in up to `repeats` runs.
    pub fn difference(
        lab: &Lab,
        side: &Side,
        (case, built): (&Case, &Built),
        reference: &Reference,
        (budget, repeats): (u64, u32),
    ) -> Result<Option<Difference>> {
        for _ in 0..if side.executor.card().is_some() { repeats } else { 1 } {
            if let Some(difference) =
                reference.difference(&case.setup, &side.run(lab, built, budget)?)
            {
                return Ok(Some(difference));
            }
        }
        Ok(None)
    }

    /// A first look at a case, with nvcc and with nothing known of it.
    pub fn sight(&self, lab: &Lab, case: &Case) -> Result<Sighting> {
        let (exam, bad) = rayon::join(
            || self.examine(lab, Compiler::Nvcc, case, self.first_budget()),
            || self.bad.build(lab, Compiler::Nvcc, case),
        );
        let exam = exam?;
        let (bad, reference) =
            (bad?, self.reference(lab, Compiler::Nvcc, case, exam.as_ref(), Depth::Full)?);
        let limits = (exam.as_ref().map_or(BUDGET_ALONE, Examination::budget), FIRST_RUNS);
        match Self::difference(lab, &self.bad, (case, &bad), &reference, limits)? {
            Some(difference) => Ok(Sighting { exam, reference, bad, difference }),
            None => not_shown(self.why_not(&bad)),
        }
    }

    fn why_not(&self, bad: &Built) -> String {
        let (arch, ran) = (self.bad.arch, self.bad.describe());
        let mut why = format!(
            "the fault does not show: {} and {} agree ({ran}).",
            self.good.title(),
            self.bad.title()
        );
        if self.bad.executor.is_native(arch) {
            why += " Try the toolkit and the flags of the build that fails.";
        } else {
            why += &format!(
                " The PTX is right. A fault of the back end (ptxas, the driver or the card) needs an {arch} card to show."
            );
        }
        if self.bad.strict_floats && bad.ptx.has_float_arithmetic() {
            why += " Contraction and fast maths were off; --rtol or --atol keeps them on.";
        }
        why
    }

    pub fn stage(&self, lab: &Lab, case: &Case, seen: &Sighting) -> Result<Stage> {
        let Some(exam) = &seen.exam else { return Ok(Stage::Unknown) };
        if self.bad.executor.card().is_none() {
            return Ok(Stage::Ptx);
        }
        // The interpreter is held to its own reference: its approximations are not the card's.
        let Outcome::Finished { buffers, printed } = exam.run.outcome.clone() else {
            return Ok(Stage::Unknown);
        };
        let reference = seen.reference.clone().with_values(buffers, printed);
        Ok(
            match answered(Self::difference(
                lab,
                &self.bad.interpreted(),
                (case, &seen.bad),
                &reference,
                (exam.budget(), 1),
            ))? {
                Some(Some(_)) => Stage::Ptx,
                Some(None) => Stage::Machine,
                None => Stage::Unknown,
            },
        )
    }

    /// The broken promises without which the case is right: one, if one is enough.
    pub fn guilty_promises(
        &self,
        lab: &Lab,
        compiler: Compiler,
        case: &Case,
        seen: &Sighting,
    ) -> Result<Vec<Promise>> {
        let Some(exam) = seen.exam.as_ref().filter(|exam| !exam.broken.is_empty()) else {
            return Ok(Vec::new());
        };
        let singles = exam.broken.chunks(1).filter(|_| exam.broken.len() > 1);
        for promises in singles.chain([&exam.broken[..]]) {
            let without = case.edited(&promises.iter().map(Promise::removal).collect::<Vec<_>>());
            let built = self.bad.build(lab, compiler, &without)?;
            if Self::difference(
                lab,
                &self.bad,
                (&without, &built),
                &seen.reference,
                (exam.budget(), FIRST_RUNS),
            )?
            .is_none()
            {
                return Ok(promises.to_vec());
            }
        }
        Ok(Vec::new())
    }

    fn sanitize(&self, lab: &Lab, compiler: Compiler, case: &Case) -> Result<()> {
        let side = Side { executor: self.bad.executor.clone(), ..self.guard.side.clone() };
        let logs = sanitizer::of_build(lab, &side, &side.build(lab, compiler, case)?)?;
        match logs.iter().find(|log| log.is_clean != Some(true)) {
            Some(log) if log.is_clean.is_some() => bail!(Stop::SanitizerFault(log.text.clone())),
            Some(log) => bail!(NoAnswer(format!(
                "compute-sanitizer's {} did not finish:\n{}",
                log.tool, log.text
            ))),
            None if logs.is_empty() => bail!(
                "the interpreter cannot run this, and there is no compute-sanitizer to guard it; put one on PATH"
            ),
            None => Ok(()),
        }
    }
}

impl WrongAnswer {
    pub fn start(lab: &Lab, mut sides: Sides, mut case: Case) -> Result<Started> {
        let mut seen = sides.sight(lab, &case)?;
        let budget = seen.exam.as_ref().map_or(BUDGET_BESIDE_GPU, Examination::budget);
        let (guarded, control) = rayon::join(
            || match &mut seen.exam {
                Some(exam) => sides.guard.deepen(lab, Compiler::Nvcc, &case, exam),
                None => sides.sanitize(lab, Compiler::Nvcc, &case),
            },
            || {
                let run = |side: &Side| {
                    Sides::difference(
                        lab,
                        side,
                        (&case, &side.build(lab, Compiler::Nvcc, &case)?),
                        &seen.reference,
                        (budget, 1),
                    )
                };
                sides.control.as_ref().map(|side| answered(run(side))).transpose()
            },
        );
        guarded?;
        let mut notes = Vec::new();
        if let Some(control) = control?
            .filter(|difference| *difference != Some(None))
            .and_then(|_| sides.control.take())
        {
            notes.push(format!(
                "the input is not right on {} either, so there is no control architecture",
                control.arch
            ));
        }
        let guilty = sides.guilty_promises(lab, Compiler::Nvcc, &case, &seen)?;
        notes.extend(guilty.iter().map(|Promise { pointer, site, .. }| {
            format!("{site}: the __restrict__ on `{pointer}` is a promise that this code breaks, and without it the result is right")
        }));
        let stage = sides.stage(lab, &case, &seen)?;
        let mut hazards = seen.exam.as_ref().map(|exam| exam.hazards.clone());
        match (&seen.exam, &mut hazards) {
            // Broken promises that are not the cause go now, lest the search make them the cause.
            (Some(exam), Some(hazards)) if guilty.is_empty() && !exam.broken.is_empty() => {
                let sites = exam
                    .broken
                    .iter()
                    .map(|promise| format!("`{}` at {}", promise.pointer, promise.site));
                notes.push(format!(
                    "this code breaks the __restrict__ on {}, but is wrong without it too",
                    sites.collect::<Vec<_>>().join(" and ")
                ));
                case = case.edited(&exam.broken.iter().map(Promise::removal).collect::<Vec<_>>());
                hazards.kinds.retain(|kind| !kind.breaks_restrict());
            }
            (None, _) => notes.push(
                "the interpreter cannot run this, so compute-sanitizer is the guard; it sees less"
                    .into(),
            ),
            _ => {}
        }
        let shown = sides.count_shown(lab, &case, &seen, FIRST_RUNS)?;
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
        let evidence = format!("{} ({})", seen.difference, sides.bad.describe());
        let (symptom, blames_restrict) = (seen.difference, !guilty.is_empty());
        let oracle = Self {
            sides,
            compiler: Compiler::Nvcc,
            may_use_nvrtc: true,
            symptom,
            stage,
            hazards,
            blames_restrict,
            budget,
            repeats,
        };
        Ok(Started { oracle: Box::new(oracle), case, evidence, notes })
    }

    fn judge(&self, lab: &Lab, case: &Case, depth: Depth) -> Result<Option<Examination>> {
        let (sides, compiler) = (&self.sides, self.compiler);
        let require_no_gain = |exam: &Examination| {
            let gained =
                self.hazards.as_ref().and_then(|allowed| exam.hazards.gained_over(allowed));
            gained.map_or(Ok(()), |gained| not_shown(format!("it gains a hazard: {gained}")))
        };
        if depth == Depth::Full {
            self.build_ahead(lab, case);
        }
        let is_checked = self.hazards.is_some();
        let exam = if is_checked || depth == Depth::Full {
            sides.examine(lab, compiler, case, self.budget)?
        } else {
            None
        };
        if is_checked {
            exam.as_ref()
                .map_or_else(|| not_shown("it is beyond the interpreter"), require_no_gain)?;
        }
        let reference = sides.reference(lab, compiler, case, exam.as_ref(), depth)?;
        let bad = sides.bad.build(lab, compiler, case)?;
        let difference = match Sides::difference(
            lab,
            &sides.bad,
            (case, &bad),
            &reference,
            (self.budget, self.repeats),
        )? {
            Some(difference) if difference.is_like(&self.symptom) => difference,
            Some(Difference::Hangs) if sides.bad.executor.card().is_some() => {
                bail!(NoAnswer("it timed out".into()))
            }
            _ => return not_shown("the fault is gone"),
        };
        let mut seen = Sighting { exam, reference, bad, difference };
        if self.stage != Stage::Unknown && sides.stage(lab, case, &seen)? != self.stage {
            return not_shown("the fault has moved to another stage");
        }
        // Where signed arithmetic may have wrapped, too many successes would spoil the union.
        if depth == Depth::Screen && seen.exam.as_ref().is_none_or(|exam| exam.run.wraps.is_empty())
        {
            return Ok(seen.exam);
        }
        match &mut seen.exam {
            Some(exam) => sides
                .guard
                .deepen(lab, compiler, case, exam)
                .and_then(|()| require_no_gain(exam))?,
            None => sides.sanitize(lab, compiler, case)?,
        }
        if self.blames_restrict
            && seen.exam.as_ref().is_some_and(|exam| !exam.hazards.breaks_restrict())
        {
            return not_shown("the broken __restrict__ is gone, so this is another fault");
        }
        if let Some(control) = sides.control.as_ref().filter(|_| depth == Depth::Full) {
            let built = control.build(lab, compiler, case)?;
            if Sides::difference(lab, control, (case, &built), &seen.reference, (self.budget, 1))?
                .is_some()
            {
                return not_shown(format!("it is wrong on {} too", control.arch));
            }
        }
        Ok(seen.exam)
    }

    /// Most full tests pass and the search waits for them, so their builds go side by side.
    fn build_ahead(&self, lab: &Lab, case: &Case) {
        use rayon::prelude::*;
        if rayon::current_num_threads() < 4 {
            return;
        }
        let sides = &self.sides;
        let good = Side { executor: sides.good.executor.clone(), ..sides.guard.side.clone() };
        let builds = [Some(&good), Some(&sides.bad), sides.control.as_ref()];
        rayon::join(
            || {
                builds.par_iter().flatten().for_each(|side| {
                    drop(side.build(lab, self.compiler, case).map(|built| side.cubin(lab, &built)))
                })
            },
            || sides.guard.build_marks_ahead(lab, self.compiler, case),
        );
    }
}

impl Sides {
    /// In how many of how many runs the fault showed. Runs that fault or hang are slow, and few.
    pub fn count_shown(
        &self,
        lab: &Lab,
        case: &Case,
        seen: &Sighting,
        runs: u32,
    ) -> Result<(u32, u32)> {
        let runs = match (self.bad.executor.card(), &seen.difference) {
            (None, _) => return Ok((1, 1)),
            (_, Difference::Faults { .. } | Difference::Hangs) => 3,
            _ => runs,
        };
        let shows = |_| {
            Ok(u32::from(
                Self::difference(lab, &self.bad, (case, &seen.bad), &seen.reference, (0, 1))?
                    .is_some(),
            ))
        };
        Ok(((0..runs).map(shows).sum::<Result<u32>>()?, runs))
    }
}

impl Oracle for WrongAnswer {
    fn key(&self) -> Key {
        cache::key(&("wrong answer", self))
    }

    fn test(&self, lab: &Lab, case: &Case, depth: Depth) -> Result<()> {
        self.judge(lab, case, depth).map(drop)
    }

    fn adopt(&mut self, lab: &Lab, case: &Case) -> Result<()> {
        let fast = Self { compiler: Compiler::Nvrtc, ..self.clone() };
        if self.compiler == Compiler::Nvcc
            && self.may_use_nvrtc
            && answered(fast.judge(lab, case, Depth::Full))?.is_some()
        {
            *self = fast;
        }
        if let Some(mut exam) =
            answered(self.sides.examine(lab, self.compiler, case, self.budget))?.flatten()
        {
            self.sides.guard.deepen(lab, self.compiler, case, &mut exam)?;
            (self.budget, self.hazards) = (exam.budget(), Some(exam.hazards));
        }
        Ok(())
    }

    fn without_shortcuts(&self) -> Option<Box<dyn Oracle>> {
        Some(Box::new(Self { compiler: Compiler::Nvcc, may_use_nvrtc: false, ..self.clone() }))
    }

    fn settle(&mut self, lab: &Lab, case: &Case) -> Result<()> {
        let sides = &mut self.sides;
        let rounds = |side: &Side| {
            side.build(lab, Compiler::Nvcc, case).map(|built| built.ptx.has_float_arithmetic())
        };
        if !rounds(&sides.guard.side)? && !rounds(&sides.bad)? {
            let all = [&mut sides.good, &mut sides.bad, &mut sides.guard.side]
                .into_iter()
                .chain(&mut sides.control);
            all.for_each(|side| side.strict_floats = false);
        }
        Ok(())
    }

    fn subject(&self) -> super::Question<'_> {
        super::Question::WrongAnswer(&self.sides)
    }
}
