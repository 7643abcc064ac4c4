//! `reduce sanitize`'s look at an input: every launch gets the checks, and all findings are kept.

use super::cure::Cures;
use super::launch::{FirstLook, Origin};
use crate::emulator::interpreter::Extent;
use crate::findings::Finding;
use crate::judge::experiment::marked_build::Promise;
use crate::judge::experiment::{Comparison, Doubt, Examination, MOST_TO_MARK_WHOLE};
use crate::judge::slice::{Binding, Slicer, overloads};
use crate::judge::triage::cure::Search;
use crate::launches::record::Ended;
use crate::ptx::launch::Outcome;
use crate::shrink::case::{Case, Origins};
use crate::support::progress::phase;
use crate::toolchain::answer::{
    Cure, Early, Findings, Inquiry, OwnFault, Reach, does_not_show, reached, unfit,
};
use crate::toolchain::lab::Compiler;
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
    ) -> Inquiry<T> {
        let (lab, guard) = (look.lab, &comparison.guard);
        let number = self.survey.borrow().launches.len() + 1;
        phase(format!("checking launch {number}"));
        if origin == Origin::LaunchFile && whole.language.has_front_end() {
            let slicer = Slicer::new(lab, &comparison.bad);
            let named = reached(slicer.with_nameable_kernels(&whole))?;
            whole = named.map_or(Ok(whole), |named| slicer.with_distinct_kernels(named))?;
        }
        let built = guard.build.compile(lab, Compiler::Nvcc, &whole)?;
        comparison.require_launchable(lab, &built, &whole)?;
        let mut exam = guard.glance(lab, Compiler::Nvcc, &whole, u64::MAX)?;
        let is_finished = matches!(exam.run.outcome, Outcome::Finished { .. });
        self.survey.borrow_mut().cover(&whole, Some(exam.run.extent).filter(|_| !is_finished));
        // Trouble from here on, such as the time limit, must not lose what has been found.
        let marked =
            if is_finished { self.mark(look, comparison, &whole, &mut exam) } else { Ok(None) };
        let (waived, list): (Vec<_>, Vec<_>) =
            exam.run.findings.iter().cloned().partition(|finding| guard.waives(finding));
        let mut survey = self.survey.borrow_mut();
        if exam.run.rescheduled.lacks_an_end {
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

        if matches!(exam.run.outcome, Outcome::Faulted(..))
            && list.iter().any(|it| it.kind.is_fault())
        {
            *look.accused.borrow_mut() = Some(whole);
            let reach = if exam.run.went_wild { Reach::Wild } else { Reach::Stopped };
            return Err(Early::OwnFault(OwnFault::checked(list, reach)));
        }
        let mut cures = Cures::default();
        for mut finding in list {
            if survey.has(&finding) {
                continue;
            }
            let cure = marked.as_ref().ok().and_then(Option::as_ref).and_then(|case| {
                let original = (case, self.origins);
                let search = Search { lab, guard, original, before: &exam, budget: exam.budget() };
                cures.of(finding.kind, &search, &mut survey.cures_tried).ok().flatten()
            });
            let promise = exam.broken.iter().find(|it| it.is_broken_in(&finding));
            if let Some(Promise { pointer, site, .. }) = promise.filter(|_| cure.is_none()) {
                let place = self.origins.place(site);
                finding.detail += &format!("; the `__restrict__` is on `{pointer}` at {place}");
            }
            survey.findings.push((finding, cure));
        }
        marked?;
        match &exam.run.outcome {
            Outcome::Finished { .. } => does_not_show(""),
            Outcome::Faulted(_, why) => unfit(format!("a waived finding ends the run: {why}")),
            Outcome::Refused(why) => unfit(format!("the interpreter cannot run this: {why}")),
            Outcome::Endless if exam.run.extent.launch < whole.setup.launches.len() => {
                unfit("the time limit passed; raise --time-limit or -j, or make the launch smaller")
            }
            Outcome::Endless => {
                unfit("the time limit passed before other schedules were tried; raise --time-limit")
            }
        }
    }

    /// Adds the marked build's findings. Gives the form of the source that was marked.
    fn mark(
        self,
        look: &FirstLook,
        comparison: &Comparison,
        whole: &Case,
        exam: &mut Examination,
    ) -> Inquiry<Option<Case>> {
        if !whole.language.has_front_end() {
            return Ok(None);
        }
        let (lab, guard) = (look.lab, &comparison.guard);
        let slice = || -> Inquiry<Option<Case>> {
            phase(format!("slicing {} tokens", whole.source.count()));
            let slicer = Slicer::new(lab, &comparison.bad);
            let slice = slicer.slice(&slicer.with_nameable_kernels(whole)?, Binding::Exact)?;
            let Some(slice) = slice else { return Ok(None) };
            let slice = overloads::with_plain_kernels(slice, &whole.setup.launches);
            // One that lacks an overload may still compile, and mean something else.
            let run = guard.glance(lab, Compiler::Nvcc, &slice, exam.budget())?.run;
            Ok((run.outcome == exam.run.outcome).then_some(slice))
        };
        let case = match whole.source.tokens.len() > MOST_TO_MARK_WHOLE {
            true => reached(slice())?.flatten(),
            false => Some(whole.clone()),
        };
        if let Some(case) = &case {
            phase("checking promises, signed arithmetic and the bounds of locals");
            guard.deepen(lab, Compiler::Nvcc, case, exam)?;
        }
        if case.is_none() || exam.doubts.has(Doubt::Unmarked) {
            if lab.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return unfit(
                    "the time limit passed before all checks had run; raise --time-limit",
                );
            }
            let kernel = first_kernel(whole);
            self.survey.borrow_mut().note(format!(
                "`{kernel}` did not get all checks of the marked build, which may miss signed overflow, \
                 broken `__restrict__` promises and the bounds of inlined locals"
            ));
        }
        Ok(case)
    }
}
