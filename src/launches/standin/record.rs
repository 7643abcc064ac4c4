//! Remembers launches by the memory that they touched. A launch that repeats an earlier one is then
//! not run again, and a finished one can be run once more to explain a race.

use super::backend::{Execution, PendingLaunch, SourceId};
use crate::emulator::interpreter::{self, Footprint, Settings};
use crate::ptx::Ptx;
use crate::ptx::launch::effects::{Effects, push_range};
use crate::ptx::launch::{Buffer, Image, Plan};
use crate::support::cache::{self, Key};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The limit, in thread-instructions, for finding a footprint. A longer launch is not checked for
/// races with other streams.
const FOOTPRINT_BUDGET: u64 = 1 << 29;
/// Touched bytes that lie at most this far apart are kept as one piece.
const MAX_GAP: usize = 256;
/// A loop seldom cycles through more contents than this for one launch.
const MAX_RECORDS_PER_LAUNCH: usize = 4;
const MAX_REMEMBERED_BYTES: usize = 256 << 20;

pub struct LaunchRecord {
    pub source: SourceId,
    ptx: Arc<Ptx>,
    /// The user's files, as the PTX names them.
    files: Arc<[String]>,
    /// Its buffers have no contents.
    plan: Plan,
    inputs: Vec<Input>,
    pub execution: Execution,
    footprint: OnceLock<Option<Footprint>>,
}

/// The parts of one buffer that a launch touched, as they were before it.
struct Input {
    size: usize,
    is_only_overwritten: bool,
    /// Each with its offset.
    pieces: Vec<(usize, Image)>,
}

impl Input {
    fn new(image: &Image, effects: Option<&Effects>) -> Self {
        let (size, mut spans) = (image.bytes.len(), Vec::new());
        for used in effects.iter().flat_map(|it| &it.used).filter(|used| used.start < size) {
            push_range(
                &mut spans,
                used.start / 8 * 8..used.end.next_multiple_of(8).min(size),
                MAX_GAP,
            );
        }
        // The whole image is shared, not copied.
        if effects.is_none() || 2 * spans.iter().map(|span| span.len()).sum::<usize>() > size {
            spans = Vec::from_iter(Some(0..size));
        }
        Self {
            size,
            is_only_overwritten: effects.is_some_and(|it| it.is_only_overwritten),
            pieces: spans.into_iter().map(|span| (span.start, image.part(span))).collect(),
        }
    }

    fn matches(&self, image: &Image) -> bool {
        self.pieces
            .iter()
            .all(|(start, piece)| image.part(*start..start + piece.bytes.len()) == *piece)
    }
}

impl LaunchRecord {
    pub fn new(launch: &PendingLaunch, files: Arc<[String]>, execution: Execution) -> Self {
        let effects = |buffer| match &execution {
            Execution::Finished { effects, .. } => effects.get(buffer),
            Execution::Trapped(_) => None,
        };
        let buffers = launch.plan.buffers.iter().enumerate();
        let inputs = buffers.map(|(index, it)| Input::new(&it.image, effects(index))).collect();
        let (source, ptx, plan) =
            (launch.source, launch.kernel.ptx.clone(), without_contents(&launch.plan));
        Self { source, ptx, files, plan, inputs, execution, footprint: OnceLock::new() }
    }

    pub fn kernel(&self) -> &str {
        &self.plan.launches[0].entry
    }

    /// The launch again, with zeros in all that it did not touch.
    pub fn plan(&self) -> Plan {
        let mut plan = self.plan.clone();
        for (buffer, Input { size, pieces, .. }) in plan.buffers.iter_mut().zip(&self.inputs) {
            let touched = Effects { contents: pieces.clone(), ..Effects::default() };
            buffer.image = touched.applied_to(&Image::plain(vec![0; *size]));
        }
        plan
    }

    /// The parts of each buffer of `plan` that are as the launch found them.
    pub fn known_parts(&self) -> Vec<Vec<Range<usize>>> {
        let span = |(start, piece): &(usize, Image)| *start..start + piece.bytes.len();
        self.inputs.iter().map(|input| input.pieces.iter().map(span).collect()).collect()
    }

    /// The bytes that it accesses, and how. `None` if it is too long.
    pub fn footprint(&self) -> Option<&Footprint> {
        let find = || footprint_of(&self.ptx, &self.plan(), &self.files, None);
        self.footprint.get_or_init(find).as_ref()
    }

    /// About how much memory this takes.
    pub fn bytes(&self) -> usize {
        let size = |(_, image): &(usize, Image)| image.bytes.len() + size_of::<Image>();
        let outputs = match &self.execution {
            Execution::Finished { effects, .. } => &effects[..],
            Execution::Trapped(_) => &[],
        };
        let pieces = self.inputs.iter().flat_map(|input| &input.pieces);
        size_of::<Self>()
            + pieces.chain(outputs.iter().flat_map(|it| &it.contents)).map(size).sum::<usize>()
    }
}

/// `files` are the user's, as the PTX names them. `None` if the launch is too long.
pub fn footprint_of(
    ptx: &Ptx,
    plan: &Plan,
    files: &[String],
    deadline: Option<Instant>,
) -> Option<Footprint> {
    let (user_files, budget) = (files.to_vec(), FOOTPRINT_BUDGET);
    let settings = Settings { checked: true, budget, user_files, deadline, ..Settings::default() };
    interpreter::footprint(ptx, plan, &settings)
}

fn without_contents(plan: &Plan) -> Plan {
    let empty = |it: &Buffer| Buffer {
        name: it.name.clone(),
        symbol: it.symbol.clone(),
        image: Image::default(),
    };
    Plan {
        buffers: plan.buffers.iter().map(empty).collect(),
        launches: plan.launches.clone(),
        ..*plan
    }
}

/// The latest records of each distinct kernel, shape and arguments.
#[derive(Default)]
pub struct History {
    records: HashMap<Key, VecDeque<Arc<LaunchRecord>>>,
    bytes: usize,
}

impl History {
    pub fn key(PendingLaunch { source, plan, .. }: &PendingLaunch) -> Key {
        let buffers =
            Vec::from_iter(plan.buffers.iter().map(|it| (&it.symbol, it.image.bytes.len())));
        cache::key(&(source, &plan.launches, buffers, plan.limits, plan.earlier_grids))
    }

    /// An earlier launch that found the same bytes wherever it read or wrote.
    pub fn find(&self, key: Key, plan: &Plan) -> Option<Arc<LaunchRecord>> {
        self.find_by(key, plan, Input::matches).cloned()
    }

    /// The results of an earlier launch that read the same bytes, though it may have overwritten others.
    pub fn find_execution(&self, key: Key, plan: &Plan) -> Option<Execution> {
        let matches =
            |input: &Input, image: &Image| input.is_only_overwritten || input.matches(image);
        self.find_by(key, plan, matches).map(|record| record.execution.clone())
    }

    fn find_by(
        &self,
        key: Key,
        plan: &Plan,
        matches: fn(&Input, &Image) -> bool,
    ) -> Option<&Arc<LaunchRecord>> {
        let is_same = |record: &&Arc<LaunchRecord>| {
            record.inputs.iter().zip(&plan.buffers).all(|(input, it)| matches(input, &it.image))
        };
        self.records.get(&key)?.iter().find(is_same)
    }

    pub fn add(&mut self, key: Key, record: Arc<LaunchRecord>) {
        if self.bytes > MAX_REMEMBERED_BYTES {
            *self = Self::default();
        }
        self.bytes += record.bytes();
        let records = self.records.entry(key).or_default();
        records.push_front(record);
        if records.len() > MAX_RECORDS_PER_LAUNCH {
            self.bytes -= records.pop_back().map_or(0, |oldest| oldest.bytes());
        }
    }
}
