//! The `Checker`, which holds all the checking state of one machine.

use super::conflict::{Contest, Peeks};
use super::history::{History, Routine};
use super::origin::Origin;
use super::publication::{Handovers, Overwrites};
use super::restrict::Promises;
use crate::emulator::interpreter::check::footprint::Footprint;
use crate::emulator::interpreter::check::ids::{Agent, Interned, Object, ThreadId};
use crate::emulator::interpreter::check::order::live_clock_bytes;
use crate::emulator::interpreter::check::report::Report;
use crate::emulator::interpreter::program::{Program, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

pub struct Checker<'p> {
    pub report: Report<'p>,
    pub contest: Contest,
    /// Kept only on request.
    pub footprint: Option<Footprint>,
    /// A tainted value has reached a branch, an address or memory.
    pub has_tainted_use: bool,
    pub origins: Interned<Origin>,
    pub promises: Promises,
    pub peeks: Peeks,
    pub handovers: Handovers,
    pub overwrites: Overwrites,
    /// Where an access that was not kept may have raced, and where all are kept.
    pub suspect_pages: Pages,
    pub watched_pages: Pages,
    /// What the histories of the blocks under way and of global memory take.
    pub history_bytes: usize,
}

/// For each object, the numbers of some of its pages.
pub type Pages = FxHashMap<Object, FxHashSet<usize>>;

impl<'p> Checker<'p> {
    pub fn new(program: &'p Program) -> Self {
        let report = Report {
            program,
            shape: [[1; 3]; 2],
            cluster: [1; 3],
            agents: Vec::new(),
            findings: Vec::new(),
            known: Interned::default(),
            wrapped: vec![false; program.sites.len()],
            went_wild: false,
            polls_a_buffer: false,
            unspecified: BTreeMap::new(),
            racing_writes: BTreeSet::new(),
        };
        Self {
            report,
            contest: Contest::default(),
            footprint: None,
            has_tainted_use: false,
            origins: Interned::from_iter([Origin::REGISTER]),
            promises: Promises::new(),
            peeks: Peeks::default(),
            handovers: Default::default(),
            overwrites: Default::default(),
            suspect_pages: Pages::default(),
            watched_pages: Pages::default(),
            history_bytes: 0,
        }
    }

    pub fn begin_launch(&mut self, grid: [u32; 3], block: [u32; 3], cluster: [u32; 3]) {
        (self.report.shape, self.report.cluster) = ([grid, block], cluster);
        self.report.agents.clear();
    }

    pub fn forget(&mut self, history: &mut History) {
        self.history_bytes -= std::mem::take(history).bytes();
    }

    /// What it keeps of accesses, fences and promises.
    pub fn bytes(&self) -> usize {
        self.history_bytes + self.promises.bytes() + live_clock_bytes()
    }

    /// `None` if the launch leaves no number for it.
    pub fn new_agent(&mut self, agent: Agent, issuer: ThreadId) -> Option<ThreadId> {
        let id = self.report.first_agent().plus(self.report.agents.len())?;
        self.report.agents.push((agent, issuer));
        Some(id)
    }

    /// For accesses of `len` bytes in the page of `offset`, each aligned as that is.
    #[inline(always)]
    pub fn routine<'h>(
        &mut self,
        history: &'h mut History,
        offset: usize,
        len: usize,
        site: SiteId,
    ) -> Routine<'h> {
        Routine::new(history, &mut self.history_bytes, offset, len, site)
    }

    /// Whether no access to this object may take a shortcut.
    #[inline(always)]
    pub fn watches(&self, object: Object) -> bool {
        !self.watched_pages.is_empty() && self.watched_pages.contains_key(&object)
    }
}
