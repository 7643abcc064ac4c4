//! A launch with the addresses that its buffers had, by which it is related to other launches.

use crate::ptx::launch::effects::Effects;
use crate::ptx::launch::{Buffer, Image, Order, Plan, Pointer};
use crate::ptx::{Usage, names};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

#[derive(Clone)]
pub struct PlacedLaunch {
    /// It has one launch, and its pointers are zeroed.
    pub plan: Plan,
    /// The addresses of each buffer.
    pub ranges: Vec<Range<u64>>,
}

fn redirect(image: &mut Image, target: impl Fn(usize) -> Option<(usize, u64)>) {
    image.pointers.retain_mut(|Pointer { buffer, offset, .. }| {
        target(*buffer).map(|(new, shift)| (*buffer, *offset) = (new, *offset + shift)).is_some()
    });
}

impl PlacedLaunch {
    fn images_mut(&mut self) -> impl Iterator<Item = &mut Image> {
        let arguments = self.plan.launches.iter_mut().flat_map(|launch| &mut launch.args);
        arguments.chain(self.plan.buffers.iter_mut().map(|buffer| &mut buffer.image))
    }

    pub fn shares_memory_with(&self, other: &Self) -> bool {
        let overlap = |a: &Range<u64>, b: &Range<u64>| a.start < b.end && b.start < a.end;
        self.ranges.iter().any(|own| other.ranges.iter().any(|theirs| overlap(own, theirs)))
    }

    /// The launch of `entry` in another build of its code. A recording has all variables of a module, and
    /// this keeps those that the kernel uses or that something points to.
    pub fn for_build(mut self, entry: &str, usage: &Usage) -> Self {
        let variables: HashMap<_, _> =
            usage.variables().map(|(symbol, _)| (names::readable(symbol), symbol)).collect();
        let used = usage.used_by(entry);
        let pointed_to: BTreeSet<_> =
            self.images_mut().flat_map(|image| &image.pointers).map(|it| it.buffer).collect();
        let (buffers, ranges) =
            (std::mem::take(&mut self.plan.buffers), std::mem::take(&mut self.ranges));
        let mut new_index = Vec::new();
        for (index, (buffer, range)) in buffers.into_iter().zip(ranges).enumerate() {
            let own = buffer.symbol.as_ref().and_then(|it| variables.get(&names::readable(it)));
            // A table of function pointers keeps its initialiser, since the addresses differ in every build.
            let is_data =
                own.is_some_and(|it| used.contains(it) && !usage.holds_function_address(it));
            let is_kept = buffer.symbol.is_none() || is_data || pointed_to.contains(&index);
            new_index.push(is_kept.then_some((self.ranges.len(), 0)));
            if is_kept {
                self.plan.buffers.push(Buffer { symbol: own.map(|&it| it.into()), ..buffer });
                self.ranges.push(range);
            }
        }
        self.images_mut().for_each(|image| redirect(image, |buffer| new_index[buffer]));
        entry.clone_into(&mut self.plan.launches[0].entry);
        self
    }

    /// One plan with this launch and then `later`, which has this `order`. Its memory is what `later`
    /// found, with what this launch found in the parts that it `used` of each buffer.
    pub fn followed_by(
        mut self,
        mut later: Self,
        order: Order,
        used: &[Vec<Range<usize>>],
    ) -> Plan {
        let mut all = [&self.ranges[..], &later.ranges].concat();
        all.sort_by_key(|range| range.start);
        all.dedup_by(|next, joined| {
            let overlaps = next.start < joined.end;
            joined.end = if overlaps { joined.end.max(next.end) } else { joined.end };
            overlaps
        });
        let place = |range: &Range<u64>| {
            let index = all.partition_point(|it| it.start <= range.start) - 1;
            (index, range.start - all[index].start)
        };
        let mut buffers: Vec<Option<Buffer>> = vec![None; all.len()];
        for launch in [&mut self, &mut later] {
            let places = Vec::from_iter(launch.ranges.iter().map(place));
            launch.images_mut().for_each(|image| redirect(image, |buffer| Some(places[buffer])));
        }
        for (launch, parts) in [(&self, &self.whole()[..]), (&later, &later.whole()), (&self, used)]
        {
            for ((buffer, range), parts) in
                launch.plan.buffers.iter().zip(&launch.ranges).zip(parts)
            {
                let (index, shift) = place(range);
                let size =
                    if buffer.symbol.is_some() { 0 } else { all[index].end - all[index].start };
                let joined = buffers[index].get_or_insert_with(|| Buffer {
                    name: format!("buffer{index}"),
                    symbol: buffer.symbol.clone(),
                    image: Image::plain(vec![0; size as usize]),
                });
                // A variable that has its initial value has no bytes.
                if buffer.image.bytes.is_empty() && buffer.symbol.is_some() {
                    joined.image = Image::default();
                    continue;
                }
                let piece = |part: &Range<usize>| {
                    (part.start + shift as usize, buffer.image.part(part.clone()))
                };
                let effects =
                    Effects { contents: parts.iter().map(piece).collect(), ..Effects::default() };
                joined.image = effects.applied_to(&joined.image);
            }
        }
        later.plan.launches[0].order = order;
        let launches = [self.plan.launches, later.plan.launches].concat();
        Plan { buffers: buffers.into_iter().flatten().collect(), launches, ..later.plan }
    }

    /// Every byte of each buffer, for `followed_by`.
    pub fn whole(&self) -> Vec<Vec<Range<usize>>> {
        let buffers = self.plan.buffers.iter();
        buffers.map(|buffer| Vec::from_iter(Some(0..buffer.image.bytes.len()))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ptx::launch::Launch;

    fn launch(start: u64, bytes: Vec<u8>) -> PlacedLaunch {
        let pointer = Image {
            pointers: vec![Pointer { at: 0, buffer: 0, offset: 1 }],
            ..Image::plain(vec![0; 8])
        };
        let (entry, grid, block, shared_bytes, grouping, order) = Default::default();
        let launches =
            vec![Launch { entry, grid, block, shared_bytes, grouping, order, args: vec![pointer] }];
        let ranges = Vec::from_iter(Some(start..start + bytes.len() as u64));
        let buffers = vec![Buffer { name: "x".into(), symbol: None, image: Image::plain(bytes) }];
        PlacedLaunch { plan: Plan { buffers, launches, ..Plan::default() }, ranges }
    }

    #[test]
    fn overlapping_buffers_become_one_as_the_first_launch_found_it() {
        let used = [Vec::from_iter(Some(0..16))];
        let order = Order { stream: 1, is_dependent: false };
        let plan = launch(256, vec![1; 24]).followed_by(launch(264, vec![2; 24]), order, &used);
        let [only] = &plan.buffers[..] else { panic!("{plan:?}") };
        assert_eq!(*only.image.bytes, [[1; 16], [2; 16]].concat());
        let offsets =
            plan.launches.iter().map(|it| (it.args[0].pointers[0].offset, it.order.stream));
        assert_eq!(Vec::from_iter(offsets), [(1, 0), (9, 1)]);
    }
}
