//! Finds the barriers, fences or waits that order racing accesses.
//!
//! There are many places to try, and a build costs far more than a run. So one build holds every
//! candidate behind a switch in device memory, and a trial is a run with some switches set.

use super::wider::{self, Wider};
use super::{Search, Tested, needed};
use crate::findings::{Finding, Kind};
use crate::judge::experiment::rewrites::{SYNCTHREADS, SYNCWARP, places_for_ordering};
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
const MOST_PLACES: usize = 48;
/// For one run of every candidate, in thread-instructions.
const MOST_STEPS: u64 = 1 << 30;
const LEAST_TRIALS: usize = 6;
const MOST_TRIALS: usize = 200;

struct Candidate {
    before: usize,
    statement: String,
}

struct Trials<'a> {
    search: &'a Search<'a>,
    kind: Kind,
    candidates: Vec<Candidate>,
    /// The case with all candidates in it. Without one, each trial needs a build.
    switched: Option<Case>,
    wider: Vec<Wider>,
}

/// `rounds` are lists of statements. Each list is tried in all places before the next.
pub fn search(search: &Search, kind: Kind, rounds: Vec<Vec<String>>) -> Result<Option<Tested>> {
    let trials = Trials::new(search, kind, rounds)?;
    let Some(chosen) = trials.choose()? else { return Ok(None) };
    let Some(change) = trials.change(&chosen) else { return Ok(None) };
    let changed = trials.case(&chosen, &search.original.0.setup);
    let (marked, tested) =
        rayon::join(|| search.examine(&changed), || search.with_patch(change, BTreeSet::new()));
    let Some((marked, tested)) = marked?.zip(tested?) else { return Ok(None) };
    // One barrier often removes findings of several kinds.
    let mut removes: BTreeSet<_> = search.before.run.findings.iter().map(|it| it.kind).collect();
    removes.retain(|&kind| search.findings(&marked, kind).is_empty());
    for launch in trials.allowed() {
        let after = trials.run(&chosen, Some(launch))?;
        removes
            .retain(|&kind| after.as_ref().is_some_and(|it| search.findings(it, kind).is_empty()));
    }
    Ok(removes.contains(&kind).then_some(Tested { removes, ..tested }))
}

impl<'a> Trials<'a> {
    fn new(search: &'a Search, kind: Kind, mut rounds: Vec<Vec<String>>) -> Result<Self> {
        let case = search.original.0;
        let most_threads = case.setup.launches.iter().map(wider::threads).max();
        // With one warp the two barriers are alike, and only the block's holds if the kernel's
        // constants are raised.
        if most_threads <= Some(wider::WARP) && kind != Kind::UnfencedRead {
            rounds.iter_mut().for_each(|round| round.sort_by_key(|it| it != SYNCTHREADS));
        }
        let places = places(search, &search.findings(search.before, kind));
        let mut candidates = Vec::new();
        for round in &rounds {
            for &before in &places {
                candidates
                    .extend(round.iter().map(|it| Candidate { before, statement: it.clone() }));
            }
        }
        let affordable = MOST_STEPS / search.before.run.steps.max(1);
        candidates.truncate((affordable as usize).clamp(LEAST_TRIALS, MOST_TRIALS));
        let mut switched = with_switches(case, &candidates);
        if let Some(case) = &switched
            && optional(search.validator.build.compile(search.tools, Compiler::Nvcc, case))?
                .is_none()
        {
            switched = None;
            candidates.truncate(LEAST_TRIALS);
        }
        let wider = if places.is_empty() { Vec::new() } else { wider::launches(search)? };
        Ok(Self { search, kind, candidates, switched, wider })
    }

    /// One candidate if one is enough, and else as few as do it together.
    fn choose(&self) -> Result<Option<Vec<usize>>> {
        let mut harmless = Vec::new();
        for index in 0..self.candidates.len() {
            let Some(after) = self.run(&[index], None)? else { continue };
            if self.is_clean(&after) && self.holds_when_wider(&[index])? {
                return Ok(Some(vec![index]));
            }
            harmless.push(index);
        }
        if self.switched.is_none() || !self.is_a_cure_for(&harmless, None)? {
            return Ok(None);
        }
        let mut usable = Vec::new();
        for index in harmless {
            let runs = self.allowed().map(|launch| self.run(&[index], Some(launch)));
            let runs: Vec<_> = runs.collect::<Result<_>>()?;
            usable.extend(runs.iter().all(Option::is_some).then_some(index));
        }
        let suffices =
            |some: &[usize]| Ok(self.is_a_cure_for(some, None)? && self.holds_when_wider(some)?);
        if suffices(&usable)? { needed(&[], &usable, &suffices).map(Some) } else { Ok(None) }
    }

    /// Of a wider launch, or else of the original one. `None` if the candidates do harm there.
    fn run(&self, chosen: &[usize], wider: Option<&Wider>) -> Result<Option<CheckedRun>> {
        let search @ Search { tools, validator, .. } = *self.search;
        let (setup, before, budget) = match wider {
            Some(Wider { setup, before }) => {
                (setup, before.as_ref().unwrap_or(search.before), wider::budget(&search))
            }
            None => (&search.original.0.setup, search.before, search.budget()),
        };
        let after =
            optional(validator.glance(tools, Compiler::Nvcc, &self.case(chosen, setup), budget))?;
        Ok(after.filter(|after| search.is_no_worse(before, after)))
    }

    fn is_clean(&self, checked: &CheckedRun) -> bool {
        self.search.findings(checked, self.kind).is_empty()
    }

    fn is_a_cure_for(&self, chosen: &[usize], wider: Option<&Wider>) -> Result<bool> {
        Ok(self.run(chosen, wider)?.is_some_and(|after| self.is_clean(&after)))
    }

    fn allowed(&self) -> impl Iterator<Item = &Wider> {
        self.wider.iter().filter(|launch| launch.before.is_some())
    }

    fn holds_when_wider(&self, chosen: &[usize]) -> Result<bool> {
        let stronger: Vec<_> = chosen.iter().map(|&index| self.for_the_block(index)).collect();
        for launch in &self.wider {
            // A launch that only the race spoilt is right with the block's barriers.
            let is_allowed = launch.before.is_some()
                || (stronger != chosen && self.is_a_cure_for(&stronger, Some(launch))?);
            if is_allowed && !self.is_a_cure_for(chosen, Some(launch))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `__syncthreads()` in the place of a `__syncwarp()`.
    fn for_the_block(&self, index: usize) -> usize {
        let Candidate { before, statement } = &self.candidates[index];
        let is_stronger = |it: &Candidate| {
            statement == SYNCWARP && it.statement == SYNCTHREADS && it.before == *before
        };
        self.candidates.iter().position(is_stronger).unwrap_or(index)
    }

    fn change(&self, chosen: &[usize]) -> Option<Change> {
        let chosen = || chosen.iter().map(|&index| &self.candidates[index]);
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
        case.setup.buffers.insert(SWITCHES.into(), switches(self.candidates.len(), chosen));
        case
    }
}

/// Those that a patch can reach. Each finding's best place comes before any one's second best.
fn places(search: &Search, findings: &[&Finding]) -> Vec<usize> {
    let case = search.original.0;
    let sites: Vec<_> = findings.iter().map(|finding| &finding.sites[..]).collect();
    let lists = places_for_ordering(case, &sites);
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    let by_rank = (0..longest).flat_map(|rank| lists.iter().filter_map(move |list| list.get(rank)));
    let can_be_patched = |&at: &usize| {
        patch::changed_files(search.original, &Change::addition(at..at, SYNCWARP), None).is_some()
    };
    let places: IndexSet<usize> = by_rank.copied().collect();
    places.into_iter().filter(can_be_patched).take(MOST_PLACES).collect()
}

fn switches(count: usize, set: &[usize]) -> Buffer {
    let values = (0..count).map(|index| u64::from(set.contains(&index))).collect();
    Buffer { is_variable: true, ..Buffer::new(Scalar::U8, count, Fill::Cycle(values)) }
}

fn with_switches(case: &Case, candidates: &[Candidate]) -> Option<Case> {
    let top = case.source.tokens.iter().position(|it| it.directive == Directive::Outside)?;
    let declaration = format!("__constant__ unsigned char {SWITCHES}[{}];", candidates.len());
    let guarded = candidates.iter().enumerate().map(|(index, Candidate { before, statement })| {
        (*before..*before, format!("if ({SWITCHES}[{index}]) {{ {statement} }}"))
    });
    let edits = guarded.chain((!candidates.is_empty()).then_some((top..top, declaration)));
    let mut switched = Change::of("", edits)?.applied(case);
    switched.setup.buffers.insert(SWITCHES.into(), switches(candidates.len(), &[]));
    Some(switched)
}
