//! Replaces types by simpler ones.

use super::view::{delete, replace, token};
use super::{CaseView, Proposals};
use crate::shrink::source::{NameKind, Node, Role, Span};

/// Typedefs of the standard library, with their built-in equivalents.
const BUILT_IN: [(&str, &str); 9] = [
    ("int8_t", "char"),
    ("uint8_t", "unsigned char"),
    ("int16_t", "short"),
    ("uint16_t", "unsigned short"),
    ("int32_t", "int"),
    ("uint32_t", "unsigned"),
    ("int64_t", "long"),
    ("uint64_t", "unsigned long"),
    ("size_t", "long"),
];

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for node in view
        .tree
        .nodes()
        .filter(|node| node.field_name() == "type" && node.kind() != "type_descriptor")
    {
        let is_plain =
            node.span().len() == 1 && matches!(node.first_word(), "int" | "void" | "auto");
        let holder = node.parent().unwrap_or(node);
        if !is_plain && node.field("body").is_none() {
            proposals.add([replace(node.span(), "int")]);
            let is_initialised =
                holder.field("declarator").is_some_and(|one| one.kind() == "init_declarator");
            proposals.add(
                (is_initialised && node.span().len() > 1).then(|| replace(node.span(), "auto")),
            );
            let same_width = BUILT_IN.iter().find(|(name, _)| node.has_word(name));
            proposals.add(
                same_width.map(|(_, words)| {
                    replace(node.span(), words.rsplit(' ').next().unwrap_or(words))
                }),
            );
        }
        if holder.kind() == "function_definition" && node.first_word() != "void" {
            without_result(holder, node, proposals);
        }
    }
    for declarator in view
        .tree
        .nodes()
        .filter(|node| matches!(node.kind(), "reference_declarator" | "pointer_declarator"))
    {
        let is_reference = declarator.kind() == "reference_declarator";
        proposals.add_weighted(
            if is_reference { 1.0 } else { 0.05 },
            [delete(token(declarator.span().start))],
        );
    }
    for cast in
        view.tree.of_kind("call_expression").filter(|call| call.first_word().ends_with("_cast"))
    {
        let target = cast.field("function").and_then(|function| function.field("arguments"));
        if let (Some(target), Some(value)) = (target, cast.field("arguments")) {
            let mut edits = vec![
                replace(cast.span().start..target.span().start + 1, "("),
                replace(token(target.span().end - 1), ")"),
            ];
            edits.extend(super::view::keep_only(value.span(), super::view::inside(value)));
            proposals.add(edits);
        }
    }
    everywhere(view, proposals);
}

fn without_result(function: Node, result: Node, proposals: &mut Proposals) {
    let returns = function
        .descendants()
        .filter(|node| node.kind() == "return_statement" && node.is(Role::Item));
    let keywords: Vec<_> = returns.map(|statement| delete(token(statement.span().start))).collect();
    proposals.add_weighted(0.3, keywords.into_iter().chain([replace(result.span(), "void")]));
}

/// Changes types that must agree in one candidate: all uses of a class, or all typedefs from
/// `<cstdint>`.
fn everywhere(view: &CaseView, proposals: &mut Proposals) {
    let built_ins = (0..view.tree.tokens.len()).filter_map(|at| {
        let (_, words) = BUILT_IN.iter().find(|(name, _)| *name == view.tree.word(at))?;
        Some(replace(view.reference(at).span(), words))
    });
    let names_them = |span: &Span| span.clone().any(|at| view.tree.word(at).ends_with("stdint"));
    let includes = view.includes().map(|(span, _)| span).filter(names_them);
    proposals.add(built_ins.chain(includes.map(delete)));
    for class in view.names.symbols.iter().filter(|symbol| symbol.sort == NameKind::Class) {
        let uses = class.uses.iter().map(|&at| replace(view.reference(at).span(), "int"));
        proposals.add_weighted(
            0.2,
            uses.chain(
                class.declarations.iter().map(|(_, node)| delete(node.with_prefix().span())),
            ),
        );
    }
}
