//! The names of the files in an output folder.

use crate::shrink::case::Case;

/// When a CUDA result is reduced further as PTX, these files of the PTX bundle are copied into the
/// CUDA bundle. Each pair is the name in the former and the name in the latter.
pub const SECOND_STAGE: [(&str, &str); 3] =
    [("repro.ptx", "repro.ptx"), ("repro.cpp", "repro.cpp"), ("run.sh", "run-ptx.sh")];
pub const ARCHIVE: &str = "bundle.tar.gz";
const FILES: [&str; 10] = [
    "repro.ptx",
    "repro.cpp",
    "run-ptx.sh",
    "report.json",
    "repro.cu",
    "run.sh",
    "REPORT.md",
    "report.html",
    "workaround.patch",
    ARCHIVE,
];
const FOLDERS: [&str; 3] = ["reduced", "code", "logs"];

/// The name of every file and folder that a run may write.
pub fn names() -> impl Iterator<Item = &'static str> {
    FILES.into_iter().chain(FOLDERS)
}

/// `repro.cu` or `repro.ptx`.
pub fn reproducer_name(case: &Case) -> String {
    format!("repro.{}", case.language.extension())
}
