//! Carries cures back to the user's own source, and tests them there.

use super::experiments::{FLAGS, Trial, is_for_ptxas};
use super::triggers::{Change, no_inlining};
use super::{Cell, Request, Workaround};
use crate::answer::Inquiry;
use crate::case::Case;
use crate::executor::Witness;
use crate::experiment::Comparison;
use crate::lab::Compiler;
use crate::source::{Directive, Token};
use rayon::prelude::*;
use regex::bytes::Regex;

/// Each costs a build of the whole input.
const MOST_TRIED: usize = 12;

pub fn best(
    request: &Request,
    comparison: &Comparison,
    reduced: &Case,
    cures: &[Change],
) -> Inquiry<Option<Workaround>> {
    let (lab, original) = (request.lab, request.original);
    let mut seen = comparison.sight(lab, original)?;
    if let Some(exam) = &mut seen.exam {
        comparison.guard.deepen(lab, Compiler::Nvcc, original, exam)?;
    }
    let guilty = comparison.guilty_promises(lab, Compiler::Nvcc, original, &seen)?;
    if !guilty.is_empty() {
        let removals: Vec<_> =
            guilty.iter().map(|promise| Change::Remove(promise.token..promise.token + 1)).collect();
        return Ok(Some(in_source(request, &removals, None)));
    }
    let trial = Trial::new(lab, comparison, &seen);
    let tree = original.source.parse();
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
    let works = |build, case: &Case| matches!(trial.run(build, case), Ok(Cell::Right));
    let fault = format!(
        "a fault of CUDA {} on {} (NVIDIA bug: ______)",
        comparison.bad.toolkit.version, comparison.bad.arch
    );
    if let Some(change) = changes
        .into_par_iter()
        .find_first(|change| works(&comparison.bad, &change.applied(original)))
    {
        return Ok(Some(in_source(request, &[change], Some(&fault))));
    }
    let flags = FLAGS[1..]
        .par_iter()
        .filter(|flag| comparison.bad.executor.witnesses(Witness::Ptxas) || !is_for_ptxas(flag));
    let flag = flags.find_first(|flag| {
        matches!(trial.run(&comparison.bad.with_flags(&[flag]), original), Ok(Cell::Right))
    });
    crate::process::stop_if_interrupted()?;
    Ok(flag.map(|flag| Workaround {
        action: format!("build with `{flag}`"),
        advice: format!("build with {flag}  # works around {fault}"),
        patch: None,
    }))
}

fn carried_back(cure: &Change, reduced: &Case, original: &Case) -> Option<Change> {
    let (span, tokens) = (cure.span(), &original.source.tokens);
    let first = &reduced.source.tokens[span.start];
    let is_twin = |&at: &usize| {
        (&tokens[at].text, &tokens[at].file, tokens[at].line)
            == (&first.text, &first.file, first.line)
    };
    let moved = |at: usize| match cure {
        Change::Remove(_) => Change::Remove(at..(at + span.len()).min(tokens.len())),
        Change::Add(_, word) => Change::Add(at..at + span.len(), word),
    };
    (0..tokens.len())
        .filter(is_twin)
        .map(moved)
        .min_by_key(|change| change.subject(original) != cure.subject(reduced))
}

fn in_source(request: &Request, changes: &[Change], fault: Option<&str>) -> Workaround {
    let original = request.original;
    let advice = |change: &Change| {
        let token = &original.source.tokens[change.span().start];
        let path = request
            .origins
            .path(&token.file)
            .map_or(token.file.to_string(), |path| path.display().to_string());
        let on = change.subject(original).map_or(String::new(), |name| format!(" on `{name}`"));
        format!("{}{on} at {path}:{}", change.action(original), token.line)
    };
    let advice = changes.iter().map(advice).collect::<Vec<_>>().join(", and ");
    Workaround {
        action: changes[0].action(original),
        advice,
        patch: patch(request, changes, fault),
    }
}

/// For `patch -p1` in the working folder, or in the file's own if it lies elsewhere. `None` where
/// a macro spells more than what would change.
fn patch(request: &Request, changes: &[Change], fault: Option<&str>) -> Option<Vec<u8>> {
    let tokens = &request.original.source.tokens;
    let mut patch = Vec::new();
    for changes in
        changes.chunk_by(|a, b| tokens[a.span().start].file == tokens[b.span().start].file)
    {
        let path =
            request.origins.path(&tokens[changes[0].span().start].file)?.canonicalize().ok()?;
        let before = std::fs::read(&path).ok()?;
        let mut lines: Vec<Vec<u8>> =
            before.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        for change in changes.iter().rev() {
            let index = (tokens[change.span().start].line as usize).checked_sub(1)?;
            let is_continued = lines
                .get(index.wrapping_sub(1))
                .is_some_and(|above| above.trim_ascii_end().ends_with(b"\\"));
            let line = lines.get_mut(index)?;
            let comment = fault
                .filter(|_| !is_continued && !line.starts_with(b"\xef\xbb\xbf"))
                .map_or(Vec::new(), |fault| {
                    let (indent, end) = (
                        &line[..line.len() - line.trim_ascii_start().len()],
                        if line.ends_with(b"\r\n") { "\r\n" } else { "\n" },
                    );
                    [indent, format!("// Works around {fault}.{end}").as_bytes()].concat()
                });
            *line = [comment, changed_line(request, line, change)?].concat();
        }
        let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
        let name = relative.or(path.file_name().map(AsRef::as_ref))?.display();
        // The tab ends a name that has spaces in it.
        patch.extend(format!("--- a/{name}\t\n+++ b/{name}\t\n").bytes());
        let after = lines.concat();
        let diff = similar::TextDiff::from_lines(&before[..], &after[..]);
        diff.unified_diff().iter_hunks().try_for_each(|hunk| hunk.to_writer(&mut patch)).ok()?;
    }
    Some(patch)
}

/// A pattern for `word`, and for the user's macros that stand for it alone.
fn spellings(request: &Request, word: &str) -> Option<String> {
    let word = regex::escape(word);
    let definition = format!(r"(?m)^\s*#\s*define\s+(\w+)[ \t]+{word}[ \t]*(/[/*].*)?$");
    let definition = regex::Regex::new(&definition).ok()?;
    let mut spellings = vec![word];
    for text in request.origins.texts() {
        spellings.extend(definition.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    Some(spellings.join("|"))
}

fn changed_line(request: &Request, line: &[u8], change: &Change) -> Option<Vec<u8>> {
    let (span, tokens) = (change.span(), &request.original.source.tokens);
    let first = &tokens[span.start];
    if first.directive == Directive::Opens {
        return line.trim_ascii_start().starts_with(b"#").then(Vec::new);
    }
    let twins: Vec<_> = (0..tokens.len())
        .filter(|&at| {
            (&tokens[at].text, &tokens[at].file, tokens[at].line)
                == (&first.text, &first.file, first.line)
        })
        .collect();
    let brackets = if span.len() > 1 { r"\s*\([^()]*\)" } else { "" };
    let spellings = spellings(request, &first.text)?;
    let pattern = Regex::new(&format!(r"(?-u)\b({spellings})\b{brackets} ?")).ok()?;
    let found: Vec<_> = pattern.find_iter(line).collect();
    let place = found
        .get(twins.iter().position(|&at| at == span.start)?)
        .filter(|_| found.len() == twins.len())?;
    let (word, end) = match change {
        Change::Remove(_) => (String::new(), place.end()),
        Change::Add(_, word) => {
            (format!("{word} "), if span.is_empty() { place.start() } else { place.end() })
        }
    };
    Some([&line[..place.start()], word.as_bytes(), &line[end..]].concat())
}
