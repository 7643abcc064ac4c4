//! Turns a pass's edits into candidates, estimates their gain, and drops those that cannot be
//! accepted.

use super::CaseView;
use crate::shrink::case::Edit;
use crate::shrink::search::Candidate;
use crate::shrink::source::Span;
use rustc_hash::{FxHashSet, FxHasher};
use std::hash::{Hash, Hasher};

/// The estimated chance that code compiles if it still uses a deleted global name. It is not zero,
/// since globals are bound by spelling only.
const DANGLING_GLOBAL: f64 = 0.002;

/// A source edit with at most this weight is marked as unlikely.
const MAX_UNLIKELY_WEIGHT: f64 = 0.25;

pub struct Proposals<'a> {
    view: &'a CaseView<'a>,
    pass: &'static str,
    bonus: f64,
    candidates: Vec<Candidate<Edit>>,
}

impl<'a> Proposals<'a> {
    pub fn new(view: &'a CaseView<'a>, pass: &'static str, bonus: f64) -> Self {
        Self { view, pass, bonus, candidates: Vec::new() }
    }

    pub fn into_candidates(self) -> Vec<Candidate<Edit>> {
        self.candidates
    }

    pub fn add(&mut self, edits: impl IntoIterator<Item = Edit>) {
        self.add_weighted(1.0, edits);
    }

    /// Adds a candidate whose gain is scaled by `weight`, as it is less likely to succeed or more
    /// valuable than the pass's others.
    pub fn add_weighted(&mut self, weight: f64, edits: impl IntoIterator<Item = Edit>) {
        self.candidates.extend(self.candidate(weight, edits));
    }

    /// Adds a candidate that is tried before all others, since it makes later tests much cheaper.
    pub fn add_priority(&mut self, edits: impl IntoIterator<Item = Edit>) {
        let candidate = self.candidate(1.0, edits);
        self.candidates
            .extend(candidate.map(|candidate| Candidate { is_priority: true, ..candidate }));
    }

    fn candidate(
        &self,
        weight: f64,
        edits: impl IntoIterator<Item = Edit>,
    ) -> Option<Candidate<Edit>> {
        let edits =
            without_overlaps(edits.into_iter().collect()).filter(|edits| !edits.is_empty())?;
        let (tokens, mut removed, mut id) = (self.view.tree.tokens, 0.0, FxHasher::default());
        for edit in &edits {
            match edit {
                Edit::Splice(span, with) => {
                    let old = &tokens[span.clone()];
                    if old.iter().any(|token| token.kept) {
                        return None;
                    }
                    removed += old.len() as f64 - with.len() as f64;
                    (old.first().map(|token| token.serial), old.last().map(|token| token.serial))
                        .hash(&mut id);
                    with.iter().for_each(|token| token.text.hash(&mut id));
                }
                _ => edit.hash_setup_change(&mut id),
            }
        }
        let gain = (removed + self.bonus).max(0.01) * weight * self.chance_to_compile(&edits)?;
        let gain =
            if self.view.is_large() { self.gain_when_large(&edits, gain, weight) } else { gain };
        let is_unlikely = weight <= MAX_UNLIKELY_WEIGHT
            && edits.iter().all(|edit| matches!(edit, Edit::Splice(..)));
        // Allow one extra token, since `>>` is two tokens here but one in the size order.
        (removed >= -1.0).then(|| Candidate {
            pass: self.pass,
            id: id.finish(),
            gain,
            is_priority: false,
            is_unlikely,
            edits,
        })
    }

    /// Adjusts `gain` for a large case, where deleting uses matters most: slicing then deletes the
    /// declarations.
    fn gain_when_large(&self, edits: &[Edit], gain: f64, weight: f64) -> f64 {
        let (view, tokens) = (self.view, self.view.tree.tokens.len() as f64);
        let (mut freed, mut is_in_code, mut is_only_in_code) = (0.0, false, true);
        for edit in edits {
            let Edit::Splice(span, with) = edit else { continue };
            let mut around = view.tree.owner(span.start.min(view.tree.tokens.len() - 1)).upwards();
            let is_in_a_body =
                around.any(|it| it.kind() == "compound_statement" && it.span().start < span.start);
            let is_include = view.tree.word(span.start + 1) == "include";
            is_in_code |= is_in_a_body || is_include;
            is_only_in_code &= is_in_a_body || is_include;
            // Tokens that are only moved still retain their declarations.
            let is_moved = with.iter().any(|token| token.line > 0);
            freed += if is_in_a_body && !is_moved { view.retained_size(span) } else { 0.0 };
        }
        match edits {
            // A shorter run makes every later test quicker.
            [Edit::Launch(..)] => gain * tokens / 500.0,
            _ if is_in_code && is_only_in_code && self.chance_to_compile(edits) == Some(1.0) => {
                gain + freed * weight
            }
            _ if is_in_code => gain,
            _ => gain.sqrt().min(gain),
        }
    }

    /// Returns `None` if the edits delete a declaration that is certainly still needed.
    fn chance_to_compile(&self, edits: &[Edit]) -> Option<f64> {
        let (mut spans, mut moved) = (Vec::<&Span>::new(), FxHashSet::default());
        for edit in edits {
            if let Edit::Splice(span, with) = edit {
                spans.push(span);
                moved.extend(with.iter().filter(|token| token.line > 0).map(|token| token.serial));
            }
        }
        let is_gone = |token: usize| {
            let span = spans.get(spans.partition_point(|span| span.end <= token));
            span.is_some_and(|span| span.contains(&token))
                && !moved.contains(&self.view.tree.tokens[token].serial)
        };
        let changes_setup = spans.len() < edits.len();
        let mut chance = 1.0;
        for token in spans.iter().flat_map(|span| (*span).clone()) {
            let Some(symbol) =
                self.view.names.at(token).filter(|symbol| symbol.declarations[0].0 == token)
            else {
                continue;
            };
            if !symbol.declarations.iter().all(|(name, _)| is_gone(*name)) {
                continue;
            }
            if !symbol.is_local && !changes_setup && self.view.is_launched(symbol.name) {
                return None;
            }
            if !symbol.uses.iter().all(|&token| is_gone(token)) {
                chance = (!symbol.is_local).then_some(DANGLING_GLOBAL)?;
            }
        }
        Some(chance)
    }
}

/// Sorts the splices by position, before the other edits. Drops a splice that lies within another,
/// and merges overlapping deletions. Returns `None` for any other overlap.
fn without_overlaps(mut edits: Vec<Edit>) -> Option<Vec<Edit>> {
    edits.retain(
        |edit| !matches!(edit, Edit::Splice(span, with) if span.is_empty() && with.is_empty()),
    );
    edits.sort_by_key(|edit| match edit {
        Edit::Splice(span, _) => (span.start, !span.end),
        _ => (usize::MAX, 0),
    });
    let mut kept: Vec<Edit> = Vec::new();
    for edit in edits {
        match (kept.last_mut(), edit) {
            (Some(Edit::Splice(last, before)), Edit::Splice(span, with))
                if span.start < last.end =>
            {
                if span.end > last.end {
                    last.end = (before.is_empty() && with.is_empty()).then_some(span.end)?;
                }
            }
            (_, edit) => kept.push(edit),
        }
    }
    Some(kept)
}
