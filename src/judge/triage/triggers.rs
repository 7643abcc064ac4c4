//! The one-word changes that cure a fault: a qualifier or pragma less, or `__noinline__` or
//! `volatile` more. None of them changes what a valid program means.

use super::experiments::Trial;
use super::workaround::{self, Remedy};
use super::{Cell, Request, Row, Table};
use crate::findings::Finding;
use crate::judge::experiment::{Change, Comparison};
use crate::shrink::case::Case;
use crate::shrink::source::{Node, Span, Tree};
use crate::toolchain::answer::Answer;
use anyhow::Result;
use rayon::prelude::*;

/// Of each kind, in a case that has not been reduced.
const MOST_CHANGES: usize = 32;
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

#[derive(Default)]
pub struct Cures {
    pub tried: Vec<(Change, Cell)>,
    pub remedy: Option<Remedy>,
    /// The undefined behaviour in the user's own source that a run goes on after.
    pub in_the_original: Vec<Finding>,
    /// The user's lines of which something is left in the case.
    pub lines: std::collections::BTreeSet<crate::findings::Site>,
}

fn removals(case: &Case, tree: &Tree) -> Vec<Change> {
    let is_hint = |span: &&Span| {
        HINTS.contains(&tree.word(span.start)) || tree.word(span.start + 1) == "pragma"
    };
    tree.masked.iter().filter(is_hint).cloned().map(|span| Change::removal(case, span)).collect()
}

pub fn no_inlining(tree: &Tree, function: Node) -> Option<Change> {
    let head = || function.span().take_while(|&at| tree.word(at) != "(");
    let device = head()
        .find(|&at| tree.word(at) == "__device__")
        .filter(|_| head().all(|at| tree.word(at) != "__noinline__"))?;
    let inlines = head().find(|&at| matches!(tree.word(at), "__forceinline__" | "inline"));
    Some(Change::addition(inlines.map_or(device..device, |at| at..at + 1), "__noinline__"))
}

fn changes(case: &Case) -> Vec<Change> {
    let tree = case.cpp().parse();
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
        .take(MOST_CHANGES)
        .chain(functions.take(MOST_CHANGES))
        .chain(volatile.take(MOST_CHANGES))
        .collect()
}

pub fn cures(request: &Request, comparison: &Comparison, case: &Case) -> Answer<Cures> {
    let seen = comparison.sight_fully(request.tools, case)?;
    let trial = Trial::new(request.tools, comparison, &seen);
    let attempt = |change: Change| {
        trial.run(&comparison.bad, &change.applied(case)).map(|cell| (change, cell))
    };
    let mut tried: Vec<_> = changes(case).into_par_iter().map(attempt).collect::<Result<_>>()?;
    tried.retain(|(change, cell)| change.is_removal() || !matches!(cell, Cell::NotRun(_)));
    let curing: Vec<_> = tried
        .iter()
        .filter(|(_, cell)| *cell == Cell::Right)
        .map(|(change, _)| change.clone())
        .collect();
    let whole = comparison.sight_fully(request.tools, request.original)?;
    let mut in_the_original = whole
        .checked
        .as_ref()
        .map_or(Vec::new(), |checked| comparison.validator.lesser_findings(checked));
    if let Some(checked) = &seen.checked {
        kept_first(&mut in_the_original, &checked.run.findings);
    }
    Ok(Cures {
        remedy: workaround::best(request, comparison, (case, &whole), &curing)?,
        tried,
        in_the_original,
        ..Cures::default()
    })
}

/// Moves those of the original's findings to the front that the reproducer has too, on the same lines.
pub fn kept_first(findings: &mut [Finding], kept: &[Finding]) {
    let accesses = |it: &Finding| (it.kind, it.lines());
    findings.sort_by_key(|finding| kept.iter().all(|other| accesses(other) != accesses(finding)));
}

impl Cures {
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
