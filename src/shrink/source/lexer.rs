//! The C++ lexer. It never fails: an unknown character becomes a token of its own.

use crate::findings::Site;
use logos::Logos;
use std::sync::Arc;

pub const KEEP_COMMENT: &str = "reduce: keep";

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
pub enum Class {
    #[regex(r"[\p{XID_Start}_$][\p{XID_Continue}$]*")]
    Name,
    Keyword,
    #[regex(r"\.?[0-9]([0-9a-zA-Z_.]|[eEpP][+-]|'[0-9a-zA-Z])*")]
    Number,
    #[regex(r#"(u8|[uUL])?"([^"\\\n]|\\(.|\n))*"[a-zA-Z_0-9]*"#)]
    #[regex(r#"(u8|[uUL])?'([^'\\\n]|\\.)+'"#)]
    #[regex(r#"(u8|[uUL])?R"[^(\s"]*\("#, raw_string)]
    Text,
    #[regex(r"<<<|<<=|>>=|<=>|\.\.\.|->\*?|\.\*|::|\+\+|--|&&|\|\||<<|##|[-+*/%^&|<>=!]=")]
    #[regex(r"[-+*/%^&|<>=!~?:;,.#(){}\[\]]")]
    Punctuation,
    #[regex(r"([ \t\r\x0b\x0c]|\\\r?\n)+")]
    Space,
    #[token("\n")]
    Newline,
    #[regex(r"//([^\n\\]|\\(.|\n))*", allow_greedy = true)]
    #[token("/*", block_comment)]
    Comment,
}

fn skip_past(lexer: &mut logos::Lexer<Class>, end: &str) {
    let rest = lexer.remainder();
    lexer.bump(rest.find(end).map_or(rest.len(), |at| at + end.len()));
}

fn block_comment(lexer: &mut logos::Lexer<Class>) {
    skip_past(lexer, "*/");
}

fn raw_string(lexer: &mut logos::Lexer<Class>) {
    let opening = lexer.slice().split_once('"').map_or("", |(_, opening)| opening);
    skip_past(lexer, &format!("){}\"", opening.trim_end_matches('(')));
}

#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "alignas", "alignof", "asm", "auto", "bool", "break", "case", "catch", "char", "class", "concept",
    "const", "const_cast", "consteval", "constexpr", "continue", "decltype", "default", "delete", "do",
    "double", "dynamic_cast", "else", "enum", "explicit", "extern", "false", "float", "for", "friend",
    "goto", "if", "inline", "int", "long", "mutable", "namespace", "new", "noexcept", "nullptr",
    "operator", "private", "protected", "public", "reinterpret_cast", "requires", "return", "short",
    "signed", "sizeof", "static", "static_assert", "static_cast", "struct", "switch", "template",
    "this", "throw", "true", "try", "typedef", "typename", "union", "unsigned", "using", "virtual",
    "void", "volatile", "while",
];

/// A token's position relative to preprocessor directives.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Directive {
    Outside,
    /// The `#` that begins a directive.
    Opens,
    /// A later token of a directive.
    Continues,
}

#[derive(Clone, Debug)]
pub struct Lexeme {
    pub text: String,
    pub class: Class,
    /// The whitespace and comments before the token.
    pub lead: String,
    /// The file and line where the user wrote the token, which edits preserve. The line is 0 for a
    /// token that a pass created.
    pub file: Arc<str>,
    pub line: u32,
    pub directive: Directive,
    /// Identifies the token among others with the same text. Edits preserve it.
    pub serial: u64,
    /// Whether a `// reduce: keep` comment protects the token from edits.
    pub kept: bool,
}

pub type Token = Arc<Lexeme>;

impl Lexeme {
    /// Whether this is the second half of `>>`, which is stored as two tokens since it can close
    /// two template argument lists.
    pub fn continues(&self, previous: &Lexeme) -> bool {
        self.text == ">" && previous.text == ">" && self.lead.is_empty()
    }
}

/// Returns the tokens, with `#line` directives applied and removed. Also returns, for each keep
/// comment, the index of the first token on or after its line.
pub fn lex(text: &str, file: &str) -> (Vec<Lexeme>, Vec<usize>) {
    let (mut tokens, mut keep_comments) = (Vec::<Lexeme>::new(), Vec::new());
    let (mut file, mut line, mut lead) = (Arc::<str>::from(file), 1, String::new());
    let (mut line_start, mut in_directive) = (0, false);
    for (class, span) in Class::lexer(text).spanned() {
        let (class, lexeme) = (class.unwrap_or(Class::Punctuation), &text[span]);
        if class == Class::Newline {
            if let Some((number, name)) = line_directive(&tokens[line_start..]) {
                (line, file) = (number.wrapping_sub(1), name.map_or(file, Arc::from));
                tokens.truncate(line_start);
            }
            (line_start, in_directive) = (tokens.len(), false);
        }
        if is_keep_comment(class, lexeme) {
            keep_comments.push(line_start);
        }
        if matches!(class, Class::Space | Class::Newline | Class::Comment) {
            lead.push_str(lexeme);
        } else {
            let opens = lexeme == "#" && tokens.len() == line_start;
            let directive = match (opens, in_directive) {
                (true, _) => Directive::Opens,
                (_, true) => Directive::Continues,
                _ => Directive::Outside,
            };
            in_directive |= opens;
            let is_keyword = class == Class::Name && KEYWORDS.binary_search(&lexeme).is_ok();
            tokens.push(Lexeme {
                text: lexeme.to_owned(),
                class: if is_keyword { Class::Keyword } else { class },
                lead: std::mem::take(&mut lead),
                file: file.clone(),
                line,
                directive,
                serial: tokens.len() as u64,
                kept: false,
            });
        }
        line = line.wrapping_add(lexeme.matches('\n').count() as u32);
    }
    (tokens, keep_comments)
}

fn is_keep_comment(class: Class, lexeme: &str) -> bool {
    class == Class::Comment && lexeme.trim_start_matches(['/', '*', ' ']).starts_with(KEEP_COMMENT)
}

/// Inserts `word` before each keep comment, so that the position survives a preprocessor that drops
/// comments.
pub fn with_word_before_keep_comments(text: &str, word: &str) -> String {
    let mut marked = String::new();
    for (class, span) in Class::lexer(text).spanned() {
        if class.is_ok_and(|class| is_keep_comment(class, &text[span.clone()])) {
            marked.extend([" ", word, " "]);
        }
        marked.push_str(&text[span]);
    }
    marked
}

/// Reads `#line 7 "file"`, or the preprocessor's own `# 7 "file"`.
fn line_directive(line: &[Lexeme]) -> Option<(u32, Option<String>)> {
    let (first, rest) = line.split_first()?;
    let mut words = rest.iter().skip_while(|word| word.text == "line");
    let number = words.next().filter(|_| first.directive == Directive::Opens)?.text.parse().ok()?;
    Some((number, words.next().map(|name| unquote(&name.text))))
}

pub fn unquote(literal: &str) -> String {
    let inside =
        literal.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(literal);
    inside.replace("\\\"", "\"").replace("\\\\", "\\")
}

/// Whether `left` and `right` would lex differently without a space between them.
pub fn would_paste(left: &str, right: &str) -> bool {
    let joined = format!("{left}{right}");
    let first = Class::lexer(&joined).spanned().next();
    first.is_none_or(|(_, span)| span.end != left.len()) || (left == ">" && right.starts_with('>'))
}

impl Lexeme {
    pub fn site(&self) -> Site {
        Site { file: self.file.to_string(), line: self.line }
    }

    pub fn is_at(&self, site: &Site) -> bool {
        self.line == site.line && *self.file == *site.file
    }
}
