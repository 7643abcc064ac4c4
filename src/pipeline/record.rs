//! Runs a program with no checks, and hands over each of its launches. The project's own tests use this.

use super::Task;
use super::launch_source::{
    LiveLaunch, Next, Omission, Program, Race, RunLimits, StoredLaunch, Visitor,
};
use super::prepare::with_prepared;
use crate::judge::experiment::BUDGET_WITHOUT_GPU;
use crate::launches::standin::Ended;
use crate::shrink::case::Setup;
use crate::toolchain::answer::{Answer, NotShown, fail};
use anyhow::{Context, Result};

/// Takes a launch's number and its setup.
type Save<'a> = &'a (dyn Fn(usize, &Setup) -> Result<()> + Sync);

struct Recorder<'a>(Save<'a>);

pub fn run(task: &mut Task, save: Save) -> Answer<Ended> {
    let input = task.input.as_mut().context("name a program")?;
    with_prepared(input, &task.tools, &task.config, |prepared| {
        let limits = RunLimits { budget: BUDGET_WITHOUT_GPU, time: None };
        let program = Program::open(prepared, limits).context("the source has no `main`")?;
        let (summary, ended) = program.run(&Recorder(save))?;
        match summary.omissions.iter().find(|it| matches!(it, Omission::NotCovered { .. })) {
            Some(gap) => fail!("{gap}"),
            None => Ok(ended),
        }
    })
}

impl Visitor for Recorder<'_> {
    fn stored(&self, _: StoredLaunch) -> Result<Next> {
        Ok(Next::Continue)
    }

    fn live(&self, launch: &LiveLaunch) -> Result<Next> {
        self.0(launch.pending.number, &launch.setup().map_err(NotShown::into_error)?)?;
        Ok(Next::Continue)
    }

    fn race(&self, _: Race) -> Result<Next> {
        Ok(Next::Continue)
    }
}
