//! Inlines variables, constants, enumerators, aliases and macros, and merges variables.

use super::view::{cut, enclosing_statement, put, token, without_statement};
use super::{Offers, View};
use crate::shrink::case::Edit;
use crate::shrink::source::{Class, Node, Role, Sort, Symbol, Token, words};
use indexmap::IndexSet;

pub fn propose(view: &View, offers: &mut Offers) {
    for symbol in view.names.symbols.iter().filter(|symbol| !symbol.uses.is_empty()) {
        let Some((name, declaration)) = symbol.only() else { continue };
        match symbol.sort {
            Sort::Variable | Sort::Field => variable(view, symbol, name, declaration, offers),
            Sort::Alias => alias(view, symbol, name, declaration, offers),
            Sort::Enumerator => {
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
                offers.offer(uses.chain([view.without_entry(declaration.span())]));
            }
            _ => {}
        }
    }
    for definition in view.tree.of_kind("preproc_def") {
        let [_, _, name, value @ ..] = definition.tokens() else { continue };
        let uses = (definition.span().end..view.tree.tokens.len())
            .filter(|&at| view.tree.word(at) == name.text);
        let value = words(&crate::shrink::source::spell(value));
        offers.offer(
            uses.map(|at| Edit::Splice(token(at), value.clone())).chain([cut(definition.span())]),
        );
    }
}

fn variable(view: &View, symbol: &Symbol, name: usize, declaration: Node, offers: &mut Offers) {
    let Some(declarator) = declaration.fields("declarator").find(|one| one.span().contains(&name))
    else {
        return;
    };
    let removal = if declaration.fields("declarator").count() > 1 {
        view.without_entry(declarator.span())
    } else if declaration.with_prefix().is(Role::Item) {
        cut(declaration.with_prefix().span())
    } else {
        put(declaration.span(), ";")
    };
    let value = declarator.field("value").or(declaration.field("default_value"));
    let only_entry = |list: Node<'_>| list.kind().ends_with("_list") && list.children().len() == 1;
    let value = value
        .and_then(|value| if only_entry(value) { value.children().next() } else { Some(value) });
    if let Some(value) = value.filter(|value| value.is(Role::Expression)) {
        if !view.is_changed(symbol) {
            offers.offer(view.replace_uses(symbol, value).into_iter().chain([removal.clone()]));
        }
    } else if let Some(value) = value.filter(|value| value.kind() == "initializer_list") {
        offers.offer(
            by_entry(view, symbol, declaration, value)
                .map(|uses| [uses, vec![removal.clone()]].concat())
                .unwrap_or_default(),
        );
    }
    if symbol.sort == Sort::Field {
        let is_argument =
            |at| view.names.at(at).is_some_and(|it| it.sort == Sort::TemplateParameter);
        if value.is_some_and(|value| value.span().any(is_argument)) {
            for number in template_numbers(view) {
                let uses = symbol.uses.iter().map(|&at| put(view.reference(at).span(), &number));
                offers.weighted(0.5, uses.chain([removal.clone()]));
            }
        }
        return;
    }
    fold_first_store(view, symbol, &removal, offers);
    if declarator.kind() == "array_declarator" {
        let subscript = |&at: &usize| {
            view.tree.owner(at).parent()?.field("indices").map(|index| cut(index.span()))
        };
        let subscripts: Option<Vec<_>> = symbol.uses.iter().map(subscript).collect();
        offers.offer(
            subscripts
                .map(|cuts| [cuts, vec![cut(name + 1..declarator.span().end)]].concat())
                .unwrap_or_default(),
        );
    }
    if view.is_small() {
        for other in view.names.visible_at(declaration.span().start).take(5) {
            offers.weighted(
                0.15,
                symbol.uses.iter().map(|&at| put(token(at), other)).chain([removal.clone()]),
            );
        }
    }
}

/// Integer template arguments in the case. These are likely values of a member such as
/// `Config::kThreads`.
fn template_numbers(view: &View) -> impl Iterator<Item = String> {
    let launched = view.case.setup.launches.iter().flat_map(|launch| words(&launch.kernel));
    let written = view.tree.of_kind("template_argument_list").flat_map(Node::tokens).cloned();
    let numbers = launched.chain(written).filter(|token| token.class == Class::Number);
    numbers.map(|token| token.text.clone()).collect::<IndexSet<_>>().into_iter().take(4)
}

/// Given `T v = {a, b}`, replaces `v[0]` or `v`'s first field by `a`, and so on.
fn by_entry(view: &View, symbol: &Symbol, declaration: Node, list: Node) -> Option<Vec<Edit>> {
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
                    .find_map(|at| view.names.at(at).filter(|s| s.sort == Sort::Class))?;
                super::structs::fields(view, class.declarations.last()?.1)
                    .iter()
                    .position(|field| field.name == view.tree.word(at + 2))?
            }
            _ => return None,
        };
        let value = list.children().nth(position)?;
        Some(Edit::Splice(access.span(), super::view::bracketed(value, value.tokens().to_vec())))
    };
    symbol.uses.iter().map(entry).collect()
}

/// In `T v = a; v = b; use(v);`, deletes the first value, or the whole variable.
fn fold_first_store(view: &View, symbol: &Symbol, removal: &Edit, offers: &mut Offers) {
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
        offers.offer([removal.clone(), Edit::Splice(token(symbol.uses[0]), head)]);
    }
    offers.offer(
        view.replace_uses(symbol, value)
            .into_iter()
            .chain([removal.clone(), without_statement(statement)]),
    );
}

fn alias(view: &View, symbol: &Symbol, name: usize, declaration: Node, offers: &mut Offers) {
    let meaning = match declaration.kind() {
        "alias_declaration" => declaration.field("type").map(Node::span),
        "type_definition" if name + 2 == declaration.span().end => {
            Some(declaration.span().start + 1..name)
        }
        _ => None,
    };
    let Some(meaning) = meaning else { return };
    let parameters = declaration.parent().and_then(|template| template.field("parameters"));
    let replace = |&at: &usize| {
        let meant = view.substituted(meaning.clone(), |inner| {
            let position = parameters?
                .children()
                .position(|one| view.names.at(inner).is_some_and(|s| s.declarations[0].1 == one))?;
            Some(view.template_arguments_at(at)?.children().nth(position)?.tokens().to_vec())
        });
        let place = view.reference(at).span();
        let start = place.start - usize::from(view.tree.word_before(place.start) == "typename");
        Edit::Splice(start..place.end, meant)
    };
    offers.offer(symbol.uses.iter().map(replace).chain([cut(declaration.with_prefix().span())]));
}
