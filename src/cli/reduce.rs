//! The main job and `triage`, which both write an output folder.

use super::Resources;
use super::not_shown::NotShownMessage;
use crate::judge::oracle;
use crate::pipeline::job::Job;
use crate::pipeline::{Task, input};
use crate::report::Report;
use crate::support::cancel;
use crate::support::exit::{Exit, Interrupted};
use crate::support::output::answer;
use crate::support::progress::Display;
use crate::toolchain::answer::NotShown;
use anyhow::{Result, ensure};
use console::style;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
#[group(skip)]
pub struct Triage {
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    oracle: oracle::Options,
    /// Where the results go [default: NAME-reduced]
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Find the first bad and the first fixed release. This downloads toolkits
    #[arg(long, help_heading = "Output")]
    bisect_toolkits: bool,
    #[command(flatten)]
    resources: Resources,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Reduce {
    #[command(flatten)]
    common: Triage,
    /// Stop after this long, such as 90s or 8h, and report the best so far
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Resources")]
    time_limit: Option<Duration>,
    /// Give everything in the result a name that tells nothing
    #[arg(long, help_heading = "Output")]
    anonymize: bool,
    /// Show what each pass tried and removed
    #[arg(long, help_heading = "Output")]
    stats: bool,
}

fn interrupted(error: anyhow::Error, output: &Path) -> anyhow::Error {
    error.context(format!(
        "interrupted; the best result so far is in {}, and the same command goes on from there",
        output.display()
    ))
}

impl Triage {
    pub fn run(self) -> Result<Exit> {
        Ok(self
            .job(|job| job.reduces = false)?
            .map_or_else(NotShownMessage::print, |_| Exit::Success))
    }

    fn job(self, adjust: impl FnOnce(&mut Job)) -> Result<Result<Report, NotShownMessage>> {
        let display = Display::begin("reading the input");
        let stem =
            self.input.file.as_deref().map_or("command".into(), |it| {
                it.file_stem().unwrap_or_default().to_string_lossy()
            });
        let output = self.output.unwrap_or_else(|| format!("{stem}-reduced").into());
        let lies_within = output.canonicalize().is_ok_and(|output| {
            let mut inputs = self.input.launch.iter().chain(&self.input.file);
            inputs.any(|file| file.canonicalize().is_ok_and(|file| file.starts_with(&output)))
        });
        ensure!(
            !lies_within,
            "the input lies in the output folder {}, where it could be written over; name another with -o",
            output.display()
        );
        let mut job = Job {
            task: Task::new(&self.input, &self.oracle, None, self.resources.tools()?)?,
            output,
            reduces: true,
            runs_all_experiments: true,
            time_limit: None,
            anonymizes: false,
            bisects_toolkits: self.bisect_toolkits,
        };
        adjust(&mut job);
        let answer = job.run();
        drop(display);
        let report = match answer {
            Ok(report) => report,
            Err(NotShown::Error(error))
                if Exit::of(&error) == Exit::Interrupted && job.output.join("reduced").exists() =>
            {
                return Err(interrupted(error, &job.output));
            }
            Err(other) => return NotShownMessage::of(other, &job.task).map(Err),
        };
        summarise(&report, &job.output)?;
        if cancel::was_signalled() {
            return Err(interrupted(Interrupted.into(), &job.output));
        }
        Ok(Ok(report))
    }
}

impl Reduce {
    pub fn run(self) -> Result<Exit> {
        let report = self
            .common
            .job(|job| (job.time_limit, job.anonymizes) = (self.time_limit, self.anonymize))?;
        let report = match report {
            Ok(report) => report,
            Err(message) => return Ok(message.print()),
        };
        if self.stats {
            answer!(
                "\n{:<12} {:>10} {:>10} {:>15} {:>8}",
                "pass",
                "candidates",
                "successes",
                "tokens removed",
                "seconds"
            )?;
            for (name, pass) in &report.passes {
                answer!(
                    "{name:<12} {:>10} {:>10} {:>15} {:>8.1}",
                    pass.candidates,
                    pass.successes,
                    pass.tokens_removed,
                    pass.seconds
                )?;
            }
        }
        Ok(Exit::Success)
    }
}

fn summarise(report: &Report, output: &Path) -> Result<()> {
    answer!("verdict: {}. {}", style(report.verdict).bold(), report.reason)?;
    report.ran_on.iter().try_for_each(|ran_on| answer!("ran:     {ran_on}"))?;
    let unfinished = match (report.complete, cancel::was_signalled()) {
        (true, _) => "",
        (_, true) => "; interrupted",
        _ => "; stopped by the time limit",
    };
    let (tokens, candidates) = (report.tokens, report.candidates);
    answer!(
        "size:    {} -> {} tokens, {candidates} candidates, {:.1} s{unfinished}",
        tokens.before,
        tokens.after,
        report.seconds
    )?;
    let patch = if output.join("workaround.patch").exists() { " (workaround.patch)" } else { "" };
    let (label, caveat) = match report.workaround_may_only_hide {
        true => ("hides:", "; this may only hide the fault"),
        false => ("fix:", ""),
    };
    report.advice.iter().try_for_each(|advice| answer!("{label:<9}{advice}{patch}{caveat}"))?;
    report.toolkits.fixed.iter().try_for_each(|version| answer!("fixed:   in CUDA {version}"))?;
    let repros = ["repro.cu", "repro.ptx"].into_iter().filter(|name| output.join(name).exists());
    answer!(
        "files:   {} (REPORT.md, {}, run.sh, bundle.tar.gz)",
        output.display(),
        Vec::from_iter(repros).join(", ")
    )
}
