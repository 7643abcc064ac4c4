//! Instruments the lifetimes of locals, parameters and constants, and the ends of functions. An
//! unoptimised build keeps every local until its function returns, and lets a `const` one be written.

use super::device_code::{has_specifier, is_in_a_constexpr_function, is_run_on_device};
use super::expressions::is_declared_as;
use super::insert::Insertion;
use super::light::{self, Local};
use crate::judge::experiment::casts::{Cast, is_primitive};
use crate::shrink::source::{Names, Node, Role, Symbol, Tree, declared_name};

pub fn all_in(tree: &Tree, names: &Names) -> Vec<Insertion> {
    let casts = Vec::from_iter(Cast::all_in(tree));
    let drops_const = casts.iter().any(|cast| !cast.target.has_word("const"));
    let mut insertions = Vec::new();
    for local in light::locals(tree) {
        insertions.extend(of_local(&local, names, drops_const).into_iter().flatten());
    }
    for function in tree.nodes().filter(|node| is_a_device_function(*node)) {
        insertions.extend(end_of(function, names));
        insertions.extend(parameters_of(function, names, &casts));
    }
    if drops_const {
        insertions.extend(tree.of_kind("declaration").filter_map(constant_table));
    }
    insertions
}

fn at(token: usize, text: String) -> Insertion {
    (token..token, text)
}

fn is_a_device_function(node: Node) -> bool {
    matches!(node.kind(), "function_definition" | "lambda_expression")
        && is_run_on_device(node)
        && !is_in_a_constexpr_function(node)
}

fn of_local(local: &Local, names: &Names, drops_const: bool) -> Option<Vec<Insertion>> {
    let (tree, name) = (local.declaration.tree(), local.name);
    let (block, span) = (local.declaration.parent()?, local.declaration.span());
    let id = declared_name(local.declarator)?.span().start;
    let mut insertions = Vec::new();
    let is_in_a_loop = block.upwards().any(|it| it.is(Role::Loop));
    if is_in_a_loop && !local.is_primitive() && !local.has_initialiser() {
        insertions.push(at(span.end, format!("__reduce::unconstructed({name});")));
    }
    let uses = &names.at(id)?.uses;
    let escapes = Vec::from_iter(uses.iter().filter(|&&at| may_escape(local, at, names)));
    let is_constant = drops_const
        && local.is_primitive()
        && local.declaration.child_of_kind("type_qualifier").is_some_and(|it| it.has_word("const"));
    let is_inner = !matches!(
        block.parent_kind(),
        "function_definition" | "lambda_expression" | "parenthesized_expression"
    );
    // No jump may bypass the constructor of `__reduce::scope`, and a returned local may be constructed
    // in the caller's result.
    let cannot_instrument = || {
        block.parent_kind() == "switch_statement"
            || block.children().any(|it| it.kind() == "labeled_statement")
            || uses.iter().any(|&at| tree.word_before(at) == "return" && tree.word(at + 1) == ";")
    };
    if !escapes.is_empty() && (is_inner || is_constant) && !cannot_instrument() {
        let holds = if is_constant { "holds_constant" } else { "holds" };
        insertions.push(at(span.start, format!("__reduce::scope __reduce_{id}({id});")));
        insertions.push(at(span.end, format!("__reduce_{id}.{holds}<decltype({name})>({name});")));
        insertions.extend(escapes.into_iter().map(|&at| light::unfolded(tree, at)));
    }
    Some(insertions)
}

/// Whether this use of a local may leave its address in a pointer or with a callee.
fn may_escape(local: &Local, at: usize, names: &Names) -> bool {
    let tree = local.declaration.tree();
    if !is_run_on_device(tree.owner(at)) || tree.owner(at).kind() != "identifier" {
        return false;
    }
    let is_a_pointer = |symbol: &Symbol| is_declared_as(symbol, "pointer_declarator");
    let mut around = tree.owner(at).upwards().take_while(|it| !it.is(Role::Item));
    let is_assigned = around.any(|it| {
        let target = it.field("left").filter(|left| left.span().end <= at && it.operator() == "=");
        target.and_then(|left| names.at(left.span().end - 1)).is_some_and(is_a_pointer)
    });
    let is_taken = tree.word_before(at) == "&" && "=(,".contains(tree.word_before(at - 1));
    let decays = local.is_array && tree.word(at + 1) != "[";
    let is_evaluated = || {
        !tree.owner(at).upwards().any(|it| {
            matches!(it.kind(), "decltype" | "sizeof_expression" | "lambda_capture_specifier")
        })
    };
    let is_a_number = local.is_primitive() && !local.is_array;
    (is_taken || decays || (is_assigned && !is_a_number)) && is_evaluated()
}

/// Instruments the closing brace of a function that may have to return a struct, to find a missing
/// `return`.
fn end_of(function: Node, names: &Names) -> Option<Insertion> {
    let body = function.field("body").filter(|it| it.kind() == "compound_statement")?;
    let owns = |statement: &Node| {
        let mut around = statement.upwards();
        around.find(|it| matches!(it.kind(), "function_definition" | "lambda_expression"))
            == Some(function)
    };
    let returns_a_value = |it: Node| it.kind() == "return_statement" && it.span().len() > 2;
    let is_a_class = function.field("type").is_some_and(|it| {
        let name = it.field("name").filter(|_| it.kind() == "template_type").unwrap_or(it);
        name.span().len() == 1 && names.at(name.span().start).is_some_and(is_only_a_class)
    });
    let may_have_a_result = is_a_class || body.descendants().filter(owns).any(returns_a_value);
    let may_reach_the_end = body.children().last().is_none_or(|it| it.kind() != "return_statement");
    let is_scalar = function.field("type").is_some_and(is_primitive);
    let brace = body.span().end - 1;
    let call = format!("__reduce_function_end({}); }}", u8::from(is_a_class));
    (may_have_a_result && may_reach_the_end && !is_scalar).then_some((brace..brace + 1, call))
}

fn is_only_a_class(symbol: &Symbol) -> bool {
    let qualifies = |it: Node| it.is(Role::Class) || it.field("type").is_none();
    symbol.sort == crate::shrink::source::NameKind::Class
        && symbol.declarations.iter().all(|it| qualifies(it.1))
}

/// A struct that is passed by value is aligned as its type says, and no better.
fn parameters_of(function: Node, names: &Names, casts: &[Cast]) -> Vec<Insertion> {
    let list = function.field("declarator").and_then(|it| it.field("parameters"));
    let (Some(list), Some(body)) = (list, function.field("body")) else { return Vec::new() };
    let mut insertions = Vec::new();
    for parameter in list.children().filter(|it| !it.field("type").is_some_and(is_primitive)) {
        let name = parameter.field("declarator").filter(|it| it.kind() == "identifier");
        let Some(symbol) = name.and_then(|name| names.at(name.span().start)) else { continue };
        let is_used = |at: &&usize| {
            body.span().contains(at) && function.tree().owner(**at).kind() == "identifier"
        };
        let uses = Vec::from_iter(symbol.uses.iter().filter(is_used));
        let may_be_cast = uses.iter().any(|&&at| {
            function.tree().word_before(at) == "&"
                || casts.iter().any(|cast| !cast.is_to_bytes() && cast.operand.span().contains(&at))
        });
        if may_be_cast && casts.iter().any(|cast| !cast.is_to_bytes()) {
            let name = symbol.name;
            let call = format!("__reduce::passed<decltype({name})>({name});");
            insertions.push(at(body.span().start + 1, call));
        }
    }
    insertions
}

/// Moves a `const` `__device__` variable to `__constant__` memory, where the interpreter reports any
/// write.
fn constant_table(declaration: Node) -> Option<Insertion> {
    let is_data = |declarator: Node| {
        let inner =
            declarator.field("declarator").filter(|_| declarator.kind() == "init_declarator");
        inner.is_some_and(|it| {
            matches!(it.kind(), "identifier" | "array_declarator") && !it.has_word("*")
        })
    };
    let qualifies = declaration.field("type").is_some_and(is_primitive)
        && declaration.fields("declarator").all(is_data)
        && has_specifier(declaration, &["const", "constexpr"])
        && !has_specifier(declaration, &["__constant__", "__managed__", "extern"])
        && !declaration.upwards().any(|it| it.kind() == "function_definition");
    let tree = declaration.tree();
    let space = declaration.span().find(|&at| qualifies && tree.word(at) == "__device__")?;
    Some((space..space + 1, "__constant__".into()))
}
