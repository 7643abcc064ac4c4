//! Slicing: large cuts that the compiler's own knowledge guides, made before the first costly build.
//!
//! A real source holds hundreds of thousands of tokens and dozens of kernels, of which one launch
//! needs a hundredth. Every slice is only a proposal, which an oracle has to confirm.

mod aliases;
mod graph;
mod includes;
pub mod lambdas;
pub mod overloads;
mod reach;
pub mod resolve;

pub use reach::Binding;

pub use aliases::with_aliased_arguments;

use crate::judge::experiment::Build;
use crate::ptx::Arch;
use crate::shrink::case::{Case, Edit, LARGE};
use crate::shrink::source::{Outline, Shape};
use crate::toolchain::toolkit::{Complaint, CrossReferences, Toolkit, Unit, flags};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use graph::Graph;
use includes::Includes;
use indexmap::IndexMap;
use reach::Reach;
use std::cmp::Reverse;

/// Each costs a run of the front end.
const MOST_MENDS: usize = 8;
/// The file name of a text that has each token on the line of its index.
const NUMBERED: &str = "reduce tokens";

/// The build whose front end is asked.
pub struct Slicer<'a> {
    tools: &'a Tools,
    toolkit: &'a Toolkit,
    arch: Arch,
    /// Added to the case's own.
    flags: &'a [String],
}

/// Whether it is large, or has code that can instantiate or be a kernel that is not launched.
pub fn is_worthwhile(case: &Case) -> bool {
    let outline = Outline::new(&case.source.tokens);
    let launched = case.setup.symbols().join(" ");
    let is_extra = |part: &crate::shrink::source::Part| {
        let name = outline.name_of(part);
        let is_launched =
            launched.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == name);
        outline.word(part.head) == "template"
            || name == "main"
            || (outline.is_kernel(part) && !is_launched)
    };
    // With conditions left in it, the brackets need not match.
    let is_condition = |part: &crate::shrink::source::Part| {
        part.shape == Shape::Directive && outline.word(part.head + 1).starts_with("if")
    };
    (case.source.tokens.len() > LARGE || outline.parts.iter().any(is_extra))
        && !outline.parts.iter().any(is_condition)
}

impl<'a> Slicer<'a> {
    pub fn new(tools: &'a Tools, build: &'a Build) -> Self {
        Self { tools, toolkit: &build.toolkit, arch: build.arch, flags: &build.flags }
    }

    fn unit(&self, case: &Case, text: String) -> Unit {
        let flags = flags::optimised(&flags::overridden(&case.flags, self.flags));
        Unit { name: NUMBERED.into(), text, symbols: case.setup.symbols(), arch: self.arch, flags }
    }

    fn listing(&self, case: &Case) -> Result<Option<CrossReferences>> {
        self.tools.cross_references(self.toolkit, &self.unit(case, case.source.numbered()))
    }

    /// The declarations that the launches need, as a case that the front end accepts.
    pub fn slice(&self, whole: &Case, binding: Binding) -> Result<Option<Case>> {
        let mut best = None;
        let mut listing = self.listing(whole)?.filter(|listing| listing.errors.is_empty());
        // The first listing speaks of all instances of a template at once, and the next of fewer.
        while let Some(known) = listing.take() {
            let case: &Case = best.as_ref().unwrap_or(whole);
            let Some((smaller, next)) = self.cut(case, &known, binding)? else { break };
            let has_shrunk_much = smaller.source.tokens.len() * 10 < case.source.tokens.len() * 9;
            listing = has_shrunk_much.then_some(next);
            best = Some(smaller);
        }
        Ok(best)
    }

    /// For each template, the cut of those specialisations that a slice keeps on a guess: the listing
    /// is silent on one that is only substituted. The largest cuts come first.
    pub fn guessed_specialisations(&self, case: &Case) -> Result<Vec<Vec<Edit>>> {
        let Some(listing) = self.listing(case)?.filter(|listing| listing.errors.is_empty()) else {
            return Ok(Vec::new());
        };
        let outline = Outline::new(&case.source.tokens);
        let graph = Graph::new(&outline, &listing);
        let mut by_name = IndexMap::<_, Vec<_>>::new();
        for part in Reach::new(&graph, Binding::Proven).dead_specialisations() {
            by_name.entry(outline.name_of(part)).or_default().push(part.span.clone());
        }
        let mut groups = Vec::from_iter(by_name.into_values());
        groups.sort_by_key(|spans| Reverse(spans.iter().map(|span| span.len()).sum::<usize>()));
        let cuts =
            |spans: Vec<_>| spans.into_iter().map(|span| Edit::Splice(span, Vec::new())).collect();
        Ok(groups.into_iter().map(cuts).collect())
    }

    fn cut(
        &self,
        case: &Case,
        listing: &CrossReferences,
        binding: Binding,
    ) -> Result<Option<(Case, CrossReferences)>> {
        let outline = Outline::new(&case.source.tokens);
        let graph = Graph::new(&outline, listing);
        let (mut reach, mut includes) = (Reach::new(&graph, binding), Includes::Named);
        for _ in 0..MOST_MENDS {
            let mut edits = includes.edits(&outline, &reach.headers());
            edits.extend(reach.dead().map(|span| Edit::Splice(span, Vec::new())));
            if edits.is_empty() {
                break;
            }
            let smaller = Case { shares_its_build: false, ..case.edited(&edits) };
            let Some(next) = self.listing(&smaller)? else { break };
            if next.errors.is_empty() {
                return Ok(Some((smaller, next)));
            }
            let origins = origins(&edits, case.source.tokens.len());
            let token = |error: &Complaint| origins.get(error.line? as usize).copied();
            let errors =
                next.errors.iter().take(MOST_COMPLAINTS).map(|error| (token(error), error));
            let is_mended = reach.mend(errors)
                || (!reach.is_about_a_header(token(&next.errors[0]))
                    && reach.keep_specialisations());
            match includes.more() {
                _ if is_mended => {}
                Some(more) => includes = more,
                None => break,
            }
        }
        Ok(None)
    }
}

/// Later ones mostly follow from the first.
const MOST_COMPLAINTS: usize = 20;

/// For each token of an edited source, the token that it was, or whose place it took.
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
