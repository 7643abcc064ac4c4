//! Handles a process's launches: checks each against CUDA's limits, finds the memory that it can
//! reach, and stores what the backend's run of it has written.

use super::backend::{Execution, PendingLaunch};
use super::memory::{MemoryKind, Origin, is_on_device};
use super::modules::{KernelCode, Loader};
use super::operation::StreamOperation;
use super::process::{Process, Submission};
use super::record::{History, LaunchRecord};
use super::rejections::{CallKind, Rejection};
use super::requests::{
    COOPERATIVE_LAUNCH_TOO_LARGE, INVALID_CLUSTER_SIZE, INVALID_CONFIGURATION, INVALID_VALUE,
    KernelAttribute, LaunchRequest, OUT_OF_RESOURCES,
};
use crate::emulator::interpreter::launch_races::launch_name;
use crate::launches::callers::Caller;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::server::Reply;
use crate::ptx::launch::{Buffer, DeviceLimits, Grouping, Image, Launch, Plan, Pointer};
use crate::ptx::{Feature, LaunchRequirements, Limits, names};
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use std::ops::Range;
use std::sync::Arc;

/// What a kernel is said to need if the program has no machine code to tell.
const DEFAULT_REGISTERS: u64 = 32;

/// The allocations that a launch can reach, by their start, in the order of their discovery.
#[derive(Default)]
struct Reachable {
    ranges: IndexMap<u64, Range<u64>>,
    /// A pointer lies shortly before an allocation, and was not followed.
    has_skipped_a_pointer: bool,
}

impl Process<'_> {
    pub fn with_loader<T>(
        &mut self,
        work: impl FnOnce(&mut super::modules::Modules, &mut Loader) -> T,
    ) -> T {
        let Self { backend, info, memory, modules, .. } = self;
        work(modules, &mut Loader { backend: *backend, process: info, memory })
    }

    pub fn code(&mut self, kernel: u64) -> Result<Arc<KernelCode>> {
        self.with_loader(|modules, loader| modules.code(kernel, loader))
    }

    /// What the kernel needs, whatever its launch.
    fn requirements(&mut self, kernel: u64) -> Result<LaunchRequirements> {
        let code = self.code(kernel)?;
        let kernel = self.modules.kernel(kernel)?;
        let default_shared = Limits::SHARED_WITHOUT_OPT_IN.saturating_sub(code.static_shared);
        Ok(LaunchRequirements {
            cluster: code.cluster,
            static_shared: code.static_shared,
            max_threads: Some(code.max_threads),
            exact_threads: code.has_fixed_block.then_some(code.max_threads),
            registers: code.registers.filter(|it| it.1).map(|it| it.0),
            opted_in: Some(kernel.max_dynamic_shared.unwrap_or(default_shared)),
            needs_portable_cluster: !kernel.allows_large_clusters,
            ..LaunchRequirements::default()
        })
    }

    pub fn kernel_attribute(&mut self, kernel: u64, attribute: KernelAttribute) -> Result<u64> {
        let needs = self.requirements(kernel)?;
        let registers = needs.registers.unwrap_or(DEFAULT_REGISTERS);
        Ok(match attribute {
            KernelAttribute::MaxThreads => {
                Limits::threads_with(registers).min(self.code(kernel)?.max_threads)
            }
            KernelAttribute::StaticShared => needs.static_shared,
            KernelAttribute::Registers => registers,
            KernelAttribute::PtxArchitecture => {
                self.code(kernel)?.definition.ptx.target().unwrap_or(self.device.arch).number.into()
            }
            KernelAttribute::MaxDynamicShared => needs.opted_in.unwrap_or(0),
            KernelAttribute::AllowsLargeClusters => (!needs.needs_portable_cluster).into(),
        })
    }

    pub fn set_kernel_attribute(
        &mut self,
        kernel: u64,
        attribute: KernelAttribute,
        value: u64,
    ) -> Result<Reply> {
        match attribute {
            KernelAttribute::MaxDynamicShared => {
                if value.saturating_add(self.code(kernel)?.static_shared)
                    > self.device.arch.limits().shared_per_block
                {
                    return Ok(Reply::error(INVALID_VALUE));
                }
                self.modules.kernel(kernel)?.max_dynamic_shared = Some(value);
            }
            KernelAttribute::AllowsLargeClusters => {
                self.modules.kernel(kernel)?.allows_large_clusters = value != 0
            }
            _ => return Ok(Reply::error(INVALID_VALUE)),
        }
        Ok(Reply::OK)
    }

    pub fn occupancy(&mut self, kernel: u64, threads: u32, dynamic_shared: u64) -> Result<u64> {
        let needs = LaunchRequirements {
            block: [threads, 1, 1],
            dynamic_shared,
            ..self.requirements(kernel)?
        };
        let fits =
            Some(u64::from(threads)) <= needs.max_threads && Some(dynamic_shared) <= needs.opted_in;
        Ok(if fits { needs.blocks_per_multiprocessor(self.device.arch) } else { 0 })
    }

    /// If CUDA would reject the launch, records that and returns the reply.
    pub fn reject_launch(
        &mut self,
        request: &LaunchRequest,
        caller: &Caller,
    ) -> Result<Option<Reply>> {
        let LaunchRequest { kernel, grid, block, shared_bytes, .. } = *request;
        let (code, arch, own) = (self.code(kernel)?, self.device.arch, self.requirements(kernel)?);
        let cluster = own.cluster.or(Some(request.cluster).filter(|it| !it.contains(&0)));
        let needs =
            LaunchRequirements { grid, block, cluster, dynamic_shared: shared_bytes, ..own };
        // The runtime of CUDA 13 has no status of its own for a bad shape.
        let bad_shape = if self.device.release < 13 && !caller.is_driver_api() {
            INVALID_CONFIGURATION
        } else {
            INVALID_VALUE
        };
        let (status, why, exceeds_a_limit) = if grid.contains(&0) || block.contains(&0) {
            (
                bad_shape,
                format!("has no threads, with a grid of {grid:?} and a block of {block:?}"),
                false,
            )
        } else if let Some(violation) = needs.violation(arch) {
            let is_allowed = |needs: LaunchRequirements| needs.violation(arch).is_none();
            let status = match () {
                () if is_allowed(LaunchRequirements { cluster: None, ..needs }) => {
                    INVALID_CLUSTER_SIZE
                }
                () if is_allowed(LaunchRequirements { registers: None, ..needs }) => {
                    OUT_OF_RESOURCES
                }
                () if is_allowed(LaunchRequirements { dynamic_shared: 0, ..needs }) => {
                    INVALID_VALUE
                }
                () => bad_shape,
            };
            (status, violation, true)
        } else if let Some(violation) =
            request.is_cooperative.then(|| self.cooperative_violation(&needs)).flatten()
        {
            (COOPERATIVE_LAUNCH_TOO_LARGE, violation, true)
        } else if request.arguments.len() < code.parameters.last().map_or(0, |last| last.end) {
            (INVALID_VALUE, "lacks some of its arguments".into(), false)
        } else {
            return Ok(None);
        };
        let rejection = Rejection {
            kernel: Some(code.definition.symbol.clone()),
            exceeds_a_limit,
            ..Rejection::new(CallKind::Launch, format!("of `{}` {why}", code.name))
        };
        Ok(Some(Reply { status, value: self.rejections.add(caller, rejection) }))
    }

    fn cooperative_violation(&self, needs: &LaunchRequirements) -> Option<String> {
        let blocks: u64 = needs.grid.into_iter().map(u64::from).product();
        let needed = blocks.div_ceil(needs.blocks_per_multiprocessor(self.device.arch).max(1));
        let present = self.device.multiprocessors;
        (needed > present.into()).then(|| {
            format!(
                "is cooperative, so its {blocks} blocks need {needed} multiprocessors at once, and the \
                 device has {present} (--multiprocessors)"
            )
        })
    }

    pub fn launch(&mut self, request: &LaunchRequest, submission: Submission) -> Result<Reply> {
        self.launches += 1;
        let (code, number) = (self.code(request.kernel)?, self.launches);
        ensure!(
            !code.calls_malloc || code.calls_free,
            NotCovered(format!("memory that `{}` allocates and leaves for later", code.name))
        );
        let (mut plan, reachable) = self.plan(&code, request)?;
        if code.definition.ptx.has(Feature::GridId) {
            plan.earlier_grids = submission.grid_id.unwrap_or_else(|| self.graphs.new_grid_id());
        }
        let ranges = Vec::from_iter(reachable.ranges.values().cloned());
        let threads: u64 = request.block.into_iter().map(u64::from).product();
        let launch = PendingLaunch {
            source: code.source,
            kernel: code.definition.clone(),
            name: code.name.clone(),
            number,
            caller: submission.caller.clone(),
            may_lack: self.possibly_missing(&code, &reachable),
            is_cut: false,
            has_other_writers: submission.may_overlap
                || ranges.iter().any(|it| !is_on_device(it.start)),
            has_enough_registers: code
                .registers
                .is_some_and(|it| threads <= Limits::threads_with(it.0)),
            shares_an_allocation: plan.shares_an_allocation(),
            plan,
        };
        let key = History::key(&launch);
        let record = match self.history.find(key, &launch.plan) {
            Some(record) => record,
            None => {
                // It needs its own record, since a store of what is there already races with nothing.
                let known = self.history.find_execution(key, &launch.plan);
                let execution = known.map_or_else(|| self.backend.launch(launch.clone()), Ok)?;
                let record = Arc::new(LaunchRecord::new(&launch, code.files.clone(), execution));
                self.history.add(key, record.clone());
                record
            }
        };
        // While the plan shares the allocations' bytes, a store would copy them all.
        drop(launch);
        let (effects, printed, is_checked) = match &record.execution {
            Execution::Finished { effects, printed, is_checked } => (effects, printed, *is_checked),
            Execution::Trapped(error) => {
                // As on a GPU, a trap shows only in the calls that follow.
                self.sticky_error = Some(*error);
                return Ok(Reply::OK);
            }
        };
        for (range, effects) in ranges.iter().zip(effects) {
            for (offset, piece) in &effects.contents {
                self.store(
                    range.start + *offset as u64,
                    &piece.relocated(&ranges),
                    &piece.unwritten,
                )?;
            }
        }
        self.memory.channel.print(printed)?;
        let name = launch_name(number, &code.name);
        let accesses = (&ranges[..], if is_checked { &effects[..] } else { &[] });
        let operation =
            StreamOperation::launch(name, submission.caller.clone(), record.clone(), accesses);
        self.enqueue(submission.stream, operation, request.is_dependent)?;
        Ok(Reply::OK)
    }

    /// Describes memory that the kernel may use but that its plan cannot contain.
    fn possibly_missing(
        &mut self,
        code: &KernelCode,
        reachable: &Reachable,
    ) -> Option<&'static str> {
        let calls_through_a_pointer = code.definition.ptx.has(Feature::CallThroughPointer);
        let gaps = [
            (self.has_used_the_heap, "memory from an earlier kernel's `malloc` or `new`"),
            (reachable.has_skipped_a_pointer, "a pointer that lies before its allocation"),
            (
                self.launches > 1 && calls_through_a_pointer,
                "the address of a function that an earlier kernel stored",
            ),
        ];
        self.has_used_the_heap |= code.calls_malloc;
        gaps.into_iter().find_map(|(is_possible, gap)| is_possible.then_some(gap))
    }

    /// Follows every word that points into an allocation, from the arguments and the variables on.
    fn plan(&mut self, code: &KernelCode, request: &LaunchRequest) -> Result<(Plan, Reachable)> {
        let mut reachable = Reachable::default();
        let args = code.parameters.iter().map(|parameter| {
            let mut image = Image::plain(request.arguments[parameter.clone()].to_vec());
            let offsets = self.memory.possible_pointers(&image.bytes);
            self.list_pointers(&mut image, offsets, &mut reachable);
            image.with_pointers_zeroed()
        });
        let args = args.collect();
        for &variable in &code.variables {
            let found = self.memory.at(self.modules.address_of_variable(variable));
            reachable.ranges.extend(found.map(|it| (it.range.start, it.range.clone())));
        }
        let mut buffers = Vec::new();
        while let Some((_, range)) = reachable.ranges.get_index(buffers.len()) {
            let range = range.clone();
            let (mut image, offsets) = self.memory.load_allocation(&range)?;
            self.list_pointers(&mut image, offsets, &mut reachable);
            let mut buffer =
                Buffer { name: format!("buffer{}", buffers.len()), symbol: None, image };
            if let Some(allocation) = self.memory.at(range.start)
                && let Origin::Variable(symbol) = &allocation.origin
                && self.modules.is_named_by(range.start, code)
            {
                let is_initial = match allocation.kind {
                    MemoryKind::Device => !allocation.is_modified,
                    _ => self.modules.is_initial_value(range.start, &buffer.image.bytes),
                };
                // An empty image makes a variable take the value of its initialiser in the source.
                let image = if is_initial { Image::default() } else { buffer.image };
                buffer =
                    Buffer { name: names::readable(symbol), symbol: Some(symbol.clone()), image };
            }
            buffers.push(buffer);
        }
        let LaunchRequest { grid, block, shared_bytes, cluster, is_cooperative, .. } = *request;
        let grouping =
            Grouping { cluster: Some(cluster).filter(|it| !it.contains(&0)), is_cooperative };
        let entry = code.definition.symbol.clone();
        let launches = vec![Launch {
            entry,
            grid,
            block,
            shared_bytes: shared_bytes as u32,
            grouping,
            order: Default::default(),
            args,
        }];
        let heap_bytes = self.limits.heap_bytes.filter(|_| code.calls_malloc);
        let limits = DeviceLimits { heap_bytes, ..self.limits };
        Ok((Plan { buffers, launches, limits, ..Plan::default() }, reachable))
    }

    /// Lists the words at `offsets` that point into an allocation, or just past its end.
    fn list_pointers(&self, image: &mut Image, offsets: Vec<usize>, reachable: &mut Reachable) {
        for at in offsets {
            let address =
                image.bytes[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            let Some(range) = self.memory.at(address).map(|allocation| &allocation.range) else {
                reachable.has_skipped_a_pointer |= self.memory.precedes_an_allocation(address);
                continue;
            };
            let (buffer, _) = reachable.ranges.insert_full(range.start, range.clone());
            image.pointers.push(Pointer { at, buffer, offset: address - range.start });
        }
    }
}
