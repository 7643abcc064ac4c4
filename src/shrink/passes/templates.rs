//! Replaces a template parameter by a fixed argument.

use super::lists::without_entries;
use super::view::{delete, kernel_parts, token};
use super::{CaseView, Proposals};
use crate::shrink::case::{Edit, Launch};
use crate::shrink::source::{NameKind, Node, Symbol, Token, same_text, spell, words};

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for symbol in view.names.symbols.iter().filter(|symbol| !symbol.is_local) {
        let lists =
            symbol.declarations.iter().filter_map(|(_, node)| node.parent()?.field("parameters"));
        let lists: Vec<_> = lists.filter(|list| list.kind() == "template_parameter_list").collect();
        let Some(count) = lists.first().map(|list| list.children().len()) else { continue };
        let template = Template { view, symbol, lists };
        let guesses: Vec<_> = (0..count).map(|index| template.guesses(index)).collect();
        let all = guesses
            .iter()
            .enumerate()
            .filter_map(|(index, guesses)| Some((index, &guesses.first()?.1[..])));
        proposals.add(template.fixed(&all.collect::<Vec<_>>()));
        for (index, guesses) in guesses.iter().enumerate() {
            for (weight, value) in guesses {
                proposals.add_weighted(*weight, template.fixed(&[(index, value)]));
            }
        }
    }
    // Handle templates that have no symbol, such as operators.
    for list in
        view.tree.of_kind("template_parameter_list").filter(|list| list.children().len() == 1)
    {
        let uses =
            list.children().filter_map(|node| view.names.declared_by(node)).flat_map(|s| &s.uses);
        let replaced: Vec<_> = uses.map(|&at| super::view::replace(token(at), "int")).collect();
        proposals.add_weighted(
            0.1,
            replaced
                .into_iter()
                .chain([delete(list.span().start.saturating_sub(1)..list.span().end)]),
        );
    }
}

struct Template<'a> {
    view: &'a CaseView<'a>,
    symbol: &'a Symbol<'a>,
    /// The parameter list of each declaration, the primary one first.
    lists: Vec<Node<'a>>,
}

impl Template<'_> {
    /// Possible arguments for parameter `index` with their weights, likeliest first. Deduced types
    /// can only be guessed.
    fn guesses(&self, index: usize) -> Vec<(f64, Vec<Token>)> {
        let view = self.view;
        let Some(parameter) = self.lists[0].children().nth(index) else { return Vec::new() };
        if view.names.declared_by(parameter).is_none_or(|symbol| symbol.uses.is_empty()) {
            return vec![(1.0, Vec::new())];
        }
        let launched = view.launches_of(self.symbol.name).into_iter();
        let mut given: Vec<_> = launched
            .filter_map(|(_, launch)| kernel_parts(launch).1.into_iter().nth(index))
            .collect();
        let written = self
            .symbol
            .uses
            .iter()
            .filter_map(|&at| view.template_arguments_at(at)?.children().nth(index));
        let is_global = |node: &Node| {
            !node.span().any(|at| view.names.at(at).is_some_and(|symbol| symbol.is_local))
        };
        let default = parameter.field("default_type").or(parameter.field("default_value"));
        given.extend(written.chain(default).filter(is_global).map(|node| node.tokens().to_vec()));
        let mut guesses: Vec<(f64, Vec<Token>)> =
            given.into_iter().map(|value| (1.0, value)).collect();
        if parameter.kind().contains("type_parameter") {
            let launches = view.case.setup.launches.iter();
            guesses.extend(
                launches.flat_map(|launch| kernel_parts(launch).1).map(|value| (0.2, value)),
            );
            guesses.extend(["int", "float", "unsigned"].map(|name| (0.1, words(name))));
            let before = |class: &&Symbol| {
                class.sort == NameKind::Class && class.declarations[0].0 < parameter.span().start
            };
            let classes =
                view.names.symbols.iter().rev().filter(before).filter(|_| view.is_small());
            guesses.extend(classes.take(3).map(|class| (0.05, words(class.name))));
        } else {
            guesses.extend(["1", "0"].map(|value| (0.1, words(value))));
        }
        let mut distinct: Vec<(f64, Vec<Token>)> = Vec::new();
        for guess in guesses {
            if distinct.len() < 6 && !distinct.iter().any(|(_, value)| same_text(value, &guess.1)) {
                distinct.push(guess);
            }
        }
        distinct
    }

    /// The edits that replace each given parameter, by index, with its value.
    fn fixed(&self, values: &[(usize, &[Token])]) -> Vec<Edit> {
        let view = self.view;
        let indices: Vec<_> = values.iter().map(|(index, _)| *index).collect();
        let is_emptied = |count: usize| (0..count).all(|index| indices.contains(&index));
        let removes_template = is_emptied(self.lists[0].children().len());
        let mut edits = Vec::new();
        for list in &self.lists {
            if removes_template {
                edits.push(delete(list.span().start.saturating_sub(1)..list.span().end));
            } else {
                edits.extend(without_entries(*list, &indices));
            }
            for (index, value) in values {
                let symbol =
                    list.children().nth(*index).and_then(|node| view.names.declared_by(node));
                let uses = symbol.into_iter().flat_map(|symbol| &symbol.uses);
                edits.extend(uses.map(|&at| Edit::Splice(token(at), value.to_vec())));
            }
        }
        let mentions =
            self.symbol.uses.iter().chain(self.symbol.declarations.iter().map(|(at, _)| at));
        for &at in mentions {
            if let Some(list) = view.template_arguments_at(at) {
                edits.extend(if removes_template {
                    vec![delete(list.span())]
                } else {
                    without_entries(list, &indices)
                });
                edits.extend(
                    (removes_template && view.tree.word_before(at) == "template")
                        .then(|| delete(token(at - 1))),
                );
            }
        }
        for (index, launch) in view.launches_of(self.symbol.name) {
            let (name, arguments) = kernel_parts(launch);
            let left = arguments.iter().enumerate().filter(|(index, _)| !indices.contains(index));
            let left = left.map(|(_, argument)| spell(argument)).collect::<Vec<_>>().join(", ");
            let kernel =
                if removes_template { spell(&name) } else { format!("{}<{left}>", spell(&name)) };
            edits.push(Edit::Launch(index, Some(Launch { kernel, ..launch.clone() })));
        }
        edits
    }
}
