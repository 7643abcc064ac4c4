//! Generates `docs/findings.md` from the table of kinds, and tests that the file is up to date.

use super::kinds::{Kind, Severity};
use clap::ValueEnum;
use std::path::Path;

const UPDATE_VARIABLE: &str = "REDUCE_UPDATE_DOCS";

const INTRODUCTION: &str = "\
# Findings

A *finding* is a problem that a [checked run](interpreter.md#checks) detects in a program. It names the
innermost line of your source, for both accesses where there are two. The names below are stable:
JSON and SARIF output use them, and `--waive KIND` or `--waive KIND@FILE:LINE` suppresses a finding that
you know to be benign.
";

/// The severity, heading and introduction of each section.
const SECTIONS: [(Severity, &str, &str); 4] = [
    (
        Severity::Fatal,
        "Fatal errors",
        "One of these is enough to blame the source, and not the compiler. \
         [`reduce sanitize`](sanitize.md) exits 3.",
    ),
    (
        Severity::Error,
        "Non-fatal errors",
        "These are undefined behaviour, but common in working code. `reduce sanitize` exits 3. In a \
         verdict they are [doubts](undefined-behaviour.md#doubts).",
    ),
    (
        Severity::Warning,
        "Warnings of undefined behaviour",
        "Working libraries rely on these, so they fail no check. In a verdict they are \
         [doubts](undefined-behaviour.md#doubts).",
    ),
    (
        Severity::Suspicious,
        "Warnings of defined behaviour",
        "These are often mistakes. They fail no check, and are not doubts.",
    ),
];

fn row(kind: &Kind) -> String {
    let info = kind.info();
    let link = info.see_also.map_or(String::new(), |page| format!(" See [{page}]({page})."));
    format!("| `{kind}` | **{}.** {}{link} | {} |\n", info.message, info.documentation, info.help)
}

fn page() -> String {
    let mut page = format!(
        "<!-- Generated from src/findings/kinds.rs. To update: \
         {UPDATE_VARIABLE}=1 cargo test --lib findings -->\n\n{INTRODUCTION}"
    );
    for (severity, heading, introduction) in SECTIONS {
        page += &format!("\n## {heading}\n\n{introduction}\n\n");
        page += "| Kind | Meaning | Usual fix |\n|---|---|---|\n";
        page.extend(Kind::value_variants().iter().filter(|it| it.severity() == severity).map(row));
    }
    page
}

#[test]
fn the_manual_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/findings.md");
    let page = page();
    if std::env::var_os(UPDATE_VARIABLE).is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/findings.md is out of date; run this test with {UPDATE_VARIABLE}=1"
    );
    for kind in Kind::value_variants() {
        assert!(page.contains(&format!("\n| `{kind}` |")), "no section lists {kind}");
    }
}
