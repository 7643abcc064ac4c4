//! Splits PTX tokens into statements. It never fails, even on ill-formed code.

use crate::shrink::source::{Class, Span, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatementKind {
    /// `.version`, `.target` and `.address_size`.
    ModuleHeader,
    /// `.loc`, `.file` and `.section`.
    Debug,
    /// A function definition up to its body.
    FunctionHeader,
    /// A variable, a prototype or a pragma.
    Declaration,
    Label,
    Instruction,
    OpenBrace,
    CloseBrace,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub span: Span,
    pub kind: StatementKind,
    /// The number of enclosing braces.
    pub depth: usize,
}

pub fn statements(tokens: &[Token]) -> Vec<Statement> {
    let word = |at: usize| tokens.get(at).map_or("", |token| &token.text[..]);
    let past =
        |from: usize, end: &str| (from..tokens.len()).find(|&at| word(at) == end).map(|at| at + 1);
    let (mut all, mut start, mut depth) = (Vec::new(), 0, 0usize);
    while start < tokens.len() {
        let (kind, end) = match word(start) {
            "{" => (StatementKind::OpenBrace, Some(start + 1)),
            "}" => (StatementKind::CloseBrace, Some(start + 1)),
            ".version" | ".target" | ".address_size" => {
                (StatementKind::ModuleHeader, Some(end_of_list(tokens, start)))
            }
            ".loc" | ".file" => (StatementKind::Debug, Some(end_of_list(tokens, start))),
            ".section" => (StatementKind::Debug, past(start, "}")),
            _ if word(start + 1) == ":"
                && matches!(
                    word(start + 2),
                    ".callprototype" | ".branchtargets" | ".calltargets"
                ) =>
            {
                (StatementKind::Declaration, past(start, ";"))
            }
            _ if word(start + 1) == ":" => (StatementKind::Label, Some(start + 2)),
            first if first.starts_with('.') => {
                let is_function =
                    (start..start + 3).any(|at| matches!(word(at), ".entry" | ".func"));
                let ends =
                    |&at: &usize| word(at) == "{" || (word(at) == ";" && word(at - 2) != ".pragma");
                match is_function.then(|| (start + 2..tokens.len()).find(ends)).flatten() {
                    Some(body) if word(body) == "{" => (StatementKind::FunctionHeader, Some(body)),
                    _ => (StatementKind::Declaration, past(start, ";")),
                }
            }
            _ => (StatementKind::Instruction, past(start, ";")),
        };
        let end = end.unwrap_or(tokens.len()).min(tokens.len());
        depth = depth.saturating_sub(usize::from(kind == StatementKind::CloseBrace));
        all.push(Statement { span: start..end, kind, depth });
        depth += usize::from(kind == StatementKind::OpenBrace);
        start = end;
    }
    all
}

/// The end of a directive that has no `;`. It consists of a keyword with numbers or strings, and
/// may continue after a comma.
fn end_of_list(tokens: &[Token], start: usize) -> usize {
    let continues = |&at: &usize| {
        let (token, before) = (&tokens[at], &tokens[at - 1].text[..]);
        token.class == Class::Number
            || token.text.starts_with(['"', ',', '+'])
            || matches!(before, "," | ".target" | "function_name")
    };
    (start + 1..tokens.len()).find(|at| !continues(at)).unwrap_or(tokens.len())
}
