//! A recorded program's launches: each is shown to the visitor, and then run.

use super::channel::Request;
use super::reach::{self, Snapshot};
use super::rejections::{Operation, Rejection};
use super::runtime::{Runtime, SUCCESS, Status};
use super::work::Work;
use super::{Next, NotCovered, Recorded, describe};
use crate::ptx::launch::{Buffer, DeviceLimits, Grouping, Image, Launch, Outcome, Plan};
use crate::ptx::{Demand, Feature, ItemKind, names};
use crate::support::cache;
use anyhow::{Result, bail};

/// Bytes of results kept, so that a benchmark's loop runs each launch once.
const MOST_REMEMBERED: usize = 512 << 20;

impl Runtime<'_> {
    /// `None` if the visitor has seen enough.
    pub fn launch(
        &mut self,
        request: Request,
        visit: &mut impl FnMut(Recorded) -> Result<Next>,
    ) -> Result<Option<Status>> {
        self.launches += 1;
        let Snapshot { plan, blocks } = self.snapshot(request)?;
        let (key, may_lack) = (cache::key(&plan), self.may_lack(&plan.launches[0].entry));
        let kernel = names::readable(&plan.launches[0].entry);
        let places: Vec<_> = blocks.into_iter().map(|block| block.place).collect();
        let name = format!("launch {}, of `{kernel}`,", self.launches);
        self.enqueue(Work::launch(name, plan.clone(), places.clone()))?;
        if self.seen.insert(key) {
            let setup = describe::setup(&plan, &self.declarations)?;
            let has_other_writers = self.races.next.may_overlap
                || places.iter().any(|place| !self.memory.is_on_device(place.start));
            let recorded = Recorded { setup, number: self.launches, may_lack, has_other_writers };
            if visit(recorded)? == Next::Stop {
                return Ok(None);
            }
        }
        crate::support::progress::phase(format!("running launch {} of the program", self.launches));
        let (results, printed) = match self.run(key, &plan)? {
            Outcome::Finished { buffers, printed } => (buffers, printed),
            Outcome::Trapped(error, _) => return Ok(Some((error as u64, 0))),
            Outcome::Refused(why) => bail!(NotCovered(format!("`{kernel}`: {why}"))),
            Outcome::Endless => {
                let describe_limit = self.device.describe_limit();
                bail!(NotCovered(format!(
                    "a launch of `{kernel}` that takes over {describe_limit}"
                )))
            }
        };
        for ((before, after), place) in plan.buffers.iter().zip(&results).zip(&places) {
            if before.image != *after {
                self.memory.store(place.start, &after.relocated(&places), &after.unwritten)?;
            }
        }
        self.memory.channel.print(&printed)?;
        Ok(Some((SUCCESS, 0)))
    }

    /// A launch that the stand-in has turned down. Returns the rejection's number.
    pub fn refuse_launch(&mut self, request: Request) -> Result<u64> {
        let [_, name, length, opted_in, dynamic_shared, gx, gy, gz, bx, by, bz, _] = request;
        let (entry, usage) = (self.memory.channel.read_text(name, length)?, &self.device.usage);
        let [grid, block] = [[gx, gy, gz], [bx, by, bz]].map(|extent| extent.map(|n| n as u32));
        let demand = Demand {
            grid,
            block,
            dynamic_shared,
            static_shared: usage.static_shared_bytes(&entry),
            most_threads: Some(usage.most_threads(&entry)),
            opted_in: Some(opted_in),
            ..Demand::default()
        };
        let objection = demand.objection(self.device.arch);
        let passes_a_limit = objection.is_some();
        let objection = objection.unwrap_or_else(|| {
            format!("has no threads, with a grid of {grid:?} and a block of {block:?}")
        });
        let why = format!("of `{}` {objection}", names::readable(&entry));
        let rejection = Rejection {
            kernel: Some(entry),
            passes_a_limit,
            ..Rejection::new(Operation::Launch, why)
        };
        Ok(self.rejections.add(self.races.next.callers.clone(), rejection))
    }

    /// For each launch once, after its snapshot.
    fn may_lack(&mut self, kernel: &str) -> Option<&'static str> {
        let usage = &self.device.usage;
        let gaps = [
            (self.has_used_the_heap, "memory from an earlier kernel's `malloc` or `new`"),
            (
                std::mem::take(&mut self.memory.has_passed_a_pointer),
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

    fn snapshot(&mut self, request: Request) -> Result<Snapshot> {
        let [_, name, length, arguments, shared, gx, gy, gz, bx, by, bz, grouping] = request;
        let (channel, usage) = (&mut self.memory.channel, &self.device.usage);
        let entry = channel.read_text(name, length)?;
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
        let [grid, block] = [[gx, gy, gz], [bx, by, bz]].map(|extent| extent.map(|n| n as u32));
        let launch = Launch {
            entry,
            grid,
            block,
            shared_bytes: shared as u32,
            grouping: Grouping::unpacked(grouping),
            args,
        };
        let variables = used.iter().filter(|name| usage.kind(name) != Some(ItemKind::Shared));
        let variables = variables.filter_map(|name| Some(self.variables.get(*name)?.0.clone()));
        let mut snapshot = reach::snapshot(&mut self.memory, launch, variables.collect())?;
        let heap_bytes = self.room.heap_bytes.filter(|_| used.contains("malloc"));
        snapshot.plan.room = DeviceLimits { heap_bytes, ..self.room };

        // A variable that still has its first value is left to the source.
        let places: Vec<_> = snapshot.blocks.iter().map(|block| block.place.clone()).collect();
        let variable_places = self.variable_places();
        for Buffer { symbol, image, .. } in &mut snapshot.plan.buffers {
            if let Some((_, initial)) = symbol.as_ref().and_then(|name| self.variables.get(name))
                && image.relocated(&places) == initial.relocated(&variable_places)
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
        self.remembered_bytes += plan.buffers.iter().map(|b| b.image.bytes.len()).sum::<usize>();
        if self.remembered_bytes > MOST_REMEMBERED {
            self.outcomes.clear();
            self.remembered_bytes = 0;
        }
        self.outcomes.insert(key, outcome.clone());
        Ok(outcome)
    }
}
