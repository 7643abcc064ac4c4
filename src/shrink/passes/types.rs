//! Replaces types by simpler ones.

use super::view::{cut, put, token};
use super::{Offers, View};
use crate::shrink::source::{Node, Role, Sort, Span};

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

pub fn propose(view: &View, offers: &mut Offers) {
    for node in view
        .tree
        .nodes()
        .filter(|node| node.field_name() == "type" && node.kind() != "type_descriptor")
    {
        let is_plain =
            node.span().len() == 1 && matches!(node.first_word(), "int" | "void" | "auto");
        let holder = node.parent().unwrap_or(node);
        if !is_plain && node.field("body").is_none() {
            offers.offer([put(node.span(), "int")]);
            let is_initialised =
                holder.field("declarator").is_some_and(|one| one.kind() == "init_declarator");
            offers
                .offer((is_initialised && node.span().len() > 1).then(|| put(node.span(), "auto")));
            let same_width = BUILT_IN.iter().find(|(name, _)| node.has_word(name));
            offers.offer(
                same_width
                    .map(|(_, words)| put(node.span(), words.rsplit(' ').next().unwrap_or(words))),
            );
        }
        if holder.kind() == "function_definition" && node.first_word() != "void" {
            without_result(holder, node, offers);
        }
    }
    for declarator in view
        .tree
        .nodes()
        .filter(|node| matches!(node.kind(), "reference_declarator" | "pointer_declarator"))
    {
        let is_reference = declarator.kind() == "reference_declarator";
        offers
            .weighted(if is_reference { 1.0 } else { 0.05 }, [cut(token(declarator.span().start))]);
    }
    for cast in
        view.tree.of_kind("call_expression").filter(|call| call.first_word().ends_with("_cast"))
    {
        let target = cast.field("function").and_then(|function| function.field("arguments"));
        if let (Some(target), Some(value)) = (target, cast.field("arguments")) {
            let mut edits = vec![
                put(cast.span().start..target.span().start + 1, "("),
                put(token(target.span().end - 1), ")"),
            ];
            edits.extend(super::view::keep_only(value.span(), super::view::inside(value)));
            offers.offer(edits);
        }
    }
    everywhere(view, offers);
}

fn without_result(function: Node, result: Node, offers: &mut Offers) {
    let returns = function
        .descendants()
        .filter(|node| node.kind() == "return_statement" && node.is(Role::Item));
    let keywords: Vec<_> = returns.map(|statement| cut(token(statement.span().start))).collect();
    offers.weighted(0.3, keywords.into_iter().chain([put(result.span(), "void")]));
}

/// Changes types that must agree in one candidate: all uses of a class, or all typedefs from
/// `<cstdint>`.
fn everywhere(view: &View, offers: &mut Offers) {
    let spelt_out = (0..view.tree.tokens.len()).filter_map(|at| {
        let (_, words) = BUILT_IN.iter().find(|(name, _)| *name == view.tree.word(at))?;
        Some(put(view.reference(at).span(), words))
    });
    let names_them = |span: &Span| span.clone().any(|at| view.tree.word(at).ends_with("stdint"));
    let includes = view.includes().map(|(span, _)| span).filter(names_them);
    offers.offer(spelt_out.chain(includes.map(cut)));
    for class in view.names.symbols.iter().filter(|symbol| symbol.sort == Sort::Class) {
        let uses = class.uses.iter().map(|&at| put(view.reference(at).span(), "int"));
        offers.weighted(
            0.2,
            uses.chain(class.declarations.iter().map(|(_, node)| cut(node.with_prefix().span()))),
        );
    }
}
