//! Writes a batch's `summary.json`, `SUMMARY.md` and `index.html` from the records of its cases.

use super::folder::BatchFolder;
use super::manifest::BatchCase;
use super::record::{CaseRecord, CaseStatus, TokenCounts, ToolkitVersions};
use super::{fingerprint, groups};
use crate::judge::diagnosis::Verdict;
use crate::report::render;
use crate::support::files::OutputWriter;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

/// The version of `summary.json`.
const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Summary {
    format: u32,
    /// No case is waiting for its first attempt, or for more time.
    complete: bool,
    counts: BTreeMap<CaseStatus, usize>,
    groups: Vec<FaultGroup>,
    cases: Vec<CaseRow>,
}

/// The cases that show one fault, described by the smallest of them.
#[derive(Serialize)]
struct FaultGroup {
    title: String,
    verdict: Verdict,
    stage: Option<String>,
    triggers: Vec<String>,
    toolkits: ToolkitVersions,
    tokens: usize,
    report: Option<String>,
    bundle: Option<String>,
    cases: Vec<String>,
}

#[derive(Serialize)]
struct CaseRow {
    name: String,
    file: String,
    status: CaseStatus,
    verdict: Option<Verdict>,
    tokens: Option<TokenCounts>,
    seconds: f64,
    /// The number of the case's group, counted from 1.
    group: Option<usize>,
    message: String,
    /// The case's `REPORT.md`. This path and the log's are relative to the summary's folder.
    report: Option<String>,
    log: Option<String>,
}

impl Summary {
    pub fn from_records(folder: &BatchFolder, cases: &[BatchCase]) -> Self {
        let current_record = |case| {
            let record = folder.record(case);
            record
                .filter(|it| it.input == fingerprint::hash_input(case).to_string())
                .unwrap_or_default()
        };
        let records: Vec<CaseRecord> = cases.iter().map(current_record).collect();
        let link = |path: &Path| {
            let relative = path.strip_prefix(&folder.path).ok().filter(|_| path.exists());
            relative.map(|relative| relative.display().to_string())
        };
        let result_file = |index: usize, name: &str| {
            records[index].result.as_ref().and(link(&folder.results(&cases[index]).join(name)))
        };
        let members = groups::groups(&records);
        let group = |members: &Vec<usize>| {
            // The smallest case may have been stopped before it wrote a report.
            let reported = members.iter().find(|&&index| result_file(index, "REPORT.md").is_some());
            let first = *reported.unwrap_or(&members[0]);
            let result = records[first].result.clone().unwrap_or_default();
            FaultGroup {
                title: if result.is_triaged() { result.title } else { "Not yet triaged".into() },
                verdict: result.verdict,
                stage: result.stage,
                triggers: result.triggers,
                toolkits: result.toolkits,
                tokens: result.tokens.after,
                report: result_file(first, "REPORT.md"),
                bundle: result_file(first, "bundle.tar.gz"),
                cases: members.iter().map(|&index| cases[index].name.clone()).collect(),
            }
        };
        let row = |(index, (case, record)): (usize, (&BatchCase, &CaseRecord))| CaseRow {
            name: case.name.clone(),
            file: case.input.to_string(),
            status: record.status,
            verdict: record.result.as_ref().map(|result| result.verdict),
            tokens: record.result.as_ref().map(|result| result.tokens),
            seconds: (record.spent.as_secs_f64() * 10.0).round() / 10.0,
            group: members.iter().position(|members| members.contains(&index)).map(|at| at + 1),
            message: record.message.clone(),
            report: result_file(index, "REPORT.md"),
            log: link(&folder.log(case)),
        };
        let mut counts = BTreeMap::new();
        records.iter().for_each(|record| *counts.entry(record.status).or_default() += 1);
        Self {
            format: FORMAT,
            complete: [CaseStatus::Pending, CaseStatus::Partial]
                .iter()
                .all(|it| !counts.contains_key(it)),
            counts,
            groups: members.iter().map(group).collect(),
            cases: cases.iter().zip(&records).enumerate().map(row).collect(),
        }
    }

    pub fn write(&self, folder: &BatchFolder) -> Result<()> {
        let pages = [
            ("SUMMARY.md", include_str!("templates/SUMMARY.md.jinja")),
            ("index.html", include_str!("templates/index.html.jinja")),
        ];
        for (name, template) in pages {
            OutputWriter(&folder.path).write(name, render(name, template, self)?)?;
        }
        OutputWriter(&folder.path).write("summary.json", serde_json::to_string_pretty(self)? + "\n")
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> =
            self.counts.iter().map(|(status, n)| format!("{n} {status}")).collect();
        writeln!(f, "cases:   {}", counts.join(", "))?;
        for (number, FaultGroup { verdict, tokens, title, cases, .. }) in (1..).zip(&self.groups) {
            let others = if cases.len() > 1 {
                format!(" and {} more", cases.len() - 1)
            } else {
                String::new()
            };
            writeln!(
                f,
                "fault {number}: {verdict}, {tokens} tokens, in {}{others}. {title}",
                cases[0]
            )?;
        }
        Ok(())
    }
}
