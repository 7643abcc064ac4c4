//! Makes a kernel store a plain number instead of an object, so that the object's class can be
//! deleted.
//!
//! The buffer's type and the stored value must change together, or the code would not compile.

use super::view::{keep_only, parameter_list, replace};
use super::{CaseView, Proposals};
use crate::shrink::source::{NameKind, Node, Role};

/// Maximum subexpressions of a stored value to try, outermost first.
const MAX_OPERANDS: usize = 8;

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    let is_a_kernel = |sort, name| sort == NameKind::Function && view.is_launched(name);
    let kernels = view.names.symbols.iter().filter(|it| is_a_kernel(it.sort, it.name));
    let lists = kernels.flat_map(|it| &it.declarations).filter_map(|it| parameter_list(it.1));
    for parameter in lists.flat_map(Node::children) {
        store_a_number(view, parameter, proposals);
    }
}

/// Applies only if all uses of `parameter` are in one assignment.
fn store_a_number(view: &CaseView, parameter: Node, proposals: &mut Proposals) -> Option<()> {
    let is_a_class = |at| view.names.at(at).is_some_and(|it| it.sort == NameKind::Class);
    let class = parameter.field("type").filter(|it| it.span().any(is_a_class))?;
    let uses = &view.names.declared_by(parameter)?.uses;
    let element = view.tree.owner(*uses.first()?).parent()?;
    let store = element.upwards().find(|it| it.kind() == "assignment_expression")?;
    let (place, value) = (store.field("left")?, store.field("right")?);
    let is_an_element = matches!(element.kind(), "subscript_expression" | "pointer_expression");
    let has_all_uses = uses.iter().all(|at| store.span().contains(at));
    if !is_an_element || !has_all_uses || element.span().start != place.span().start {
        return None;
    }
    let is_an_operand = |it: &Node| {
        it.is(Role::Expression)
            && it.field_name() != "function"
            && it.span().any(|at| view.names.at(at).is_some_and(|it| it.is_local))
            && !uses.iter().any(|at| it.span().contains(at))
    };
    let operands = [value].into_iter().chain(value.descendants()).filter(is_an_operand);
    for operand in operands.take(MAX_OPERANDS) {
        let assignment = replace(element.span().end..value.span().start, "=");
        let edits = [replace(class.span(), "int"), assignment];
        proposals.add(edits.into_iter().chain(keep_only(value.span(), operand.span())));
    }
    Some(())
}
