//! Looks for a change to the user's source that removes the cause of a finding.

use super::input::Input;
use super::launch_source::{
    LaunchSource, LiveLaunch, Next, Omission, Program, Race, RunLimits, StoredLaunch, TimeLimit,
    Visitor,
};
use super::prepare::{PreparedInput, with_prepared};
use crate::findings::{Finding, Kind};
use crate::judge::experiment::{MAX_TOKENS_TO_INSTRUMENT, Validator};
use crate::judge::slice::{NameLookup, Slicer};
use crate::judge::triage::fix::{self, Search, TestedFix};
use crate::judge::triage::patch;
use crate::shrink::case::Case;
use crate::support::cancel::{self, Reason};
use crate::support::exit::Interrupted;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, optional};
use anyhow::Result;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub struct FixSearch<'a> {
    pub prepared: PreparedInput<'a>,
    /// The case in which the finding was made, if a single launch shows it.
    pub case: Option<&'a Case>,
    pub limits: RunLimits<'a>,
}

impl FixSearch<'_> {
    /// `None` if no fix is found in time. The finding is then reported without one.
    pub fn run(self, finding: &Finding) -> Result<Option<TestedFix>> {
        let is_cpp = self.prepared.variants.first().and_then(Case::as_cpp).is_some();
        if !is_cpp || self.limits.time.is_some_and(TimeLimit::has_passed) {
            return Ok(None);
        }
        phase("looking for a fix");
        let mut launches = self.case.iter().flat_map(|case| &case.setup.launches);
        let has_both_launches = launches.any(|it| it.order != Default::default());
        let search = || match finding.kind {
            Kind::StreamRace | Kind::UnawaitedLaunch if !has_both_launches => {
                self.between_launches(finding)
            }
            _ => self.within_a_launch(finding),
        };
        match cancel::stage(self.limits.time.and_then(TimeLimit::cancel_at), search)? {
            (fix, None) => Ok(optional(fix)?.flatten()),
            (_, Some(Reason::TimeLimit)) => Ok(None),
            (_, Some(_)) => Err(Interrupted.into()),
        }
    }

    fn within_a_launch(self, finding: &Finding) -> Answer<Option<TestedFix>> {
        let PreparedInput { tools, input, config, .. } = self.prepared;
        let Some(mut case) = self.case.filter(|case| fix::has_candidates(case, finding)).cloned()
        else {
            return Ok(None);
        };
        let comparison = config.builds()?;
        if case.source.tokens.len() > MAX_TOKENS_TO_INSTRUMENT {
            let slicer = Slicer::new(tools, &comparison.bad);
            let Some(slice) =
                slicer.slice(&slicer.with_nameable_kernels(&case)?, NameLookup::Exact)?
            else {
                return Ok(None);
            };
            case = slice;
        }
        let (validator, budget) = (&comparison.validator, comparison.first_budget());
        let before = &fix::examine(tools, validator, &case, budget)?;
        let search = Search { tools, validator, original: (&case, &input.origins), before, budget };
        Ok(search.run(finding.kind)?)
    }

    /// No single launch shows a race between launches, so the changed program has to run.
    fn between_launches(self, finding: &Finding) -> Answer<Option<TestedFix>> {
        let PreparedInput { input, variants, .. } = self.prepared;
        let (original, file) = ((&variants[0], &input.origins), input.file.canonicalize()?);
        for change in fix::rewrites(original.0, &[finding]) {
            // Only the input's own text can be replaced for a build.
            let Some([changed]) = patch::changed_files(original, &change, None)
                .and_then(|it| <[_; 1]>::try_from(it).ok())
            else {
                continue;
            };
            if changed.path == file
                && input.linked_files.is_empty()
                && optional(self.runs_without_a_race(&changed.after))? == Some(true)
            {
                let fix = patch::fix(original, &change, &[changed]);
                return Ok(Some(TestedFix { change, fix, removes: [finding.kind].into() }));
            }
        }
        Ok(None)
    }

    fn runs_without_a_race(self, text: &[u8]) -> Answer<bool> {
        let PreparedInput { input, tools, config, .. } = self.prepared;
        let mut changed = Input { text: crate::support::files::decoded(text), ..input.clone() };
        let watcher = RaceWatcher {
            validator: &config.builds()?.validator,
            has_seen_one: AtomicBool::new(false),
        };
        with_prepared(&mut changed, tools, config, |prepared| {
            let Some(program) = Program::open(prepared, self.limits) else { return Ok(false) };
            let omissions = program.for_each_launch(&watcher)?.omissions;
            Ok(!watcher.has_seen_one.load(Relaxed) && !omissions.iter().any(Omission::is_gap))
        })
    }
}

/// Lets every launch run, and stops at the first race between them.
struct RaceWatcher<'a> {
    validator: &'a Validator,
    has_seen_one: AtomicBool,
}

impl Visitor for RaceWatcher<'_> {
    fn stored(&self, _: StoredLaunch) -> Result<Next> {
        Ok(Next::Continue)
    }

    fn live(&self, _: &LiveLaunch) -> Result<Next> {
        Ok(Next::Continue)
    }

    fn race(&self, race: Race) -> Result<Next> {
        if self.validator.waives(&race.finding) {
            return Ok(Next::Continue);
        }
        self.has_seen_one.store(true, Relaxed);
        Ok(Next::Stop)
    }
}
