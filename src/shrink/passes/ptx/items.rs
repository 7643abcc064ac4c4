//! Deletes everything but instructions: functions, variables, declarations, labels, parameters and
//! debug data.

use super::listing::between_commas;
use super::{Offers, View};
use crate::ptx::names::{names_kernel, readable};
use crate::shrink::case::Edit;
use crate::shrink::source::ptx::{Form, Statement, debug_spans};
use crate::shrink::source::{Class, Span};
use rustc_hash::FxHashSet;

pub fn propose(view: &View, offers: &mut Offers) {
    let code = &view.code;
    offers.cut(4.0, debug_spans(code.tokens), Vec::new());
    let declaring = FxHashSet::from_iter(code.registers.iter().map(|it| it.declared));
    let (mut unused, mut braces) = (unreached(view), Vec::new());
    for (index, Statement { span, form, depth }) in code.statements.iter().enumerate() {
        let mut names = span.clone().filter(|&at| code.tokens[at].class == Class::Name);
        match form {
            Form::Declaration if code.word(span.start) == ".reg" => {
                let names = Vec::from_iter(names);
                let idle = names
                    .iter()
                    .copied()
                    .filter(|at| !declaring.contains(at) && code.word(at + 1) != "<");
                if names.iter().all(|at| !declaring.contains(at)) {
                    unused.push(span.clone());
                } else {
                    idle.for_each(|at| {
                        offers.cut(1.0, [with_a_comma(view, at..at + 1)], Vec::new())
                    });
                }
            }
            Form::Declaration | Form::Label if *depth > 0 => {
                let around = scope_around(view, index);
                let is_idle = |at: usize| {
                    code.mentions[code.word(at)]
                        .iter()
                        .all(|it| span.contains(it) || !around.contains(it))
                };
                unused.extend(names.next().is_none_or(is_idle).then(|| span.clone()));
            }
            // A prototype is seldom needed once its function is defined.
            Form::Declaration
                if span.clone().any(|at| matches!(code.word(at), ".entry" | ".func")) =>
            {
                offers.cut(0.5, [span.clone()], Vec::new());
            }
            Form::Open if *depth > 0 => {
                let Some(close) = code.closing(index) else { continue };
                let pair = [span.clone(), code.statements[close].span.clone()];
                if code.statements[index..close].iter().any(|it| it.form == Form::Declaration) {
                    offers.cut(0.2, pair, Vec::new());
                } else {
                    braces.extend(pair);
                }
            }
            Form::Head => head(view, index, offers),
            _ => {}
        }
    }
    offers.cut(4.0, braces, Vec::new());
    offers.cut(4.0, unused.clone(), Vec::new());
    code.sample(unused).for_each(|span| offers.cut(0.5, [span], Vec::new()));
}

fn scope_around(view: &View, index: usize) -> Span {
    let (all, depth) = (&view.code.statements, view.code.statements[index].depth);
    let open = all[..index].iter().rfind(|it| it.depth < depth).map_or(0, |it| it.span.start);
    open..all[index..].iter().find(|it| it.depth < depth).map_or(usize::MAX, |it| it.span.end)
}

/// The name that a statement outside any function declares.
fn name_of<'a>(view: &View<'a>, span: &Span) -> Option<&'a str> {
    let mut depth = 0;
    let is_it = |&at: &usize| {
        depth += i32::from(view.code.word(at) == "(") - i32::from(view.code.word(at) == ")");
        depth == 0 && view.code.tokens[at].class == Class::Name
    };
    span.clone().find(is_it).map(|at| view.code.word(at))
}

/// The functions and variables that no launch reaches. Without launches, those that nothing else
/// mentions.
fn unreached(view: &View) -> Vec<Span> {
    let (code, setup) = (&view.code, &view.case.setup);
    let item = |(index, it): (usize, &Statement)| {
        let end = match it.form {
            Form::Head => code.statements[code.closing(index + 1)?].span.end,
            Form::Declaration if it.depth == 0 => it.span.end,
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

fn with_a_comma(view: &View, span: Span) -> Span {
    match (view.code.word(span.end), view.code.word(span.start.wrapping_sub(1))) {
        (",", _) => span.start..span.end + 1,
        (_, ",") => span.start - 1..span.end,
        _ => span,
    }
}

/// Proposes to delete a kernel's unused parameters, `.ptr` attributes and performance-tuning
/// directives.
fn head(view: &View, index: usize, offers: &mut Offers) {
    let (code, span) = (&view.code, &view.code.statements[index].span);
    let close = span.clone().rfind(|&at| code.word(at) == ")");
    let Some(close) = close.filter(|_| span.clone().any(|at| code.word(at) == ".entry")) else {
        return;
    };
    let starts = Vec::from_iter((close + 1..span.end).filter(|&at| code.word(at).starts_with('.')));
    for (&start, &end) in starts.iter().zip(starts.iter().skip(1).chain([&span.end])) {
        // This has a high weight, since deleting a bound on the block size lets the launch shrink.
        offers.cut(code.tokens.len() as f64 / 10.0, [Span { start, end }], Vec::new());
    }
    let (Some(open), Some(name)) =
        (span.clone().find(|&at| code.word(at) == "("), name_of(view, span))
    else {
        return;
    };
    let parameters = between_commas(code.tokens, open + 1..close);
    let mut promises = Vec::new();
    for (index, parameter) in parameters.iter().enumerate() {
        let Some(own) = parameter.clone().find(|&at| code.tokens[at].class == Class::Name) else {
            continue;
        };
        promises
            .extend((parameter.start..own).find(|&at| code.word(at) == ".ptr").map(|at| at..own));
        let launches = view.case.setup.launches.iter().enumerate();
        let ours = launches
            .filter(|(_, it)| it.args.len() == parameters.len() && names_kernel(&it.kernel, name));
        if code.is_mentioned_only_in(code.word(own), parameter) {
            let arguments = ours.map(|(launch, _)| Edit::DropArgument { launch, index });
            offers.cut(2.0, [with_a_comma(view, parameter.clone())], arguments.collect());
        }
    }
    offers.cut(1.0, promises, Vec::new());
}
