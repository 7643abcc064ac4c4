//! Runs a program with `main`, to find the first of its launches that goes wrong.

use super::launch::{FirstLook, Origin};
use crate::answer::{Early, Inquiry, Obstacle, cannot_tell, does_not_show, fail};
use crate::experiment::Comparison;
use crate::input::Input;
use crate::oracle::whole_program::WholeProgram;
use crate::oracle::{Manner, Started};
use crate::record::{self, HostProgram, Next, Recorded};
use crate::toolkit::flags;

/// Where its launches cannot be recorded, the program itself is the case.
pub fn at(input: &Input, look: &FirstLook, comparison: &Comparison) -> Inquiry<Started> {
    let gap = match first_wrong_launch(input, look, comparison) {
        Err(Early::CannotTell(gap @ Obstacle::NotCovered(_))) => gap,
        other => return other,
    };
    if !comparison.bad.executor.outruns_the_guard() || look.question.manner() == Manner::Checks {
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

fn first_wrong_launch(
    input: &Input,
    look: &FirstLook,
    comparison: &Comparison,
) -> Inquiry<Started> {
    let good = &comparison.good;
    let mut flags = flags::overridden(&input.flags, &flags::macros(&good.flags));
    flags.extend(input.companions.clone());
    let program = HostProgram {
        file: &input.options.file,
        text: &input.text,
        flags: &flags,
        arch: good.arch,
        toolkit: &good.toolkit,
        args: &input.options.arguments,
    };
    let mut last = None;
    let ended = record::record(look.lab, &*good.executor, &program, |recorded| {
        let is_right =
            matches!(last.insert(at_launch(look, &recorded)), Err(Early::DoesNotShow(_)));
        Ok(if is_right { Next::Continue } else { Next::Stop })
    })?;
    match last {
        Some(Err(Early::DoesNotShow(why))) => {
            does_not_show(format!("{why} Launches checked: {}.", ended.launches))
        }
        Some(found) => found,
        None => fail!(
            "the program launched no kernel. If it needs arguments, give each with --arg. It printed:\n{}",
            ended.output
        ),
    }
}

fn at_launch(look: &FirstLook, recorded: &Recorded) -> Inquiry<Started> {
    let Recorded { setup, number, may_lack } = recorded;
    let started = look.at(setup, Origin::Recording);
    if let Err(Early::OwnFault(fault)) = &started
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
