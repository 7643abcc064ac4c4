//! Finds the source on which the compiler crashes, in a command's build.

use crate::judge::oracle::Reproduced;
use crate::launches::ledger::{BuildRecord, wrapper};
use crate::pipeline::launch_source::{input_for, through_the_overlay};
use crate::pipeline::{Task, prepare};
use crate::support::{cancel, files, janitor, progress};
use crate::toolchain::answer::{Answer, NotShown, does_not_show, unusable};
use crate::toolchain::toolkit;
use anyhow::{Context, Result};

/// Runs the command, and makes `task` a task about each source that failed to compile, until `ask`
/// finds the fault in one.
pub fn first_that_shows(
    task: &mut Task,
    ask: impl Fn(&mut Task) -> Answer<Reproduced>,
) -> Answer<Reproduced> {
    let (has_succeeded, failures) = failed_builds(task)?;
    let mut answer = match has_succeeded {
        true => does_not_show(
            "the command succeeds, and nvcc fails on no source. If its build was up to date, clean it first.",
        ),
        false => unusable("the command fails, but nvcc has failed on no source in it"),
    };
    let (options, config, tools) = (task.options.clone(), task.config.clone(), task.tools.clone());
    for record in failures {
        let input = input_for(&[record], &options)?;
        let config = config.about(prepare::traits_of(&input))?;
        *task = Task::of_source(input, config, &tools)?;
        answer = ask(task);
        if !matches!(answer, Err(NotShown::Absent(_))) {
            break;
        }
    }
    answer
}

/// Also returns whether the command succeeded.
fn failed_builds(task: &Task) -> Result<(bool, Vec<BuildRecord>)> {
    let settings = &task.config.settings;
    let (toolkit, folder) = (toolkit::find(settings.toolkit.as_deref())?, files::scratch()?);
    let (mut command, overlay) =
        through_the_overlay(&task.options.flags, &toolkit, settings.control)?;
    overlay.imitate_card(&mut command, settings.control)?;
    janitor::mark(command.env(wrapper::FAILURES_VARIABLE, folder.path()));
    if task.owns_stdout {
        command.stdout(std::io::stderr());
    }
    let status = progress::hidden_during(|| command.status());
    let status =
        status.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    cancel::check()?;
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        Ok(serde_json::from_slice(&std::fs::read(entry?.path())?)?)
    };
    let mut records: Vec<BuildRecord> =
        folder.path().read_dir()?.map(read).collect::<Result<_>>()?;
    records.sort_by(|a, b| a.source.cmp(&b.source));
    Ok((status.success(), records))
}
