//! A last check against undefined behaviour that the validator misses: some optimised build must be
//! right. Optimisers mostly agree on what they do with undefined behaviour, whereas a compiler bug
//! affects few builds.

use crate::judge::experiment::{Build, Comparison, Observation, Stage};
use crate::judge::triage::tester::BuildTester;
use crate::judge::triage::{Cell, host};
use crate::shrink::case::Case;
use crate::support::cancel;
use crate::toolchain::answer::Answer;
use crate::toolchain::toolkit::{self, flags};

/// These cover both of nvcc's optimisers, each with and without the newer instructions.
const ARCHITECTURES: [u32; 4] = [90, 120, 80, 100];

/// Whether this check applies, which is when the C++ front end would be blamed.
pub fn needs_right_build(case: &Case, stage: Stage) -> bool {
    stage == Stage::Ptx && case.as_cpp().is_some()
}

/// The title of an optimised build that gives the right answer. The cheapest are tried first.
pub fn right_build(
    tester: &BuildTester,
    comparison: &Comparison,
    (case, observation): (&Case, &Observation),
) -> Answer<Option<String>> {
    let bad = &comparison.bad;
    let is_optimised = |build: &&Build| {
        let lowers_optimisation =
            |flag: &String| flag.starts_with("-Xcicc") || flag.starts_with("-Ofc");
        !flags::is_debug(&build.all_flags(case)) && !build.flags.iter().any(lowers_optimisation)
    };
    let given = comparison.control.iter().chain([&comparison.good]).filter(is_optimised).cloned();
    let numbers = ARCHITECTURES.into_iter().filter(|&number| number != bad.arch.number);
    let moved = numbers.map(|number| Build { arch: bad.arch.moved_to(number), ..bad.clone() });
    let others = toolkit::installed().filter(|it| it.version != bad.toolkit.version);
    let others = others.map(|toolkit| Build { toolkit, ..bad.clone() });
    for build in given.chain(moved).chain(others) {
        // An error in a toolkit that the user did not ask for must not cost them the report.
        if matches!(tester.run(&build.interpreted(), case), Ok(Cell::Right)) {
            return Ok(Some(build.title()));
        }
        cancel::check()?;
    }
    let on_the_host = host::test_at("-O2", tester.tools, bad, (case, observation))?;
    Ok(on_the_host.filter(|row| row.cell == Cell::Right).map(|row| row.what))
}
