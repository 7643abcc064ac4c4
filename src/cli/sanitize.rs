//! `reduce sanitize`: the checker alone, for CI.

use super::Resources;
use super::findings::Outcome;
use crate::judge::experiment::Waiver;
use crate::judge::oracle;
use crate::pipeline::input::{self, Input};
use crate::pipeline::prepare;
use crate::pipeline::sanitize::{self, SanitizeResults};
use crate::ptx::Arch;
use crate::support::cancel;
use crate::support::exit::{Exit, Interrupted};
use crate::support::output;
use crate::support::progress::Display;
use crate::toolchain::executor::RunOn;
use anyhow::Result;
use std::time::{Duration, Instant};

/// A run in the interpreter stops by itself at the time limit. A build or a host program is stopped this much later.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 clean; 3 a finding; 2 it could not be checked, or only in part."
)]
pub struct Sanitize {
    #[command(flatten)]
    input: input::Options,
    /// The target to build for [default: from the flags, or else sm_90]
    #[arg(long, help_heading = "Checks")]
    arch: Option<Arch>,
    /// The folder that holds bin/nvcc, or an installed version
    #[arg(long, value_name = "DIR|VERSION", help_heading = "Checks")]
    toolkit: Option<String>,
    /// Pass over a finding that you know to be benign
    #[arg(long = "waive", value_name = "KIND[@FILE:LINE]", help_heading = "Checks")]
    waivers: Vec<Waiver>,
    /// What gives a program with main the results of its launches. The checks always run on the CPU
    #[arg(long, value_name = "WHERE", default_value = "cpu", help_heading = "Checks")]
    run_on: RunOn,
    /// Stop after this long, and say which blocks were checked
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration, help_heading = "Checks")]
    time_limit: Duration,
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
        let outcome = match self.survey() {
            Err(error) if self.format != Format::Text && Exit::of(&error) != Exit::Interrupted => {
                let mut survey = SanitizeResults::default();
                survey.gaps.push(super::message(&error));
                Outcome::new(survey, &Default::default(), None)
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

    fn survey(&self) -> Result<Outcome> {
        let (_display, began) = (Display::begin("reading the input"), Instant::now());
        let mut input = Input::read(&self.input)?;
        if let Some(arch) = self.arch {
            input.targets = vec![arch];
        }
        let options = oracle::Options::for_sanitize(self.toolkit.clone(), self.waivers.clone());
        let mut question = prepare::question(&options, &input)?;
        let mut tools = self.resources.tools_for(&input, &question)?;
        tools.deadline = Some(began + self.time_limit.min(Duration::from_secs(u32::MAX.into())));
        let mut build = None;
        if let Some(comparison) = &mut question.comparison {
            comparison.good.executor = self.run_on.choose(comparison.good.arch)?;
            build = Some((comparison.good.arch, comparison.good.toolkit.version.clone()));
        }
        let deadline = tools.deadline.map(|deadline| deadline + GRACE);
        let (survey, _) = cancel::stage(deadline, || sanitize::run(&mut input, &tools, &question))?;
        if cancel::was_signalled() {
            return Err(Interrupted.into());
        }
        Ok(Outcome::new(survey, &input.origins, build))
    }
}
