//! Turns a change to a case's tokens into a patch for the user's own files.

use crate::answer::Cure;
use crate::case::{Case, Origins};
use crate::experiment::Change;
use crate::source::{Class, Directive, Span, Token};
use regex::bytes::Regex;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

/// A case whose tokens know their lines, and the files that those are in.
pub type Original<'a> = (&'a Case, &'a Origins);

/// Bytes of a file, and what takes their place.
type Replacement = (Range<usize>, Vec<u8>);

pub struct ChangedFile {
    pub path: PathBuf,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
}

/// `remark` becomes a comment above each changed line.
pub fn cure(original @ (case, origins): Original, change: &Change, remark: Option<&str>) -> Cure {
    let place = |(span, _): &(Span, String)| {
        let token = case.source.tokens.get(span.start).filter(|token| token.line != 0)?;
        let path = origins.path(&token.file).map(|path| path.display().to_string());
        Some(format!("{}:{}", path.unwrap_or(token.file.to_string()), token.line))
    };
    let mut places: Vec<_> = change.edits.iter().filter_map(place).collect();
    places.dedup();
    let on = change.subject(case).map_or(String::new(), |name| format!(" on `{name}`"));
    let at = if change.edits[0].1.ends_with(';') { "before" } else { "at" };
    Cure {
        action: change.action.clone(),
        advice: format!("{}{on} {at} {}", change.action, places.join(" and ")),
        patch: changed_files(original, change, remark).and_then(|files| diff(&files)),
        may_only_hide: false,
    }
}

/// For `patch -p1` in the working folder, or in the file's own if it lies elsewhere.
fn diff(files: &[ChangedFile]) -> Option<Vec<u8>> {
    let mut patch = Vec::new();
    for ChangedFile { path, before, after } in files {
        let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
        let name = relative.or(path.file_name().map(AsRef::as_ref))?.display();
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

/// `None` where a macro spells more than what would change.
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
    if first.directive == Directive::Opens {
        let line = numbered_line(file, first.line)?;
        return file[line.clone()].trim_ascii_start().starts_with(b"#").then(|| (line, Vec::new()));
    }
    let start = locate(original, file, span.start)?.start;
    if span.is_empty() {
        let begins_its_line = file[line_around(file, start).start..start].trim_ascii().is_empty();
        let own_line =
            line_above(file, start, text).filter(|_| begins_its_line && text.ends_with(';'));
        let space = if matches!(first.class, Class::Name | Class::Keyword) && !text.ends_with('(') {
            " "
        } else {
            ""
        };
        return own_line.or(Some((start..start, format!("{text}{space}").into_bytes())));
    }
    let end = locate(original, file, span.end - 1)?.end;
    let space = usize::from(text.is_empty() && file.get(end) == Some(&b' '));
    Some((start..end + space, text.into()))
}

fn numbered_line(file: &[u8], number: u32) -> Option<Range<usize>> {
    let mut starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', file).map(|at| at + 1));
    Some(line_around(file, starts.nth((number as usize).checked_sub(1)?)?))
}

/// The tokens that are spelt like `like`, on its line.
pub fn twins<'a>(tokens: &'a [Token], like: &'a Token) -> impl Iterator<Item = usize> {
    let is_twin = move |token: &Token| {
        (&token.text, &token.file, token.line) == (&like.text, &like.file, like.line)
    };
    (0..tokens.len()).filter(move |&at| is_twin(&tokens[at]))
}

/// The bytes of a token, if its line spells it as often as the case has it there.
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
    let (found, twins) = (
        Vec::from_iter(pattern.find_iter(&code)),
        Vec::from_iter(twins(&case.source.tokens, token)),
    );
    let place = found
        .get(twins.iter().position(|&twin| twin == at)?)
        .filter(|_| found.len() == twins.len())?;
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
