//! Deletes a member with its initialisers, and flattens structs that only wrap something.

use super::lists::without_entries;
use super::view::{delete, inside, keep_only, replace, token};
use super::{CaseView, Proposals};
use crate::shrink::case::{Arg, Edit, Launch};
use crate::shrink::source::{NameKind, Node, Role, Symbol, words};

/// The data members of a class, in order.
pub fn fields<'a>(view: &CaseView<'a>, class: Node) -> Vec<&'a Symbol<'a>> {
    let members = class.field("body").into_iter().flat_map(Node::children);
    let members =
        members.filter(|member| member.kind() == "field_declaration" && !member.has_word("static"));
    let names = members
        .flat_map(|member| member.fields("declarator"))
        .filter_map(crate::shrink::source::declared_name);
    names
        .filter_map(|name| view.names.at(name.span().start))
        .filter(|symbol| symbol.sort == NameKind::Field)
        .collect()
}

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for class in view.tree.with_role(Role::Class) {
        let (Some(body), Some(symbol)) = (class.field("body"), view.names.declared_by(class))
        else {
            continue;
        };
        let labels = body.children().filter(|member| member.kind() == "access_specifier");
        let labels = labels.map(|label| delete(label.span().start..label.span().end + 1));
        proposals.add(
            labels.chain(
                class
                    .span()
                    .take(1)
                    .filter(|&at| view.tree.word(at) == "class")
                    .map(|at| replace(token(at), "struct")),
            ),
        );
        let fields = fields(view, class);
        for (index, field) in fields.iter().enumerate() {
            without_field(view, symbol, body, (index, field), proposals);
        }
        proposals.add(as_aggregate(view, symbol, body).unwrap_or_default());
        as_parameters(view, symbol, class, &fields, proposals);
        match fields[..] {
            [] => proposals.add(as_namespace(view, symbol, class, body)),
            [only] => proposals.add(as_member(view, symbol, class, only).unwrap_or_default()),
            _ => {}
        }
    }
}

fn without_field(
    view: &CaseView,
    class: &Symbol,
    body: Node,
    (index, field): (usize, &Symbol),
    proposals: &mut Proposals,
) {
    let Some(&(name, member)) = field.declarations.iter().find(|(at, _)| body.span().contains(at))
    else {
        return;
    };
    let declarator = member.fields("declarator").find(|one| one.span().contains(&name));
    let mut edits = vec![match declarator.filter(|_| member.fields("declarator").count() > 1) {
        Some(declarator) => view.without_entry(declarator.span()),
        None => delete(member.span()),
    }];
    let lists = class.uses.iter().filter_map(|&at| view.arguments_at(at));
    edits.extend(
        lists
            .filter(|list| list.kind() == "initializer_list")
            .flat_map(|list| without_entries(list, &[index])),
    );
    for &at in &field.uses {
        let place = view.reference(at);
        edits.push(match place.parent() {
            Some(one) if one.kind() == "field_initializer" => match one.parent() {
                Some(list) if list.children().len() == 1 => delete(list.span()),
                _ => view.without_entry(one.span()),
            },
            Some(store)
                if store.kind() == "assignment_expression" && place.field_name() == "left" =>
            {
                delete(store.span())
            }
            _ => replace(place.span(), "0"),
        });
    }
    let weight = if field.uses.is_empty() { 1.0 } else { 0.3 };
    proposals.add_weighted(weight, edits.clone());
    // If the struct is a kernel argument, the launch must lose the member too.
    for (launch, at) in struct_arguments(view) {
        let mut changed: Launch = view.case.setup.launches[launch].clone();
        if let Arg::Struct(members) = &mut changed.args[at]
            && index < members.len()
        {
            members.remove(index);
            proposals.add_weighted(
                weight,
                edits.iter().cloned().chain([Edit::Launch(launch, Some(changed))]),
            );
        }
    }
}

fn struct_arguments(view: &CaseView) -> Vec<(usize, usize)> {
    let launches = view.case.setup.launches.iter().enumerate();
    let arguments = launches.flat_map(|(launch, spec)| {
        spec.args.iter().enumerate().map(move |(at, arg)| (launch, at, arg))
    });
    arguments
        .filter(|(_, _, arg)| matches!(arg, Arg::Struct(_)))
        .map(|(launch, at, _)| (launch, at))
        .collect()
}

/// Replaces a constructor that only initialises members by aggregate initialisation.
fn as_aggregate(view: &CaseView, class: &Symbol, body: Node) -> Option<Vec<Edit>> {
    let constructor = body.children().find(|member| {
        member.child_of_kind("field_initializer_list").is_some()
            && member.field("body").is_some_and(|body| body.children().len() == 0)
    })?;
    let lists = class.uses.iter().filter_map(|&at| Some(view.arguments_at(at)?.span()));
    let braces =
        lists.flat_map(|list| [replace(token(list.start), "{"), replace(token(list.end - 1), "}")]);
    Some(braces.chain([delete(constructor.span())]).collect())
}

/// Replaces a struct that only carries a kernel's arguments by one parameter per member.
fn as_parameters(
    view: &CaseView,
    symbol: &Symbol,
    class: Node,
    fields: &[&Symbol],
    proposals: &mut Proposals,
) {
    let flattened = || {
        let parameter = view.reference(*symbol.uses.first()?).parent()?;
        let position = parameter.parent()?.children().position(|other| other == parameter)?;
        let kernel = parameter.upwards().find(|around| around.kind() == "function_definition")?;
        let mut edits = vec![delete(class.with_prefix().span())];
        for (index, launch) in view.launches_of(view.names.declared_by(kernel)?.name) {
            let Arg::Struct(members) = launch.args.get(position)? else { return None };
            let mut changed = launch.clone();
            changed.args.splice(position..=position, members.clone());
            edits.push(Edit::Launch(index, Some(changed)));
        }
        let mut list = Vec::new();
        for field in fields {
            let &(name, member) =
                field.declarations.iter().find(|it| class.span().contains(&it.0))?;
            let first = member.field("declarator")?.span().start;
            let own = member.fields("declarator").find(|one| one.span().contains(&name))?;
            list.push([&view.tree.tokens[member.span().start..first], own.tokens()].concat());
        }
        let is_launched = edits.len() > 1;
        edits.push(Edit::Splice(parameter.span(), list.join(&words(",")[..])));
        edits.extend(view.names.declared_by(parameter)?.uses.iter().map(|&at| delete(at..at + 2)));
        is_launched.then_some(edits)
    };
    proposals.add(flattened().unwrap_or_default());
}

/// Moves the members of a class without data into the enclosing scope.
fn as_namespace(view: &CaseView, symbol: &Symbol, class: Node, body: Node) -> Vec<Edit> {
    let end = class.span().end + usize::from(view.tree.word(class.span().end) == ";");
    let mut edits = keep_only(class.with_prefix().span().start..end, inside(body)).to_vec();
    for &at in &symbol.uses {
        let name_end = view.template_arguments_at(at).map_or(at + 1, |list| list.span().end);
        let start = at - usize::from(view.tree.word_before(at) == "typename");
        edits.push(if view.tree.word(name_end) == "::" {
            delete(start..name_end + 1)
        } else {
            replace(at..name_end, "int")
        });
    }
    edits
}

/// Replaces a class with one data member by that member's type.
fn as_member(view: &CaseView, symbol: &Symbol, class: Node, field: &Symbol) -> Option<Vec<Edit>> {
    let &(name, member) = field.declarations.iter().find(|(at, _)| class.span().contains(at))?;
    let member_type = view.tree.tokens[member.span().start..name].to_vec();
    let is_array = view.tree.word(name + 1) == "[";
    let end = class.span().end + usize::from(view.tree.word(class.span().end) == ";");
    let mut edits = vec![delete(class.with_prefix().span().start..end)];
    for &at in &symbol.uses {
        let (place, user) = (view.reference(at), view.reference(at).parent()?);
        edits.push(
            match user
                .field("arguments")
                .or(user.field("value"))
                .filter(|_| user.is(Role::Expression))
            {
                Some(list) if list.children().len() == 1 => {
                    Edit::Splice(user.span(), view.tree.tokens[inside(list)].to_vec())
                }
                _ => Edit::Splice(place.span(), member_type.clone()),
            },
        );
    }
    for &at in field.uses.iter().filter(|at| !class.span().contains(at)) {
        let object = view.reference(at).field("argument")?;
        edits.push(match (view.tree.word_before(at), is_array) {
            ("->", false) => replace(at - 1..at + 1, "[0]"),
            // Indexing an array of these structs becomes a pointer to the flattened elements.
            (".", true) if object.kind() == "subscript_expression" => {
                delete(object.field("indices")?.span().start..at + 1)
            }
            (".", true) => Edit::Splice(
                object.span().start..at + 1,
                [&words("(&"), object.tokens(), &words(")")].concat(),
            ),
            _ => delete(at - 1..at + 1),
        });
    }
    Some(edits)
}
