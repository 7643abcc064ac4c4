//! Renders `REPORT.md` and `report.html`, from one set of template values.

use super::json::Report;
use super::markup::render;
use super::tables;
use crate::judge::diagnosis::{Culprit, Diagnosis, Log, Values};
use crate::judge::experiment::Difference;
use crate::shrink::case::Scalar;
use crate::toolchain::driver::Card;
use anyhow::Result;
use serde_json::{Value, json};

/// A longer diff is cut short. The whole of it is in `code/`.
const MAX_DIFF_LINES: usize = 80;
/// The maximum number of lines before the first collapsed section of `REPORT.md`.
const MAX_TOP_LINES: usize = 80;
const MAX_LOG_LINES: usize = 8;
const SIMULATION_NOTE: &str = "This evidence is simulated. Please run `run.sh` on a real card before you \
    file it: timing, scoreboards, the driver and the card itself are not simulated.";
/// The size of the plot in `report.html`, whose axes have the same numbers.
const PLOT_WIDTH: f64 = 560.0;
const PLOT_HEIGHT: f64 = 160.0;

/// The reproducer and how to run it. It is empty if the input was not reduced.
#[derive(Clone, Copy, Default)]
pub struct Reproduction<'a> {
    pub text: &'a str,
    pub file_name: &'a str,
    /// The part of `text` that is the reduced source.
    pub reduced_source: &'a str,
    pub commands: &'a [String],
    pub card: Option<&'a Card>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// The owner of the code, who may see lines of the original source.
    Owner,
    /// Anyone who gets the archive.
    Public,
}

/// Returns the name and the text of `REPORT.md` and of `report.html`.
pub fn pages(
    report: &Report,
    diagnosis: &Diagnosis,
    reproduction: Reproduction,
    audience: Audience,
) -> Result<[(String, String); 2]> {
    let head = |text: &str, lines| text.split_inclusive('\n').take(lines).collect::<String>();
    let diffs = diagnosis.listings.iter().filter(|it| !it.diff.is_empty()).map(|it| {
        let (head, is_cut) = (head(&it.diff, MAX_DIFF_LINES), it.diff.lines().count() > MAX_DIFF_LINES);
        json!({ "language": it.language, "good": it.good_build, "bad": it.bad_build, "head": head, "is_cut": is_cut })
    });
    let quotes_source = audience == Audience::Owner && report.verdict.advice().is_some();
    let source_findings = if quotes_source { &diagnosis.source_findings[..] } else { &[] };
    let is_quoted = |log: &Log| match log {
        Log::Compiler => true,
        Log::Checker => source_findings.is_empty(),
        Log::Sanitizer(_) => false,
    };
    let logs = diagnosis.logs.iter().filter(|(log, _)| is_quoted(log)).map(|(_, text)| text);
    let patch =
        diagnosis.workaround.as_ref().and_then(|fix| fix.patch.as_ref()).filter(|_| quotes_source);
    let other_findings = diagnosis.suppressed.iter().filter(|_| audience == Audience::Owner);
    let mut values = json!({
        "report": report,
        "advice": advice(report),
        "remedy": match report.verdict.advice() {
            _ if report.workaround_may_only_hide => "A change that may only hide the fault",
            Some(_) => "Fix",
            None => "Workaround",
        },
        "simulation": report.simulated.then_some(SIMULATION_NOTE),
        "cause": diagnosis.culprit.as_ref().map(|culprit| cause(culprit, reproduction)),
        "source_findings": source_findings.get(..1).unwrap_or_default(),
        "more_findings": source_findings.get(1..).unwrap_or_default(),
        "other_findings": Vec::from_iter(other_findings.flat_map(|it| &it.quoted)),
        "patch": patch.map(|patch| String::from_utf8_lossy(patch)),
        "repro": reproduction.text,
        "repro_name": reproduction.file_name,
        "repro_language": if reproduction.file_name.ends_with(".ptx") { "ptx" } else { "cuda" },
        "reduced_ptx": diagnosis.attachments.first().map(|(_, text)| text),
        "commands": reproduction.commands,
        "values": diagnosis.difference.as_ref().map(expected_and_actual),
        "checks": diagnosis.checks,
        "hazards": diagnosis.findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "logs": Vec::from_iter(logs.map(|text| head(text, MAX_LOG_LINES))),
        "tables": Vec::from_iter(report.experiments.iter().filter_map(tables::condense)),
        "not_run": tables::not_run(&report.experiments),
        "listings": diagnosis.listings,
        "diffs": Vec::from_iter(diffs),
        "versions": versions(report, reproduction.card),
        "plot": plot(&report.sizes),
    });
    let markdown =
        |values: &Value| render("REPORT.md", include_str!("templates/REPORT.md.jinja"), values);
    // While the top of the page is too long, collapse the reproducer first and then the patch: the
    // code's owner needs the patch more.
    for flag in ["is_repro_collapsed", "is_patch_collapsed"] {
        let top_lines = markdown(&values)?.lines().take_while(|line| *line != "<details>").count();
        values[flag] = (top_lines > MAX_TOP_LINES).into();
    }
    let html = render("report.html", include_str!("templates/report.html.jinja"), &values)?;
    Ok([("REPORT.md".into(), markdown(&values)?), ("report.html".into(), html)])
}

fn advice(report: &Report) -> Option<String> {
    let advice = report.verdict.advice()?;
    Some(report.producer.as_ref().map_or(advice.into(), |producer| {
        format!(
            "The PTX is from {producer}, and its behaviour is undefined. If the kernel's Python has the same \
             error, fix that. If not, the bug is that compiler's, and this report is for its authors."
        )
    }))
}

/// Describes the instruction that causes the wrong result, with its line in the reproducer.
fn cause(culprit: &Culprit, reproduction: Reproduction) -> String {
    let Culprit { code, instruction, line, compared_with, values } = culprit;
    let location = line.and_then(|line| {
        let text = reproduction.reduced_source.lines().nth((line as usize).checked_sub(1)?)?.trim();
        let above = reproduction.text[..reproduction.text.find(reproduction.reduced_source)?]
            .lines()
            .count();
        Some(format!(", from line {} (`{text}`)", above + line as usize))
    });
    let (code, location) = (code.to_uppercase(), location.unwrap_or_default());
    match values {
        Some(Values { actual, expected }) => format!(
            "The first wrong value is made by `{instruction}` in the {code}{location}. It is {actual:#x}. With \
             {expected:#x} in its place, as {compared_with} has it, the result is right."
        ),
        None => format!(
            "A store is dropped: `{instruction}` in the {code} of {compared_with}{location}. Without it, that \
             build gives the same wrong value."
        ),
    }
}

/// Returns what differs, its expected value and its actual value.
fn expected_and_actual(difference: &Difference) -> [String; 3] {
    match difference {
        Difference::Value(wrong) => {
            let show = |bits| {
                if wrong.element.is_float() {
                    format!("{} ({})", wrong.element.show(bits), hexfloat(wrong.element, bits))
                } else {
                    wrong.element.show(bits)
                }
            };
            [format!("{}[{}]", wrong.buffer, wrong.index), show(wrong.expected), show(wrong.actual)]
        }
        Difference::Printed { expected, actual } => {
            ["a printed line".into(), format!("{expected:?}"), format!("{actual:?}")]
        }
        other => ["the launch".into(), "it ends".into(), other.to_string()],
    }
}

fn hexfloat(element: Scalar, bits: u64) -> String {
    fish_printf::sprintf!("%a", element.decode(bits).real())
}

fn versions(report: &Report, card: Option<&Card>) -> Vec<(&'static str, String)> {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let system = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="))
        .unwrap_or("Linux")
        .trim_matches('"');
    let module = std::fs::read_to_string("/sys/module/nvidia/version")
        .ok()
        .filter(|_| card.is_some_and(|card| card.host.is_none()))
        .map_or(String::new(), |version| format!("{}, ", version.trim()));
    let unused = || "none was used".to_owned();
    let mut versions = vec![
        (
            "Toolkit",
            report.toolkit.as_ref().map_or_else(unused, |version| format!("CUDA {version}")),
        ),
        ("Host compiler", report.host_compiler.clone().unwrap_or_else(unused)),
        ("GPU", card.map_or_else(unused, |card| format!("{} ({})", card.name, card.arch))),
        ("Driver", card.map_or_else(unused, |card| format!("{module}for CUDA {}", card.driver))),
        ("OS", format!("{system}, {}", std::env::consts::ARCH)),
        ("reduce", env!("CARGO_PKG_VERSION").into()),
    ];
    versions.extend(report.producer.clone().map(|producer| ("PTX from", producer)));
    versions
}

/// Plots size over time as a stepped line. Returns `None` for fewer than three points.
fn plot(sizes: &[(f64, usize)]) -> Option<Value> {
    let (seconds, max_tokens) =
        (sizes.get(2..)?.last()?.0.max(0.01), sizes.iter().map(|size| size.1).max()?);
    let (x, y) = (
        |time: f64| time / seconds * PLOT_WIDTH,
        |tokens: usize| (1.0 - tokens as f64 / max_tokens as f64) * PLOT_HEIGHT,
    );
    let steps = sizes.windows(2).map(|pair| {
        format!(" {0:.1},{1:.1} {0:.1},{2:.1}", x(pair[1].0), y(pair[0].1), y(pair[1].1))
    });
    Some(
        json!({ "points": format!("0,{:.1}{}", y(sizes[0].1), steps.collect::<String>()), "seconds": format!("{seconds:.1}"), "max_tokens": max_tokens }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_shown_exactly() {
        assert_eq!(hexfloat(Scalar::F32, 0x4040_0000), "0x1.8p+1");
    }
}
