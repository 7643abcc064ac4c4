//! The oracle's first look at a launch: on a slice of the source where it can be, and on the whole
//! where it must.

use super::survey::Surveying;
use crate::findings::Finding;
use crate::judge::experiment::{Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::oracle::{Manner, Question, Started};
use crate::judge::slice::{self, Binding, Slicer, overloads};
use crate::judge::triage::cure;
use crate::ptx::launch::Outcome;
use crate::ptx::names;
use crate::shrink::case::{Case, Launch, Setup};
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, NotShown, Obstacle, Reach, SourceFault, optional};
use crate::toolchain::tools::{Compiler, Tools};
use std::cell::RefCell;

pub struct FirstLook<'a> {
    pub tools: &'a Tools,
    pub question: &'a Question,
    /// The forms in which the source may be reduced, best first.
    pub forms: &'a [Case],
    /// Only an answer is wanted, so the kernel needs no name that a reproducer could launch.
    pub is_only_asking: bool,
    /// It takes the oracle's place.
    pub surveying: Option<Surveying<'a>>,
    /// The case that has the finding which the user will be told of first.
    pub accused: RefCell<Option<Case>>,
    /// What the checks found on the way, for the report and for the warnings of `check`.
    pub other_findings: RefCell<Vec<Finding>>,
}

/// Where a launch comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The user says that it fails, so no build of the whole source need come first.
    LaunchFile,
    /// It is one of many, most of them right. They share two builds of the whole source.
    Recording,
}

impl FirstLook<'_> {
    pub fn at(&self, setup: &Setup, origin: Origin) -> Answer<Started> {
        if let Some(comparison) = &self.question.comparison {
            super::memory_limit::require_room(setup, comparison)?;
        }
        let may_try_next = |early: &NotShown| match early {
            NotShown::CannotTell(Obstacle::Unbuilt { .. }) => true,
            // A wrong answer that only shows before preprocessing is a macro's doing, and no fault.
            NotShown::Absent(_) => self.question.comparison.is_none(),
            _ => false,
        };
        let mut failure = None;
        for form in self.forms {
            let shares_its_build = origin == Origin::Recording;
            let whole = Case { setup: setup.clone(), shares_its_build, ..form.clone() };
            let started = match (&self.question.comparison, self.surveying) {
                (Some(comparison), Some(surveying)) => {
                    surveying.launch(self, comparison, whole, origin)
                }
                (Some(comparison), _) if whole.language.has_front_end() => {
                    self.at_launch(comparison, whole, origin)
                }
                _ => self.ask(whole),
            };
            self.keep_other_findings(&started, form, (setup, shares_its_build))?;
            match started {
                Ok(mut started) => {
                    started.notes.extend(
                        failure
                            .as_ref()
                            .filter(|_| form.language.has_front_end())
                            .map(why_unexpanded),
                    );
                    return Ok(started);
                }
                Err(error) if may_try_next(&error) => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        Err(failure.unwrap_or_else(|| anyhow::anyhow!("there is no source").into()))
    }

    /// Triage looks at the launch that shows the fault. Of any other, only this is kept.
    fn keep_other_findings(
        &self,
        answer: &Answer<Started>,
        form: &Case,
        (setup, shares_its_build): (&Setup, bool),
    ) -> Answer {
        let Some(comparison) =
            self.question.comparison.as_ref().filter(|_| self.surveying.is_none())
        else {
            return Ok(());
        };
        let (validator, mut kept) = (&comparison.validator, self.other_findings.borrow_mut());
        // An answer holds no waived finding, and none that is lesser than its fault.
        let case = match answer {
            Err(NotShown::Absent(absence)) => {
                kept.extend(absence.lesser.list.clone());
                let whole = || Case { setup: setup.clone(), shares_its_build, ..form.clone() };
                (!validator.waivers.is_empty()).then(whole)
            }
            Err(NotShown::SourceFault(SourceFault::Checked(_, reach)))
                if *reach != Reach::NotBegun =>
            {
                self.accused.borrow().clone()
            }
            // No triage will follow. The oracle has made this instrumented build, so it is in the cache.
            Ok(started) if self.is_only_asking && self.question.manner() == Manner::Compares => {
                let checked =
                    cure::examine(self.tools, validator, &started.case, comparison.first_budget());
                kept.extend(
                    optional(checked)?.into_iter().flat_map(|checked| checked.run.findings),
                );
                None
            }
            Ok(started) if self.is_only_asking => Some(started.case.clone()),
            _ => None,
        };
        if let Some(case) = case {
            let checked =
                validator.glance(self.tools, Compiler::Nvcc, &case, comparison.first_budget());
            kept.extend(optional(checked)?.into_iter().flat_map(|checked| checked.run.findings));
        }
        Ok(())
    }

    fn ask(&self, case: Case) -> Answer<Started> {
        if let Some(comparison) = &self.question.comparison
            && let Some(part) = optional(self.narrowed(comparison, &case))?.flatten()
            && let Some(mut started) = optional(self.question.ask(self.tools, part))?
        {
            let [before, after] = [&case, &started.case].map(|it| it.setup.launches[0].grid);
            started.notes.push(format!("the launch is long, so its grid of {before:?} is first cut to the {after:?} blocks that go wrong"));
            return Ok(started);
        }
        phase(format!("asking the oracle about {} tokens", case.source.count()));
        let answer = self.question.ask(self.tools, case.clone());
        self.note_findings(&answer, &case);
        answer
    }

    fn note_findings<T>(&self, answer: &Answer<T>, case: &Case) {
        let mut accused = self.accused.borrow_mut();
        match answer {
            Err(NotShown::SourceFault(_)) => *accused = Some(case.clone()),
            Err(NotShown::Absent(absence)) => {
                let first = absence.lesser.list.first();
                if first.is_some_and(|it| it.kind.is_fatal() || accused.is_none()) {
                    *accused = Some(case.clone());
                }
            }
            _ => {}
        }
    }

    fn at_launch(
        &self,
        comparison: &Comparison,
        mut whole: Case,
        origin: Origin,
    ) -> Answer<Started> {
        let (slicer, given) =
            (Slicer::new(self.tools, &comparison.bad), whole.setup.launches.clone());
        if origin == Origin::Recording {
            self.glance(comparison, &whole)?;
        }
        let named = match slicer.with_nameable_kernels(&whole) {
            Err(NotShown::CannotTell(Obstacle::Unnameable(_))) if self.is_only_asking => {
                return self.ask(whole);
            }
            named => named?,
        };
        let named = match slicer.with_distinct_kernels(named.clone()) {
            Err(NotShown::CannotTell(Obstacle::Unfit(_))) if origin == Origin::Recording => {
                self.with_cast(comparison, &whole, named)?
            }
            distinct => distinct?,
        };
        if origin == Origin::LaunchFile {
            whole = named.clone();
        }
        let is_hazard = self.question.manner() == Manner::Checks;
        let bindings = [Binding::Exact, Binding::Spelling];
        for binding in bindings.into_iter().filter(|_| slice::is_worthwhile(&named)) {
            phase(format!("slicing {} tokens", named.source.count()));
            let Some(slice) = slicer.slice(&named, binding)? else { continue };
            let slice = overloads::with_plain_kernels(slice, &given);
            let started = self.ask(slice.clone());
            let stands = match &started {
                // Any valid program that two builds disagree on is a finding.
                Ok(_) if !is_hazard => true,
                // The slice has had more checks than a large source gets, so its answer says more.
                Err(NotShown::Absent(_)) if !is_hazard => match self.glance(comparison, &whole) {
                    Err(NotShown::Absent(_)) => true,
                    other => other.map(|()| false)?,
                },
                Ok(_) | Err(NotShown::Absent(_) | NotShown::SourceFault(_)) => {
                    self.runs_alike(comparison, &whole, &slice)?
                }
                Err(NotShown::CannotTell(Obstacle::Unbuilt { .. })) => false,
                Err(_) => true,
            };
            if stands {
                return started;
            }
        }
        self.ask(Case { shares_its_build: false, ..named })
    }

    /// Ends the inquiry where the whole source plainly does not show the fault, or has one of its own.
    fn glance(&self, comparison: &Comparison, whole: &Case) -> Answer {
        phase(format!("building and running the whole source, of {} tokens", whole.source.count()));
        let answer = match self.question.manner() {
            Manner::Checks if whole.source.tokens.len() > MAX_TOKENS_TO_INSTRUMENT => Ok(()),
            Manner::Checks => self.question.ask(self.tools, whole.clone()).map(drop),
            _ => comparison.glance(self.tools, whole),
        };
        self.note_findings(&answer, whole);
        match answer {
            // A part of it may yet be found to go wrong.
            Err(NotShown::CannotTell(Obstacle::TooLong(_))) => Ok(()),
            other => other,
        }
    }

    /// A slice that lacks an overload or a specialisation may still compile, and mean something
    /// else. What it does is held against the source only if the whole does the same.
    fn runs_alike(&self, comparison: &Comparison, whole: &Case, slice: &Case) -> Answer<bool> {
        phase("checking the slice against the whole source");
        let run = |case| {
            let run = comparison
                .validator
                .glance(self.tools, Compiler::Nvcc, case, comparison.first_budget())?
                .run;
            let findings: Vec<_> = run.findings.into_iter().map(|it| (it.kind, it.sites)).collect();
            let result = Some(run.outcome).filter(|it| matches!(it, Outcome::Finished { .. }));
            Answer::Ok((result, findings))
        };
        Ok(run(whole)? == run(slice)?)
    }

    /// A recorded kernel's PTX name says which of its overloads it is.
    fn with_cast(&self, comparison: &Comparison, whole: &Case, mut named: Case) -> Answer<Case> {
        let entries =
            comparison.validator.build.compile(self.tools, Compiler::Nvcc, whole)?.ptx.symbols;
        for (Launch { kernel, .. }, entry) in named.setup.launches.iter_mut().zip(entries) {
            names::with_cast(&entry).into_iter().for_each(|cast| *kernel = cast);
        }
        Ok(named)
    }
}

fn why_unexpanded(failure: &NotShown) -> String {
    let why = match failure {
        NotShown::CannotTell(obstacle) => {
            obstacle.complaint().map_or(obstacle.to_string(), Into::into)
        }
        _ => "the fault is gone".into(),
    };
    format!("the source is reduced as it stands, with its macros; once preprocessed, {why}")
}
