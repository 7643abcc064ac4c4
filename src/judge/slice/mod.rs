//! Slicing: deletes unused declarations in bulk, guided by the compiler's cross-reference listing,
//! before the first slow build.
//!
//! A real source has hundreds of thousands of tokens and dozens of kernels, and one launch needs
//! about 1% of them. Every slice is only a proposal, which an oracle has to confirm.

mod aliases;
mod graph;
mod includes;
pub mod lambdas;
pub mod overloads;
mod reachability;
pub mod resolve;

pub use reachability::NameLookup;

pub use aliases::with_aliased_arguments;

use crate::judge::experiment::Build;
use crate::ptx::Arch;
use crate::shrink::case::{Case, Edit, LARGE};
use crate::shrink::source::{DeclKind, Outline};
use crate::toolchain::toolkit::{CompilerMessage, CrossReferences, Toolkit, Unit, flags};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use graph::Graph;
use includes::Includes;
use indexmap::IndexMap;
use reachability::Reachability;
use std::cmp::Reverse;

/// Maximum attempts to make a slice compile. Each costs a run of the front end.
const MAX_FIX_ATTEMPTS: usize = 8;
/// The file name under which the text of `Source::numbered` is compiled.
const NUMBERED_FILE: &str = "reduce tokens";

/// Computes slices with the compiler front end of one build.
pub struct Slicer<'a> {
    tools: &'a Tools,
    toolkit: &'a Toolkit,
    arch: Arch,
    /// Flags that are added to the case's own.
    flags: &'a [String],
}

/// Whether slicing is likely to help: the case is large, or has templates, `main` or kernels that
/// are not launched.
pub fn is_worthwhile(case: &Case) -> bool {
    let outline = Outline::new(&case.source.tokens);
    let launched = case.setup.symbols().join(" ");
    let is_extra = |decl: &crate::shrink::source::Decl| {
        let name = outline.name_of(decl);
        let is_launched =
            launched.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == name);
        outline.word(decl.head) == "template"
            || name == "main"
            || (outline.is_kernel(decl) && !is_launched)
    };
    // If `#if` directives remain, the brackets may not match, and the outline is unreliable.
    let is_condition = |decl: &crate::shrink::source::Decl| {
        decl.kind == DeclKind::Directive && outline.word(decl.head + 1).starts_with("if")
    };
    (case.source.tokens.len() > LARGE || outline.decls.iter().any(is_extra))
        && !outline.decls.iter().any(is_condition)
}

impl<'a> Slicer<'a> {
    pub fn new(tools: &'a Tools, build: &'a Build) -> Self {
        Self { tools, toolkit: &build.toolkit, arch: build.arch, flags: &build.flags }
    }

    fn unit(&self, case: &Case, text: String) -> Unit {
        let flags = flags::optimised(&flags::overridden(&case.flags, self.flags));
        Unit {
            name: NUMBERED_FILE.into(),
            text,
            symbols: case.setup.symbols(),
            arch: self.arch,
            flags,
        }
    }

    fn listing(&self, case: &Case) -> Result<Option<CrossReferences>> {
        self.tools.cross_references(self.toolkit, &self.unit(case, case.source.numbered()))
    }

    /// Returns a case with only the declarations that the launches need, which the front end
    /// accepts.
    pub fn slice(&self, whole: &Case, binding: NameLookup) -> Result<Option<Case>> {
        let mut best = None;
        let mut listing = self.listing(whole)?.filter(|listing| listing.errors.is_empty());
        // A listing merges all instances of a template. A slice has fewer instances, so slicing it
        // again can delete more.
        while let Some(known) = listing.take() {
            let case: &Case = best.as_ref().unwrap_or(whole);
            let Some((smaller, next)) = self.slice_once(case, &known, binding)? else { break };
            let has_shrunk_much = smaller.source.tokens.len() * 10 < case.source.tokens.len() * 9;
            listing = has_shrunk_much.then_some(next);
            best = Some(smaller);
        }
        Ok(best)
    }

    /// For each template, returns edits that delete the specialisations with no listed use, largest
    /// group first. A slice keeps these to be safe, since the listing omits a specialisation that
    /// is only used in substitution.
    pub fn guessed_specialisations(&self, case: &Case) -> Result<Vec<Vec<Edit>>> {
        let Some(listing) = self.listing(case)?.filter(|listing| listing.errors.is_empty()) else {
            return Ok(Vec::new());
        };
        let outline = Outline::new(&case.source.tokens);
        let graph = Graph::new(&outline, &listing);
        let mut by_name = IndexMap::<_, Vec<_>>::new();
        for decl in Reachability::new(&graph, NameLookup::Proven).dead_specialisations() {
            by_name.entry(outline.name_of(decl)).or_default().push(decl.span.clone());
        }
        let mut groups = Vec::from_iter(by_name.into_values());
        groups.sort_by_key(|spans| Reverse(spans.iter().map(|span| span.len()).sum::<usize>()));
        let deletions =
            |spans: Vec<_>| spans.into_iter().map(|span| Edit::Splice(span, Vec::new())).collect();
        Ok(groups.into_iter().map(deletions).collect())
    }

    /// Slices once, restoring declarations until the result compiles. Returns it with its listing.
    fn slice_once(
        &self,
        case: &Case,
        listing: &CrossReferences,
        binding: NameLookup,
    ) -> Result<Option<(Case, CrossReferences)>> {
        let outline = Outline::new(&case.source.tokens);
        let graph = Graph::new(&outline, listing);
        let (mut reachability, mut includes) =
            (Reachability::new(&graph, binding), Includes::Named);
        for _ in 0..MAX_FIX_ATTEMPTS {
            let mut edits = includes.edits(&outline, &reachability.headers());
            edits.extend(reachability.dead().map(|span| Edit::Splice(span, Vec::new())));
            if edits.is_empty() {
                break;
            }
            let smaller = Case { shares_its_build: false, ..case.edited(&edits) };
            let Some(next) = self.listing(&smaller)? else { break };
            if next.errors.is_empty() {
                return Ok(Some((smaller, next)));
            }
            let origins = origins(&edits, case.source.tokens.len());
            let token = |error: &CompilerMessage| origins.get(error.line? as usize).copied();
            let errors = next.errors.iter().take(MAX_ERRORS).map(|error| (token(error), error));
            let is_fixed = reachability.fix_errors(errors)
                || (!reachability.is_about_a_header(token(&next.errors[0]))
                    && reachability.keep_specialisations());
            match includes.more() {
                _ if is_fixed => {}
                Some(more) => includes = more,
                None => break,
            }
        }
        Ok(None)
    }
}

/// Maximum compiler errors to examine. Later errors mostly follow from the first.
const MAX_ERRORS: usize = 20;

/// Maps each token of the edited source to the original token that it is or replaces.
fn origins<'a>(edits: impl IntoIterator<Item = &'a Edit>, count: usize) -> Vec<usize> {
    let splice = |edit: &'a Edit| match edit {
        Edit::Splice(span, with) => Some((span, with.len())),
        _ => None,
    };
    let mut splices: Vec<_> = edits.into_iter().filter_map(splice).collect();
    splices.sort_by_key(|(span, _)| span.start);
    let (mut origins, mut next) = (Vec::new(), 0);
    for (span, added) in splices {
        origins.extend((next..span.start).chain(std::iter::repeat_n(span.start, added)));
        next = span.end;
    }
    origins.extend(next..count);
    origins
}
