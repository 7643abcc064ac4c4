//! Keeps one branch of a conditional, and unwraps loops, blocks and namespaces.

use super::view::{cut, inside, keep_only};
use super::{Offers, View};
use crate::shrink::case::Edit;
use crate::shrink::source::{Node, Role, Token};

pub fn propose(view: &View, offers: &mut Offers) {
    for node in view.tree.nodes() {
        match node.kind() {
            "if_statement" => {
                let otherwise = node.field("alternative");
                let branches = [
                    node.field("consequence"),
                    otherwise.and_then(|clause| clause.children().last()),
                ];
                branches
                    .into_iter()
                    .flatten()
                    .for_each(|branch| unwrap(node, branch, Vec::new(), offers));
                offers.offer(otherwise.map(|clause| cut(clause.span())));
            }
            "switch_statement" => {
                for case in node.field("body").into_iter().flat_map(Node::children) {
                    let mut body = case
                        .children()
                        .filter(|part| part.is(Role::Item) && part.kind() != "break_statement");
                    if let Some(first) = body.next() {
                        let end = body.next_back().unwrap_or(first).span().end;
                        offers.offer(keep_only(node.span(), first.span().start..end));
                    }
                }
            }
            "compound_statement" if node.is(Role::Item) => {
                offers.offer(keep_only(node.span(), inside(node)))
            }
            "compound_statement"
                if node.children().len() == 1 && !node.parent_kind().ends_with("_definition") =>
            {
                offers.offer(keep_only(node.span(), inside(node)));
            }
            "labeled_statement" | "try_statement" | "linkage_specification" => {
                let body = node.field("body").or(node.children().last());
                body.into_iter().for_each(|body| unwrap(node, body, Vec::new(), offers));
            }
            "namespace_definition" => flatten_namespace(view, node, offers),
            _ if node.is(Role::Loop) => one_turn(view, node, offers),
            _ => {}
        }
    }
}

/// Proposes to replace `outer` by `inner`, with and without its braces. `more` edits go with it.
fn unwrap(outer: Node, inner: Node, more: Vec<Edit>, offers: &mut Offers) {
    let is_block = inner.first_word() == "{" && outer.is(Role::Item);
    if is_block {
        offers.offer(keep_only(outer.span(), inside(inner)).into_iter().chain(more.clone()));
    }
    offers.weighted(
        if is_block { 0.1 } else { 1.0 },
        keep_only(outer.span(), inner.span()).into_iter().chain(more),
    );
}

/// Proposes to replace a loop by one iteration of its body.
fn one_turn(view: &View, node: Node, offers: &mut Offers) {
    let Some(body) = node.field("body") else { return };
    let leaves = |jump: &Node| {
        let target = jump
            .upwards()
            .find(|around| around.is(Role::Loop) || around.kind() == "switch_statement");
        matches!(jump.kind(), "break_statement" | "continue_statement") && target == Some(node)
    };
    let jumps = body.descendants().filter(leaves).map(super::view::without_statement);
    let mut edits: Vec<Edit> = jumps.collect();
    unwrap(node, body, edits.clone(), offers);
    if let Some(start) = node.field("initializer").filter(|start| start.kind() == "declaration") {
        let kept = if body.first_word() == "{" { inside(body) } else { body.span() };
        edits.extend([
            cut(node.span().start..start.span().start),
            cut(start.span().end..kept.start),
        ]);
        edits.push(cut(kept.end..node.span().end));
        offers.offer(edits);
    }
    for part in ["condition", "update"].into_iter().filter_map(|name| node.field(name)) {
        offers.weighted(
            0.1,
            (view.is_small() && node.kind() == "for_statement").then(|| cut(part.span())),
        );
    }
}

/// Proposes to unwrap every block of a namespace at once, and to delete the qualifiers that name
/// it.
fn flatten_namespace(view: &View, node: Node, offers: &mut Offers) {
    let unwrapped = |namespace: Node| {
        namespace.field("body").map(|body| keep_only(namespace.span(), inside(body)))
    };
    let names: Vec<&str> = node
        .field("name")
        .into_iter()
        .flat_map(Node::tokens)
        .map(|token| &token.text[..])
        .collect();
    let is_ours = |word: &str| word != "::" && names.contains(&word);
    let same_name = |other: &Node| {
        *other == node || other.field("name").is_some_and(|name| is_ours(name.first_word()))
    };
    let parts: Vec<_> = view.tree.of_kind("namespace_definition").filter(same_name).collect();
    if parts[0] != node {
        return;
    }
    let mut edits: Vec<Edit> = parts.into_iter().filter_map(unwrapped).flatten().collect();
    for at in (0..view.tree.tokens.len()).filter(|&at| is_ours(view.tree.word(at))) {
        match view.tree.owner(at).upwards().find(|around| around.is(Role::Item)) {
            Some(using) if using.kind() == "using_declaration" => edits.push(cut(using.span())),
            _ if view.tree.word(at + 1) == "::" => edits.push(cut(at..at + 2)),
            _ => {}
        }
    }
    edits.extend(view.respell_setup(|tokens| {
        let qualifies = |at: usize| {
            tokens
                .get(at..at.wrapping_add(2))
                .is_some_and(|pair: &[Token]| is_ours(&pair[0].text) && pair[1].text == "::")
        };
        let left = (0..tokens.len()).filter(|&at| !qualifies(at) && !qualifies(at.wrapping_sub(1)));
        left.map(|at| tokens[at].clone()).collect()
    }));
    offers.offer(edits);
}
