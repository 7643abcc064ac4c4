//! Inlines functions, methods and lambdas.

use super::view::{
    delete, enclosing_statement, inside, is_call_operator, needs_no_parentheses, parameter_list,
    parenthesized, replace,
};
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{NameKind, Node, Role, Span, Symbol, Token, words};
use rustc_hash::FxHashMap;

/// Inlining more calls than this never makes a case smaller.
const MAX_CALLS: usize = 12;

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for symbol in
        view.names.symbols.iter().filter(|symbol| (1..=MAX_CALLS).contains(&symbol.uses.len()))
    {
        let calls: Vec<_> = symbol.uses.iter().filter_map(|&at| view.call_at(at)).collect();
        for &(_, declaration) in symbol.declarations.iter().take(4) {
            let lambda =
                declaration.field("declarator").and_then(|declarator| declarator.field("value"));
            let definition =
                lambda.filter(|value| value.kind() == "lambda_expression").unwrap_or(declaration);
            if matches!(definition.kind(), "function_definition" | "lambda_expression")
                && symbol.sort != NameKind::Class
            {
                let removals =
                    symbol.declarations.iter().map(|(_, node)| delete(node.with_prefix().span()));
                inline(view, definition, &calls, removals.collect(), proposals);
            }
        }
        if symbol.sort == NameKind::Function && calls.len() == symbol.uses.len() {
            without_calls(symbol, &calls, proposals);
        }
    }
    for (definition, calls) in view.call_operators() {
        for calls in calls.chunks(1).take(MAX_CALLS).chain([&calls[..]]) {
            inline(
                view,
                definition,
                calls,
                vec![delete(definition.with_prefix().span())],
                proposals,
            );
        }
    }
    for lambda in view.tree.of_kind("lambda_expression") {
        let mut around =
            lambda.upwards().skip_while(|node| node.parent_kind() == "parenthesized_expression");
        let call = around
            .next()
            .filter(|function| function.field_name() == "function")
            .and_then(Node::parent);
        inline(view, lambda, call.as_slice(), Vec::new(), proposals);
    }
}

/// Proposes to delete a function, replacing every call by a constant or by one of its arguments.
fn without_calls(function: &Symbol, calls: &[Node], proposals: &mut Proposals) {
    let removals =
        || function.declarations.iter().map(|(_, node)| delete(node.with_prefix().span()));
    proposals
        .add_weighted(0.4, calls.iter().map(|call| replace(call.span(), "0")).chain(removals()));
    for index in 0..2 {
        let argument = |call: &Node| {
            Some(super::view::keep_only(
                call.span(),
                call.field("arguments")?.children().nth(index)?.span(),
            ))
        };
        let edits: Option<Vec<_>> = calls.iter().map(argument).collect();
        edits.into_iter().for_each(|edits| {
            proposals.add_weighted(0.3, edits.into_iter().flatten().chain(removals()))
        });
    }
}

fn inline(
    view: &CaseView,
    definition: Node,
    calls: &[Node],
    removals: Vec<Edit>,
    proposals: &mut Proposals,
) {
    if calls.is_empty()
        || calls
            .iter()
            .any(|call| definition.span().contains(&call.span().start) && !removals.is_empty())
    {
        return;
    }
    // The fault may depend on a parameter's qualifier or conversion, so also try keeping parameters
    // as variables.
    for (weight, keeps_parameters) in [(1.0, false), (0.3, true)] {
        let one = |call: &Node| Inlining { view, definition, call: *call, keeps_parameters }.edit();
        if let Some(edits) = calls.iter().map(one).collect::<Option<Vec<_>>>() {
            // If calls are nested, only the outer ones are inlined now, so the definition must
            // stay.
            let has_nested_calls = (0..edits.len())
                .any(|at| edits[..at].iter().any(|other| other.conflicts_with(&edits[at])));
            proposals.add_weighted(
                weight,
                if has_nested_calls { edits } else { [edits, removals.clone()].concat() },
            );
        }
    }
}

struct Inlining<'a> {
    view: &'a CaseView<'a>,
    definition: Node<'a>,
    call: Node<'a>,
    keeps_parameters: bool,
}

/// Maps the declaring token of each of the callee's names to the argument, if any, and the tokens
/// that replace the name.
type Bindings<'a> = FxHashMap<usize, (Option<Node<'a>>, Vec<Token>)>;

impl<'a> Inlining<'a> {
    fn edit(&self) -> Option<Edit> {
        let (body, call) = (self.definition.field("body")?, self.call);
        let mut returns = body.descendants().filter(|node| node.kind() == "return_statement");
        let last = body.children().last().filter(|last| last.kind() == "return_statement");
        let result = last.and_then(|last| last.children().next());
        let statement = enclosing_statement(call)?;
        let is_alone = call.parent_kind() == "expression_statement";
        let is_tail =
            statement.parent().is_some_and(|body| body.children().last() == Some(statement));
        if returns.any(|early| Some(early) != last && !self.is_in_lambda(early))
            && !(is_alone && is_tail)
        {
            return None;
        }
        let (bindings, mut before) = self.bind()?;
        before.extend(self.copy(
            inside(body).start..last.map_or(inside(body).end, |last| last.span().start),
            &bindings,
        ));
        let value = result.map(|result| {
            let tokens = self.copy(result.span(), &bindings);
            if needs_no_parentheses(call) { tokens } else { parenthesized(result, tokens) }
        });
        let tokens = self.view.tree.tokens;
        let rest = match value {
            Some(value) if before.is_empty() => return Some(Edit::Splice(call.span(), value)),
            Some(value) => [
                &tokens[statement.span().start..call.span().start],
                &value,
                &tokens[call.span().end..statement.span().end],
            ]
            .concat(),
            None => is_alone.then(Vec::new)?,
        };
        let all = [before, rest].concat();
        Some(Edit::Splice(
            statement.span(),
            if statement.is(Role::Item) { all } else { [words("{"), all, words("}")].concat() },
        ))
    }

    fn is_in_lambda(&self, node: Node) -> bool {
        node.upwards()
            .take_while(|around| *around != self.definition)
            .any(|around| around.kind() == "lambda_expression")
    }

    /// Returns the bindings, and declarations for the parameters that remain as variables.
    fn bind(&self) -> Option<(Bindings<'a>, Vec<Token>)> {
        let (view, mut bindings, mut declarations) = (self.view, Bindings::default(), Vec::new());
        self.bind_template(&mut bindings);
        let caller = self
            .call
            .upwards()
            .find(|around| around.kind() == "function_definition")
            .unwrap_or(self.call);
        let is_taken = |name: &str| {
            caller
                .span()
                .any(|at| view.tree.word(at) == name && !self.definition.span().contains(&at))
        };
        for at in self.definition.span() {
            if let Some(local) =
                view.names.at(at).filter(|s| s.is_local && s.is_declared_at(at) && is_taken(s.name))
            {
                let name = (2..)
                    .map(|number| format!("{}{number}", local.name))
                    .find(|name| !is_taken(name))?;
                bindings.insert(at, (None, words(&name)));
            }
        }
        let mut arguments = self.call.field("arguments")?.children();
        for parameter in parameter_list(self.definition).into_iter().flat_map(Node::children) {
            let argument = arguments.next().or(parameter.field("default_value"));
            let Some(symbol) =
                view.names.declared_by(parameter).filter(|symbol| !symbol.uses.is_empty())
            else {
                continue;
            };
            let (argument, name) = (argument?, symbol.declarations[0].0);
            let is_plain = !view.is_changed(symbol)
                || parameter.has_word("&")
                || argument.kind() == "identifier";
            let is_short =
                (argument.span().len() - 1) * (symbol.uses.len() - 1) <= parameter.span().len() + 2;
            let is_special = parameter.has_word("__restrict__")
                || parameter.has_word("volatile")
                || argument.span().len() > 1;
            if is_plain && is_short && !(self.keeps_parameters && is_special) {
                bindings.insert(name, (Some(argument), argument.tokens().to_vec()));
            } else {
                let typed = self.copy(parameter.span().start..name + 1, &bindings);
                declarations
                    .extend([&typed[..], &words("="), argument.tokens(), &words(";")].concat());
            }
        }
        Some((bindings, declarations))
    }

    fn bind_template(&self, bindings: &mut Bindings<'a>) {
        let parameters = self.definition.parent().and_then(|template| template.field("parameters"));
        let function = self.call.field("function").into_iter().flat_map(Node::descendants);
        let given = function.filter(|node| node.kind() == "template_argument_list").last();
        for (index, parameter) in parameters.into_iter().flat_map(Node::children).enumerate() {
            let Some(symbol) = self.view.names.declared_by(parameter) else { continue };
            let argument = given.and_then(|list| list.children().nth(index));
            // A deduced type is mostly used for a variable with an initialiser, where `auto` works.
            bindings.insert(
                symbol.declarations[0].0,
                (None, argument.map_or(words("auto"), |node| node.tokens().to_vec())),
            );
        }
    }

    /// Copies the callee's tokens in `span`, substituting the bindings and the object of the call.
    fn copy(&self, span: Span, bindings: &Bindings) -> Vec<Token> {
        let view = self.view;
        let function = self.call.field("function");
        let object = function.and_then(|function| {
            Some(if is_call_operator(self.definition) {
                [function.tokens(), &words(".")].concat()
            } else {
                view.tree.tokens[function.span().start..function.field("field")?.span().start]
                    .to_vec()
            })
        });
        view.substituted(span, |at| {
            let object = || object.as_deref();
            if view.tree.word(at) == "this" {
                let (last, name) = object()?.split_last()?;
                return Some(if last.text == "." {
                    [&words("(&"), name, &words(")")].concat()
                } else {
                    name.to_vec()
                });
            }
            let symbol = view.names.at(at)?;
            let is_member = symbol.declarations[0]
                .1
                .upwards()
                .take(3)
                .any(|node| node.kind() == "field_declaration_list");
            if !symbol.is_local
                && is_member
                && !matches!(view.tree.word_before(at), "." | "->" | "::")
            {
                return Some([object()?, &view.tree.tokens[at..=at]].concat());
            }
            let (value, tokens) = bindings.get(&symbol.declarations[0].0)?.clone();
            Some(match value {
                Some(value) if !needs_no_parentheses(view.tree.owner(at)) => {
                    parenthesized(value, tokens)
                }
                _ => tokens,
            })
        })
    }
}
