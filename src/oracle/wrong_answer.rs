//! `bad-on-smNN` and `differs`: a valid program gets another result from the bad build.

use super::compare::Difference;
use super::guard::{Examination, Hazards};
use super::marks::Promise;
use super::side::Side;
use super::sides::{BUDGET_BESIDE_GPU, FIRST_RUNS, Sides, Sighting, Stage, not_shown};
use super::{Oracle, Started, answered};
use crate::cache::{self, Key};
use crate::case::Case;
use crate::lab::{Compiler, Lab, NoAnswer};
use crate::search::Depth;
use anyhow::{Result, bail};
use serde::Serialize;

/// The chance of missing a fault that is there, in one test.
const MISS: f64 = 0.01;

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

impl WrongAnswer {
    pub fn start(lab: &Lab, mut sides: Sides, mut case: Case) -> Result<Started> {
        let mut seen = sides.sight_ahead(lab, &case)?;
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
        seen.exam.iter().try_for_each(|exam| sides.guard.require_valid(exam))?;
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
            sides.build_ahead(lab, compiler, case);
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
        // Before the card: ptxas costs more than this, and a kernel that hangs there far more.
        if let Some(exam) = &exam
            && self.stage != Stage::Unknown
            && sides.bad.executor.card().is_some()
        {
            let in_ptx = sides.difference_in_ptx(lab, (case, &bad), exam, &reference)?;
            let is_alike = in_ptx.map(|found| found.map(|found| found.is_like(&self.symptom)));
            if is_alike != Some((self.stage == Stage::Ptx).then_some(true)) {
                return not_shown("the fault is gone, or has moved to another stage");
            }
        }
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
        sides.guard.forget_lines();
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
