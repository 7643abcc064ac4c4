//! `report.json`. Its fields are part of the contract: they can be added to, and never taken away.

use crate::findings::{Finding, Site};
use crate::judge::diagnosis::{Culprit, Diagnosis, Range, SetAside, Table, Verdict};
use crate::judge::experiment::Doubt;
use crate::support::process;
use crate::toolchain::toolkit::{Toolkit, flags};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize)]
pub struct Report {
    format: u32,
    /// The search reached its end, and the real nvcc confirmed the result.
    pub complete: bool,
    pub verdict: Verdict,
    pub title: String,
    pub reason: String,
    /// Never empty while the verdict is undetermined.
    doubts: Vec<PlacedDoubt>,
    pub oracle: String,
    pub tokens: Tokens,
    pub candidates: u64,
    pub seconds: f64,
    /// Calls of a compiler during the search that the cache could not save.
    pub compiles: u64,
    /// The nvcc flags that `reduced/` still needs.
    pub flags: Vec<String>,
    pub toolkit: Option<String>,
    pub host_compiler: Option<String>,
    pub ran_on: Option<String>,
    /// The evidence against ptxas comes from the simulator.
    pub simulated: bool,
    /// Where the values first part, if that is known.
    parting: Option<Culprit>,
    /// A store that the wrong build lacks, if that is known to be the cause.
    dropped_store: Option<Culprit>,
    pub stage: Option<String>,
    pub triggers: Vec<String>,
    pub toolkits: Range,
    pub workaround: Option<String>,
    pub findings: Vec<Finding>,
    set_aside: Vec<SetAside>,
    pub experiments: Vec<Table>,
    pub passes: BTreeMap<&'static str, PassReport>,
    /// Seconds and tokens, for each new best.
    pub sizes: Vec<(f64, usize)>,
    /// The workaround with its place in the user's source, which no report holds.
    #[serde(skip)]
    pub advice: Option<String>,
    /// The source may be at fault, and the workaround is not known to remove the cause.
    pub workaround_may_only_hide: bool,
}

#[derive(Clone, PartialEq, Serialize)]
struct PlacedDoubt {
    kind: String,
    #[serde(flatten)]
    site: Site,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tokens {
    pub before: usize,
    pub after: usize,
}

#[derive(Clone, Default, Serialize)]
pub struct PassReport {
    pub candidates: u64,
    pub successes: u64,
    pub tokens_removed: u64,
    /// Summed over the threads.
    pub seconds: f64,
}

impl Report {
    pub fn unfinished(oracle: String, file: &str, tokens: usize) -> Self {
        let reason = "The run has not ended. `reduced/` holds the best result so far; the same command goes on from there.".into();
        Self {
            format: FORMAT,
            doubts: vec![PlacedDoubt {
                kind: Doubt::Unfinished.name(),
                site: Site { file: file.into(), line: 1 },
            }],
            oracle,
            tokens: Tokens { before: tokens, after: tokens },
            reason,
            ..Self::default()
        }
    }

    /// A doubt with no line of its own is placed at `kernel`.
    pub fn take_in(&mut self, diagnosis: &Diagnosis, kernel: Option<Site>) {
        self.doubts.clear();
        for (doubt, sites) in diagnosis.doubts.iter() {
            for site in sites.iter().chain(kernel.iter().filter(|_| sites.is_empty())) {
                let placed = PlacedDoubt { kind: doubt.name(), site: site.clone() };
                if !self.doubts.contains(&placed) {
                    self.doubts.push(placed);
                }
            }
        }
        self.workaround_may_only_hide =
            diagnosis.workaround.as_ref().is_some_and(|it| it.may_only_hide);
        self.verdict = diagnosis.verdict;
        self.title.clone_from(&diagnosis.title);
        self.reason.clone_from(&diagnosis.reason);
        self.ran_on.clone_from(&diagnosis.ran_on);
        self.simulated = diagnosis.is_simulated;
        self.parting = diagnosis.culprit.clone().filter(|it| it.values.is_some());
        self.dropped_store = diagnosis.culprit.clone().filter(|it| it.values.is_none());
        self.stage.clone_from(&diagnosis.stage);
        self.triggers.clone_from(&diagnosis.triggers);
        self.toolkits.clone_from(&diagnosis.toolkits);
        self.findings.clone_from(&diagnosis.findings);
        self.set_aside.clone_from(&diagnosis.set_aside);
        self.experiments.clone_from(&diagnosis.tables);
        (self.workaround, self.advice) =
            diagnosis.workaround.clone().map(|cure| (cure.action, cure.advice)).unzip();
    }

    /// Those of a toolkit, and of the host compiler that it runs with these flags.
    pub fn note_versions(&mut self, build: Option<(&Toolkit, &[String])>) {
        self.toolkit = build.map(|(toolkit, _)| toolkit.version.clone());
        self.host_compiler = build.and_then(|(_, words)| {
            let mut command = Command::new(flags::host_compiler(words));
            let said = process::run(command.arg("--version"), Duration::from_secs(10)).ok()?;
            said.stdout.lines().next().map(Into::into)
        });
    }

    pub fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}
