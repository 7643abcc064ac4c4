//! Source code as a list of tokens, and CUDA C++ as a syntax tree. Only this module uses
//! tree-sitter.

mod assembly;
mod lexer;
pub mod line_markers;
mod names;
mod outline;
pub mod ptx;
mod tidy;
mod tree;

pub use assembly::Assembly;
pub use lexer::{
    Class, Directive, KEEP_COMMENT, Lexeme, Token, unquote, with_word_before_keep_comments,
};
pub use names::{NameKind, Names, Symbol, declared_name};
pub use outline::{Decl, DeclKind, Outline};
pub use tree::{Node, Role, Tree, closing, parses_cleanly};

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

/// A run of tokens, by index.
pub type Span = Range<usize>;

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub tokens: Vec<Token>,
}

/// Tokenises text for a pass to insert. The tokens have line 0, as they come from no file.
pub fn words(text: &str) -> Vec<Token> {
    let (mut tokens, _) = lexer::lex(&format!(" {text}"), "");
    tokens.iter_mut().for_each(|token| token.line = 0);
    tokens.into_iter().map(Arc::new).collect()
}

/// Like `tokenize`, but the tokens get the file and line of `place`.
pub fn words_at(text: &str, place: &Token) -> Vec<Token> {
    let located = |token: &Token| Lexeme {
        file: place.file.clone(),
        line: place.line,
        ..Lexeme::clone(token)
    };
    words(text).iter().map(located).map(Arc::new).collect()
}

/// The tokens on one line, with a space only where one is needed or the text had one.
pub fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (index, token) in tokens.iter().enumerate() {
        if let Some(previous) = tokens[..index].last()
            && !token.continues(previous)
            && (!token.lead.is_empty() || lexer::would_paste(&previous.text, &token.text))
        {
            text.push(' ');
        }
        text.push_str(&token.text);
    }
    text
}

/// Sanitises a file name for use in `#line`. Compilers pass names to a shell, and escape them in
/// PTX.
pub fn label(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_./+-".contains(c), "_")
}

pub const MAX_TOKENS: usize = 3_000_000;
const MAX_BRACKET_DEPTH: i32 = 256;
/// Maximum depth of the syntax tree. Queries take time quadratic in it, and a chain of N operators
/// has depth N.
const MAX_TREE_DEPTH: usize = 10_000;

/// Checks that `text` is within the parser's limits. The error message continues a sentence that
/// begins with the file's name.
pub fn require_readable(text: &str) -> Result<(), String> {
    let (mut count, mut depth) = (0, 0);
    for (class, span) in <Class as logos::Logos>::lexer(text).spanned() {
        count += usize::from(!matches!(class, Ok(Class::Space | Class::Newline | Class::Comment)));
        depth = (depth + i32::from(matches!(&text[span.clone()], "(" | "[" | "{"))
            - i32::from(matches!(&text[span], ")" | "]" | "}")))
        .max(0);
        if depth > MAX_BRACKET_DEPTH {
            return Err(format!(
                "nests brackets more than {MAX_BRACKET_DEPTH} deep, which is the limit"
            ));
        }
    }
    match count {
        0 => Err("holds no code".into()),
        1..=MAX_TOKENS if count > MAX_TREE_DEPTH && is_too_deep(text) => Err(format!(
            "chains operators or statements more than {MAX_TREE_DEPTH} deep, which is the limit"
        )),
        1..=MAX_TOKENS => Ok(()),
        _ => Err(format!("has {count} tokens, and the limit is {MAX_TOKENS}; cut it down first")),
    }
}

/// Parsing is slow, so this parses only the declarations with more tokens than the depth limit.
fn is_too_deep(text: &str) -> bool {
    let tokens = words(text);
    let outline = Outline::new(&tokens);
    let is_long =
        |decl: &&Decl| decl.kind != DeclKind::Namespace && decl.span.len() > MAX_TREE_DEPTH;
    let mut long = outline.decls.iter().filter(is_long);
    long.any(|decl| {
        tree::depth(&Source { tokens: tokens[decl.span.clone()].to_vec() }.verbatim())
            > MAX_TREE_DEPTH
    })
}

pub fn same_text(left: &[Token], right: &[Token]) -> bool {
    left.iter().map(|token| &token.text).eq(right.iter().map(|token| &token.text))
}

impl Source {
    pub fn new(text: &str, file: &str) -> Self {
        let (tokens, keep_comments) = lexer::lex(text, file);
        let mut source = Self { tokens: tokens.into_iter().map(Arc::new).collect() };
        if !keep_comments.is_empty() {
            let tree = source.parse();
            let kept_span = |&start: &usize| {
                let item = tree.with_role(Role::Item).find(|item| item.span().start >= start);
                item.map(Node::span)
            };
            for index in keep_comments.iter().filter_map(kept_span).flatten().collect::<Vec<_>>() {
                Arc::make_mut(&mut source.tokens[index]).kept = true;
            }
        }
        source
    }

    pub fn parse(&self) -> Tree<'_> {
        Tree::new(&self.tokens)
    }

    /// The number of tokens, with `>>` counted as one.
    pub fn count(&self) -> usize {
        let halves = self.tokens.windows(2).filter(|pair| pair[1].continues(&pair[0]));
        self.tokens.len() - halves.count()
    }

    /// The user's files that the tokens came from.
    pub fn files(&self) -> Vec<String> {
        let mut files: Vec<_> =
            self.tokens.iter().filter(|t| t.line > 0).map(|t| &*t.file).collect();
        files.dedup();
        files.sort_unstable();
        files.dedup();
        files.into_iter().map(str::to_owned).collect()
    }

    /// The `#include` lines.
    pub fn includes(&self) -> Arc<[String]> {
        let outline = Outline::new(&self.tokens);
        let is_include = |decl: &&Decl| {
            decl.kind == DeclKind::Directive && outline.word(decl.head + 1) == "include"
        };
        let lines = outline.decls.iter().filter(is_include);
        lines.map(|it| spell(&self.tokens[it.span.clone()])).collect()
    }

    /// Returns the source with `splices` applied. They must be in order and must not overlap.
    pub fn spliced<'a>(&self, splices: impl IntoIterator<Item = (Span, &'a [Token])>) -> Self {
        let (mut tokens, mut next) = (Vec::with_capacity(self.tokens.len()), 0);
        for (span, with) in splices {
            tokens.extend_from_slice(&self.tokens[next..span.start]);
            let place = self.tokens.get(span.start).map_or(0, |token| token.serial);
            tokens.extend(with.iter().zip(1u64..).map(|(token, index)| {
                let serial =
                    (place ^ index << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ token.serial;
                Arc::new(Lexeme { serial, kept: false, ..Lexeme::clone(token) })
            }));
            next = span.end;
        }
        tokens.extend_from_slice(&self.tokens[next..]);
        Self { tokens }
    }

    /// Prints the source for a compiler, with `#line` directives that put each token where the user
    /// wrote it.
    pub fn located(&self) -> String {
        let mut text = String::new();
        let (mut file, mut line) = ("", 0);
        let mut assembly = Assembly::all_in(&self.tokens).map(|it| it.span).peekable();
        for (index, token) in self.tokens.iter().enumerate() {
            let previous = self.tokens[..index].last();
            if token.directive == Directive::Continues {
                text.push_str(if token.lead.is_empty() { "" } else { " " });
                // The compiler may have skipped the `#line` directives of the group that ends here.
                if token.text.starts_with("el") || token.text == "endif" {
                    file = "";
                }
            } else if !previous.is_some_and(|previous| token.continues(previous)) {
                if previous.is_some_and(|previous| breaks_line(previous, token)) {
                    text.push('\n');
                    line += 1;
                }
                while assembly.next_if(|span| span.end <= index).is_some() {}
                // The compiler gives an `asm` statement the line of its last operand.
                let place = match assembly.peek().filter(|span| span.contains(&index)) {
                    Some(span) if token.directive == Directive::Outside => &self.tokens[span.start],
                    _ => self.location_token(index),
                };
                // Directives get no `#line`, since NVRTC precompiles only the lines before the
                // first one.
                let is_located = place.line > 0 && place.directive == Directive::Outside;
                if is_located && *place.file == *file && (line..line + 4).contains(&place.line) {
                    text.extend((line..place.line).map(|_| '\n'));
                    line = place.line;
                } else if is_located {
                    (file, line) = (&place.file, place.line);
                    let name = file.replace('\\', "\\\\").replace('"', "\\\"");
                    let _ = writeln!(text, "\n#line {line} \"{name}\"");
                }
                text.push(' ');
            }
            text.push_str(&token.text);
            line += token.text.matches('\n').count() as u32;
        }
        text + "\n"
    }

    /// The token whose line token `index` is printed on. An inserted prefix, such as the start of a
    /// call around an operand, takes the line of what follows it.
    fn location_token(&self, index: usize) -> &Token {
        let token = &self.tokens[index];
        if token.line > 0 || matches!(&token.text[..], ")" | "]" | ",") {
            return token;
        }
        let ends = |it: &&Token| it.line > 0 || matches!(&it.text[..], ";" | "}");
        self.tokens[index..].iter().find(ends).unwrap_or(token)
    }

    /// Prints each token on the line of its index, so that a line in the compiler's output
    /// identifies one token.
    pub fn numbered(&self) -> String {
        let (mut text, mut line) = (String::from("#line 1\n"), 0);
        for (index, token) in self.tokens.iter().enumerate() {
            if token.directive == Directive::Continues {
                text.push_str(if token.lead.is_empty() { "" } else { " " });
            } else if line > index {
                let _ = writeln!(text, "\n#line {}", index + 1);
                line = index;
            } else if !self.tokens[..index].last().is_some_and(|previous| token.continues(previous))
            {
                text.extend((line..index).map(|_| '\n'));
                text.push(' ');
                line = index;
            }
            text.push_str(&token.text);
            line += token.text.matches('\n').count();
        }
        text + "\n"
    }

    /// Prints the source with the user's own whitespace and comments.
    pub fn verbatim(&self) -> String {
        let mut text = String::new();
        for (index, token) in self.tokens.iter().enumerate() {
            match self.tokens[..index].last() {
                Some(previous) if breaks_line(previous, token) && !token.lead.contains('\n') => {
                    text.push('\n')
                }
                Some(previous) if token.lead.is_empty() && !token.continues(previous) => {
                    text.extend(lexer::would_paste(&previous.text, &token.text).then_some(' '));
                }
                _ => {}
            }
            text.extend([&token.lead[..], &token.text]);
        }
        text + "\n"
    }

    /// Prints the source reformatted, for people to read.
    pub fn tidy(&self) -> String {
        tidy::lay_out(&self.parse())
    }
}

/// Whether a newline is needed between two tokens, because a directive begins or ends there.
fn breaks_line(previous: &Lexeme, token: &Lexeme) -> bool {
    token.directive == Directive::Opens
        || (previous.directive != Directive::Outside && token.directive == Directive::Outside)
}

#[cfg(test)]
mod tests;
