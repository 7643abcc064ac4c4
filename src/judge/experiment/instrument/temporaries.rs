//! Instruments the lifetime of temporaries. An expression whose result may point into one is evaluated
//! in a lambda, so that the temporaries end with the lambda's frame.

use super::device_code::{has_specifier, is_in_a_constexpr_function, is_run_on_device};
use super::expressions::is_declared_as;
use super::insert::Wrapper;
use crate::shrink::source::{NameKind, Names, Node, Role, Symbol, Tree, declared_name, spell};

pub fn all_in(tree: &Tree, names: &Names) -> Vec<Wrapper> {
    let can_wrap = |node: &Node| {
        let prevents_wrapping =
            |it: Node| matches!(it.kind(), "lambda_expression" | "compound_statement");
        is_run_on_device(*node)
            && !is_in_a_constexpr_function(*node)
            && !node.descendants().any(prevents_wrapping)
            && !node.tokens().iter().any(|token| token.text.ends_with("alloca"))
    };
    let declarators = tree.of_kind("init_declarator").filter(can_wrap);
    let assignments = tree.of_kind("assignment_expression").filter(can_wrap);
    let mut wraps = Vec::from_iter(declarators.filter_map(|it| of_declarator(it, names)));
    wraps.extend(assignments.filter_map(|it| of_assignment(it, names)));
    wraps
}

fn lambda(around: Node, opening: &str, closing: &str) -> Option<Wrapper> {
    Some(Wrapper { span: around.span(), opening: opening.into(), closing: closing.into() })
}

fn of_assignment(assignment: Node, names: &Names) -> Option<Wrapper> {
    let target = names.at(assignment.field("left")?.span().end - 1)?;
    let value = assignment.field("right")?;
    let keeps_address =
        is_declared_as(target, "pointer_declarator") || returns_a_view(value, names);
    let is_a_statement = assignment.parent_kind() == "expression_statement";
    if !(keeps_address
        && is_a_statement
        && assignment.operator() == "="
        && may_point_into_temporary(value, names))
    {
        return None;
    }
    lambda(assignment, "[&] {", "; }()")
}

fn of_declarator(declarator: Node, names: &Names) -> Option<Wrapper> {
    let (declaration, value) = (declarator.parent()?, declarator.field("value")?);
    let kind = declaration.field("type")?;
    if has_specifier(declaration, &["static", "constexpr", "__shared__"]) {
        return None;
    }
    let is_assigned = value.tree().word_before(value.span().start) == "=";
    let is_a_call = is_assigned && value.kind() == "call_expression" && !is_a_cast(value);
    let keeping_the_type = || lambda(value, "[&]() -> decltype(auto) { return", "; }()");
    match declarator.field("declarator")?.kind() {
        // A result that is returned by value lives as long as the reference, with or without the
        // lambda.
        "reference_declarator" if is_a_call && has_operands(value) && !constructs(value, names) => {
            keeping_the_type()
        }
        "pointer_declarator" if is_assigned && may_point_into_temporary(value, names) => {
            let name = declared_name(declarator)?.first_word();
            match kind.has_word("auto") {
                true => lambda(value, "[&] { return", "; }()"),
                false => lambda(value, &format!("[&]() -> decltype(+{name}) {{ return"), "; }()"),
            }
        }
        "identifier"
            if is_a_call
                && returns_a_view(value, names)
                && may_point_into_temporary(value, names) =>
        {
            keeping_the_type()
        }
        // With braces, an aggregate would keep its temporaries alive.
        "identifier" if value.first_word() == "(" && !is_assigned => {
            let class = class_named(kind, names)?;
            has_member(class, "reference_declarator").then_some(())?;
            lambda(value, &format!("= [&] {{ return {}", spell(kind.tokens())), "; }()")
        }
        _ => None,
    }
}

fn is_a_cast(call: Node) -> bool {
    call.first_word().ends_with("_cast")
}

fn has_operands(call: Node) -> bool {
    call.field("arguments").is_some_and(|list| list.span().len() > 2)
        || call.field("function").is_some_and(|callee| callee.has_word("("))
}

fn callee<'a>(call: Node, names: &'a Names) -> Option<&'a Symbol<'a>> {
    let function = call.field("function").filter(|_| call.kind() == "call_expression")?;
    let name = declared_name(function.field("field").unwrap_or(function))?;
    names.at(name.span().start)
}

fn constructs(call: Node, names: &Names) -> bool {
    callee(call, names)
        .is_some_and(|it| it.sort != NameKind::Function && it.sort != NameKind::Variable)
}

/// Whether a call in `value` may receive the address of a temporary, or returns one whose member is
/// accessed.
fn may_point_into_temporary(value: Node, names: &Names) -> bool {
    let takes_a_reference = |(_, declaration): &(usize, Node)| {
        let list = declaration.descendants().find(|it| it.kind() == "parameter_list");
        list.is_some_and(|list| list.has_word("&") || list.has_word("&&"))
    };
    let mut calls = value.descendants().chain([value]).filter(|it| it.kind() == "call_expression");
    calls.any(|call| {
        let may_bind = match callee(call, names) {
            Some(function) => function.declarations.iter().any(takes_a_reference),
            None => value.tree().word_before(call.span().start) == "&",
        };
        !is_a_cast(call) && (may_bind || call.parent_kind() == "field_expression")
    })
}

/// Whether `call` returns a view: a struct that holds an address.
fn returns_a_view(call: Node, names: &Names) -> bool {
    let Some(callee) = callee(call, names) else { return false };
    // An object that is constructed in place may point to itself, and must not be moved.
    if callee.sort == NameKind::Class {
        return has_member(callee, "reference_declarator");
    }
    let mut results = callee.declarations.iter().filter_map(|(_, it)| it.field("type"));
    results.any(|kind| {
        class_named(kind, names).is_some_and(|class| {
            has_member(class, "reference_declarator") || has_member(class, "pointer_declarator")
        })
    })
}

fn class_named<'a>(kind: Node, names: &'a Names) -> Option<&'a Symbol<'a>> {
    names.at(declared_name(kind)?.span().start).filter(|symbol| symbol.sort == NameKind::Class)
}

fn has_member(class: &Symbol, declarator: &str) -> bool {
    let definitions = class.declarations.iter().filter(|(_, it)| it.is(Role::Class));
    let members = definitions.filter_map(|(_, it)| it.field("body")).flat_map(Node::children);
    members
        .filter(|it| it.kind() == "field_declaration" && !it.has_word("("))
        .any(|member| member.fields("declarator").any(|it| it.kind() == declarator))
}
