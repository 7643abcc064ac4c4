//! Handles a recorded program's launches: each is given to the visitor, and then run.

use super::operation::StreamOperation;
use super::program::{Next, Recorded};
use super::rejections::{CallKind, Rejection};
use super::requests::{InvalidLaunch, LaunchRequest};
use super::runtime::Runtime;
use crate::launches::describe;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::server::Reply;
use crate::launches::snapshot::{self, Snapshot};
use crate::ptx::launch::{Buffer, DeviceLimits, Grouping, Image, Launch, Outcome, Plan};
use crate::ptx::{Feature, ItemKind, LaunchRequirements, names};
use crate::support::cache;
use anyhow::{Result, bail};

/// The limit on stored outcomes. They let a benchmark's loop run each distinct launch only once.
const MAX_OUTCOME_BYTES: usize = 512 << 20;

impl Runtime<'_> {
    /// Returns `None` if the visitor stops the program.
    pub fn launch(
        &mut self,
        request: LaunchRequest,
        visit: &mut impl FnMut(Recorded) -> Result<Next>,
    ) -> Result<Option<Reply>> {
        self.launches += 1;
        let Snapshot { plan, regions } = self.snapshot(request)?;
        let (key, may_lack) = (cache::key(&plan), self.possibly_missing(&plan.launches[0].entry));
        let kernel = names::readable(&plan.launches[0].entry);
        let ranges: Vec<_> = regions.into_iter().map(|region| region.range).collect();
        let name = format!("launch {}, of `{kernel}`,", self.launches);
        self.enqueue(StreamOperation::launch(name, plan.clone(), ranges.clone()))?;
        if self.visited.insert(key) {
            let setup = describe::setup(&plan, &self.declarations)?;
            let has_other_writers = self.races.submission.may_overlap
                || ranges.iter().any(|range| !self.memory.is_on_device(range.start));
            let recorded = Recorded { setup, number: self.launches, may_lack, has_other_writers };
            if visit(recorded)? == Next::Stop {
                return Ok(None);
            }
        }
        crate::support::progress::phase(format!("running launch {} of the program", self.launches));
        let (results, printed) = match self.run(key, &plan)? {
            Outcome::Finished { buffers, printed } => (buffers, printed),
            Outcome::Trapped(error, _) => return Ok(Some(Reply::error(error as u64))),
            Outcome::Refused(why) => bail!(NotCovered(format!("`{kernel}`: {why}"))),
            Outcome::TimedOut => {
                let limit = self.device.describe_limit();
                bail!(NotCovered(format!("a launch of `{kernel}` that takes over {limit}")))
            }
        };
        for ((before, after), range) in plan.buffers.iter().zip(&results).zip(&ranges) {
            if before.image != *after {
                self.memory.store(range.start, &after.relocated(&ranges), &after.unwritten)?;
            }
        }
        self.memory.channel.print(&printed)?;
        Ok(Some(Reply::OK))
    }

    /// Records a launch that the stand-in has rejected. Returns the index of the rejection.
    pub fn reject_launch(&mut self, request: InvalidLaunch) -> Result<u64> {
        let InvalidLaunch { name, max_shared_bytes, shared_bytes, grid, block } = request;
        let (entry, usage) = (name.read(&mut self.memory.channel)?, &self.device.usage);
        let demand = LaunchRequirements {
            grid,
            block,
            dynamic_shared: shared_bytes,
            static_shared: usage.static_shared_bytes(&entry),
            max_threads: Some(usage.max_threads(&entry)),
            opted_in: Some(max_shared_bytes),
            ..LaunchRequirements::default()
        };
        let violation = demand.violation(self.device.arch);
        let exceeds_a_limit = violation.is_some();
        let violation = violation.unwrap_or_else(|| {
            format!("has no threads, with a grid of {grid:?} and a block of {block:?}")
        });
        let why = format!("of `{}` {violation}", names::readable(&entry));
        let rejection = Rejection {
            kernel: Some(entry),
            exceeds_a_limit,
            ..Rejection::new(CallKind::Launch, why)
        };
        Ok(self.rejections.add(self.races.submission.callers.clone(), rejection))
    }

    /// Describes memory that the kernel may use but that its snapshot cannot contain. Call this
    /// once for each launch, after taking its snapshot.
    fn possibly_missing(&mut self, kernel: &str) -> Option<&'static str> {
        let usage = &self.device.usage;
        let gaps = [
            (self.has_used_the_heap, "memory from an earlier kernel's `malloc` or `new`"),
            (
                std::mem::take(&mut self.memory.has_skipped_a_pointer),
                "a pointer that lies before its allocation",
            ),
            (
                self.launches > 1 && usage.features(kernel).contains(&Feature::CallThroughPointer),
                "the address of a function that an earlier kernel stored",
            ),
        ];
        self.has_used_the_heap |= usage.used_by(kernel).contains("malloc");
        gaps.into_iter().find_map(|(is_possible, gap)| is_possible.then_some(gap))
    }

    fn snapshot(&mut self, request: LaunchRequest) -> Result<Snapshot> {
        let LaunchRequest { name, arguments, shared_bytes, grid, block, packed_grouping } = request;
        let (channel, usage) = (&mut self.memory.channel, &self.device.usage);
        let entry = name.read(channel)?;
        let kernel = names::readable(&entry);
        let Some(parameters) = self.device.ptx.parameters(&entry) else {
            bail!(NotCovered(format!("`{kernel}`, a kernel that another file defines")));
        };
        let used = usage.used_by(&entry);
        if used.contains("malloc") && !used.contains("free") {
            bail!(NotCovered(format!("memory that `{kernel}` allocates and leaves for later")));
        }
        let addresses = channel.read_words(arguments, parameters.len() as u64)?;
        let args = addresses.into_iter().zip(parameters).map(|(address, parameter)| {
            Ok(Image::plain(channel.read(address, parameter.size as u64)?))
        });
        let args = args.collect::<Result<_>>()?;
        let launch = Launch {
            entry,
            grid,
            block,
            shared_bytes: shared_bytes as u32,
            grouping: Grouping::unpacked(packed_grouping),
            args,
        };
        let variables = used.iter().filter(|name| usage.kind(name) != Some(ItemKind::Shared));
        let variables = variables.filter_map(|name| Some(self.variables.get(*name)?.0.clone()));
        let mut snapshot = snapshot::take(&mut self.memory, launch, variables.collect())?;
        let heap_bytes = self.limits.heap_bytes.filter(|_| used.contains("malloc"));
        snapshot.plan.limits = DeviceLimits { heap_bytes, ..self.limits };

        // An empty image makes a variable take the value of its initialiser in the source.
        let ranges: Vec<_> = snapshot.regions.iter().map(|region| region.range.clone()).collect();
        let variable_ranges = self.variable_ranges();
        for Buffer { symbol, image, .. } in &mut snapshot.plan.buffers {
            if let Some((_, initial)) = symbol.as_ref().and_then(|name| self.variables.get(name))
                && image.relocated(&ranges) == initial.relocated(&variable_ranges)
            {
                *image = Image::default();
            }
        }
        Ok(snapshot)
    }

    fn run(&mut self, key: cache::Key, plan: &Plan) -> Result<Outcome> {
        if let Some(outcome) = self.outcomes.get(&key) {
            return Ok(outcome.clone());
        }
        let outcome = self.device.run(plan)?;
        self.outcome_bytes += plan.buffers.iter().map(|b| b.image.bytes.len()).sum::<usize>();
        if self.outcome_bytes > MAX_OUTCOME_BYTES {
            self.outcomes.clear();
            self.outcome_bytes = 0;
        }
        self.outcomes.insert(key, outcome.clone());
        Ok(outcome)
    }
}
