//! The list of oracles, and the user's choice among them.

use super::interface::Reproduced;
use super::settings::{InputTraits, Settings};
use super::spec::{Method, Query, Spec};
use super::{comparisons, crash, hazard, script};
use crate::judge::experiment::{Build, Comparison, Waiver};
use crate::shrink::case::{Case, CompilerProgram, Language};
use crate::support::output::one_of;
use crate::toolchain::answer::Answer;
use crate::toolchain::executor::RunOn;
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::fmt;
use std::path::Path;
use std::str::FromStr;

const ORACLES: &[&dyn Spec] = &[
    &comparisons::BadOn,
    &comparisons::Differs,
    &crash::CRASH,
    &crash::HANG,
    &hazard::AnyHazard,
    &script::AnyScript,
];

/// A value of `--oracle`.
#[derive(Clone)]
pub struct Choice {
    spec: &'static dyn Spec,
    /// As it was typed. Empty for an oracle that takes none.
    argument: String,
    /// As reports print it.
    name: String,
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Oracle")]
pub struct Options {
    #[arg(long = "oracle", value_name = "SPEC", help = format!("What a smaller case must still show: {}", usages("or")))]
    choice: Choice,
    #[command(flatten)]
    settings: Settings,
}

/// What the user asks about an input, with its toolkits and executors found.
#[derive(Clone)]
pub struct OracleConfig {
    pub choice: Choice,
    pub settings: Settings,
    pub input: InputTraits,
    /// `None` if the oracle launches no kernels.
    pub comparison: Option<Comparison>,
    pub leads_to_a_search: bool,
}

fn usages(conjunction: &str) -> String {
    one_of(ORACLES.iter().map(|spec| spec.usage()), conjunction)
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        for &spec in ORACLES {
            let stem = spec.usage().trim_end_matches(char::is_uppercase);
            let takes_one = stem != spec.usage();
            if let Some(argument) = text.strip_prefix(stem).filter(|it| takes_one || it.is_empty())
            {
                let name = format!("{stem}{}", spec.display_argument(argument)?);
                return Ok(Self { spec, argument: argument.into(), name });
            }
        }
        Err(format!("the oracles are {}", usages("and")))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Options {
    /// `sanitize` asks no oracle, but uses the builds of `--oracle hazard`.
    pub fn for_sanitize(toolkit: Option<String>, waivers: Vec<Waiver>, run_on: RunOn) -> Self {
        let spec = &hazard::AnyHazard;
        let choice = Choice { spec, argument: String::new(), name: spec.usage().into() };
        Self { choice, settings: Settings { run_on, ..Settings::for_checks(toolkit, waivers) } }
    }
}

impl OracleConfig {
    pub fn new(Options { choice, settings }: &Options, input: InputTraits) -> Result<Self> {
        if let Some(ptxas) = &settings.ptxas {
            ensure!(
                input.language.compiler() == CompilerProgram::Ptxas,
                "--ptxas goes with PTX as the input; use --toolkit"
            );
            ensure!(Path::new(ptxas).is_file(), "--ptxas: {ptxas} is no file");
        }
        let toolkit =
            [&settings.ptxas, &settings.toolkit, &input.toolkit].into_iter().find_map(Clone::clone);
        let settings = Settings { toolkit, ..settings.clone() };
        let comparison = choice.spec.comparison(&choice.argument, &settings, &input)?;
        Ok(Self { choice: choice.clone(), settings, input, comparison, leads_to_a_search: false })
    }

    /// The same question for the interpreter. `None` if the user chose the executor.
    pub fn in_the_interpreter(&self) -> Result<Option<Self>> {
        if !self.settings.run_on.is_auto {
            return Ok(None);
        }
        let settings = Settings { run_on: RunOn::cpu(), ..self.settings.clone() };
        Self::new(&Options { choice: self.choice.clone(), settings }, self.input.clone()).map(Some)
    }

    /// The same question about another input, on the same executors. The compiler that has built that
    /// input comes before `--toolkit`.
    pub fn about(&self, input: InputTraits) -> Result<Self> {
        let toolkit = input.toolkit.clone().or_else(|| self.settings.toolkit.clone());
        let settings = Settings { toolkit, ..self.settings.clone() };
        let options = Options { choice: self.choice.clone(), settings };
        let mut other = Self::new(&options, input)?;
        if let (Some(own), Some(theirs)) = (&self.comparison, &mut other.comparison) {
            theirs.good.executor = own.good.executor.clone();
            let like_the_bad = theirs.control.iter_mut().chain([&mut theirs.bad]);
            like_the_bad.for_each(|build| build.executor = own.bad.executor.clone());
        }
        Ok(Self { leads_to_a_search: self.leads_to_a_search, ..other })
    }

    pub fn takes_a_command(&self) -> bool {
        self.choice.spec.takes_a_command()
    }

    /// Asks whether the ptxas of `bad` miscompiles an input in `language`, which is PTX.
    pub fn about_ptxas(&self, bad: &Build, language: &'static dyn Language) -> Result<Self> {
        let name = format!("bad-on-{}", bad.arch.to_string().replace('_', ""));
        let (choice, settings) = (name.parse().map_err(anyhow::Error::msg)?, self.settings.clone());
        let input = InputTraits { language, targets: vec![bad.arch], toolkit: None };
        let bad = Build { flags: Vec::new(), ..bad.clone() };
        let comparison = Some(comparisons::against_unoptimised(&settings, &input, bad, None));
        Ok(Self { choice, settings, input, comparison, ..*self })
    }

    pub fn method(&self) -> Method {
        self.choice.spec.method()
    }

    pub fn builds(&self) -> Result<&Comparison> {
        self.query().builds()
    }

    pub fn ask(&self, tools: &Tools, case: Case) -> Answer<Reproduced> {
        self.choice.spec.start(tools, self.query(), case)
    }

    fn query(&self) -> Query<'_> {
        Query {
            argument: &self.choice.argument,
            settings: &self.settings,
            input: &self.input,
            comparison: self.comparison.as_ref(),
            leads_to_a_search: self.leads_to_a_search,
        }
    }
}
