//! An oracle before it has seen the input: what a value of `--oracle` stands for.

use super::interface::Reproduced;
use super::settings::{InputTraits, Settings};
use crate::judge::experiment::Comparison;
use crate::shrink::case::Case;
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result};

pub trait Spec: Sync {
    /// As `--oracle` takes it. Capitals at its end stand for an argument.
    fn usage(&self) -> &'static str;

    fn method(&self) -> Method;

    /// Whether it can find its input in the run of a build or a test.
    fn takes_a_command(&self) -> bool {
        self.method() != Method::ReadsText
    }

    /// The argument as reports print it, or what is wrong with it.
    fn display_argument(&self, given: &str) -> Result<String, String> {
        Ok(given.into())
    }

    /// The builds that it runs, if it launches kernels.
    fn comparison(
        &self,
        _argument: &str,
        _: &Settings,
        _: &InputTraits,
    ) -> Result<Option<Comparison>> {
        Ok(None)
    }

    /// Looks for the fault in the input's case.
    fn start(&self, tools: &Tools, query: Query, case: Case) -> Answer<Reproduced>;
}

/// What an oracle does with a case. This decides how the input is prepared for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// It compares the results of two builds.
    Compares,
    /// It makes a checked run of one build.
    Checks,
    Compiles,
    /// It may look at anything in the file, even its name and its comments.
    ReadsText,
}

/// All that a `Spec` is told when it starts.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// The oracle's argument, as it was typed. Empty if it takes none.
    pub argument: &'a str,
    pub settings: &'a Settings,
    pub input: &'a InputTraits,
    pub comparison: Option<&'a Comparison>,
    /// A search will follow, so its first builds are worth making early.
    pub leads_to_a_search: bool,
}

impl<'a> Query<'a> {
    pub fn builds(self) -> Result<&'a Comparison> {
        self.comparison.context("this oracle launches nothing")
    }
}
