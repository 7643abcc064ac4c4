//! Fits each recorded launch to its source and gives it to the visitor, and looks for races between those
//! that overlap.

use super::queue::{Job, Queue};
use crate::emulator::interpreter::Footprint;
use crate::emulator::interpreter::launch_races::{self, PlacedFootprint, launch_name};
use crate::findings::{Finding, Kind};
use crate::launches::callers::HostLines;
use crate::launches::card::{Ending, Novelty, Overlap, RecordedLaunch};
use crate::launches::describe;
use crate::launches::error::RecordingError;
use crate::launches::placed::PlacedLaunch;
use crate::launches::standin::{PendingLaunch, RacingLaunch, footprint_of};
use crate::pipeline::launch_source::interface::{
    Next, RunLimits, SourceSummary, TimeLimit, Visitor,
};
use crate::pipeline::launch_source::live::{LiveLaunch, Runner};
use crate::pipeline::launch_source::omission::{self, Omission, SkipReason};
use crate::pipeline::launch_source::race::Race;
use crate::pipeline::launch_source::sources::Sources;
use crate::ptx::launch::Texture;
use crate::ptx::{Feature, names};
use crate::support::sync::{into_inner, lock};
use crate::support::{cancel, process};
use crate::toolchain::answer::{Answer, NotShown, optional, unusable};
use anyhow::Result;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

const MAY_LACK: &str = "memory from a kernel's `malloc`, a pointer that lies outside its allocation, or a \
    stored function's address";

/// `None` for a launch that is too long.
type LazyFootprint = OnceLock<Option<Arc<Footprint>>>;

pub struct Replay<'a> {
    pub queue: Queue,
    sources: Sources<'a>,
    visitor: &'a dyn Visitor,
    limits: RunLimits<'a>,
    /// What one repeat may take, and all that are left once the last launch has been recorded.
    time_for_repeats: Duration,
    host_lines: Arc<HostLines>,
    visited: AtomicUsize,
    /// By the launch's number.
    footprints: Mutex<HashMap<usize, Arc<LazyFootprint>>>,
    /// The first kernel with several arguments in one allocation.
    shares_an_allocation: OnceLock<String>,
}

/// A recorded launch in the unoptimised build of its source.
struct Fitted {
    live: LiveLaunch,
    ranges: Vec<Range<u64>>,
}

impl<'a> Replay<'a> {
    pub fn new(
        sources: Sources<'a>,
        visitor: &'a dyn Visitor,
        limits: RunLimits<'a>,
        time_for_repeats: Duration,
    ) -> Result<Self> {
        let toolkit = sources.config.builds()?.bad.toolkit.root.clone();
        let host_lines = Arc::new(HostLines::Outside { toolkit });
        let (queue, visited, footprints, shares_an_allocation) = Default::default();
        Ok(Self {
            queue,
            sources,
            visitor,
            limits,
            time_for_repeats,
            host_lines,
            visited,
            footprints,
            shares_an_allocation,
        })
    }

    /// Visits what `produce` adds to the queue.
    pub fn during<T>(&self, produce: impl FnOnce() -> Result<T>) -> Result<T> {
        std::thread::scope(|scope| {
            let workers =
                (0..rayon::current_num_threads()).map(|_| process::begin(scope, || self.work()));
            let (workers, produced) = (Vec::from_iter(workers), produce());
            if produced.is_err() {
                self.queue.stop();
            }
            self.queue.close(Instant::now() + self.time_for_repeats);
            Vec::from_iter(workers.into_iter().map(|wait| wait()))
                .into_iter()
                .collect::<Result<()>>()?;
            cancel::check().and(produced)
        })
    }

    /// `omissions` are the producer's own. `declined` names the kernel of each launch that it passed over.
    pub fn finish(
        self,
        mut omissions: Vec<Omission>,
        mut declined: Vec<(String, usize)>,
    ) -> SourceSummary {
        for job in self.queue.take_rest() {
            match job {
                Job::Launch(launch) => declined.push((launch.kernel.name.clone(), 1)),
                Job::Overlap(_) => self.omit(Omission::UncheckedOverlap),
            }
        }
        let is_only_repeats = !self.limits.time.is_some_and(TimeLimit::has_passed);
        omissions.extend(omission::counted(&declined).map(|launches| {
            Omission::UnseenLaunches(match (is_only_repeats, self.limits.time) {
                (true, Some(_)) => format!("{launches}, though each kernel was checked in its first shapes; raise --time-limit"),
                (true, None) => format!("{launches} were left, after each kernel's first shapes; choose with --kernel"),
                (false, _) => format!("{launches}; raise --time-limit"),
            })
        }));
        omissions.extend(into_inner(self.sources.omissions));
        omissions.extend(self.shares_an_allocation.into_inner().map(Omission::SharedAllocation));
        SourceSummary {
            launches: Some(self.visited.into_inner()),
            rejected_calls: Vec::new(),
            omissions,
        }
    }

    pub fn omit(&self, omission: Omission) {
        lock(&self.sources.omissions).insert(omission);
    }

    fn work(&self) -> Result<()> {
        while !self.limits.time.is_some_and(TimeLimit::has_passed)
            && let Some(job) = self.queue.pop()
        {
            let next = match &job {
                Job::Launch(launch) => self.visit(launch),
                Job::Overlap(overlap) => self.compare(overlap),
            };
            if !matches!(next, Ok(Next::Continue | Next::StopProcess)) {
                self.queue.stop();
            }
            next?;
        }
        // Nobody is left to make room.
        if self.limits.time.is_some_and(TimeLimit::has_passed) {
            self.queue.stop();
        }
        Ok(())
    }

    fn visit(&self, launch: &RecordedLaunch) -> Result<Next> {
        let name = || names::without_arguments(&launch.kernel.name).to_owned();
        let fitted = match &launch.ending {
            Ending::Refused(error) => {
                unusable(format!("the driver refused its launch with {error}"))
            }
            _ => self.fit(launch),
        };
        match fitted {
            Ok(Some(Fitted { live, .. })) => {
                self.visited.fetch_add(1, Relaxed);
                if live.pending.shares_an_allocation && !launch.has_array_bounds {
                    self.shares_an_allocation.get_or_init(name);
                }
                return self.visitor.live(&live);
            }
            Ok(None) => self.omit(Omission::Skipped {
                kernel: name(),
                reason: SkipReason::TexturesNotRecorded,
            }),
            Err(NotShown::Error(error)) => return Err(error),
            Err(failure) => {
                self.omit(Omission::UnseenLaunches(format!("`{}`: {}", name(), failure.summary())))
            }
        }
        Ok(Next::Continue)
    }

    /// `None` if the kernel has textures that were not recorded.
    fn fit(&self, launch: &RecordedLaunch) -> Answer<Option<Fitted>> {
        let RecordedLaunch { number, kernel, placed, cut, caller, ending, .. } = launch;
        let id = match self.sources.open(&kernel.module.code).map_err(anyhow::Error::downcast) {
            Ok(id) => id,
            Err(Ok(RecordingError::NotCovered(what))) => return unusable(what),
            Err(Ok(other)) => return Err(anyhow::Error::from(other).into()),
            Err(Err(error)) => return Err(error.into()),
        };
        let source = self.sources.get(id);
        let (tools, build) = (&source.tools, (&source.comparison.validator.build, None));
        // An older recording has only the kernel's C++ name.
        let whole = source.builds.module(tools, build, None)?;
        let named =
            || whole.split.whole.kernels().find(|it| names::names_kernel(&kernel.symbol, it));
        let symbol =
            whole.split.own_symbol(&kernel.symbol).or_else(named).unwrap_or(&kernel.symbol);
        let Some((module, definition)) = source.builds.definition(tools, build, symbol)? else {
            return unusable("the unoptimised build of its source lacks it");
        };
        let PlacedLaunch { mut plan, ranges } =
            placed.clone().for_build(&definition.symbol, module.usage());
        let sizes = definition
            .ptx
            .parameters(&definition.symbol)
            .unwrap_or_default()
            .iter()
            .map(|it| it.size);
        if !sizes.eq(plan.launches[0].args.iter().map(|it| it.bytes.len())) {
            return unusable("its arguments do not fit the parameters in its source");
        }
        let has_a_texture = plan.buffers.iter().any(|it| Texture::read(&it.image.bytes).is_some());
        if definition.ptx.has(Feature::Textures) && !has_a_texture {
            return Ok(None);
        }
        let names = describe::buffer_names(&plan, module.declarations());
        plan.buffers.iter_mut().zip(names).for_each(|(buffer, name)| buffer.name = name);
        let pending = PendingLaunch {
            source: id,
            kernel: definition,
            name: kernel.name.as_str().into(),
            number: *number,
            caller: caller.clone(),
            may_lack: matches!(ending, Ending::Finished(_)).then_some(MAY_LACK),
            is_cut: !cut.is_empty(),
            has_other_writers: true,
            has_enough_registers: true,
            shares_an_allocation: plan.shares_an_allocation(),
            plan,
        };
        let (host_lines, deadline) = (self.host_lines.clone(), self.deadline_for(launch.novelty));
        let live = LiveLaunch {
            source,
            pending,
            deadline,
            runner: Runner::Card,
            host_lines,
            execution: OnceLock::new(),
        };
        Ok(Some(Fitted { live, ranges }))
    }

    /// One launch may take half of the time that is left, so that it cannot starve the others.
    fn deadline_for(&self, novelty: Novelty) -> Option<Instant> {
        let now = Instant::now();
        let share = self.limits.time?.deadline()?.saturating_duration_since(now) / 2;
        Some(
            now + if novelty == Novelty::Repeat { share.min(self.time_for_repeats) } else { share },
        )
    }

    /// `None` if the launch cannot be checked, or is too long.
    fn with_footprint(&self, launch: &RecordedLaunch) -> Result<Option<(Fitted, Arc<Footprint>)>> {
        let Some(fitted) = optional(self.fit(launch))?.flatten() else { return Ok(None) };
        let LiveLaunch { source, pending, deadline, .. } = &fitted.live;
        let find = || {
            let files = source.builds.source().files();
            footprint_of(&pending.kernel.ptx, &pending.plan, files, *deadline).map(Arc::new)
        };
        let slot = lock(&self.footprints).entry(launch.number).or_default().clone();
        let footprint = slot.get_or_init(find).clone();
        Ok(footprint.map(|footprint| (fitted, footprint)))
    }

    fn compare(&self, Overlap { launches, is_dependent, between }: &Overlap) -> Result<Next> {
        let mut all = Vec::new();
        for launch in between.iter().chain(launches) {
            let Some((fitted, footprint)) = self.with_footprint(launch)? else {
                self.omit(Omission::UncheckedOverlap);
                return Ok(Next::Continue);
            };
            if all.len() < between.len() && !footprint.releases_early {
                return Ok(Next::Continue);
            }
            all.push((fitted, footprint));
        }
        let both = [&all[between.len()], &all[between.len() + 1]];
        let [first, later] =
            both.map(|(fitted, footprint)| PlacedFootprint { footprint, ranges: &fitted.ranges });
        let kind = if *is_dependent { Kind::UnawaitedLaunch } else { Kind::StreamRace };
        let Some(accesses) = first.find_race(later, kind) else { return Ok(Next::Continue) };
        if first.footprint.signals && !is_dependent {
            // The host may have waited for that flag, which no call of the driver shows.
            self.omit(Omission::UncheckedOverlap);
            return Ok(Next::Continue);
        }
        let lives = both.map(|(fitted, _)| &fitted.live);
        let names = lives.map(|it| launch_name(it.pending.number, &it.pending.name));
        let memory = accesses[0].byte_of(&lives[0].pending.plan.buffers[accesses[0].buffer].name);
        let detail = launch_races::describe(kind, [&names[0], &names[1]], &accesses, &memory);
        let mut sites = Vec::new();
        for (live, access) in lives.into_iter().zip(accesses) {
            sites.extend(access.site.map(|site| live.source.locate(site)));
            sites.extend(live.launch_site().filter(|_| !is_dependent));
        }
        let racing = both.map(|(Fitted { live, ranges }, _)| {
            let launch = PlacedLaunch { plan: live.pending.plan.clone(), ranges: ranges.clone() };
            RacingLaunch { source: live.pending.source, used: launch.whole(), launch }
        });
        self.visitor.race(Race {
            finding: Finding { kind, detail, sites, restrict_id: None },
            occasion: &|| lives[1].occasion(),
            sources: &self.sources,
            launches: between.is_empty().then_some(racing),
        })
    }
}
