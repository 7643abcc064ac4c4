//! Shares the time among a running program's launches, so that every kernel is checked once before any
//! is checked twice.
//!
//! The program cannot be asked what it will launch later. So further launches of a kernel get a part of
//! the time. After that they run unchecked, and are kept to be checked once the program has ended.

use crate::pipeline::launch_source::LiveLaunch;
use crate::ptx::names;
use indexmap::IndexSet;
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

/// Repeats get one part in this many of the time limit.
const PARTS: u32 = 4;
const MAX_NAMED_KERNELS: usize = 3;

#[derive(Default)]
pub struct Repeats {
    /// Each kernel that has been checked, with its source.
    checked: HashSet<(PathBuf, String)>,
    pub spent: Duration,
    pub deferred: Vec<LiveLaunch>,
    deferred_bytes: usize,
    unchecked_launches: usize,
    unchecked_kernels: IndexSet<String>,
}

pub enum Turn {
    First,
    Repeat,
    Later,
}

impl Repeats {
    pub fn admit(&mut self, launch: &LiveLaunch, time_limit: Duration) -> Turn {
        if self
            .checked
            .insert((launch.source.input.file.clone(), launch.pending.kernel.symbol.clone()))
        {
            return Turn::First;
        }
        if self.spent < time_limit / PARTS {
            return Turn::Repeat;
        }
        if self.deferred_bytes + launch.bytes() <= LiveLaunch::MAX_DEFERRED_BYTES {
            self.deferred_bytes += launch.bytes();
            self.deferred.push(launch.clone());
        } else {
            self.give_up(launch);
        }
        Turn::Later
    }

    pub fn give_up(&mut self, launch: &LiveLaunch) {
        self.unchecked_launches += 1;
        self.unchecked_kernels
            .insert(format!("`{}`", names::without_arguments(&launch.pending.name)));
    }

    pub fn gap(&self) -> Option<String> {
        let named = Vec::from_iter(self.unchecked_kernels.iter().take(MAX_NAMED_KERNELS).cloned())
            .join(", ");
        let more =
            if self.unchecked_kernels.len() > MAX_NAMED_KERNELS { " and others" } else { "" };
        (self.unchecked_launches > 0).then(|| {
            format!(
                "{} later launches of {named}{more}, though each kernel was checked at least once; raise --time-limit",
                self.unchecked_launches
            )
        })
    }
}
