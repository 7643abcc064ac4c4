//! Finds the barriers, fences or waits that order racing accesses. All are called barriers here.
//!
//! There are many places to try, and a build costs far more than a run. So one build contains every
//! barrier behind a switch in device memory, and a trial is a run with some of the switches set.

use super::larger_launches::{self, LargerLaunch};
use super::{Search, TestedFix, minimal_subset};
use crate::findings::{Finding, Kind};
use crate::judge::experiment::rewrites::{SYNCTHREADS, SYNCWARP, barrier_positions};
use crate::judge::experiment::{Change, CheckedRun};
use crate::judge::triage::patch;
use crate::shrink::case::{Buffer, Case, Fill, Scalar, Setup};
use crate::shrink::source::Directive;
use crate::toolchain::answer::optional;
use crate::toolchain::tools::Compiler;
use anyhow::Result;
use indexmap::IndexSet;
use std::collections::BTreeSet;

const SWITCHES: &str = "__reduce_switches";
const MAX_PLACES: usize = 48;
/// The instruction budget for trying every barrier once, summed over all threads.
const MAX_STEPS: u64 = 1 << 30;
const MIN_TRIALS: usize = 6;
const MAX_TRIALS: usize = 200;

/// A statement that could be inserted, and the token that it would go before.
struct Barrier {
    before: usize,
    statement: String,
}

struct BarrierSearch<'a> {
    search: &'a Search<'a>,
    kind: Kind,
    barriers: Vec<Barrier>,
    /// The case with all barriers behind switches. If that does not compile, each trial needs its own
    /// build.
    switched: Option<Case>,
    larger: Vec<LargerLaunch>,
}

/// `rounds` are lists of statements. Each list is tried in all places before the next.
pub fn search(search: &Search, kind: Kind, rounds: Vec<Vec<String>>) -> Result<Option<TestedFix>> {
    let barrier_search = BarrierSearch::new(search, kind, rounds)?;
    let Some(chosen) = barrier_search.choose()? else { return Ok(None) };
    let Some(change) = barrier_search.change(&chosen) else { return Ok(None) };
    let changed = barrier_search.case(&chosen, &search.original.0.setup);
    let (instrumented, tested) = rayon::join(
        || search.check_changed(&changed),
        || search.with_patch(change, BTreeSet::new()),
    );
    let Some((instrumented, tested)) = instrumented?.zip(tested?) else { return Ok(None) };
    // One barrier often removes findings of several kinds.
    let mut removes: BTreeSet<_> = search.before.run.findings.iter().map(|it| it.kind).collect();
    removes.retain(|&kind| search.findings(&instrumented, kind).is_empty());
    for launch in barrier_search.valid_launches() {
        let after = barrier_search.run(&chosen, Some(launch))?;
        removes
            .retain(|&kind| after.as_ref().is_some_and(|it| search.findings(it, kind).is_empty()));
    }
    Ok(removes.contains(&kind).then_some(TestedFix { removes, ..tested }))
}

impl<'a> BarrierSearch<'a> {
    fn new(search: &'a Search, kind: Kind, mut rounds: Vec<Vec<String>>) -> Result<Self> {
        let case = search.original.0;
        let max_threads = case.setup.launches.iter().map(larger_launches::threads).max();
        // With one warp the two barriers are equivalent, but only `__syncthreads()` stays right if the
        // block grows.
        if max_threads <= Some(larger_launches::WARP) && kind != Kind::UnfencedRead {
            rounds.iter_mut().for_each(|round| round.sort_by_key(|it| it != SYNCTHREADS));
        }
        let places = places(search, &search.findings(search.before, kind));
        let mut barriers = Vec::new();
        for round in &rounds {
            for &before in &places {
                barriers.extend(round.iter().map(|it| Barrier { before, statement: it.clone() }));
            }
        }
        let affordable = MAX_STEPS / search.before.run.steps.max(1);
        barriers.truncate((affordable as usize).clamp(MIN_TRIALS, MAX_TRIALS));
        let mut switched = with_switches(case, &barriers);
        if let Some(case) = &switched
            && optional(search.validator.build.compile(search.tools, Compiler::Nvcc, case))?
                .is_none()
        {
            switched = None;
            barriers.truncate(MIN_TRIALS);
        }
        let larger =
            if places.is_empty() { Vec::new() } else { larger_launches::launches(search)? };
        Ok(Self { search, kind, barriers, switched, larger })
    }

    /// Chooses one barrier if that is enough, and otherwise a minimal set.
    fn choose(&self) -> Result<Option<Vec<usize>>> {
        let mut harmless = Vec::new();
        for index in 0..self.barriers.len() {
            let Some(after) = self.run(&[index], None)? else { continue };
            if self.is_clean(&after) && self.holds_when_larger(&[index])? {
                return Ok(Some(vec![index]));
            }
            harmless.push(index);
        }
        if self.switched.is_none() || !self.is_a_fix_for(&harmless, None)? {
            return Ok(None);
        }
        let mut usable = Vec::new();
        for index in harmless {
            let runs = self.valid_launches().map(|launch| self.run(&[index], Some(launch)));
            let runs: Vec<_> = runs.collect::<Result<_>>()?;
            usable.extend(runs.iter().all(Option::is_some).then_some(index));
        }
        let suffices =
            |some: &[usize]| Ok(self.is_a_fix_for(some, None)? && self.holds_when_larger(some)?);
        if suffices(&usable)? {
            minimal_subset(&[], &usable, &suffices).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Runs a larger launch, or else the original one, with the chosen barriers. Returns `None` if they
    /// do harm.
    fn run(&self, chosen: &[usize], larger: Option<&LargerLaunch>) -> Result<Option<CheckedRun>> {
        let search @ Search { tools, validator, .. } = *self.search;
        let (setup, before, budget) = match larger {
            Some(LargerLaunch { setup, before }) => {
                (setup, before.as_ref().unwrap_or(search.before), larger_launches::budget(&search))
            }
            None => (&search.original.0.setup, search.before, search.budget()),
        };
        let after = optional(validator.run_checks(
            tools,
            Compiler::Nvcc,
            &self.case(chosen, setup),
            budget,
        ))?;
        Ok(after.filter(|after| search.is_no_worse(before, after)))
    }

    fn is_clean(&self, checked: &CheckedRun) -> bool {
        self.search.findings(checked, self.kind).is_empty()
    }

    fn is_a_fix_for(&self, chosen: &[usize], larger: Option<&LargerLaunch>) -> Result<bool> {
        Ok(self.run(chosen, larger)?.is_some_and(|after| self.is_clean(&after)))
    }

    fn valid_launches(&self) -> impl Iterator<Item = &LargerLaunch> {
        self.larger.iter().filter(|launch| launch.before.is_some())
    }

    fn holds_when_larger(&self, chosen: &[usize]) -> Result<bool> {
        let stronger: Vec<_> = chosen.iter().map(|&index| self.for_the_block(index)).collect();
        for launch in &self.larger {
            // A launch that failed only because of the race is valid with block-wide barriers.
            let is_valid = launch.before.is_some()
                || (stronger != chosen && self.is_a_fix_for(&stronger, Some(launch))?);
            if is_valid && !self.is_a_fix_for(chosen, Some(launch))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The index of the `__syncthreads()` at the same place, if this barrier is a `__syncwarp()`.
    fn for_the_block(&self, index: usize) -> usize {
        let Barrier { before, statement } = &self.barriers[index];
        let is_stronger = |it: &Barrier| {
            statement == SYNCWARP && it.statement == SYNCTHREADS && it.before == *before
        };
        self.barriers.iter().position(is_stronger).unwrap_or(index)
    }

    fn change(&self, chosen: &[usize]) -> Option<Change> {
        let chosen = || chosen.iter().map(|&index| &self.barriers[index]);
        let statements: IndexSet<_> = chosen().map(|it| format!("`{}`", it.statement)).collect();
        let action = format!("add {}", Vec::from_iter(statements).join(" and "));
        Change::of(action, chosen().map(|it| (it.before..it.before, it.statement.clone())))
    }

    fn case(&self, chosen: &[usize], setup: &Setup) -> Case {
        let (original, setup) = (self.search.original.0, setup.clone());
        let Some(switched) = &self.switched else {
            let changed =
                self.change(chosen).map_or_else(|| original.clone(), |it| it.applied(original));
            return Case { setup, ..changed };
        };
        let mut case = Case { setup, ..switched.clone() };
        case.setup.buffers.insert(SWITCHES.into(), switches(self.barriers.len(), chosen));
        case
    }
}

/// The positions that a patch can change. Every finding's best position comes before any second best.
fn places(search: &Search, findings: &[&Finding]) -> Vec<usize> {
    let case = search.original.0;
    let sites: Vec<_> = findings.iter().map(|finding| &finding.sites[..]).collect();
    let lists = barrier_positions(case, &sites);
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    let by_rank = (0..longest).flat_map(|rank| lists.iter().filter_map(move |list| list.get(rank)));
    let can_be_patched = |&at: &usize| {
        patch::changed_files(search.original, &Change::addition(at..at, SYNCWARP), None).is_some()
    };
    let places: IndexSet<usize> = by_rank.copied().collect();
    places.into_iter().filter(can_be_patched).take(MAX_PLACES).collect()
}

fn switches(count: usize, set: &[usize]) -> Buffer {
    let values = (0..count).map(|index| u64::from(set.contains(&index))).collect();
    Buffer { is_variable: true, ..Buffer::new(Scalar::U8, count, Fill::Cycle(values)) }
}

fn with_switches(case: &Case, barriers: &[Barrier]) -> Option<Case> {
    let top = case.source.tokens.iter().position(|it| it.directive == Directive::Outside)?;
    let declaration = format!("__constant__ unsigned char {SWITCHES}[{}];", barriers.len());
    let conditional = barriers.iter().enumerate().map(|(index, Barrier { before, statement })| {
        (*before..*before, format!("if ({SWITCHES}[{index}]) {{ {statement} }}"))
    });
    let edits = conditional.chain((!barriers.is_empty()).then_some((top..top, declaration)));
    let mut switched = Change::of("", edits)?.applied(case);
    switched.setup.buffers.insert(SWITCHES.into(), switches(barriers.len(), &[]));
    Some(switched)
}
