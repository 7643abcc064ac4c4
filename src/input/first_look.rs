//! The oracle's first look at a launch: on a slice of the source where it can be, and on the whole
//! where it must.

use crate::case::{Case, Launch, Setup};
use crate::execution::Outcome;
use crate::exit::Stop;
use crate::lab::{Compiler, Lab};
use crate::oracle::{Plan, Spec, Started, sides::Sides};
use crate::progress::phase;
use crate::slice::{self, Binding, overloads};
use crate::toolkit::spelling;
use anyhow::Result;

/// Up to this many tokens, marking a whole program once costs less than slicing it for each launch.
const MOST_TO_MARK_WHOLE: usize = 30_000;

pub struct FirstLook<'a> {
    pub lab: &'a Lab,
    pub plan: &'a Plan,
    /// The forms in which the source may be reduced, best first.
    pub forms: &'a [Case],
    /// Only an answer is wanted, so the kernel needs no name that a reproducer could launch.
    pub is_only_asking: bool,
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
    /// The error says why the fault does not show.
    pub fn at(&self, setup: &Setup, origin: Origin) -> Result<Started> {
        let may_try_next = |error: &anyhow::Error| match error.downcast_ref() {
            Some(Stop::Unbuilt(_)) => true,
            // A wrong answer that only shows before preprocessing is a macro's doing, and no fault.
            Some(Stop::NotShown(_)) => self.plan.sides.is_none(),
            _ => false,
        };
        let mut failure = None;
        for form in self.forms {
            let shares_its_build = origin == Origin::Recording;
            let whole = Case { setup: setup.clone(), shares_its_build, ..form.clone() };
            let started = match &self.plan.sides {
                Some(sides) => self.at_launch(sides, whole, origin),
                None => self.ask(whole),
            };
            match started {
                Ok(mut started) => {
                    started.notes.extend(failure.as_ref().map(why_unexpanded));
                    return Ok(started);
                }
                Err(error) if may_try_next(&error) => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        Err(failure.unwrap_or_else(|| anyhow::anyhow!("there is no source")))
    }

    fn ask(&self, case: Case) -> Result<Started> {
        phase(format!("asking the oracle about {} tokens", case.source.count()));
        self.plan.start(self.lab, case)
    }

    fn at_launch(&self, sides: &Sides, mut whole: Case, origin: Origin) -> Result<Started> {
        let (slicer, given) = (sides.bad.slicer(self.lab), whole.setup.launches.clone());
        if origin == Origin::Recording {
            self.glance(sides, &whole)?;
        }
        let named = match slicer.with_nameable_kernels(&whole) {
            Err(error)
                if self.is_only_asking
                    && matches!(error.downcast_ref(), Some(Stop::Unnameable(_))) =>
            {
                return self.ask(whole);
            }
            named => named?,
        };
        let named = match slicer.with_distinct_kernels(named.clone()) {
            Err(error) if origin == Origin::Recording && error.is::<Stop>() => {
                self.with_cast(sides, &whole, named)?
            }
            distinct => distinct?,
        };
        if origin == Origin::LaunchFile {
            whole = named.clone();
        }
        let is_hazard = self.plan.options.spec == Spec::Hazard;
        let bindings = [Binding::Exact, Binding::Spelling];
        for binding in bindings.into_iter().filter(|_| slice::is_worthwhile(&named)) {
            phase(format!("slicing {} tokens", named.source.count()));
            let Some(slice) = slicer.slice(&named, binding)? else { continue };
            let slice = overloads::with_plain_kernels(slice, &given);
            let started = self.ask(slice.clone());
            let stands = match started.as_ref().map_err(|error| error.downcast_ref()) {
                // Any valid program that two builds disagree on is a finding.
                Ok(_) if !is_hazard => true,
                Err(Some(Stop::NotShown(_))) if !is_hazard => {
                    self.glance(sides, &whole).map(|()| false)?
                }
                Ok(_)
                | Err(Some(Stop::NotShown(_) | Stop::SourceFault(_) | Stop::SanitizerFault(_))) => {
                    self.runs_alike(sides, &whole, &slice)?
                }
                Err(Some(Stop::Unbuilt(_))) => false,
                Err(_) => true,
            };
            if stands {
                return started;
            }
        }
        self.ask(Case { shares_its_build: false, ..named })
    }

    /// An error where the whole source plainly does not show the fault, or has one of its own.
    fn glance(&self, sides: &Sides, whole: &Case) -> Result<()> {
        phase(format!("building and running the whole source, of {} tokens", whole.source.count()));
        match self.plan.options.spec {
            Spec::Hazard if whole.source.tokens.len() > MOST_TO_MARK_WHOLE => Ok(()),
            Spec::Hazard => self.plan.start(self.lab, whole.clone()).map(drop),
            _ => sides.glance(self.lab, whole),
        }
    }

    /// A slice that lacks an overload or a specialisation may still compile, and mean something
    /// else. What it does is held against the source only if the whole does the same.
    fn runs_alike(&self, sides: &Sides, whole: &Case, slice: &Case) -> Result<bool> {
        phase("checking the slice against the whole source");
        let run = |case| {
            let run = sides.guard.glance(self.lab, Compiler::Nvcc, case, sides.first_budget())?.run;
            let findings: Vec<_> = run.findings.into_iter().map(|it| (it.kind, it.sites)).collect();
            let result = Some(run.outcome).filter(|it| matches!(it, Outcome::Finished { .. }));
            Ok::<_, anyhow::Error>((result, findings))
        };
        Ok(run(whole)? == run(slice)?)
    }

    /// A recorded kernel's PTX name says which of its overloads it is.
    fn with_cast(&self, sides: &Sides, whole: &Case, mut named: Case) -> Result<Case> {
        let entries = sides.guard.side.build(self.lab, Compiler::Nvcc, whole)?.ptx.symbols;
        for (Launch { kernel, .. }, entry) in named.setup.launches.iter_mut().zip(entries) {
            spelling::with_cast(&entry).into_iter().for_each(|cast| *kernel = cast);
        }
        Ok(named)
    }
}

fn why_unexpanded(failure: &anyhow::Error) -> String {
    let text = failure.to_string();
    let why = match failure.downcast_ref() {
        Some(Stop::NotShown(_)) => "the fault is gone",
        _ => text.lines().find(|line| line.contains("error")).unwrap_or(&text),
    };
    format!("the source is reduced as it stands, with its macros; once preprocessed, {why}")
}
