//! The output of `reduce sanitize`: compiler-style text, JSON or SARIF 2.1.0.

use crate::findings::Kind;
use crate::findings::render::{Diagnostic, Occasion, SourceLine};
use crate::pipeline::sanitize::SanitizeResults;
use crate::ptx::{Arch, names};
use crate::support::exit::Exit;
use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The version of the JSON output. Fields may be added to it, but never removed.
const FORMAT: u32 = 1;
const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

/// The result of a `reduce sanitize` run.
pub struct Outcome {
    run: SanitizeResults,
    /// The target and the toolkit's version.
    build: Option<(Arch, String)>,
}

/// Formats a count with its noun, in the singular or the plural.
fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

fn json_finding(finding: &Diagnostic) -> Value {
    let Occasion { test, process, launched_at } = &finding.occasion;
    json!({
        "kind": finding.kind, "level": finding.kind.level(), "detail": finding.detail,
        "sites": finding.lines,
        "cure": finding.fix(), "is_cure_tested": finding.tested_fix.is_some(),
        "test": test, "process": process, "launched_at": launched_at,
        "producer": finding.producer.as_ref().map(ToString::to_string),
    })
}

fn sarif_rule(kind: &Kind) -> Value {
    let info = kind.info();
    let see_also = info.see_also.map_or(String::new(), |page| format!(". See docs/{page}"));
    json!({
        "id": kind,
        "shortDescription": { "text": info.message },
        "fullDescription": { "text": info.documentation },
        "help": { "text": format!("{}{see_also}", info.help) },
        "defaultConfiguration": { "level": kind.level() },
    })
}

fn sarif_result(finding: &Diagnostic, rules: &IndexSet<Kind>, is_waived: bool) -> Value {
    let location = |line: &SourceLine| {
        let region = json!({ "startLine": line.line.max(1), "snippet": { "text": line.text } });
        json!({ "artifactLocation": { "uri": uri(&line.path) }, "region": region })
    };
    let (kind, mut locations) = (finding.kind, finding.lines.iter().rev().map(location));
    let primary = locations.next().map(|it| json!({ "physicalLocation": it }));
    // The schema forbids duplicate related locations, which two launches on one line would give.
    let related = IndexSet::<Value>::from_iter(locations).into_iter().map(
        |it| json!({ "physicalLocation": it, "message": { "text": kind.info().related_label } }),
    );
    let occasion = finding.occasion.describe().map_or(String::new(), |text| format!(" ({text})"));
    // In a SARIF message, unescaped brackets start a link.
    let text = format!("{}{occasion}; {}: {}", finding.detail, finding.fix_label(), finding.fix())
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({
        "ruleId": kind, "ruleIndex": rules.get_index_of(&kind), "level": kind.level(),
        "message": { "text": text },
        "locations": Vec::from_iter(primary), "relatedLocations": Vec::from_iter(related),
        "suppressions": Vec::from_iter(is_waived.then(|| json!({ "kind": "external" }))),
    })
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_URIS))
}

impl Outcome {
    pub fn new(mut run: SanitizeResults, build: Option<(Arch, String)>) -> Self {
        let mut named = HashSet::new();
        let partial = run
            .launches
            .iter()
            .zip(1..)
            .filter(|(it, _)| it.blocks_checked < it.blocks && named.insert(&it.kernel));
        let partial = partial.map(|(launch, number)| {
            let part = match launch.blocks_checked {
                0 => "no block was checked to its end".into(),
                1 => "only block 0 was checked".into(),
                count => format!("only blocks 0 to {} were checked", count - 1),
            };
            format!(
                "launch {}, of `{}`, has {}, and {part}",
                launch.number.unwrap_or(number),
                names::without_arguments(&launch.kernel),
                counted(launch.blocks, "block")
            )
        });
        run.gaps.extend(partial);
        Self { run, build }
    }

    pub fn exit(&self) -> Exit {
        if self.run.findings.iter().any(|it| it.kind.is_error()) {
            Exit::SourceFault
        } else if self.run.gaps.is_empty() {
            Exit::Success
        } else {
            Exit::Usage
        }
    }

    /// What follows the findings, which were shown as they came.
    pub fn text(&self) -> String {
        let SanitizeResults { launches, gaps, notes, .. } = &self.run;
        let mut text =
            String::from_iter(self.run.findings.iter().filter_map(Diagnostic::render_fix));
        text.extend(notes.iter().map(|note| format!("note: {note}\n")));
        text.extend(gaps.iter().map(|gap| format!("not checked: {gap}\n")));
        let errors = self.run.findings.iter().filter(|it| it.kind.is_error()).count();
        let mut parts = vec![match self.exit() {
            Exit::Success => "clean".into(),
            Exit::SourceFault => counted(errors as u64, "error"),
            _ => "not known to be clean".into(),
        }];
        let warnings = (self.run.findings.len() - errors) as u64;
        if warnings > 0 {
            parts.push(counted(warnings, "warning"));
        }
        if !self.run.waived.is_empty() {
            parts.push(format!("{} waived", self.run.waived.len()));
        }
        if errors > 0 && !gaps.is_empty() {
            parts.push("not all checked".into());
        }
        if !notes.is_empty() {
            parts.push(counted(notes.len() as u64, "incomplete check"));
        }
        let blocks = counted(launches.iter().map(|it| it.blocks_checked).sum(), "block");
        let build = self
            .build
            .iter()
            .map(|(arch, version)| format!(", built for {arch} with CUDA {version}"));
        let launches = counted(launches.len() as u64, "launch");
        text + &format!(
            "{}: {blocks} checked in {launches}{}\n",
            parts.join(", "),
            String::from_iter(build)
        )
    }

    pub fn json(&self) -> Value {
        let (exit, (arch, toolkit)) = (self.exit(), self.build.clone().unzip());
        json!({
            "format": FORMAT, "clean": exit == Exit::Success, "exit": exit as u8,
            "arch": arch.map(|it| it.to_string()), "toolkit": toolkit,
            "findings": Vec::from_iter(self.run.findings.iter().map(json_finding)),
            "waived": Vec::from_iter(self.run.waived.iter().map(json_finding)),
            "launches": self.run.launches,
            "not_checked": self.run.gaps, "notes": self.run.notes,
        })
    }

    pub fn sarif(&self) -> Value {
        let kinds =
            IndexSet::from_iter(self.run.findings.iter().chain(&self.run.waived).map(|it| it.kind));
        let rules = kinds.iter().map(sarif_rule);
        let results = self.run.findings.iter().map(|it| sarif_result(it, &kinds, false));
        let results =
            results.chain(self.run.waived.iter().map(|it| sarif_result(it, &kinds, true)));
        let notice = |level| move |text| json!({ "level": level, "message": { "text": text } });
        let notices = self
            .run
            .gaps
            .iter()
            .map(notice("error"))
            .chain(self.run.notes.iter().map(notice("note")));
        let driver = json!({ "name": "reduce", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules) });
        let invocation = json!({
            "executionSuccessful": self.exit() != Exit::Usage, "exitCode": self.exit() as u8,
            "toolExecutionNotifications": Vec::from_iter(notices),
        });
        let run = json!({ "tool": { "driver": driver }, "invocations": [invocation], "results": Vec::from_iter(results) });
        json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] })
    }
}
