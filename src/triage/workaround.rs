//! Carries what cures the reduced case back to the user's own source, and tests it there.

use super::experiments::{FLAGS, Trial, bears_on, is_for_ptxas};
use super::triggers::no_inlining;
use super::{Cell, Request, Verdict, patch};
use crate::answer::{Cure, Inquiry};
use crate::case::Case;
use crate::executor::Witness;
use crate::experiment::{Build, Change, Comparison, Sighting};
use crate::lab::Compiler;
use crate::source::Token;
use rayon::prelude::*;

/// Each costs builds of the whole input.
const MOST_TRIED: usize = 12;

/// What makes the original right.
pub enum Remedy {
    /// The source was wrong, and this mends it.
    Mends(Change),
    /// It keeps the compiler from the code that goes wrong.
    Avoids(Change),
    Flag(&'static str),
}

impl Remedy {
    pub fn cure(&self, request: &Request, verdict: Verdict, bad: &Build) -> Cure {
        let is_the_compilers =
            matches!(verdict, Verdict::CompilerFrontEnd | Verdict::CompilerBackEnd);
        let remark = match is_the_compilers {
            true => format!(
                "orks around a fault of CUDA {} on {} (NVIDIA bug: ______)",
                bad.toolkit.version, bad.arch
            ),
            false => "orks around a wrong result whose cause is not known".to_owned(),
        };
        let in_source =
            |change, remark| patch::cure((request.original, request.origins), change, remark);
        let may_only_hide = !is_the_compilers;
        match self {
            Self::Mends(change) => in_source(change, None),
            Self::Avoids(change) => {
                Cure { may_only_hide, ..in_source(change, Some(&format!("W{remark}."))) }
            }
            Self::Flag(flag) => Cure {
                action: format!("build with `{flag}`"),
                advice: format!("build with {flag}  # w{remark}"),
                patch: None,
                may_only_hide,
            },
        }
    }
}

/// `seen` is of the original.
pub fn best(
    request: &Request,
    comparison: &Comparison,
    (reduced, seen): (&Case, &Sighting),
    cures: &[Change],
) -> Inquiry<Option<Remedy>> {
    let (lab, original, bad) = (request.lab, request.original, &comparison.bad);
    let guilty = comparison.guilty_promises(lab, Compiler::Nvcc, original, seen)?;
    let removals = guilty.iter().map(|promise| (promise.token..promise.token + 1, String::new()));
    if let Some(change) = Change::of("remove `__restrict__`", removals) {
        return Ok(Some(Remedy::Mends(change)));
    }
    let trial = Trial::new(lab, comparison, seen);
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
        is_right(bad, &changed)
            && matches!(comparison.means_the_same(lab, &changed, seen), Ok(Some(_)))
    };
    if let Some(change) = changes.into_par_iter().find_first(works) {
        return Ok(Some(Remedy::Avoids(change)));
    }
    let flags = FLAGS[1..]
        .par_iter()
        .filter(|flag| bad.executor.witnesses(Witness::Ptxas) || !is_for_ptxas(flag))
        .filter(|flag| bears_on(flag, original));
    let flag = flags.find_first(|flag| is_right(&bad.with_flags(&[flag]), original));
    crate::process::stop_if_interrupted()?;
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
