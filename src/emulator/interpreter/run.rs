//! The interpreter's entry points. Each decodes the PTX, sets up a machine and runs the plan.

use super::check::{Footprint, Report, Value, launch_races};
use super::machine::{ExecResult, Machine, Schedule, Word};
use super::program::Program;
use super::results::{InvalidAccesses, Rescheduled, Run};
use super::settings::{FastPathThresholds, Settings};
use super::{decode, schedules, unused_loads};
use crate::ptx::Ptx;
use crate::ptx::launch::effects::Effects;
use crate::ptx::launch::{Order, Outcome, Plan};

/// Runs the plan. If Ctrl-C cancels the run, the result is meaningless.
pub fn run(ptx: &Ptx, plan: &Plan, settings: &Settings) -> Run {
    let program = match decode::decode(ptx, plan, settings) {
        Ok(program) => program,
        Err(what) => return Run::unchecked(Outcome::Refused(what), 0),
    };
    if !settings.checked {
        return run_unchecked(
            &mut Machine::new(&program, plan, Schedule::Lockstep, settings.budget)
                .with_settings(settings),
            settings,
        );
    }
    let mut machine = Machine::<Value>::new(&program, plan, Schedule::Lockstep, settings.budget)
        .with_settings(settings);
    let (ended, early) = match settings.has_one_schedule {
        true => (machine.execute(&mut |_, _| {}), Vec::new()),
        false => schedules::run_with_other_schedules(&mut machine),
    };
    // In C++ any race is undefined. In PTX only the value that is read is.
    if ended.is_ok() && ptx.is_user_ptx() {
        let mut findings = std::mem::take(&mut machine.checker.report.findings);
        unused_loads::mark(&machine, &mut findings);
        machine.checker.report.findings = findings;
    }
    let (mut outcome, effects) = result(&mut machine, ended, settings);
    let rescheduled = match &outcome {
        Outcome::Finished { .. } if !settings.has_one_schedule => {
            schedules::compare(&mut machine, early)
        }
        _ => Some(Rescheduled::default()),
    };
    let rescheduled = rescheduled.unwrap_or_else(|| {
        (outcome, machine.reached.launch) = (Outcome::TimedOut, plan.launches.len());
        Rescheduled::default()
    });
    let unspecified = std::mem::take(&mut machine.checker.report.unspecified);
    let racing_writes = std::mem::take(&mut machine.checker.report.racing_writes);
    let Report { hit_unmapped_address, hit_null_pointer, polls_a_buffer, .. } =
        machine.checker.report;
    let last_block_with_a_new_wrap = machine.checker.report.first_wraps.values().copied().max();
    let (mut findings, wraps) = machine.checker.report.finish();
    if plan.launches.iter().any(|launch| launch.order != Order::default())
        && matches!(outcome, Outcome::Finished { .. })
    {
        match footprints(&program, plan, settings) {
            Some(footprints) => findings.extend(launch_races::in_plan(plan, &footprints)),
            None => outcome = Outcome::TimedOut,
        }
    }
    let (steps, extent) = (machine.steps, machine.reached);
    Run {
        outcome,
        effects,
        steps,
        findings,
        hit_unmapped_address,
        hit_null_pointer,
        polls_a_buffer,
        deadlock: machine.deadlock,
        wraps,
        last_block_with_a_new_wrap,
        rescheduled,
        unspecified,
        racing_writes,
        extent,
    }
}

fn result<W: Word>(
    machine: &mut Machine<W>,
    ended: ExecResult<()>,
    settings: &Settings,
) -> (Outcome, Vec<Effects>) {
    if settings.max_blocks.is_some() {
        let finished = |()| Outcome::Finished { buffers: Vec::new(), printed: String::new() };
        (ended.map_or_else(|outcome| *outcome, finished), Vec::new())
    } else if settings.reports_effects {
        machine.effects(ended)
    } else {
        (machine.outcome(ended), Vec::new())
    }
}

fn run_unchecked(machine: &mut Machine<u64>, settings: &Settings) -> Run {
    let ended = machine.execute(&mut |_, _| {});
    let (outcome, effects) = result(machine, ended, settings);
    Run { effects, ..Run::unchecked(outcome, machine.steps) }
}

/// Returns the footprint of a plan's only launch, or `None` if that does not finish.
pub fn footprint(ptx: &Ptx, plan: &Plan, settings: &Settings) -> Option<Footprint> {
    footprints(&decode::decode(ptx, plan, settings).ok()?, plan, settings)?.pop()
}

/// The footprint of each launch. Recording them turns the fast paths off, so it takes a run of its own.
fn footprints(program: &Program, plan: &Plan, settings: &Settings) -> Option<Vec<Footprint>> {
    let mut machine = Machine::<Value>::new(program, plan, Schedule::Lockstep, settings.budget);
    machine.deadline = settings.deadline;
    machine.checker.footprint = Some(Footprint::default());
    machine.execute(&mut |_, _| {}).ok()?;
    Some(std::mem::take(&mut machine.checker.earlier_footprints))
}

/// Runs the plan without stopping at invalid accesses. Invalid loads read `filler` in each byte,
/// and invalid stores are dropped, unless a GPU would trap on them.
pub fn run_past_invalid_accesses(
    ptx: &Ptx,
    plan: &Plan,
    settings: &Settings,
    filler: u8,
) -> (Run, InvalidAccesses) {
    // Do not split a launch across cores, since each shard would collect its own invalid accesses.
    let fast_paths =
        FastPathThresholds { steps_per_shard: u64::MAX, ..FastPathThresholds::default() };
    let settings = &Settings { fast_paths, ..settings.clone() };
    let program = match decode::decode(ptx, plan, settings) {
        Ok(program) => program,
        Err(what) => {
            return (Run::unchecked(Outcome::Refused(what), 0), InvalidAccesses::default());
        }
    };
    let mut machine =
        Machine::new(&program, plan, Schedule::Lockstep, settings.budget).with_settings(settings);
    machine.invalid_accesses = Some(InvalidAccesses { filler, ..InvalidAccesses::default() });
    (run_unchecked(&mut machine, settings), machine.invalid_accesses.unwrap_or_default())
}
