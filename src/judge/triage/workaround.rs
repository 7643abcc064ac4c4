//! Applies what fixes the reduced case to the user's own source, and tests it there.

use super::fix::Search;
use super::tester::{BuildTester, FLAGS, is_for_ptxas};
use super::verdict::Cause;
use super::{Cell, Request, Verdict, patch};
use crate::findings::Kind;
use crate::judge::experiment::{Build, Change, Comparison, Observation, SourceDoubt, Validator};
use crate::shrink::case::Case;
use crate::shrink::source::{Node, Token, Tree};
use crate::support::cancel;
use crate::toolchain::answer::{Answer, Fix};
use crate::toolchain::executor::Component;
use crate::toolchain::tools::Compiler;
use anyhow::Result;
use rayon::prelude::*;

/// The most source changes to try. Each costs builds of the whole input.
const MAX_CHANGES: usize = 12;

/// Something that makes the original's result right. The user's files compile with it.
pub enum Workaround {
    /// The source had an error, and this fixes it.
    Fix(Fix),
    /// A change that keeps the compiler from generating the wrong code.
    SourceChange(Change),
    Flag(&'static str),
}

impl Workaround {
    fn to_fix(&self, request: &Request, verdict: Verdict, bad: &Build) -> Result<Option<Fix>> {
        let is_compiler_bug =
            matches!(verdict, Verdict::CompilerFrontEnd | Verdict::CompilerBackEnd);
        let remark = match is_compiler_bug {
            true => format!(
                "orks around a fault of CUDA {} on {} (NVIDIA bug: ______)",
                bad.toolkit.version, bad.arch
            ),
            false => "orks around a wrong result whose cause is not known".to_owned(),
        };
        let may_only_hide = !is_compiler_bug;
        Ok(match self {
            Self::Fix(fix) => Some(fix.clone()),
            Self::SourceChange(change) => {
                let (original, remark) =
                    ((request.original, request.origins), format!("W{remark}."));
                let fix = patch::compiled(request.tools, bad, original, change, Some(&remark))?;
                fix.map(|fix| Fix { may_only_hide, ..fix })
            }
            Self::Flag(flag) => Some(Fix {
                action: format!("build with `{flag}`"),
                advice: format!("build with {flag}  # w{remark}"),
                patch: None,
                may_only_hide,
            }),
        })
    }
}

/// The fix that the report offers: the rewrite of the doubt that is the `cause`, or else the `best`
/// workaround.
pub fn offered(
    request: &Request,
    comparison: &Comparison,
    verdict: Verdict,
    cause: Option<Cause>,
    best: Option<&Workaround>,
) -> Answer<Option<Fix>> {
    let rewrite = cause.and_then(|it| Some((it.doubt, it.in_original?)));
    let fix = match (verdict, rewrite) {
        (Verdict::RestrictContract, _) | (_, None) => None,
        (Verdict::SourceFault, Some((doubt, change))) => {
            fix_for(request, comparison, doubt, &change)?
        }
        (_, Some((doubt @ SourceDoubt::Finding(_), change))) if change.is_divisible() => {
            let fix = fix_for(request, comparison, doubt, &change)?;
            fix.map(|fix| Fix { may_only_hide: true, ..fix })
        }
        (_, Some((_, change))) => {
            Workaround::SourceChange(change).to_fix(request, verdict, &comparison.bad)?
        }
    };
    match best.filter(|_| fix.is_none()) {
        Some(best) => Ok(best.to_fix(request, verdict, &comparison.bad)?),
        None => Ok(fix),
    }
}

/// Looks for a minimal fix. `change` removes the doubt from the original and makes it right, but may
/// change more than it must.
fn fix_for(
    request: &Request,
    comparison: &Comparison,
    doubt: SourceDoubt,
    change: &Change,
) -> Answer<Option<Fix>> {
    let observation = comparison.observe_instrumented(request.tools, request.original)?;
    let mut findings = observation.checked.iter().flat_map(|checked| &checked.run.findings);
    match doubt {
        SourceDoubt::Finding(kind) if findings.any(|it| it.kind == kind) => {
            Ok(without_findings(request, comparison, &observation, kind)?)
        }
        _ => {
            let original = (request.original, request.origins);
            Ok(patch::compiled(request.tools, &comparison.bad, original, change, None)?)
        }
    }
}

/// The fix for the original's findings of this kind, if the bad build is right with it.
fn without_findings(
    request: &Request,
    comparison: &Comparison,
    observation: &Observation,
    kind: Kind,
) -> Result<Option<Fix>> {
    let Some(before) = &observation.checked else { return Ok(None) };
    // A waiver lets the reduction go on, and does not make the finding harmless.
    let validator = &Validator { waivers: Vec::new(), ..comparison.validator.clone() };
    let (tools, original) = (request.tools, (request.original, request.origins));
    let search = Search { tools, validator, original, before, budget: before.budget() };
    let Some(tested) = search.run(kind)? else { return Ok(None) };
    let changed = tested.change.applied(request.original);
    let result = BuildTester::new(tools, comparison, observation).run(&comparison.bad, &changed)?;
    Ok((result == Cell::Right).then_some(tested.fix))
}

/// Finds the least invasive workaround for the original. `observation` is of the original, and `fixes`
/// are the changes that make `reduced` right.
pub fn best(
    request: &Request,
    comparison: &Comparison,
    (reduced, observation): (&Case, &Observation),
    fixes: &[Change],
) -> Answer<Option<Workaround>> {
    let (tools, original, bad) = (request.tools, request.original, &comparison.bad);
    if !comparison.responsible_restricts(tools, Compiler::Nvcc, original, observation)?.is_empty()
        && let Some(fix) =
            without_findings(request, comparison, observation, Kind::RestrictExchange)?
    {
        return Ok(Some(Workaround::Fix(fix)));
    }
    let tester = BuildTester::new(tools, comparison, observation);
    let mut changes: Vec<_> =
        fixes.iter().filter_map(|fix| in_the_original(fix, reduced, original)).collect();
    if let Some(source) = original.as_cpp() {
        // The reduction inlines calls, so any function with a line left in the result may matter too.
        let assert_no_panic_on_mutants = |token: &Token| {
            reduced
                .source
                .tokens
                .iter()
                .any(|kept| kept.line == token.line && kept.file == token.file)
        };
        let tree = source.parse();
        let functions = tree
            .of_kind("function_definition")
            .filter(|function| function.tokens().iter().any(assert_no_panic_on_mutants));
        changes.extend(functions.filter_map(|function| no_inlining(&tree, function)));
    }
    changes.truncate(MAX_CHANGES);
    let is_right = |build: &Build, case: &Case| matches!(tester.run(build, case), Ok(Cell::Right));
    let works = |change: &Change| {
        let changed = change.applied(original);
        let in_files = (original, request.origins);
        patch::changed_files(in_files, change, None).is_some()
            && is_right(bad, &changed)
            && matches!(comparison.doubts_if_equivalent(tools, &changed, observation), Ok(Some(_)))
            && matches!(patch::compiled(tools, bad, in_files, change, None), Ok(Some(_)))
    };
    if let Some(change) = changes.into_par_iter().find_first(works) {
        return Ok(Some(Workaround::SourceChange(change)));
    }
    let flags = FLAGS[1..]
        .par_iter()
        .filter(|flag| bad.executor.exercises(Component::Ptxas) || !is_for_ptxas(flag))
        .filter(|flag| original.language.is_affected_by(flag));
    let flag = flags.find_first(|flag| is_right(&bad.with_flags(&[flag]), original));
    cancel::check()?;
    Ok(flag.map(|flag| Workaround::Flag(flag)))
}

/// Finds the place in the original that corresponds to a change in the reduced case.
fn in_the_original(fix: &Change, reduced: &Case, original: &Case) -> Option<Change> {
    let ((span, text), tokens) = (&fix.edits[0], &original.source.tokens);
    let moved = |at: usize| Change {
        action: fix.action.clone(),
        edits: vec![(at..(at + span.len()).min(tokens.len()), text.clone())],
    };
    let same_tokens = patch::same_tokens(tokens, &reduced.source.tokens[span.start]);
    same_tokens.map(moved).min_by_key(|change| change.subject(original) != fix.subject(reduced))
}

/// The change that keeps a device function from being inlined, unless it is `__noinline__` already.
pub fn no_inlining(tree: &Tree, function: Node) -> Option<Change> {
    let head = || function.span().take_while(|&at| tree.word(at) != "(");
    let device = head()
        .find(|&at| tree.word(at) == "__device__")
        .filter(|_| head().all(|at| tree.word(at) != "__noinline__"))?;
    let inlines = head().find(|&at| matches!(tree.word(at), "__forceinline__" | "inline"));
    Some(Change::addition(inlines.map_or(device..device, |at| at..at + 1), "__noinline__"))
}
