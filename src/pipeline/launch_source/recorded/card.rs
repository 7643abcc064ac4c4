//! The launches of a command that runs on a card. It builds through the toolkit overlay.

use super::queue::Job;
use super::replay::Replay;
use crate::launches::card::{
    self, Consumer, Kernel, Novelty, Overlap, RecordedLaunch, Summary, Watcher,
};
use crate::pipeline::input;
use crate::pipeline::launch_source::command::through_the_overlay;
use crate::pipeline::launch_source::interface::{
    LaunchSource, RunLimits, SourceSummary, TimeLimit, Visitor,
};
use crate::pipeline::launch_source::omission::{self, Omission, Omission::UnseenLaunches};
use crate::pipeline::launch_source::sources::Sources;
use crate::pipeline::task::{Card, Task};
use crate::ptx::names;
use crate::support::cancel::{self, TICK};
use crate::support::progress::{self, phase};
use crate::support::{janitor, process_table};
use crate::toolchain::answer::Answer;
use anyhow::Result;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A larger allocation is more likely a pool than an array.
const MAX_WHOLE_BYTES: u64 = 256 << 20;
const REACH: u64 = 16 << 20;
const MAX_BYTES_PER_LAUNCH: u64 = 1 << 30;
/// Repeats may hold the command up for one part in this many of the time limit, and get as long again
/// once it has ended.
const PARTS: u32 = 60;
const TIME_FOR_REPEATS_WITHOUT_A_LIMIT: Duration = Duration::from_secs(30);
/// How long the command's other processes have to end, once it has.
const EXIT_TIME_LIMIT: Duration = Duration::from_secs(2);

pub struct CardCommand<'a> {
    pub task: &'a Task,
    pub card: &'a Card,
    pub limits: RunLimits<'a>,
}

struct Recorder<'a> {
    replay: &'a Replay<'a>,
    options: &'a input::Options,
    time: Option<&'a TimeLimit>,
}

enum Ended {
    /// With whether a process that uses the card has outlived it.
    ByItself(ExitStatus, bool),
    TimeLimit,
    Stopped,
}

impl LaunchSource for CardCommand<'_> {
    fn for_each_launch(&self, visitor: &dyn Visitor) -> Answer<SourceSummary> {
        let Self { task: task @ Task { options, config, tools, .. }, card, limits } = *self;
        let toolkit = &config.builds()?.bad.toolkit;
        phase("preparing the toolkit and the hooks");
        let (mut command, _) = through_the_overlay(&options.flags, toolkit, card.host.arch)?;
        let watcher = Watcher::install(tools, toolkit, &card.cupti, &mut command)?;
        janitor::mark(command.envs(card.host.environment.iter().cloned()));
        if task.owns_stdout {
            command.stdout(std::io::stderr());
        }
        let time_for_repeats =
            limits.time.map_or(TIME_FOR_REPEATS_WITHOUT_A_LIMIT, |it| it.length / PARTS);
        let recording = card::Options {
            max_whole_bytes: MAX_WHOLE_BYTES,
            reach: REACH,
            max_bytes_per_launch: MAX_BYTES_PER_LAUNCH,
            limit_name: "1 GiB",
            is_for_later: false,
            time_for_repeats,
        };
        let replay =
            Replay::new(Sources::new(options, config, tools)?, visitor, limits, time_for_repeats)?;
        let recorder = Recorder { replay: &replay, options, time: limits.time };
        phase("running the command");
        let wait = |child| recorder.supervise(child, &watcher);
        let run =
            || progress::hidden_during(|| watcher.run(&mut command, (&recorder, &recording), wait));
        let (ended, summary) = replay.during(run)?;
        let declined =
            summary.kernels.iter().map(|it| (it.kernel.name.clone(), it.declined)).collect();
        let omissions = omissions(ended, summary, options);
        Ok(replay.finish(omissions, declined))
    }
}

impl Recorder<'_> {
    /// Waits for the command, and then stops whatever is left of it.
    fn supervise(&self, mut child: Child, watcher: &Watcher) -> Result<Ended> {
        let mut exit = None;
        let ended = loop {
            if exit.is_none() {
                exit = child.try_wait()?.map(|status| (status, Instant::now()));
            }
            match exit {
                Some((status, _)) if !watcher.has_connections() => {
                    break Ended::ByItself(status, false);
                }
                Some((status, at)) if at.elapsed() > EXIT_TIME_LIMIT => {
                    break Ended::ByItself(status, true);
                }
                _ if self.time.is_some_and(TimeLimit::has_passed) => break Ended::TimeLimit,
                _ if cancel::is_cancelled() || self.replay.queue.is_stopped() => {
                    break Ended::Stopped;
                }
                _ => std::thread::sleep(TICK),
            }
        };
        child.kill()?;
        process_table::kill_all_with(Watcher::SOCKET_VARIABLE, watcher.socket());
        child.wait()?;
        Ok(ended)
    }
}

impl Consumer for Recorder<'_> {
    fn selects(&self, kernel: &Kernel) -> bool {
        self.options.selects(&kernel.name) && kernel.module.code.can_be_checked()
    }

    fn wants(&self, _: &Kernel, novelty: Novelty) -> bool {
        self.time.inspect(|limit| limit.begin());
        novelty != Novelty::Repeat || self.replay.queue.has_room_for_repeats()
    }

    fn take(&self, launch: Arc<RecordedLaunch>) -> Result<()> {
        self.replay.queue.push(Job::Launch(launch));
        Ok(())
    }

    fn take_overlap(&self, overlap: Overlap) {
        self.replay.queue.push(Job::Overlap(overlap));
    }
}

fn omissions(ended: Ended, summary: Summary, options: &input::Options) -> Vec<Omission> {
    let Summary { kernels, omissions, unwatchable, has_unchecked_overlap } = summary;
    let mut gaps = Vec::from_iter(
        unwatchable.iter().map(|why| format!("a process that CUPTI cannot watch: {why}")),
    );
    gaps.extend(omissions.into_keys());
    match ended {
        Ended::ByItself(status, is_outlived) => {
            gaps.extend((!status.success()).then(|| omission::failure("the command", status)));
            gaps.extend(is_outlived.then(|| omission::outlived("the command")));
        }
        Ended::TimeLimit => gaps.push(omission::time_limit("the command")),
        Ended::Stopped => {}
    }
    let launched = kernels.iter().filter(|it| it.launched > 0);
    let (matched, others): (Vec<_>, Vec<_>) =
        launched.partition(|it| options.selects(&it.kernel.name));
    let without_code =
        matched.iter().filter(|it| !it.is_selected).map(|it| (it.kernel.name.clone(), it.launched));
    gaps.extend(omission::without_code(&Vec::from_iter(without_code)));
    if matched.is_empty() && gaps.is_empty() {
        gaps.push(omission::no_launch_of_a_command(!others.is_empty()));
    }
    let not_matched = others
        .first()
        .map(|it| Omission::NotMatched(names::without_arguments(&it.kernel.name).into()));
    let notes =
        not_matched.into_iter().chain(has_unchecked_overlap.then_some(Omission::UncheckedOverlap));
    gaps.into_iter().map(UnseenLaunches).chain(notes).collect()
}
