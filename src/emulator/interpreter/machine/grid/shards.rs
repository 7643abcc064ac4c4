//! Runs the blocks of a long launch on all cores.
//!
//! The blocks are split into shards. Each shard runs on its own machine, over the memory as it was
//! before any shard, and the shards are merged in order. If none used a byte that another wrote, the
//! result equals that of running them in turn. Otherwise all are discarded and one machine runs them
//! in turn. The split never depends on the number of cores, so no result does.

use crate::emulator::interpreter::check::{CheckerResults, History};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::state::{
    ExecResult, Grid, Machine, Page, Region, Shard, Word,
};
use crate::emulator::semantics::paged::Paged;
use crate::ptx::launch::Outcome;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

/// A share that takes so many times longer than the first blocks did may be waiting for another.
const MAX_SLOWDOWN: u64 = 256;

/// How many clusters, spread over the grid, are tried before a launch is judged too long.
const SAMPLES: u32 = 7;

/// What a share hands in.
struct ShardResult<W> {
    ended: ExecResult<u32>,
    refused_write: Option<usize>,
    steps: u64,
    printed: String,
    volatile_reads: u64,
    has_signalled: bool,
    results: CheckerResults,
    /// For each global: its alignment, and the pages that were touched, unless it is only read.
    globals: Vec<(u8, Paged<Page<W>>)>,
}

enum ShardingOutcome {
    Done(ExecResult<()>),
    /// A global that was taken for only read is written after all.
    Writes(usize),
    Dependent,
}

impl<'p, W: Word> Machine<'p, W> {
    /// Ends a checked run at once if the clusters that are left would plainly take it past its budget.
    /// `pace` is the steps of one so far.
    pub fn check_estimated_cost(
        &mut self,
        grid: Grid<'p>,
        turns: Range<u32>,
        steps_per_cluster: u64,
    ) -> ExecResult<()> {
        let (left, count) = (self.budget.saturating_sub(self.steps), turns.len() as u64);
        let is_too_long =
            |steps_per_cluster: u64| steps_per_cluster.saturating_mul(count) / 2 > left;
        if !W::CHECKED || count <= SAMPLES.into() || !is_too_long(steps_per_cluster) {
            return Ok(());
        }
        let writable = Vec::from_iter(self.globals.iter().map(|it| it.is_writable));
        let steps = self.with_pages_shared(|machine| {
            let (run, spacing) = (
                machine.shard_runner(grid, &writable, 4 * steps_per_cluster),
                (turns.len() as u32 - 1) / (SAMPLES - 1),
            );
            let samples = (0..SAMPLES).map(|sample| turns.start + sample * spacing);
            samples.map(|turn| run(turn..turn + 1).steps).sum::<u64>()
        });
        let steps_per_cluster = steps / u64::from(SAMPLES);
        if !is_too_long(steps_per_cluster) {
            return Ok(());
        }
        self.reached.estimated_steps =
            Some(self.steps.saturating_add(steps_per_cluster.saturating_mul(count)));
        Err(Box::new(Outcome::TimedOut))
    }

    /// False if the clusters must run in turn. Nothing has then changed.
    pub fn run_in_shards(
        &mut self,
        grid: Grid<'p>,
        turns: Range<u32>,
        steps_per_cluster: u64,
    ) -> ExecResult<bool> {
        let has_heap = self.globals.len() > self.program.globals.len();
        if has_heap || self.checker.watches_all() || turns.len() < 2 {
            return Ok(false);
        }
        // What has so far been only read most likely stays so, and then needs no history.
        let needs_history = |region: &Region<W>| {
            let mut usage = region.contents.pages.iter().map(|(_, page)| page.usage);
            let is_read = usage.clone().any(|it| it.read != [0; 4]);
            region.is_writable && (!is_read || usage.any(|it| it.written != [0; 4]))
        };
        let mut writable = Vec::from_iter(self.globals.iter().map(needs_history));
        loop {
            match self.try_shards(grid, turns.clone(), steps_per_cluster, &writable) {
                ShardingOutcome::Done(ended) => {
                    for (region, is_writable) in self.globals.iter_mut().zip(writable) {
                        region.contents.has_unrecorded_reads |= !is_writable;
                    }
                    return ended.map(|()| true);
                }
                ShardingOutcome::Writes(global) => writable[global] = true,
                ShardingOutcome::Dependent => return Ok(false),
            }
        }
    }

    /// While `work` runs, other machines can read the globals' pages.
    fn with_pages_shared<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        for Region { contents, .. } in &mut self.globals {
            contents.parent_pages = Some(Arc::new(std::mem::take(&mut contents.pages)));
        }
        let result = work(self);
        for Region { contents, .. } in &mut self.globals {
            contents.pages =
                contents.parent_pages.take().and_then(Arc::into_inner).unwrap_or_default();
        }
        result
    }

    /// What runs a share, on any thread.
    fn shard_runner(
        &self,
        grid: Grid<'p>,
        writable: &[bool],
        budget: u64,
    ) -> impl Fn(Range<u32>) -> ShardResult<W> + Sync + use<'p, W> {
        let Self {
            program, plan, schedule, deadline, abort_flag, fast_paths, rounds_coarsely, ..
        } = *self;
        let share_region = |(region, &is_writable): (&Region<W>, &bool)| {
            (region.size, is_writable, region.align, region.contents.shared_copy())
        };
        let (shared_regions, tag_tables) = (
            Vec::from_iter(self.globals.iter().zip(writable).map(share_region)),
            self.checker.tag_tables(),
        );
        let watched = self.checker.watched_pages.clone();
        move |turns| {
            let (shard, new) =
                (Some(Shard::default()), Machine::new(program, plan, schedule, budget));
            let mut machine =
                Self { shard, deadline, abort_flag, fast_paths, rounds_coarsely, ..new };
            machine.globals.extend(shared_regions.iter().map(
                |&(size, is_writable, align, ref contents)| Region {
                    size,
                    is_writable,
                    align,
                    history: History::default(),
                    contents: contents.shared_copy(),
                },
            ));
            machine.checker.inherit(tag_tables.clone());
            machine.checker.watched_pages.clone_from(&watched);
            machine.checker.begin_launch(grid.launch.grid, grid.launch.block, grid.cluster);
            let ended = machine.run_clusters(grid, turns.clone(), u64::MAX).map(|_| turns.end);
            machine.checker.end_launch();
            let Self { steps, printed, volatile_reads, has_signalled, .. } = machine;
            let touched = |region: Region<W>| {
                (
                    region.align,
                    if region.is_writable { region.contents.pages } else { Paged::default() },
                )
            };
            ShardResult {
                ended,
                refused_write: machine.shard.and_then(|shard| shard.refused_write),
                steps,
                printed,
                volatile_reads,
                has_signalled,
                results: machine.checker.into_results(),
                globals: machine.globals.into_iter().map(touched).collect(),
            }
        }
    }

    fn try_shards(
        &mut self,
        grid: Grid<'p>,
        turns: Range<u32>,
        steps_per_cluster: u64,
        writable: &[bool],
    ) -> ShardingOutcome {
        let shard_size = (self.fast_paths.steps_per_shard / steps_per_cluster.max(1))
            .clamp(1, turns.len() as u64) as u32;
        let budget =
            (MAX_SLOWDOWN * steps_per_cluster).saturating_mul(shard_size.into()).min(self.budget);
        let mut changed = Vec::from_iter(self.globals.iter().map(|_| Paged::default()));
        let (mut accepted, mut steps) = (Vec::new(), self.steps);
        let sharding = self.with_pages_shared(|machine| {
            let run = machine.shard_runner(grid, writable, budget);
            let shard = |number: u32| {
                run(turns.start + number * shard_size
                    ..turns.end.min(turns.start + (number + 1) * shard_size))
            };
            in_order((turns.len() as u32).div_ceil(shard_size), shard, |mut work| {
                if let Some(global) = work
                    .refused_write
                    .filter(|&at| !writable[at] && machine.globals[at].is_writable)
                {
                    return Some(ShardingOutcome::Writes(global));
                }
                let is_cut_short = matches!(
                    work.ended.as_ref().map_err(|it| &**it),
                    Err(Outcome::TimedOut | Outcome::Refused(_))
                );
                let is_stopped = machine.should_stop() || machine.cancellation.is_cancelled();
                if (is_cut_short && !is_stopped) || !machine.overlay(&mut changed, &mut work) {
                    return Some(ShardingOutcome::Dependent);
                }
                steps += work.steps;
                let ended = work.ended.clone();
                accepted.push(work);
                match ended {
                    Err(outcome) => Some(ShardingOutcome::Done(Err(outcome))),
                    Ok(_) if steps > machine.budget => {
                        Some(ShardingOutcome::Done(Err(Box::new(Outcome::TimedOut))))
                    }
                    Ok(done) => {
                        machine.report_progress(grid, done);
                        None
                    }
                }
            })
        });
        let sharding = sharding.unwrap_or(ShardingOutcome::Done(Ok(())));
        if matches!(sharding, ShardingOutcome::Done(_)) {
            for (region, pages) in self.globals.iter_mut().zip(changed) {
                pages
                    .into_pages()
                    .for_each(|(at, page)| *region.contents.pages.slot(at) = Some(page));
            }
            accepted.into_iter().for_each(|work| self.merge_shard(work));
        }
        sharding
    }

    /// Adds a share's pages to those of the shares before it. False if they clash.
    fn overlay(&mut self, changed: &mut [Paged<Page<W>>], work: &mut ShardResult<W>) -> bool {
        for (((_, pages), changed), region) in
            work.globals.iter_mut().zip(changed).zip(&self.globals)
        {
            for (number, mut page) in std::mem::take(pages).into_pages() {
                page.row.map_tags(|tag| self.checker.import_tag(&work.results, tag));
                let slot = changed.slot(number);
                let before =
                    || region.contents.parent_pages.as_ref()?.get(number).cloned().map(Box::new);
                match slot.take().or_else(before) {
                    Some(earlier) if earlier.usage.conflicts_with(&page.usage) => return false,
                    Some(mut earlier) => {
                        earlier.overlay(&page);
                        *slot = Some(earlier);
                    }
                    None => *slot = Some(page),
                }
            }
        }
        true
    }

    fn merge_shard(&mut self, work: ShardResult<W>) {
        self.steps += work.steps;
        self.volatile_reads = self.volatile_reads.wrapping_add(work.volatile_reads);
        self.has_signalled |= work.has_signalled;
        if self.printed.len() < limits::PRINTED_BYTES {
            self.printed += &work.printed;
        }
        for (region, (align, _)) in self.globals.iter_mut().zip(work.globals) {
            region.align = region.align.max(align);
        }
        self.checker.merge(work.results);
    }
}

/// Makes `count` results on all cores and hands them to `take` in order, until that gives an answer.
/// The threads are its own: one of the pool's might wait for the very run that it is to help.
fn in_order<T: Send, A>(
    count: u32,
    make: impl Fn(u32) -> T + Sync,
    mut take: impl FnMut(T) -> Option<A>,
) -> Option<A> {
    let (next, workers) = (AtomicU32::new(0), rayon::current_num_threads().min(count as usize));
    if workers == 1 {
        return (0..count).map(make).find_map(take);
    }
    std::thread::scope(|scope| {
        let (sender, results) = mpsc::sync_channel(workers);
        for (sender, next, make) in std::iter::repeat_n((sender, &next, &make), workers) {
            scope.spawn(move || {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                numbers
                    .take_while(|&it| it < count)
                    .try_for_each(|it| sender.send((it, make(it))).ok())
            });
        }
        let mut out_of_order = BTreeMap::new();
        (0..count).find_map(move |number| {
            while !out_of_order.contains_key(&number) {
                out_of_order.extend([results.recv().ok()?]);
            }
            take(out_of_order.remove(&number)?)
        })
    })
}
