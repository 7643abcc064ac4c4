//! The backstop against undefined behaviour that no check knows. Optimisers mostly agree on what they
//! make of that, whereas a compiler's own fault is in few of its builds.

use crate::judge::experiment::{Build, Comparison, Observation};
use crate::judge::triage::experiments::Trial;
use crate::judge::triage::{Cell, host};
use crate::shrink::case::Case;
use crate::support::cancel;
use crate::toolchain::answer::Answer;
use crate::toolchain::toolkit::{self, flags};

/// Both of nvcc's optimisers, each with and without the newer instructions.
const ARCHITECTURES: [u32; 4] = [90, 120, 80, 100];

/// The title of an optimised build that gives the right answer. The cheapest are tried first.
pub fn right_build(
    trial: &Trial,
    comparison: &Comparison,
    (case, seen): (&Case, &Observation),
) -> Answer<Option<String>> {
    let bad = &comparison.bad;
    let is_optimised = |build: &&Build| {
        let lowers_it = |flag: &String| flag.starts_with("-Xcicc") || flag.starts_with("-Ofc");
        !flags::is_debug(&build.all_flags(case)) && !build.flags.iter().any(lowers_it)
    };
    let given = comparison.control.iter().chain([&comparison.good]).filter(is_optimised).cloned();
    let numbers = ARCHITECTURES.into_iter().filter(|&number| number != bad.arch.number);
    let moved = numbers.map(|number| Build { arch: bad.arch.moved_to(number), ..bad.clone() });
    let others = toolkit::installed().filter(|it| it.version != bad.toolkit.version);
    let others = others.map(|toolkit| Build { toolkit, ..bad.clone() });
    for build in given.chain(moved).chain(others) {
        // Trouble with a toolkit that the user did not ask for must not cost them the report.
        if matches!(trial.run(&build.interpreted(), case), Ok(Cell::Right)) {
            return Ok(Some(build.title()));
        }
        cancel::check()?;
    }
    let on_the_host = host::opinion_at("-O2", trial.tools, bad, (case, seen))?;
    Ok(on_the_host.filter(|row| row.cell == Cell::Right).map(|row| row.what))
}
