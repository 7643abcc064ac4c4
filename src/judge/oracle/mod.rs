//! Oracles: whether a case still shows the fault.
//!
//! To add one, implement `Spec` and `Oracle` in a file of its own, and give it a line in `ORACLES`.

mod cause;
mod comparisons;
mod crash;
mod hazard;
mod head_start;
mod options;
mod script;
pub mod whole_program;
mod wrong_answer;

pub use options::Options;

use crate::judge::experiment::{Build, Comparison, Fault};
use crate::ptx::Arch;
use crate::shrink::case::{Case, Language, Sieve};
use crate::shrink::search::Depth;
use crate::support::cache::Key;
use crate::toolchain::answer::Answer;
use crate::toolchain::executor::RunOn;
use crate::toolchain::tools::Tools;
use anyhow::{Result, ensure};
use std::path::Path;
use std::sync::Arc;

const ORACLES: &[Entry] = &[
    comparisons::BAD_ON,
    comparisons::DIFFERS,
    crash::CRASH,
    crash::HANG,
    hazard::HAZARD,
    script::SCRIPT,
];

/// A value of `--oracle`.
struct Entry {
    /// Capitals at its end stand for an argument.
    usage: &'static str,
    spec: &'static dyn Spec,
}

/// An oracle before it has seen the input.
trait Spec: Sync {
    fn manner(&self) -> Manner;

    /// The argument as reports give it, or what is wrong with it.
    fn argument(&self, given: &str) -> Result<String, String> {
        Ok(given.into())
    }

    /// The builds that it runs, if it launches kernels.
    fn comparison(&self, _: &Options, _: &About) -> Result<Option<Comparison>> {
        Ok(None)
    }

    /// Looks for the fault in the input.
    fn start(&self, tools: &Tools, question: &Question, case: Case) -> Answer<Started>;
}

/// What an oracle does with a case, which decides the form in which it is given one.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It compares the results of two builds.
    Compares,
    /// It makes a checked run of one.
    Checks,
    Compiles,
    /// It may look at anything in the file, even its name and its comments.
    ReadsText,
}

/// An oracle that has seen the fault, and knows what to hold a candidate to.
pub trait Oracle: Send + Sync {
    /// Stands for all that its answers depend on, but for the case.
    fn key(&self) -> Key;

    fn test(&self, tools: &Tools, case: &Case, depth: Depth) -> Answer;

    /// Those of `cases` that pass the sieve are about to be tested. Any trouble shows again then.
    fn prepare(&self, _: &Tools, _cases: &[&Case], _: Sieve) {}

    /// `case` is being screened. Makes a build that its test will need if it gets that far.
    fn prefetch_build(&self, _: &Tools, _: &Case) {}

    /// The oracle that takes over, if any, once `case` is the best so far. It holds later cases to
    /// that one, and may test them by quicker means.
    fn adopted(&self, _lab: &Tools, _case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        Ok(None)
    }

    /// The same oracle with the real nvcc for every build, if it ever uses less.
    fn without_shortcuts(&self) -> Option<Arc<dyn Oracle>> {
        None
    }

    /// The same oracle for a case that was read back from a file, and so has lost the input's lines.
    fn without_lines(&self) -> Option<Arc<dyn Oracle>> {
        None
    }

    /// `case` is the result. Gives it with every doubt written away that the fault can do without.
    fn remove_doubts(&self, _lab: &Tools, case: Case) -> Answer<Case> {
        Ok(case)
    }

    /// `case` is the result. Gives an oracle without what only the input needed, if that differs.
    fn settled(&self, _lab: &Tools, _case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        Ok(None)
    }

    /// Whether `Depth` makes no difference.
    fn has_one_depth(&self) -> bool {
        false
    }

    /// Whether an answer holds beyond the run that got it.
    fn is_repeatable(&self) -> bool {
        true
    }

    fn fault(&self) -> Fault<'_> {
        Fault::Unexplained {
            title: "A source that the oracle accepts",
            reason: "Nothing checked that the result is a valid program, or whose fault it shows.",
        }
    }
}

/// What the first look at an input leads to, if the fault shows.
pub struct Started {
    pub oracle: Arc<dyn Oracle>,
    pub case: Case,
    /// How the fault shows, in a line.
    pub evidence: String,
    /// What the user should know before the search begins.
    pub notes: Vec<String>,
}

/// What the user asks, with its toolkits and executors found.
pub struct Question {
    pub options: Options,
    pub about: About,
    /// Only where the oracle launches kernels.
    pub comparison: Option<Comparison>,
    /// So what a search needs first is worth making early.
    pub leads_to_a_search: bool,
}

/// What the input itself says of how it is built.
#[derive(Clone)]
pub struct About {
    pub language: &'static dyn Language,
    pub targets: Vec<Arch>,
    /// For where the options name none.
    pub toolkit: Option<String>,
}

impl Question {
    pub fn new(options: &Options, about: About) -> Result<Self> {
        if let Some(ptxas) = &options.ptxas {
            ensure!(
                !about.language.has_front_end(),
                "--ptxas goes with PTX as the input; use --toolkit"
            );
            ensure!(Path::new(ptxas).is_file(), "--ptxas: {ptxas} is no file");
        }
        let toolkit =
            [&options.ptxas, &options.toolkit, &about.toolkit].into_iter().find_map(Clone::clone);
        let options = Options { toolkit, ..options.clone() };
        let comparison = options.choice.spec.comparison(&options, &about)?;
        Ok(Self { options, about, comparison, leads_to_a_search: false })
    }

    /// The same question for the interpreter, if the choice of executor was ours.
    pub fn off_the_card(&self) -> Result<Option<Self>> {
        let options = Options { run_on: RunOn::cpu(), ..self.options.clone() };
        self.options.run_on.is_auto.then(|| Self::new(&options, self.about.clone())).transpose()
    }

    /// Whether `bad`'s ptxas gets the PTX right that is written in `language`.
    pub fn of_the_back_end(&self, bad: &Build, language: &'static dyn Language) -> Result<Self> {
        let name = format!("bad-on-{}", bad.arch.to_string().replace('_', ""));
        let options =
            Options { choice: name.parse().map_err(anyhow::Error::msg)?, ..self.options.clone() };
        let about = About { language, targets: vec![bad.arch], toolkit: None };
        let bad = Build { flags: Vec::new(), ..bad.clone() };
        let comparison = Some(comparisons::against_unoptimised(&options, &about, bad, None));
        Ok(Self { options, about, comparison, ..*self })
    }

    pub fn manner(&self) -> Manner {
        self.options.choice.spec.manner()
    }

    pub fn ask(&self, tools: &Tools, case: Case) -> Answer<Started> {
        self.options.choice.spec.start(tools, self, case)
    }

    fn builds(&self) -> Result<&Comparison> {
        self.comparison.as_ref().ok_or_else(|| anyhow::anyhow!("this oracle launches nothing"))
    }
}
