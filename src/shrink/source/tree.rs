//! The syntax tree, copied out of tree-sitter, with spans counted in tokens.

use super::{Class, Directive, Span, Token};
use rustc_hash::FxHashSet;
use std::cell::RefCell;
use std::sync::LazyLock;
use tree_sitter::{Language, Parser, Query, QueryCursor, StreamingIterator};

static LANGUAGE: LazyLock<Language> = LazyLock::new(|| tree_sitter_cuda::LANGUAGE.into());
static ROLES: LazyLock<Query> = LazyLock::new(|| {
    Query::new(&LANGUAGE, include_str!("../../../grammars/roles.scm"))
        .expect("the tests compile it")
});
static MASKED: LazyLock<Vec<&str>> = LazyLock::new(|| {
    include_str!("../../../grammars/masked.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect()
});

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        parser.set_language(&LANGUAGE).expect("the grammar and tree-sitter are built together");
        parser
    });
}

/// The captures of `grammars/roles.scm`.
#[derive(Clone, Copy)]
pub enum Role {
    Item,
    Expression,
    Loop,
    Class,
    Scope,
}

const ROLE_NAMES: [&str; 5] = ["item", "expression", "loop", "class", "scope"];

struct NodeData {
    kind: &'static str,
    field: Option<&'static str>,
    span: Span,
    parent: Option<usize>,
    children: Vec<usize>,
    roles: u8,
}

/// A syntax tree. It holds only tree-sitter's named nodes, parents before their children.
pub struct Tree<'a> {
    pub tokens: &'a [Token],
    node_data: Vec<NodeData>,
    /// For each token, the smallest node that holds it.
    owners: Vec<usize>,
    /// The qualifiers, attributes and directives that were hidden from the parser, one span each.
    pub masked: Vec<Span>,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree<'a>,
    index: usize,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

/// The index of the bracket that closes the one at `open`.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&index| {
        match &tokens[index].text[..] {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        depth <= 0
    })
}

fn masked_spans(tokens: &[Token]) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for (start, token) in tokens.iter().enumerate() {
        let next = tokens.get(start + 1).map_or("", |next| &next.text[..]);
        let is_masked = |word: &&str| *word == token.text;
        let end = if spans.last().is_some_and(|span| span.contains(&start)) {
            None
        } else if token.directive == Directive::Opens && matches!(next, "pragma" | "include") {
            let rest =
                tokens[start + 1..].iter().take_while(|t| t.directive == Directive::Continues);
            Some(start + rest.count())
        } else if token.directive != Directive::Outside {
            None
        } else if token.text == "[" && next == "[" {
            closing(tokens, start)
        } else if next == "("
            && MASKED.iter().filter_map(|w| w.strip_suffix("()")).any(|w| is_masked(&w))
        {
            closing(tokens, start + 1)
        } else {
            MASKED.iter().any(is_masked).then_some(start)
        };
        spans.extend(end.map(|end| start..end + 1));
    }
    spans
}

/// The text that the parser is given for each token.
fn parser_words<'a>(tokens: &'a [Token], masked: &[Span]) -> Vec<&'a str> {
    let mut words: Vec<_> = tokens.iter().map(|token| &token.text[..]).collect();
    masked.iter().for_each(|span| words[span.clone()].fill(" "));
    // The parser does not resolve names, and would take `i < A<1>::n` for a template called `i`. So
    // `<` after an assigned variable is shown as `<=`.
    let is_stored_to = |&at: &usize| {
        let mut statement =
            words[..at].iter().rev().take_while(|word| !matches!(**word, ";" | "{" | "}"));
        words[at + 1] == "="
            && !matches!(words[at - 1], "using" | "concept")
            && !statement.any(|word| *word == "template")
    };
    let variables: FxHashSet<_> =
        (1..words.len().saturating_sub(1)).filter(is_stored_to).map(|at| words[at]).collect();
    for at in 1..words.len() {
        let before = &tokens[at - 1];
        if words[at] == "<" && before.class == Class::Name && variables.contains(&before.text[..]) {
            words[at] = "<=";
        }
    }
    words
}

/// The text that the parser sees, and where each token starts in it.
fn parser_text(tokens: &[Token], words: &[&str]) -> (String, Vec<usize>) {
    let (mut text, mut starts) = (String::new(), Vec::with_capacity(tokens.len()));
    for (index, token) in tokens.iter().enumerate() {
        text.push_str(match tokens[..index].last() {
            Some(previous) if super::breaks_line(previous, token) => "\n",
            Some(previous) if token.continues(previous) => "",
            // To the grammar, the `()` of `operator()` is one token.
            Some(previous)
                if matches!((&previous.text[..], words[index]), ("(", ")") | ("[", "]")) =>
            {
                ""
            }
            _ if token.directive == Directive::Continues && token.lead.is_empty() => "",
            _ => " ",
        });
        starts.push(text.len());
        text.push_str(words[index]);
    }
    (text + "\n", starts)
}

fn parse(text: &str) -> tree_sitter::Tree {
    PARSER.with_borrow_mut(|parser| parser.parse(text, None)).expect("parsing is never cancelled")
}

/// The depth of the syntax tree of `text`.
pub fn depth(text: &str) -> usize {
    let parsed = parse(text);
    let (mut cursor, mut depth, mut deepest) = (parsed.walk(), 0, 0);
    loop {
        if cursor.goto_first_child() {
            depth += 1;
            deepest = deepest.max(depth);
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return deepest;
            }
            depth -= 1;
        }
    }
}

/// Whether the parser can read all of these tokens. Cheaper than building a `Tree`.
pub fn parses_cleanly(tokens: &[Token]) -> bool {
    !parse(&parser_text(tokens, &parser_words(tokens, &masked_spans(tokens))).0)
        .root_node()
        .has_error()
}

impl<'a> Tree<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        let mut words = parser_words(tokens, &masked_spans(tokens));
        let first = Tree::of_words(tokens, &words);
        // Within a function, `T name(a, b);` declares an object, but the parser takes it for a
        // prototype. So it is parsed again with braces.
        let is_object = |declarator: &Node| {
            declarator.parent_kind() == "declaration"
                && declarator.upwards().nth(2).is_some_and(|n| n.kind() == "compound_statement")
        };
        let objects = first.of_kind("function_declarator").filter(is_object);
        let lists = objects.filter_map(|declarator| declarator.field("parameters"));
        let lists: Vec<_> = lists.map(Node::span).filter(|list| list.len() > 2).collect();
        for list in &lists {
            (words[list.start], words[list.end - 1]) = ("{", "}");
        }
        if lists.is_empty() { first } else { Self::of_words(tokens, &words) }
    }

    fn of_words(tokens: &'a [Token], words: &[&str]) -> Self {
        let masked = masked_spans(tokens);
        let (text, starts) = parser_text(tokens, words);
        let parsed = parse(&text);
        let mut roles = rustc_hash::FxHashMap::<usize, u8>::default();
        let mut query = QueryCursor::new();
        let mut found = query.matches(&ROLES, parsed.root_node(), text.as_bytes());
        while let Some(found) = found.next() {
            for capture in found.captures() {
                let name = ROLES.capture_names()[capture.index as usize];
                let bit = ROLE_NAMES.iter().position(|role| *role == name).unwrap_or(7);
                *roles.entry(capture.node.id()).or_default() |= 1 << bit;
            }
        }
        let mut tree =
            Self { tokens, node_data: Vec::new(), owners: vec![0; tokens.len()], masked };
        let mut pending = vec![(parsed.root_node(), None, None)];
        let mut cursor = parsed.walk();
        while let Some((node, field, parent)) = pending.pop() {
            let token_at = |byte| starts.partition_point(|&start| start < byte);
            let span = token_at(node.start_byte())..token_at(node.end_byte());
            if span.is_empty() && parent.is_some() {
                continue;
            }
            let (index, roles) =
                (tree.node_data.len(), roles.get(&node.id()).copied().unwrap_or(0));
            let kind = LANGUAGE.node_kind_for_id(node.kind_id()).unwrap_or("ERROR");
            tree.node_data.push(NodeData {
                kind,
                field,
                span,
                parent,
                children: Vec::new(),
                roles,
            });
            if let Some(parent) = parent {
                tree.node_data[parent].children.push(index);
            }
            cursor.reset(node);
            let (first, mut more) = (pending.len(), cursor.goto_first_child());
            // Treat a literal as a single token, without children.
            while more && !matches!(kind, "string_literal" | "char_literal" | "raw_string_literal")
            {
                if cursor.node().is_named() {
                    let field =
                        cursor.field_id().and_then(|id| LANGUAGE.field_name_for_id(id.get()));
                    pending.push((cursor.node(), field, Some(index)));
                }
                more = cursor.goto_next_sibling();
            }
            pending[first..].reverse();
        }
        tree.node_data[0].span = 0..tokens.len();
        tree.extend_spans();
        tree.find_owners();
        tree
    }

    /// Extends declarations and statements over the masked words before them, and a class over its
    /// `;`.
    fn extend_spans(&mut self) {
        let is_include =
            |span: &Span| self.tokens.get(span.start + 1).is_some_and(|t| t.text == "include");
        let starts_by_end: rustc_hash::FxHashMap<usize, usize> = self
            .masked
            .iter()
            .filter(|span| !is_include(span))
            .map(|span| (span.end, span.start))
            .collect();
        for data in &mut self.node_data {
            let is_item = data.roles & 1 << Role::Item as u8 != 0;
            let takes = ["declaration", "definition"].iter().any(|end| data.kind.ends_with(end));
            if is_item || takes || data.roles & 1 << Role::Loop as u8 != 0 {
                while let Some(&start) = starts_by_end.get(&data.span.start) {
                    data.span.start = start;
                }
            }
            let is_closed = self.tokens.get(data.span.end).is_some_and(|token| token.text == ";");
            data.span.end += usize::from(is_item && is_closed && data.kind.ends_with("_specifier"));
        }
    }

    /// Fills `owners`. Each node writes only the gaps between its children, so that deep trees stay
    /// cheap.
    fn find_owners(&mut self) {
        for (index, data) in self.node_data.iter().enumerate() {
            let mut next = data.span.start;
            let children = data.children.iter().map(|&child| self.node_data[child].span.clone());
            for child in children.chain(std::iter::once(data.span.end..data.span.end)) {
                self.owners[next..child.start.max(next)].fill(index);
                next = child.end.max(next);
            }
        }
    }

    pub fn root(&'a self) -> Node<'a> {
        Node { tree: self, index: 0 }
    }

    pub fn nodes(&'a self) -> impl Iterator<Item = Node<'a>> {
        (0..self.node_data.len()).map(move |index| Node { tree: self, index })
    }

    pub fn with_role(&'a self, role: Role) -> impl Iterator<Item = Node<'a>> {
        self.nodes().filter(move |node| node.is(role))
    }

    pub fn of_kind(&'a self, kind: &'a str) -> impl Iterator<Item = Node<'a>> {
        self.nodes().filter(move |node| node.kind() == kind)
    }

    /// The smallest node that contains `token`.
    pub fn owner(&'a self, token: usize) -> Node<'a> {
        Node { tree: self, index: self.owners[token] }
    }

    /// The token's text; empty past either end.
    pub fn word(&self, token: usize) -> &'a str {
        self.tokens.get(token).map_or("", |token| &token.text)
    }

    pub fn word_before(&self, token: usize) -> &'a str {
        self.word(token.wrapping_sub(1))
    }
}

impl<'a> Node<'a> {
    fn data(self) -> &'a NodeData {
        &self.tree.node_data[self.index]
    }

    fn at(self, index: usize) -> Self {
        Self { tree: self.tree, index }
    }

    pub fn tree(self) -> &'a Tree<'a> {
        self.tree
    }

    pub fn kind(self) -> &'static str {
        self.data().kind
    }

    pub fn is(self, role: Role) -> bool {
        self.data().roles & 1 << role as u8 != 0
    }

    pub fn span(self) -> Span {
        self.data().span.clone()
    }

    pub fn tokens(self) -> &'a [Token] {
        &self.tree.tokens[self.span()]
    }

    pub fn first_word(self) -> &'a str {
        self.tree.word(self.span().start)
    }

    pub fn has_word(self, word: &str) -> bool {
        self.tokens().iter().any(|token| token.text == word)
    }

    pub fn parent(self) -> Option<Self> {
        self.data().parent.map(|index| self.at(index))
    }

    pub fn parent_kind(self) -> &'static str {
        self.parent().map_or("", Node::kind)
    }

    /// This declaration together with any `template <...>`, `extern "C"` or `friend` before it.
    pub fn with_prefix(self) -> Self {
        let wraps = |node: &Node| {
            matches!(
                node.kind(),
                "template_declaration" | "linkage_specification" | "friend_declaration"
            )
        };
        self.upwards().skip(1).take_while(wraps).last().unwrap_or(self)
    }

    /// This node, then its parent, and so on.
    pub fn upwards(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    pub fn children(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        self.data().children.iter().map(move |&index| self.at(index))
    }

    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let after = (self.index + 1..self.tree.node_data.len()).map(move |index| self.at(index));
        after.take_while(move |node| node.data().parent >= Some(self.index))
    }

    /// The grammar's field name for this node in its parent, or "".
    pub fn field_name(self) -> &'static str {
        self.data().field.unwrap_or("")
    }

    pub fn fields(self, name: &'a str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.field_name() == name)
    }

    pub fn field(self, name: &'a str) -> Option<Self> {
        self.fields(name).next()
    }

    pub fn child_of_kind(self, kind: &str) -> Option<Self> {
        self.children().find(|child| child.kind() == kind)
    }

    /// The token between the first two children of a binary expression or an assignment.
    pub fn operator(self) -> String {
        let gap = self.field("left").zip(self.field("right"));
        gap.map_or(String::new(), |(l, r)| {
            super::spell(&self.tree.tokens[l.span().end..r.span().start])
        })
    }
}
