//! `reduce sanitize`: every launch gets the checks, and all findings are kept.

mod launch;
mod repeats;
mod results;
mod sanitizer;

pub use results::SanitizeResults;
pub use sanitizer::Listener;

use super::Task;
use super::draft::UneditedDraft;
use super::launch_source::{self, TimeLimit};
use super::prepare::with_prepared;
use crate::support::cancel;
use crate::support::sync::{into_inner, lock};
use anyhow::Result;
use sanitizer::{Sanitizer, State};
use std::sync::Mutex;

/// Whatever ends the run early is a gap in the results. If `time_limit` has not begun, it does so at
/// the first launch.
pub fn run(task: &mut Task, time_limit: &TimeLimit, listener: Listener) -> Result<SanitizeResults> {
    task.tools.deadline = time_limit.deadline();
    let (validator, results) = (&task.config.builds()?.validator.clone(), Mutex::default());
    let (ended, cancelled) = cancel::stage(time_limit.cancel_at(), || {
        let results = &results;
        let Some(input) = &mut task.input else {
            let sanitizer = Sanitizer {
                input: None,
                validator,
                time_limit,
                listener,
                results,
                state: State::default(),
            };
            return sanitizer.run(&*launch_source::open_task(task, sanitizer.limits()));
        };
        lock(results).notes.extend(UneditedDraft::of(input).map(|draft| draft.note()));
        with_prepared(input, &task.tools, &task.config, |prepared| {
            let sanitizer = Sanitizer {
                input: Some(prepared),
                validator,
                time_limit,
                listener,
                results,
                state: State::default(),
            };
            let source = launch_source::open(prepared, sanitizer.limits())?;
            sanitizer.run(&*source)
        })
    })?;
    let mut results = into_inner(results);
    results.gaps.extend(ended.err().map(|failure| {
        match cancelled {
            Some(_) => {
                "the time limit passed in a build or in the program's own code; raise --time-limit"
                    .into()
            }
            None => failure.to_string(),
        }
    }));
    Ok(results)
}
