//! Estimates the retained size of each use of a name: how many tokens of declarations would become
//! dead without it. In a large case, one short call can keep a whole library alive.

use crate::shrink::source::{NameKind, Names, Tree};
use rustc_hash::FxHashMap;

/// Returns prefix sums of the retained size per token. A declaration's tokens, and what those
/// retain, are divided equally among its uses.
pub fn prefix_sums(tree: &Tree, names: &Names) -> Vec<f64> {
    let mut known = FxHashMap::default();
    let mut totals = vec![0.0];
    for token in 0..tree.tokens.len() {
        totals.push(totals[token] + of_use(token, names, &mut known, 0));
    }
    totals
}

/// Limits the recursion, since a chain of declarations can be as long as the source.
const MAX_DEPTH: usize = 200;

fn of_use<'a>(
    token: usize,
    names: &Names<'a>,
    known: &mut FxHashMap<&'a str, f64>,
    depth: usize,
) -> f64 {
    let is_use = |symbol: &&crate::shrink::source::Symbol| {
        !symbol.is_local && symbol.sort != NameKind::Namespace && !symbol.is_declared_at(token)
    };
    let Some(symbol) = names.at(token).filter(is_use).filter(|_| depth < MAX_DEPTH) else {
        return 0.0;
    };
    if let Some(&per_use) = known.get(symbol.name) {
        return per_use;
    }
    // A recursive use retains nothing more.
    known.insert(symbol.name, 0.0);
    let spans: Vec<_> =
        symbol.declarations.iter().map(|(_, node)| node.with_prefix().span()).collect();
    let tokens = spans.iter().cloned().flatten();
    let all: f64 = tokens.map(|at| 1.0 + of_use(at, names, known, depth + 1)).sum();
    let uses = symbol.uses.iter().filter(|at| !spans.iter().any(|span| span.contains(at)));
    let per_use = all / uses.count().max(1) as f64;
    known.insert(symbol.name, per_use);
    per_use
}
