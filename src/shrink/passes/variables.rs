//! Inlines variables, constants, enumerators, aliases and macros, and merges variables.

use super::view::{delete, enclosing_statement, replace, token, without_statement};
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{Class, NameKind, Node, Role, Symbol, Token, words};
use indexmap::IndexSet;

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for symbol in view.names.symbols.iter().filter(|symbol| !symbol.uses.is_empty()) {
        let Some((name, declaration)) = symbol.only() else { continue };
        match symbol.sort {
            NameKind::Variable | NameKind::Field => {
                variable(view, symbol, name, declaration, proposals)
            }
            NameKind::Alias => alias(view, symbol, name, declaration, proposals),
            NameKind::Enumerator => {
                let position = declaration
                    .parent()
                    .and_then(|list| list.children().position(|one| one == declaration));
                let value = declaration
                    .field("value")
                    .map_or(words(&position.unwrap_or(0).to_string()), |v| v.tokens().to_vec());
                let uses = symbol
                    .uses
                    .iter()
                    .map(|&at| Edit::Splice(view.reference(at).span(), value.clone()));
                proposals.add(uses.chain([view.without_entry(declaration.span())]));
            }
            _ => {}
        }
    }
    for definition in view.tree.of_kind("preproc_def") {
        let [_, _, name, value @ ..] = definition.tokens() else { continue };
        let uses = (definition.span().end..view.tree.tokens.len())
            .filter(|&at| view.tree.word(at) == name.text);
        let value = words(&crate::shrink::source::spell(value));
        proposals.add(
            uses.map(|at| Edit::Splice(token(at), value.clone()))
                .chain([delete(definition.span())]),
        );
    }
}

fn variable(
    view: &CaseView,
    symbol: &Symbol,
    name: usize,
    declaration: Node,
    proposals: &mut Proposals,
) {
    let Some(declarator) = declaration.fields("declarator").find(|one| one.span().contains(&name))
    else {
        return;
    };
    let removal = if declaration.fields("declarator").count() > 1 {
        view.without_entry(declarator.span())
    } else if declaration.with_prefix().is(Role::Item) {
        delete(declaration.with_prefix().span())
    } else {
        replace(declaration.span(), ";")
    };
    let value = declarator.field("value").or(declaration.field("default_value"));
    let only_entry = |list: Node<'_>| list.kind().ends_with("_list") && list.children().len() == 1;
    let value = value
        .and_then(|value| if only_entry(value) { value.children().next() } else { Some(value) });
    if let Some(value) = value.filter(|value| value.is(Role::Expression)) {
        if !view.is_changed(symbol) {
            proposals.add(view.replace_uses(symbol, value).into_iter().chain([removal.clone()]));
        }
    } else if let Some(value) = value.filter(|value| value.kind() == "initializer_list") {
        proposals.add(
            inline_initialiser_entries(view, symbol, declaration, value)
                .map(|uses| [uses, vec![removal.clone()]].concat())
                .unwrap_or_default(),
        );
    }
    if symbol.sort == NameKind::Field {
        let is_argument =
            |at| view.names.at(at).is_some_and(|it| it.sort == NameKind::TemplateParameter);
        if value.is_some_and(|value| value.span().any(is_argument)) {
            for number in template_numbers(view) {
                let uses =
                    symbol.uses.iter().map(|&at| replace(view.reference(at).span(), &number));
                proposals.add_weighted(0.5, uses.chain([removal.clone()]));
            }
        }
        return;
    }
    fold_first_store(view, symbol, &removal, proposals);
    if declarator.kind() == "array_declarator" {
        let subscript = |&at: &usize| {
            view.tree.owner(at).parent()?.field("indices").map(|index| delete(index.span()))
        };
        let subscripts: Option<Vec<_>> = symbol.uses.iter().map(subscript).collect();
        proposals.add(
            subscripts
                .map(|deletions| {
                    [deletions, vec![delete(name + 1..declarator.span().end)]].concat()
                })
                .unwrap_or_default(),
        );
    }
    if view.is_small() {
        for other in view.names.visible_at(declaration.span().start).take(5) {
            proposals.add_weighted(
                0.15,
                symbol.uses.iter().map(|&at| replace(token(at), other)).chain([removal.clone()]),
            );
        }
    }
}

/// Integer template arguments in the case. These are likely values of a member such as
/// `Config::kThreads`.
fn template_numbers(view: &CaseView) -> impl Iterator<Item = String> {
    let launched = view.case.setup.launches.iter().flat_map(|launch| words(&launch.kernel));
    let written = view.tree.of_kind("template_argument_list").flat_map(Node::tokens).cloned();
    let numbers = launched.chain(written).filter(|token| token.class == Class::Number);
    numbers.map(|token| token.text.clone()).collect::<IndexSet<_>>().into_iter().take(4)
}

/// Given `T v = {a, b}`, replaces `v[0]` or `v`'s first field by `a`, and so on.
fn inline_initialiser_entries(
    view: &CaseView,
    symbol: &Symbol,
    declaration: Node,
    list: Node,
) -> Option<Vec<Edit>> {
    let entry = |&at: &usize| {
        let access = view.tree.owner(at).parent()?;
        let position = match access.kind() {
            "subscript_expression" if access.span().len() == 4 => {
                view.tree.word(at + 2).parse().ok()?
            }
            "field_expression" => {
                let class = declaration
                    .field("type")?
                    .span()
                    .rev()
                    .find_map(|at| view.names.at(at).filter(|s| s.sort == NameKind::Class))?;
                super::structs::fields(view, class.declarations.last()?.1)
                    .iter()
                    .position(|field| field.name == view.tree.word(at + 2))?
            }
            _ => return None,
        };
        let value = list.children().nth(position)?;
        Some(Edit::Splice(
            access.span(),
            super::view::parenthesized(value, value.tokens().to_vec()),
        ))
    };
    symbol.uses.iter().map(entry).collect()
}

/// In `T v = a; v = b; use(v);`, deletes the first value, or the whole variable.
fn fold_first_store(view: &CaseView, symbol: &Symbol, removal: &Edit, proposals: &mut Proposals) {
    let (name, declaration) = symbol.declarations[0];
    let Some(store) =
        view.tree.owner(symbol.uses[0]).parent().filter(|store| store.operator() == "=")
    else {
        return;
    };
    let (Some(statement), Some(value)) = (enclosing_statement(store), store.field("right")) else {
        return;
    };
    if store.span().start != symbol.uses[0]
        || statement.kind() != "expression_statement"
        || !symbol.is_local
    {
        return;
    }
    let head: Vec<Token> = view.tree.tokens[declaration.span().start..=name].to_vec();
    if declaration.fields("declarator").count() == 1 {
        proposals.add([removal.clone(), Edit::Splice(token(symbol.uses[0]), head)]);
    }
    proposals.add(
        view.replace_uses(symbol, value)
            .into_iter()
            .chain([removal.clone(), without_statement(statement)]),
    );
}

fn alias(
    view: &CaseView,
    symbol: &Symbol,
    name: usize,
    declaration: Node,
    proposals: &mut Proposals,
) {
    let aliased = match declaration.kind() {
        "alias_declaration" => declaration.field("type").map(Node::span),
        "type_definition" if name + 2 == declaration.span().end => {
            Some(declaration.span().start + 1..name)
        }
        _ => None,
    };
    let Some(aliased) = aliased else { return };
    let parameters = declaration.parent().and_then(|template| template.field("parameters"));
    let replace = |&at: &usize| {
        let substituted = view.substituted(aliased.clone(), |inner| {
            let position = parameters?
                .children()
                .position(|one| view.names.at(inner).is_some_and(|s| s.declarations[0].1 == one))?;
            Some(view.template_arguments_at(at)?.children().nth(position)?.tokens().to_vec())
        });
        let place = view.reference(at).span();
        let start = place.start - usize::from(view.tree.word_before(place.start) == "typename");
        Edit::Splice(start..place.end, substituted)
    };
    proposals
        .add(symbol.uses.iter().map(replace).chain([delete(declaration.with_prefix().span())]));
}
