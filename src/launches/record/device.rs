//! Runs a recorded program's launches, in its unoptimised build, on one executor.

use super::HostProgram;
use crate::emulator::interpreter::{self, Footprint, Settings};
use crate::ptx::launch::{Buffer, Outcome, Plan};
use crate::ptx::{Arch, Module, Ptx, Usage};
use crate::toolchain::answer::{Answer, NotShown, Obstacle};
use crate::toolchain::executor::{Code, Executor, RunOptions};
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The time limit for one launch on a GPU.
const GPU_TIME_LIMIT: Duration = Duration::from_secs(60);
/// The limit, in thread-instructions, for computing a footprint. A longer launch is not checked for
/// races with other streams.
const FOOTPRINT_BUDGET: u64 = 1 << 29;
/// Fills unwritten memory during a run, because no executor reports which bytes a kernel wrote.
const POISON: [u8; 4] = [0xe1, 0x3a, 0x9d, 0xc5];

pub struct Device<'a> {
    tools: &'a Tools,
    pub ptx: Ptx,
    pub usage: Usage,
    pub arch: Arch,
    executor: &'a dyn Executor,
    toolkit: &'a Toolkit,
    cubin: Vec<u8>,
    user_files: &'a [String],
    terms: RunOptions,
    /// Some launch ran too long for its footprint to be computed.
    pub has_missing_footprint: Cell<bool>,
}

impl<'a> Device<'a> {
    pub fn new(
        tools: &'a Tools,
        executor: &'a dyn Executor,
        program: &HostProgram<'a>,
        text: String,
    ) -> Answer<Self> {
        let usage = Usage::of(&Module::parse(&text));
        let ptx = Ptx::new(text);
        let flags = flags::unoptimised(program.flags);
        let cubin = tools.assemble(program.toolkit, &ptx, (program.arch, &flags), executor)?;
        let unassembled_error = |log| {
            NotShown::CannotTell(Obstacle::does_not_assemble(program.arch, executor.name(), log))
        };
        Ok(Self {
            tools,
            ptx,
            usage,
            arch: program.arch,
            executor,
            toolkit: program.toolkit,
            user_files: program.user_files,
            // Buffers are relocated, so that a raw address that a launch leaves in memory is
            // unmapped in a replay.
            terms: RunOptions { budget: program.budget, time: GPU_TIME_LIMIT, is_relocated: true },
            has_missing_footprint: Cell::new(false),
            cubin: cubin.map_err(unassembled_error)?,
        })
    }

    /// Runs `plan`. Unwritten bytes that the launch does not write are still unwritten in the
    /// outcome.
    pub fn run(&self, plan: &Plan) -> Result<Outcome> {
        let mut poisoned = plan.clone();
        for Buffer { image, .. } in &mut poisoned.buffers {
            for at in image.unwritten.iter().cloned().flatten() {
                Arc::make_mut(&mut image.bytes)[at] = POISON[at % POISON.len()];
            }
        }
        let code = Code { ptx: &self.ptx, cubin: &self.cubin, toolkit: self.toolkit };
        let mut outcome = self.tools.run(self.executor, &code, &poisoned, self.terms)?;
        if let Outcome::Finished { buffers, .. } = &mut outcome {
            for (after, before) in buffers.iter_mut().zip(&plan.buffers) {
                after.unwritten = still_poisoned(&after.bytes, &before.image.unwritten);
                for range in &after.unwritten {
                    Arc::make_mut(&mut after.bytes)[range.clone()].fill(0);
                }
            }
        }
        Ok(outcome)
    }

    /// The bytes that `plan` accesses. Only the interpreter can tell, so this always runs there.
    pub fn footprint(&self, plan: &Plan) -> Option<Footprint> {
        let user_files = self.user_files.to_vec();
        let settings =
            Settings { checked: true, budget: FOOTPRINT_BUDGET, user_files, ..Settings::default() };
        let footprint = interpreter::footprint(&self.ptx, plan, &settings);
        self.has_missing_footprint.set(self.has_missing_footprint.get() || footprint.is_none());
        footprint
    }

    pub fn is_past_the_deadline(&self) -> bool {
        self.tools.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Describes how long a launch may take.
    pub fn describe_limit(&self) -> String {
        self.executor.describe_limit(self.terms)
    }
}

/// The whole words in `ranges` that still hold `POISON`. A single byte could match by chance.
fn still_poisoned(bytes: &[u8], ranges: &[Range<usize>]) -> Vec<Range<usize>> {
    let size = POISON.len();
    let words = ranges.iter().flat_map(|range| range.start.div_ceil(size)..range.end / size);
    let mut poisoned: Vec<Range<usize>> = Vec::new();
    for at in words.map(|word| word * size).filter(|&at| bytes[at..].starts_with(&POISON)) {
        match poisoned.last_mut() {
            Some(last) if last.end == at => last.end += size,
            _ => poisoned.push(at..at + size),
        }
    }
    poisoned
}
