//! Simplifies inline PTX: replaces an `asm` statement by an assignment, or deletes some of its
//! instructions.

use super::view::{delete, replace, token};
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{Assembly, unquote, words};

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    let tree = view.tree;
    for Assembly { span, code, outputs, inputs, .. } in Assembly::all_in(tree.tokens) {
        if let Some(output) = outputs.first() {
            let inputs = inputs.into_iter().map(|input| tree.tokens[input].to_vec());
            for input in inputs.chain([words("0")]) {
                proposals.add([Edit::Splice(
                    span.clone(),
                    [&tree.tokens[output.clone()], &words("="), &input].concat(),
                )]);
            }
        }
        if code.len() > 1 {
            let joined: String = code.clone().map(|at| tree.word(at).trim_matches('"')).collect();
            proposals
                .add((joined.len() < 80).then(|| replace(code.clone(), &format!("\"{joined}\""))));
            code.clone().for_each(|at| proposals.add([delete(token(at))]));
        }
        for at in code {
            let text = unquote(tree.word(at));
            let pieces: Vec<_> = text.split_inclusive(';').collect();
            for dropped in (0..pieces.len()).filter(|_| pieces.len() > 1) {
                let left = [&pieces[..dropped], &pieces[dropped + 1..]].concat().concat();
                proposals.add([replace(token(at), &format!("\"{left}\""))]);
            }
        }
    }
}
