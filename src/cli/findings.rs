//! The output of `reduce sanitize`: as a compiler would print it, as JSON, and as SARIF 2.1.0.

use crate::findings::{Finding, Kind};
use crate::pipeline::first_look::Survey;
use crate::ptx::Arch;
use crate::shrink::case::Origins;
use crate::support::exit::Exit;
use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde_json::{Value, json};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Fields can be added to the JSON, and never taken away.
const FORMAT: u32 = 1;
const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

pub struct Outcome {
    entries: Vec<Entry>,
    waived: Vec<Entry>,
    survey: Survey,
    /// The target and the toolkit's version.
    build: Option<(Arch, String)>,
}

#[derive(Serialize)]
struct Entry {
    kind: Kind,
    level: &'static str,
    detail: String,
    /// The last is where it shows. One before it is the other access, or where a value came from.
    sites: Vec<Place>,
    cure: String,
    is_cure_tested: bool,
}

#[derive(Serialize)]
struct Place {
    #[serde(skip)]
    path: PathBuf,
    file: String,
    line: u32,
    text: String,
}

fn counted(count: u64, thing: &str) -> String {
    let ending = if thing.ends_with("ch") { "es" } else { "s" };
    format!("{count} {thing}{}", if count == 1 { "" } else { ending })
}

pub fn level(kind: Kind) -> &'static str {
    if kind.is_error() { "error" } else { "warning" }
}

impl Entry {
    fn new(
        Finding { kind, detail, mut sites, .. }: Finding,
        cure: Option<String>,
        origins: &Origins,
    ) -> Self {
        sites.dedup();
        let here = std::env::current_dir().unwrap_or_default();
        let place = |site| {
            let (path, text) = origins.quote(site);
            let path = path.strip_prefix(&here).unwrap_or(path);
            Place { path: path.into(), file: path.display().to_string(), line: site.line, text }
        };
        Self {
            kind,
            level: level(kind),
            detail,
            sites: sites.iter().map(place).collect(),
            is_cure_tested: cure.is_some(),
            cure: cure.unwrap_or(kind.advice().into()),
        }
    }

    fn earlier_role(&self) -> &'static str {
        match self.kind {
            Kind::Uninitialised | Kind::BadWarpMask => "the value comes from here",
            Kind::Misaligned | Kind::DivergentBarrier | Kind::BarrierCount => "and here",
            Kind::Deadlock => "a thread waits here, or wrote last",
            _ => "the other access is here",
        }
    }

    fn cure_label(&self) -> &'static str {
        if self.is_cure_tested { "cure, tested" } else { "help" }
    }

    fn write(&self, text: &mut String) -> std::fmt::Result {
        let message = format!("{}: {} [{}]", self.level, self.detail, self.kind);
        if self.sites.is_empty() {
            writeln!(text, "{message}")?;
        }
        for (index, Place { file, line, text: quoted, .. }) in self.sites.iter().rev().enumerate() {
            let note = format!("note: {}", self.earlier_role());
            writeln!(text, "{file}:{line}: {}", if index == 0 { &message } else { &note })?;
            writeln!(text, "{line:>5} | {quoted}")?;
        }
        writeln!(text, "      = {}: {}", self.cure_label(), self.cure)
    }

    fn sarif(&self, rules: &IndexSet<Kind>, is_waived: bool) -> Value {
        let location = |place: &Place| {
            let region =
                json!({ "startLine": place.line.max(1), "snippet": { "text": place.text } });
            json!({ "artifactLocation": { "uri": uri(&place.path) }, "region": region })
        };
        let mut places = self.sites.iter().rev().map(location);
        let first = places.next().map(|it| json!({ "physicalLocation": it }));
        // The schema wants each once, and two launches can share a line.
        let related = IndexSet::<Value>::from_iter(places).into_iter().map(
            |it| json!({ "physicalLocation": it, "message": { "text": self.earlier_role() } }),
        );
        // Brackets in a message would make a link.
        let text = format!("{}; {}: {}", self.detail, self.cure_label(), self.cure)
            .replace('[', "\\[")
            .replace(']', "\\]");
        json!({
            "ruleId": self.kind, "ruleIndex": rules.get_index_of(&self.kind), "level": self.level,
            "message": { "text": text },
            "locations": Vec::from_iter(first), "relatedLocations": Vec::from_iter(related),
            "suppressions": Vec::from_iter(is_waived.then(|| json!({ "kind": "external" }))),
        })
    }
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_URIS))
}

impl Outcome {
    pub fn new(mut survey: Survey, origins: &Origins, build: Option<(Arch, String)>) -> Self {
        let entries = survey
            .findings
            .drain(..)
            .map(|(it, cure)| Entry::new(it, cure.map(|it| it.advice), origins));
        let entries = entries.collect();
        let waived = survey.waived.drain(..).map(|it| Entry::new(it, None, origins)).collect();
        let partial =
            survey.launches.iter().zip(1..).filter(|(it, _)| it.blocks_checked < it.blocks);
        let partial = partial.map(|(launch, number)| {
            let part = match launch.blocks_checked {
                0 => "no block was checked to its end".into(),
                1 => "only block 0 was checked".into(),
                count => format!("only blocks 0 to {} were checked", count - 1),
            };
            format!(
                "launch {number}, of `{}`, has {}, and {part}",
                launch.kernel.split('<').next().unwrap_or_default(),
                counted(launch.blocks, "block")
            )
        });
        survey.gaps.extend(partial);
        Self { entries, waived, survey, build }
    }

    pub fn exit(&self) -> Exit {
        match () {
            () if self.entries.iter().any(|entry| entry.kind.is_error()) => Exit::SourceFault,
            () if self.survey.gaps.is_empty() => Exit::Success,
            () => Exit::Usage,
        }
    }

    pub fn text(&self) -> String {
        let (mut text, Survey { launches, gaps, notes, .. }) = (String::new(), &self.survey);
        let _ = self.entries.iter().try_for_each(|entry| entry.write(&mut text));
        text.extend(notes.iter().map(|note| format!("note: {note}\n")));
        text.extend(gaps.iter().map(|gap| format!("not checked: {gap}\n")));
        let errors = self.entries.iter().filter(|entry| entry.kind.is_error()).count();
        let mut parts = vec![match self.exit() {
            Exit::Success => "clean".into(),
            Exit::SourceFault => counted(errors as u64, "error"),
            _ => "not known to be clean".into(),
        }];
        let warnings = (self.entries.len() - errors) as u64;
        parts.extend((warnings > 0).then(|| counted(warnings, "warning")));
        parts.extend((!self.waived.is_empty()).then(|| format!("{} waived", self.waived.len())));
        if errors > 0 && !gaps.is_empty() {
            parts.push("not all checked".into());
        }
        parts.extend((!notes.is_empty()).then(|| counted(notes.len() as u64, "incomplete check")));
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
            "findings": self.entries, "waived": self.waived, "launches": self.survey.launches,
            "not_checked": self.survey.gaps, "notes": self.survey.notes,
        })
    }

    pub fn sarif(&self) -> Value {
        let kinds = IndexSet::from_iter(self.entries.iter().chain(&self.waived).map(|it| it.kind));
        let rules =
            kinds.iter().map(|kind| json!({ "id": kind, "help": { "text": kind.advice() } }));
        let results = self.entries.iter().map(|it| it.sarif(&kinds, false));
        let results = results.chain(self.waived.iter().map(|it| it.sarif(&kinds, true)));
        let notice = |level| move |text| json!({ "level": level, "message": { "text": text } });
        let notices = self
            .survey
            .gaps
            .iter()
            .map(notice("error"))
            .chain(self.survey.notes.iter().map(notice("note")));
        let driver = json!({ "name": "reduce", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules) });
        let invocation = json!({
            "executionSuccessful": self.exit() != Exit::Usage, "exitCode": self.exit() as u8,
            "toolExecutionNotifications": Vec::from_iter(notices),
        });
        let run = json!({ "tool": { "driver": driver }, "invocations": [invocation], "results": Vec::from_iter(results) });
        json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] })
    }
}
