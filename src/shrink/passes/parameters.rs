//! Deletes a parameter with its arguments, or replaces it by the value that is always passed.

use super::view::{delete, keep_only, parameter_list, replace, token};
use super::{CaseView, Proposals};
use crate::shrink::case::{Arg, Edit, Scalar};
use crate::shrink::source::{NameKind, Node, same_text, words};

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    // Classes are included for their constructors.
    for function in
        view.names.symbols.iter().filter(|s| matches!(s.sort, NameKind::Function | NameKind::Class))
    {
        let lists: Vec<_> =
            function.declarations.iter().filter_map(|(_, node)| parameter_list(*node)).collect();
        let mut counts: Vec<_> = lists.iter().map(|list| list.children().len()).collect();
        counts.sort_unstable();
        counts.dedup();
        for count in counts {
            let overloads: Vec<_> =
                lists.iter().copied().filter(|list| list.children().len() == count).collect();
            let calls = function.uses.iter().filter_map(|&at| view.arguments_at(at));
            let calls: Vec<_> = calls
                .filter(|call| lists.len() == overloads.len() || call.children().len() == count)
                .collect();
            Signature { view, name: function.name, overloads, calls }.propose_all(proposals);
        }
    }
    for (definition, calls) in view.call_operators() {
        let overloads = parameter_list(definition).into_iter().collect();
        let calls = calls.iter().filter_map(|call| call.field("arguments")).collect();
        Signature { view, name: "operator", overloads, calls }.propose_all(proposals);
    }
}

/// The overloads of a function that have the same number of parameters, and the argument lists of
/// their calls.
struct Signature<'a> {
    view: &'a CaseView<'a>,
    name: &'a str,
    overloads: Vec<Node<'a>>,
    calls: Vec<Node<'a>>,
}

impl<'a> Signature<'a> {
    fn propose_all(&self, proposals: &mut Proposals) {
        let indices = 0..self.overloads.first().map_or(0, |list| list.children().len());
        let unused: Vec<_> = indices.clone().filter(|&index| self.uses(index).is_empty()).collect();
        proposals.add(self.without(&unused));
        for index in indices {
            self.propose(index, proposals);
            proposals.add(self.without_table(index).unwrap_or_default());
            self.without_struct(index, proposals);
        }
    }

    /// Replaces a kernel's struct parameter by one of the pointers in the struct.
    fn without_struct(&self, index: usize, proposals: &mut Proposals) -> Option<()> {
        let view = self.view;
        let &[(number, launch)] = &view.launches_of(self.name)[..] else { return None };
        let mut whole = launch.args.get(index).filter(|it| matches!(it, Arg::Struct(_)))?.clone();
        let parameter = self.overloads.last()?.children().nth(index)?;
        let name = view.names.declared_by(parameter)?.name;
        let is_access = |it: &Node| {
            matches!(it.kind(), "field_expression" | "call_expression" | "subscript_expression")
        };
        let access = |at: usize| {
            let chain = view.tree.owner(at).upwards().skip(1);
            Some(chain.take_while(|it| is_access(it) && it.span().start == at).last()?.span())
        };
        let accesses: Vec<_> = self.uses(index).into_iter().map(access).collect::<Option<_>>()?;
        for leaf in whole.leaves_mut() {
            let Arg::Pointer(to) = &*leaf else { continue };
            let element = view.case.setup.buffers.get(&to.buffer)?.element;
            let kind = if element == Scalar::F32 { "float" } else { "int" };
            let mut launch = launch.clone();
            launch.args[index] = leaf.clone();
            for (weight, access) in
                [(1.0, format!("{name}[0]")), (0.5, format!("{name}[threadIdx.x]"))]
            {
                let uses = accesses.iter().map(|span| replace(span.clone(), &access));
                let head = [
                    replace(parameter.span(), &format!("{kind}* {name}")),
                    Edit::Launch(number, Some(launch.clone())),
                ];
                proposals.add_weighted(weight, uses.chain(head));
            }
        }
        Some(())
    }

    /// Replaces a kernel's table of pointers by the one pointer that it uses.
    fn without_table(&self, index: usize) -> Option<Vec<Edit>> {
        let view = self.view;
        let &[(number, launch)] = &view.launches_of(self.name)[..] else { return None };
        let Arg::Pointer(table) = launch.args.get(index)? else { return None };
        let parameter = self.overloads.last()?.children().nth(index)?;
        let star = parameter.span().rfind(|&at| view.tree.word(at) == "*")?;
        let (mut edits, mut entry) = (vec![delete(token(star))], 0);
        for at in self.uses(index) {
            let access = view.tree.owner(at).parent()?;
            if !matches!(access.kind(), "pointer_expression" | "subscript_expression") {
                return None;
            }
            entry = view.tree.word(at + 2).parse::<u32>().unwrap_or(entry);
            edits.extend(keep_only(access.span(), token(at)));
        }
        let links = &view.case.setup.buffers.get(&table.buffer)?.links;
        let (_, to) =
            links.iter().find(|link| link.0 as u64 == table.offset + 8 * u64::from(entry))?;
        let mut launch = launch.clone();
        launch.args[index] = Arg::Pointer(to.clone());
        edits.push(Edit::Launch(number, Some(launch)));
        Some(edits)
    }

    fn uses(&self, index: usize) -> Vec<usize> {
        let parameters = self.overloads.iter().filter_map(|list| list.children().nth(index));
        parameters
            .filter_map(|node| self.view.names.declared_by(node))
            .flat_map(|s| s.uses.clone())
            .collect()
    }

    fn without(&self, indices: &[usize]) -> Vec<Edit> {
        let mut edits = Vec::new();
        for list in self.overloads.iter().chain(&self.calls) {
            edits.extend(super::lists::without_entries(*list, indices));
        }
        for (launch, spec) in self.view.launches_of(self.name) {
            let present = indices.iter().filter(|&&index| index < spec.args.len());
            edits.extend(present.map(|&index| Edit::DropArgument { launch, index }));
        }
        edits
    }

    fn propose(&self, index: usize, proposals: &mut Proposals) {
        let (view, uses) = (self.view, self.uses(index));
        let dropped = || self.without(&[index]).into_iter();
        let with_text = |text: &str| {
            dropped().chain(uses.iter().map(|&at| replace(token(at), text)).collect::<Vec<_>>())
        };
        if uses.is_empty() {
            proposals.add(dropped());
            let named = self
                .overloads
                .iter()
                .filter_map(|list| view.names.declared_by(list.children().nth(index)?));
            proposals.add_weighted(
                0.02,
                named.map(|symbol| replace(token(symbol.declarations[0].0), "")),
            );
            return;
        }
        let Some(parameter) = self.overloads.last().and_then(|list| list.children().nth(index))
        else {
            return;
        };
        let given: Vec<_> =
            self.calls.iter().filter_map(|call| call.children().nth(index)).collect();
        let launches = view.launches_of(self.name);
        if let Some(Arg::Value(scalar, bits)) =
            launches.first().and_then(|(_, launch)| launch.args.get(index))
        {
            proposals.add(with_text(&scalar.show(*bits)));
        } else if let Some(&value) = given.first()
            && given.iter().all(|other| same_text(other.tokens(), value.tokens()))
            && !value.span().any(|at| view.names.at(at).is_some_and(|symbol| symbol.is_local))
            && let Some(symbol) = view.names.declared_by(parameter)
        {
            proposals.add(dropped().chain(view.replace_uses(symbol, value)));
        } else if !parameter.has_word("*") {
            proposals.add_weighted(0.2, with_text("0"));
        }
        if view.is_small() {
            self.merge_with_another(index, parameter, &with_text, proposals);
            let body = parameter.upwards().find_map(|around| around.field("body"));
            if let Some(start) = body.map(|body| body.span().start).filter(|_| launches.is_empty())
            {
                let local = [&words("{"), parameter.tokens(), &words(";")].concat();
                proposals.add_weighted(0.05, dropped().chain([Edit::Splice(token(start), local)]));
            }
        }
    }

    /// Replaces a parameter by another one, since one buffer or value often serves for both.
    fn merge_with_another<I: Iterator<Item = Edit>>(
        &self,
        index: usize,
        parameter: Node,
        with_text: &impl Fn(&str) -> I,
        proposals: &mut Proposals,
    ) {
        let others = parameter.parent().into_iter().flat_map(Node::children).enumerate();
        for (_, other) in others
            .filter(|(at, other)| *at != index && other.has_word("*") == parameter.has_word("*"))
        {
            if let Some(symbol) = self.view.names.declared_by(other) {
                proposals.add_weighted(0.1, with_text(symbol.name));
            }
        }
    }
}
