//! Simplifies inline PTX: a statement becomes an assignment, or loses instructions.

use super::view::{cut, put, token};
use super::{Offers, View};
use crate::case::Edit;
use crate::source::{Class, Span, closing, unquote, words};

pub fn propose(view: &View, offers: &mut Offers) {
    let tree = view.tree;
    for start in (0..tree.tokens.len()).filter(|&at| matches!(tree.word(at), "asm" | "__asm__")) {
        let Some(open) = (start + 1..start + 3).find(|&at| tree.word(at) == "(") else { continue };
        let Some(close) = closing(tree.tokens, open) else { continue };
        let strings = (open + 1..close).take_while(|&at| tree.tokens[at].class == Class::Text);
        let strings = open + 1..open + 1 + strings.count();
        let operand = |at: usize| {
            Some((tree.word(at).contains(['=', '+']), at + 2..closing(tree.tokens, at + 1)?))
        };
        let constraints = (strings.end..close)
            .filter(|&at| tree.tokens[at].class == Class::Text && tree.word(at + 1) == "(");
        let operands: Vec<(bool, Span)> = constraints.filter_map(operand).collect();
        if let Some((true, output)) = operands.first() {
            let inputs = operands
                .iter()
                .filter(|(is_output, _)| !is_output)
                .map(|(_, span)| tree.tokens[span.clone()].to_vec());
            for input in inputs.chain([words("0")]) {
                offers.offer([Edit::Splice(
                    start..close + 1,
                    [&tree.tokens[output.clone()], &words("="), &input].concat(),
                )]);
            }
        }
        if strings.len() > 1 {
            let joined: String =
                strings.clone().map(|at| tree.word(at).trim_matches('"')).collect();
            offers
                .offer((joined.len() < 80).then(|| put(strings.clone(), &format!("\"{joined}\""))));
            strings.clone().for_each(|at| offers.offer([cut(token(at))]));
        }
        for at in strings {
            let text = unquote(tree.word(at));
            let pieces: Vec<_> = text.split_inclusive(';').collect();
            for dropped in (0..pieces.len()).filter(|_| pieces.len() > 1) {
                let left = [&pieces[..dropped], &pieces[dropped + 1..]].concat().concat();
                offers.offer([put(token(at), &format!("\"{left}\""))]);
            }
        }
    }
}
