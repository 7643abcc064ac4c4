//! Collects the findings of a run, drops duplicates, and names threads and objects in their messages.

use super::ids::{AgentKind, Interned, Object, ThreadId, coordinate};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::program::{NO_SITE, Program, SiteId};
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::findings::{Finding, Kind, Site};
use crate::ptx;
use crate::ptx::launch::{LaunchError, Outcome};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Of findings with one kind, one pair of sites and one promise, only the first is kept.
pub type FindingKey = (Kind, [SiteId; 2], Option<u32>);

/// The findings so far, and the words for what they mention.
pub struct Report<'p> {
    pub program: &'p Program,
    /// The grid and block of the launch under way.
    pub shape: [[u32; 3]; 2],
    pub cluster: [u32; 3],
    pub agents: Vec<(AgentKind, ThreadId)>,
    pub findings: Vec<Finding>,
    /// What tells the findings apart, in their order.
    pub known: Interned<FindingKey>,
    /// The first block in which each instruction wrapped, for each site that it has served.
    pub first_wraps: FxHashMap<(usize, SiteId), u32>,
    pub hit_unmapped_address: bool,
    pub hit_null_pointer: bool,
    pub polls_a_buffer: bool,
    pub unspecified: BTreeMap<UnspecifiedBehaviour, Vec<Site>>,
    pub racing_writes: BTreeSet<[u32; 2]>,
}

impl Report<'_> {
    /// `detail` is called only for a finding that is new.
    pub fn add(&mut self, kind: Kind, sites: [SiteId; 2], detail: impl FnOnce(&Self) -> String) {
        self.add_with_annotation(kind, sites, None, detail);
    }

    #[cold]
    pub fn add_with_annotation(
        &mut self,
        kind: Kind,
        sites @ [a, b]: [SiteId; 2],
        restrict_id: Option<u32>,
        detail: impl FnOnce(&Self) -> String,
    ) {
        if self.try_insert_key((kind, [a.min(b), a.max(b)], restrict_id)) {
            let (detail, sites) = (detail(self), self.program.sites_of(sites));
            self.findings.push(Finding { kind, detail, sites, restrict_id });
        }
    }

    pub fn try_insert_key(&mut self, key @ (kind, ..): FindingKey) -> bool {
        // Lesser findings must not crowd out the first of another kind.
        let is_full = self.findings.len() >= limits::FINDINGS
            && self.findings.iter().any(|finding| finding.kind == kind);
        !is_full && self.known.insert(key)
    }

    /// Adds a finding that ends the run.
    pub fn trap(&mut self, kind: Kind, sites: &[SiteId], detail: String) -> Outcome {
        let ends = [sites.first(), sites.last()].map(|site| site.map_or(NO_SITE, |site| *site));
        let sites = self.program.sites_of(sites.iter().copied());
        let place = sites.first().map(|site| format!("{site}: "));
        let error = match kind {
            Kind::OutOfBounds => LaunchError::IllegalAddress,
            Kind::Misaligned => LaunchError::MisalignedAddress,
            _ => LaunchError::Other,
        };
        let outcome = Outcome::Trapped(error, place.unwrap_or_default() + &detail);
        if self.try_insert_key((kind, [ends[0].min(ends[1]), ends[0].max(ends[1])], None)) {
            self.findings.push(Finding { kind, detail, sites, restrict_id: None });
        }
        outcome
    }

    pub fn record_unspecified(&mut self, behaviour: UnspecifiedBehaviour, site: SiteId) {
        let program = self.program;
        self.unspecified.entry(behaviour).or_insert_with(|| program.sites_of([site, NO_SITE]));
    }

    pub fn share_a_cluster(&self, a: ThreadId, b: ThreadId) -> bool {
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
    pub fn record_wrap(&mut self, pc: usize, site: SiteId, thread: ThreadId) {
        if site != NO_SITE {
            self.first_wraps.entry((pc, site)).or_insert(thread.block());
        }
    }

    #[inline]
    pub fn has_wrapped(&self, pc: usize, site: SiteId) -> bool {
        self.first_wraps.contains_key(&(pc, site))
    }

    /// The findings, and the sites where arithmetic wrapped.
    pub fn finish(mut self) -> (Vec<Finding>, Vec<Site>) {
        let sites = BTreeSet::from_iter(self.first_wraps.into_keys().map(|(_, site)| site));
        let mut wraps =
            Vec::from_iter(sites.iter().map(|&it| self.program.sites[it as usize].clone()));
        wraps.sort();
        // The lesser finding says nothing more where the value is known to matter.
        if self.findings.iter().any(|finding| finding.kind == Kind::Uninitialised) {
            self.findings.retain(|finding| finding.kind != Kind::IndeterminateValue);
        }
        (self.findings, wraps)
    }

    pub fn describe_thread(&self, id: ThreadId) -> String {
        match self.agent(id) {
            _ if id.is_copier() => return "an asynchronous copy".into(),
            Some((AgentKind::Copy | AgentKind::BulkCopy | AgentKind::MapReader, issuer)) => {
                return format!("an asynchronous copy by {}", self.describe_thread(issuer));
            }
            Some((AgentKind::Wgmma, issuer)) => {
                return format!("a `wgmma` by the warpgroup of {}", self.describe_thread(issuer));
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

    pub fn describe_object(&self, object: Object) -> String {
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

    /// Agents are numbered on from the launch's last block.
    pub fn first_agent(&self) -> ThreadId {
        ThreadId::new(self.shape[0].iter().product(), 0)
    }

    /// What it is, and the thread that began its first work.
    pub fn agent(&self, id: ThreadId) -> Option<(AgentKind, ThreadId)> {
        self.agents.get(id.after(self.first_agent())?).copied()
    }

    pub fn is_asynchronous(&self, id: ThreadId) -> bool {
        id.is_copier() || self.agent(id).is_some()
    }
}

fn position(index: u32, extent: [u32; 3]) -> String {
    match ([0, 1, 2].map(|axis| coordinate(index, extent, axis)), extent) {
        ([x, ..], [_, 1, 1]) => x.to_string(),
        ([x, y, _], [.., 1]) => format!("({x}, {y})"),
        ([x, y, z], _) => format!("({x}, {y}, {z})"),
    }
}
