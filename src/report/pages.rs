//! `REPORT.md` and `report.html`, from the same values.

use super::{Report, render, tables};
use crate::judge::diagnosis::{Culprit, Diagnosis, Log, Values};
use crate::judge::experiment::Difference;
use crate::shrink::case::Scalar;
use crate::toolchain::driver::Card;
use anyhow::Result;
use serde_json::{Value, json};

/// Longer diffs are in the bundle's files only.
const MOST_DIFF_LINES: usize = 80;
/// What stands before the first fold. A longer reproducer goes in a fold of its own.
const MOST_FIRST_LINES: usize = 80;
const MOST_LOG_LINES: usize = 8;
const SIMULATION: &str = "This evidence is simulated. Please run `run.sh` on a real card before you \
    file it: timing, scoreboards, the driver and the card itself are beyond the simulator.";
const PLOT: (f64, f64) = (560.0, 160.0);

/// What a page shows besides the diagnosis.
#[derive(Clone, Copy, Default)]
pub struct Exhibits<'a> {
    pub repro: &'a str,
    pub repro_name: &'a str,
    /// The part of it that is the reduced source.
    pub source: &'a str,
    pub commands: &'a [String],
    pub card: Option<&'a Card>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    /// Who may see the lines of the original source.
    Owner,
    Anyone,
}

/// `REPORT.md` and `report.html`.
pub fn pages(
    report: &Report,
    diagnosis: &Diagnosis,
    exhibits: Exhibits,
    reader: Reader,
) -> Result<[(String, String); 2]> {
    let head = |text: &str, lines| text.split_inclusive('\n').take(lines).collect::<String>();
    let diffs = diagnosis.listings.iter().filter(|it| !it.diff.is_empty()).map(|it| {
        let (head, is_cut) = (head(&it.diff, MOST_DIFF_LINES), it.diff.lines().count() > MOST_DIFF_LINES);
        json!({ "language": it.language, "good": it.good_build, "bad": it.bad_build, "head": head, "is_cut": is_cut })
    });
    let is_for_the_owner = reader == Reader::Owner && report.verdict.advice().is_some();
    let own_findings = if is_for_the_owner { &diagnosis.own_findings[..] } else { &[] };
    let is_quoted = |log: &Log| match log {
        Log::Compiler => true,
        Log::Checker => own_findings.is_empty(),
        Log::Sanitizer(_) => false,
    };
    let logs = diagnosis.logs.iter().filter(|(log, _)| is_quoted(log)).map(|(_, text)| text);
    let patch = diagnosis
        .workaround
        .as_ref()
        .and_then(|cure| cure.patch.as_ref())
        .filter(|_| is_for_the_owner);
    let set_aside = diagnosis.set_aside.iter().filter(|_| reader == Reader::Owner);
    let mut values = json!({
        "report": report,
        "advice": report.verdict.advice(),
        "remedy": match report.verdict.advice() {
            _ if report.workaround_may_only_hide => "A change that may only hide the fault",
            Some(_) => "Cure",
            None => "Workaround",
        },
        "simulation": report.simulated.then_some(SIMULATION),
        "cause": diagnosis.culprit.as_ref().map(|culprit| cause(culprit, exhibits)),
        "own_findings": own_findings.get(..1).unwrap_or_default(),
        "more_findings": own_findings.get(1..).unwrap_or_default(),
        "set_aside_findings": Vec::from_iter(set_aside.flat_map(|it| &it.quoted)),
        "patch": patch.map(|patch| String::from_utf8_lossy(patch)),
        "repro": exhibits.repro,
        "repro_name": exhibits.repro_name,
        "repro_language": if exhibits.repro_name.ends_with(".ptx") { "ptx" } else { "cuda" },
        "reduced_ptx": diagnosis.attachments.first().map(|(_, text)| text),
        "commands": exhibits.commands,
        "values": diagnosis.difference.as_ref().map(expected_and_actual),
        "checks": diagnosis.checks,
        "hazards": diagnosis.findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "logs": Vec::from_iter(logs.map(|text| head(text, MOST_LOG_LINES))),
        "folds": Vec::from_iter(report.experiments.iter().filter_map(tables::fold)),
        "left_out": tables::left_out(&report.experiments),
        "listings": diagnosis.listings,
        "diffs": Vec::from_iter(diffs),
        "versions": versions(report, exhibits.card),
        "plot": plot(&report.sizes),
    });
    let markdown =
        |values: &Value| render("REPORT.md", include_str!("templates/REPORT.md.jinja"), values);
    // The owner has the source, and wants its lines and the patch before the reproducer.
    for folded in ["is_repro_folded", "is_patch_folded"] {
        let first_screen =
            markdown(&values)?.lines().take_while(|line| *line != "<details>").count();
        values[folded] = (first_screen > MOST_FIRST_LINES).into();
    }
    let html = render("report.html", include_str!("templates/report.html.jinja"), &values)?;
    Ok([("REPORT.md".into(), markdown(&values)?), ("report.html".into(), html)])
}

fn cause(culprit: &Culprit, exhibits: Exhibits) -> String {
    let Culprit { code, instruction, line, compared_with, values } = culprit;
    let place = line.and_then(|line| {
        let text = exhibits.source.lines().nth((line as usize).checked_sub(1)?)?.trim();
        let above = exhibits.repro[..exhibits.repro.find(exhibits.source)?].lines().count();
        Some(format!(", from line {} (`{text}`)", above + line as usize))
    });
    let (code, place) = (code.to_uppercase(), place.unwrap_or_default());
    match values {
        Some(Values { actual, expected }) => format!(
            "The first wrong value is made by `{instruction}` in the {code}{place}. It is {actual:#x}. With \
             {expected:#x} in its place, as {compared_with} has it, the result is right."
        ),
        None => format!(
            "A store is dropped: `{instruction}` in the {code} of {compared_with}{place}. Without it, that \
             build gives the same wrong value."
        ),
    }
}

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
    vec![
        (
            "Toolkit",
            report.toolkit.as_ref().map_or_else(unused, |version| format!("CUDA {version}")),
        ),
        ("Host compiler", report.host_compiler.clone().unwrap_or_else(unused)),
        ("GPU", card.map_or_else(unused, |card| format!("{} ({})", card.name, card.arch))),
        ("Driver", card.map_or_else(unused, |card| format!("{module}for CUDA {}", card.driver))),
        ("OS", format!("{system}, {}", std::env::consts::ARCH)),
        ("reduce", env!("CARGO_PKG_VERSION").into()),
    ]
}

/// Size over time, as the points of a stepped line.
fn plot(sizes: &[(f64, usize)]) -> Option<Value> {
    let (seconds, most) =
        (sizes.get(2..)?.last()?.0.max(0.01), sizes.iter().map(|size| size.1).max()?);
    let (x, y) = (
        |time: f64| time / seconds * PLOT.0,
        |tokens: usize| (1.0 - tokens as f64 / most as f64) * PLOT.1,
    );
    let steps = sizes.windows(2).map(|pair| {
        format!(" {0:.1},{1:.1} {0:.1},{2:.1}", x(pair[1].0), y(pair[0].1), y(pair[1].1))
    });
    Some(
        json!({ "points": format!("0,{:.1}{}", y(sizes[0].1), steps.collect::<String>()), "seconds": format!("{seconds:.1}"), "most": most }),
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
