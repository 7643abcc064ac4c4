//! Each check of the interpreter reports its error at the right lines, and accepts similar correct
//! code.
//!
//! A case is the source of a kernel `k(int* a, int* b)`, where `a[i]` is `i` and `b` is zeros. A
//! comment `//! KIND...` marks each line that a finding must name; no other finding is allowed.
//! A comment `// cooperative` makes the launch cooperative.

mod asynchrony;
mod bounds;
mod deadlocks;
mod features;
mod matrices;
mod placement;
mod races;
mod restrict;
mod synchronisation;
mod values;
mod volatile;

use crate::common;
use crate::common::execute::{Run, execute};
use std::collections::BTreeSet;

/// nvcc uses a different front end for each of these targets, and their PTX differs widely.
const ARCHITECTURES: [&str; 2] = ["sm_90", "sm_120"];

fn run(grid: u32, block: u32, source: &str, options: &[&str]) -> Run {
    let is_cooperative = source.contains("// cooperative");
    let launch = format!(
        r#"format = 2
           buffers.a = {{ type = "i32", len = 256, fill = "iota" }}
           buffers.b = {{ type = "i32", len = 256 }}
           [[launch]]
           kernel = "k"
           grid = {grid}
           block = {block}
           shared_bytes = 256
           cooperative = {is_cooperative}
           args = ["a", "b"]"#
    );
    let folder = common::folder_with(&[("case.cu", source), ("case.launch.toml", &launch)]);
    execute(&folder.path().join("case.cu"), &[&["--budget", "50000000"], options].concat())
}

/// Asserts that the checked run of each unoptimised build finds exactly what the `//!` comments
/// say.
/// Returns the last run.
#[track_caller]
fn check(grid: u32, block: u32, source: &str) -> Run {
    let [_, last] = ARCHITECTURES.map(|arch| check_on(arch, grid, block, source));
    last
}

/// Like `check`, for one target.
#[track_caller]
fn check_on(arch: &str, grid: u32, block: u32, source: &str) -> Run {
    let expectations =
        source.lines().zip(1..).filter_map(|(text, line)| Some((text.split_once("//!")?.1, line)));
    let expected: BTreeSet<_> = expectations
        .flat_map(|(kinds, line)| kinds.split_whitespace().map(move |kind| (kind, line)))
        .collect();
    // NVRTC is quicker, but lacks the host's headers and types.
    let compiler =
        (!source.contains("#include") && !source.contains("__int128")).then_some("--nvrtc");
    let options = ["--arch", arch, "--debug", "--checked"].into_iter().chain(compiler);
    let run = run(grid, block, source, &options.collect::<Vec<_>>());
    let found = run.findings.iter().flat_map(|finding| {
        assert!(!finding.sites.is_empty(), "{arch}: {finding:?}");
        finding.sites.iter().map(|site| (finding.kind.as_str(), site.line))
    });
    assert_eq!(found.collect::<BTreeSet<_>>(), expected, "{arch}: {run:#?}");
    assert!(!expected.is_empty() || run.outcome == "finished", "{arch}: {run:#?}");
    run
}

/// Like `check`, and also asserts that every build leaves `expected` at the start of `b`.
#[track_caller]
fn assert_computes(grid: u32, block: u32, source: &str, expected: &[i32]) {
    let optimised = ARCHITECTURES.map(|arch| run(grid, block, source, &["--arch", arch]));
    for run in optimised.iter().chain([&check(grid, block, source)]) {
        assert_eq!(integers(run)[..expected.len()], *expected);
    }
}

/// The final contents of the buffer `b`.
fn integers(run: &Run) -> Vec<i32> {
    run.buffer("b").as_chunks().0.iter().map(|bytes| i32::from_le_bytes(*bytes)).collect()
}

#[test]
fn the_source_bugs_of_the_corpus_are_found_at_the_right_lines() {
    let first_finding = |name: &str, flags: &[&str]| {
        let source = common::in_project(&format!("corpus/own_bugs/kernels/{name}.cu"));
        let options = ["--arch", "sm_120", "--debug", "--checked", "--"];
        let finding = execute(&source, &[&options, flags].concat()).findings.into_iter().next()?;
        Some((finding.kind, finding.sites.iter().map(|site| site.line).collect::<BTreeSet<_>>()))
    };
    for (name, kind, lines) in [
        ("halve_in_place", "global-race", &[6, 7][..]),
        ("last_block_early", "global-race", &[9, 19]),
        ("missing_barrier", "shared-race", &[5, 6]),
        ("stride_past_end", "out-of-bounds", &[5]),
    ] {
        assert_eq!(first_finding(name, &[]), Some((kind.into(), lines.iter().copied().collect())));
    }
    assert_eq!(first_finding("last_block_early", &["-DFIXED"]), None);
}
