//! Counts the launches of all of an application's processes, and decides which are recorded.

use super::modules::{Kernel, Module};
use super::recorded::{Consumer, Novelty, Options};
use crate::launches::compilers::CompilerWatcher;
use crate::launches::ledger::image::CodeImage;
use crate::launches::server::MALFORMED_REQUEST;
use crate::support::cache::Key;
use crate::support::sync;
use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// A kernel that takes a counter or a seed has a new shape in each launch.
const MAX_SHAPES_PER_KERNEL: usize = 16;

#[derive(Default)]
pub struct Summary {
    /// In the order of their first launch.
    pub kernels: Vec<Tally>,
    /// What is not recorded, and how often it was met.
    pub omissions: IndexMap<String, usize>,
    /// Why a process could not be watched.
    pub unwatchable: IndexSet<String>,
    pub has_unchecked_overlap: bool,
}

pub struct Tally {
    pub kernel: Arc<Kernel>,
    pub is_selected: bool,
    pub launched: usize,
    /// The launches of a selected kernel that were passed over, for lack of time or space.
    pub declined: usize,
    shapes: HashSet<Key>,
}

/// What all of the application's processes share.
pub(super) struct Session<'a> {
    pub consumer: &'a dyn Consumer,
    pub options: &'a Options,
    pub compilers: &'a CompilerWatcher,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub summary: Summary,
    /// By the hashes of their images, and the card's architecture.
    modules: HashMap<(Vec<blake3::Hash>, u32), Arc<Module>>,
    /// Indices into `Summary::kernels`, by the address of the module and the symbol.
    kernels: HashMap<(usize, String), usize>,
    launched: usize,
    /// The number of the first launch with each content.
    pub recorded: HashMap<Key, usize>,
    pub spent_on_repeats: Duration,
    /// Our own failure, such as a full disk. The application runs on.
    failure: Option<anyhow::Error>,
}

impl<'a> Session<'a> {
    pub fn new(
        consumer: &'a dyn Consumer,
        options: &'a Options,
        compilers: &'a CompilerWatcher,
    ) -> Self {
        Self { consumer, options, compilers, state: Mutex::default() }
    }

    pub fn fail(&self, failure: anyhow::Error) {
        self.state().failure.get_or_insert(failure);
    }

    pub fn finish(self) -> Result<Summary> {
        let State { summary, failure, .. } = sync::into_inner(self.state);
        failure.map_or(Ok(summary), Err)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        sync::lock(&self.state)
    }

    pub fn omit(&self, what: String) {
        *self.state().summary.omissions.entry(what).or_default() += 1;
    }

    pub fn module(&self, images: &[Arc<CodeImage>], user: &Path, card: u32) -> Result<Arc<Module>> {
        let key = (Vec::from_iter(images.iter().map(|image| image.hash)), card);
        if let Some(known) = self.state().modules.get(&key) {
            return Ok(known.clone());
        }
        let module = Arc::new(Module::read(images, user, card, self.options.is_for_later)?);
        Ok(self.state().modules.entry(key).or_insert(module).clone())
    }

    /// Returns the kernel's index, and whether its launches are to be offered.
    pub fn add_kernel(&self, kernel: Kernel) -> (usize, bool) {
        let State { kernels, summary, .. } = &mut *self.state();
        let key = (Arc::as_ptr(&kernel.module).addr(), kernel.symbol.clone());
        let index = *kernels.entry(key).or_insert_with(|| {
            let is_selected = self.consumer.selects(&kernel);
            let (kernel, shapes) = (Arc::new(kernel), HashSet::new());
            summary.kernels.push(Tally { kernel, is_selected, launched: 0, declined: 0, shapes });
            summary.kernels.len() - 1
        });
        (index, summary.kernels[index].is_selected)
    }

    /// Counts a launch. Returns its number if it is to be recorded.
    pub fn offer(&self, kernel: usize, shape: Key) -> Result<Option<(usize, Novelty)>> {
        let state = &mut *self.state();
        let (number, has_time) = (state.count(kernel)?, self.has_time_for_repeats(state));
        let tally = state.tally(kernel)?;
        if !tally.is_selected {
            return Ok(None);
        }
        let novelty = tally.novelty(shape);
        if (novelty == Novelty::Repeat && !has_time) || !self.consumer.wants(&tally.kernel, novelty)
        {
            tally.declined += 1;
            return Ok(None);
        }
        tally.shapes.extend((novelty != Novelty::Repeat).then_some(shape));
        Ok(Some((number, novelty)))
    }

    /// Whether a node with this launch may come to be recorded.
    pub fn may_want(&self, kernel: usize, shape: Key) -> Result<bool> {
        let state = &mut *self.state();
        Ok(self.has_time_for_repeats(state)
            || state.tally(kernel)?.novelty(shape) != Novelty::Repeat)
    }

    fn has_time_for_repeats(&self, state: &State) -> bool {
        state.spent_on_repeats < self.options.time_for_repeats
    }
}

impl State {
    pub fn tally(&mut self, kernel: usize) -> Result<&mut Tally> {
        self.summary.kernels.get_mut(kernel).context(MALFORMED_REQUEST)
    }

    /// Returns the launch's number.
    pub fn count(&mut self, kernel: usize) -> Result<usize> {
        self.tally(kernel)?.launched += 1;
        self.launched += 1;
        Ok(self.launched)
    }
}

impl Tally {
    fn novelty(&self, shape: Key) -> Novelty {
        match self.shapes.len() {
            0 => Novelty::Kernel,
            ..MAX_SHAPES_PER_KERNEL if !self.shapes.contains(&shape) => Novelty::Shape,
            _ => Novelty::Repeat,
        }
    }
}
