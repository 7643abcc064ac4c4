//! Tests builds against the right answer, and makes the report's tables of flags and architectures.

use super::{Cell, Row, Table};
use crate::emulator::sass;
use crate::judge::experiment::{Build, Comparison, Observation, Reference};
use crate::shrink::case::Case;
use crate::toolchain::answer::{Answer, NotShown, optional};
use crate::toolchain::executor::Component;
use crate::toolchain::toolkit::flags::PTXAS_UNOPTIMISED;
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;
use rayon::prelude::*;

pub const NO_GPU: &str = "they need a GPU";
/// A GPU repeats each run, so that an intermittent fault is not mistaken for a fixed one.
const GPU_RUNS: u32 = 20;

/// Turns an experiment that cannot be run into a cell that says why, so that triage continues.
pub fn or_not_run(experiment: Answer<Cell>) -> Result<Cell> {
    let why = match experiment {
        Ok(cell) => return Ok(cell),
        Err(NotShown::Error(error)) => return Err(error),
        Err(NotShown::Absent(absence)) => absence.why,
        Err(NotShown::SourceFault(fault)) => fault.to_string(),
        Err(NotShown::CannotTell(obstacle)) => {
            let first_error = obstacle.first_error();
            match first_error.and_then(|line| line.split_once("error").or(line.split_once("fatal")))
            {
                Some((_, why)) => format!("it does not build{}", why.trim_start()),
                None => obstacle.to_string(),
            }
        }
    };
    Ok(Cell::NotRun(why.lines().next().unwrap_or_default().to_owned()))
}

/// Compares builds of a case, or of cases that should mean the same, with its right answer.
pub struct BuildTester<'a> {
    pub tools: &'a Tools,
    pub reference: &'a Reference,
    pub budget: u64,
}

impl<'a> BuildTester<'a> {
    pub fn new(tools: &'a Tools, comparison: &Comparison, observation: &'a Observation) -> Self {
        Self {
            tools,
            reference: &observation.reference,
            budget: observation
                .checked
                .as_ref()
                .map_or(comparison.first_budget(), |checked| checked.budget()),
        }
    }

    pub fn run(&self, build: &Build, case: &Case) -> Result<Cell> {
        let attempt = || {
            let built = build.compile(self.tools, Compiler::Nvcc, case)?;
            let difference = Comparison::difference(
                self.tools,
                build,
                (case, &built),
                self.reference,
                (self.budget, GPU_RUNS),
            )?;
            Ok(difference.map_or(Cell::Right, |difference| Cell::Wrong(difference.to_string())))
        };
        or_not_run(attempt())
    }

    pub fn row(&self, what: impl Into<String>, build: &Build, case: &Case) -> Result<Row> {
        Ok(Row { what: what.into(), cell: self.run(build, case)?, note: build.describe() })
    }

    pub fn flags(&self, bad: &Build, case: &Case) -> Result<Table> {
        let row = |flag: &&str| {
            let build =
                bad.with_flags(&Vec::from_iter(Some(*flag).filter(|flag| !flag.is_empty())));
            let cell = if is_for_ptxas(flag) && !bad.executor.exercises(Component::Ptxas) {
                Cell::NotRun(NO_GPU.into())
            } else {
                self.run(&build, case)?
            };
            Ok(Row {
                what: if flag.is_empty() { "as given" } else { flag }.into(),
                cell,
                note: self.resources(&build, case)?,
            })
        };
        Ok(Table::new(
            "Flags",
            FLAGS
                .par_iter()
                .filter(|flag| case.language.is_affected_by(flag))
                .map(row)
                .collect::<Result<_>>()?,
        ))
    }

    fn resources(&self, build: &Build, case: &Case) -> Result<String> {
        let Some(built) = optional(build.compile(self.tools, Compiler::Nvcc, case))? else {
            return Ok(String::new());
        };
        let used = self.tools.registers_and_spills(
            &build.toolkit,
            &built.ptx,
            build.arch,
            &built.flags,
        )?;
        Ok(used.map_or(String::new(), |(registers, spills)| {
            format!("{registers} registers, {spills} bytes spilled")
        }))
    }

    pub fn architectures(&self, bad: &Build, case: &Case) -> Result<Table> {
        let mut builds: Vec<_> = bad
            .toolkit
            .architectures()?
            .into_iter()
            .map(|arch| {
                if arch.number == bad.arch.number {
                    bad.arch
                } else {
                    bad.arch.moved_to(arch.number)
                }
            })
            .map(|arch| Build { arch, ..bad.clone() })
            .collect();
        let others = bad.executor.as_gpu().into_iter().flat_map(|gpu| gpu.other_cards());
        builds.extend(others.map(|executor| Build { executor, ..bad.clone() }));
        let row = |build: &Build| {
            let what = build.arch.to_string();
            if build.executor.is_simulation() && !sass::simulates(build.arch.number) {
                return Ok(Row {
                    what,
                    cell: Cell::NotRun("the simulator lacks them".into()),
                    note: String::new(),
                });
            }
            self.row(what, build, case)
        };
        let rows = builds.par_iter().map(row);
        Ok(Table::ordered("Architectures", rows.collect::<Result<_>>()?))
    }
}

/// The flags to try, with the least invasive workaround first. The empty flag stands for the build as
/// given.
pub const FLAGS: [&str; 13] = [
    "",
    "-Xptxas=-O3",
    "-Xcicc=-O3",
    "-fmad=false",
    "-maxrregcount=255",
    "-Xptxas=-O2",
    "-Xcicc=-O2",
    "-Xptxas=-O1",
    "-Xcicc=-O1",
    "-maxrregcount=24",
    PTXAS_UNOPTIMISED,
    "-Xcicc=-O0",
    "-G",
];

pub fn is_for_ptxas(flag: &str) -> bool {
    flag.starts_with("-Xptxas") || flag.starts_with("-maxrregcount")
}
