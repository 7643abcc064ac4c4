//! Formats C++ tokens for people to read, without an external formatter. It changes only
//! whitespace.

use super::lexer::{KEEP_COMMENT, would_paste};
use super::{Class, Directive, Role, Tree, breaks_line};

const WIDTH: usize = 100;
const INDENT: usize = 4;

pub fn lay_out(tree: &Tree) -> String {
    let (mut text, mut depth) = (String::new(), 0usize);
    // `pieces` holds the current line. A long line is broken only between two pieces.
    let (mut pieces, mut indent) = (Vec::<String>::new(), 0);
    for (index, token) in tree.tokens.iter().enumerate() {
        if token.text == "}" && is_block_brace(tree, index) {
            depth = depth.saturating_sub(1);
        }
        let previous = tree.tokens[..index].last();
        let starts_kept_code = token.kept && previous.is_none_or(|previous| !previous.kept);
        if starts_kept_code || starts_line(tree, index) {
            flush(&mut text, &mut pieces, indent);
            let closed = tree.word_before(index) == "}" || tree.word(index.wrapping_sub(2)) == "}";
            let after_directives = previous.is_some_and(|p| p.directive != Directive::Outside)
                && token.directive == Directive::Outside;
            if depth == 0
                && token.text != "}"
                && (closed && is_block_end(tree, index) || after_directives)
            {
                text.push('\n');
            }
            let is_label =
                matches!(&token.text[..], "case" | "default" | "public" | "private" | "protected");
            let level = if token.directive == Directive::Opens { 0 } else { depth };
            indent = INDENT * level.saturating_sub(usize::from(is_label));
        }
        if starts_kept_code {
            text.push_str(&format!("{:indent$}// {KEEP_COMMENT}\n", ""));
        }
        match (pieces.last_mut(), previous) {
            (Some(piece), _) if token.directive == Directive::Continues => {
                piece.extend([if token.lead.is_empty() { "" } else { " " }, &token.text]);
            }
            (Some(piece), Some(previous))
                if token.continues(previous)
                    || (is_tight(tree, index) && !would_paste(&previous.text, &token.text)) =>
            {
                piece.push_str(&token.text);
            }
            _ => pieces.push(token.text.clone()),
        }
        depth += usize::from(token.text == "{" && is_block_brace(tree, index));
    }
    flush(&mut text, &mut pieces, indent);
    text
}

fn flush(text: &mut String, pieces: &mut Vec<String>, indent: usize) {
    let mut line = String::new();
    for piece in pieces.drain(..) {
        if line.is_empty() {
            line = " ".repeat(indent);
        } else if line.len() + 1 + piece.len() > WIDTH {
            text.extend([&line, "\n"]);
            line = " ".repeat(indent + 2 * INDENT);
        } else {
            line.push(' ');
        }
        line.push_str(&piece);
    }
    if !line.is_empty() {
        text.extend([&line, "\n"]);
    }
}

fn is_block_brace(tree: &Tree, token: usize) -> bool {
    tree.tokens[token].directive == Directive::Outside
        && !matches!(tree.owner(token).kind(), "initializer_list" | "enumerator_list")
}

/// Whether the `}` or `};` before `token` closed a block.
fn is_block_end(tree: &Tree, token: usize) -> bool {
    is_block_brace(tree, token - if tree.word_before(token) == "}" { 1 } else { 2 })
}

fn starts_line(tree: &Tree, index: usize) -> bool {
    let (token, Some(previous)) = (&tree.tokens[index], tree.tokens[..index].last()) else {
        return true;
    };
    if token.directive != Directive::Outside || previous.directive != Directive::Outside {
        return breaks_line(previous, token);
    }
    let before = tree.owner(index - 1);
    match (&previous.text[..], &token.text[..]) {
        ("{", "}") => false,
        (_, "}") if is_block_brace(tree, index) => true,
        ("{", _) => is_block_brace(tree, index - 1),
        ("}", "else" | ";" | "," | ")" | "(") => false,
        ("}", "while") if tree.owner(index).kind() == "do_statement" => false,
        ("}", _) => {
            is_block_brace(tree, index - 1)
                && !tree.owner(index).upwards().take(2).any(|n| {
                    n.field_name() == "declarator"
                        && before.parent().is_some_and(|p| p.is(Role::Class))
                })
        }
        (";", _) => {
            before.kind() != "for_statement"
                && before.field_name() != "initializer"
                && before.parent_kind() != "init_statement"
        }
        (":", _) => matches!(before.kind(), "case_statement" | "field_declaration_list"),
        (">", _) => {
            before.kind() == "template_parameter_list"
                && before.parent_kind() == "template_declaration"
        }
        _ => false,
    }
}

/// Whether the token follows the one before it with no space.
fn is_tight(tree: &Tree, index: usize) -> bool {
    let (left, right) = (tree.word_before(index), tree.word(index));
    let (left_kind, right_kind) = (tree.owner(index - 1).kind(), tree.owner(index).kind());
    let is_angle = |kind: &str| kind.starts_with("template_") || kind == "kernel_call_syntax";
    let ends_operand = matches!(tree.tokens[index - 1].class, Class::Name | Class::Text)
        || matches!(left, ")" | "]")
        || (left == ">" && is_angle(left_kind));
    let tight_after = match left {
        "(" | "[" | "." | "->" | "::" | "!" | "~" | "<<<" | "operator" => {
            left_kind != "trailing_return_type"
        }
        "<" => is_angle(left_kind),
        "{" => left_kind == "initializer_list" || right == "}",
        ")" => left_kind == "cast_expression",
        "-" | "+" | "*" | "&" => matches!(left_kind, "unary_expression" | "pointer_expression"),
        "++" | "--" => tree.owner(index - 1).span().start == index - 1,
        _ => false,
    };
    let takes_brackets = tree.tokens[index - 1].class == Class::Keyword
        && !matches!(
            left,
            "if" | "for" | "while" | "switch" | "return" | "else" | "constexpr" | "case" | "do"
        );
    tight_after
        || match right {
            "," | ";" | ")" | "]" | "." | "<<<" | "..." => true,
            "->" => right_kind != "trailing_return_type",
            "(" if left_kind == "operator_name" => true,
            "::" => ends_operand,
            "(" | "[" => {
                (ends_operand && left_kind != "condition_clause" && left_kind != "for_statement")
                    || takes_brackets
                    || left == "}"
            }
            "<" => is_angle(right_kind) && left != "template",
            ">" => is_angle(right_kind),
            "{" => right_kind == "initializer_list" && ends_operand,
            "}" => right_kind == "initializer_list",
            "*" | "&" | "&&" => right_kind.ends_with("_declarator") && left != ",",
            "++" | "--" => tree.owner(index).span().start < index,
            ":" => matches!(
                right_kind,
                "case_statement" | "field_declaration_list" | "labeled_statement"
            ),
            _ => false,
        }
}
