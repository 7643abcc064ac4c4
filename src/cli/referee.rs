//! `reduce __referee`: tests another reducer's candidates as the search tests its own, so that a
//! benchmark compares only the searches. It serves `scripts/bench`, and is not a stable interface.

use super::Resources;
use crate::judge::oracle::{self, Oracle, Reproduced};
use crate::pipeline::reproduce::{self, Purpose};
use crate::pipeline::{Task, input};
use crate::shrink::case::{Case, PreFilter};
use crate::shrink::search::Depth;
use crate::shrink::source;
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::output::answer;
use crate::toolchain::answer::{NotShown, optional, shows};
use crate::toolchain::tools::Tools;
use anyhow::{Result, bail};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

/// Reads the path of a candidate from each line of stdin. Prints it after 0 if the fault shows, or
/// else 1.
#[derive(clap::Args)]
pub struct Referee {
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    oracle: oracle::Options,
    #[command(flatten)]
    resources: Resources,
}

impl Referee {
    pub fn run(self) -> Result<Exit> {
        let mut task = Task::new(&self.input, &self.oracle, None, self.resources.tools()?)?;
        let (reproduced, tools) = (reproduce::run(&mut task, Purpose::Check), task.tools);
        let Some(Reproduced { oracle, case, .. }) = optional(reproduced)? else {
            bail!("the input does not show the fault; `reduce check` says why");
        };
        let quick =
            oracle.transitions().after_accepting(&tools, &case).map_err(NotShown::into_error)?;
        let mut tester = Tester {
            tools,
            exact: oracle.transitions().with_nvcc_only(),
            quick: quick.unwrap_or(oracle),
            filter: PreFilter::for_candidates_of(&case),
            latest: case,
            answers: HashMap::new(),
        };
        for path in std::io::stdin().lines() {
            let path = path?;
            answer!("{} {path}", u8::from(!tester.shows(Path::new(&path))?))?;
        }
        Ok(Exit::Success)
    }
}

struct Tester {
    tools: Tools,
    quick: Arc<dyn Oracle>,
    exact: Option<Arc<dyn Oracle>>,
    filter: PreFilter,
    /// The last candidate that showed the fault.
    latest: Case,
    /// Keyed by the formatted text, since many candidates differ only in whitespace.
    answers: HashMap<String, bool>,
}

impl Tester {
    fn shows(&mut self, file: &Path) -> Result<bool> {
        // A reducer removes the file of a test that it no longer wants.
        let text = files::read_text(file).ok();
        let Some(text) = text.filter(|text| source::require_readable(text).is_ok()) else {
            return Ok(false);
        };
        let case = self.latest.with_text(&text, &self.latest.name);
        if !self.filter.passes(&case) {
            return Ok(false);
        }
        let formatted = case.text();
        let shows = self.answers.get(&formatted).map_or_else(|| self.test(&case), |&it| Ok(it))?;
        self.answers.insert(formatted, shows);
        if shows {
            self.latest = case;
        }
        Ok(shows)
    }

    fn test(&self, case: &Case) -> Result<bool> {
        // Our substitutes for standard headers under NVRTC declare more than the real ones do.
        let has_other_headers = case.source.includes() != self.latest.source.includes();
        let exact = self.exact.as_ref().filter(|_| has_other_headers);
        let quick = [Depth::Quick, Depth::Full].map(|depth| (&self.quick, depth));
        for (oracle, depth) in quick.into_iter().chain(exact.map(|it| (it, Depth::Full))) {
            if !shows(oracle.test(&self.tools, case, depth))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
