//! One launch, as `reduce sanitize` checks it.

use super::results::SanitizeResults;
use crate::findings::Finding;
use crate::findings::render::Occasion;
use crate::judge::experiment::instrument::RestrictAnnotation;
use crate::judge::experiment::{Builds, CaseBuilds, CheckedRun};
use crate::pipeline::launch_source::{Claim, LiveLaunch, Recording, Runner, StoredLaunch};
use crate::pipeline::prepare::PreparedInput;
use crate::ptx::launch::Outcome;
use crate::ptx::names;
use crate::shrink::case::Case;
use crate::support::progress::phase;
use crate::support::sync::lock;
use crate::toolchain::answer::{Answer, NotShown, RunEnd, SourceFault, unusable};
use crate::toolchain::tools::Compiler;
use std::sync::Mutex;
use std::time::Instant;

#[derive(Clone, Copy)]
pub enum Launch<'a> {
    /// With the variant of the source that is being tried.
    Stored(StoredLaunch<'a>, &'a Case),
    Live(&'a LiveLaunch),
}

pub struct Checked {
    /// Waived or not.
    pub findings: Vec<Finding>,
    pub steps: u64,
    /// `Ok(false)` if a finding ended the run.
    pub has_finished: Answer<bool>,
}

impl<'a> Launch<'a> {
    pub fn prepared(self) -> PreparedInput<'a> {
        match self {
            Self::Stored(stored, _) => stored.prepared,
            Self::Live(live) => live.source.prepared(),
        }
    }

    pub fn case(self) -> Answer<Case> {
        match self {
            Self::Stored(_, case) => Ok(case.clone()),
            Self::Live(live) => live.case(),
        }
    }

    pub fn occasion(self) -> Occasion {
        match self {
            Self::Stored(..) => Occasion::default(),
            Self::Live(live) => live.occasion(),
        }
    }

    fn recording(self) -> Option<&'a dyn Recording> {
        match self {
            Self::Stored(stored, _) => stored.recording,
            Self::Live(live) => Some(live),
        }
    }

    fn kernels_and_grids(self) -> Vec<(String, [u32; 3])> {
        match self {
            Self::Stored(_, case) => {
                case.setup.launches.iter().map(|it| (it.kernel.clone(), it.grid)).collect()
            }
            Self::Live(live) => {
                vec![(live.pending.name.to_string(), live.pending.plan.launches[0].grid)]
            }
        }
    }

    /// Adds its coverage and its notes to `results`.
    pub fn check(self, results: &Mutex<SanitizeResults>) -> Answer<Checked> {
        phase(format!("checking launch {}", lock(results).launches.len() + 1));
        let PreparedInput { tools, config, .. } = self.prepared();
        let checked = match self {
            Self::Live(live) => live
                .check(u64::MAX)
                .and_then(|checked| self.finish(&live.builds(), checked, results)),
            Self::Stored(_, case) => {
                let (comparison, builds) =
                    (config.builds()?, CaseBuilds::new(tools, Compiler::Nvcc, case));
                comparison
                    .require_launchable(
                        tools,
                        &builds.compile(&comparison.validator.build, None)?,
                        case,
                    )
                    .and_then(|()| comparison.validator.check(tools, &builds, u64::MAX))
                    .and_then(|checked| self.finish(&builds, checked, results))
            }
        };
        match checked {
            Err(NotShown::SourceFault(fault)) => {
                self.recording().map_or(Ok(()), |it| it.confirm(Claim::SourceFault(&fault)))?;
                Ok(Checked {
                    findings: fault.findings().to_vec(),
                    steps: 0,
                    has_finished: Ok(false),
                })
            }
            other => other,
        }
    }

    /// Fails with the findings if one of them has ended the run.
    fn finish(
        self,
        builds: &dyn Builds,
        mut checked: CheckedRun,
        results: &Mutex<SanitizeResults>,
    ) -> Answer<Checked> {
        let PreparedInput { config, input, .. } = self.prepared();
        let (validator, launches) = (&config.builds()?.validator, self.kernels_and_grids());
        let (kernel, count) = (names::without_arguments(&launches[0].0).to_owned(), launches.len());
        let is_finished = matches!(checked.run.outcome, Outcome::Finished { .. });
        let number = match self {
            Self::Live(live) if live.runner == Runner::Card => Some(live.pending.number),
            _ => None,
        };
        lock(results).add_coverage(
            launches,
            number,
            Some(checked.run.extent).filter(|_| !is_finished),
        );
        if matches!(checked.run.outcome, Outcome::Trapped(..))
            && !validator.fatal_findings(&checked).is_empty()
        {
            let reach = if checked.run.hit_unmapped_address {
                RunEnd::UnmappedAddress
            } else {
                RunEnd::Stopped
            };
            return Err(NotShown::SourceFault(SourceFault::checked(checked.run.findings, reach)));
        }
        if checked.run.rescheduled.has_unfinished_run {
            lock(results).notes.insert(format!(
                "`{kernel}` traps or takes too long when its threads run in another order, so its result may depend on theirs"
            ));
        }
        // An error from here on, such as the time limit, must not lose what has been found.
        let has_finished = match &checked.run.outcome {
            Outcome::Finished { .. } => self.run_instrumented(builds, &mut checked).map(|()| true),
            Outcome::Trapped(_, why) => unusable(format!("a waived finding ends the run: {why}")),
            Outcome::Refused(why) => {
                unusable(format!("the interpreter cannot run `{kernel}`: {why}"))
            }
            Outcome::TimedOut if checked.run.extent.launch < count => unusable(
                "the time limit passed; raise --time-limit or -j, or make the launch smaller",
            ),
            Outcome::TimedOut => unusable(
                "the time limit passed before other schedules were tried; raise --time-limit",
            ),
        };
        if has_finished.is_ok() && checked.doubts.lacks_instrumentation {
            lock(results).notes.insert(format!(
                "`{kernel}` did not get all checks of the instrumented build, which may miss signed overflow, \
                 misuse of `__restrict__` and the bounds of inlined locals"
            ));
        }
        let mut findings = checked.run.findings;
        for finding in &mut findings {
            let violated = checked.violated_restricts.iter().find(|it| it.is_violated_in(finding));
            if let Some(RestrictAnnotation { pointer, site, .. }) = violated {
                finding.detail += &format!(
                    "; the `__restrict__` is on `{pointer}` at {}",
                    input.origins.place(site)
                );
            }
        }
        Ok(Checked { findings, steps: checked.run.steps, has_finished })
    }

    fn run_instrumented(self, builds: &dyn Builds, checked: &mut CheckedRun) -> Answer {
        let PreparedInput { tools, config, .. } = self.prepared();
        phase("checking __restrict__, signed arithmetic and the bounds of locals");
        config.builds()?.validator.check_instrumented(tools, builds, checked)?;
        let deadline = builds.settings().deadline.or(tools.deadline);
        if checked.doubts.lacks_instrumentation
            && deadline.is_some_and(|deadline| Instant::now() >= deadline)
        {
            return unusable("the time limit passed before all checks had run; raise --time-limit");
        }
        Ok(())
    }
}
