//! Describes a deadlock: which threads wait, where, and for what.

use crate::emulator::interpreter::check::{Object, ThreadId};
use crate::emulator::interpreter::machine::state::{
    Block, ClusterContext, Grid, Machine, ObjectOffset, Wait, Word,
};
use crate::emulator::interpreter::program::{NO_SITE, SiteId};
use crate::emulator::interpreter::results::{Deadlock, WaitReason};
use crate::emulator::semantics::warp::lanes;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;
use indexmap::IndexMap;
use std::collections::BTreeSet;

/// How many lines a finding names at which threads wait.
const MAX_LINES: usize = 4;

/// The threads that wait at one line for one reason.
struct WaitGroup {
    first: ThreadId,
    count: usize,
    /// Follows the thread's name.
    action: String,
    /// Where what they wait for was last written.
    written: SiteId,
}

#[derive(Default)]
pub struct WaitSummary {
    groups: IndexMap<(WaitReason, SiteId), WaitGroup>,
    blocks: BTreeSet<u32>,
    /// The first thread that has exited, and how many have.
    exited: Option<(ThreadId, usize)>,
    has_unstarted_blocks: bool,
    polls_a_buffer: bool,
}

impl WaitSummary {
    pub fn add<W: Word>(
        &mut self,
        machine: &Machine<W>,
        block: &Block<W>,
        cluster: &ClusterContext<W>,
    ) {
        self.blocks.insert(block.threads[0].sync.id.block());
        for (warp, threads) in block.warps.iter().zip(block.threads.chunks(32)) {
            for thread in lanes(!warp.live).filter_map(|lane| threads.get(lane)) {
                self.exited.get_or_insert((thread.sync.id, 0)).1 += 1;
            }
            for lane in lanes(warp.live) {
                let (thread, is_in) = (&threads[lane], |mask: u32| mask >> lane & 1 == 1);
                let reason = match thread.wait {
                    _ if is_in(warp.at_barrier) => WaitReason::Barrier,
                    _ if !is_in(warp.yielded) => WaitReason::Lanes,
                    Wait::Memory(_) => WaitReason::Memory,
                    Wait::Mbarrier(_) => WaitReason::Mbarrier,
                    Wait::Cluster => WaitReason::Cluster,
                    Wait::Nothing => WaitReason::Loop,
                };
                self.polls_a_buffer |= reason == WaitReason::Memory
                    && matches!(thread.wait, Wait::Memory((Object::Global(index), _)) if index < machine.buffer_ranges.len());
                // These two are yet to begin the instruction that they have stopped at.
                let site = match reason {
                    WaitReason::Cluster | WaitReason::Loop => {
                        thread.site_of(machine.program, thread.pc)
                    }
                    _ => thread.site(machine.program),
                };
                let group = self.groups.entry((reason, site)).or_insert_with(|| {
                    let (action, written) = match reason {
                        WaitReason::Barrier => {
                            (format!("waits at barrier {}", thread.barrier), NO_SITE)
                        }
                        WaitReason::Lanes => ("waits for other lanes".into(), NO_SITE),
                        _ => describe_wait(thread.wait, machine, cluster),
                    };
                    WaitGroup { first: thread.sync.id, count: 0, action, written }
                });
                group.count += 1;
            }
        }
    }

    /// For the blocks that were not added.
    pub fn add_rest_of_grid(&mut self, grid: Grid, all_started: bool) {
        self.has_unstarted_blocks = !all_started;
        let blocks = grid.clusters() * grid.ranks() as u32;
        if let Some(first) = (0..blocks).find(|it| all_started && !self.blocks.contains(it)) {
            self.exited.get_or_insert((ThreadId::new(first, 0), 0)).1 +=
                (blocks as usize - self.blocks.len()) * grid.threads as usize;
        }
    }

    pub fn describe<W: Word>(&mut self, machine: &Machine<W>) -> String {
        self.groups.sort_by_key(|(reason, _), _| *reason);
        self.groups.truncate(MAX_LINES);
        let and_others = |count: usize| match count - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        let report = &machine.checker.report;
        let waits =
            self.groups.iter().map(|(&(_, site), WaitGroup { first, count, action, .. })| {
                let (thread, others) = (report.describe_thread(*first), and_others(*count));
                format!("{thread}{others}{} {action}", at_line(machine, site))
            });
        let exited = self.exited.map(|(first, count)| {
            format!("{}{} has exited", report.describe_thread(first), and_others(count))
        });
        let rest =
            self.has_unstarted_blocks.then(|| "no GPU has room to start the other blocks".into());
        Vec::from_iter(waits.chain(exited).chain(rest)).join("; ")
    }

    /// Adds the finding, which ends the run.
    pub fn report<W: Word>(mut self, machine: &mut Machine<W>) -> Box<Outcome> {
        let detail = format!("no thread can go on: {}", self.describe(machine));
        let written = self.groups.first().map(|(_, group)| group.written);
        let mut sites = Vec::from_iter(self.groups.keys().map(|(_, site)| *site));
        sites.extend(written.filter(|site| !sites.contains(site)));
        sites.reverse();
        let main_reason = self.groups.keys().next().map(|(reason, _)| *reason);
        machine.deadlock = Some(Deadlock { main_reason, has_exits: self.exited.is_some() });
        machine.checker.report.polls_a_buffer = self.polls_a_buffer;
        Box::new(machine.checker.report.trap(Kind::Deadlock, &sites, detail))
    }
}

fn at_line<W>(machine: &Machine<W>, site: SiteId) -> String {
    let known = machine.program.sites_of([site]);
    known.first().map_or(String::new(), |site| format!(" at line {}", site.line))
}

/// What a thread that has yielded does, and where what it waits for was last written.
fn describe_wait<W: Word>(
    wait: Wait,
    machine: &Machine<W>,
    cluster: &ClusterContext<W>,
) -> (String, SiteId) {
    let report = &machine.checker.report;
    let place = |(object, offset): ObjectOffset| {
        format!("byte {offset} of {}", report.describe_object(object))
    };
    match wait {
        Wait::Nothing => ("loops for ever".into(), NO_SITE),
        Wait::Cluster => (
            format!(
                "waits at its cluster's barrier, which {}",
                cluster.barrier.counter.describe_shortfall()
            ),
            NO_SITE,
        ),
        Wait::Mbarrier(at) => match cluster.mbarriers.get(&at) {
            Some(it) => (
                format!(
                    "waits at the barrier at {}, which {}",
                    place(at),
                    it.counter.describe_shortfall()
                ),
                it.site,
            ),
            None => (format!("waits at a barrier at {} that is gone", place(at)), NO_SITE),
        },
        Wait::Memory(at @ (object, offset)) => {
            let history = match object {
                Object::Global(index) => Some(&machine.globals[index].history),
                Object::Shared(index) => Some(&cluster.shared[index].history),
                Object::Local => None,
            };
            match history.and_then(|history| history.last_write(offset)) {
                Some((writer, site)) => {
                    let (writer, line) = (report.describe_thread(writer), at_line(machine, site));
                    (format!("polls {}, which {writer} last wrote{line}", place(at)), site)
                }
                None => {
                    (format!("polls {}, which nothing in this launch writes", place(at)), NO_SITE)
                }
            }
        }
    }
}
