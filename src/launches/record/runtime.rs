//! The state of the CUDA runtime that a recorded program sees, and the module's device variables.

use super::device::Device;
use super::memory::{Memory, MemoryKind};
use super::races::RaceDetector;
use super::rejections::Rejections;
use crate::findings::Finding;
use crate::launches::channel::Channel;
use crate::launches::describe::Declarations;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::snapshot::Region;
use crate::ptx::Module;
use crate::ptx::launch::{Buffer, DeviceLimits, Image, Outcome, Plan};
use crate::support::cache;
use anyhow::{Result, bail};
use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

// Values of `cudaError_t`.
pub const INVALID_VALUE: u64 = 1;
pub const OUT_OF_MEMORY: u64 = 2;

pub struct Runtime<'a> {
    pub memory: Memory,
    pub device: Device<'a>,
    pub declarations: Declarations,
    /// For each variable's PTX name: where the variable is, and its initial value.
    pub variables: IndexMap<String, (Region, Image)>,
    /// The plans that the visitor has already been given.
    pub visited: HashSet<cache::Key>,
    /// The outcomes of earlier plans, so that a repeated launch is not run again.
    pub outcomes: HashMap<cache::Key, Outcome>,
    pub outcome_bytes: usize,
    /// An earlier kernel may have called `malloc`.
    pub has_used_the_heap: bool,
    /// The number of launches so far.
    pub launches: usize,
    pub limits: DeviceLimits,
    pub races: RaceDetector<'a>,
    pub rejections: Rejections,
    pub is_out_of_time: bool,
    pub is_waived: &'a (dyn Fn(&Finding) -> bool + Sync),
}

impl<'a> Runtime<'a> {
    pub fn new(
        channel: Channel,
        device: Device<'a>,
        races: RaceDetector<'a>,
        is_waived: &'a (dyn Fn(&Finding) -> bool + Sync),
    ) -> Result<Self> {
        let mut memory = Memory::new(channel);
        let mut variables = IndexMap::new();
        for ((name, size), initial) in device.usage.variables().zip(initial_values(&device)?) {
            let Some(region) = memory.allocate(size.max(1), Some(name.to_owned())) else {
                bail!(NotCovered(format!("a variable of {size} bytes")));
            };
            variables.insert(name.to_owned(), (region, initial));
        }
        let declarations = Declarations::of(&Module::parse(&device.ptx.text), &device.usage);
        let mut runtime = Self {
            memory,
            device,
            declarations,
            variables,
            visited: HashSet::new(),
            outcomes: HashMap::new(),
            outcome_bytes: 0,
            has_used_the_heap: false,
            launches: 0,
            limits: DeviceLimits::default(),
            races,
            rejections: Rejections::default(),
            is_out_of_time: false,
            is_waived,
        };
        runtime.initialise_variables(|_| true)?;
        Ok(runtime)
    }

    /// Does what `cudaDeviceReset` does.
    pub fn reset(&mut self) -> Result<()> {
        self.memory.free_all_but_variables();
        self.races.streams.await_device();
        self.limits = DeviceLimits::default();
        self.initialise_variables(|_| true)
    }

    /// Sets the size of the heap or of the stack. Returns false if no GPU would allow that size.
    pub fn set_limit(&mut self, size: u64, is_heap: bool) -> bool {
        let mut limits = self.limits;
        *(if is_heap { &mut limits.heap_bytes } else { &mut limits.stack_bytes }) = Some(size);
        if limits.is_possible() {
            self.limits = limits;
        }
        limits.is_possible()
    }

    /// Returns the variable's address, or 0 if another file defines it. If `managed` is not 0, the
    /// variable moves to that address in the program's own memory.
    pub fn register_variable(&mut self, name: &str, managed: u64) -> Result<u64> {
        let Some((region, _)) = self.variables.get_mut(name) else { return Ok(0) };
        if managed == 0 {
            return Ok(region.range.start);
        }
        self.memory.free(region.range.start);
        region.range = managed..managed + (region.range.end - region.range.start);
        self.memory.map_host_memory(region.clone(), MemoryKind::Managed);
        let moved = self.variables.get_index_of(name);
        self.initialise_variables(|(other, initial)| {
            other == name || initial.pointers.iter().any(|pointer| Some(pointer.buffer) == moved)
        })?;
        Ok(managed)
    }

    pub fn variable_ranges(&self) -> Vec<Range<u64>> {
        self.variables.values().map(|(region, _)| region.range.clone()).collect()
    }

    /// Writes the initial value of each variable that `is_chosen` accepts.
    fn initialise_variables(&mut self, is_chosen: impl Fn((&str, &Image)) -> bool) -> Result<()> {
        let ranges = self.variable_ranges();
        for (name, (region, initial)) in &self.variables {
            if is_chosen((name, initial)) {
                self.memory.store(region.range.start, &initial.relocated(&ranges), &[])?;
            }
        }
        Ok(())
    }
}

/// The initial values of the module's variables, in order, found by running a plan with no
/// launches.
fn initial_values(device: &Device) -> Result<Vec<Image>> {
    let buffers = device.usage.variables().map(|(name, _)| Buffer {
        name: name.to_owned(),
        symbol: Some(name.to_owned()),
        image: Image::default(),
    });
    let plan = Plan { buffers: buffers.collect(), ..Plan::default() };
    if plan.buffers.is_empty() {
        return Ok(Vec::new());
    }
    match device.run(&plan)? {
        Outcome::Finished { buffers, .. } => Ok(buffers),
        Outcome::Refused(why) | Outcome::Trapped(_, why) => bail!(NotCovered(why)),
        Outcome::TimedOut => bail!("the program's device code takes too long to load"),
    }
}
