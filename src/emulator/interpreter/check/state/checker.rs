//! The `Checker`, which holds all the checking state of one machine.

use super::conflict::{Contention, DeferredConflicts};
use super::history::{History, PlainAccesses};
use super::origin::Origin;
use super::publication::{Overwrites, Publications};
use super::restrict::RestrictState;
use crate::emulator::interpreter::check::footprint::Footprint;
use crate::emulator::interpreter::check::ids::{AgentKind, Interned, Object, ThreadId};
use crate::emulator::interpreter::check::order::live_clock_bytes;
use crate::emulator::interpreter::check::racy_loads::RacyLoads;
use crate::emulator::interpreter::check::report::Report;
use crate::emulator::interpreter::program::{Program, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

pub struct Checker<'p> {
    pub report: Report<'p>,
    pub contention: Contention,
    /// Kept only on request.
    pub footprint: Option<Footprint>,
    /// Those of the launches that have ended.
    pub earlier_footprints: Vec<Footprint>,
    /// Kept only on request.
    pub racy_loads: Option<RacyLoads>,
    /// A tainted value has reached a branch, an address or memory.
    pub has_tainted_use: bool,
    pub origins: Interned<Origin>,
    pub restrict: RestrictState,
    pub deferred: DeferredConflicts,
    pub publications: Publications,
    pub overwrites: Overwrites,
    /// Where an access that was not kept may have raced, and where all are kept.
    pub suspect_pages: PageSet,
    pub watched_pages: PageSet,
    /// What the histories of the blocks under way and of global memory take.
    pub history_bytes: usize,
}

/// For each object, the numbers of some of its pages.
pub type PageSet = FxHashMap<Object, FxHashSet<usize>>;

impl<'p> Checker<'p> {
    pub fn new(program: &'p Program) -> Self {
        let report = Report {
            program,
            shape: [[1; 3]; 2],
            cluster: [1; 3],
            agents: Vec::new(),
            findings: Vec::new(),
            known: Interned::default(),
            first_wraps: Default::default(),
            hit_unmapped_address: false,
            hit_null_pointer: false,
            polls_a_buffer: false,
            unspecified: BTreeMap::new(),
            racing_writes: BTreeSet::new(),
        };
        Self {
            report,
            contention: Contention::default(),
            footprint: None,
            earlier_footprints: Vec::new(),
            racy_loads: None,
            has_tainted_use: false,
            origins: Interned::from_iter([Origin::REGISTER]),
            restrict: RestrictState::new(),
            deferred: DeferredConflicts::default(),
            publications: Default::default(),
            overwrites: Default::default(),
            suspect_pages: PageSet::default(),
            watched_pages: PageSet::default(),
            history_bytes: 0,
        }
    }

    pub fn begin_launch(&mut self, grid: [u32; 3], block: [u32; 3], cluster: [u32; 3]) {
        (self.report.shape, self.report.cluster) = ([grid, block], cluster);
        self.report.agents.clear();
    }

    pub fn release_history(&mut self, history: &mut History) {
        self.history_bytes -= std::mem::take(history).bytes();
    }

    /// What it keeps of accesses, fences and promises.
    pub fn bytes(&self) -> usize {
        self.history_bytes + self.restrict.bytes() + live_clock_bytes()
    }

    /// `None` if the launch leaves no number for it.
    pub fn new_agent(&mut self, agent: AgentKind, issuer: ThreadId) -> Option<ThreadId> {
        let id = self.report.first_agent().plus(self.report.agents.len())?;
        self.report.agents.push((agent, issuer));
        Some(id)
    }

    /// For accesses of `len` bytes in the page of `offset`, each aligned as that is.
    #[inline(always)]
    pub fn plain_accesses<'h>(
        &mut self,
        history: &'h mut History,
        offset: usize,
        len: usize,
        site: SiteId,
    ) -> PlainAccesses<'h> {
        PlainAccesses::new(history, &mut self.history_bytes, offset, len, site)
    }

    /// Whether no access at all may take a shortcut.
    #[inline(always)]
    pub fn watches_all(&self) -> bool {
        self.footprint.is_some() || self.racy_loads.is_some()
    }

    /// Whether no access to this object may take a shortcut.
    #[inline(always)]
    pub fn watches(&self, object: Object) -> bool {
        !self.watched_pages.is_empty() && self.watched_pages.contains_key(&object)
    }
}
