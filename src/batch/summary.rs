//! `summary.json`, `SUMMARY.md` and `index.html`, from the records alone.

use super::record::{Record, Releases, Status, Tokens};
use super::{Entry, Folder, groups, stamp};
use crate::report::render;
use crate::support::files::Owned;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Summary {
    format: u32,
    /// No case is waiting for its first attempt, or for more time.
    complete: bool,
    counts: BTreeMap<Status, usize>,
    groups: Vec<Group>,
    cases: Vec<Row>,
}

/// One fault, as its smallest case shows it.
#[derive(Serialize)]
struct Group {
    title: String,
    verdict: String,
    stage: Option<String>,
    triggers: Vec<String>,
    toolkits: Releases,
    tokens: usize,
    report: Option<String>,
    bundle: Option<String>,
    cases: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    file: String,
    status: Status,
    verdict: Option<String>,
    tokens: Option<Tokens>,
    seconds: f64,
    /// Counted from 1.
    group: Option<usize>,
    message: String,
    /// The case's `REPORT.md`. Like every path of ours here, it starts from the summary's folder.
    report: Option<String>,
    log: Option<String>,
}

impl Summary {
    pub fn gather(folder: &Folder, entries: &[Entry]) -> Self {
        let current = |entry| {
            let record = folder.record(entry);
            record.filter(|it| it.input == stamp::of_input(entry).to_string()).unwrap_or_default()
        };
        let records: Vec<Record> = entries.iter().map(current).collect();
        let link = |path: &Path| {
            let relative = path.strip_prefix(&folder.path).ok().filter(|_| path.exists());
            relative.map(|relative| relative.display().to_string())
        };
        let result_file = |index: usize, name: &str| {
            records[index].result.as_ref().and(link(&folder.results(&entries[index]).join(name)))
        };
        let members = groups::groups(&records);
        let group = |members: &Vec<usize>| {
            // A case that was cut short may be the smallest, and have no report.
            let reported = members.iter().find(|&&index| result_file(index, "REPORT.md").is_some());
            let first = *reported.unwrap_or(&members[0]);
            let result = records[first].result.clone().unwrap_or_default();
            Group {
                title: if result.title.is_empty() {
                    "Not yet examined".into()
                } else {
                    result.title
                },
                verdict: result.verdict,
                stage: result.stage,
                triggers: result.triggers,
                toolkits: result.toolkits,
                tokens: result.tokens.after,
                report: result_file(first, "REPORT.md"),
                bundle: result_file(first, "bundle.tar.gz"),
                cases: members.iter().map(|&index| entries[index].name.clone()).collect(),
            }
        };
        let row = |(index, (entry, record)): (usize, (&Entry, &Record))| Row {
            name: entry.name.clone(),
            file: entry.file.display().to_string(),
            status: record.status,
            verdict: record.result.as_ref().map(|result| result.verdict.clone()),
            tokens: record.result.as_ref().map(|result| result.tokens),
            seconds: (record.spent.as_secs_f64() * 10.0).round() / 10.0,
            group: members.iter().position(|members| members.contains(&index)).map(|at| at + 1),
            message: record.message.clone(),
            report: result_file(index, "REPORT.md"),
            log: link(&folder.log(entry)),
        };
        let mut counts = BTreeMap::new();
        records.iter().for_each(|record| *counts.entry(record.status).or_default() += 1);
        Self {
            format: FORMAT,
            complete: [Status::Pending, Status::Partial].iter().all(|it| !counts.contains_key(it)),
            counts,
            groups: members.iter().map(group).collect(),
            cases: entries.iter().zip(&records).enumerate().map(row).collect(),
        }
    }

    pub fn write(&self, folder: &Folder) -> Result<()> {
        let pages = [
            ("SUMMARY.md", include_str!("templates/SUMMARY.md.jinja")),
            ("index.html", include_str!("templates/index.html.jinja")),
        ];
        for (name, template) in pages {
            Owned(&folder.path).write(name, render(name, template, self)?)?;
        }
        Owned(&folder.path).write("summary.json", serde_json::to_string_pretty(self)? + "\n")
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> =
            self.counts.iter().map(|(status, n)| format!("{n} {status}")).collect();
        writeln!(f, "cases:   {}", counts.join(", "))?;
        for (number, Group { verdict, tokens, title, cases, .. }) in (1..).zip(&self.groups) {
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
