//! Folds constant expressions, and makes numbers and strings smaller.

use super::view::{replace, token};
use super::{CaseView, Proposals};
use crate::shrink::case::{Edit, Launch};
use crate::shrink::source::{Class, Directive, Node, Role};
use std::collections::BTreeSet;

fn integer(text: &str) -> Option<i64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']).replace('\'', "").to_lowercase();
    match digits.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok(),
        None => digits.parse().ok(),
    }
}

/// Evaluates a constant expression at most `levels` deep. Deeper ones are folded from the inside,
/// over several rounds.
fn value(node: Node, levels: u32) -> Option<i64> {
    let operand = |node| value(node, levels.checked_sub(1)?);
    match node.kind() {
        "number_literal" => {
            integer(&node.tokens().iter().map(|token| &token.text[..]).collect::<String>())
        }
        "parenthesized_expression" => operand(node.children().next()?),
        "binary_expression" => {
            let (left, right) = (operand(node.field("left")?)?, operand(node.field("right")?)?);
            match &node.operator()[..] {
                "+" => left.checked_add(right),
                "-" => left.checked_sub(right),
                "*" => left.checked_mul(right),
                "/" => left.checked_div(right),
                "%" => left.checked_rem(right),
                "<<" => left.checked_shl(right.try_into().ok()?),
                ">>" => left.checked_shr(right.try_into().ok()?),
                "&" => Some(left & right),
                "|" => Some(left | right),
                "^" => Some(left ^ right),
                _ => None,
            }
        }
        _ => None,
    }
}

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for node in view.tree.with_role(Role::Expression).filter(|node| node.span().len() > 1) {
        proposals.add_weighted(
            4.0,
            value(node, 8).map(|value| replace(node.span(), &value.to_string())),
        );
    }
    let literals = view
        .tree
        .tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| token.directive == Directive::Outside);
    for (at, literal) in literals.filter(|_| view.is_small()) {
        match (literal.class, integer(&literal.text)) {
            (Class::Text, _) => {
                proposals.add(literal.text.starts_with('"').then(|| replace(token(at), "\"\"")))
            }
            (Class::Number, Some(value)) => {
                let smaller =
                    [0, 1, 2, value / 2, value].into_iter().filter(|&smaller| smaller <= value);
                smaller.for_each(|smaller| {
                    proposals.add_weighted(0.25, [replace(token(at), &smaller.to_string())])
                });
            }
            (Class::Number, None) => {
                ["0", "1"].into_iter().for_each(|whole| proposals.add([replace(token(at), whole)]))
            }
            _ => {}
        }
    }
    shrink_with_block_size(view, proposals);
}

/// Shrinks a launch's block size together with the literals that repeat it, such as the size of a
/// shared array or the bound of a loop.
fn shrink_with_block_size(view: &CaseView, proposals: &mut Proposals) {
    // The literals to look for: the size, the last thread's index, and a reduction's first stride.
    let literals = |threads: u32| [threads, threads - 1, threads / 2].map(i64::from);
    for (index, launch) in view.case.setup.launches.iter().enumerate() {
        let threads = launch.block[0];
        for fewer in [2, 32, threads / 2].into_iter().filter(|fewer| (1..threads).contains(fewer)) {
            let (old, new) = (literals(threads), literals(fewer));
            let occurrence = |at| {
                let value = integer(view.tree.word(at))?;
                Some((at, old.iter().position(|&literal| literal == value)?))
            };
            let occurrences: Vec<_> = (0..view.tree.tokens.len()).filter_map(occurrence).collect();
            let launch =
                Launch { block: [fewer, launch.block[1], launch.block[2]], ..launch.clone() };
            for last in occurrences.iter().map(|&(_, which)| which).collect::<BTreeSet<_>>() {
                let numbers = (occurrences.iter().filter(|(_, which)| *which <= last))
                    .map(|&(at, which)| replace(token(at), &new[which].to_string()));
                proposals
                    .add_weighted(20.0, numbers.chain([Edit::Launch(index, Some(launch.clone()))]));
            }
        }
    }
}
