//! Runs a recorded program's launches, in its unoptimised build, on one executor.

use super::module::Module;
use super::{NotCovered, Program};
use crate::execution::{Buffer, Outcome, Plan};
use crate::gpu::Card;
use crate::interpreter::Settings;
use crate::lab::{Executor, Lab};
use crate::toolkit::{Ptx, flags};
use anyhow::Result;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// Thread-instructions that the interpreter gives one launch.
const BUDGET: u64 = 2_000_000_000;
const GPU_LIMIT: Duration = Duration::from_secs(60);
/// Stands in unwritten memory during a run: no executor says which bytes a kernel wrote.
const MARK: [u8; 4] = [0xe1, 0x3a, 0x9d, 0xc5];

pub struct Device<'a> {
    lab: &'a Lab,
    pub ptx: Ptx,
    pub module: Module,
    gpu: Option<(&'a Card, Vec<u8>)>,
}

impl<'a> Device<'a> {
    pub fn new(
        lab: &'a Lab,
        executor: &'a Executor,
        program: &Program,
        text: String,
    ) -> Result<Self> {
        let module = Module::read(&text);
        let ptx = Ptx { text, symbols: Vec::new(), warnings: String::new() };
        let assemble = |card| -> Result<_> {
            let flags = flags::unoptimised(program.flags);
            let cubin = lab.assemble(program.toolkit, &ptx, (program.arch, &flags), card)?;
            let refusal = |log| NotCovered(format!("code that {} cannot run:\n{log}", card.name));
            Ok((card, cubin.map_err(refusal)?))
        };
        let gpu = executor.card().map(assemble).transpose()?;
        Ok(Self { lab, ptx, module, gpu })
    }

    /// Bytes that were unwritten, and that the launch leaves alone, come back as unwritten.
    pub fn run(&self, plan: &Plan) -> Result<Outcome> {
        let mut marked = plan.clone();
        for Buffer { image, .. } in &mut marked.buffers {
            for at in image.unwritten.iter().cloned().flatten() {
                Arc::make_mut(&mut image.bytes)[at] = MARK[at % MARK.len()];
            }
        }
        let mut outcome = self.execute(&marked)?;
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

    fn execute(&self, plan: &Plan) -> Result<Outcome> {
        if let Some((card, cubin)) = &self.gpu {
            return self.lab.launch(card, cubin, plan, GPU_LIMIT);
        }
        // An address that it leaves in memory then leads nowhere in a replay, not to another object.
        let settings = Settings { budget: BUDGET, is_displaced: true, ..Settings::default() };
        Ok(self.lab.interpret(&self.ptx, plan, &settings)?.outcome)
    }

    /// How long a launch may take.
    pub fn patience(&self) -> String {
        match self.gpu {
            Some(_) => format!("{} s on the GPU", GPU_LIMIT.as_secs()),
            None => format!("{BUDGET} instructions in the interpreter"),
        }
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
