//! Carries what cures the reduced case back to the user's own source, and tests it there.

use super::cure::Search;
use super::doubts::Cause;
use super::experiments::{FLAGS, Trial, bears_on, is_for_ptxas};
use super::triggers::no_inlining;
use super::{Cell, Request, Verdict, patch};
use crate::findings::Kind;
use crate::judge::experiment::{Build, Change, Comparison, Observation, SourceDoubt, Validator};
use crate::shrink::case::Case;
use crate::shrink::source::Token;
use crate::support::cancel;
use crate::toolchain::answer::{Answer, Cure};
use crate::toolchain::executor::Witness;
use crate::toolchain::tools::Compiler;
use anyhow::Result;
use rayon::prelude::*;

/// Each costs builds of the whole input.
const MOST_TRIED: usize = 12;

/// What makes the original right. The user's files compile with it.
pub enum Remedy {
    /// The source was wrong, and this mends it.
    Mends(Cure),
    /// It keeps the compiler from the code that goes wrong.
    Avoids(Change),
    Flag(&'static str),
}

impl Remedy {
    fn cure(&self, request: &Request, verdict: Verdict, bad: &Build) -> Result<Option<Cure>> {
        let is_the_compilers =
            matches!(verdict, Verdict::CompilerFrontEnd | Verdict::CompilerBackEnd);
        let remark = match is_the_compilers {
            true => format!(
                "orks around a fault of CUDA {} on {} (NVIDIA bug: ______)",
                bad.toolkit.version, bad.arch
            ),
            false => "orks around a wrong result whose cause is not known".to_owned(),
        };
        let may_only_hide = !is_the_compilers;
        Ok(match self {
            Self::Mends(cure) => Some(cure.clone()),
            Self::Avoids(change) => {
                let (original, remark) =
                    ((request.original, request.origins), format!("W{remark}."));
                let cure = patch::compiled(request.tools, bad, original, change, Some(&remark))?;
                cure.map(|cure| Cure { may_only_hide, ..cure })
            }
            Self::Flag(flag) => Some(Cure {
                action: format!("build with `{flag}`"),
                advice: format!("build with {flag}  # w{remark}"),
                patch: None,
                may_only_hide,
            }),
        })
    }
}

/// What the report offers: the rewrite of the doubt that is the `cause`, or else the `best` remedy.
pub fn offered(
    request: &Request,
    comparison: &Comparison,
    verdict: Verdict,
    cause: Option<Cause>,
    best: Option<&Remedy>,
) -> Answer<Option<Cure>> {
    let rewrite = cause.and_then(|it| Some((it.doubt, it.in_original?)));
    let cure = match (verdict, rewrite) {
        (Verdict::RestrictContract, _) | (_, None) => None,
        (Verdict::SourceFault, Some((doubt, change))) => {
            mending(request, comparison, doubt, &change)?
        }
        (_, Some((doubt @ SourceDoubt::Finding(_), change))) if change.is_divisible() => {
            let cure = mending(request, comparison, doubt, &change)?;
            cure.map(|cure| Cure { may_only_hide: true, ..cure })
        }
        (_, Some((_, change))) => Remedy::Avoids(change).cure(request, verdict, &comparison.bad)?,
    };
    match best.filter(|_| cure.is_none()) {
        Some(best) => Ok(best.cure(request, verdict, &comparison.bad)?),
        None => Ok(cure),
    }
}

/// `change` removes the doubt from the original, and makes it right. It may change more than it must.
fn mending(
    request: &Request,
    comparison: &Comparison,
    doubt: SourceDoubt,
    change: &Change,
) -> Answer<Option<Cure>> {
    let seen = comparison.sight_fully(request.tools, request.original)?;
    let mut findings = seen.checked.iter().flat_map(|checked| &checked.run.findings);
    match doubt {
        SourceDoubt::Finding(kind) if findings.any(|it| it.kind == kind) => {
            Ok(without_findings(request, comparison, &seen, kind)?)
        }
        _ => {
            let original = (request.original, request.origins);
            Ok(patch::compiled(request.tools, &comparison.bad, original, change, None)?)
        }
    }
}

/// The cure for the original's findings of this kind, if the wrong build is right with it.
fn without_findings(
    request: &Request,
    comparison: &Comparison,
    seen: &Observation,
    kind: Kind,
) -> Result<Option<Cure>> {
    let Some(before) = &seen.checked else { return Ok(None) };
    // A waiver lets the reduction go on, and does not make the finding harmless.
    let validator = &Validator { waivers: Vec::new(), ..comparison.validator.clone() };
    let (tools, original) = (request.tools, (request.original, request.origins));
    let search = Search { tools, validator, original, before, budget: before.budget() };
    let Some(tested) = search.run(kind)? else { return Ok(None) };
    let changed = tested.change.applied(request.original);
    let result = Trial::new(tools, comparison, seen).run(&comparison.bad, &changed)?;
    Ok((result == Cell::Right).then_some(tested.cure))
}

/// `seen` is of the original.
pub fn best(
    request: &Request,
    comparison: &Comparison,
    (reduced, seen): (&Case, &Observation),
    cures: &[Change],
) -> Answer<Option<Remedy>> {
    let (tools, original, bad) = (request.tools, request.original, &comparison.bad);
    if !comparison.guilty_promises(tools, Compiler::Nvcc, original, seen)?.is_empty()
        && let Some(cure) = without_findings(request, comparison, seen, Kind::RestrictExchange)?
    {
        return Ok(Some(Remedy::Mends(cure)));
    }
    let trial = Trial::new(tools, comparison, seen);
    let tree = original.cpp().parse();
    // Reduction inlines, so the functions that the result came from are suspects too.
    let survives = |token: &Token| {
        reduced.source.tokens.iter().any(|kept| kept.line == token.line && kept.file == token.file)
    };
    let functions = tree
        .of_kind("function_definition")
        .filter(|function| function.tokens().iter().any(survives));
    let mut changes: Vec<_> =
        cures.iter().filter_map(|cure| carried_back(cure, reduced, original)).collect();
    changes.extend(functions.filter_map(|function| no_inlining(&tree, function)));
    changes.truncate(MOST_TRIED);
    let is_right = |build: &Build, case: &Case| matches!(trial.run(build, case), Ok(Cell::Right));
    let works = |change: &Change| {
        let changed = change.applied(original);
        let in_files = (original, request.origins);
        patch::changed_files(in_files, change, None).is_some()
            && is_right(bad, &changed)
            && matches!(comparison.means_the_same(tools, &changed, seen), Ok(Some(_)))
            && matches!(patch::compiled(tools, bad, in_files, change, None), Ok(Some(_)))
    };
    if let Some(change) = changes.into_par_iter().find_first(works) {
        return Ok(Some(Remedy::Avoids(change)));
    }
    let flags = FLAGS[1..]
        .par_iter()
        .filter(|flag| bad.executor.witnesses(Witness::Ptxas) || !is_for_ptxas(flag))
        .filter(|flag| bears_on(flag, original));
    let flag = flags.find_first(|flag| is_right(&bad.with_flags(&[flag]), original));
    cancel::check()?;
    Ok(flag.map(|flag| Remedy::Flag(flag)))
}

fn carried_back(cure: &Change, reduced: &Case, original: &Case) -> Option<Change> {
    let ((span, text), tokens) = (&cure.edits[0], &original.source.tokens);
    let moved = |at: usize| Change {
        action: cure.action.clone(),
        edits: vec![(at..(at + span.len()).min(tokens.len()), text.clone())],
    };
    let twins = patch::twins(tokens, &reduced.source.tokens[span.start]);
    twins.map(moved).min_by_key(|change| change.subject(original) != cure.subject(reduced))
}
