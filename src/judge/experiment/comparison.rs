//! Compares a good build of a case, which gives the right answer, with a bad build, which may not.

use super::builds::CaseBuilds;
use super::{
    Build, Built, CheckedRun, Difference, Reference, Stage, Tolerance, Validator, sanitizer,
};
use crate::ptx::Feature;
use crate::ptx::Ptx;
use crate::ptx::launch::Outcome;
use crate::shrink::case::{Case, CompilerProgram};
use crate::shrink::search::Depth;
use crate::support::cancel;
use crate::support::process::has_spare_threads;
use crate::toolchain::answer::{
    Absence, Answer, Findings, NotShown, SourceFault, fail, no_answer, optional, unusable,
};
use crate::toolchain::executor::{self, Component};
use crate::toolchain::tools::{Compiler, Tools};
use rayon::prelude::*;
use serde::Serialize;

/// The most instructions, over all threads, for the input's checked run when there is no GPU.
pub const BUDGET_WITHOUT_GPU: u64 = 1 << 35;
/// The limit is lower with a GPU, since compute-sanitizer can validate a longer case there.
pub const BUDGET_WITH_GPU: u64 = 1 << 30;
/// A case whose checked run is longer than this is not simulated, unless the user asks for it.
const MAX_STEPS_TO_SIMULATE: u64 = 1 << 26;
/// Up to this many tokens, instrumenting a whole program once costs less than slicing it for each
/// launch.
pub const MAX_TOKENS_TO_INSTRUMENT: usize = 30_000;
/// How often the input is run on a GPU, to see whether the fault is intermittent.
pub const FIRST_RUNS: u32 = 50;

/// The builds to compare, and the rules for doing so. These never change during a reduction.
#[derive(Clone, Serialize)]
pub struct Comparison {
    pub good: Build,
    pub bad: Build,
    /// A build for another architecture on which the input is right. Candidates must stay right there.
    pub control: Option<Build>,
    pub validator: Validator,
    pub tolerance: Tolerance,
}

/// The results of a comparison in which the builds differed.
pub struct Observation {
    /// `None` where the interpreter cannot run the case.
    pub checked: Option<CheckedRun>,
    pub reference: Reference,
    pub bad: Built,
    pub difference: Difference,
}

impl Observation {
    /// How far from the expected value the wrong float could have been, and still count as right.
    pub fn allowed_error(&self, case: &Case) -> f64 {
        let Some(wrong) = self.difference.wrong_value() else { return 0.0 };
        let buffer = case.setup.buffers.get_index_of(&wrong.buffer).unwrap_or(0);
        self.reference.allowed_error(
            buffer,
            wrong.element,
            wrong.element.decode(wrong.expected).real(),
        )
    }
}

impl Comparison {
    pub fn first_budget(&self) -> u64 {
        if self.bad.executor.runs_beyond_the_interpreter() {
            BUDGET_WITH_GPU
        } else {
            BUDGET_WITHOUT_GPU
        }
    }

    /// Checks the launches against the target's limits. `unoptimised` is the validator's build, and the
    /// optimised one is compiled only if that exceeds a limit.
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

    /// Validates a case and returns its checked run. Returns `None` if the interpreter cannot run the
    /// case, and a GPU can continue without it.
    pub fn examine(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        budget: u64,
    ) -> Answer<Option<CheckedRun>> {
        self.accept_if_valid(self.validator.examine(tools, compiler, case, budget)?)
    }

    fn accept_if_valid(&self, checked: CheckedRun) -> Answer<Option<CheckedRun>> {
        if checked.is_beyond_the_interpreter()
            && self.bad.executor.runs_beyond_the_interpreter()
            && self.validator.fatal_findings(&checked).is_empty()
        {
            return Ok(None);
        }
        self.validator.require_valid(&checked).map(|()| Some(checked))
    }

    /// Whether the validator's run can replace a run of the good build.
    pub fn is_answered_by(&self, checked: &CheckedRun, case: &Case, depth: Depth) -> bool {
        let card_specific =
            [Feature::Approximation, Feature::UnspecifiedRounding, Feature::MakesTensorMaps];
        let is_exact = !card_specific.into_iter().any(|it| checked.built.ptx.has(it));
        let good = &self.good.executor;
        let needs_no_card = depth == Depth::Quick
            || case.language.compiler() == CompilerProgram::Ptxas
            || good.is_simulation();
        self.good.interpreted().all_flags(case) == self.validator.build.all_flags(case)
            && (!good.exercises(Component::Ptxas) || (is_exact && needs_no_card))
    }

    /// The right answer. With `Depth::Quick`, the validator's run is reused where possible.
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
        let is_reusable = checked.is_some_and(|checked| self.is_answered_by(checked, case, depth));
        if let Some(interpreted) = interpreted.clone().filter(|_| is_reusable) {
            return Ok(interpreted);
        }
        let built = self.good.compile(tools, compiler, case)?;
        let run = || match self.good.run(
            tools,
            &built,
            checked.map_or(BUDGET_WITHOUT_GPU, CheckedRun::budget),
        )? {
            Outcome::Finished { buffers, printed } => Ok((buffers, printed)),
            Outcome::TimedOut if !self.good.executor.is_deterministic() => {
                no_answer("the good build does not end")
            }
            other => unusable(format!(
                "the good build ({}) gives no answer: {other:?}",
                self.good.title()
            )),
        };
        let (buffers, printed) = run()?;
        Ok(match interpreted {
            Some(interpreted) => interpreted.with_values(buffers, printed),
            // Without the interpreter, only repeated runs can show which values depend on the schedule.
            None => Reference::new(
                &case.setup,
                (buffers, printed),
                &[run()?.0, run()?.0],
                self.tolerance,
            ),
        })
    }

    /// Runs `built` up to `repeats` times, and returns its first difference from the right answer.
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

    /// Validates a case, builds it with nvcc and compares the builds. It assumes nothing about the
    /// case.
    pub fn observe(&self, tools: &Tools, case: &Case) -> Answer<Observation> {
        let mut observation = self.compare(tools, (case, true), || {
            self.validator.examine(tools, Compiler::Nvcc, case, self.first_budget())
        })?;
        if let (Difference::Traps { otherwise, .. }, Some(checked)) =
            (&mut observation.difference, &observation.checked)
            && !self.bad.executor.exercises(Component::Card)
        {
            let runs =
                observation.reference.past_invalid_accesses((case, &observation.bad), checked);
            *otherwise = runs.iter().find_map(|run| run.0.as_ref()?.wrong_value().cloned());
        }
        Ok(observation)
    }

    /// Checks only whether the builds differ. It never parses a large source, so it suits a case of any
    /// size.
    pub fn require_difference(&self, tools: &Tools, case: &Case) -> Answer {
        let examine =
            || self.validator.run_checks(tools, Compiler::Nvcc, case, self.first_budget());
        self.compare(tools, (case, case.source.tokens.len() <= MAX_TOKENS_TO_INSTRUMENT), examine)
            .map(drop)
    }

    fn compare(
        &self,
        tools: &Tools,
        (case, may_instrument): (&Case, bool),
        examine: impl FnOnce() -> Answer<CheckedRun> + Send,
    ) -> Answer<Observation> {
        let (checked, bad) = rayon::join(examine, || self.bad.compile(tools, Compiler::Nvcc, case));
        if let Ok(bad) = &bad {
            self.validator.require_launchable(tools, (&self.bad, bad), case)?;
        }
        let checked = self.accept_if_valid(checked?)?;
        let (bad, reference) =
            (bad?, self.reference(tools, Compiler::Nvcc, case, checked.as_ref(), Depth::Full)?);
        let limits = (checked.as_ref().map_or(BUDGET_WITHOUT_GPU, CheckedRun::budget), FIRST_RUNS);
        if let Some(difference) =
            Self::difference(tools, &self.bad, (case, &bad), &reference, limits)?
        {
            return Ok(Observation { checked, reference, bad, difference });
        }
        // The builds agree. What remains is to say why that may be.
        let is_ptx_input = case.language.compiler() == CompilerProgram::Ptxas;
        let (mut non_fatal, mut in_ptx) = (Findings::default(), None);
        if let Some(mut checked) = checked {
            if !is_ptx_input && self.bad.executor.exercises(Component::Ptxas) {
                in_ptx =
                    self.difference_in_ptx(tools, (case, &bad), &checked, &reference)?.flatten();
            }
            // An error in the source is reported even if it has harmed neither build.
            if may_instrument {
                self.validator.check_lightly_instrumented(
                    tools,
                    &CaseBuilds::new(tools, Compiler::Nvcc, case),
                    &mut checked,
                )?;
            }
            self.validator.require_valid(&checked)?;
            non_fatal.list = self.validator.non_fatal_findings(&checked);
        }
        let ran_natively = [&self.good, &self.bad].iter().any(|it| it.executor.is_native(it.arch));
        if is_ptx_input && !ran_natively {
            return unusable(format!(
                "the checker finds no error in this PTX, but a bug of ptxas for {1} shows only where its machine code runs. \
                 Use an {1} card, here or with --run-on ssh:HOST.{2} What ran: {0}",
                self.bad.describe(),
                self.bad.arch,
                self.simulator_hint()
            ));
        }
        let mut why = self.explain_agreement(&bad.ptx, in_ptx.as_ref());
        if in_ptx.is_none() && (reference.has_excluded_values || reference.has_excluded_text) {
            why += " What an address or a clock decides was not compared.";
        }
        Err(NotShown::Absent(Absence { why, non_fatal, is_valid_without_fault: true }))
    }

    /// Like `observe`, for a caller that will also need the instrumented build and the control.
    pub fn observe_and_prefetch(&self, tools: &Tools, case: &Case) -> Answer<Observation> {
        rayon::join(
            || self.observe(tools, case),
            || self.prefetch_builds(tools, Compiler::Nvcc, case),
        )
        .0
    }

    /// Puts every build that a full test needs in the cache, in parallel.
    pub fn prefetch_builds(&self, tools: &Tools, compiler: Compiler, case: &Case) {
        if !has_spare_threads() {
            return;
        }
        let good = Build { executor: self.good.executor.clone(), ..self.validator.build.clone() };
        let prepare = |build: &&Build| drop(build.prefetch(tools, compiler, case));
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

    fn simulator_hint(&self) -> &'static str {
        match crate::emulator::sass::simulates(self.bad.arch.number) {
            true => " With no card, --run-on sass can show a bug of ptxas.",
            false => "",
        }
    }

    /// `in_ptx` is how the bad build's PTX differs in the interpreter, though its machine code agrees.
    pub fn explain_agreement(&self, bad: &Ptx, in_ptx: Option<&Difference>) -> String {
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
                " The PTX is right. A bug of the back end (ptxas, the driver or the card) may show on an {arch} card.{}",
                self.simulator_hint()
            );
        }
        if self.bad.executor.is_simulation() {
            why += " Timing, scoreboards, the driver and the card itself are beyond the simulator.";
        }
        if self.bad.strict_floats && bad.has(Feature::FloatArithmetic) {
            why += " Contraction and fast maths were off; --rtol or --atol keeps them on.";
        }
        why
    }

    pub fn stage(&self, tools: &Tools, case: &Case, observation: &Observation) -> Answer<Stage> {
        let Some(checked) = &observation.checked else { return Ok(Stage::Unknown) };
        if !self.bad.executor.exercises(Component::Ptxas) {
            return Ok(Stage::Ptx);
        }
        Ok(
            match self.difference_in_ptx(
                tools,
                (case, &observation.bad),
                checked,
                &observation.reference,
            )? {
                Some(Some(_)) => Stage::Ptx,
                Some(None) => Stage::Machine,
                None => Stage::Unknown,
            },
        )
    }

    /// How the bad build's PTX differs in the interpreter. The outer `None` means that it cannot run
    /// there.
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

    /// How the bad build's cubin differs in the simulator. The outer `None` means that it cannot run
    /// there.
    pub fn difference_in_machine_code(
        &self,
        tools: &Tools,
        case: &Case,
        observation: &Observation,
    ) -> Answer<Option<Option<Difference>>> {
        let checked = observation
            .checked
            .as_ref()
            .filter(|checked| checked.run.steps <= MAX_STEPS_TO_SIMULATE);
        let (Ok(executor), Some(checked)) = (executor::simulator(self.bad.arch), checked) else {
            return Ok(None);
        };
        let simulated = Build { executor, ..self.bad.clone() };
        let (bad, limits) = ((case, &observation.bad), (checked.budget(), 1));
        // A toolkit with no disassembler has no simulator, which is no reason to end the run.
        let found = Self::difference(tools, &simulated, bad, &observation.reference, limits).ok();
        cancel::check()?;
        Ok(found)
    }

    /// Whether `case` gives the right answer recorded in `observation`.
    pub fn is_right(
        tools: &Tools,
        (build, compiler): (&Build, Compiler),
        case: &Case,
        observation: &Observation,
        limits: (u64, u32),
    ) -> Answer<bool> {
        let built = build.compile(tools, compiler, case)?;
        Ok(Self::difference(tools, build, (case, &built), &observation.reference, limits)?
            .is_none())
    }

    /// Validates a case with compute-sanitizer, for when the interpreter cannot run it.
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
                "the interpreter cannot run this, and there is no compute-sanitizer to validate it; put one on PATH"
            ),
            None => Ok(()),
        }
    }

    /// Returns how many runs showed the fault, and how many were made. Runs that trap or hang are slow,
    /// so only a few are made.
    pub fn count_shown(
        &self,
        tools: &Tools,
        case: &Case,
        observation: &Observation,
        runs: u32,
    ) -> Answer<(u32, u32)> {
        let runs = match &observation.difference {
            _ if self.bad.executor.is_deterministic() => return Ok((1, 1)),
            Difference::Traps { .. } | Difference::Hangs => 3,
            _ => runs,
        };
        let shows = |_| {
            Ok(u32::from(
                Self::difference(
                    tools,
                    &self.bad,
                    (case, &observation.bad),
                    &observation.reference,
                    (0, 1),
                )?
                .is_some(),
            ))
        };
        Ok(((0..runs).map(shows).sum::<Answer<u32>>()?, runs))
    }
}
