//! PTX as a source to reduce: its tokens, its statements, and how they are printed.

mod layout;
mod statements;

pub use layout::{lay_out, verbatim};
pub use statements::{Statement, StatementKind, statements};

use super::{Class, Directive, Lexeme, MAX_TOKENS, Source, Token};
use crate::ptx::{self, Lexer, Module};
use regex::Regex;
use std::sync::{Arc, LazyLock};

/// Checks that `text` is complete PTX within the size limit. The error message continues a
/// sentence that begins with the file's name.
pub fn require_readable(text: &str) -> Result<(), String> {
    let (mut count, mut depth, mut last) = (0, 0, ptx::Token::End);
    for token in Lexer::new(text).into_tokens() {
        depth +=
            i64::from(token == ptx::Token::Mark(b'{')) - i64::from(token == ptx::Token::Mark(b'}'));
        (count, last) = (count + 1, token);
    }
    let module = Module::parse(text);
    if module.version.is_none() || module.target.is_none() {
        Err("is not PTX: that begins with `.version` and `.target`".into())
    } else if depth > 0
        || !matches!(
            last,
            ptx::Token::Mark(b'}' | b';') | ptx::Token::Text(_) | ptx::Token::Number(_)
        )
    {
        Err("ends in the middle of its code, and may be cut short; save it again".into())
    } else if module.functions.is_empty() && module.unreadable.is_none() {
        Err("defines no kernel, and may be cut short; save it again".into())
    } else if count > MAX_TOKENS {
        Err(format!("has {count} tokens, and the limit is {MAX_TOKENS}; cut it down first"))
    } else {
        Ok(())
    }
}

/// Tokenises PTX. An opcode with modifiers gets the class `Text`, so that its length counts in the
/// size order.
pub fn read(text: &str, label: &str) -> Source {
    let (mut tokens, mut line, mut end) = (Vec::<Lexeme>::new(), 1, 0);
    let file = Arc::<str>::from(label);
    for (token, span) in Lexer::new(text).into_spans() {
        let (Some(lead), Some(piece)) = (text.get(end..span.start), text.get(span.clone())) else {
            continue;
        };
        line += lead.matches('\n').count() as u32;
        let class = match token {
            ptx::Token::Word(word) if word.contains('.') && !word.starts_with('%') => Class::Text,
            ptx::Token::Word(_) => Class::Name,
            ptx::Token::Number(_) => Class::Number,
            _ => Class::Punctuation,
        };
        tokens.push(Lexeme {
            text: piece.into(),
            class,
            lead: lead.into(),
            file: file.clone(),
            line,
            directive: Directive::Outside,
            serial: tokens.len() as u64,
            kept: false,
        });
        end = span.end;
    }
    Source { tokens: tokens.into_iter().map(Arc::new).collect() }
}

/// Tokenises text for a pass to insert, with the file and line of `place`.
pub fn words_at(text: &str, place: &Token) -> Vec<Token> {
    let placed = |token: Token| {
        let lead = if token.serial == 0 { place.lead.clone() } else { token.lead.clone() };
        Arc::new(Lexeme {
            file: place.file.clone(),
            line: place.line,
            lead,
            ..Lexeme::clone(&token)
        })
    };
    read(text, "").tokens.into_iter().map(placed).collect()
}

/// Gives each instruction the source file and line that its `.loc` names. `label` maps a file's
/// path to its label.
pub fn with_source_lines(
    source: &Source,
    module: &Module,
    mut label: impl FnMut(&str) -> String,
) -> Source {
    // Triton gives the call site of inlined code only in a comment.
    static OUTERMOST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"@\[ ([^\s:]+):(\d+):\d+ \]").expect("the pattern is valid"));
    let mut files = Vec::from_iter(module.files.iter().map(|(number, path)| (*number, *path)));
    files.sort_unstable();
    let files =
        Vec::from_iter(files.into_iter().map(|it| (it.0, it.1, Arc::<str>::from(label(it.1)))));
    let (mut tokens, mut place) = (source.tokens.clone(), None);
    for Statement { span, kind, .. } in statements(&source.tokens) {
        let words = &source.tokens[span.clone()];
        match kind {
            StatementKind::Debug if words[0].text == ".loc" => {
                let at = words.iter().position(|word| word.text == "inlined_at").unwrap_or(0);
                let number = |offset: usize| words.get(at + offset)?.text.parse::<u64>().ok();
                let comment =
                    source.tokens.get(span.end).and_then(|next| OUTERMOST.captures(&next.lead));
                let (file, line) = match comment {
                    Some(found) => {
                        (files.iter().find(|it| it.1.ends_with(&found[1])), found[2].parse().ok())
                    }
                    None => (files.iter().find(|it| Some(it.0) == number(1)), number(2)),
                };
                place = file.zip(line.filter(|&line| line != 0)).or(place);
            }
            StatementKind::FunctionHeader => place = None,
            StatementKind::Instruction => {
                let Some(((_, _, file), line)) = place else { continue };
                for token in &mut tokens[span] {
                    *token = Arc::new(Lexeme {
                        file: file.clone(),
                        line: line as u32,
                        ..Lexeme::clone(token)
                    });
                }
            }
            _ => {}
        }
    }
    Source { tokens }
}

/// The spans of all debug information.
pub fn debug_spans(tokens: &[Token]) -> Vec<super::Span> {
    let span = |Statement { span, kind, .. }: Statement| match kind {
        StatementKind::Debug => Some(span),
        StatementKind::ModuleHeader => {
            span.clone().find(|&at| tokens[at].text == "debug").map(|at| at - 1..at + 1)
        }
        _ => None,
    };
    statements(tokens).into_iter().filter_map(span).collect()
}
