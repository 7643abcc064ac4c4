//! Runs a plan: initialises global memory, runs each launch, and collects the final buffers.

use crate::emulator::interpreter::machine::state::{ExecResult, Machine, Word};
use crate::ptx::launch::effects::Effects;
use crate::ptx::launch::{Image, Outcome};

impl<'p, W: Word> Machine<'p, W> {
    pub fn run(&mut self) -> Outcome {
        let ended = self.execute(&mut |_, _| {});
        self.outcome(ended)
    }

    pub fn outcome(&mut self, ended: ExecResult<()>) -> Outcome {
        match ended {
            Ok(()) => Outcome::Finished {
                buffers: (0..self.buffer_ranges.len())
                    .map(|buffer| self.final_image(buffer))
                    .collect(),
                printed: std::mem::take(&mut self.printed),
            },
            Err(outcome) => *outcome,
        }
    }

    /// Like `outcome`, with the effects on each buffer in place of its contents.
    pub fn effects(&mut self, ended: ExecResult<()>) -> (Outcome, Vec<Effects>) {
        if let Err(outcome) = ended {
            return (*outcome, Vec::new());
        }
        let effects = (0..self.buffer_ranges.len()).map(|buffer| {
            let check = |tag| self.checker.check_undefined_result(tag, buffer);
            self.globals[buffer].effects(&self.buffer_ranges, check)
        });
        let effects = effects.collect();
        let printed = std::mem::take(&mut self.printed);
        (Outcome::Finished { buffers: Vec::new(), printed }, effects)
    }

    /// Runs the launches. `on_sequential` is called where the rest of a long launch turns out to need
    /// its blocks in turn. It gets about how many steps the run will have made by that launch's end.
    pub fn execute(&mut self, on_sequential: &mut dyn FnMut(&Self, u64)) -> ExecResult<()> {
        let nothing = Image::default();
        for index in 0..self.program.globals.len() {
            let image = self.plan.buffers.get(index).map_or(&nothing, |buffer| &buffer.image);
            self.globals.push(self.initial_region(index, image)?);
        }
        for number in 0..self.plan.launches.len() {
            for region in &mut self.globals {
                region.contents.pages.pages_mut().for_each(|page| page.usage = Default::default());
            }
            let ended = self.launch(number, on_sequential);
            self.checker.end_launch();
            ended?;
            if let Some(footprint) = &mut self.checker.footprint {
                footprint.signals = std::mem::take(&mut self.has_signalled);
                footprint.sites.clone_from(&self.program.sites);
                self.checker.earlier_footprints.push(std::mem::take(footprint));
            }
            for region in &mut self.globals {
                self.checker.release_history(&mut region.history);
            }
        }
        Ok(())
    }

    fn final_image(&mut self, buffer: usize) -> Image {
        let (given, region) = (&self.plan.buffers[buffer].image, &self.globals[buffer]);
        let is_plain = given.pointers.is_empty() && given.unwritten.is_empty();
        if is_plain && given.bytes.len() == region.size && region.is_unchanged() {
            return given.clone();
        }
        region.image(&self.buffer_ranges, |tag| self.checker.check_undefined_result(tag, buffer))
    }
}
