//! Runs a recorded program's launches, in its unoptimised build, on one executor.

use super::HostProgram;
use crate::emulator::interpreter::{self, Footprint, Settings};
use crate::ptx::launch::{Buffer, Outcome, Plan};
use crate::ptx::{Arch, Module, Ptx, Usage};
use crate::toolchain::answer::{Answer, NotShown, Obstacle};
use crate::toolchain::executor::{Code, Executor, Terms};
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// For one launch on a GPU.
const TIME: Duration = Duration::from_secs(60);
/// Thread-instructions. A longer launch is not held against other streams.
const FOOTPRINT_BUDGET: u64 = 1 << 29;
/// Stands in unwritten memory during a run: no executor says which bytes a kernel wrote.
const MARK: [u8; 4] = [0xe1, 0x3a, 0x9d, 0xc5];

pub struct Device<'a> {
    tools: &'a Tools,
    pub ptx: Ptx,
    pub usage: Usage,
    pub arch: Arch,
    executor: &'a dyn Executor,
    toolkit: &'a Toolkit,
    cubin: Vec<u8>,
    user_files: &'a [String],
    terms: Terms,
    /// A launch was too long to tell which bytes it uses.
    pub lacks_a_footprint: Cell<bool>,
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
        let refusal =
            |log| NotShown::CannotTell(Obstacle::unassembled(program.arch, executor.name(), log));
        Ok(Self {
            tools,
            ptx,
            usage,
            arch: program.arch,
            executor,
            toolkit: program.toolkit,
            user_files: program.user_files,
            // Displaced, so that an address that a launch leaves in memory leads nowhere in a replay.
            terms: Terms { budget: program.budget, time: TIME, is_relocated: true },
            lacks_a_footprint: Cell::new(false),
            cubin: cubin.map_err(refusal)?,
        })
    }

    /// Bytes that were unwritten, and that the launch leaves alone, come back as unwritten.
    pub fn run(&self, plan: &Plan) -> Result<Outcome> {
        let mut marked = plan.clone();
        for Buffer { image, .. } in &mut marked.buffers {
            for at in image.unwritten.iter().cloned().flatten() {
                Arc::make_mut(&mut image.bytes)[at] = MARK[at % MARK.len()];
            }
        }
        let code = Code { ptx: &self.ptx, cubin: &self.cubin, toolkit: self.toolkit };
        let mut outcome = self.tools.run(self.executor, &code, &marked, self.terms)?;
        if let Outcome::Finished { buffers, .. } = &mut outcome {
            for (after, before) in buffers.iter_mut().zip(&plan.buffers) {
                after.unwritten = still_marked(&after.bytes, &before.image.unwritten);
                for range in &after.unwritten {
                    Arc::make_mut(&mut after.bytes)[range.clone()].fill(0);
                }
            }
        }
        Ok(outcome)
    }

    /// Always from the interpreter, which alone can tell.
    pub fn footprint(&self, plan: &Plan) -> Option<Footprint> {
        let user_files = self.user_files.to_vec();
        let settings =
            Settings { checked: true, budget: FOOTPRINT_BUDGET, user_files, ..Settings::default() };
        let footprint = interpreter::footprint(&self.ptx, plan, &settings);
        self.lacks_a_footprint.set(self.lacks_a_footprint.get() || footprint.is_none());
        footprint
    }

    pub fn is_past_the_deadline(&self) -> bool {
        self.tools.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// How long a launch may take.
    pub fn describe_limit(&self) -> String {
        self.executor.describe_limit(self.terms)
    }
}

/// The whole words in `ranges` that hold the mark. A single byte could do so by chance.
fn still_marked(bytes: &[u8], ranges: &[Range<usize>]) -> Vec<Range<usize>> {
    let size = MARK.len();
    let words = ranges.iter().flat_map(|range| range.start.div_ceil(size)..range.end / size);
    let mut marked: Vec<Range<usize>> = Vec::new();
    for at in words.map(|word| word * size).filter(|&at| bytes[at..].starts_with(&MARK)) {
        match marked.last_mut() {
            Some(last) if last.end == at => last.end += size,
            _ => marked.push(at..at + size),
        }
    }
    marked
}
