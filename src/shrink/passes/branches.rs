//! Keeps one branch of a conditional, and unwraps loops, blocks and namespaces.

use super::view::{delete, inside, keep_only};
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{Node, Role, Token};

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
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
                    .for_each(|branch| unwrap(node, branch, Vec::new(), proposals));
                proposals.add(otherwise.map(|clause| delete(clause.span())));
            }
            "switch_statement" => {
                for case in node.field("body").into_iter().flat_map(Node::children) {
                    let mut body = case
                        .children()
                        .filter(|part| part.is(Role::Item) && part.kind() != "break_statement");
                    if let Some(first) = body.next() {
                        let end = body.next_back().unwrap_or(first).span().end;
                        proposals.add(keep_only(node.span(), first.span().start..end));
                    }
                }
            }
            "compound_statement" if node.is(Role::Item) => {
                proposals.add(keep_only(node.span(), inside(node)))
            }
            "compound_statement"
                if node.children().len() == 1 && !node.parent_kind().ends_with("_definition") =>
            {
                proposals.add(keep_only(node.span(), inside(node)));
            }
            "labeled_statement" | "try_statement" | "linkage_specification" => {
                let body = node.field("body").or(node.children().last());
                body.into_iter().for_each(|body| unwrap(node, body, Vec::new(), proposals));
            }
            "namespace_definition" => flatten_namespace(view, node, proposals),
            _ if node.is(Role::Loop) => one_iteration(view, node, proposals),
            _ => {}
        }
    }
}

/// Proposes to replace `outer` by `inner`, with and without its braces. `more` edits go with it.
fn unwrap(outer: Node, inner: Node, more: Vec<Edit>, proposals: &mut Proposals) {
    let is_block = inner.first_word() == "{" && outer.is(Role::Item);
    if is_block {
        proposals.add(keep_only(outer.span(), inside(inner)).into_iter().chain(more.clone()));
    }
    proposals.add_weighted(
        if is_block { 0.1 } else { 1.0 },
        keep_only(outer.span(), inner.span()).into_iter().chain(more),
    );
}

/// Proposes to replace a loop by one iteration of its body.
fn one_iteration(view: &CaseView, node: Node, proposals: &mut Proposals) {
    let Some(body) = node.field("body") else { return };
    let leaves = |jump: &Node| {
        let target = jump
            .upwards()
            .find(|around| around.is(Role::Loop) || around.kind() == "switch_statement");
        matches!(jump.kind(), "break_statement" | "continue_statement") && target == Some(node)
    };
    let jumps = body.descendants().filter(leaves).map(super::view::without_statement);
    let mut edits: Vec<Edit> = jumps.collect();
    unwrap(node, body, edits.clone(), proposals);
    if let Some(start) = node.field("initializer").filter(|start| start.kind() == "declaration") {
        let kept = if body.first_word() == "{" { inside(body) } else { body.span() };
        edits.extend([
            delete(node.span().start..start.span().start),
            delete(start.span().end..kept.start),
        ]);
        edits.push(delete(kept.end..node.span().end));
        proposals.add(edits);
    }
    for part in ["condition", "update"].into_iter().filter_map(|name| node.field(name)) {
        proposals.add_weighted(
            0.1,
            (view.is_small() && node.kind() == "for_statement").then(|| delete(part.span())),
        );
    }
}

/// Proposes to unwrap every block of a namespace at once, and to delete the qualifiers that name
/// it.
fn flatten_namespace(view: &CaseView, node: Node, proposals: &mut Proposals) {
    let unwrapped = |namespace: Node| {
        namespace.field("body").map(|body| keep_only(namespace.span(), inside(body)))
    };
    let names: Vec<&str> = node
        .field("name")
        .into_iter()
        .flat_map(Node::tokens)
        .map(|token| &token.text[..])
        .collect();
    let names_this_namespace = |word: &str| word != "::" && names.contains(&word);
    let same_name = |other: &Node| {
        *other == node
            || other.field("name").is_some_and(|name| names_this_namespace(name.first_word()))
    };
    let parts: Vec<_> = view.tree.of_kind("namespace_definition").filter(same_name).collect();
    if parts[0] != node {
        return;
    }
    let mut edits: Vec<Edit> = parts.into_iter().filter_map(unwrapped).flatten().collect();
    for at in (0..view.tree.tokens.len()).filter(|&at| names_this_namespace(view.tree.word(at))) {
        match view.tree.owner(at).upwards().find(|around| around.is(Role::Item)) {
            Some(using) if using.kind() == "using_declaration" => edits.push(delete(using.span())),
            _ if view.tree.word(at + 1) == "::" => edits.push(delete(at..at + 2)),
            _ => {}
        }
    }
    edits.extend(view.rename_in_setup(|tokens| {
        let qualifies = |at: usize| {
            tokens.get(at..at.wrapping_add(2)).is_some_and(|pair: &[Token]| {
                names_this_namespace(&pair[0].text) && pair[1].text == "::"
            })
        };
        let left = (0..tokens.len()).filter(|&at| !qualifies(at) && !qualifies(at.wrapping_sub(1)));
        left.map(|at| tokens[at].clone()).collect()
    }));
    proposals.add(edits);
}
