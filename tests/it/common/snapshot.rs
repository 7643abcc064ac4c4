//! Compares output with the files in `tests/it/snapshots`, after removing what depends on the
//! machine.
//!
//! After an intended change, record them again with `INSTA_UPDATE=always scripts/test`, and read
//! the diff.

use super::{read, read_json};
use regex::Regex;
use serde_json::Value;
use std::path::Path;

/// A report tries every installed toolkit, and compares the wrong code with the nearest right one.
const TOOLKIT_FILTERS: [(&str, &str); 4] = [
    (r"(?s)<summary>(Toolkits|PTX|SASS): .*?</details>", "<summary>$1: [varies]</details>"),
    (r" ?CUDA [\d.]+ (no longer has the fault|gives the right result)\.", ""),
    (r"as CUDA [\d.]+ -arch", "as CUDA [varies] -arch"),
    (r"\n{3,}", "\n\n"),
];

const HOST_FILTERS: [(&str, &str); 2] = [
    (r"(\*\*(Host compiler|OS|reduce):\*\*) [^*\n]*[^*\s]", "$1 [varies]"),
    // Progress lines start with the time, and some appear only if a step is slow.
    (r"(?m)^\[ *[\d.]+s\] .*\n", ""),
];

/// The fields of `report.json` that depend on time, the cache, the host or its toolkits.
const VARYING_FIELDS: [&str; 8] = [
    "/candidates",
    "/compiles",
    "/host_compiler",
    "/parting/compared_with",
    "/passes",
    "/seconds",
    "/sizes",
    "/toolkits",
];

#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let text = text
        .replace(concat!(env!("CARGO_MANIFEST_DIR"), "/"), "")
        .replace(concat!("\"", env!("CARGO_PKG_VERSION"), "\""), "\"[version]\"");
    insta::with_settings!({
        filters => [&TOOLKIT_FILTERS[..], &HOST_FILTERS].concat(),
        snapshot_path => "../snapshots",
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, {
        insta::assert_snapshot!(name, text);
    });
}

/// Asserts the verdict of the finished reduction in `out`, and compares `REPORT.md` and
/// `report.json` with that verdict's snapshots.
#[track_caller]
pub fn assert_report(out: &Path, verdict: &str) {
    let mut report = read_json(out.join("report.json"));
    assert_eq!((&report["verdict"], &report["complete"]), (&verdict.into(), &true.into()));
    for pointer in VARYING_FIELDS {
        if let Some(field) = report.pointer_mut(pointer) {
            *field = "[varies]".into();
        }
    }
    for table in report["experiments"].as_array_mut().unwrap() {
        if table["title"] == "Toolkits" {
            table["rows"] = "[varies]".into();
        }
    }
    assert_snapshot(&format!("report-{verdict}.md"), &read(out.join("REPORT.md")));
    assert_snapshot(&format!("report-{verdict}.json"), &compact_json(&report));
}

/// Indented JSON in which an object that contains no other object or array takes one line.
pub fn compact_json(value: &Value) -> String {
    let flat_object = Regex::new(r#"\{\n(?: +"[^\n]*[^\n\[{]\n)+ *\}"#).unwrap();
    let join = |found: &regex::Captures| Vec::from_iter(found[0].lines().map(str::trim)).join(" ");
    flat_object.replace_all(&format!("{value:#}"), join).into_owned()
}
