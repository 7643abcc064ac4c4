//! Tells a race whose load affects nothing from one that matters.
//!
//! In a tile that is smaller than its block, Triton gives several threads each element. All of them
//! load it and one stores it, so any kernel that works in place has such a race.

use super::check::{RacyLoads, Value};
use super::machine::{Machine, Schedule};
use super::schedules::budget_after;
use crate::findings::{Finding, Kind};

/// Zero, and a large value of each sign, as an integer and in any floating-point format.
const FILLERS: [u8; 3] = [0x7b, 0xfb, 0];

/// Makes an `UnusedRacyRead` of each such race. `first` has run the plan to its end.
pub fn mark(first: &Machine<Value>, findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|it| it.kind == Kind::GlobalRace) {
        if is_unused(first, finding) != Some(true) {
            // The launch is at fault anyway, and each further race would cost more runs.
            return;
        }
        finding.kind = Kind::UnusedRacyRead;
        finding.detail += "; on this data, no result depends on what is read";
    }
}

/// `None` if a run does not finish.
fn is_unused(first: &Machine<Value>, race: &Finding) -> Option<bool> {
    let sites = (0..).zip(&first.program.sites).filter(|(_, site)| race.sites.contains(site));
    let run = |loads| {
        let mut again: Machine<Value> =
            first.machine_with_schedule(Schedule::Lockstep, budget_after(first.steps))();
        again.checker.racy_loads = Some(loads);
        again.execute(&mut |_, _| {}).ok()?;
        Some((again.checker.racy_loads?, again.globals, again.printed))
    };
    let (mut loads, globals, printed) = run(RacyLoads::at(sites.map(|(id, _)| id).collect()))?;
    for filler in FILLERS {
        loads.filler = Some(filler);
        let (seen, other_globals, other_printed) = run(loads)?;
        let agrees = globals.iter().zip(&other_globals).all(|(a, b)| a.agrees_with(b));
        if !agrees || printed != other_printed || seen.has_two_writers {
            return Some(false);
        }
        loads = seen;
    }
    Some(loads.has_filled)
}
