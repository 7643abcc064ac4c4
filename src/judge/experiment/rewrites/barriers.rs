//! Finds where a barrier or a wait could go to order two accesses. The accesses are often in helper
//! functions, while the barrier belongs in a caller. Calls are matched by name, so the call graph may
//! have extra edges.

use crate::findings::Site;
use crate::judge::experiment::instrument::device_code::has_specifier;
use crate::shrink::case::Case;
use crate::shrink::source::{Class, Node, Tree, declared_name};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

struct Function<'a> {
    node: Node<'a>,
    name: &'a str,
    /// The token of each call, and the name that it calls.
    calls: Vec<(usize, &'a str)>,
}

/// For each finding's sites, the first tokens of the statements before which a barrier could go.
pub fn barrier_positions(case: &Case, findings: &[&[Site]]) -> Vec<Vec<usize>> {
    let Some(source) = case.as_cpp() else { return Vec::new() };
    let tree = &source.parse();
    let functions = launched_functions(tree, case);
    findings.iter().map(|sites| places(sites, tree, &functions)).collect()
}

/// Ranks the positions. The best is in the nearest function that reaches all of `sites`, outside
/// branches and loops, where all threads are likeliest to arrive.
fn places(sites: &[Site], tree: &Tree, functions: &[Function]) -> Vec<usize> {
    let sites = IndexSet::<&Site>::from_iter(sites);
    let routes: Vec<_> = sites.iter().map(|site| routes_to(site, tree, functions)).collect();
    let mut ranked = Vec::new();
    for (index, function) in functions.iter().enumerate() {
        let here: Vec<_> = routes.iter().filter_map(|routes| routes.get(&index)).collect();
        let distance = here.iter().map(|route| route.distance).max().unwrap_or(usize::MAX);
        let mut tokens: Vec<_> = here.iter().flat_map(|route| route.tokens.clone()).collect();
        // Operators, constructors and lambdas are not called by name, so no route leads to them.
        if here.len() < sites.len() && has_specifier(function.node, &["__global__"]) {
            let statements = function.node.descendants().filter(is_in_a_block);
            tokens.extend(statements.map(|statement| statement.span().start));
        }
        for token in tokens {
            let around: Vec<_> = tree.owner(token).upwards().filter(is_in_a_block).collect();
            let statements = around.into_iter().rev().filter(|it| is_device_only(*it));
            ranked.extend(statements.enumerate().map(|(nesting, statement)| {
                (Reverse(here.len()), distance, nesting, Reverse(statement.span().start))
            }));
        }
    }
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().map(|(.., Reverse(start))| start).collect()
}

fn is_in_a_block(node: &Node) -> bool {
    node.parent_kind() == "compound_statement"
}

/// Whether a barrier is allowed at this statement. A lambda with no execution space takes that of its
/// function.
fn is_device_only(statement: Node) -> bool {
    let is_device = |it: Node| has_specifier(it, &["__device__", "__global__"]);
    let function = statement.upwards().find(|it| {
        it.kind() == "function_definition" || (it.kind() == "lambda_expression" && is_device(*it))
    });
    function.is_some_and(|it| is_device(it) && !has_specifier(it, &["__host__", "constexpr"]))
}

/// All functions, except the kernels that the case does not launch.
fn launched_functions<'a>(tree: &'a Tree, case: &Case) -> Vec<Function<'a>> {
    let function = |node: Node<'a>| {
        let name = declared_name(node.field("declarator")?)?.first_word();
        let is_a_call = |&at: &usize| {
            tree.tokens[at].class == Class::Name && matches!(tree.word(at + 1), "(" | "<")
        };
        let calls = node.field("body")?.span().filter(is_a_call);
        Some(Function { node, name, calls: calls.map(|at| (at, tree.word(at))).collect() })
    };
    let is_launched = |it: &Function| {
        !has_specifier(it.node, &["__global__"])
            || case.setup.launches.iter().any(|launch| launch.kernel.contains(it.name))
    };
    tree.of_kind("function_definition").filter_map(function).filter(is_launched).collect()
}

/// How a function reaches a site.
struct Route {
    /// The length of the shortest chain of calls.
    distance: usize,
    /// The site's own tokens, and the calls that lead there.
    tokens: Vec<usize>,
}

/// The routes to `site`, keyed by index in `functions`.
fn routes_to(site: &Site, tree: &Tree, functions: &[Function]) -> FxHashMap<usize, Route> {
    let mut routes = FxHashMap::default();
    let is_there = |&at: &usize| tree.tokens.get(at).is_some_and(|token| token.is_at(site));
    let (mut known, mut callees) = (FxHashSet::default(), FxHashSet::default());
    for distance in 0.. {
        let mut callers = FxHashSet::default();
        for (index, function) in functions.iter().enumerate() {
            let calls = function.calls.iter().filter(|(_, name)| callees.contains(name));
            let tokens: Vec<_> = match distance {
                0 => function.node.span().filter(is_there).collect(),
                _ => calls.map(|(at, _)| *at).collect(),
            };
            if !tokens.is_empty() {
                let route = routes.entry(index).or_insert(Route { distance, tokens: Vec::new() });
                route.tokens.extend(tokens);
                callers.extend(known.insert(function.name).then_some(function.name));
            }
        }
        if callers.is_empty() {
            break;
        }
        callees = callers;
    }
    routes
}
