//! The one-word changes that cure a fault: a qualifier or pragma less, or `__noinline__` or
//! `volatile` more. None of them changes what a valid program means.

use super::experiments::Trial;
use super::{Cell, Request, Row, Table, Workaround, workaround};
use crate::answer::Inquiry;
use crate::case::{Case, Edit};
use crate::experiment::Comparison;
use crate::source::{Class, Node, Span, Tree, spell, words};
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

#[derive(Clone, Debug)]
pub enum Change {
    Remove(Span),
    /// A word in the place of these tokens, or before the first of them if there are none.
    Add(Span, &'static str),
}

#[derive(Default)]
pub struct Cures {
    pub tried: Vec<(Change, Cell)>,
    pub workaround: Option<Workaround>,
}

impl Change {
    pub fn span(&self) -> Span {
        let (Change::Remove(span) | Change::Add(span, _)) = self;
        span.clone()
    }

    pub fn applied(&self, case: &Case) -> Case {
        case.edited(&[match self {
            Change::Remove(span) => Edit::Splice(span.clone(), Vec::new()),
            Change::Add(span, word) => Edit::Splice(span.clone(), words(word)),
        }])
    }

    /// As "remove `#pragma unroll`".
    pub fn action(&self, case: &Case) -> String {
        match self {
            Change::Remove(span) => {
                format!("remove `{}`", spell(&case.source.tokens[span.clone()]))
            }
            Change::Add(_, word) => format!("add `{word}`"),
        }
    }

    /// The name that it bears on, unless it is a pragma.
    pub fn subject(&self, case: &Case) -> Option<String> {
        let tokens = &case.source.tokens;
        let rest =
            tokens[self.span().end..].windows(2).filter(|_| tokens[self.span().start].text != "#");
        let mut declared = rest.filter(|pair| {
            pair[0].class == Class::Name
                && !pair[0].text.starts_with("__")
                && "([,)=;".contains(&pair[1].text)
        });
        declared.next().map(|pair| pair[0].text.clone())
    }
}

pub fn removals(tree: &Tree) -> Vec<Change> {
    let is_hint = |span: &&Span| {
        HINTS.contains(&tree.word(span.start)) || tree.word(span.start + 1) == "pragma"
    };
    tree.masked.iter().filter(is_hint).cloned().map(Change::Remove).collect()
}

pub fn no_inlining(tree: &Tree, function: Node) -> Option<Change> {
    let head = || function.span().take_while(|&at| tree.word(at) != "(");
    let device = head()
        .find(|&at| tree.word(at) == "__device__")
        .filter(|_| head().all(|at| tree.word(at) != "__noinline__"))?;
    let inlines = head().find(|&at| matches!(tree.word(at), "__forceinline__" | "inline"));
    Some(Change::Add(inlines.map_or(device..device, |at| at..at + 1), "__noinline__"))
}

fn changes(case: &Case) -> Vec<Change> {
    let tree = case.source.parse();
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
        .map(|kind| Change::Add(kind.span().start..kind.span().start, "volatile"));
    removals(&tree)
        .into_iter()
        .take(MOST_CHANGES)
        .chain(functions.take(MOST_CHANGES))
        .chain(volatile.take(MOST_CHANGES))
        .collect()
}

pub fn cures(request: &Request, comparison: &Comparison, case: &Case) -> Inquiry<Cures> {
    let seen = comparison.sight(request.lab, case)?;
    let trial = Trial::new(request.lab, comparison, &seen);
    let attempt = |change: Change| {
        trial.run(&comparison.bad, &change.applied(case)).map(|cell| (change, cell))
    };
    let mut tried: Vec<_> = changes(case).into_par_iter().map(attempt).collect::<Result<_>>()?;
    tried.retain(|(change, cell)| !matches!((change, cell), (Change::Add(..), Cell::NotRun(_))));
    let curing: Vec<_> = tried
        .iter()
        .filter(|(_, cell)| *cell == Cell::Right)
        .map(|(change, _)| change.clone())
        .collect();
    Ok(Cures { workaround: workaround::best(request, comparison, case, &curing)?, tried })
}

impl Cures {
    pub fn table(&self, case: &Case) -> Table {
        let row = |(change, cell): &(Change, Cell)| {
            let on = change.subject(case).map_or(String::new(), |name| format!(" on `{name}`"));
            Row {
                what: change.action(case) + &on,
                cell: cell.clone(),
                note: format!("line {}", case.source.tokens[change.span().start].line),
            }
        };
        Table { title: "Triggers", rows: self.tried.iter().map(row).collect() }
    }

    /// The first token of each hint that the fault needs.
    pub fn needed(&self) -> impl Iterator<Item = usize> {
        self.tried.iter().filter_map(|tried| match tried {
            (Change::Remove(span), Cell::Right) => Some(span.start),
            _ => None,
        })
    }
}
