//! Searches for a change to the user's source that removes the cause of a finding.
//!
//! A fix counts as tested only if the checks leave no finding of its kind and report none of a new
//! kind, and if the user's own files compile with its patch. No part of it can be left out.

mod larger_launches;
mod ordering;

use super::patch::{self, Original};
use crate::findings::{Finding, Kind};
use crate::judge::experiment::rewrites::{for_doubt, ordering_statements};
use crate::judge::experiment::{Change, CheckedRun, SourceDoubt, Validator};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::shrink::source::Span;
use crate::toolchain::answer::{Answer, Fix, optional};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The most rewrites to try. Each costs up to three builds.
const MAX_REWRITES: usize = 6;
/// Several rounds may be needed, since one violated `__restrict__` can hide another on the same memory.
const MAX_RESTRICT_ROUNDS: usize = 4;

type Edit = (Span, String);

pub struct TestedFix {
    pub change: Change,
    pub fix: Fix,
    /// The kinds of finding that the change removes completely.
    pub removes: BTreeSet<Kind>,
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub tools: &'a Tools,
    pub validator: &'a Validator,
    pub original: Original<'a>,
    /// The original's checked run, with the findings of the instrumented build.
    pub before: &'a CheckedRun,
    /// The instruction limit to use if the original's run stopped at a finding, since a fixed run gets
    /// further.
    pub budget: u64,
}

/// The checked run of a case, with the findings of its instrumented build.
pub fn examine(
    tools: &Tools,
    validator: &Validator,
    case: &Case,
    budget: u64,
) -> Answer<CheckedRun> {
    let mut checked = validator.run_checks(tools, Compiler::Nvcc, case, budget)?;
    validator.run_instrumented(tools, Compiler::Nvcc, case, &mut checked)?;
    Ok(checked)
}

/// Whether a search has anything to try.
pub fn has_candidates(case: &Case, finding: &Finding) -> bool {
    let Some(source) = case.as_cpp() else { return false };
    finding.kind.breaks_restrict()
        || !ordering_statements(source, finding.kind).is_empty()
        || !rewrites(case, &[finding]).is_empty()
}

/// The changes that might remove the cause of these findings, which are all of one kind.
pub fn rewrites(case: &Case, findings: &[&Finding]) -> Vec<Change> {
    let (Some(first), Some(source)) = (findings.first(), case.as_cpp()) else { return Vec::new() };
    let sites: Vec<_> = findings.iter().flat_map(|finding| finding.sites.clone()).collect();
    let mut changes = for_doubt(source, SourceDoubt::Finding(first.kind), &sites);
    changes.truncate(MAX_REWRITES);
    // The variables that the findings name are the likeliest.
    let named = changes.last().filter(|all| all.is_divisible()).and_then(|all| {
        let is_named = |edit: &&Edit| {
            let name = Change::subject_of(edit, case).map(|name| format!("`{name}`"));
            name.is_some_and(|name| findings.iter().any(|it| it.detail.contains(&name)))
        };
        Change::of(all.action.clone(), all.edits.iter().filter(is_named).cloned())
    });
    named.into_iter().chain(changes).collect()
}

fn has_finished(checked: &CheckedRun) -> bool {
    matches!(checked.run.outcome, Outcome::Finished { .. })
}

fn is_alike(a: Kind, b: Kind) -> bool {
    a == b || (a.breaks_restrict() && b.breaks_restrict())
}

impl Search<'_> {
    pub fn run(&self, kind: Kind) -> Result<Option<TestedFix>> {
        let (case, findings) = (self.original.0, self.findings(self.before, kind));
        let Some(source) = case.as_cpp() else { return Ok(None) };
        if findings.is_empty() {
            return Ok(None);
        }
        if kind.breaks_restrict() {
            return self.without_violated_restricts(kind);
        }
        let statements = ordering_statements(source, kind);
        if !statements.is_empty() {
            return ordering::search(self, kind, statements);
        }
        for change in rewrites(case, &findings) {
            if !self.is_a_fix(&change, kind)? {
                continue;
            }
            let change = self.minimised(change, kind)?;
            if let Some(tested) = self.with_patch(change, [kind].into())? {
                return Ok(Some(tested));
            }
        }
        Ok(None)
    }

    /// The findings of this kind that are not waived.
    fn findings<'a>(&self, checked: &'a CheckedRun, kind: Kind) -> Vec<&'a Finding> {
        let counts = |it: &&Finding| is_alike(it.kind, kind) && !self.validator.waives(it);
        checked.run.findings.iter().filter(counts).collect()
    }

    fn budget(&self) -> u64 {
        if has_finished(self.before) { self.before.budget() } else { self.budget }
    }

    /// Whether the run of a changed case ends, has had the same checks, and has nothing new.
    fn is_no_worse(&self, before: &CheckedRun, after: &CheckedRun) -> bool {
        let is_known = |finding: &Finding| {
            // A run that stopped early has not shown all of the source's findings. But a barrier that
            // some threads skip may still be caused by the change.
            (!has_finished(before) && finding.kind != Kind::ExitBeforeBarrier)
                || before.run.findings.iter().any(|it| is_alike(it.kind, finding.kind))
                || self.validator.waives(finding)
                // A race hides these, since it makes the values differ.
                || matches!(finding.kind, Kind::SameValueRace | Kind::AtomicOrder)
        };
        has_finished(after)
            && after.run.findings.iter().all(is_known)
            && (before.doubts.lacks_instrumentation || !after.doubts.lacks_instrumentation)
    }

    /// Returns `None` unless the changed case builds and is no worse.
    fn check_changed(&self, changed: &Case) -> Result<Option<CheckedRun>> {
        let checked = optional(examine(self.tools, self.validator, changed, self.budget()))?;
        Ok(checked.filter(|checked| self.is_no_worse(self.before, checked)))
    }

    /// Tries the uninstrumented build first, since that rejects most changes.
    fn is_a_fix(&self, change: &Change, kind: Kind) -> Result<bool> {
        let changed = change.applied(self.original.0);
        let is_fixed = |checked: CheckedRun| self.findings(&checked, kind).is_empty();
        let plain = optional(self.validator.run_checks(
            self.tools,
            Compiler::Nvcc,
            &changed,
            self.budget(),
        ))?;
        Ok(plain.is_some_and(is_fixed) && self.check_changed(&changed)?.is_some_and(is_fixed))
    }

    fn minimised(&self, change: Change, kind: Kind) -> Result<Change> {
        if !change.is_divisible() {
            return Ok(change);
        }
        let part = |edits: &[Edit]| Change::of(change.action.clone(), edits.to_vec());
        let suffices =
            |edits: &[Edit]| part(edits).map_or(Ok(false), |it| self.is_a_fix(&it, kind));
        Ok(part(&minimal_subset(&[], &change.edits, &suffices)?).unwrap_or(change))
    }

    fn without_violated_restricts(&self, kind: Kind) -> Result<Option<TestedFix>> {
        let case = self.original.0;
        // The tokens of a changed case are shared with the original, though their indices differ.
        let removals = |changed: &Case, checked: &CheckedRun| -> Vec<Edit> {
            let ids = self.findings(checked, kind).into_iter().filter_map(|it| it.restrict_id);
            let tokens = ids.filter_map(|at| changed.source.tokens.get(at as usize));
            let found =
                tokens.filter(|token| token.text.starts_with("__restrict")).filter_map(|token| {
                    case.source.tokens.iter().position(|it| Arc::ptr_eq(it, token))
                });
            found.map(|at| (at..at + 1, String::new())).collect()
        };
        let mut edits = removals(case, self.before);
        for _ in 0..MAX_RESTRICT_ROUNDS {
            let Some(change) = Change::of("remove `__restrict__`", edits.clone()) else { break };
            let changed = change.applied(case);
            let Some(after) = self.check_changed(&changed)? else { break };
            if self.findings(&after, kind).is_empty() {
                let removes = [Kind::RestrictExchange, Kind::RestrictAlias];
                return self.with_patch(change, removes.into());
            }
            edits.extend(removals(&changed, &after));
        }
        Ok(None)
    }

    fn with_patch(&self, change: Change, removes: BTreeSet<Kind>) -> Result<Option<TestedFix>> {
        let fix = patch::compiled(self.tools, &self.validator.build, self.original, &change, None)?;
        Ok(fix.map(|it| TestedFix { change, fix: it, removes }))
    }
}

/// A subset of `items` that suffices together with `given`, and from which no item can be removed.
/// `given` must suffice with all of `items`, and not alone. This is Junker's QuickXplain.
fn minimal_subset<T: Clone>(
    given: &[T],
    items: &[T],
    suffices: &impl Fn(&[T]) -> Result<bool>,
) -> Result<Vec<T>> {
    if items.len() <= 1 {
        return Ok(items.to_vec());
    }
    let of_half = |given: &[T], half: &[T]| match suffices(given)? {
        true => Ok(Vec::new()),
        false => minimal_subset(given, half, suffices),
    };
    let (first, second) = items.split_at(items.len() / 2);
    let of_second = of_half(&[given, first].concat(), second)?;
    let of_first = match of_second.is_empty() {
        true => minimal_subset(given, first, suffices)?,
        false => of_half(&[given, &of_second].concat(), first)?,
    };
    Ok([of_first, of_second].concat())
}

#[cfg(test)]
mod tests {
    use super::minimal_subset;

    #[test]
    fn only_the_needed_items_are_kept() {
        let all = Vec::from_iter(0..29);
        for wanted in [&[0][..], &[28], &[3, 17, 18]] {
            let suffices = |some: &[u32]| Ok(wanted.iter().all(|it| some.contains(it)));
            assert_eq!(minimal_subset(&[], &all, &suffices).unwrap(), wanted);
        }
    }
}
