//! Reproduces the fault: finds the first launch, and the variant of the source, in which the oracle
//! sees it. This is all of `check`, and the first step of a reduction.

mod failed_build;
mod launch;
mod narrow;
mod scan;
mod screen;

pub use launch::Purpose;

use super::Task;
use super::draft::UneditedDraft;
use super::fix::FixSearch;
use super::launch_source::{self, RunLimits};
use super::prepare::{PreparedInput, with_prepared};
use crate::judge::experiment::BUDGET_WITHOUT_GPU;
use crate::judge::oracle::{Method, Reproduced, WholeProgram};
use crate::shrink::case::Setup;
use crate::support::output::remark;
use crate::toolchain::answer::{Absence, Answer, NotShown, Obstacle, RunEnd, SourceFault, fail};
use launch::Reproducer;
use scan::{Evidence, Scan, has_fatal};

const LIMITS: RunLimits = RunLimits { budget: BUDGET_WITHOUT_GPU, time: None };

/// If the answer is about one of a command's sources, `task` becomes a task about that source. If the
/// GPU cannot run the code, its question becomes one for the interpreter.
pub fn run(task: &mut Task, purpose: Purpose) -> Answer<Reproduced> {
    let answer = ask(task, purpose);
    let Err(NotShown::CannotTell(obstacle @ Obstacle::DoesNotAssemble { advice, .. })) = &answer
    else {
        return answer;
    };
    let Some(on_the_cpu) = task.config.in_the_interpreter()? else {
        fail!("{obstacle}\nTry --run-on cpu.");
    };
    let error = obstacle.first_error().unwrap_or_default();
    remark!("note: {advice}, so the interpreter runs it: {error}");
    task.config = on_the_cpu;
    ask(task, purpose)
}

fn ask(task: &mut Task, purpose: Purpose) -> Answer<Reproduced> {
    let mut evidence = Evidence::default();
    let answer = match (&mut task.input, &task.config.comparison) {
        (None, None) => return failed_build::first_that_shows(task, |task| ask(task, purpose)),
        (None, Some(_)) => {
            let source = launch_source::open_task(task, LIMITS);
            let answer = Scan::new(None, &task.config, purpose)?.run(&*source, &mut evidence);
            with_a_fix(answer, None, &evidence)
        }
        (Some(input), None) => with_prepared(input, &task.tools, &task.config, |prepared| {
            Reproducer::new(prepared, purpose).try_launch(&Setup::default(), false)
        }),
        (Some(input), Some(_)) => with_prepared(input, &task.tools, &task.config, |prepared| {
            of_a_file(prepared, purpose, &mut evidence)
        }),
    };
    task.other_findings = evidence.other_findings;
    if let Some(source) = evidence.blamed {
        (task.input, task.config, task.tools) =
            (Some(source.input.clone()), source.config.clone(), source.tools.clone());
    }
    answer
}

fn of_a_file(
    prepared: PreparedInput,
    purpose: Purpose,
    evidence: &mut Evidence,
) -> Answer<Reproduced> {
    let source = launch_source::open(prepared, LIMITS)?;
    let mut answer =
        match Scan::new(Some(prepared), prepared.config, purpose)?.run(&*source, evidence) {
            Err(NotShown::CannotTell(gap @ Obstacle::NotCovered(_))) => {
                as_whole_program(prepared, &gap)
            }
            other => other,
        };
    if let Some(draft) = UneditedDraft::of(prepared.input) {
        answer = draft.qualify(answer);
    }
    with_a_fix(answer, Some(prepared), evidence)
}

/// An error that has harmed no build is still the answer. Its first finding gets a fix, if one is found.
fn with_a_fix(
    mut answer: Answer<Reproduced>,
    input: Option<PreparedInput>,
    evidence: &Evidence,
) -> Answer<Reproduced> {
    if let Err(NotShown::Absent(absence)) = &answer
        && has_fatal(&absence.non_fatal.list)
    {
        let mut findings = absence.non_fatal.list.clone();
        findings.sort_by_key(|it| (!it.kind.is_fatal(), !it.kind.is_error()));
        answer = Err(NotShown::SourceFault(SourceFault::checked(findings, RunEnd::Finished)));
    }
    if let Err(
        NotShown::SourceFault(SourceFault::Checked(findings, _))
        | NotShown::Absent(Absence { non_fatal: findings, .. }),
    ) = &mut answer
        && let Some(prepared) = evidence.blamed.as_ref().map(|source| source.prepared()).or(input)
        && let Some(first) = findings.list.first()
    {
        let search =
            FixSearch { prepared, case: evidence.case_with_findings.as_ref(), limits: LIMITS };
        findings.fix = search.run(first)?.map(|tested| Box::new(tested.fix));
    }
    answer
}

/// If a program's launches cannot be recorded, the program itself is the case.
fn as_whole_program(
    PreparedInput { input, config, variants, .. }: PreparedInput,
    gap: &Obstacle,
) -> Answer<Reproduced> {
    let comparison = config.builds()?;
    if !comparison.bad.executor.runs_beyond_the_interpreter() || config.method() == Method::Checks {
        fail!(
            "{gap}. With a GPU the whole program can be reduced; without one, write a launch file (reduce init)"
        );
    }
    let mut whole = input.unprocessed()?;
    whole.flags.extend(input.linked_files.clone());
    let mut reproduced =
        WholeProgram::start(comparison, &input.options.arguments, whole, &variants[0])?;
    let note =
        format!("{gap}, so the whole program is reduced, which is slow and has fewer checks");
    reproduced.notes.insert(0, note);
    Ok(reproduced)
}
