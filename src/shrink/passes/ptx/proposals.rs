//! Turns a PTX pass's change into a candidate, which also deletes the instructions that the change
//! makes dead.

use super::PtxCode;
use crate::shrink::case::Edit;
use crate::shrink::search::Candidate;
use crate::shrink::source::ptx::words_at;
use crate::shrink::source::{Span, Token};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use std::hash::{Hash, Hasher};

/// A change with at most this weight is marked as unlikely.
const MAX_UNLIKELY_WEIGHT: f64 = 0.25;

pub struct Proposals<'a> {
    code: &'a PtxCode<'a>,
    pass: &'static str,
    pub candidates: Vec<Candidate<Edit>>,
}

#[derive(Clone, Default)]
pub struct Change {
    /// The instructions to delete.
    pub removed: Vec<usize>,
    /// Replacements, each as an instruction, a span of its tokens, and the new text.
    pub rewritten: Vec<(usize, Span, String)>,
    /// Registers that the new text reads.
    pub reads: Vec<usize>,
    /// Whether to keep loads whose result becomes unused. Such a load may be one side of a race.
    pub keeps_loads: bool,
}

impl Change {
    pub fn removing(removed: impl IntoIterator<Item = usize>) -> Self {
        Self { removed: removed.into_iter().collect(), ..Self::default() }
    }

    pub fn rewriting(instruction: usize, span: Span, text: impl Into<String>) -> Self {
        Self { rewritten: vec![(instruction, span, text.into())], ..Self::default() }
    }
}

impl<'a> Proposals<'a> {
    pub fn new(code: &'a PtxCode<'a>, pass: &'static str) -> Self {
        Self { code, pass, candidates: Vec::new() }
    }

    /// Adds a candidate for `change`. If it makes loads dead, adds a second one that keeps them.
    pub fn add(&mut self, weight: f64, change: Change) {
        let (all, with_loads) =
            (self.splices(&change), self.splices(&Change { keeps_loads: true, ..change }));
        if with_loads.len() < all.len() {
            self.push(weight * 0.3, with_loads, Vec::new());
        }
        self.push(weight, all, Vec::new());
    }

    /// Adds a candidate that deletes `spans` and applies `with`, without dead code elimination.
    pub fn add_deletion(
        &mut self,
        weight: f64,
        spans: impl IntoIterator<Item = Span>,
        with: Vec<Edit>,
    ) {
        self.push(weight, spans.into_iter().map(|span| (span, Vec::new())).collect(), with);
    }

    /// Adds a candidate that changes the launches, buffers or flags.
    pub fn add_setup_edit(&mut self, gain: f64, edit: Edit) {
        let mut id = FxHasher::default();
        edit.hash_setup_change(&mut id);
        let (pass, id, edits) = (self.pass, id.finish(), vec![edit]);
        self.candidates.push(Candidate {
            pass,
            id,
            gain,
            is_priority: false,
            is_unlikely: false,
            edits,
        });
    }

    /// The splices for `change`, followed by dead code elimination.
    fn splices(&self, change: &Change) -> Vec<(Span, Vec<Token>)> {
        let code = self.code;
        let mut removed = FxHashSet::from_iter(change.removed.iter().copied());
        let mut lost_reads: Vec<_> =
            removed.iter().flat_map(|&it| code.instructions[it].reads.clone()).collect();
        let rewritten = change.rewritten.iter().filter(|it| !removed.contains(&it.0));
        let replaced = FxHashSet::from_iter(rewritten.flat_map(|it| it.1.clone()));
        let is_read_at =
            |register: usize, at: usize| code.registers[register].reads.iter().any(|it| it.1 == at);
        lost_reads.extend(
            replaced.iter().filter_map(|&at| code.register_at[at].filter(|&it| is_read_at(it, at))),
        );
        let mut lost = FxHashMap::<usize, usize>::default();
        while let Some(register) = lost_reads.pop() {
            *lost.entry(register).or_default() += 1;
            let is_unread = |it: &usize| {
                lost.get(it).copied().unwrap_or(0) >= code.registers[*it].reads.len()
                    && !change.reads.contains(it)
            };
            for &writer in code.registers[register].writers.iter().filter(|_| is_unread(&register))
            {
                let instruction = &code.instructions[writer];
                let is_kept = change.keeps_loads
                    && instruction.name == "ld"
                    && !code.word(instruction.opcode).contains(".param");
                if instruction.is_pure
                    && !is_kept
                    && instruction.writes.iter().all(is_unread)
                    && removed.insert(writer)
                {
                    let reads = instruction.span.clone().filter(|at| !replaced.contains(at));
                    lost_reads
                        .extend(reads.filter_map(|at| {
                            code.register_at[at].filter(|&it| is_read_at(it, at))
                        }));
                }
            }
        }
        let rewritten = change.rewritten.iter().filter(|it| !removed.contains(&it.0));
        let rewritten = rewritten
            .map(|(_, span, text)| (span.clone(), words_at(text, &code.tokens[span.start])));
        rewritten
            .chain(removed.iter().map(|&it| (code.instructions[it].span.clone(), Vec::new())))
            .collect()
    }

    fn push(&mut self, weight: f64, mut splices: Vec<(Span, Vec<Token>)>, with: Vec<Edit>) {
        splices.sort_by_key(|(span, _)| (span.start, !span.end));
        // Merge adjacent deletions, so that a large candidate has few edits.
        splices.dedup_by(|next, kept| {
            let joins =
                next.0.start < kept.0.end || (next.0.start == kept.0.end && next.1.is_empty());
            if joins {
                kept.0.end = kept.0.end.max(next.0.end);
            }
            joins
        });
        let (tokens, mut id, mut removed) = (self.code.tokens, FxHasher::default(), 0.0);
        for (span, with) in &splices {
            removed += span.len() as f64 - with.len() as f64;
            [span.start, span.end - 1].map(|at| tokens[at].serial).hash(&mut id);
            with.iter().for_each(|token| token.text.hash(&mut id));
        }
        if splices.is_empty() || removed < 0.0 {
            return;
        }
        let edits = splices.into_iter().map(|(span, with)| Edit::Splice(span, with)).chain(with);
        self.candidates.push(Candidate {
            pass: self.pass,
            id: id.finish(),
            gain: (removed + 0.3) * weight,
            is_priority: false,
            is_unlikely: weight <= MAX_UNLIKELY_WEIGHT,
            edits: edits.collect(),
        });
    }
}
