//! The instrumentation that adds little to a run, and that every case gets: the alignment and lifetime
//! of locals, the ranges of each `memcpy`, and what the compiler is told to assume.

use super::device_code::{has_specifier, is_in_a_constexpr_function, is_run_on_device};
use super::insert::Insertion;
use crate::judge::experiment::casts::{Cast, is_primitive};
use crate::shrink::source::{Class, Node, Role, Tree, declared_name};

const REPLACED_CALLS: [(&str, &str); 5] = [
    ("memcpy", "copy"),
    ("__builtin_memcpy", "copy"),
    ("__builtin_assume", "assume"),
    ("__assume", "assume"),
    ("__builtin_unreachable", "unreachable"),
];

/// A variable on a thread's stack.
pub struct Local<'a> {
    pub declaration: Node<'a>,
    pub declarator: Node<'a>,
    pub name: &'a str,
    pub is_array: bool,
}

pub fn locals<'a>(tree: &'a Tree) -> impl Iterator<Item = Local<'a>> {
    let is_automatic = |declaration: &Node| {
        let not_automatic = ["static", "extern", "__shared__", "constexpr", "register"];
        declaration.parent_kind() == "compound_statement"
            && !has_specifier(*declaration, &not_automatic)
            && is_run_on_device(*declaration)
            && !is_in_a_constexpr_function(*declaration)
    };
    tree.of_kind("declaration").filter(is_automatic).flat_map(|declaration| {
        declaration.fields("declarator").filter_map(move |declarator| {
            let inner =
                declarator.field("declarator").filter(|_| declarator.kind() == "init_declarator");
            let kind = inner.unwrap_or(declarator).kind();
            let name = declared_name(declarator)?.first_word();
            matches!(kind, "identifier" | "array_declarator").then_some(Local {
                declaration,
                declarator,
                name,
                is_array: kind == "array_declarator",
            })
        })
    })
}

impl Local<'_> {
    pub fn has_initialiser(&self) -> bool {
        self.declarator.kind() == "init_declarator"
    }

    pub fn is_primitive(&self) -> bool {
        self.declaration.field("type").is_some_and(is_primitive)
    }
}

pub fn all_in(tree: &Tree) -> Vec<Insertion> {
    let mut insertions = Vec::from_iter((0..tree.tokens.len()).filter_map(|at| call(tree, at)));
    let casts: Vec<_> = Cast::all_in(tree).filter(|cast| !cast.is_to_bytes()).collect();
    let after = |token: usize, text: String| (token + 1..token + 1, text);
    for local in locals(tree) {
        let (name, end) = (local.name, local.declaration.span().end - 1);
        let Some(block) = local.declaration.parent() else { continue };
        let scope = end..block.span().end;
        if !casts.is_empty() && (local.is_array || !local.is_primitive()) {
            insertions.push(after(end, format!("__reduce::aligned({name}, __alignof__({name}));")));
            let operands = casts.iter().map(|cast| cast.operand.span());
            let names =
                operands.filter_map(|mut it| it.find(|&at| tree.tokens[at].class == Class::Name));
            let own = names.filter(|at| {
                scope.contains(at) && tree.word(*at) == name && !"(:<".contains(tree.word(at + 1))
            });
            insertions.extend(own.map(|at| unfolded(tree, at)));
        }
        // An unoptimised build keeps a local's value after its scope ends, and into the next iteration.
        let forget = format!("__reduce::forget({name});");
        if local.is_primitive()
            && !local.has_initialiser()
            && block.upwards().any(|it| it.is(Role::Loop))
        {
            insertions.push(after(end, forget.clone()));
        }
        let escapes = |at: usize| {
            let is_taken = tree.word_before(at) == "&" && "=(,".contains(tree.word_before(at - 1));
            is_taken || (local.is_array && tree.word(at + 1) != "[")
        };
        let is_inner = !matches!(
            block.parent_kind(),
            "function_definition" | "lambda_expression" | "parenthesized_expression"
        );
        if local.is_primitive()
            && is_inner
            && scope.clone().any(|at| tree.word(at) == name && escapes(at))
        {
            insertions.push(after(scope.end - 2, forget));
        }
    }
    insertions
}

/// Replaces a local's name by a call, so that the compiler does not fold its accesses into frame
/// offsets.
pub fn unfolded(tree: &Tree, name: usize) -> Insertion {
    (name..name + 1, format!("__reduce::same({})", tree.word(name)))
}

fn call(tree: &Tree, at: usize) -> Option<Insertion> {
    let (_, replacement) = REPLACED_CALLS.iter().find(|(name, _)| *name == tree.word(at))?;
    let is_the_callee =
        |call: &Node| call.field("function").is_some_and(|it| it.span().end == at + 1);
    let call = tree
        .owner(at)
        .upwards()
        .take(5)
        .filter(|it| it.kind() == "call_expression")
        .find(is_the_callee)?;
    let callee = call.field("function")?.span();
    let is_library_function =
        (callee.start..at).all(|at| matches!(tree.word(at), "::" | ":" | "std" | "cuda"));
    is_library_function.then(|| (callee, format!("::__reduce::{replacement}")))
}
