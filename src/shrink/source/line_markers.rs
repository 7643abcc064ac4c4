//! Preserves the line numbers of statements in a macro argument, such as the body of a lambda in a
//! dispatch macro. A preprocessor puts the whole expansion on the macro's first line, so each such
//! statement is preceded by a marker: an identifier that contains its line number.

use super::Class;
use logos::Logos;
use regex::Regex;
use std::fmt::Write;
use std::sync::LazyLock;

/// The prefix of a marker. A marker without a number returns to the line of the macro call.
const MARKER: &str = "__reduce_line_";

#[derive(Clone, Copy)]
struct RawToken<'a> {
    class: Class,
    text: &'a str,
    /// The line according to `#line` directives and the preprocessor's line markers.
    line: u32,
    is_code: bool,
}

fn raw_tokens(text: &str) -> impl Iterator<Item = RawToken<'_>> {
    let (mut line, mut begins_a_line, mut directive) = (1u32, true, None);
    Class::lexer(text).spanned().map(move |(class, span)| {
        let (class, token) = (class.unwrap_or(Class::Punctuation), &text[span.clone()]);
        let is_token = !matches!(class, Class::Space | Class::Newline | Class::Comment);
        if begins_a_line && token == "#" {
            directive = Some(span.end);
        }
        let found = RawToken { class, text: token, line, is_code: is_token && directive.is_none() };
        line = line.wrapping_add(token.matches('\n').count() as u32);
        begins_a_line &= !is_token;
        if class == Class::Newline {
            let words = directive.take().map_or("", |start| &text[start..span.start]);
            let number = words.split_whitespace().find(|word| *word != "line");
            line = number.and_then(|number| number.parse().ok()).unwrap_or(line);
            begins_a_line = true;
        }
        found
    })
}

/// Inserts a marker at each line within parentheses that begins after a brace, a semicolon or an
/// operator. There a marker cannot be pasted to a name, or separate a macro from its arguments.
pub fn insert(text: &str) -> String {
    let mut output = String::with_capacity(text.len());
    let (mut depth, mut previous, mut has_markers) = (0u32, None::<RawToken>, false);
    for token in raw_tokens(text) {
        if let Some(previous) = previous.filter(|_| token.is_code && depth > 0) {
            let is_safe =
                previous.class == Class::Punctuation && !matches!(previous.text, "(" | "," | ")");
            let ends_an_argument = matches!(token.text, "," | ")");
            if is_safe && !ends_an_argument && token.line != previous.line {
                let _ = write!(output, " {MARKER}{} ", token.line);
                has_markers = true;
            } else if matches!(previous.text, ";" | "}")
                && ends_an_argument
                && depth == 1
                && has_markers
            {
                let _ = write!(output, " {MARKER} ");
                has_markers = false;
            }
        }
        if token.is_code {
            depth =
                (depth + u32::from(token.text == "(")).saturating_sub((token.text == ")").into());
            has_markers &= depth > 0;
            previous = Some(token);
        }
        output.push_str(token.text);
    }
    output
}

/// Turns the markers in a preprocessor's output into `#line` directives.
pub fn resolve(text: &str) -> String {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r" {MARKER}\d*")).expect("the pattern is valid"));
    let (mut resolved, mut moved_to) = (String::with_capacity(text.len()), None);
    for RawToken { class, text, line, is_code } in raw_tokens(text) {
        if let Some(number) = text.strip_prefix(MARKER) {
            let wanted = number.parse().unwrap_or(line);
            if is_code && wanted != moved_to.unwrap_or(line) {
                let _ = write!(resolved, "\n#line {wanted}\n");
                moved_to = Some(wanted);
            }
        } else if class == Class::Newline && moved_to.take().is_some() {
            let _ = write!(resolved, "\n#line {}\n", line.wrapping_add(1));
        } else if class == Class::Text {
            // A macro may have stringified its argument, including the markers.
            resolved.push_str(&QUOTED.replace_all(text, ""));
        } else {
            resolved.push_str(text);
        }
    }
    resolved
}
