//! A small batch with a case of each status.

use super::{folder_with, in_project, make_executable, read, read_json};
use serde_json::Value;
use std::path::Path;

const MANIFEST: &str = r#"
[defaults]
oracle = "bad-on-sm120"
toolkit = "13.2.51"
options = ["--run-on=cpu"]

[[case]]
file = "first.cu"
oracle = "script:needle.sh"

[[case]]
file = "it's <b>$(second).cu"
name = "second"
oracle = "script:needle.sh"

[[case]]
file = "race.cu"

[[case]]
file = "harmless.cu"

[[case]]
file = "broken.cu"

[[case]]
file = "first.cu"
name = "hanging"
oracle = "script:hang.sh"
time_limit = "2s"
"#;

/// An oracle script that accepts sources with `return 42`. While a file called `hold` is in its
/// folder, the script creates `held` and waits.
const ORACLE_SCRIPT: &str = r#"#!/bin/sh
here=$(dirname "$0")
while [ -e "$here/hold" ]; do touch "$here/held"; sleep 0.1; done
grep -q 'return 42' "$1" && c++ -x c++ -fsyntax-only -Werror=return-type "$1"
"#;

pub fn folder() -> tempfile::TempDir {
    let race = |extension| {
        read(in_project(&format!("corpus/own_bugs/kernels/missing_barrier.{extension}")))
    };
    let launch = "[buffers]\nout = { type = \"i32\", len = 1 }\n\
                  [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 1\nargs = [\"out\"]\n";
    let folder = folder_with(&[
        ("cases.toml", MANIFEST),
        ("first.cu", "int hay;\nint f() { return 42; }\n"),
        ("it's <b>$(second).cu", "int g() { return 42; }\nint straw, more;\n"),
        ("race.cu", &race("cu")),
        ("race.launch.toml", &race("launch.toml")),
        ("harmless.cu", "__global__ void k(int* out) { *out = 1; }"),
        ("harmless.launch.toml", launch),
        ("broken.cu", "__global__ void k(int* out) { *out = 1 }"),
        ("broken.launch.toml", launch),
        ("needle.sh", ORACLE_SCRIPT),
        ("hang.sh", "#!/bin/sh\nexec sleep 1000\n"),
    ]);
    ["needle.sh", "hang.sh"].iter().for_each(|name| make_executable(&folder.path().join(name)));
    folder
}

/// A batch's `summary.json`, with every time set to zero so that two runs compare equal.
pub fn summary(output: &Path) -> Value {
    let mut summary = read_json(output.join("summary.json"));
    summary["cases"].as_array_mut().unwrap().iter_mut().for_each(|row| row["seconds"] = 0.into());
    summary
}
