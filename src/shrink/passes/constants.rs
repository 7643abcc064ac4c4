//! Folds constant expressions, and makes numbers and strings smaller.

use super::view::{put, token};
use super::{Offers, View};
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

pub fn propose(view: &View, offers: &mut Offers) {
    for node in view.tree.with_role(Role::Expression).filter(|node| node.span().len() > 1) {
        offers.weighted(4.0, value(node, 8).map(|value| put(node.span(), &value.to_string())));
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
                offers.offer(literal.text.starts_with('"').then(|| put(token(at), "\"\"")))
            }
            (Class::Number, Some(value)) => {
                let smaller =
                    [0, 1, 2, value / 2, value].into_iter().filter(|&smaller| smaller <= value);
                smaller.for_each(|smaller| {
                    offers.weighted(0.25, [put(token(at), &smaller.to_string())])
                });
            }
            (Class::Number, None) => {
                ["0", "1"].into_iter().for_each(|whole| offers.offer([put(token(at), whole)]))
            }
            _ => {}
        }
    }
    with_the_block(view, offers);
}

/// Shrinks a launch's block size together with the literals that repeat it, such as the size of a
/// shared array or the bound of a loop.
fn with_the_block(view: &View, offers: &mut Offers) {
    // The literals to look for: the size, the last thread's index, and a reduction's first stride.
    let spellings = |threads: u32| [threads, threads - 1, threads / 2].map(i64::from);
    for (index, launch) in view.case.setup.launches.iter().enumerate() {
        let threads = launch.block[0];
        for fewer in [2, 32, threads / 2].into_iter().filter(|fewer| (1..threads).contains(fewer)) {
            let (old, new) = (spellings(threads), spellings(fewer));
            let place = |at| {
                let value = integer(view.tree.word(at))?;
                Some((at, old.iter().position(|&spelt| spelt == value)?))
            };
            let places: Vec<_> = (0..view.tree.tokens.len()).filter_map(place).collect();
            let launch =
                Launch { block: [fewer, launch.block[1], launch.block[2]], ..launch.clone() };
            for last in places.iter().map(|&(_, form)| form).collect::<BTreeSet<_>>() {
                let numbers = (places.iter().filter(|(_, form)| *form <= last))
                    .map(|&(at, form)| put(token(at), &new[form].to_string()));
                offers.weighted(20.0, numbers.chain([Edit::Launch(index, Some(launch.clone()))]));
            }
        }
    }
}
