//! Merges the results of another checker (a shard's, or another schedule's) into that of the main run.

use super::ids::Interned;
use super::report::Sameness;
use super::shadow::Note;
use super::state::{Checker, Contest, Handovers, Origin, Overwrites, Pages};
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::findings::{Finding, Kind, Site};
use std::collections::{BTreeMap, BTreeSet};

/// A checker's results, with nothing that is bound to the thread that made them.
pub struct Harvest {
    findings: Vec<(Sameness, Finding)>,
    wrapped: Vec<bool>,
    went_wild: bool,
    unspecified: BTreeMap<UnspecifiedBehaviour, Vec<Site>>,
    racing_writes: BTreeSet<[u32; 2]>,
    contest: Contest,
    handovers: Handovers,
    overwrites: Overwrites,
    suspect_pages: Pages,
    notes: Notes,
}

/// What the notes of one checker's values stand for.
#[derive(Clone)]
pub struct Notes {
    origins: Interned<Origin>,
    lineages: Interned<Vec<u32>>,
}

impl Checker<'_> {
    pub fn notes(&self) -> Notes {
        Notes { origins: self.origins.clone(), lineages: self.promises.lineages.clone() }
    }

    /// For a new checker, which is to read another's memory.
    pub fn inherit(&mut self, notes: Notes) {
        (self.origins, self.promises.lineages) = (notes.origins, notes.lineages);
    }

    pub fn harvest(self) -> Harvest {
        let Self {
            report, contest, handovers, overwrites, suspect_pages, origins, promises, ..
        } = self;
        Harvest {
            findings: report.known.into_iter().zip(report.findings).collect(),
            wrapped: report.wrapped,
            went_wild: report.went_wild,
            unspecified: report.unspecified,
            racing_writes: report.racing_writes,
            contest,
            handovers,
            overwrites,
            suspect_pages,
            notes: Notes { origins, lineages: promises.lineages },
        }
    }

    /// This checker's note for one of the harvest's.
    pub fn translate(&mut self, harvest: &Harvest, note: Note) -> Note {
        match note.as_origin() {
            Note::NONE => self.promises.lineage(harvest.notes.lineages[note.0 as usize].clone()),
            _ => self.intern(harvest.notes.origins[note.origin()], note.is_computed()),
        }
    }

    /// Takes what another run of the same plan has found wrong with the order of accesses.
    pub fn take_races(&mut self, other: Harvest) {
        use Kind::*;
        for (sameness, finding) in other.findings {
            let is_about_order = matches!(
                finding.kind,
                SharedRace
                    | GlobalRace
                    | UnawaitedCopy
                    | UnfencedRead
                    | UnfencedVolatile
                    | RacyRead
                    | MissingSyncwarp
                    | NarrowScope
            );
            if is_about_order && self.report.admits(sameness) {
                self.report.findings.push(finding);
            }
        }
        self.report.racing_writes.extend(other.racing_writes);
        self.handovers.extend(other.handovers);
    }

    /// As if it had itself checked those blocks, after all that it has so far.
    pub fn take_in(&mut self, harvest: Harvest) {
        let report = &mut self.report;
        for (sameness, finding) in harvest.findings {
            if report.admits(sameness) {
                report.findings.push(finding);
            }
        }
        report.wrapped.iter_mut().zip(harvest.wrapped).for_each(|(own, other)| *own |= other);
        report.racing_writes.extend(harvest.racing_writes);
        report.went_wild |= harvest.went_wild;
        for (liberty, sites) in harvest.unspecified {
            report.unspecified.entry(liberty).or_insert(sites);
        }
        self.handovers.extend(harvest.handovers);
        self.overwrites.extend(harvest.overwrites);
        for (object, pages) in harvest.suspect_pages {
            self.suspect_pages.entry(object).or_default().extend(pages);
        }
        let (own, other) = (self.contest, harvest.contest);
        self.contest = Contest {
            volatile: own.volatile.or(other.volatile),
            atomic: own.atomic.or(other.atomic),
            beside_atomic: own.beside_atomic.or(other.beside_atomic),
            has_tickets: own.has_tickets || other.has_tickets,
            early_read: own.early_read.or(other.early_read),
            polled: own.polled || other.polled,
        };
    }
}
