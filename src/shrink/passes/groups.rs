//! Replaces cooperative groups by CUDA's built-ins, since their header slows every compile.

use super::view::{inside, replace};
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{Node, words};

/// Group methods without arguments, each with its equivalents for a block and for a warp.
const QUERIES: [(&str, [&str; 2]); 4] = [
    ("sync", ["__syncthreads()", "__syncwarp()"]),
    ("thread_rank", ["threadIdx.x", "(threadIdx.x % 32)"]),
    ("size", ["blockDim.x", "32"]),
    ("num_threads", ["blockDim.x", "32"]),
];
const COLLECTIVES: [&str; 7] = ["shfl", "shfl_up", "shfl_down", "shfl_xor", "any", "all", "ballot"];

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    let names_the_header = |span: crate::shrink::source::Span| {
        span.into_iter().any(|at| view.tree.word(at) == "cooperative_groups")
    };
    if !view.includes().any(|(span, _)| names_the_header(span)) {
        return;
    }
    let calls: Vec<_> = view.tree.of_kind("call_expression").collect();
    for group in [0, 1] {
        let edits: Vec<_> = calls.iter().filter_map(|call| built_in(view, *call, group)).collect();
        if group == 0 {
            proposals.add_priority(edits.clone());
        }
        edits.into_iter().for_each(|edit| proposals.add([edit]));
    }
}

/// The edit that replaces `call` by a built-in. `group` is 0 for a block and 1 for a warp.
fn built_in(view: &CaseView, call: Node, group: usize) -> Option<Edit> {
    let (function, arguments) = (call.field("function")?, call.field("arguments")?);
    let name = view.tree.word(function.span().end - 1);
    let is_member = function.kind() == "field_expression";
    if is_member && COLLECTIVES.contains(&name) {
        let arguments = &view.tree.tokens[inside(arguments)];
        let with = [&words(&format!("__{name}_sync(0xffffffff,"))[..], arguments, &words(")")];
        return Some(Edit::Splice(call.span(), with.concat()));
    }
    let (_, built_ins) = QUERIES.iter().find(|(member, _)| *member == name)?;
    let is_group_method = arguments.children().len() == usize::from(!is_member)
        && (name != "size"
            || function.tokens().iter().any(|it| {
                ["block", "tile", "group", "warp"].iter().any(|part| it.text.contains(part))
            }));
    is_group_method.then(|| replace(call.span(), built_ins[group]))
}
