//! `CaseView`, the parsed case that passes are given, and the queries and edits that they share.

use crate::shrink::case::{Case, Edit, LARGE, Launch};
use crate::shrink::source::{
    self, Class, NameKind, Names, Node, Role, Span, Symbol, Token, Tree, words,
};
use crate::toolchain::toolkit::Header;
use rustc_hash::FxHashSet;

pub struct CaseView<'a> {
    pub case: &'a Case,
    pub tree: &'a Tree<'a>,
    pub names: &'a Names<'a>,
    /// Every identifier in the launch file's kernel and variable names.
    launched: FxHashSet<String>,
    /// Prefix sums of the retained size per token. Empty unless the case is large.
    retained_sizes: Vec<f64>,
}

pub fn delete(span: Span) -> Edit {
    Edit::Splice(span, Vec::new())
}

pub fn replace(span: Span, text: &str) -> Edit {
    Edit::Splice(span, words(text))
}

pub fn token(index: usize) -> Span {
    index..index + 1
}

/// Replaces `outer` by `inner`. It uses two deletions, so that edits within `inner` can be combined
/// with it.
pub fn keep_only(outer: Span, inner: Span) -> [Edit; 2] {
    [delete(outer.start..inner.start.max(outer.start)), delete(inner.end.min(outer.end)..outer.end)]
}

/// The span of `node` without its first and last token, which are usually brackets.
pub fn inside(node: Node) -> Span {
    let span = node.span();
    (span.start + 1).min(span.end - 1)..span.end - 1
}

/// Removes a statement, leaving an empty one where the grammar needs it.
pub fn without_statement(statement: Node) -> Edit {
    if statement.is(Role::Item) { delete(statement.span()) } else { replace(statement.span(), ";") }
}

pub fn enclosing_statement(node: Node) -> Option<Node> {
    let is_body =
        |node: &Node| node.kind().ends_with("_statement") && node.kind() != "init_statement";
    node.upwards().find(|node| node.is(Role::Item) || is_body(node))
}

/// Puts parentheses around `tokens`, a copy of `expression`, if its precedence may require them.
pub fn parenthesized(expression: Node, tokens: Vec<Token>) -> Vec<Token> {
    const LOW_PRECEDENCE: [&str; 8] =
        ["binary", "conditional", "assignment", "comma", "cast", "pointer", "unary", "update"];
    let has_low_precedence = expression
        .kind()
        .strip_suffix("_expression")
        .is_some_and(|kind| LOW_PRECEDENCE.contains(&kind));
    if has_low_precedence { [words("("), tokens, words(")")].concat() } else { tokens }
}

/// Whether any expression can replace this one without parentheses.
pub fn needs_no_parentheses(expression: Node) -> bool {
    let parent = expression.parent_kind();
    !parent.ends_with("_expression")
        || parent == "parenthesized_expression"
        || (parent == "assignment_expression" && expression.field_name() == "right")
}

/// The parameter list of a function's declaration or definition, or of a lambda.
pub fn parameter_list(declaration: Node) -> Option<Node> {
    let next = |node: &Node<'_>| node.kind() == "reference_declarator";
    let mut node = declaration;
    while node.field("parameters").is_none() {
        node = if next(&node) { node.children().last() } else { node.field("declarator") }?;
    }
    node.field("parameters")
}

pub fn is_call_operator(definition: Node) -> bool {
    let name = definition.field("declarator").and_then(source::declared_name);
    name.is_some_and(|name| name.kind() == "operator_name" && name.has_word("("))
}

/// Splits a launch's kernel into the tokens of its name and those of each template argument.
pub fn kernel_parts(launch: &Launch) -> (Vec<Token>, Vec<Vec<Token>>) {
    let mut name = words(&launch.kernel);
    let list =
        name.split_off(name.iter().position(|token| token.text == "<").unwrap_or(name.len()));
    let mut depth = 0;
    let arguments = list.get(1..list.len().saturating_sub(1)).unwrap_or_default().split(|token| {
        depth += i32::from(matches!(&token.text[..], "<" | "(" | "{"))
            - i32::from(matches!(&token.text[..], ">" | ")" | "}"));
        depth == 0 && token.text == ","
    });
    (name, arguments.filter(|argument| !argument.is_empty()).map(<[Token]>::to_vec).collect())
}

impl<'a> CaseView<'a> {
    pub fn new(case: &'a Case, tree: &'a Tree<'a>, names: &'a Names<'a>) -> Self {
        let names_used = case.setup.symbols().into_iter().flat_map(|symbol| words(&symbol));
        let launched =
            names_used.filter(|token| token.class == Class::Name).map(|token| token.text.clone());
        let is_large = tree.tokens.len() > LARGE && !case.setup.launches.is_empty();
        let retained_sizes =
            if is_large { super::retained_size::prefix_sums(tree, names) } else { Vec::new() };
        Self { case, tree, names, launched: launched.collect(), retained_sizes }
    }

    pub fn is_launched(&self, name: &str) -> bool {
        self.launched.contains(name)
    }

    /// Whether the case is small enough for the candidates whose number grows quadratically.
    pub fn is_small(&self) -> bool {
        self.tree.tokens.len() <= 400
    }

    /// Whether the case is large enough to be sliced. Slicing deletes unused declarations, so the
    /// passes favour deleting uses.
    pub fn is_large(&self) -> bool {
        !self.retained_sizes.is_empty()
    }

    /// In a large case, estimates how many tokens elsewhere are needed only by the tokens in
    /// `span`.
    pub fn retained_size(&self, span: &Span) -> f64 {
        let total = |at: usize| self.retained_sizes.get(at).copied().unwrap_or(0.0);
        // Members are also counted in their class, so the sum can exceed the whole source.
        (total(span.end) - total(span.start)).min(self.tree.tokens.len() as f64)
    }

    pub fn includes(&self) -> impl Iterator<Item = (Span, Header)> {
        self.tree.masked.iter().filter_map(|span| {
            let line = source::spell(&self.tree.tokens[span.clone()]);
            Some((span.clone(), Header::included_by(&line)?))
        })
    }

    pub fn launches_of(&self, kernel: &str) -> Vec<(usize, &'a Launch)> {
        let launches =
            self.case.setup.launches.iter().enumerate().filter(|_| self.is_launched(kernel));
        launches
            .filter(|(_, launch)| {
                kernel_parts(launch).0.last().is_some_and(|last| last.text == kernel)
            })
            .collect()
    }

    /// Removes one entry of a list with its comma.
    pub fn without_entry(&self, entry: Span) -> Edit {
        match (self.tree.word_before(entry.start), self.tree.word(entry.end)) {
            (_, ",") => delete(entry.start..entry.end + 1),
            (",", _) => delete(entry.start - 1..entry.end),
            _ => delete(entry),
        }
    }

    /// The node of the full name at `token`, with its qualifiers, template arguments and object.
    pub fn reference(&self, token: usize) -> Node<'a> {
        let is_part = |node: &Node| {
            matches!(node.field_name(), "name" | "field")
                && !node.parent_kind().ends_with("_specifier")
                || node.parent_kind() == "dependent_name"
        };
        self.tree.owner(token).upwards().find(|node| !is_part(node)).unwrap_or(self.tree.root())
    }

    /// The call whose function is named at `token`.
    pub fn call_at(&self, token: usize) -> Option<Node<'a>> {
        let function = self.reference(token);
        function
            .parent()
            .filter(|call| call.kind() == "call_expression" && function.field_name() == "function")
    }

    /// Each `operator()` with its possible calls. Types are not known, so any call of an object may
    /// be one.
    pub fn call_operators(&self) -> impl Iterator<Item = (Node<'a>, Vec<Node<'a>>)> {
        let is_object = |callee: Node| match callee.kind() {
            "identifier" => (self.names.at(callee.span().start)).is_some_and(|it| {
                matches!(it.sort, NameKind::Variable | NameKind::Parameter | NameKind::Field)
            }),
            kind => matches!(kind, "compound_literal_expression" | "call_expression"),
        };
        let calls = self.tree.of_kind("call_expression");
        let calls: Vec<_> =
            calls.filter(|call| call.field("function").is_some_and(is_object)).collect();
        let count = |list: Option<Node>| list.map(|list| list.children().len());
        let definitions =
            self.tree.of_kind("function_definition").filter(|it| is_call_operator(*it));
        definitions.map(move |definition| {
            let fits =
                |call: &Node| count(call.field("arguments")) == count(parameter_list(definition));
            (definition, calls.iter().copied().filter(fits).collect())
        })
    }

    /// The argument list of the call or construction whose function or class is named at `token`.
    pub fn arguments_at(&self, token: usize) -> Option<Node<'a>> {
        let reference = self.reference(token);
        let user =
            reference.parent().filter(|_| matches!(reference.field_name(), "function" | "type"))?;
        let holder = user.field("declarator").unwrap_or(user);
        holder.children().find(|child| matches!(child.kind(), "argument_list" | "initializer_list"))
    }

    pub fn template_arguments_at(&self, token: usize) -> Option<Node<'a>> {
        self.tree.owner(token).parent()?.field("arguments").filter(|list| {
            list.kind() == "template_argument_list" && list.span().start == token + 1
        })
    }

    /// Whether anything may store to the variable, as far as its uses show.
    pub fn is_changed(&self, symbol: &Symbol) -> bool {
        symbol.uses.iter().any(|&at| {
            let name = self.tree.owner(at);
            name.parent_kind() == "update_expression"
                || (name.parent_kind() == "assignment_expression" && name.field_name() == "left")
        })
    }

    /// Copies the tokens of `span`, substituting each one for which `replace` returns tokens.
    pub fn substituted(
        &self,
        span: Span,
        replace: impl Fn(usize) -> Option<Vec<Token>>,
    ) -> Vec<Token> {
        span.flat_map(|at| replace(at).unwrap_or_else(|| vec![self.tree.tokens[at].clone()]))
            .collect()
    }

    /// Replaces every use of `symbol` by `value`.
    pub fn replace_uses(&self, symbol: &Symbol, value: Node) -> Vec<Edit> {
        let replace = |&at: &usize| {
            let (place, tokens) = (self.reference(at), value.tokens().to_vec());
            Edit::Splice(
                place.span(),
                if needs_no_parentheses(place) { tokens } else { parenthesized(value, tokens) },
            )
        };
        symbol.uses.iter().map(replace).collect()
    }

    /// Applies `change` to the kernel and variable names in the launch file, and returns the edits.
    pub fn rename_in_setup(&self, change: impl Fn(Vec<Token>) -> Vec<Token>) -> Vec<Edit> {
        let changed = |text: &str| {
            Some(change(words(text))).filter(|new| !source::same_text(new, &words(text)))
        };
        let mut edits = Vec::new();
        for (index, launch) in self.case.setup.launches.iter().enumerate() {
            let kernel = changed(&launch.kernel).map(|tokens| source::spell(&tokens));
            edits.extend(
                kernel.map(|kernel| Edit::Launch(index, Some(Launch { kernel, ..launch.clone() }))),
            );
        }
        for (name, variable) in
            self.case.setup.buffers.iter().filter(|(_, buffer)| buffer.is_variable)
        {
            if let Some(tokens) = changed(name) {
                edits.push(Edit::Buffer(name.clone(), None));
                edits.push(Edit::Buffer(source::spell(&tokens), Some(variable.clone())));
            }
        }
        edits
    }
}
