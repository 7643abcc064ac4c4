//! Merges the results of another checker (a shard's, or another schedule's) into that of the main run.

use super::ids::Interned;
use super::report::FindingKey;
use super::shadow::Tag;
use super::state::{Checker, Contention, Origin, Overwrites, PageSet, Publications};
use crate::emulator::interpreter::program::SiteId;
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::findings::{Finding, Kind, Site};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// A checker's results, with nothing that is bound to the thread that made them.
pub struct CheckerResults {
    findings: Vec<(FindingKey, Finding)>,
    first_wraps: FxHashMap<(usize, SiteId), u32>,
    hit_unmapped_address: bool,
    hit_null_pointer: bool,
    unspecified: BTreeMap<UnspecifiedBehaviour, Vec<Site>>,
    racing_writes: BTreeSet<[u32; 2]>,
    contention: Contention,
    publications: Publications,
    overwrites: Overwrites,
    suspect_pages: PageSet,
    tag_tables: TagTables,
}

/// What the notes of one checker's values stand for.
#[derive(Clone)]
pub struct TagTables {
    origins: Interned<Origin>,
    provenances: Interned<Vec<u32>>,
}

impl Checker<'_> {
    pub fn tag_tables(&self) -> TagTables {
        TagTables { origins: self.origins.clone(), provenances: self.restrict.provenances.clone() }
    }

    /// For a new checker, which is to read another's memory.
    pub fn inherit(&mut self, tag_tables: TagTables) {
        (self.origins, self.restrict.provenances) = (tag_tables.origins, tag_tables.provenances);
    }

    pub fn into_results(self) -> CheckerResults {
        let Self {
            report,
            contention,
            publications,
            overwrites,
            suspect_pages,
            origins,
            restrict,
            ..
        } = self;
        CheckerResults {
            findings: report.known.into_iter().zip(report.findings).collect(),
            first_wraps: report.first_wraps,
            hit_unmapped_address: report.hit_unmapped_address,
            hit_null_pointer: report.hit_null_pointer,
            unspecified: report.unspecified,
            racing_writes: report.racing_writes,
            contention,
            publications,
            overwrites,
            suspect_pages,
            tag_tables: TagTables { origins, provenances: restrict.provenances },
        }
    }

    /// This checker's note for one of the harvest's.
    pub fn import_tag(&mut self, results: &CheckerResults, tag: Tag) -> Tag {
        match tag.as_origin() {
            Tag::NONE => {
                self.restrict.provenance(results.tag_tables.provenances[tag.0 as usize].clone())
            }
            _ => self.intern(results.tag_tables.origins[tag.origin()], tag.is_computed()),
        }
    }

    /// Takes what another run of the same plan has found wrong with the order of accesses.
    pub fn merge_races(&mut self, other: CheckerResults) {
        use Kind::*;
        for (key, finding) in other.findings {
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
            if is_about_order && self.report.try_insert_key(key) {
                self.report.findings.push(finding);
            }
        }
        self.report.racing_writes.extend(other.racing_writes);
        self.publications.extend(other.publications);
    }

    /// As if it had itself checked those blocks, after all that it has so far.
    pub fn merge(&mut self, results: CheckerResults) {
        let report = &mut self.report;
        for (key, finding) in results.findings {
            if report.try_insert_key(key) {
                report.findings.push(finding);
            }
        }
        for (instruction, block) in results.first_wraps {
            report.first_wraps.entry(instruction).or_insert(block);
        }
        report.racing_writes.extend(results.racing_writes);
        report.hit_unmapped_address |= results.hit_unmapped_address;
        report.hit_null_pointer |= results.hit_null_pointer;
        for (behaviour, sites) in results.unspecified {
            report.unspecified.entry(behaviour).or_insert(sites);
        }
        self.publications.extend(results.publications);
        self.overwrites.extend(results.overwrites);
        for (object, pages) in results.suspect_pages {
            self.suspect_pages.entry(object).or_default().extend(pages);
        }
        let (own, other) = (self.contention, results.contention);
        self.contention = Contention {
            volatile: own.volatile.or(other.volatile),
            atomic: own.atomic.or(other.atomic),
            mixed_with_atomic: own.mixed_with_atomic.or(other.mixed_with_atomic),
            has_order_sensitive_atomic: own.has_order_sensitive_atomic
                || other.has_order_sensitive_atomic,
            early_read: own.early_read.or(other.early_read),
            has_acquired: own.has_acquired || other.has_acquired,
            polled: own.polled || other.polled,
        };
    }
}
