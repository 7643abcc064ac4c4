//! The launches of a program with `main`, recorded while its host code runs.

use super::interface::{
    Claim, LaunchSource, Omission, Recording, SourceSummary, SourcedLaunch, Visitor,
};
use crate::findings::{Finding, Kind};
use crate::judge::experiment::{BUDGET_WITHOUT_GPU, Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::oracle::Method;
use crate::launches::record::{self, Ended, HostProgram, Next, Recorded};
use crate::pipeline::prepare::PreparedInput;
use crate::shrink::case::Case;
use crate::shrink::source::Source;
use crate::support::process::has_spare_threads;
use crate::toolchain::answer::{Answer, Obstacle, cannot_tell};
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Compiler;

pub struct Program<'a> {
    prepared: PreparedInput<'a>,
    comparison: &'a Comparison,
    source: &'a Source,
    /// The most thread-instructions that one launch may take.
    budget: u64,
}

struct ProgramLaunch<'a> {
    program: &'a Program<'a>,
    recorded: Recorded,
}

impl<'a> Program<'a> {
    /// `None` unless the input is C++ with a `main`.
    pub fn open(
        prepared: PreparedInput<'a>,
        comparison: &'a Comparison,
        budget: u64,
    ) -> Option<Self> {
        let source = prepared.variants.first()?.as_cpp()?;
        let has_main = source.tokens.windows(2).any(|it| it[0].text == "main" && it[1].text == "(");
        has_main.then_some(Self { prepared, comparison, source, budget })
    }

    /// Runs the program to its end with `text` in place of its source.
    pub fn run_with_text(&self, text: &str) -> Answer {
        self.run(text, |_| Next::Continue).map(drop)
    }

    fn run(&self, text: &str, mut visit: impl FnMut(Recorded) -> Next) -> Answer<Ended> {
        let (input, good) = (self.prepared.input, &self.comparison.good);
        let mut flags = flags::overridden(&input.flags, &flags::macros(&good.flags));
        flags.extend(input.companions.clone());
        let validator = &self.comparison.validator;
        let program = HostProgram {
            file: &input.options.file,
            text,
            source: self.source,
            flags: &flags,
            arch: good.arch,
            toolkit: &good.toolkit,
            args: &input.options.arguments,
            user_files: &self.source.files(),
            budget: self.budget,
            is_waived: &|finding| validator.waives(finding),
        };
        // For unoptimised code, the interpreter gives the simulator's result sooner.
        let host = if good.executor.is_simulation() { good.interpreted() } else { good.clone() };
        record::record(self.prepared.tools, &*host.executor, &program, |launch| Ok(visit(launch)))
    }

    /// The whole source, whose builds all launches share.
    fn whole(&self) -> Case {
        Case { shares_its_build: true, ..self.prepared.variants[0].clone() }
    }
}

impl LaunchSource for Program<'_> {
    fn for_each_launch(&self, visit: Visitor) -> Answer<SourceSummary> {
        let visit = |recorded| {
            let launch = ProgramLaunch { program: self, recorded };
            let flow =
                visit(SourcedLaunch { setup: &launch.recorded.setup, recording: Some(&launch) });
            if flow.is_break() { Next::Stop } else { Next::Continue }
        };
        let (tools, method) = (self.prepared.tools, self.prepared.question.method());
        let (Comparison { validator, bad, .. }, whole) = (self.comparison, &self.whole());
        let ended = rayon::in_place_scope(|scope| {
            // Every launch needs these builds, so they are made while the program itself is built.
            if has_spare_threads() {
                scope.spawn(|_| {
                    if method == Method::Checks
                        && whole.source.tokens.len() <= MAX_TOKENS_TO_INSTRUMENT
                    {
                        validator.prefetch_instrumented(tools, Compiler::Nvcc, whole)
                    } else {
                        drop(validator.build.compile(tools, Compiler::Nvcc, whole))
                    }
                });
                if method == Method::Compares {
                    scope.spawn(|_| drop(bad.compile(tools, Compiler::Nvcc, whole)));
                }
            }
            self.run(&self.prepared.input.text, visit)
        })?;
        Ok(summary(ended))
    }
}

fn summary(mut ended: Ended) -> SourceSummary {
    if ended.launches == 0 && ended.gaps.is_empty() {
        ended.gaps.push(format!(
            "the program launched no kernel. If it needs arguments, give each with --arg. {}",
            ended.printed()
        ));
    }
    let mut omissions = Vec::from_iter(ended.gaps.into_iter().map(Omission::UnseenLaunches));
    if ended.has_unchecked_overlap {
        omissions.push(Omission::UncheckedOverlap);
    }
    SourceSummary { launches: Some(ended.launches), rejected_calls: ended.rejected, omissions }
}

impl Recording for ProgramLaunch<'_> {
    fn title(&self) -> String {
        let Recorded { setup, number, .. } = &self.recorded;
        format!("launch {number} of the program, of {}", setup.launches[0].kernel)
    }

    fn confirm(&self, claim: Claim) -> Answer {
        let Recorded { number, may_lack, has_other_writers, .. } = &self.recorded;
        let is_a_deadlock = match claim {
            Claim::Hazard(kind) => kind == Kind::Deadlock,
            Claim::SourceFault(fault) => {
                fault.findings().iter().any(|it| it.kind == Kind::Deadlock)
            }
        };
        if *has_other_writers && is_a_deadlock {
            self.require_no_wait_for_other_writers()?;
        }
        if let Claim::SourceFault(fault) = claim
            && let Some((gap, finding)) = may_lack.zip(fault.unmapped_access())
        {
            let what = format!(
                "{gap}, which may be why launch {number} accesses invalid memory ({finding})"
            );
            return cannot_tell(Obstacle::NotCovered(what));
        }
        Ok(())
    }
}

impl ProgramLaunch<'_> {
    /// The recorder runs each launch to its end before the host goes on. So a kernel that polls for a
    /// write of the host, or of another stream, deadlocks here though it would not on a GPU.
    fn require_no_wait_for_other_writers(&self) -> Answer {
        let Program { prepared, comparison, .. } = self.program;
        let whole = Case { setup: self.recorded.setup.clone(), ..self.program.whole() };
        let run = comparison
            .validator
            .run_checks(prepared.tools, Compiler::Nvcc, &whole, BUDGET_WITHOUT_GPU)?
            .run;
        let is_a_deadlock = |finding: &&Finding| finding.kind == Kind::Deadlock;
        let Some(deadlock) = run.findings.iter().find(is_a_deadlock).filter(|_| run.polls_a_buffer)
        else {
            return Ok(());
        };
        let at = deadlock.sites.last().map_or(String::new(), |site| format!(" at {site}"));
        cannot_tell(Obstacle::NotCovered(format!(
            "a kernel that waits{at} for memory that the host or another stream may write"
        )))
    }
}
