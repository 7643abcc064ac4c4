//! Finds the first wrong instruction, by comparing runs of the wrong build and of a right one for the
//! same target.

use super::Cell;
use super::tester::{BuildTester, is_for_ptxas};
use crate::emulator::interpreter::Probing;
use crate::emulator::sass::{self, MachineCode};
use crate::judge::diagnosis::{Culprit, Values};
use crate::judge::experiment::{Build, Built, Observation, Stage};
use crate::ptx::launch::divergence::{self, Divergence, Place};
use crate::shrink::case::Case;
use crate::shrink::source;
use crate::support::cancel;
use crate::toolchain::answer::{Answer, optional};
use crate::toolchain::toolkit::flags::PTXAS_UNOPTIMISED;
use crate::toolchain::tools::Compiler;
use crate::toolchain::{executor, toolkit};
use rayon::prelude::*;

const LINE_INFO: &str = "-lineinfo";
const LESS_OPTIMISING: [&str; 7] = [
    "-Xptxas=-O2",
    "-Xptxas=-O1",
    PTXAS_UNOPTIMISED,
    "-Xcicc=-O2",
    "-Xcicc=-O1",
    "-Xcicc=-O0",
    "-G",
];

/// The builds for the same target that may be right. Those whose code is most like the bad build's come
/// first.
pub fn similar_builds(bad: &Build, case: &Case, stage: Stage) -> Vec<Build> {
    let own = toolkit::releases::numbers(&bad.toolkit.version);
    let mut others =
        Vec::from_iter(toolkit::installed().filter(|it| it.version != bad.toolkit.version));
    // The nearest newer release is likeliest to have the fix and few other changes.
    others.sort_by_cached_key(|it| {
        let release = toolkit::releases::numbers(&it.version);
        let is_older = release < own;
        (
            is_older,
            release.iter().map(|&part| if is_older { !part } else { part }).collect::<Vec<_>>(),
        )
    });
    let others = others.into_iter().map(|toolkit| Build { toolkit, ..bad.clone() });
    let is_relevant = |flag: &&str| match is_for_ptxas(flag) {
        true => stage != Stage::Ptx,
        false => case.language.is_affected_by(flag),
    };
    let (of_ptxas, of_cicc): (Vec<_>, Vec<_>) =
        LESS_OPTIMISING.into_iter().filter(is_relevant).partition(|it| is_for_ptxas(it));
    let with = |flag| bad.with_flags(&[flag]);
    of_ptxas.into_iter().map(with).chain(others).chain(of_cicc.into_iter().map(with)).collect()
}

/// Returns `None` unless a run confirms the instruction.
pub fn of(
    tester: &BuildTester,
    bad: &Build,
    (case, observation): (&Case, &Observation),
    stage: Stage,
) -> Answer<Option<Culprit>> {
    let Some(output) = observation.difference.place(&case.setup) else { return Ok(None) };
    match stage {
        Stage::Ptx => {
            let bad = bad.interpreted();
            let compare_with = |right: Build| match tester.run(&right, case) {
                Ok(Cell::Right) => optional(in_ptx(tester, [&bad, &right], case, output.clone()))
                    .map(Option::flatten)
                    .transpose(),
                _ => cancel::check().err().map(Err),
            };
            Ok(similar_builds(&bad, case, stage)
                .into_par_iter()
                .find_map_first(compare_with)
                .transpose()?)
        }
        Stage::Machine if bad.executor.is_native(bad.arch) => {
            let Ok(executor) = executor::simulator(bad.arch) else { return Ok(None) };
            let simulated = Build { executor, ..bad.clone() };
            // With no disassembler there is no simulation, which is no reason to lose a report.
            let found =
                in_machine_code(tester, &simulated, (case, observation), output).ok().flatten();
            cancel::check()?;
            Ok(found)
        }
        _ => Ok(None),
    }
}

/// Compiles with source line information, unless that changes the result.
fn with_line_info(tester: &BuildTester, build: &Build, case: &Case) -> Answer<Built> {
    let with_info = build.with_flags(&[LINE_INFO]);
    let is_alike = tester.run(&with_info, case)? == tester.run(build, case)?;
    if is_alike { &with_info } else { build }.compile(tester.tools, Compiler::Nvcc, case)
}

fn in_ptx(
    tester: &BuildTester,
    [bad, right]: [&Build; 2],
    case: &Case,
    output: Place,
) -> Answer<Option<Culprit>> {
    let (wrong_run, right_run) =
        rayon::join(|| with_line_info(tester, bad, case), || with_line_info(tester, right, case));
    let built = [wrong_run?, right_run?];
    let [Some(wrong_run), Some(right_run)] =
        built.each_ref().map(|it| Probing::new(&it.ptx, &it.plan, case.files()))
    else {
        return Ok(None);
    };
    let wrong_instruction = |(instruction, line), values| Culprit {
        code: "ptx",
        instruction,
        line,
        compared_with: right.title(),
        values,
    };
    if let Some(store) = divergence::dropped_store(&wrong_run, &right_run, output.clone()) {
        return Ok(Some(wrong_instruction(right_run.instruction(store), None)));
    }
    Ok(divergence::first_divergence(&wrong_run, &right_run, output).map(
        |Divergence { instruction, actual, expected }| {
            wrong_instruction(wrong_run.instruction(instruction), Some(Values { actual, expected }))
        },
    ))
}

/// Compares the wrong cubin with the same PTX assembled at `ptxas -O0`.
fn in_machine_code(
    tester: &BuildTester,
    bad: &Build,
    (case, observation): (&Case, &Observation),
    output: Place,
) -> Answer<Option<Culprit>> {
    let (tools, right) = (tester.tools, bad.with_flags(&[PTXAS_UNOPTIMISED]));
    right.prefetch(tools, Compiler::Nvcc, case)?;
    if tester.run(bad, case)? != Cell::Wrong(observation.difference.to_string())
        || tester.run(&right, case)? != Cell::Right
    {
        return Ok(None);
    }
    let built = right.compile(tools, Compiler::Nvcc, case)?;
    let cubins = [bad.cubin(tools, &observation.bad)?, right.cubin(tools, &built)?];
    let codes = [&bad.code(&observation.bad, &cubins[0]), &right.code(&built, &cubins[1])];
    let Some(simulator) = bad.executor.as_simulator() else { return Ok(None) };
    let Some((Divergence { instruction: index, actual, expected }, instruction)) =
        simulator.first_divergence(codes, &built.plan, output)?
    else {
        return Ok(None);
    };
    let with_info =
        bad.cubin(tools, &bad.with_flags(&[LINE_INFO]).compile(tools, Compiler::Nvcc, case)?)?;
    let is_same_code =
        case.as_cpp().is_some() && MachineCode::of(&with_info) == MachineCode::of(&cubins[0]);
    let printed = if is_same_code { bad.toolkit.disassemble(&with_info)? } else { None };
    let line = printed
        .and_then(|it| sass::source_line(&it, (index, &instruction), &source::label(&case.name)));
    Ok(Some(Culprit {
        code: "sass",
        instruction,
        line,
        compared_with: right.title(),
        values: Some(Values { actual, expected }),
    }))
}
