//! Deletes everything but instructions: functions, variables, declarations, labels, parameters and
//! debug data.

use super::code::between_commas;
use super::{Proposals, PtxView};
use crate::ptx::names::{names_kernel, readable};
use crate::shrink::case::Edit;
use crate::shrink::source::ptx::{Statement, StatementKind, debug_spans};
use crate::shrink::source::{Class, Span};
use rustc_hash::FxHashSet;

pub fn propose(view: &PtxView, proposals: &mut Proposals) {
    let code = &view.code;
    proposals.add_deletion(4.0, debug_spans(code.tokens), Vec::new());
    let declaring = FxHashSet::from_iter(code.registers.iter().map(|it| it.declared));
    let (mut unused, mut braces) = (unreached(view), Vec::new());
    for (index, Statement { span, kind, depth }) in code.statements.iter().enumerate() {
        let mut names = span.clone().filter(|&at| code.tokens[at].class == Class::Name);
        match kind {
            StatementKind::Declaration if code.word(span.start) == ".reg" => {
                let names = Vec::from_iter(names);
                let unused_names = names
                    .iter()
                    .copied()
                    .filter(|at| !declaring.contains(at) && code.word(at + 1) != "<");
                if names.iter().all(|at| !declaring.contains(at)) {
                    unused.push(span.clone());
                } else {
                    unused_names.for_each(|at| {
                        proposals.add_deletion(1.0, [with_a_comma(view, at..at + 1)], Vec::new())
                    });
                }
            }
            StatementKind::Declaration | StatementKind::Label if *depth > 0 => {
                let around = scope_around(view, index);
                let is_unused = |at: usize| {
                    code.mentions[code.word(at)]
                        .iter()
                        .all(|it| span.contains(it) || !around.contains(it))
                };
                unused.extend(names.next().is_none_or(is_unused).then(|| span.clone()));
            }
            // A prototype is seldom needed once its function is defined.
            StatementKind::Declaration
                if span.clone().any(|at| matches!(code.word(at), ".entry" | ".func")) =>
            {
                proposals.add_deletion(0.5, [span.clone()], Vec::new());
            }
            StatementKind::OpenBrace if *depth > 0 => {
                let Some(close) = code.closing(index) else { continue };
                let pair = [span.clone(), code.statements[close].span.clone()];
                if code.statements[index..close]
                    .iter()
                    .any(|it| it.kind == StatementKind::Declaration)
                {
                    proposals.add_deletion(0.2, pair, Vec::new());
                } else {
                    braces.extend(pair);
                }
            }
            StatementKind::FunctionHeader => simplify_header(view, index, proposals),
            _ => {}
        }
    }
    proposals.add_deletion(4.0, braces, Vec::new());
    proposals.add_deletion(4.0, unused.clone(), Vec::new());
    code.sample(unused).for_each(|span| proposals.add_deletion(0.5, [span], Vec::new()));
}

fn scope_around(view: &PtxView, index: usize) -> Span {
    let (all, depth) = (&view.code.statements, view.code.statements[index].depth);
    let open = all[..index].iter().rfind(|it| it.depth < depth).map_or(0, |it| it.span.start);
    open..all[index..].iter().find(|it| it.depth < depth).map_or(usize::MAX, |it| it.span.end)
}

/// The name that a statement outside any function declares.
fn name_of<'a>(view: &PtxView<'a>, span: &Span) -> Option<&'a str> {
    let mut depth = 0;
    let is_name = |&at: &usize| {
        depth += i32::from(view.code.word(at) == "(") - i32::from(view.code.word(at) == ")");
        depth == 0 && view.code.tokens[at].class == Class::Name
    };
    span.clone().find(is_name).map(|at| view.code.word(at))
}

/// The functions and variables that no launch reaches. Without launches, those that nothing else
/// mentions.
fn unreached(view: &PtxView) -> Vec<Span> {
    let (code, setup) = (&view.code, &view.case.setup);
    let item = |(index, it): (usize, &Statement)| {
        let end = match it.kind {
            StatementKind::FunctionHeader => code.statements[code.closing(index + 1)?].span.end,
            StatementKind::Declaration if it.depth == 0 => it.span.end,
            _ => return None,
        };
        Some((name_of(view, &it.span).unwrap_or(""), it.span.start..end))
    };
    let mut left = Vec::from_iter(code.statements.iter().enumerate().filter_map(item));
    if setup.launches.is_empty() {
        left.retain(|(name, span)| code.is_mentioned_only_in(name, span));
        return left.into_iter().map(|it| it.1).collect();
    }
    let is_named = |it: &mut (&str, Span)| {
        setup.launches.iter().any(|launch| names_kernel(&launch.kernel, it.0))
            || setup.buffers.get(&readable(it.0)).is_some_and(|buffer| buffer.is_variable)
    };
    let mut pending = Vec::from_iter(left.extract_if(.., is_named));
    while let Some((_, span)) = pending.pop() {
        let words = FxHashSet::from_iter(span.map(|at| code.word(at)));
        pending.extend(left.extract_if(.., |it| words.contains(it.0)));
    }
    left.into_iter().map(|it| it.1).collect()
}

fn with_a_comma(view: &PtxView, span: Span) -> Span {
    match (view.code.word(span.end), view.code.word(span.start.wrapping_sub(1))) {
        (",", _) => span.start..span.end + 1,
        (_, ",") => span.start - 1..span.end,
        _ => span,
    }
}

/// Proposes to delete a kernel's unused parameters, `.ptr` attributes and performance-tuning
/// directives.
fn simplify_header(view: &PtxView, index: usize, proposals: &mut Proposals) {
    let (code, span) = (&view.code, &view.code.statements[index].span);
    let close = span.clone().rfind(|&at| code.word(at) == ")");
    let Some(close) = close.filter(|_| span.clone().any(|at| code.word(at) == ".entry")) else {
        return;
    };
    let starts = Vec::from_iter((close + 1..span.end).filter(|&at| code.word(at).starts_with('.')));
    for (&start, &end) in starts.iter().zip(starts.iter().skip(1).chain([&span.end])) {
        // This has a high weight, since deleting a bound on the block size lets the launch shrink.
        proposals.add_deletion(code.tokens.len() as f64 / 10.0, [Span { start, end }], Vec::new());
    }
    let (Some(open), Some(name)) =
        (span.clone().find(|&at| code.word(at) == "("), name_of(view, span))
    else {
        return;
    };
    let parameters = between_commas(code.tokens, open + 1..close);
    let mut pointer_attributes = Vec::new();
    for (index, parameter) in parameters.iter().enumerate() {
        let Some(own) = parameter.clone().find(|&at| code.tokens[at].class == Class::Name) else {
            continue;
        };
        pointer_attributes
            .extend((parameter.start..own).find(|&at| code.word(at) == ".ptr").map(|at| at..own));
        let launches = view.case.setup.launches.iter().enumerate();
        let own_launches = launches
            .filter(|(_, it)| it.args.len() == parameters.len() && names_kernel(&it.kernel, name));
        if code.is_mentioned_only_in(code.word(own), parameter) {
            let arguments = own_launches.map(|(launch, _)| Edit::DropArgument { launch, index });
            proposals.add_deletion(
                2.0,
                [with_a_comma(view, parameter.clone())],
                arguments.collect(),
            );
        }
    }
    proposals.add_deletion(1.0, pointer_attributes, Vec::new());
}
