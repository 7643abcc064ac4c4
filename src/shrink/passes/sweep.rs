//! Deletes runs of tokens, bracket pairs and lines without regard to the grammar. This also reduces
//! code that the parser cannot read.

use super::view::{delete, keep_only};
use super::{CaseView, Proposals};
use crate::shrink::source::{Directive, Span, closing};

const MAX_RUN_LENGTH: usize = 4;
/// Nearly all of these candidates fail, so they rank below those of every other pass.
const WEIGHT: f64 = 0.0005;

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    let outermost = |error: &crate::shrink::source::Node| {
        !error.upwards().skip(1).any(|around| around.kind() == "ERROR")
    };
    for error in view.tree.of_kind("ERROR").filter(outermost) {
        lines(view, error.span(), proposals);
        runs(view, error.span(), proposals);
    }
    if view.is_small() {
        runs(view, 0..view.tree.tokens.len(), proposals);
    }
    let mut directives = (0..view.tree.tokens.len())
        .filter(|&at| view.tree.tokens[at].directive == Directive::Opens);
    if view.case.is_verbatim || directives.any(|at| view.tree.word(at + 1).starts_with("if")) {
        lines(view, 0..view.tree.tokens.len(), proposals);
    }
}

fn is_balanced(view: &CaseView, span: Span) -> bool {
    let mut depths = span.scan(0, |depth, at| {
        *depth += i32::from(matches!(view.tree.word(at), "(" | "[" | "{"))
            - i32::from(matches!(view.tree.word(at), ")" | "]" | "}"));
        Some(*depth)
    });
    depths.try_fold(0, |_, depth| (depth >= 0).then_some(depth)) == Some(0)
}

fn runs(view: &CaseView, span: Span, proposals: &mut Proposals) {
    let tokens = view.tree.tokens;
    for start in span.clone().filter(|&at| tokens[at].directive == Directive::Outside) {
        for end in (start + 1..=span.end.min(start + MAX_RUN_LENGTH))
            .filter(|&end| is_balanced(view, start..end))
        {
            proposals.add_weighted(WEIGHT, [delete(start..end)]);
        }
        if let Some(close) = closing(tokens, start).filter(|&close| close > start) {
            proposals.add_weighted(WEIGHT, keep_only(start..close + 1, start + 1..close));
            proposals.add_weighted(WEIGHT * 20.0, [delete(start + 1..close)]);
            proposals.add_weighted(WEIGHT, [delete(start..close + 1)]);
        }
    }
}

fn lines(view: &CaseView, span: Span, proposals: &mut Proposals) {
    let starts =
        span.clone().filter(|&at| at == span.start || view.tree.tokens[at].lead.contains('\n'));
    let starts: Vec<_> = starts.chain([span.end]).collect();
    for width in std::iter::successors(Some(1), |width| Some(width * 2))
        .take_while(|&width| width < starts.len())
    {
        for first in (0..starts.len() - 1).step_by(width) {
            let run = starts[first]..starts[(first + width).min(starts.len() - 1)];
            proposals.add_weighted(0.02, is_balanced(view, run.clone()).then(|| delete(run)));
        }
    }
}
