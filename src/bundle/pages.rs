//! `REPORT.md` and `report.html`, from the same values.

use super::{Report, render};
use crate::case::Scalar;
use crate::diagnosis::Diagnosis;
use crate::driver::Card;
use crate::experiment::Difference;
use anyhow::Result;
use serde_json::{Value, json};

/// Longer diffs are in the bundle's files only.
const MOST_DIFF_LINES: usize = 80;
const SIMULATION: &str = "This evidence is simulated. Please run `run.sh` on a real card before you \
    file it: timing, scoreboards, the driver and the card itself are beyond the simulator.";
const PLOT: (f64, f64) = (560.0, 160.0);

/// What a page shows besides the diagnosis.
#[derive(Default)]
pub struct Exhibits<'a> {
    pub repro: &'a str,
    pub repro_name: &'a str,
    pub commands: &'a [String],
    pub card: Option<&'a Card>,
}

/// The Markdown and the HTML.
pub fn pages(
    report: &Report,
    diagnosis: &Diagnosis,
    exhibits: &Exhibits,
) -> Result<(String, String)> {
    let short = |diff: &str| diff.split_inclusive('\n').take(MOST_DIFF_LINES).collect::<String>();
    let diffs: Vec<_> = diagnosis
        .listings
        .iter()
        .map(|listing| (short(&listing.diff), listing.diff.lines().count() > MOST_DIFF_LINES))
        .collect();
    let quoted_logs =
        diagnosis.logs.iter().filter(|(name, _)| matches!(&name[..], "nvcc.log" | "findings.txt"));
    let longest_ticks = exhibits.repro.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let values = json!({
        "report": report,
        "advice": report.verdict.advice(),
        "remedy": match report.verdict.advice() {
            _ if report.workaround_may_only_hide => "A change that may only hide the fault",
            Some(_) => "Cure",
            None => "Workaround",
        },
        "simulation": report.simulated.then_some(SIMULATION),
        "parting": report.parting.as_ref().map(ToString::to_string),
        "repro": exhibits.repro,
        "repro_name": exhibits.repro_name,
        "reduced_ptx": diagnosis.attachments.first().map(|(_, text)| text),
        "fence": "`".repeat(longest_ticks.max(2) + 1),
        "commands": exhibits.commands,
        "values": diagnosis.difference.as_ref().map(expected_and_actual),
        "checks": diagnosis.checks,
        "hazards": diagnosis.findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "logs": quoted_logs.map(|(_, text)| text.trim_end()).collect::<Vec<_>>(),
        "listings": diagnosis.listings,
        "diffs": diffs,
        "versions": versions(report, exhibits.card),
        "plot": plot(&report.sizes),
    });
    let markdown = render("REPORT.md", include_str!("templates/REPORT.md.jinja"), &values)?;
    Ok((markdown, render("report.html", include_str!("templates/report.html.jinja"), &values)?))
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
            ["printed line".into(), format!("{expected:?}"), format!("{actual:?}")]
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
