//! `reduce sanitize`: the checker alone, for CI.

use super::Resources;
use super::findings::Outcome;
use crate::findings::render::Diagnostic;
use crate::judge::experiment::Waiver;
use crate::judge::oracle;
use crate::pipeline::sanitize::{self, SanitizeResults};
use crate::pipeline::{Task, TimeLimit, input};
use crate::ptx::Arch;
use crate::support::cancel;
use crate::support::exit::{Exit, Interrupted};
use crate::support::output;
use crate::support::progress::Display;
use crate::toolchain::executor::RunOn;
use anyhow::Result;
use std::time::Duration;

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 clean; 3 a finding; 2 it could not be checked, or only in part."
)]
pub struct Sanitize {
    #[command(flatten)]
    input: input::Options,
    /// The target to build for [default: from the flags or the card, or else sm_90]
    #[arg(long, help_heading = "Checks")]
    arch: Option<Arch>,
    /// The folder that holds bin/nvcc, or an installed version
    #[arg(long, value_name = "DIR|VERSION", help_heading = "Checks")]
    toolkit: Option<String>,
    /// Pass over a finding that you know to be benign
    #[arg(long = "waive", value_name = "KIND[@FILE:LINE]", help_heading = "Checks")]
    waivers: Vec<Waiver>,
    /// Where a command runs, or what gives a program the results of its launches. The checks always run
    /// on the CPU [default: auto for a command, and cpu for a source]
    #[arg(long, value_name = "WHERE", help_heading = "Checks")]
    run_on: Option<RunOn>,
    /// Stop after this long, and say which blocks were checked [default: 10m, from a command's first launch]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Checks")]
    time_limit: Option<Duration>,
    #[arg(long, value_enum, default_value_t = Format::Text, help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

impl Sanitize {
    pub fn run(self) -> Result<Exit> {
        let outcome = match self.check() {
            Err(error) if self.format != Format::Text && Exit::of(&error) != Exit::Interrupted => {
                Outcome::new(
                    SanitizeResults { gaps: [super::message(&error)].into(), ..Default::default() },
                    None,
                )
            }
            outcome => outcome?,
        };
        output::print(match self.format {
            Format::Text => outcome.text(),
            Format::Json => format!("{:#}\n", outcome.json()),
            Format::Sarif => format!("{:#}\n", outcome.sarif()),
        })?;
        Ok(outcome.exit())
    }

    fn check(&self) -> Result<Outcome> {
        let _display = Display::begin("reading the input");
        let time_limit = TimeLimit::new(self.time_limit.unwrap_or(DEFAULT_TIME_LIMIT));
        if self.time_limit.is_some() || self.input.file.is_some() {
            time_limit.begin();
        }
        let run_on = self.run_on.clone().unwrap_or_else(RunOn::auto);
        let options =
            oracle::Options::for_sanitize(self.toolkit.clone(), self.waivers.clone(), run_on);
        let mut task = Task::new(&self.input, &options, self.arch, self.resources.tools()?)?;
        task.owns_stdout = self.format != Format::Text;
        let mut build = None;
        if let Some(comparison) = &mut task.config.comparison {
            if let Some(run_on) = &self.run_on {
                comparison.good.executor = run_on.choose(comparison.good.arch)?;
            }
            build = Some((comparison.good.arch, comparison.good.toolkit.version.clone()));
        }
        let show = |finding: &Diagnostic| {
            if self.format == Format::Text {
                // If stdout fails, it does so again for the summary.
                drop(output::print(finding.render(console::colors_enabled())));
            }
        };
        let results = sanitize::run(&mut task, &time_limit, &show)?;
        if cancel::was_signalled() {
            return Err(Interrupted.into());
        }
        Ok(Outcome::new(results, build))
    }
}
