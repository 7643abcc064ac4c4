//! Names the instruction at fault, from runs of the wrong build and of a right one for the same target.

use super::Cell;
use super::experiments::{Trial, is_for_ptxas};
use crate::emulator::interpreter::Probing;
use crate::emulator::sass::{self, MachineCode};
use crate::judge::diagnosis::{Culprit, Values};
use crate::judge::experiment::{Build, Built, Sighting, Stage};
use crate::ptx::launch::parting::{self, Parting, Place};
use crate::shrink::case::Case;
use crate::shrink::source;
use crate::toolchain::answer::{Inquiry, reached};
use crate::toolchain::lab::Compiler;
use crate::toolchain::toolkit::flags::LEAST_OF_PTXAS;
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
    (case, seen): (&Case, &Sighting),
    stage: Stage,
) -> Inquiry<Option<Culprit>> {
    let Some(place) = seen.difference.place(&case.setup) else { return Ok(None) };
    match stage {
        Stage::Ptx => {
            let bad = bad.interpreted();
            let beside = |right: Build| match trial.run(&right, case) {
                Ok(Cell::Right) => reached(in_ptx(trial, [&bad, &right], case, place.clone()))
                    .map(Option::flatten)
                    .transpose(),
                _ => crate::support::process::stop_if_interrupted().err().map(Err),
            };
            Ok(neighbours(&bad, case, stage).into_par_iter().find_map_first(beside).transpose()?)
        }
        Stage::Machine if bad.executor.is_native(bad.arch) => {
            let Ok(executor) = executor::simulator(bad.arch) else { return Ok(None) };
            let simulated = Build { executor, ..bad.clone() };
            // With no disassembler there is no simulation, which is no reason to lose a report.
            let found = in_machine_code(trial, &simulated, (case, seen), place).ok().flatten();
            crate::support::process::stop_if_interrupted()?;
            Ok(found)
        }
        _ => Ok(None),
    }
}

/// With the lines of the source, unless asking for those changes the result.
fn with_lines(trial: &Trial, build: &Build, case: &Case) -> Inquiry<Built> {
    let lined = build.with_flags(&[WITH_LINES]);
    let is_alike = trial.run(&lined, case)? == trial.run(build, case)?;
    if is_alike { &lined } else { build }.compile(trial.lab, Compiler::Nvcc, case)
}

fn in_ptx(
    trial: &Trial,
    [bad, right]: [&Build; 2],
    case: &Case,
    place: Place,
) -> Inquiry<Option<Culprit>> {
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
    if let Some(store) = parting::dropped_store(&ours, &theirs, place.clone()) {
        return Ok(Some(culprit(theirs.instruction(store), None)));
    }
    Ok(parting::parting(&ours, &theirs, place).map(|Parting { instruction, actual, expected }| {
        culprit(ours.instruction(instruction), Some(Values { actual, expected }))
    }))
}

/// The same PTX at `ptxas -O0` is what the wrong cubin is set beside.
fn in_machine_code(
    trial: &Trial,
    bad: &Build,
    (case, seen): (&Case, &Sighting),
    place: Place,
) -> Inquiry<Option<Culprit>> {
    let (lab, right) = (trial.lab, bad.with_flags(&[LEAST_OF_PTXAS]));
    right.announce(lab, Compiler::Nvcc, case)?;
    if trial.run(bad, case)? != Cell::Wrong(seen.difference.to_string())
        || trial.run(&right, case)? != Cell::Right
    {
        return Ok(None);
    }
    let built = right.compile(lab, Compiler::Nvcc, case)?;
    let cubins = [bad.cubin(lab, &seen.bad)?, right.cubin(lab, &built)?];
    let codes = [&bad.code(&seen.bad, &cubins[0]), &right.code(&built, &cubins[1])];
    let Some((Parting { instruction: index, actual, expected }, instruction)) =
        bad.executor.parting(codes, &built.plan, place)?
    else {
        return Ok(None);
    };
    let lined =
        bad.cubin(lab, &bad.with_flags(&[WITH_LINES]).compile(lab, Compiler::Nvcc, case)?)?;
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
