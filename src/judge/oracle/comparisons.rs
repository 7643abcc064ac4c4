//! The builds that `bad-on-smNN` and `differs` compare.

use super::wrong_answer::WrongAnswer;
use super::{About, Entry, Manner, Options, Question, Spec, Started, head_start};
use crate::judge::experiment::{Build, Comparison};
use crate::ptx::Arch;
use crate::shrink::case::Case;
use crate::support::process::has_spare_threads;
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::Tools;
use anyhow::{Result, anyhow, ensure};

pub const BAD_ON: Entry = Entry { usage: "bad-on-smNN", spec: &BadOn };
pub const DIFFERS: Entry = Entry { usage: "differs", spec: &Differs };

struct BadOn;
struct Differs;

impl Spec for BadOn {
    fn manner(&self) -> Manner {
        Manner::Compares
    }

    fn argument(&self, given: &str) -> Result<String, String> {
        format!("sm{given}").parse::<Arch>().map(|arch| arch.to_string().replace("sm_", ""))
    }

    fn comparison(&self, options: &Options, about: &About) -> Result<Option<Comparison>> {
        let arch: Arch =
            format!("sm{}", options.choice.argument).parse().map_err(|why| anyhow!("{why}"))?;
        // `-arch=sm_120a` among the flags says more than the oracle's name does.
        let as_built = |arch: Arch| {
            Arch::best_for(&about.targets, arch.number)
                .filter(|_| arch.suffix.is_none())
                .unwrap_or(arch)
        };
        let bad = options.build("", &[as_built(arch)])?;
        let control = (options.control.number != arch.number)
            .then(|| Build { arch: as_built(options.control), ..bad.clone() });
        Ok(Some(against_unoptimised(options, about, bad, control)))
    }

    fn start(&self, tools: &Tools, question: &Question, case: Case) -> Answer<Started> {
        let comparison = question.builds()?;
        let look = || {
            WrongAnswer::start(tools, comparison.clone(), case.clone(), question.leads_to_a_search)
        };
        if question.leads_to_a_search && case.language.has_front_end() && has_spare_threads() {
            head_start::during(tools, (comparison, &case), look)
        } else {
            look()
        }
    }
}

/// PTX is held to its own meaning, so its unoptimised cubin is the control.
pub fn against_unoptimised(
    options: &Options,
    about: &About,
    bad: Build,
    control: Option<Build>,
) -> Comparison {
    let good = bad.unoptimised(about.language);
    let control = if about.language.has_front_end() { control } else { Some(good.clone()) };
    options.comparison(about, (good, bad), control)
}

impl Spec for Differs {
    fn manner(&self) -> Manner {
        Manner::Compares
    }

    fn comparison(&self, options: &Options, about: &About) -> Result<Option<Comparison>> {
        ensure!(
            options.good != options.bad,
            "--oracle differs needs two builds, such as --good=-G --bad=-O3, or --good '--toolkit 13.2.86' --bad '--toolkit 13.2.51'"
        );
        let build =
            |words: &Option<String>| options.build(words.as_deref().unwrap_or(""), &about.targets);
        Ok(Some(options.comparison(about, (build(&options.good)?, build(&options.bad)?), None)))
    }

    fn start(&self, tools: &Tools, question: &Question, case: Case) -> Answer<Started> {
        BadOn.start(tools, question, case)
    }
}
