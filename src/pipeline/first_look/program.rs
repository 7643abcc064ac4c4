//! Runs a program with `main`, to find the first of its launches that goes wrong.

use super::launch::{FirstLook, Origin};
use crate::findings::{Finding, Kind};
use crate::judge::experiment::{BUDGET_ALONE, Comparison, Fault, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::oracle::whole_program::WholeProgram;
use crate::judge::oracle::{Manner, Started};
use crate::launches::record::{self, Ended, HostProgram, Next, Recorded};
use crate::pipeline::input::Input;
use crate::shrink::case::{Case, Setup};
use crate::support::process::has_spare_threads;
use crate::toolchain::answer::{
    Absence, Answer, NotShown, Obstacle, Reach, SourceFault, cannot_tell, does_not_show, fail,
};
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Compiler;

/// Where its launches cannot be recorded, the program itself is the case.
pub fn at(input: &Input, look: &FirstLook, comparison: &Comparison) -> Answer<Started> {
    let gap = match first_wrong_launch(input, look, comparison) {
        Err(NotShown::CannotTell(gap @ Obstacle::NotCovered(_))) => gap,
        other => return other,
    };
    if look.surveying.is_some() {
        fail!("{gap}; write a launch file for the rest (reduce init)");
    }
    if !comparison.bad.executor.outruns_the_validator() || look.question.manner() == Manner::Checks
    {
        fail!(
            "{gap}. With a GPU the whole program can be reduced; without one, write a launch file (reduce init)"
        );
    }
    let mut whole = input.unprocessed()?;
    whole.flags.extend(input.companions.clone());
    let mut started =
        WholeProgram::start(comparison, &input.options.arguments, whole, &look.forms[0])?;
    let note =
        format!("{gap}, so the whole program is reduced, which is slow and less well guarded");
    started.notes.insert(0, note);
    Ok(started)
}

/// Runs the program that `text` is, as `input` is built and started.
pub fn run(
    input: &Input,
    text: &str,
    look: &FirstLook,
    comparison: &Comparison,
    mut visit: impl FnMut(Recorded) -> Next,
) -> Answer<Ended> {
    let good = &comparison.good;
    let mut flags = flags::overridden(&input.flags, &flags::macros(&good.flags));
    flags.extend(input.companions.clone());
    let program = HostProgram {
        file: &input.options.file,
        text,
        source: look.forms[0].cpp(),
        flags: &flags,
        arch: good.arch,
        toolkit: &good.toolkit,
        args: &input.options.arguments,
        user_files: &look.forms[0].source.files(),
        // A survey has already seen each launch end.
        budget: if look.surveying.is_some() { u64::MAX } else { BUDGET_ALONE },
        is_waived: &|finding| comparison.validator.waives(finding),
    };
    // What a simulation would make of unoptimised code, the interpreter makes of it sooner.
    let host = if good.executor.is_simulation() { good.interpreted() } else { good.clone() };
    record::record(look.tools, &*host.executor, &program, |recorded| Ok(visit(recorded)))
}

fn first_wrong_launch(input: &Input, look: &FirstLook, comparison: &Comparison) -> Answer<Started> {
    let (mut found, mut absence) = (None, None::<Absence>);
    let visit = |recorded| {
        match at_launch(look, comparison, &recorded) {
            Err(NotShown::Absent(here)) => absence.get_or_insert_default().add(here),
            other => found = Some(other),
        }
        if found.is_some() { Next::Stop } else { Next::Continue }
    };
    let (tools, manner) = (look.tools, look.question.manner());
    let whole = Case { shares_its_build: true, ..look.forms[0].clone() };
    let mut ended = rayon::in_place_scope(|scope| {
        // Every launch needs these builds, which can be made beside the program's own.
        if has_spare_threads() {
            scope.spawn(|_| {
                match manner == Manner::Checks
                    && whole.source.tokens.len() <= MAX_TOKENS_TO_INSTRUMENT
                {
                    true => {
                        comparison.validator.prefetch_instrumented(tools, Compiler::Nvcc, &whole)
                    }
                    false => {
                        drop(comparison.validator.build.compile(tools, Compiler::Nvcc, &whole))
                    }
                }
            });
            if manner == Manner::Compares {
                scope.spawn(|_| drop(comparison.bad.compile(tools, Compiler::Nvcc, &whole)));
            }
        }
        run(input, &input.text, look, comparison, visit)
    })?;
    if ended.launches == 0 && ended.gaps.is_empty() {
        ended.gaps.push(format!(
            "the program launched no kernel. If it needs arguments, give each with --arg. {}",
            ended.printed()
        ));
    }
    let (waived, rejected): (Vec<_>, _) = std::mem::take(&mut ended.rejected)
        .into_iter()
        .partition(|it| comparison.validator.waives(it));
    if let Some(surveying) = look.surveying {
        surveying.survey.borrow_mut().add_program(ended, rejected, waived);
        return found.unwrap_or_else(|| does_not_show(""));
    }
    match found {
        Some(found) => with_rejected_calls(found, rejected),
        None => Err(after_every_launch(absence.unwrap_or_default(), &ended, rejected, input)),
    }
}

/// The answer for a launch that stopped the program, with the calls that were rejected before it.
fn with_rejected_calls(mut answer: Answer<Started>, rejected: Vec<Finding>) -> Answer<Started> {
    match &mut answer {
        Ok(started) => started.notes.extend(rejected.iter().map(Finding::to_string)),
        Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) => {
            findings.list.extend(rejected)
        }
        Err(_) if rejected.iter().any(|it| it.kind.is_fatal()) => {
            return Err(NotShown::SourceFault(SourceFault::checked(
                rejected,
                Reach::BetweenLaunches,
            )));
        }
        Err(_) => {}
    }
    answer
}

/// No launch shows the fault. That clears the program only if it made them all, and all were seen.
fn after_every_launch(
    mut absence: Absence,
    ended: &Ended,
    rejected: Vec<Finding>,
    input: &Input,
) -> NotShown {
    let has_a_fault = |list: &[Finding]| list.iter().any(|it| it.kind.is_fatal());
    if has_a_fault(&rejected) {
        let findings = [rejected, absence.lesser.list].concat();
        return NotShown::SourceFault(SourceFault::checked(findings, Reach::BetweenLaunches));
    }
    absence.lesser.list.extend(rejected);
    if !ended.gaps.is_empty() && !has_a_fault(&absence.lesser.list) {
        let (findings, gaps) = (input.origins.explain(&absence.lesser.list), ended.gaps.join("\n"));
        let checked = ended.launches;
        return NotShown::CannotTell(Obstacle::Unfit(format!(
            "cannot tell whether the fault shows. Launches checked: {checked}.\n{findings}{gaps}"
        )));
    }
    absence.why += &format!(" Launches checked: {}.", ended.launches);
    if ended.has_unchecked_overlap {
        absence.why += &format!("\nnote: {}", super::survey::UNCHECKED_OVERLAP);
    }
    NotShown::Absent(absence)
}

/// A recording runs each launch to its end before the host goes on, so it can end no such wait.
fn require_no_wait_for_others(
    look: &FirstLook,
    comparison: &Comparison,
    setup: &Setup,
    answer: &Answer<Started>,
) -> Answer {
    let is_a_deadlock = |finding: &&Finding| finding.kind == Kind::Deadlock;
    let has_one = match answer {
        Ok(started) => {
            matches!(started.oracle.fault(), Fault::Hazard(it) if it.kind == Kind::Deadlock)
        }
        Err(NotShown::SourceFault(fault)) => fault.findings().iter().any(|it| is_a_deadlock(&it)),
        Err(_) => false,
    };
    if !has_one {
        return Ok(());
    }
    let whole = Case { setup: setup.clone(), shares_its_build: true, ..look.forms[0].clone() };
    let run = comparison.validator.glance(look.tools, Compiler::Nvcc, &whole, BUDGET_ALONE)?.run;
    let Some(deadlock) = run.findings.iter().find(is_a_deadlock).filter(|_| run.polls_a_buffer)
    else {
        return Ok(());
    };
    let place = deadlock.sites.last().map_or(String::new(), |site| format!(" at {site}"));
    cannot_tell(Obstacle::NotCovered(format!(
        "a kernel that waits{place} for memory that the host or another stream may write"
    )))
}

fn at_launch(look: &FirstLook, comparison: &Comparison, recorded: &Recorded) -> Answer<Started> {
    let Recorded { setup, number, may_lack, has_other_writers } = recorded;
    let started = look.at(setup, Origin::Recording);
    if *has_other_writers {
        require_no_wait_for_others(look, comparison, setup, &started)?;
    }
    if let Err(NotShown::SourceFault(fault)) = &started
        && let Some((gap, finding)) = may_lack.zip(fault.wild_finding())
    {
        let what = format!("{gap}, which may be why launch {number} goes astray ({finding})");
        return cannot_tell(Obstacle::NotCovered(what));
    }
    let (mut started, kernel) = (started?, &setup.launches[0].kernel);
    let note = format!("launch {number} of the program, of {kernel}, is the first to go wrong");
    started.notes.insert(0, note);
    Ok(started)
}
