//! Names the instruction at fault, from runs of the wrong build and of a right one for the same target.

use super::Cell;
use super::experiments::{Trial, is_for_ptxas};
use crate::emulator::interpreter::Probing;
use crate::emulator::sass::{self, MachineCode};
use crate::judge::diagnosis::{Culprit, Values};
use crate::judge::experiment::{Build, Built, Observation, Stage};
use crate::ptx::launch::divergence::{self, Divergence, Place};
use crate::shrink::case::Case;
use crate::shrink::source;
use crate::support::cancel;
use crate::toolchain::answer::{Answer, optional};
use crate::toolchain::toolkit::flags::LEAST_OF_PTXAS;
use crate::toolchain::tools::Compiler;
use crate::toolchain::{executor, toolkit};
use rayon::prelude::*;

const WITH_LINES: &str = "-lineinfo";
const MILDER: [&str; 7] =
    ["-Xptxas=-O2", "-Xptxas=-O1", LEAST_OF_PTXAS, "-Xcicc=-O2", "-Xcicc=-O1", "-Xcicc=-O0", "-G"];

/// The builds for the same target that may be right, those whose code is most like the wrong one's first.
pub fn neighbours(bad: &Build, case: &Case, stage: Stage) -> Vec<Build> {
    let own = toolkit::releases::numbers(&bad.toolkit.version);
    let mut others =
        Vec::from_iter(toolkit::installed().filter(|it| it.version != bad.toolkit.version));
    // The release that mended it has changed the least.
    others.sort_by_cached_key(|it| {
        let release = toolkit::releases::numbers(&it.version);
        let is_older = release < own;
        (
            is_older,
            release.iter().map(|&part| if is_older { !part } else { part }).collect::<Vec<_>>(),
        )
    });
    let others = others.into_iter().map(|toolkit| Build { toolkit, ..bad.clone() });
    let bears = |flag: &&str| match is_for_ptxas(flag) {
        true => stage != Stage::Ptx,
        false => case.language.has_front_end(),
    };
    let (of_ptxas, of_cicc): (Vec<_>, Vec<_>) =
        MILDER.into_iter().filter(bears).partition(|it| is_for_ptxas(it));
    let with = |flag| bad.with_flags(&[flag]);
    of_ptxas.into_iter().map(with).chain(others).chain(of_cicc.into_iter().map(with)).collect()
}

/// `None` unless a run bears it out.
pub fn of(
    trial: &Trial,
    bad: &Build,
    (case, seen): (&Case, &Observation),
    stage: Stage,
) -> Answer<Option<Culprit>> {
    let Some(place) = seen.difference.place(&case.setup) else { return Ok(None) };
    match stage {
        Stage::Ptx => {
            let bad = bad.interpreted();
            let beside = |right: Build| match trial.run(&right, case) {
                Ok(Cell::Right) => optional(in_ptx(trial, [&bad, &right], case, place.clone()))
                    .map(Option::flatten)
                    .transpose(),
                _ => cancel::check().err().map(Err),
            };
            Ok(neighbours(&bad, case, stage).into_par_iter().find_map_first(beside).transpose()?)
        }
        Stage::Machine if bad.executor.is_native(bad.arch) => {
            let Ok(executor) = executor::simulator(bad.arch) else { return Ok(None) };
            let simulated = Build { executor, ..bad.clone() };
            // With no disassembler there is no simulation, which is no reason to lose a report.
            let found = in_machine_code(trial, &simulated, (case, seen), place).ok().flatten();
            cancel::check()?;
            Ok(found)
        }
        _ => Ok(None),
    }
}

/// With the lines of the source, unless asking for those changes the result.
fn with_lines(trial: &Trial, build: &Build, case: &Case) -> Answer<Built> {
    let lined = build.with_flags(&[WITH_LINES]);
    let is_alike = trial.run(&lined, case)? == trial.run(build, case)?;
    if is_alike { &lined } else { build }.compile(trial.tools, Compiler::Nvcc, case)
}

fn in_ptx(
    trial: &Trial,
    [bad, right]: [&Build; 2],
    case: &Case,
    place: Place,
) -> Answer<Option<Culprit>> {
    let (ours, theirs) =
        rayon::join(|| with_lines(trial, bad, case), || with_lines(trial, right, case));
    let built = [ours?, theirs?];
    let [Some(ours), Some(theirs)] =
        built.each_ref().map(|it| Probing::new(&it.ptx, &it.plan, case.source.files()))
    else {
        return Ok(None);
    };
    let culprit = |(instruction, line), values| Culprit {
        code: "ptx",
        instruction,
        line,
        compared_with: right.title(),
        values,
    };
    if let Some(store) = divergence::dropped_store(&ours, &theirs, place.clone()) {
        return Ok(Some(culprit(theirs.instruction(store), None)));
    }
    Ok(divergence::first_divergence(&ours, &theirs, place).map(
        |Divergence { instruction, actual, expected }| {
            culprit(ours.instruction(instruction), Some(Values { actual, expected }))
        },
    ))
}

/// The same PTX at `ptxas -O0` is what the wrong cubin is set beside.
fn in_machine_code(
    trial: &Trial,
    bad: &Build,
    (case, seen): (&Case, &Observation),
    place: Place,
) -> Answer<Option<Culprit>> {
    let (tools, right) = (trial.tools, bad.with_flags(&[LEAST_OF_PTXAS]));
    right.announce(tools, Compiler::Nvcc, case)?;
    if trial.run(bad, case)? != Cell::Wrong(seen.difference.to_string())
        || trial.run(&right, case)? != Cell::Right
    {
        return Ok(None);
    }
    let built = right.compile(tools, Compiler::Nvcc, case)?;
    let cubins = [bad.cubin(tools, &seen.bad)?, right.cubin(tools, &built)?];
    let codes = [&bad.code(&seen.bad, &cubins[0]), &right.code(&built, &cubins[1])];
    let Some(simulator) = bad.executor.as_simulator() else { return Ok(None) };
    let Some((Divergence { instruction: index, actual, expected }, instruction)) =
        simulator.first_divergence(codes, &built.plan, place)?
    else {
        return Ok(None);
    };
    let lined =
        bad.cubin(tools, &bad.with_flags(&[WITH_LINES]).compile(tools, Compiler::Nvcc, case)?)?;
    let is_same_code =
        case.language.has_front_end() && MachineCode::of(&lined) == MachineCode::of(&cubins[0]);
    let printed = if is_same_code { bad.toolkit.disassemble(&lined)? } else { None };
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
