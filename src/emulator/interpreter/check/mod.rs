//! What a checked run keeps besides the program's own state, and the findings that it makes.

mod actor;
mod agent;
mod clock;
mod footprint;
mod handover;
mod harvest;
mod history;
mod origin;
mod promise;
mod race;
mod readers;
mod shadow;
mod view;

pub use actor::{Actor, Knowledge, ThreadId};
pub use agent::{Agent, Phases, Stamp};
pub use footprint::{Footprint, Use};
pub use harvest::Harvest;
pub use history::{History, Routine};
pub use origin::Cause;
pub use race::{Contest, Touch};
pub use readers::Pages;
pub use shadow::{Note, Shadow, Value, flow};
pub use view::Ordering;

use super::program::{NO_SITE, Program, SiteId};
use super::{UnspecifiedBehaviour, limits};
use crate::findings::{Finding, Kind, Site};
use crate::ptx;
use crate::ptx::launch::LaunchError;
use crate::ptx::launch::Outcome;
use history::Manner;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use std::collections::{BTreeMap, BTreeSet};

/// Numbers its members in the order met.
type Interned<T> = IndexSet<T, FxBuildHasher>;

/// Of findings with one kind, one pair of sites and one promise, only the first is kept.
type Sameness = (Kind, [SiteId; 2], Option<u32>);

/// Something that memory belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Object {
    Global(usize),
    /// Numbered through the blocks of a cluster.
    Shared(usize),
    Local,
}

pub struct Checker<'p> {
    pub report: Report<'p>,
    pub contest: Contest,
    /// Kept only on request.
    pub footprint: Option<Footprint>,
    /// A tainted value has reached a branch, an address or memory.
    pub has_tainted_use: bool,
    origins: Interned<origin::Origin>,
    promises: promise::Promises,
    peeks: race::Peeks,
    pub handovers: handover::Handovers,
    pub overwrites: handover::Overwrites,
    /// Where an access that was not kept may have raced, and where all are kept.
    pub suspect_pages: Pages,
    pub watched_pages: Pages,
    /// What the histories of the blocks under way and of global memory take.
    history_bytes: usize,
}

/// The findings so far, and the words for what they mention.
pub struct Report<'p> {
    program: &'p Program,
    /// The grid and block of the launch under way.
    shape: [[u32; 3]; 2],
    cluster: [u32; 3],
    agents: Vec<(Agent, ThreadId)>,
    findings: Vec<Finding>,
    /// What tells the findings apart, in their order.
    known: Interned<Sameness>,
    /// One for each site.
    wrapped: Vec<bool>,
    pub went_wild: bool,
    pub polls_a_buffer: bool,
    pub unspecified: BTreeMap<UnspecifiedBehaviour, Vec<Site>>,
    pub racing_writes: BTreeSet<[u32; 2]>,
}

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
            origins: Interned::from_iter([origin::Origin::REGISTER]),
            promises: promise::Promises::new(),
            peeks: race::Peeks::default(),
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
        self.history_bytes + self.promises.bytes() + clock::live_bytes()
    }
}

impl Report<'_> {
    /// `detail` is called only for a finding that is new.
    pub fn add(&mut self, kind: Kind, sites: [SiteId; 2], detail: impl FnOnce(&Self) -> String) {
        self.add_with_promise(kind, sites, None, detail);
    }

    #[cold]
    fn add_with_promise(
        &mut self,
        kind: Kind,
        sites @ [a, b]: [SiteId; 2],
        promise: Option<u32>,
        detail: impl FnOnce(&Self) -> String,
    ) {
        if self.admits((kind, [a.min(b), a.max(b)], promise)) {
            let (detail, sites) = (detail(self), self.program.sites_of(sites));
            self.findings.push(Finding { kind, detail, sites, promise });
        }
    }

    fn admits(&mut self, sameness @ (kind, ..): Sameness) -> bool {
        // Lesser findings must not crowd out the first of another kind.
        let is_full = self.findings.len() >= limits::FINDINGS
            && self.findings.iter().any(|finding| finding.kind == kind);
        !is_full && self.known.insert(sameness)
    }

    /// Adds a finding that ends the run.
    pub fn fault(&mut self, kind: Kind, sites: &[SiteId], detail: String) -> Outcome {
        let ends = [sites.first(), sites.last()].map(|site| site.map_or(NO_SITE, |site| *site));
        let sites = self.program.sites_of(sites.iter().copied());
        let place = sites.first().map(|site| format!("{site}: "));
        let error = match kind {
            Kind::OutOfBounds => LaunchError::IllegalAddress,
            Kind::Misaligned => LaunchError::MisalignedAddress,
            _ => LaunchError::Other,
        };
        let outcome = Outcome::Trapped(error, place.unwrap_or_default() + &detail);
        if self.admits((kind, [ends[0].min(ends[1]), ends[0].max(ends[1])], None)) {
            self.findings.push(Finding { kind, detail, sites, promise: None });
        }
        outcome
    }

    pub fn take_liberty(&mut self, liberty: UnspecifiedBehaviour, site: SiteId) {
        let program = self.program;
        self.unspecified.entry(liberty).or_insert_with(|| program.sites_of([site, NO_SITE]));
    }

    fn share_a_cluster(&self, a: ThreadId, b: ThreadId) -> bool {
        let of = |id: ThreadId, axis| {
            let thread = self.agent(id).map_or(id, |(_, issuer)| issuer);
            coordinate(thread.block(), self.shape[0], axis) / self.cluster[axis]
        };
        (0..3).all(|axis| of(a, axis) == of(b, axis))
    }

    pub fn has_race(&self) -> bool {
        self.findings.iter().any(|found| matches!(found.kind, Kind::SharedRace | Kind::GlobalRace))
    }

    #[inline]
    pub fn wrap(&mut self, site: SiteId) {
        self.wrapped[site as usize] = site != NO_SITE;
    }

    #[inline]
    pub fn has_wrapped(&self, site: SiteId) -> bool {
        self.wrapped[site as usize]
    }

    /// The findings, and the sites where arithmetic wrapped.
    pub fn finish(mut self) -> (Vec<Finding>, Vec<Site>) {
        let sites = self.program.sites.iter().zip(self.wrapped);
        let mut wraps: Vec<_> = sites.filter(|pair| pair.1).map(|pair| pair.0.clone()).collect();
        wraps.sort();
        // The lesser finding says nothing more where the value is known to matter.
        if self.findings.iter().any(|finding| finding.kind == Kind::Uninitialised) {
            self.findings.retain(|finding| finding.kind != Kind::IndeterminateValue);
        }
        (self.findings, wraps)
    }

    pub fn thread(&self, id: ThreadId) -> String {
        match self.agent(id) {
            _ if id.is_copier() => return "an asynchronous copy".into(),
            Some((Agent::Copy | Agent::BulkCopy | Agent::MapReader, issuer)) => {
                return format!("an asynchronous copy by {}", self.thread(issuer));
            }
            Some((Agent::Product, issuer)) => {
                return format!("a `wgmma` by the warpgroup of {}", self.thread(issuer));
            }
            None => {}
        }
        let [grid, block] = self.shape;
        let thread = format!("thread {}", position(id.in_block(), block));
        if grid == [1; 3] {
            return thread;
        }
        format!("{thread} of block {}", position(id.block(), grid))
    }

    pub fn object(&self, object: Object) -> String {
        let name = match object {
            Object::Local => return "a local variable".into(),
            Object::Shared(index) => {
                Some(&self.program.shared[index % self.program.shared.len()].name)
            }
            Object::Global(index) => self.program.globals.get(index).map(|global| &global.name),
        };
        match name.map(|name| ptx::names::readable(name)) {
            None => "a heap allocation".into(),
            Some(name) => format!("`{}`", name.rsplit("::").next().unwrap_or(&name)),
        }
    }
}

/// Of the `index`th point of a grid or a block.
#[inline]
pub fn coordinate(index: u32, [x, y, _]: [u32; 3], axis: usize) -> u32 {
    match axis {
        0 if index < x => index,
        0 => index % x,
        1 => index / x % y,
        _ => index / x / y,
    }
}

fn position(index: u32, extent: [u32; 3]) -> String {
    match ([0, 1, 2].map(|axis| coordinate(index, extent, axis)), extent) {
        ([x, ..], [_, 1, 1]) => x.to_string(),
        ([x, y, _], [.., 1]) => format!("({x}, {y})"),
        ([x, y, z], _) => format!("({x}, {y}, {z})"),
    }
}
