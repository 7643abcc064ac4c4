//! `reduce sanitize`'s look at an input: every launch gets the checks, and all findings are kept.

use super::cure::Cures;
use super::launch::{FirstLook, Origin};
use crate::emulator::interpreter::Extent;
use crate::findings::Finding;
use crate::judge::experiment::instrument::Promise;
use crate::judge::experiment::{CheckedRun, Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::slice::{Binding, Slicer, overloads};
use crate::judge::triage::cure::Search;
use crate::launches::record::Ended;
use crate::ptx::launch::Outcome;
use crate::shrink::case::{Case, Origins};
use crate::support::progress::phase;
use crate::toolchain::answer::{
    Answer, Cure, Findings, NotShown, Reach, SourceFault, does_not_show, optional, unfit,
};
use crate::toolchain::tools::Compiler;
use std::cell::RefCell;
use std::time::Instant;

pub const UNCHECKED_OVERLAP: &str =
    "some work was too old or too long to be checked for races with other streams or the host";

#[derive(Default)]
pub struct Survey {
    /// One for each kind and set of lines, with a cure if one was tested.
    pub findings: Vec<(Finding, Option<Cure>)>,
    pub waived: Vec<Finding>,
    pub launches: Vec<Coverage>,
    /// What was not checked, each in a sentence. With any, the input is not known to be clean.
    pub gaps: Vec<String>,
    /// Checks that ran only in part, each in a sentence.
    pub notes: Vec<String>,
    cures_tried: usize,
}

#[derive(serde::Serialize)]
pub struct Coverage {
    pub kernel: String,
    pub blocks: u64,
    /// The first so many, in the order of x, y and z.
    pub blocks_checked: u64,
}

/// A survey under way.
#[derive(Clone, Copy)]
pub struct Surveying<'a> {
    pub survey: &'a RefCell<Survey>,
    pub origins: &'a Origins,
}

fn is_same(a: &Finding, b: &Finding) -> bool {
    let mut sites = [&a.sites, &b.sites].map(Vec::clone);
    sites.iter_mut().for_each(|sites| sites.sort());
    a.kind == b.kind && sites[0] == sites[1]
}

/// Without its template arguments.
fn first_kernel(case: &Case) -> &str {
    case.setup.launches[0].kernel.split('<').next().unwrap_or_default()
}

impl Survey {
    pub fn add(&mut self, Findings { list, mut cure }: Findings) {
        for finding in list {
            let cure = cure.take().map(|cure| *cure);
            if !self.has(&finding) {
                self.findings.push((finding, cure));
            }
        }
    }

    /// Takes in how a program ended, and its calls that CUDA would reject.
    pub(super) fn add_program(
        &mut self,
        ended: Ended,
        rejected: Vec<Finding>,
        waived: Vec<Finding>,
    ) {
        // Two calls may share a line, or have none.
        self.findings.extend(rejected.into_iter().map(|finding| (finding, None)));
        self.waived.extend(waived);
        self.gaps.extend(ended.gaps);
        if ended.has_unchecked_overlap {
            self.note(UNCHECKED_OVERLAP.into());
        }
    }

    fn has(&self, finding: &Finding) -> bool {
        self.findings.iter().any(|(known, _)| is_same(known, finding))
    }

    pub fn note(&mut self, note: String) {
        self.notes.extend(Some(note).filter(|note| !self.notes.contains(note)));
    }

    fn cover(&mut self, case: &Case, stop: Option<Extent>) {
        for (number, launch) in case.setup.launches.iter().enumerate() {
            let blocks = launch.grid.iter().map(|&side| u64::from(side)).product();
            let blocks_checked = match stop {
                Some(stop) if number == stop.launch => stop.blocks.into(),
                Some(stop) if number > stop.launch => 0,
                _ => blocks,
            };
            self.launches.push(Coverage { kernel: launch.kernel.clone(), blocks, blocks_checked });
        }
    }
}

impl Surveying<'_> {
    /// "Does not show" lets the next launch come. Any other answer ends the survey.
    pub(super) fn launch<T>(
        self,
        look: &FirstLook,
        comparison: &Comparison,
        mut whole: Case,
        origin: Origin,
    ) -> Answer<T> {
        let (tools, validator) = (look.tools, &comparison.validator);
        let number = self.survey.borrow().launches.len() + 1;
        phase(format!("checking launch {number}"));
        if origin == Origin::LaunchFile && whole.language.has_front_end() {
            let slicer = Slicer::new(tools, &comparison.bad);
            let named = optional(slicer.with_nameable_kernels(&whole))?;
            whole = named.map_or(Ok(whole), |named| slicer.with_distinct_kernels(named))?;
        }
        let built = validator.build.compile(tools, Compiler::Nvcc, &whole)?;
        comparison.require_launchable(tools, &built, &whole)?;
        let mut checked = validator.glance(tools, Compiler::Nvcc, &whole, u64::MAX)?;
        let is_finished = matches!(checked.run.outcome, Outcome::Finished { .. });
        self.survey.borrow_mut().cover(&whole, Some(checked.run.extent).filter(|_| !is_finished));
        // Trouble from here on, such as the time limit, must not lose what has been found.
        let marked =
            if is_finished { self.mark(look, comparison, &whole, &mut checked) } else { Ok(None) };
        let (waived, list): (Vec<_>, Vec<_>) =
            checked.run.findings.iter().cloned().partition(|finding| validator.waives(finding));
        let mut survey = self.survey.borrow_mut();
        if checked.run.rescheduled.lacks_an_end {
            survey.note(format!(
                "`{}` faults or takes too long when its threads run in another order, so its result \
                 may depend on theirs",
                first_kernel(&whole)
            ));
        }
        for finding in waived {
            if !survey.waived.iter().any(|known| is_same(known, &finding)) {
                survey.waived.push(finding);
            }
        }

        if matches!(checked.run.outcome, Outcome::Trapped(..))
            && list.iter().any(|it| it.kind.is_fatal())
        {
            *look.accused.borrow_mut() = Some(whole);
            let reach = if checked.run.went_wild { Reach::Wild } else { Reach::Stopped };
            return Err(NotShown::SourceFault(SourceFault::checked(list, reach)));
        }
        let mut cures = Cures::default();
        for mut finding in list {
            if survey.has(&finding) {
                continue;
            }
            let cure = marked.as_ref().ok().and_then(Option::as_ref).and_then(|case| {
                let original = (case, self.origins);
                let search = Search {
                    tools,
                    validator,
                    original,
                    before: &checked,
                    budget: checked.budget(),
                };
                cures.of(finding.kind, &search, &mut survey.cures_tried).ok().flatten()
            });
            let promise = checked.broken.iter().find(|it| it.is_broken_in(&finding));
            if let Some(Promise { pointer, site, .. }) = promise.filter(|_| cure.is_none()) {
                let place = self.origins.place(site);
                finding.detail += &format!("; the `__restrict__` is on `{pointer}` at {place}");
            }
            survey.findings.push((finding, cure));
        }
        marked?;
        match &checked.run.outcome {
            Outcome::Finished { .. } => does_not_show(""),
            Outcome::Trapped(_, why) => unfit(format!("a waived finding ends the run: {why}")),
            Outcome::Refused(why) => unfit(format!("the interpreter cannot run this: {why}")),
            Outcome::Endless if checked.run.extent.launch < whole.setup.launches.len() => {
                unfit("the time limit passed; raise --time-limit or -j, or make the launch smaller")
            }
            Outcome::Endless => {
                unfit("the time limit passed before other schedules were tried; raise --time-limit")
            }
        }
    }

    /// Adds the instrumented build's findings. Gives the form of the source that was marked.
    fn mark(
        self,
        look: &FirstLook,
        comparison: &Comparison,
        whole: &Case,
        checked: &mut CheckedRun,
    ) -> Answer<Option<Case>> {
        if !whole.language.has_front_end() {
            return Ok(None);
        }
        let (tools, validator) = (look.tools, &comparison.validator);
        let slice = || -> Answer<Option<Case>> {
            phase(format!("slicing {} tokens", whole.source.count()));
            let slicer = Slicer::new(tools, &comparison.bad);
            let slice = slicer.slice(&slicer.with_nameable_kernels(whole)?, Binding::Exact)?;
            let Some(slice) = slice else { return Ok(None) };
            let slice = overloads::with_plain_kernels(slice, &whole.setup.launches);
            // One that lacks an overload may still compile, and mean something else.
            let run = validator.glance(tools, Compiler::Nvcc, &slice, checked.budget())?.run;
            Ok((run.outcome == checked.run.outcome).then_some(slice))
        };
        let case = match whole.source.tokens.len() > MAX_TOKENS_TO_INSTRUMENT {
            true => optional(slice())?.flatten(),
            false => Some(whole.clone()),
        };
        if let Some(case) = &case {
            phase("checking promises, signed arithmetic and the bounds of locals");
            validator.run_instrumented(tools, Compiler::Nvcc, case, checked)?;
        }
        if case.is_none() || checked.doubts.lacks_instrumentation {
            if tools.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return unfit(
                    "the time limit passed before all checks had run; raise --time-limit",
                );
            }
            let kernel = first_kernel(whole);
            self.survey.borrow_mut().note(format!(
                "`{kernel}` did not get all checks of the instrumented build, which may miss signed overflow, \
                 broken `__restrict__` promises and the bounds of inlined locals"
            ));
        }
        Ok(case)
    }
}
