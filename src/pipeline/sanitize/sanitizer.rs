//! Visits each launch for `reduce sanitize`, reports each finding once, and then looks for fixes.

use super::launch::{Checked, Launch};
use super::repeats::{Repeats, Turn};
use super::results::SanitizeResults;
use crate::findings::Finding;
use crate::findings::render::{Diagnostic, Occasion};
use crate::judge::experiment::Validator;
use crate::judge::slice::Slicer;
use crate::pipeline::draft::UneditedDraft;
use crate::pipeline::fix::FixSearch;
use crate::pipeline::launch_source::{
    LaunchSource, LiveLaunch, LiveSource, Next, Race, RunLimits, Runner, SourceSummary,
    StoredLaunch, TimeLimit, Visitor,
};
use crate::pipeline::prepare::PreparedInput;
use crate::shrink::case::{Case, Origins};
use crate::support::cancel;
use crate::support::sync::lock;
use crate::toolchain::answer::{Answer, NotShown, Obstacle, optional};
use anyhow::Result;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// A search for a fix costs several builds and runs, so only the first errors of short launches get one.
const MAX_FIX_SEARCHES: usize = 3;
const MAX_STEPS_TO_SEARCH: u64 = 1 << 30;

/// Is told of each finding as it is made.
pub type Listener<'a> = &'a (dyn Fn(&Diagnostic) + Sync);

pub struct Sanitizer<'a> {
    /// `None` for a command.
    pub input: Option<PreparedInput<'a>>,
    pub validator: &'a Validator,
    pub time_limit: &'a TimeLimit,
    pub listener: Listener<'a>,
    pub results: &'a Mutex<SanitizeResults>,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    repeats: Mutex<Repeats>,
    fix_requests: Mutex<Vec<FixRequest>>,
}

/// The new errors of one launch, or a race between launches.
struct FixRequest {
    /// `None` for the user's own file.
    source: Option<Arc<LiveSource>>,
    case: Option<Case>,
    /// Each with its index among the results.
    findings: Vec<(usize, Finding)>,
}

impl Sanitizer<'_> {
    /// A launch runs only after its checked run has ended, so it needs no budget of its own.
    pub fn limits(&self) -> RunLimits<'_> {
        RunLimits { budget: u64::MAX, time: Some(self.time_limit) }
    }

    pub fn run(&self, source: &dyn LaunchSource) -> Answer {
        self.add_summary(source.for_each_launch(self)?);
        self.check_deferred()?;
        Ok(self.find_fixes()?)
    }

    fn add_summary(&self, summary: SourceSummary) {
        for (call, caller) in summary.rejected_calls {
            // Calls are not merged as other findings are: two may share a line, or have none.
            self.add(&call, &self.own_origins(), || caller.occasion(), false);
        }
        let results = &mut *lock(self.results);
        for omission in summary.omissions {
            (if omission.is_gap() { &mut results.gaps } else { &mut results.notes })
                .insert(omission.to_string());
        }
    }

    fn own_origins(&self) -> Origins {
        self.input.map(|prepared| prepared.input.origins.clone()).unwrap_or_default()
    }

    /// Returns the finding's index among the results, if it is a new one that is not waived.
    fn add(
        &self,
        finding: &Finding,
        origins: &Origins,
        occasion: impl FnOnce() -> Occasion,
        merges: bool,
    ) -> Option<usize> {
        let is_waived = self.validator.waives(finding)
            || finding.kind.is_by_design_of(origins.producer.as_ref());
        let draft = self.input.and_then(|prepared| UneditedDraft::of(prepared.input));
        let results = &mut *lock(self.results);
        if let Some(draft) = draft.filter(|_| !is_waived && UneditedDraft::may_cause(finding.kind))
        {
            results.gaps.insert(draft.caveat(finding));
            return None;
        }
        let list = if is_waived { &mut results.waived } else { &mut results.findings };
        let diagnostic = origins.diagnostic(finding, None);
        if merges && list.iter().any(|known| known.is_like(&diagnostic)) {
            return None;
        }
        list.push(Diagnostic { occasion: occasion(), ..diagnostic });
        let index = (!is_waived).then(|| list.len() - 1)?;
        (self.listener)(&list[index]);
        Some(index)
    }

    /// `Ok(false)` if a finding ended the launch.
    fn check(&self, launch: Launch) -> Answer<bool> {
        let Checked { findings, steps, has_finished } = launch.check(self.results)?;
        let origins = &launch.prepared().input.origins;
        let add = |finding: Finding| {
            Some((self.add(&finding, origins, || launch.occasion(), true)?, finding))
        };
        let findings =
            Vec::from_iter(findings.into_iter().filter_map(add).filter(|it| it.1.kind.is_error()));
        if !findings.is_empty() && steps <= MAX_STEPS_TO_SEARCH && self.may_search_for_a_fix() {
            let source = match launch {
                Launch::Live(live) => Some(live.source.clone()),
                Launch::Stored(..) => None,
            };
            let request = optional(launch.case())?.map(|case| FixRequest {
                source,
                case: Some(case),
                findings,
            });
            lock(&self.state.fix_requests).extend(request);
        }
        has_finished
    }

    fn may_search_for_a_fix(&self) -> bool {
        lock(&self.state.fix_requests).len() < MAX_FIX_SEARCHES
    }

    /// Whatever keeps a launch from being checked to its end is a gap, and stops its process.
    fn next(&self, has_finished: Answer<bool>, goes_on_after_a_finding: bool) -> Result<Next> {
        let gap = match has_finished {
            Ok(has_finished) if has_finished || goes_on_after_a_finding => {
                return Ok(Next::Continue);
            }
            Ok(_) => "what would follow the finding that ends the run".into(),
            Err(NotShown::Error(error)) => return Err(error),
            Err(NotShown::CannotTell(gap @ Obstacle::NotCovered(_))) if self.input.is_some() => {
                format!("{gap}; write a launch file for the rest (reduce init)")
            }
            Err(other) => other.to_string(),
        };
        cancel::check()?;
        lock(self.results).gaps.insert(gap);
        Ok(Next::StopProcess)
    }

    fn check_deferred(&self) -> Result<()> {
        let mut repeats = std::mem::take(&mut *lock(&self.state.repeats));
        for mut launch in std::mem::take(&mut repeats.deferred) {
            launch.deadline = self.time_limit.deadline();
            if self.time_limit.has_passed() {
                repeats.give_up(&launch);
            } else {
                self.next(self.check(Launch::Live(&launch)), true)?;
            }
        }
        lock(self.results).gaps.extend(repeats.gap());
        Ok(())
    }

    /// One fix serves all of a launch's findings that it removes.
    fn find_fixes(&self) -> Result<()> {
        let (requests, mut searches) =
            (std::mem::take(&mut *lock(&self.state.fix_requests)), 0..MAX_FIX_SEARCHES);
        for FixRequest { source, case, mut findings } in requests {
            let Some(prepared) = source.as_deref().map(LiveSource::prepared).or(self.input) else {
                continue;
            };
            let search = FixSearch { prepared, case: case.as_ref(), limits: self.limits() };
            while let Some((_, first)) =
                findings.first().filter(|_| searches.next().is_some()).cloned()
            {
                let tested = search.run(&first)?;
                let is_served = |it: &Finding| {
                    it.kind == first.kind || tested.iter().any(|fix| fix.removes.contains(&it.kind))
                };
                for (index, _) in findings.extract_if(.., |(_, finding)| is_served(finding)) {
                    lock(self.results).findings[index].tested_fix =
                        tested.as_ref().map(|it| it.fix.advice.clone());
                }
            }
        }
        Ok(())
    }
}

impl Visitor for Sanitizer<'_> {
    fn stored(&self, stored: StoredLaunch) -> Result<Next> {
        let StoredLaunch { prepared, setup, recording } = stored;
        let checked = prepared.try_variants(setup, recording.is_some(), |mut whole| {
            if recording.is_none() && whole.as_cpp().is_some() {
                let slicer = Slicer::new(prepared.tools, &prepared.config.builds()?.bad);
                let named = optional(slicer.with_nameable_kernels(&whole))?;
                whole = named.map_or(Ok(whole), |named| slicer.with_distinct_kernels(named))?;
            }
            self.check(Launch::Stored(stored, &whole))
        });
        self.next(checked.map(|(has_finished, _)| has_finished), false)
    }

    fn live(&self, launch: &LiveLaunch) -> Result<Next> {
        // Recorded launches come in the order of their worth.
        if launch.runner == Runner::Card {
            return self.next(self.check(Launch::Live(launch)), true);
        }
        let (turn, began) =
            (lock(&self.state.repeats).admit(launch, self.time_limit.length), Instant::now());
        if matches!(turn, Turn::Later) {
            return Ok(Next::Continue);
        }
        let has_finished = self.check(Launch::Live(launch));
        if matches!(turn, Turn::Repeat) {
            lock(&self.state.repeats).spent += began.elapsed();
        }
        self.next(has_finished, launch.runner == Runner::Command)
    }

    fn race(&self, race: Race) -> Result<Next> {
        let origins =
            race.source().map_or_else(|| self.own_origins(), |it| it.input.origins.clone());
        let Race { finding, occasion, .. } = race;
        let index = self.add(&finding, &origins, occasion, true);
        if let Some(index) = index.filter(|_| self.input.is_some() && self.may_search_for_a_fix()) {
            lock(&self.state.fix_requests).push(FixRequest {
                source: None,
                case: None,
                findings: vec![(index, finding)],
            });
        }
        Ok(Next::Continue)
    }
}
