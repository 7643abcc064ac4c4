//! The builds that `bad-on-smNN` and `differs` compare.

use super::interface::Reproduced;
use super::prefetch;
use super::settings::{InputTraits, Settings};
use super::spec::{Method, Query, Spec};
use super::wrong_answer::WrongAnswer;
use crate::judge::experiment::{Build, Comparison};
use crate::ptx::Arch;
use crate::shrink::case::{Case, CompilerProgram};
use crate::support::process::has_spare_threads;
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::Tools;
use anyhow::{Result, anyhow, ensure};

pub struct BadOn;
pub struct Differs;

impl Spec for BadOn {
    fn usage(&self) -> &'static str {
        "bad-on-smNN"
    }

    fn method(&self) -> Method {
        Method::Compares
    }

    fn display_argument(&self, given: &str) -> Result<String, String> {
        format!("sm{given}").parse::<Arch>().map(|arch| arch.to_string().replace("sm_", ""))
    }

    fn comparison(
        &self,
        argument: &str,
        settings: &Settings,
        input: &InputTraits,
    ) -> Result<Option<Comparison>> {
        let arch: Arch = format!("sm{argument}").parse().map_err(|why| anyhow!("{why}"))?;
        // A flag such as `-arch=sm_120a` is more specific than the oracle's name.
        let as_built = |arch: Arch| {
            Arch::best_for(&input.targets, arch.number)
                .filter(|_| arch.suffix.is_none())
                .unwrap_or(arch)
        };
        let bad = settings.build("", &[as_built(arch)])?;
        let control = (settings.control.number != arch.number)
            .then(|| Build { arch: as_built(settings.control), ..bad.clone() });
        Ok(Some(against_unoptimised(settings, input, bad, control)))
    }

    fn start(&self, tools: &Tools, query: Query, case: Case) -> Answer<Reproduced> {
        let comparison = query.builds()?;
        let start =
            || WrongAnswer::start(tools, comparison.clone(), case.clone(), query.leads_to_a_search);
        if query.leads_to_a_search && case.as_cpp().is_some() && has_spare_threads() {
            prefetch::first_round_during(tools, (comparison, &case), start)
        } else {
            start()
        }
    }
}

/// Compares `bad` with the same build without optimisation.
pub fn against_unoptimised(
    settings: &Settings,
    input: &InputTraits,
    bad: Build,
    control: Option<Build>,
) -> Comparison {
    let good = bad.unoptimised(input.language);
    let control = match input.language.compiler() {
        CompilerProgram::Nvcc => control,
        // A PTX input has one meaning on every architecture, so its unoptimised cubin is the
        // control.
        CompilerProgram::Ptxas => Some(good.clone()),
    };
    settings.comparison(input, (good, bad), control)
}

impl Spec for Differs {
    fn usage(&self) -> &'static str {
        "differs"
    }

    fn method(&self) -> Method {
        Method::Compares
    }

    fn comparison(
        &self,
        _: &str,
        settings: &Settings,
        input: &InputTraits,
    ) -> Result<Option<Comparison>> {
        ensure!(
            settings.good != settings.bad,
            "--oracle differs needs two builds, such as --good=-G --bad=-O3, or --good '--toolkit 13.2.86' --bad '--toolkit 13.2.51'"
        );
        let build =
            |words: &Option<String>| settings.build(words.as_deref().unwrap_or(""), &input.targets);
        Ok(Some(settings.comparison(input, (build(&settings.good)?, build(&settings.bad)?), None)))
    }

    fn start(&self, tools: &Tools, query: Query, case: Case) -> Answer<Reproduced> {
        BadOn.start(tools, query, case)
    }
}
