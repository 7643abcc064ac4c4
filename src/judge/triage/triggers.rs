//! Finds a fault's triggers: the one-word changes that make it disappear. Each removes a qualifier or a
//! pragma, or adds `__noinline__` or `volatile`, so none changes what a valid program means.

use super::tester::BuildTester;
use super::workaround::{self, Workaround, no_inlining};
use super::{Cell, Request, Row, Table};
use crate::findings::Finding;
use crate::judge::experiment::{Change, Comparison};
use crate::shrink::case::Case;
use crate::shrink::source::{Node, Span, Tree};
use crate::toolchain::answer::Answer;
use anyhow::Result;
use rayon::prelude::*;

/// The most changes of each kind to try. Only a case that has not been reduced has more.
const MAX_CHANGES: usize = 32;
const HINTS: [&str; 8] = [
    "__restrict__",
    "__restrict",
    "__forceinline__",
    "__noinline__",
    "__launch_bounds__",
    "__maxnreg__",
    "__grid_constant__",
    "_Pragma",
];

/// The results of testing the triggers, and what that revealed about the original.
#[derive(Default)]
pub struct Workarounds {
    pub tried: Vec<(Change, Cell)>,
    pub workaround: Option<Workaround>,
    /// The findings in the user's own source that a run continues after.
    pub in_the_original: Vec<Finding>,
    /// The lines of the original that still have a token in the reduced case.
    pub lines: std::collections::BTreeSet<crate::findings::Site>,
}

fn removals(case: &Case, tree: &Tree) -> Vec<Change> {
    let is_hint = |span: &&Span| {
        HINTS.contains(&tree.word(span.start)) || tree.word(span.start + 1) == "pragma"
    };
    tree.masked.iter().filter(is_hint).cloned().map(|span| Change::removal(case, span)).collect()
}

fn changes(case: &Case) -> Vec<Change> {
    let Some(source) = case.as_cpp() else { return Vec::new() };
    let tree = source.parse();
    let functions =
        tree.of_kind("function_definition").filter_map(|function| no_inlining(&tree, function));
    let is_memory = |node: &Node| {
        node.kind() == "declaration"
            || (node.kind() == "parameter_declaration" && node.has_word("*"))
    };
    let declarations = tree.nodes().filter(|node| {
        is_memory(node) && !node.has_word("volatile") && !node.has_word("constexpr")
    });
    let volatile = declarations
        .filter_map(|node| node.field("type"))
        .map(|kind| Change::addition(kind.span().start..kind.span().start, "volatile"));
    removals(case, &tree)
        .into_iter()
        .take(MAX_CHANGES)
        .chain(functions.take(MAX_CHANGES))
        .chain(volatile.take(MAX_CHANGES))
        .collect()
}

pub fn test_all(request: &Request, comparison: &Comparison, case: &Case) -> Answer<Workarounds> {
    let observation = comparison.observe_instrumented(request.tools, case)?;
    let tester = BuildTester::new(request.tools, comparison, &observation);
    let attempt = |change: Change| {
        tester.run(&comparison.bad, &change.applied(case)).map(|cell| (change, cell))
    };
    let mut tried: Vec<_> = changes(case).into_par_iter().map(attempt).collect::<Result<_>>()?;
    tried.retain(|(change, cell)| change.is_removal() || !matches!(cell, Cell::NotRun(_)));
    let fixes: Vec<_> = tried
        .iter()
        .filter(|(_, cell)| *cell == Cell::Right)
        .map(|(change, _)| change.clone())
        .collect();
    let of_original = comparison.observe_instrumented(request.tools, request.original)?;
    let mut in_the_original = of_original
        .checked
        .as_ref()
        .map_or(Vec::new(), |checked| comparison.validator.non_fatal_findings(checked));
    if let Some(checked) = &observation.checked {
        kept_first(&mut in_the_original, &checked.run.findings);
    }
    Ok(Workarounds {
        workaround: workaround::best(request, comparison, (case, &of_original), &fixes)?,
        tried,
        in_the_original,
        ..Workarounds::default()
    })
}

/// Moves the original's findings to the front if the reduced case has them too, on the same lines.
pub fn kept_first(findings: &mut [Finding], kept: &[Finding]) {
    let accesses = |it: &Finding| (it.kind, it.lines());
    findings.sort_by_key(|finding| kept.iter().all(|other| accesses(other) != accesses(finding)));
}

impl Workarounds {
    pub fn table(&self, case: &Case) -> Table {
        let row = |(change, cell): &(Change, Cell)| {
            let on = change.subject(case).map_or(String::new(), |name| format!(" on `{name}`"));
            Row {
                what: format!("{}{on}", change.action),
                cell: cell.clone(),
                note: format!("line {}", case.source.tokens[change.span().start].line),
            }
        };
        Table::new("Triggers", self.tried.iter().map(row).collect())
    }

    /// The first token of each hint that the fault needs.
    pub fn needed(&self) -> impl Iterator<Item = usize> {
        self.tried.iter().filter_map(|tried| match tried {
            (change, Cell::Right) if change.is_removal() => Some(change.span().start),
            _ => None,
        })
    }
}
