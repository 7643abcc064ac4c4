//! The contents of `report.json`. Users rely on its fields, so they may be added but never removed or renamed.

use crate::findings::{Finding, Site};
use crate::judge::diagnosis::{Culprit, Diagnosis, Range, Suppressed, Table, Verdict};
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
    /// The reduction finished, and nvcc itself confirmed the result.
    pub complete: bool,
    pub verdict: Verdict,
    pub title: String,
    pub reason: String,
    /// Never empty while the verdict is undetermined.
    doubts: Vec<LocatedDoubt>,
    pub oracle: String,
    pub tokens: TokenCounts,
    pub candidates: u64,
    pub seconds: f64,
    /// The number of compilations during the search, not counting cache hits.
    pub compiles: u64,
    /// The nvcc flags that `reduced/` still needs.
    pub flags: Vec<String>,
    pub toolkit: Option<String>,
    pub host_compiler: Option<String>,
    /// What has generated the PTX from Python, with its version.
    pub producer: Option<String>,
    pub ran_on: Option<String>,
    /// The evidence against ptxas comes from the simulator.
    pub simulated: bool,
    /// The instruction at which the good and the bad build first diverge, if that is known.
    #[serde(rename = "parting")]
    first_divergence: Option<Culprit>,
    /// A store that the wrong build lacks, if that is known to be the cause.
    dropped_store: Option<Culprit>,
    pub stage: Option<String>,
    pub triggers: Vec<String>,
    pub toolkits: Range,
    pub workaround: Option<String>,
    pub findings: Vec<Finding>,
    /// Findings in the original source that the verdict does not rest on.
    #[serde(rename = "set_aside")]
    other_findings: Vec<Suppressed>,
    pub experiments: Vec<Table>,
    pub passes: BTreeMap<&'static str, PassReport>,
    /// The elapsed seconds and the size in tokens, each time that the result got smaller.
    pub sizes: Vec<(f64, usize)>,
    /// The workaround with its location in the user's source. It is private, so it is only printed.
    #[serde(skip)]
    pub advice: Option<String>,
    /// The fault may be in the source, and the workaround is not known to remove the cause.
    pub workaround_may_only_hide: bool,
}

#[derive(Clone, PartialEq, Serialize)]
struct LocatedDoubt {
    kind: String,
    #[serde(flatten)]
    site: Site,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct TokenCounts {
    pub before: usize,
    pub after: usize,
}

#[derive(Clone, Default, Serialize)]
pub struct PassReport {
    pub candidates: u64,
    pub successes: u64,
    pub tokens_removed: u64,
    /// The time spent on this pass, summed over all threads.
    pub seconds: f64,
}

impl Report {
    /// The report of a run that is still in progress.
    pub fn unfinished(oracle: String, file: &str, tokens: usize) -> Self {
        let reason = "The run has not ended. `reduced/` holds the best result so far; the same command goes on from there.".into();
        Self {
            format: FORMAT,
            doubts: vec![LocatedDoubt {
                kind: Doubt::Unfinished.name(),
                site: Site { file: file.into(), line: 1 },
            }],
            oracle,
            tokens: TokenCounts { before: tokens, after: tokens },
            reason,
            ..Self::default()
        }
    }

    /// Copies the results of triage. A doubt that has no source line is reported at `kernel`.
    pub fn set_diagnosis(&mut self, diagnosis: &Diagnosis, kernel: Option<Site>) {
        self.doubts.clear();
        for (doubt, sites) in diagnosis.doubts.iter() {
            for site in sites.iter().chain(kernel.iter().filter(|_| sites.is_empty())) {
                let located = LocatedDoubt { kind: doubt.name(), site: site.clone() };
                if !self.doubts.contains(&located) {
                    self.doubts.push(located);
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
        self.first_divergence = diagnosis.culprit.clone().filter(|it| it.values.is_some());
        self.dropped_store = diagnosis.culprit.clone().filter(|it| it.values.is_none());
        self.stage.clone_from(&diagnosis.stage);
        self.triggers.clone_from(&diagnosis.triggers);
        self.toolkits.clone_from(&diagnosis.toolkits);
        self.findings.clone_from(&diagnosis.findings);
        self.other_findings.clone_from(&diagnosis.suppressed);
        self.experiments.clone_from(&diagnosis.tables);
        (self.workaround, self.advice) =
            diagnosis.workaround.clone().map(|fix| (fix.action, fix.advice)).unzip();
    }

    /// Records the version of a toolkit, and of the host compiler that it uses with the given flags.
    pub fn set_versions(&mut self, build: Option<(&Toolkit, &[String])>) {
        self.toolkit = build.map(|(toolkit, _)| toolkit.version.clone());
        self.host_compiler = build.and_then(|(_, nvcc_flags)| {
            let mut command = Command::new(flags::host_compiler(nvcc_flags));
            let output = process::run(command.arg("--version"), Duration::from_secs(10)).ok()?;
            output.stdout.lines().next().map(Into::into)
        });
    }

    pub fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}
