//! Tables of experiments, and the builds that fill them.

use crate::case::Case;
use crate::lab::{Compiler, Executor, Lab, NoAnswer};
use crate::oracle::compare::Reference;
use crate::oracle::side::Side;
use crate::oracle::sides::{Sides, Sighting};
use crate::toolkit::flags;
use crate::{cache, exit::Stop};
use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

/// So that a fault that comes and goes is not taken for cured.
const GPU_RUNS: u32 = 20;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "result", content = "detail", rename_all = "kebab-case")]
pub enum Cell {
    Right,
    Wrong(String),
    NotRun(String),
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub what: String,
    #[serde(flatten)]
    pub cell: Cell,
    /// What ran it, or what it cost.
    pub note: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Table {
    pub title: &'static str,
    pub rows: Vec<Row>,
}

impl Cell {
    /// An experiment that cannot be run says why, and does not end the triage.
    pub fn or_not_run(result: Result<Cell>) -> Result<Cell> {
        match result {
            Err(error)
                if error.is::<NoAnswer>()
                    || matches!(error.downcast_ref(), Some(Stop::Unbuilt(_) | Stop::Unfit(_))) =>
            {
                let text = error.to_string();
                let complaint = text
                    .lines()
                    .skip(1)
                    .find_map(|line| line.split_once("error").or(line.split_once("fatal")));
                Ok(Cell::NotRun(
                    complaint.map_or(text.lines().next().unwrap_or("").to_owned(), |(_, why)| {
                        format!("it does not build{}", why.trim_start())
                    }),
                ))
            }
            other => other,
        }
    }
}

/// Runs builds of one case, or of cases that should mean the same, against its right answer.
pub struct Trial<'a> {
    pub lab: &'a Lab,
    pub reference: &'a Reference,
    budget: u64,
}

impl<'a> Trial<'a> {
    pub fn new(lab: &'a Lab, sides: &Sides, seen: &'a Sighting) -> Self {
        Self {
            lab,
            reference: &seen.reference,
            budget: seen.exam.as_ref().map_or(sides.first_budget(), |exam| exam.budget()),
        }
    }

    pub fn run(&self, side: &Side, case: &Case) -> Result<Cell> {
        let attempt = || {
            let built = side.build(self.lab, Compiler::Nvcc, case)?;
            let difference = Sides::difference(
                self.lab,
                side,
                (case, &built),
                self.reference,
                (self.budget, GPU_RUNS),
            )?;
            Ok(difference.map_or(Cell::Right, |difference| Cell::Wrong(difference.to_string())))
        };
        Cell::or_not_run(attempt())
    }

    pub fn row(&self, what: impl Into<String>, side: &Side, case: &Case) -> Result<Row> {
        Ok(Row { what: what.into(), cell: self.run(side, case)?, note: side.describe() })
    }

    pub fn flags(&self, bad: &Side, case: &Case) -> Result<Table> {
        let row = |flag: &&str| {
            let side = bad.with_flags(&Vec::from_iter(Some(*flag).filter(|flag| !flag.is_empty())));
            let cell = if is_for_ptxas(flag) && bad.executor.card().is_none() {
                Cell::NotRun("this flag is for ptxas, and there is no GPU".into())
            } else {
                self.run(&side, case)?
            };
            Ok(Row {
                what: if flag.is_empty() { "as given" } else { flag }.into(),
                cell,
                note: self.resources(&side, case)?,
            })
        };
        Ok(Table { title: "Flags", rows: FLAGS.par_iter().map(row).collect::<Result<_>>()? })
    }

    fn resources(&self, side: &Side, case: &Case) -> Result<String> {
        let Some(built) = crate::oracle::answered(side.build(self.lab, Compiler::Nvcc, case))?
        else {
            return Ok(String::new());
        };
        let question = cache::key(&(
            "resources",
            &side.toolkit,
            &built.ptx.text,
            flags::for_ptxas(&built.flags),
        ));
        let used = self.lab.cache.get_or(question, || {
            side.toolkit.registers_and_spills(&built.ptx.text, side.arch, &built.flags)
        })?;
        Ok(used.map_or(String::new(), |(registers, spills)| {
            format!("{registers} registers, {spills} bytes spilled")
        }))
    }

    pub fn architectures(&self, bad: &Side, case: &Case) -> Result<Table> {
        let mut sides: Vec<_> = bad
            .toolkit
            .architectures()?
            .into_iter()
            .map(|arch| Side { arch, ..bad.clone() })
            .collect();
        let cards =
            bad.executor.card().map_or(Vec::new(), |_| crate::lab::cards().unwrap_or_default());
        let others =
            cards.into_iter().map(Executor::Gpu).filter(|executor| *executor != bad.executor);
        sides.extend(others.map(|executor| Side { executor, ..bad.clone() }));
        let rows = sides.par_iter().map(|side| self.row(side.arch.to_string(), side, case));
        Ok(Table { title: "Architectures", rows: rows.collect::<Result<_>>()? })
    }
}

/// In the order in which they are worth trying as a workaround, the mildest first.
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
    "-Xptxas=-O0",
    "-Xcicc=-O0",
    "-G",
];

pub fn is_for_ptxas(flag: &str) -> bool {
    flag.starts_with("-Xptxas") || flag.starts_with("-maxrregcount")
}
