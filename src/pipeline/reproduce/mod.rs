//! Reproduces the fault: finds the first launch, and the variant of the source, in which the oracle
//! sees it. This is all of `check`, and the first step of a reduction.

mod launch;
mod narrow;

pub use launch::Purpose;

use super::draft::UneditedDraft;
use super::fix::FixSearch;
use super::input::Input;
use super::launch_source::{self, Claim, Omission, Replay, SourceSummary, SourcedLaunch};
use super::prepare::{PreparedInput, with_prepared};
use crate::findings::Finding;
use crate::judge::experiment::{BUDGET_WITHOUT_GPU, Comparison};
use crate::judge::oracle::{Method, Question, Reproduced, WholeProgram};
use crate::shrink::case::Setup;
use crate::support::output::remark;
use crate::toolchain::answer::{
    Absence, Answer, NotShown, Obstacle, RunEnd, SourceFault, fail, unusable,
};
use crate::toolchain::tools::Tools;
use launch::Reproducer;
use std::ops::ControlFlow;

/// Sets `input.other_findings`. If the GPU cannot run the code, `question` becomes one for the interpreter.
pub fn run(
    input: &mut Input,
    tools: &Tools,
    question: &mut Question,
    purpose: Purpose,
) -> Answer<Reproduced> {
    let answer = ask(input, tools, question, purpose);
    let Err(NotShown::CannotTell(obstacle @ Obstacle::DoesNotAssemble { advice, .. })) = &answer
    else {
        return answer;
    };
    let Some(on_the_cpu) = question.in_the_interpreter()? else {
        fail!("{obstacle}\nTry --run-on cpu.");
    };
    let error = obstacle.first_error().unwrap_or_default();
    remark!("note: {advice}, so the interpreter runs it: {error}");
    *question = on_the_cpu;
    ask(input, tools, question, purpose)
}

fn ask(
    input: &mut Input,
    tools: &Tools,
    question: &Question,
    purpose: Purpose,
) -> Answer<Reproduced> {
    let mut other_findings = Vec::new();
    let answer = with_prepared(input, tools, question, |prepared| {
        let mut reproducer = Reproducer::new(prepared, purpose);
        let answer = match &question.comparison {
            Some(comparison) => with_launches(&mut reproducer, comparison),
            None => reproducer.try_launch(&Setup::default(), false),
        };
        other_findings = reproducer.other_findings;
        answer
    });
    input.other_findings = other_findings;
    answer
}

fn with_launches(reproducer: &mut Reproducer, comparison: &Comparison) -> Answer<Reproduced> {
    let prepared = reproducer.prepared;
    let mut answer = match first_wrong_launch(reproducer, comparison) {
        Err(NotShown::CannotTell(gap @ Obstacle::NotCovered(_))) => {
            as_whole_program(prepared, comparison, &gap)
        }
        other => other,
    };
    if let Some(draft) = UneditedDraft::of(prepared.input) {
        answer = draft.qualify(answer);
    }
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
    {
        let case = reproducer.case_with_findings.take();
        FixSearch { prepared, comparison, case, budget: BUDGET_WITHOUT_GPU }
            .add_fix_to(findings)?;
    }
    answer
}

fn has_fatal(findings: &[Finding]) -> bool {
    findings.iter().any(|it| it.kind.is_fatal())
}

/// What the launches so far have shown.
#[derive(Default)]
struct Scan {
    /// The answers of those that do not show the fault, merged.
    absence: Option<Absence>,
    /// How the first of those differs from its recording. Later differences mostly repeat it.
    first_mismatch: Option<String>,
    /// What to tell the user of the launch that shows the fault.
    notes: Vec<String>,
}

fn first_wrong_launch(reproducer: &mut Reproducer, comparison: &Comparison) -> Answer<Reproduced> {
    let input = reproducer.prepared.input;
    let source = launch_source::open(reproducer.prepared, comparison, BUDGET_WITHOUT_GPU)?;
    let (mut scan, mut last) = (Scan::default(), None);
    let mut summary = source.for_each_launch(&mut |launch| {
        last = scan.visit(reproducer, launch).transpose();
        if last.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    summary.rejected_calls.retain(|it| !comparison.validator.waives(it));
    let Some(mut answer) = last else { return scan.without_fault(summary, input) };
    match &mut answer {
        Ok(reproduced) => {
            reproduced.notes.splice(0..0, scan.notes.into_iter().chain(summary.skipped_kernels()));
            reproduced.notes.extend(summary.rejected_calls.iter().map(Finding::to_string));
        }
        Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) => {
            findings.list.extend(summary.rejected_calls)
        }
        Err(_) if has_fatal(&summary.rejected_calls) => {
            return Err(between_launches(summary.rejected_calls));
        }
        Err(_) => {}
    }
    answer
}

fn between_launches(findings: Vec<Finding>) -> NotShown {
    NotShown::SourceFault(SourceFault::checked(findings, RunEnd::BetweenLaunches))
}

impl Scan {
    /// `None` if this launch does not show the fault, so that the next is to be tried.
    fn visit(
        &mut self,
        reproducer: &mut Reproducer,
        SourcedLaunch { setup, recording }: SourcedLaunch,
    ) -> Answer<Option<Reproduced>> {
        let reproduced = match reproducer.try_launch(setup, recording.is_some()) {
            Ok(reproduced) => Some(reproduced),
            Err(NotShown::Absent(absence)) => {
                match &mut self.absence {
                    Some(earlier) => earlier.add(absence),
                    None => self.absence = Some(absence),
                }
                None
            }
            Err(other) => {
                if let (NotShown::SourceFault(fault), Some(recording)) = (&other, recording) {
                    recording.confirm(Claim::SourceFault(fault))?;
                }
                return Err(other);
            }
        };
        let Some(recording) = recording else { return Ok(reproduced) };
        if let Some(kind) = reproduced.as_ref().and_then(Reproduced::hazard) {
            recording.confirm(Claim::Hazard(kind))?;
        }
        let replay = recording.replay()?;
        if reproduced.is_some() {
            self.notes.push(format!("{}, is the first to go wrong", recording.title()));
            self.notes.extend(replay.map(|(Replay::Matches(note) | Replay::Differs(note))| note));
        } else if let Some(Replay::Differs(note)) = replay {
            self.first_mismatch.get_or_insert(note);
        }
        Ok(reproduced)
    }

    /// No launch shows the fault. That clears a program only if all of its launches were seen.
    fn without_fault<T>(self, summary: SourceSummary, input: &Input) -> Answer<T> {
        let mut absence = self.absence.unwrap_or_default();
        if has_fatal(&summary.rejected_calls) {
            return Err(between_launches(
                [summary.rejected_calls, absence.non_fatal.list].concat(),
            ));
        }
        absence.non_fatal.list.extend_from_slice(&summary.rejected_calls);
        let count = summary.launches.map(|count| format!(" Launches checked: {count}."));
        let count = count.unwrap_or_default();
        let unseen =
            summary.omissions.iter().filter(|it| matches!(it, Omission::UnseenLaunches(_)));
        let unseen = Vec::from_iter(unseen.map(Omission::to_string));
        if !unseen.is_empty() && !has_fatal(&absence.non_fatal.list) {
            let (findings, unseen) =
                (input.origins.explain(&absence.non_fatal.list), unseen.join("\n"));
            return unusable(format!(
                "cannot tell whether the fault shows.{count}\n{findings}{unseen}"
            ));
        }
        absence.why += &count;
        absence.why.extend(self.first_mismatch.map(|note| format!("\n{note}")));
        absence.why += &summary.omissions_text();
        Err(NotShown::Absent(absence))
    }
}

/// If a program's launches cannot be recorded, the program itself is the case.
fn as_whole_program(
    PreparedInput { input, question, variants, .. }: PreparedInput,
    comparison: &Comparison,
    gap: &Obstacle,
) -> Answer<Reproduced> {
    if !comparison.bad.executor.runs_beyond_the_interpreter() || question.method() == Method::Checks
    {
        fail!(
            "{gap}. With a GPU the whole program can be reduced; without one, write a launch file (reduce init)"
        );
    }
    let mut whole = input.unprocessed()?;
    whole.flags.extend(input.companions.clone());
    let mut reproduced =
        WholeProgram::start(comparison, &input.options.arguments, whole, &variants[0])?;
    let note =
        format!("{gap}, so the whole program is reduced, which is slow and has fewer checks");
    reproduced.notes.insert(0, note);
    Ok(reproduced)
}
