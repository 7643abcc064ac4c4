//! Turns a change to a case's tokens into a patch for the user's own files.

mod build;

use crate::judge::experiment::{Build, Change};
use crate::shrink::case::{Case, Origins};
use crate::shrink::source::{Class, Directive, Source, Span, Token, spell};
use crate::toolchain::answer::Fix;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use regex::bytes::Regex;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// How many tokens to quote of a statement that does not begin its line, to tell it from the others
/// there.
const MAX_QUOTED_TOKENS: usize = 6;

/// A case whose tokens have their original line numbers, and the files that they came from.
pub type Original<'a> = (&'a Case, &'a Origins);

/// A byte range of a file, and its replacement.
type Replacement = (Range<usize>, Vec<u8>);

pub struct ChangedFile {
    pub path: PathBuf,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
}

/// Returns `None` unless the change can be written into the user's files, and they then compile.
/// `remark` becomes a comment above each changed line.
pub fn compiled(
    tools: &Tools,
    build: &Build,
    original: Original,
    change: &Change,
    remark: Option<&str>,
) -> Result<Option<Fix>> {
    // Compile without the comment, so that the cached build can be reused whatever the verdict is.
    let Some(uncommented) = changed_files(original, change, None) else { return Ok(None) };
    if !build::compiles(tools, build, original.1, &uncommented)? {
        return Ok(None);
    }
    Ok(changed_files(original, change, remark).map(|files| fix(original, change, &files)))
}

/// Describes a change whose `files` the caller has already compiled.
pub fn fix(original: Original, change: &Change, files: &[ChangedFile]) -> Fix {
    let (action, advice) = (change.action.clone(), advice(original, change));
    Fix { action, advice, patch: diff(files), may_only_hide: false }
}

fn advice((case, origins): Original, change: &Change) -> String {
    let tokens = &case.source.tokens;
    let are_statements = change.edits.iter().all(|(_, text)| text.ends_with(';'));
    let phrase = |edit @ (span, text): &(Span, String)| {
        let token = tokens.get(span.start).filter(|token| token.line != 0)?;
        let place = origins.place(&token.site());
        if are_statements && begins_its_line(tokens, span.start) {
            return Some(format!("add `{text}` before {place}"));
        } else if are_statements {
            let next = &tokens[span.start..tokens.len().min(span.start + MAX_QUOTED_TOKENS)];
            return Some(format!("add `{text}` before `{}` at {place}", spell(next)));
        }
        let has_subjects = change.edits.len() == 1 || change.is_divisible();
        Some(match Change::subject_of(edit, case).filter(|_| has_subjects) {
            Some(name) => format!("on `{name}` at {place}"),
            None => format!("at {place}"),
        })
    };
    let mut phrases: Vec<_> = change.edits.iter().filter_map(phrase).collect();
    phrases.dedup();
    let phrases = phrases.join(" and ");
    if are_statements { phrases } else { format!("{} {phrases}", change.action) }
}

fn begins_its_line(tokens: &[Token], at: usize) -> bool {
    tokens[..at].last().is_none_or(|previous| previous.site() != tokens[at].site())
}

/// A patch for `patch -p1` in the working folder. If a file is outside it, the first line names the
/// folder to use.
fn diff(files: &[ChangedFile]) -> Option<Vec<u8>> {
    let contains_all = |folder: &&Path| files.iter().all(|file| file.path.starts_with(folder));
    let (here, mut patch) = (std::env::current_dir().ok(), Vec::new());
    let root = match here.as_deref().filter(contains_all) {
        Some(here) => here,
        None => {
            let root = files.first()?.path.ancestors().skip(1).find(contains_all)?;
            patch.extend(format!("Apply with patch -p1 in {root:?}\n").bytes());
            root
        }
    };
    for ChangedFile { path, before, after } in files {
        let name = path.strip_prefix(root).ok()?.display();
        // The tab ends a name that has spaces in it.
        patch.extend(format!("--- a/{name}\t\n+++ b/{name}\t\n").bytes());
        let diff = similar::TextDiff::from_lines(&before[..], &after[..]);
        diff.unified_diff()
            .context_radius(2)
            .iter_hunks()
            .try_for_each(|hunk| hunk.to_writer(&mut patch))
            .ok()?;
    }
    Some(patch)
}

/// Applies the change to copies of the user's files. Returns `None` if it would change only part of a
/// macro's expansion.
pub fn changed_files(
    original @ (case, origins): Original,
    change: &Change,
    remark: Option<&str>,
) -> Option<Vec<ChangedFile>> {
    let mut by_file = indexmap::IndexMap::<_, Vec<_>>::new();
    for edit in &change.edits {
        by_file.entry(&case.source.tokens.get(edit.0.start)?.file).or_default().push(edit);
    }
    let changed = |(label, edits): (&std::sync::Arc<str>, Vec<&(Span, String)>)| {
        let path = origins.path(label)?.canonicalize().ok()?;
        let before = std::fs::read(&path).ok()?;
        let mut replacements = Vec::new();
        for (span, text) in edits {
            let replacement = replacement(original, &before, span, text)?;
            replacements
                .extend(remark.and_then(|remark| comment(&before, replacement.0.start, remark)));
            replacements.push(replacement);
        }
        replacements.sort_by_key(|(bytes, _)| bytes.start);
        let (mut after, mut copied) = (Vec::new(), 0);
        for (bytes, text) in replacements {
            after.extend(before.get(copied..bytes.start)?.iter().chain(&text));
            copied = bytes.end;
        }
        after.extend(&before[copied..]);
        Some(ChangedFile { path, before, after })
    };
    by_file.into_iter().map(changed).collect()
}

fn line_around(file: &[u8], at: usize) -> Range<usize> {
    let end = memchr::memchr(b'\n', &file[at..]).map_or(file.len(), |length| at + length + 1);
    memchr::memrchr(b'\n', &file[..at]).map_or(0, |before| before + 1)..end
}

/// A new line above the one that holds `at`, with its indent and its line end.
fn line_above(file: &[u8], at: usize, text: &str) -> Option<Replacement> {
    let bytes = line_around(file, at);
    let line = &file[bytes.clone()];
    let is_continued = file[..bytes.start]
        .strip_suffix(b"\n")
        .is_some_and(|above| above.strip_suffix(b"\r").unwrap_or(above).ends_with(b"\\"));
    let indent = &line[..line.len() - line.trim_ascii_start().len()];
    let end = if line.ends_with(b"\r\n") { "\r\n" } else { "\n" };
    (!is_continued && !line.starts_with(b"\xef\xbb\xbf"))
        .then(|| (bytes.start..bytes.start, [indent, text.as_bytes(), end.as_bytes()].concat()))
}

fn comment(file: &[u8], at: usize, remark: &str) -> Option<Replacement> {
    line_above(file, at, &format!("// {remark}"))
}

fn replacement(original: Original, file: &[u8], span: &Span, text: &str) -> Option<Replacement> {
    let first = &original.0.source.tokens[span.start];
    if first.directive == Directive::Opens && !span.is_empty() {
        let line = numbered_line(file, first.line)?;
        return file[line.clone()].trim_ascii_start().starts_with(b"#").then(|| (line, Vec::new()));
    }
    let start = locate(original, file, span.start).map(|bytes| bytes.start);
    if span.is_empty() {
        let start = start.or_else(|| macro_that_begins(original.0, file, span.start))?;
        let is_first = file[line_around(file, start).start..start].trim_ascii().is_empty();
        let own_line = line_above(file, start, text).filter(|_| is_first && text.ends_with(';'));
        let space = if matches!(first.class, Class::Name | Class::Keyword) && !text.ends_with('(') {
            " "
        } else {
            ""
        };
        return own_line.or(Some((start..start, format!("{text}{space}").into_bytes())));
    }
    let (start, end) = (start?, locate(original, file, span.end - 1)?.end);
    let space = usize::from(text.is_empty() && file.get(end) == Some(&b' '));
    Some((start..end + space, text.into()))
}

/// The start of the line's code, if that is a macro whose expansion begins with this token.
fn macro_that_begins(case: &Case, file: &[u8], at: usize) -> Option<usize> {
    let (tokens, line) = (&case.source.tokens, case.source.tokens[at].line);
    // A line in a macro's argument may be expanded more than once.
    if !same_tokens(tokens, &tokens[at]).filter(|&other| begins_its_line(tokens, other)).eq([at]) {
        return None;
    }
    let written = Source::new(&String::from_utf8_lossy(file), "");
    let name = written.tokens.iter().find(|token| token.line == line)?;
    let bytes = numbered_line(file, line)?;
    let code = file[bytes.clone()].trim_ascii_start();
    (name.class == Class::Name && code.starts_with(name.text.as_bytes()))
        .then(|| bytes.end - code.len())
}

fn numbered_line(file: &[u8], number: u32) -> Option<Range<usize>> {
    let mut starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', file).map(|at| at + 1));
    Some(line_around(file, starts.nth((number as usize).checked_sub(1)?)?))
}

/// The indices of the tokens that have the same text, file and line as `like`.
pub fn same_tokens<'a>(tokens: &'a [Token], like: &'a Token) -> impl Iterator<Item = usize> {
    let is_same = move |token: &Token| {
        (&token.text, &token.file, token.line) == (&like.text, &like.file, like.line)
    };
    (0..tokens.len()).filter(move |&at| is_same(&tokens[at]))
}

/// Finds a token's bytes in the file, if its text occurs on that line as often as it does in the case.
fn locate((case, origins): Original, file: &[u8], at: usize) -> Option<Range<usize>> {
    static NOT_CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)"(\\.|[^"\\])*"|'(\\.|[^'\\])'|/\*.*?\*/|//.*"#)
            .expect("the pattern is valid")
    });
    let token = &case.source.tokens[at];
    let line = numbered_line(file, token.line)?;
    let code = NOT_CODE.replace_all(&file[line.clone()], |found: &regex::bytes::Captures| {
        vec![b' '; found[0].len()]
    });
    let edge = if matches!(token.class, Class::Name | Class::Keyword | Class::Number) {
        r"\b"
    } else {
        ""
    };
    let pattern =
        Regex::new(&format!("(?-u){edge}({}){edge}", spellings(origins, &token.text)?)).ok()?;
    let (found, same_tokens) = (
        Vec::from_iter(pattern.find_iter(&code)),
        Vec::from_iter(same_tokens(&case.source.tokens, token)),
    );
    let place = found
        .get(same_tokens.iter().position(|&other| other == at)?)
        .filter(|_| found.len() == same_tokens.len())?;
    Some(line.start + place.start()..line.start + place.end())
}

/// A pattern for `word`, and for the user's macros that stand for it alone.
fn spellings(origins: &Origins, word: &str) -> Option<String> {
    let word = regex::escape(word);
    let definition = format!(r"(?mR)^\s*#\s*define\s+(\w+)[ \t]+{word}[ \t]*(/[/*].*)?$");
    let definition = regex::Regex::new(&definition).ok()?;
    let mut spellings = vec![word];
    for text in origins.texts() {
        spellings.extend(definition.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    Some(spellings.join("|"))
}
