//! A good and a bad build, and what can be learnt of a case by comparing them.

use super::instrument::Promise;
use super::{
    Build, Built, CheckedRun, Difference, Reference, Stage, Tolerance, Validator, sanitizer,
};
use crate::ptx::Feature;
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::support::cancel;
use crate::support::process::has_spare_threads;
use crate::toolchain::answer::{
    Absence, Answer, Findings, NotShown, SourceFault, fail, no_answer, optional, unfit,
};
use crate::toolchain::executor::{self, Witness};
use crate::toolchain::tools::{Compiler, Tools};
use rayon::prelude::*;
use serde::Serialize;

/// Thread-instructions for the input's checked run. With a GPU there is another validator to turn to.
pub const BUDGET_ALONE: u64 = 1 << 35;
pub const BUDGET_BESIDE_GPU: u64 = 1 << 30;
/// For a run that only guesses what to build next.
const BUDGET_OF_A_GUESS: u64 = 1 << 24;
/// Of the validator's run. A longer case is not simulated unless the user asks for it.
const MOST_STEPS_TO_SIMULATE: u64 = 1 << 26;
/// Up to this many tokens, marking a whole program once costs less than slicing it for each launch.
pub const MAX_TOKENS_TO_INSTRUMENT: usize = 30_000;
/// GPU runs at the start, to see whether the fault comes and goes.
pub const FIRST_RUNS: u32 = 50;

/// What is compared. It never changes during a reduction.
#[derive(Clone, Serialize)]
pub struct Comparison {
    pub good: Build,
    pub bad: Build,
    /// An architecture on which the input is right.
    pub control: Option<Build>,
    pub validator: Validator,
    pub tolerance: Tolerance,
}

/// All that one test saw.
pub struct Observation {
    /// `None` where the interpreter cannot run the case.
    pub checked: Option<CheckedRun>,
    pub reference: Reference,
    pub bad: Built,
    pub difference: Difference,
}

impl Observation {
    /// How far from the expected value the wrong float might have been, and still be right.
    pub fn slack(&self, case: &Case) -> f64 {
        let Some(wrong) = self.difference.wrong_value() else { return 0.0 };
        let buffer = case.setup.buffers.get_index_of(&wrong.buffer).unwrap_or(0);
        self.reference.slack(buffer, wrong.element, wrong.element.decode(wrong.expected).real())
    }
}

impl Comparison {
    pub fn first_budget(&self) -> u64 {
        if self.bad.executor.outruns_the_validator() { BUDGET_BESIDE_GPU } else { BUDGET_ALONE }
    }

    /// `unoptimised` is the validator's build. Only a launch that may pass a limit is worth another.
    pub fn require_launchable(&self, tools: &Tools, unoptimised: &Built, case: &Case) -> Answer {
        let Self { validator, bad, .. } = self;
        validator.require_launchable(tools, (&validator.build, unoptimised), case).or_else(|_| {
            validator.require_launchable(
                tools,
                (bad, &bad.compile(tools, Compiler::Nvcc, case)?),
                case,
            )
        })
    }

    /// The checked run, or `None` if the case is beyond it and a GPU can go on without.
    pub fn examine(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        budget: u64,
    ) -> Answer<Option<CheckedRun>> {
        self.if_valid(self.validator.examine(tools, compiler, case, budget)?)
    }

    fn if_valid(&self, checked: CheckedRun) -> Answer<Option<CheckedRun>> {
        if checked.is_beyond_the_interpreter()
            && self.bad.executor.outruns_the_validator()
            && self.validator.faults(&checked).is_empty()
        {
            return Ok(None);
        }
        self.validator.require_valid(&checked).map(|()| Some(checked))
    }

    /// Whether the validator's own run stands for the good build's.
    pub fn is_answered_by(&self, checked: &CheckedRun, case: &Case, depth: Depth) -> bool {
        let the_cards_own =
            [Feature::Approximation, Feature::OpenRounding, Feature::MakesTensorMaps];
        let is_exact = !the_cards_own.into_iter().any(|it| checked.built.ptx.has(it));
        let good = &self.good.executor;
        let needs_no_card =
            depth == Depth::Quick || !case.language.has_front_end() || good.is_simulation();
        self.good.interpreted().all_flags(case) == self.validator.build.all_flags(case)
            && (!good.witnesses(Witness::Ptxas) || (is_exact && needs_no_card))
    }

    /// The right answer. With `Depth::Quick`, the validator's own run serves where it can.
    pub fn reference(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        checked: Option<&CheckedRun>,
        depth: Depth,
    ) -> Answer<Reference> {
        let spans_machines = self.good.executor.identity() != self.bad.executor.identity();
        let interpreted = checked
            .map(|checked| checked.reference(tools, case, self.tolerance, spans_machines))
            .transpose()?;
        let serves = checked.is_some_and(|checked| self.is_answered_by(checked, case, depth));
        if let Some(interpreted) = interpreted.clone().filter(|_| serves) {
            return Ok(interpreted);
        }
        let built = self.good.compile(tools, compiler, case)?;
        let run = || match self.good.run(
            tools,
            &built,
            checked.map_or(BUDGET_ALONE, CheckedRun::budget),
        )? {
            Outcome::Finished { buffers, printed } => Ok((buffers, printed)),
            Outcome::Endless if !self.good.executor.is_deterministic() => {
                no_answer("the good build does not end")
            }
            other => {
                unfit(format!("the good build ({}) gives no answer: {other:?}", self.good.title()))
            }
        };
        let (buffers, printed) = run()?;
        Ok(match interpreted {
            Some(interpreted) => interpreted.with_values(buffers, printed),
            // Repeats on the card are all that can show what the schedule decides.
            None => Reference::new(
                &case.setup,
                (buffers, printed),
                &[run()?.0, run()?.0],
                self.tolerance,
            ),
        })
    }

    /// How `build`'s build differs from the right answer, in up to `repeats` runs.
    pub fn difference(
        tools: &Tools,
        build: &Build,
        (case, built): (&Case, &Built),
        reference: &Reference,
        (budget, repeats): (u64, u32),
    ) -> Answer<Option<Difference>> {
        for _ in 0..if build.executor.is_deterministic() { 1 } else { repeats } {
            if let Some(difference) =
                reference.difference(&case.setup, &build.run(tools, built, budget)?)
            {
                return Ok(Some(difference));
            }
        }
        Ok(None)
    }

    /// A first look at a case, with nvcc and with nothing known of it.
    pub fn sight(&self, tools: &Tools, case: &Case) -> Answer<Observation> {
        let mut seen = self.compare(tools, (case, true), || {
            self.validator.examine(tools, Compiler::Nvcc, case, self.first_budget())
        })?;
        if let (Difference::Faults { otherwise, .. }, Some(checked)) =
            (&mut seen.difference, &seen.checked)
            && !self.bad.executor.witnesses(Witness::Card)
        {
            let runs = seen.reference.past_strays((case, &seen.bad), checked);
            *otherwise = runs.iter().find_map(|run| run.0.as_ref()?.wrong_value().cloned());
        }
        Ok(seen)
    }

    /// Whether the builds differ. It parses no large source, so it suits one of any size.
    pub fn glance(&self, tools: &Tools, case: &Case) -> Answer {
        let examine = || self.validator.glance(tools, Compiler::Nvcc, case, self.first_budget());
        self.compare(tools, (case, case.source.tokens.len() <= MAX_TOKENS_TO_INSTRUMENT), examine)
            .map(drop)
    }

    fn compare(
        &self,
        tools: &Tools,
        (case, may_mark): (&Case, bool),
        examine: impl FnOnce() -> Answer<CheckedRun> + Send,
    ) -> Answer<Observation> {
        let (checked, bad) = rayon::join(examine, || self.bad.compile(tools, Compiler::Nvcc, case));
        if let Ok(bad) = &bad {
            self.validator.require_launchable(tools, (&self.bad, bad), case)?;
        }
        let checked = self.if_valid(checked?)?;
        let (bad, reference) =
            (bad?, self.reference(tools, Compiler::Nvcc, case, checked.as_ref(), Depth::Full)?);
        let limits = (checked.as_ref().map_or(BUDGET_ALONE, CheckedRun::budget), FIRST_RUNS);
        match Self::difference(tools, &self.bad, (case, &bad), &reference, limits)? {
            Some(difference) => Ok(Observation { checked, reference, bad, difference }),
            None => {
                let (mut lesser, mut in_ptx) = (Findings::default(), None);
                if let Some(mut checked) = checked {
                    if case.language.has_front_end() && self.bad.executor.witnesses(Witness::Ptxas)
                    {
                        in_ptx = self
                            .difference_in_ptx(tools, (case, &bad), &checked, &reference)?
                            .flatten();
                    }
                    // These faults are the source's whether or not a build has suffered from them.
                    if may_mark {
                        self.validator.run_lightly_instrumented(
                            tools,
                            Compiler::Nvcc,
                            case,
                            &mut checked,
                        )?;
                    }
                    self.validator.require_valid(&checked)?;
                    lesser.list = self.validator.lesser_findings(&checked);
                }
                let is_witnessed =
                    [&self.good, &self.bad].iter().any(|it| it.executor.is_native(it.arch));
                if !case.language.has_front_end() && !is_witnessed {
                    return unfit(format!(
                        "the checker finds no fault in this PTX, but a fault of ptxas for {1} shows only where its machine code runs. \
                         Use an {1} card, here or with --run-on ssh:HOST.{2} What ran: {0}",
                        self.bad.describe(),
                        self.bad.arch,
                        self.offer_of_the_simulator()
                    ));
                }
                let why = self.why_not(&bad, &reference, in_ptx);
                Err(NotShown::Absent(Absence { why, lesser, is_clean_miss: true }))
            }
        }
    }

    /// The same, for a caller that goes on to the instrumented build and the control.
    pub fn sight_ahead(&self, tools: &Tools, case: &Case) -> Answer<Observation> {
        rayon::join(|| self.sight(tools, case), || self.build_ahead(tools, Compiler::Nvcc, case)).0
    }

    /// Puts every build of a full test in the cache, side by side.
    pub fn build_ahead(&self, tools: &Tools, compiler: Compiler, case: &Case) {
        if !has_spare_threads() {
            return;
        }
        let good = Build { executor: self.good.executor.clone(), ..self.validator.build.clone() };
        let prepare = |build: &&Build| drop(build.announce(tools, compiler, case));
        rayon::scope(|scope| {
            scope.spawn(|_| self.validator.prefetch_instrumented(tools, compiler, case));
            scope.spawn(|_| {
                if let Some(gpu) = self.bad.executor.as_gpu() {
                    gpu.warm_up();
                }
            });
            [
                Some(&good).filter(|it| !it.executor.is_simulation()),
                Some(&self.bad),
                self.control.as_ref(),
            ]
            .par_iter()
            .flatten()
            .for_each(prepare);
        });
    }

    /// Puts NVRTC's builds of the input in the cache. They show sooner than nvcc's which promises it
    /// breaks, so the builds that `guilty_promises` will ask for can begin too.
    pub fn prepare_a_search(&self, tools: &Tools, case: &Case) -> Answer {
        let without_a_promise = || {
            let mut checked =
                self.validator.examine(tools, Compiler::Nvrtc, case, BUDGET_OF_A_GUESS)?;
            self.validator.require_valid(&checked)?;
            self.validator.run_instrumented(tools, Compiler::Nvrtc, case, &mut checked)?;
            let first = without_promises(case, &checked.broken).next();
            first.map_or(Ok(()), |(_, without)| self.bad.announce(tools, Compiler::Nvcc, &without))
        };
        rayon::join(without_a_promise, || self.build_ahead(tools, Compiler::Nvrtc, case)).0
    }

    fn offer_of_the_simulator(&self) -> &'static str {
        match crate::emulator::sass::simulates(self.bad.arch.number) {
            true => " With no card, --run-on sass can show a fault of ptxas.",
            false => "",
        }
    }

    fn why_not(&self, bad: &Built, reference: &Reference, in_ptx: Option<Difference>) -> String {
        let (arch, ran) = (self.bad.arch, self.bad.describe());
        let mut why = format!(
            "the fault does not show: {} and {} agree ({ran}).",
            self.good.title(),
            self.bad.title()
        );
        if let Some(difference) = in_ptx {
            return format!(
                "{why} That may be luck, since the optimised PTX is wrong in the interpreter: {difference}. Use --run-on cpu."
            );
        }
        if self.bad.executor.is_native(arch) {
            why += " Try the toolkit and the flags of the build that fails.";
        } else {
            why += &format!(
                " The PTX is right. A fault of the back end (ptxas, the driver or the card) may show on an {arch} card.{}",
                self.offer_of_the_simulator()
            );
        }
        if self.bad.executor.is_simulation() {
            why += " Timing, scoreboards, the driver and the card itself are beyond the simulator.";
        }
        if self.bad.strict_floats && bad.ptx.has(Feature::FloatArithmetic) {
            why += " Contraction and fast maths were off; --rtol or --atol keeps them on.";
        }
        if reference.has_accidental_values || reference.has_accidental_text {
            why += " What an address or a clock decides was not compared.";
        }
        why
    }

    pub fn stage(&self, tools: &Tools, case: &Case, seen: &Observation) -> Answer<Stage> {
        let Some(checked) = &seen.checked else { return Ok(Stage::Unknown) };
        if !self.bad.executor.witnesses(Witness::Ptxas) {
            return Ok(Stage::Ptx);
        }
        Ok(match self.difference_in_ptx(tools, (case, &seen.bad), checked, &seen.reference)? {
            Some(Some(_)) => Stage::Ptx,
            Some(None) => Stage::Machine,
            None => Stage::Unknown,
        })
    }

    /// How the bad build's PTX differs in the interpreter; the outer `None` if it cannot run there.
    pub fn difference_in_ptx(
        &self,
        tools: &Tools,
        bad: (&Case, &Built),
        checked: &CheckedRun,
        reference: &Reference,
    ) -> Answer<Option<Option<Difference>>> {
        let Some(reference) = reference.in_the_interpreter(checked) else { return Ok(None) };
        Ok(optional(Self::difference(
            tools,
            &self.bad.interpreted(),
            bad,
            &reference,
            (checked.budget(), 1),
        ))?)
    }

    /// How the bad build's cubin differs in the simulator; the outer `None` if it cannot run there.
    pub fn difference_in_machine_code(
        &self,
        tools: &Tools,
        case: &Case,
        seen: &Observation,
    ) -> Answer<Option<Option<Difference>>> {
        let checked =
            seen.checked.as_ref().filter(|checked| checked.run.steps <= MOST_STEPS_TO_SIMULATE);
        let (Ok(executor), Some(checked)) = (executor::simulator(self.bad.arch), checked) else {
            return Ok(None);
        };
        let simulated = Build { executor, ..self.bad.clone() };
        let (bad, limits) = ((case, &seen.bad), (checked.budget(), 1));
        // A toolkit with no disassembler has no simulator, which is no reason to end the run.
        let found = Self::difference(tools, &simulated, bad, &seen.reference, limits).ok();
        cancel::check()?;
        Ok(found)
    }

    /// The broken promises without which the case is right: one, if one is enough.
    pub fn guilty_promises(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        seen: &Observation,
    ) -> Answer<Vec<Promise>> {
        let Some(checked) = seen.checked.as_ref().filter(|checked| !checked.broken.is_empty())
        else {
            return Ok(Vec::new());
        };
        for (promises, without) in without_promises(case, &checked.broken) {
            if Self::is_right(
                tools,
                (&self.bad, compiler),
                &without,
                seen,
                (checked.budget(), FIRST_RUNS),
            )? {
                return Ok(promises.to_vec());
            }
        }
        Ok(Vec::new())
    }

    /// Whether `case` gives the right answer that `seen` knows.
    pub fn is_right(
        tools: &Tools,
        (build, compiler): (&Build, Compiler),
        case: &Case,
        seen: &Observation,
        limits: (u64, u32),
    ) -> Answer<bool> {
        let built = build.compile(tools, compiler, case)?;
        Ok(Self::difference(tools, build, (case, &built), &seen.reference, limits)?.is_none())
    }

    pub fn sanitize(&self, tools: &Tools, compiler: Compiler, case: &Case) -> Answer {
        let build = Build { executor: self.bad.executor.clone(), ..self.validator.build.clone() };
        let logs = sanitizer::of_build(tools, &build, &build.compile(tools, compiler, case)?)?;
        match logs.iter().find(|log| log.is_clean != Some(true)) {
            Some(log) if log.is_clean.is_some() => {
                Err(NotShown::SourceFault(SourceFault::Sanitizer(log.text.clone())))
            }
            Some(log) => {
                no_answer(format!("compute-sanitizer's {} did not finish:\n{}", log.tool, log.text))
            }
            None if logs.is_empty() => fail!(
                "the interpreter cannot run this, and there is no compute-sanitizer to guard it; put one on PATH"
            ),
            None => Ok(()),
        }
    }

    /// In how many of how many runs the fault showed. Runs that fault or hang are slow, and few.
    pub fn count_shown(
        &self,
        tools: &Tools,
        case: &Case,
        seen: &Observation,
        runs: u32,
    ) -> Answer<(u32, u32)> {
        let runs = match &seen.difference {
            _ if self.bad.executor.is_deterministic() => return Ok((1, 1)),
            Difference::Faults { .. } | Difference::Hangs => 3,
            _ => runs,
        };
        let shows = |_| {
            Ok(u32::from(
                Self::difference(tools, &self.bad, (case, &seen.bad), &seen.reference, (0, 1))?
                    .is_some(),
            ))
        };
        Ok(((0..runs).map(shows).sum::<Answer<u32>>()?, runs))
    }
}

/// The case without each of the promises, then without them all.
fn without_promises<'a>(
    case: &'a Case,
    broken: &'a [Promise],
) -> impl Iterator<Item = (&'a [Promise], Case)> {
    let all = (broken.len() > 1).then_some(broken);
    let without =
        |some: &[Promise]| case.edited(&Vec::from_iter(some.iter().map(Promise::removal)));
    broken.chunks(1).chain(all).map(move |some| (some, without(some)))
}
