//! Prints PTX tokens, one statement per line.

use super::{Statement, StatementKind, statements};
use crate::ptx::ADDED_LINE_MARKER;
use crate::shrink::source::{Class, Source, Token};
use indexmap::IndexSet;
use std::fmt::Write;

/// The first file number that we add. It is above those of a module's own `.file` directives.
const FIRST_FILE: usize = 100_000;

/// With `is_located`, each instruction gets a `.loc` for its line in the user's file.
pub fn lay_out(source: &Source, is_located: bool) -> String {
    let (mut text, mut files, mut place) = (String::new(), IndexSet::new(), None);
    for Statement { span, kind, depth } in statements(&source.tokens) {
        let tokens = &source.tokens[span];
        let here = Some((&tokens[0].file, tokens[0].line)).filter(|_| is_located);
        match here {
            Some((file, line)) if kind == StatementKind::Instruction && here != place => {
                let number = FIRST_FILE + files.insert_full(file).0;
                let _ = writeln!(text, ".loc {number} {line} 0 {ADDED_LINE_MARKER}");
                place = here;
            }
            _ if kind == StatementKind::FunctionHeader => {
                text.push('\n');
                place = None;
            }
            _ => {}
        }
        text += &"    ".repeat(if kind == StatementKind::Label { 0 } else { depth.min(8) });
        spell(tokens, &mut text);
        text.push('\n');
    }
    if is_located {
        for (index, file) in files.iter().enumerate() {
            let _ = writeln!(text, ".file {} \"{file}\" {ADDED_LINE_MARKER}", FIRST_FILE + index);
        }
        let _ = writeln!(text, "{ADDED_LINE_MARKER}");
    }
    text
}

fn spell(tokens: &[Token], text: &mut String) {
    for (at, token) in tokens.iter().enumerate() {
        let (before, word) = (tokens[..at].last(), &token.text[..]);
        let is_tight = before.is_none_or(|before| {
            let is_after_a_name = before.class == Class::Name && !before.text.starts_with("call");
            matches!(&before.text[..], "(" | "[" | "{" | "<" | "@" | "!" | "+" | "-" | "|")
                || matches!(word, "," | ";" | ")" | "]" | "}" | "<" | ">" | ":" | "+" | "|")
                || (matches!(word, "(" | "[") && (is_after_a_name || before.class == Class::Number))
        });
        text.extend([if is_tight { "" } else { " " }, word]);
    }
}

/// Prints the user's own layout and comments. Other characters than ASCII are replaced, since ptxas
/// rejects them even in comments.
pub fn verbatim(source: &Source) -> String {
    let pieces = source.tokens.iter().flat_map(|token| [&token.lead[..], &token.text]);
    String::from_iter(pieces).replace(|letter: char| !letter.is_ascii(), "?") + "\n"
}
