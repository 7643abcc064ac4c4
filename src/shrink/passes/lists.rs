//! Drops entries of comma-separated lists, and the optional parts of declarations.

use super::view::delete;
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::Node;

/// Deletes the entries at `indices` from a list, with one comma each.
pub fn without_entries(list: Node, indices: &[usize]) -> Vec<Edit> {
    let spans: Vec<_> = list.children().map(Node::span).collect();
    let last_kept = (0..spans.len()).rfind(|index| !indices.contains(index));
    let span = |index: usize| match last_kept {
        Some(kept) if index > kept => spans[index - 1].end..spans[index].end,
        _ => spans[index].start..spans.get(index + 1).map_or(spans[index].end, |next| next.start),
    };
    indices.iter().filter(|&&index| index < spans.len()).map(|&index| delete(span(index))).collect()
}

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for node in view.tree.nodes() {
        let count = node.children().len();
        match node.kind() {
            "initializer_list"
            | "enumerator_list"
            | "lambda_capture_specifier"
            | "field_initializer_list" => {
                let widths =
                    std::iter::successors(Some(count), |&width| (width > 1).then_some(width / 2));
                // Delete chunks of at least 1/16 of the list, so that a long table gives few
                // candidates.
                for width in widths.filter(|&width| width > 0 && width * 16 >= count) {
                    let spans: Vec<_> = node.children().map(Node::span).collect();
                    for run in spans.rchunks(width) {
                        proposals.add([view.without_entry(run[0].start..run[run.len() - 1].end)]);
                    }
                }
                proposals
                    .add((node.kind() == "field_initializer_list").then(|| delete(node.span())));
            }
            "argument_list"
            | "template_argument_list"
            | "parameter_list"
            | "template_parameter_list" => {
                let weight = if view.case.setup.launches.is_empty() { 0.3 } else { 0.02 };
                (0..count).for_each(|index| {
                    proposals.add_weighted(weight, without_entries(node, &[index]))
                });
                proposals
                    .add((node.kind() == "template_argument_list").then(|| delete(node.span())));
            }
            "declaration" | "field_declaration" if node.fields("declarator").count() > 1 => {
                node.fields("declarator")
                    .for_each(|one| proposals.add([view.without_entry(one.span())]));
            }
            "base_class_clause"
            | "requires_clause"
            | "trailing_return_type"
            | "noexcept"
            | "abstract_function_declarator" => proposals.add([delete(node.span())]),
            _ => {}
        }
        let is_default = matches!(node.field_name(), "default_value" | "default_type")
            || (node.field_name() == "value"
                && matches!(node.parent_kind(), "init_declarator" | "enumerator"));
        if is_default {
            let start =
                node.span().start - usize::from(view.tree.word_before(node.span().start) == "=");
            proposals.add_weighted(0.3, [delete(start..node.span().end)]);
        }
    }
}
