//! Goes through a source's launches until one shows the fault, or has an error of its own.

use super::launch::{Purpose, Reproducer};
use super::screen::{Screened, has_nothing_to_compare, is_long_and_like_the_control, screen};
use crate::findings::{Finding, Kind, Site};
use crate::judge::experiment::Validator;
use crate::judge::oracle::{Method, OracleConfig, Reproduced};
use crate::pipeline::launch_source::{
    Claim, LaunchSource, LiveLaunch, LiveSource, Next, Omission, Race, Recording, Replay,
    SourceSummary, StoredLaunch, Visitor, skipped_kernels,
};
use crate::pipeline::prepare::PreparedInput;
use crate::shrink::case::Case;
use crate::support::output::remark;
use crate::support::progress::phase;
use crate::support::sync::lock;
use crate::toolchain::answer::{
    Absence, Answer, NotShown, Obstacle, RunEnd, SourceFault, cannot_tell, optional, unusable,
};
use anyhow::Result;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

/// What a scan leaves for the steps after it, besides its answer.
#[derive(Default)]
pub struct Evidence {
    /// The source that the answer is about, unless that is the user's own file.
    pub blamed: Option<Arc<LiveSource>>,
    /// The case with the finding that the user will be told of first.
    pub case_with_findings: Option<Case>,
    /// Findings that are no part of the answer.
    pub other_findings: Vec<Finding>,
}

pub struct Scan<'a> {
    /// `None` for a command.
    input: Option<PreparedInput<'a>>,
    validator: &'a Validator,
    /// A whole project often has an error that is not what its test fails for.
    looks_past_errors: bool,
    seeks_a_hazard: bool,
    purpose: Purpose,
    /// It is held while the oracle is asked, so that is done for one launch at a time.
    state: Mutex<State>,
}

/// What the launches so far have shown.
#[derive(Default)]
struct State {
    evidence: Evidence,
    /// The answer for the launch that ended the scan.
    last: Option<Answer<Reproduced>>,
    /// Why the first launch that could not be tested could not.
    obstacle: Option<Obstacle>,
    race: Option<Finding>,
    /// The first launch of a command that has an error of its own, though its builds agree. It is the
    /// answer only if no launch goes wrong. With the number of its errors.
    suspect: Option<(LiveLaunch, usize)>,
    /// The errors of all such launches.
    passed_errors: Vec<Finding>,
    /// The answers of the launches that do not show the fault, merged.
    absence: Absence,
    /// The findings that the oracle has seen in such a launch.
    harmless: HashSet<(Kind, Vec<Site>)>,
    /// Long launches that have been compared only with the control. They are screened at the end,
    /// before the command is cleared, or is blamed for what a wrong result of theirs may have caused.
    deferred: Vec<LiveLaunch>,
    /// Whether some launch had no two builds to compare.
    has_uncompared: bool,
    /// How the first such launch differs from its recording. Later differences mostly repeat it.
    first_mismatch: Option<String>,
    /// What to tell the user of the launch that shows the fault.
    notes: Vec<String>,
}

pub fn has_fatal(findings: &[Finding]) -> bool {
    findings.iter().any(|it| it.kind.is_fatal())
}

fn between_launches<T>(findings: Vec<Finding>) -> Answer<T> {
    Err(NotShown::SourceFault(SourceFault::checked(findings, RunEnd::BetweenLaunches)))
}

impl<'a> Scan<'a> {
    pub fn new(
        input: Option<PreparedInput<'a>>,
        config: &'a OracleConfig,
        purpose: Purpose,
    ) -> Result<Self> {
        let looks_past_errors = input.is_none() && config.method() == Method::Compares;
        let validator = &config.builds()?.validator;
        let seeks_a_hazard = config.method() == Method::Checks;
        Ok(Self {
            input,
            validator,
            looks_past_errors,
            seeks_a_hazard,
            purpose,
            state: Mutex::default(),
        })
    }

    pub fn run(self, source: &dyn LaunchSource, evidence: &mut Evidence) -> Answer<Reproduced> {
        let summary = source.for_each_launch(&self)?;
        self.examine_deferred()?;
        let mut state = std::mem::take(&mut *lock(&self.state));
        if let Some((launch, errors)) = state.suspect.take().filter(|_| state.last.is_none()) {
            self.ask_about_live(&mut state, &launch)?;
            match state.last {
                Some(_) => drop(state.passed_errors.drain(..errors)),
                // The errors stand, though the oracle does not stop at them.
                None => state.absence.non_fatal.list = std::mem::take(&mut state.passed_errors),
            }
        }
        if state.last.is_some() {
            state.passed_errors.extend(state.race.take());
        }
        state.evidence.other_findings.append(&mut state.passed_errors);
        *evidence = std::mem::take(&mut state.evidence);
        let calls = summary.rejected_calls.iter().map(|(finding, _)| finding);
        let mut rejected = Vec::from_iter(calls.filter(|it| !self.validator.waives(it)).cloned());
        match (state.last.take(), state.race.take()) {
            (Some(Ok(mut reproduced)), _) => {
                reproduced.notes.splice(
                    0..0,
                    state.notes.into_iter().chain(skipped_kernels(&summary.omissions)),
                );
                reproduced.notes.extend(rejected.iter().map(Finding::to_string));
                Ok(reproduced)
            }
            (Some(Err(NotShown::SourceFault(SourceFault::Checked(mut findings, reach)))), _) => {
                findings.list.extend(rejected);
                Err(NotShown::SourceFault(SourceFault::Checked(findings, reach)))
            }
            (Some(other), _) => other,
            (None, Some(race)) => {
                // A rejected call is often why the rest goes wrong, so it comes first.
                rejected.retain(|it| it.kind.is_error());
                between_launches([rejected, vec![race]].concat())
            }
            (None, None) if has_fatal(&rejected) => {
                between_launches([rejected, state.absence.non_fatal.list].concat())
            }
            (None, None) => {
                state.absence.non_fatal.list.extend(rejected);
                state.without_fault(summary, self.input)
            }
        }
    }

    fn examine(&self, launch: &LiveLaunch) -> Result<Next> {
        let (source, key) = (&launch.source, |it: &Finding| (it.kind, it.sites.clone()));
        let Screened { findings, absence } = optional(screen(launch))?.unwrap_or_default();
        let state = &mut *lock(&self.state);
        if state.last.is_some() || (state.race.is_some() && !self.looks_past_errors) {
            return Ok(Next::Stop);
        }
        let is_an_error = |it: &&Finding| it.kind.is_fatal() && !self.validator.waives(it);
        let errors = Vec::from_iter(findings.iter().filter(is_an_error));
        if self.looks_past_errors && absence.is_some() && !errors.is_empty() {
            state.pass(&errors, launch);
            state.suspect.get_or_insert_with(|| (launch.clone(), state.passed_errors.len()));
            return Ok(Next::Continue);
        }
        if has_nothing_to_compare(source) && absence.is_some() && !has_fatal(&findings) {
            state.has_uncompared = true;
            return Ok(Next::Continue);
        }
        let is_harmless = |it: &Finding| state.harmless.contains(&key(it));
        if let Some(why) = absence.filter(|_| findings.iter().all(is_harmless)) {
            state.absence.why = why;
            return Ok(Next::Continue);
        }
        let next = self.ask_about_live(state, launch)?;
        if next == Next::Continue {
            state.harmless.extend(findings.iter().map(key));
        }
        Ok(next)
    }

    /// A wrong answer in one of them replaces an error in a later launch.
    fn examine_deferred(&self) -> Result<()> {
        let (deferred, later) = {
            let state = &mut *lock(&self.state);
            match (&state.last, &state.suspect) {
                (Some(Ok(_)), _) | (None, Some(_)) => return Ok(()),
                _ => (std::mem::take(&mut state.deferred), state.last.take()),
            }
        };
        for launch in deferred {
            phase(format!("checking {}", launch.title()));
            self.examine(&launch)?;
            if lock(&self.state).last.is_some() {
                return Ok(());
            }
        }
        lock(&self.state).last = later;
        Ok(())
    }

    fn ask_about_live(&self, state: &mut State, launch: &LiveLaunch) -> Result<Next> {
        let setup = &match launch.setup() {
            Ok(setup) => setup,
            Err(NotShown::CannotTell(obstacle)) => return Ok(state.give_up(obstacle)),
            Err(other) => return Err(other.into_error()),
        };
        let source = &launch.source;
        let stored = StoredLaunch { prepared: source.prepared(), setup, recording: Some(launch) };
        self.ask(state, stored, Some(source).filter(|it| !it.is_the_input))
    }

    /// Asks the oracle about a launch. `source` is given if it is not the user's own file.
    fn ask(
        &self,
        state: &mut State,
        launch: StoredLaunch,
        source: Option<&Arc<LiveSource>>,
    ) -> Result<Next> {
        let mut reproducer = Reproducer::new(launch.prepared, self.purpose);
        if source.is_none() {
            reproducer.case_with_findings = state.evidence.case_with_findings.take();
        }
        let answer = reproducer.try_launch(launch.setup, launch.recording.is_some());
        let answer = match launch.recording {
            Some(recording) => state.hold_against(recording, answer),
            None => answer,
        };
        let is_the_last = !matches!(answer, Err(NotShown::Absent(_) | NotShown::CannotTell(_)));
        let locate = |finding| match source.filter(|_| !is_the_last) {
            Some(source) => source.located(finding),
            None => finding,
        };
        state.evidence.other_findings.extend(reproducer.other_findings.into_iter().map(locate));
        if is_the_last || source.is_none() {
            state.evidence.case_with_findings = reproducer.case_with_findings;
            state.evidence.blamed = source.cloned();
        }
        match answer {
            Err(NotShown::Error(error)) => Err(error),
            Err(NotShown::Absent(mut absence)) => {
                let producer = launch.prepared.input.origins.producer.as_ref();
                absence.non_fatal.list.retain(|it| !it.kind.is_by_design_of(producer));
                absence.non_fatal.list = absence.non_fatal.list.into_iter().map(locate).collect();
                state.absence.add(absence);
                Ok(Next::Continue)
            }
            Err(NotShown::CannotTell(obstacle)) => Ok(state.give_up(obstacle)),
            last => {
                state.last = Some(last);
                Ok(Next::Stop)
            }
        }
    }
}

impl Visitor for Scan<'_> {
    fn stored(&self, launch: StoredLaunch) -> Result<Next> {
        self.ask(&mut lock(&self.state), launch, None)
    }

    fn live(&self, launch: &LiveLaunch) -> Result<Next> {
        let deferred_bytes: usize = lock(&self.state).deferred.iter().map(LiveLaunch::bytes).sum();
        if self.looks_past_errors
            && deferred_bytes + launch.bytes() <= LiveLaunch::MAX_DEFERRED_BYTES
            && optional(is_long_and_like_the_control(launch))? == Some(true)
        {
            lock(&self.state).deferred.push(launch.clone());
            return Ok(Next::Continue);
        }
        self.examine(launch)
    }

    fn race(&self, race: Race) -> Result<Next> {
        if self.validator.waives(&race.finding) {
            return Ok(Next::Continue);
        }
        let state = &mut *lock(&self.state);
        if self.seeks_a_hazard
            && state.last.is_none()
            && let Some((source, setup)) = &optional(race.case())?.flatten()
        {
            let both = StoredLaunch { prepared: source.prepared(), setup, recording: None };
            if self.ask(state, both, Some(source).filter(|it| !it.is_the_input))? == Next::Stop {
                return Ok(Next::Stop);
            }
        }
        state.race.get_or_insert(race.finding);
        Ok(if self.looks_past_errors { Next::Continue } else { Next::Stop })
    }
}

impl State {
    fn pass(&mut self, errors: &[&Finding], launch: &LiveLaunch) {
        let is_new = |error: &&&Finding| {
            !self.passed_errors.iter().any(|it| (it.kind, &it.sites) == (error.kind, &error.sites))
        };
        let new = Vec::from_iter(errors.iter().filter(is_new).map(|&it| it.clone()));
        if let Some(Finding { kind, .. }) = new.first() {
            let launch = launch.title();
            remark!(
                "note: {launch}, has an error of its own ({kind}), but its builds agree; going on"
            );
        }
        self.passed_errors.extend(new);
    }

    /// Another test of a command may still show the fault.
    fn give_up(&mut self, obstacle: Obstacle) -> Next {
        self.obstacle.get_or_insert(obstacle);
        Next::StopProcess
    }

    /// Withdraws an answer that a gap in the recording may explain, and compares a replay with it.
    fn hold_against(
        &mut self,
        recording: &dyn Recording,
        mut answer: Answer<Reproduced>,
    ) -> Answer<Reproduced> {
        if let Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) = &mut answer {
            findings.launch = Some(recording.title());
        }
        match &answer {
            Ok(reproduced) => {
                reproduced
                    .hazard()
                    .map_or(Ok(()), |kind| recording.confirm(Claim::Hazard(kind)))?;
                let replay = recording.replay()?;
                self.notes.push(format!("{}, is the first to go wrong", recording.title()));
                self.notes
                    .extend(replay.map(|(Replay::Matches(note) | Replay::Differs(note))| note));
            }
            Err(NotShown::SourceFault(fault)) => recording.confirm(Claim::SourceFault(fault))?,
            Err(NotShown::Absent(_)) => {
                if let Some(Replay::Differs(note)) = recording.replay()? {
                    self.first_mismatch.get_or_insert(note);
                }
            }
            Err(_) => {}
        }
        answer
    }

    /// No launch shows the fault. That clears a program only if all of its launches were seen.
    fn without_fault<T>(self, summary: SourceSummary, input: Option<PreparedInput>) -> Answer<T> {
        let mut absence = self.absence;
        let mut unseen = Vec::new();
        for omission in &summary.omissions {
            match omission {
                Omission::NotCovered { what, process: None } => {
                    return cannot_tell(Obstacle::NotCovered(what.clone()));
                }
                Omission::OnlyPtx(_) if self.has_uncompared => unseen.push(omission.to_string()),
                Omission::UnseenLaunches(_) | Omission::NotCovered { .. } => {
                    unseen.push(omission.to_string())
                }
                _ => {}
            }
        }
        match self.obstacle {
            Some(obstacle) if input.is_some() || unseen.is_empty() => return cannot_tell(obstacle),
            obstacle => unseen.extend(obstacle.map(|it| it.to_string())),
        }
        if self.has_uncompared {
            unseen.push("code that has only PTX needs --run-on sass or a card of the target, since no two builds of it differ elsewhere".into());
        }
        let count = summary
            .launches
            .map(|count| format!(" Launches checked: {count}."))
            .unwrap_or_default();
        if !unseen.is_empty() && !has_fatal(&absence.non_fatal.list) {
            let origins = input.map(|it| it.input.origins.clone()).unwrap_or_default();
            let (findings, unseen) = (origins.explain(&absence.non_fatal.list), unseen.join("\n"));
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
