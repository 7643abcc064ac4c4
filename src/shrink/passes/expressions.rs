//! Replaces an expression by a subexpression, by a constant, or by a simpler equivalent.

use super::view::{delete, inside, keep_only, replace};
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{Node, Role, words};

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for node in view.tree.with_role(Role::Expression).filter(|node| node.field_name() != "function")
    {
        let is_statement = node.parent_kind() == "expression_statement";
        if !is_statement && !is_stored_to(node) && !node.kind().ends_with("_literal") {
            let weight = if node.span().len() == 1 { 0.25 } else { 1.0 };
            proposals.add_weighted(weight, [replace(node.span(), "0")]);
            proposals.add_weighted(weight * 0.25, [replace(node.span(), "1")]);
        }
        if !is_built_in(node) {
            for (depth, part) in subexpressions(node, if view.is_small() { 3 } else { 1 }) {
                let has_effect = matches!(
                    part.kind(),
                    "call_expression" | "assignment_expression" | "update_expression"
                );
                if has_effect || !is_statement {
                    proposals.add_weighted(
                        plausibility(node, part) * 0.3f64.powi(depth),
                        keep_only(node.span(), part.span()),
                    );
                }
            }
        }
        propose_simpler(view, node, proposals);
    }
}

fn is_stored_to(node: Node) -> bool {
    node.parent_kind() == "update_expression"
        || (node.parent_kind() == "assignment_expression" && node.field_name() == "left")
        || (matches!(
            node.parent_kind(),
            "subscript_expression" | "field_expression" | "pointer_expression"
        ) && node.field_name() == "argument")
}

fn is_built_in(node: Node) -> bool {
    node.span().len() == 3
        && matches!(node.first_word(), "threadIdx" | "blockIdx" | "blockDim" | "gridDim")
}

/// The subexpressions of `node`, each with its depth below `node`.
fn subexpressions(node: Node, levels: i32) -> Vec<(i32, Node)> {
    let (mut found, mut pending) = (Vec::new(), vec![(0, node)]);
    while let Some((depth, around)) = pending.pop() {
        for child in around.children().filter(|child| child.kind() != "template_argument_list") {
            let is_part = child.is(Role::Expression) && child.field_name() != "function";
            found.extend(is_part.then_some((depth, child)));
            let depth = depth + i32::from(is_part && child.kind() != "parenthesized_expression");
            pending.extend((depth < levels && !is_built_in(child)).then_some((depth, child)));
        }
    }
    found
}

/// How likely `part` is to compile in place of `node`. An array or object rarely fits where its
/// element did.
fn plausibility(node: Node, part: Node) -> f64 {
    match (node.kind(), part.field_name()) {
        ("subscript_expression" | "field_expression" | "pointer_expression", "argument") => 0.1,
        _ if is_stored_to(node) => 0.2,
        _ => 1.0,
    }
}

fn propose_simpler(view: &CaseView, node: Node, proposals: &mut Proposals) {
    let span = node.span();
    let arguments: Vec<_> = node.field("arguments").into_iter().flat_map(Node::children).collect();
    match (node.kind(), &arguments[..]) {
        ("call_expression", [_]) if node.first_word() == "__ldg" => {
            proposals.add([replace(span.start..span.start + 1, "*")]);
        }
        ("call_expression", [first, second, ..]) => {
            let joined = |sign| [first.tokens(), &words(sign), second.tokens()].concat();
            if node.first_word().starts_with("atomic") && first.first_word() == "&" {
                proposals.add([Edit::Splice(span, joined("=")[1..].to_vec())]);
            } else if node.first_word().starts_with("atomic") {
                let target = super::view::parenthesized(*first, first.tokens().to_vec());
                proposals.add([Edit::Splice(
                    span,
                    [&words("*")[..], &target, &words("="), second.tokens()].concat(),
                )]);
            } else if node.parent_kind() != "expression_statement" {
                proposals.add_weighted(0.5, [Edit::Splice(span, joined("+"))]);
            }
        }
        ("field_expression", _)
            if node.first_word() == "(" && view.tree.word(span.start + 1) == "*" =>
        {
            let close = node.field("argument").map_or(span.end, |object| object.span().end - 1);
            proposals.add([
                delete(span.start..span.start + 2),
                replace(close..span.end.min(close + 2), "->"),
            ]);
        }
        ("subscript_expression", _) => {
            if let (Some(array), Some(index)) = (node.field("argument"), node.field("indices")) {
                proposals.add_weighted(
                    0.7,
                    [Edit::Splice(span, [&words("*"), array.tokens()].concat())],
                );
                proposals.add_weighted(
                    0.1,
                    view.is_small().then(|| replace(inside(index), "threadIdx.x")),
                );
            }
        }
        ("assignment_expression" | "binary_expression", _) => {
            let Some((left, right)) = node.field("left").zip(node.field("right")) else { return };
            let simpler = match &node.operator()[..] {
                "<=" => "<",
                ">=" => ">",
                "!=" => "-",
                operator if operator.len() > 1 && node.kind() == "assignment_expression" => "=",
                _ => "",
            };
            proposals.add_weighted(
                0.3,
                (!simpler.is_empty())
                    .then(|| replace(left.span().end..right.span().start, simpler)),
            );
            // In `a + b + c` the tree has no node for `b + c`.
            if let Some(middle) = left.field("right").filter(|_| left.kind() == "binary_expression")
            {
                proposals.add_weighted(0.5, [delete(span.start..middle.span().start)]);
            }
        }
        _ => {}
    }
    if view.is_small()
        && !is_built_in(node)
        && node.span().len() > 1
        && !is_stored_to(node)
        && node.parent_kind() != "expression_statement"
    {
        for name in view.names.visible_at(node.span().start).take(3) {
            proposals.add_weighted(0.05, [replace(node.span(), name)]);
        }
    }
}
