//! Deletes declarations and statements: singly, in consecutive runs, and together with their users.

use super::view::{delete, enclosing_statement, replace, without_statement};
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{NameKind, Node, Role, Span};

/// Maximum statements that are deleted together with a declaration that they use.
const MAX_USERS: usize = 24;

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for parent in view.tree.nodes() {
        let items: Vec<_> = parent.children().filter(|child| child.is(Role::Item)).collect();
        let widths = std::iter::successors(Some(1), |width| Some(width * 2));
        for width in widths.take_while(|&width| width < 2 * items.len()) {
            for run in items.rchunks(width).filter(|run| run.len() * 2 > width) {
                let span = run[0].span().start..run[run.len() - 1].span().end;
                if width == 1 && is_needed_return(run[0]) {
                    continue;
                }
                // Longer runs delete more, but fail disproportionately often.
                let weight = (run.len() as f64).powf(-0.5);
                proposals.add_weighted(weight, [delete(span.clone())]);
                if parent.kind() == "compound_statement" || width == 1 {
                    proposals
                        .add_weighted(weight * 0.4, with_users(view, span).unwrap_or_default());
                }
            }
        }
    }
    let bodies =
        view.tree.nodes().filter(|node| matches!(node.field_name(), "consequence" | "body"));
    for body in bodies.filter(|body| {
        body.kind().ends_with("_statement") && body.parent_kind().ends_with("_statement")
    }) {
        proposals.add_weighted(0.3, [without_statement(body)]);
    }
    // Without launches nothing is linked, so a declaration can replace a definition.
    for function in
        view.tree.of_kind("function_definition").filter(|_| view.case.setup.launches.is_empty())
    {
        let tail = function.child_of_kind("field_initializer_list").or(function.field("body"));
        proposals.add(tail.map(|tail| replace(tail.span().start..function.span().end, ";")));
    }
}

fn is_needed_return(item: Node) -> bool {
    let is_last = item.parent().is_some_and(|body| body.parent_kind() == "function_definition");
    is_last
        && item.kind() == "return_statement"
        && item.children().len() > 0
        && !item.upwards().any(|n| n.kind() == "ERROR")
        && item
            .parent()
            .and_then(Node::parent)
            .is_some_and(|function| function.has_word("__device__"))
}

/// Deletes `span` and, transitively, the statements that use what it declares. Returns `None` if
/// there are none, or too many.
fn with_users(view: &CaseView, span: Span) -> Option<Vec<Edit>> {
    let (mut gone, mut edits, mut next) = (vec![span.clone()], vec![delete(span)], 0);
    while let Some(span) = gone.get(next).cloned() {
        next += 1;
        let declared =
            span.filter_map(|at| view.names.at(at).filter(|symbol| symbol.is_declared_at(at)));
        for symbol in declared.filter(|symbol| symbol.sort != NameKind::Namespace) {
            for &at in symbol.uses.iter().filter(|_| symbol.declarations.len() == 1) {
                if !gone.iter().any(|span| span.contains(&at)) {
                    let user = enclosing_statement(view.tree.owner(at))
                        .filter(|_| gone.len() < MAX_USERS)?;
                    gone.push(user.span());
                    edits.push(without_statement(user));
                }
            }
        }
    }
    (edits.len() > 1).then_some(edits)
}
