//! Name resolution, as far as it is possible without types.
//!
//! Local names follow their scopes. Other names are bound by spelling alone, so overloads,
//! specialisations and members of different classes with one name are one symbol. A mistake here
//! only costs a candidate that does not compile.

use super::{Class, Directive, Node, Role, Span, Tree};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NameKind {
    Variable,
    Parameter,
    TemplateParameter,
    Field,
    Function,
    Class,
    Alias,
    Enumerator,
    Namespace,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub sort: NameKind,
    pub is_local: bool,
    /// For each declaration of the symbol, its name token and its node.
    pub declarations: Vec<(usize, Node<'a>)>,
    pub uses: Vec<usize>,
}

pub struct Names<'a> {
    pub symbols: Vec<Symbol<'a>>,
    by_token: Vec<Option<usize>>,
    globals: FxHashMap<&'a str, usize>,
    scopes: FxHashMap<usize, Span>,
}

/// The node that holds the name inside a declarator such as `*(*name)[4] = 0`.
pub fn declared_name(declarator: Node) -> Option<Node> {
    let mut node = declarator;
    loop {
        node = match node.kind() {
            "identifier"
            | "field_identifier"
            | "type_identifier"
            | "operator_name"
            | "destructor_name"
            | "namespace_identifier" => return Some(node),
            "qualified_identifier" | "template_function" | "template_method" | "template_type" => {
                node.field("name")?
            }
            "reference_declarator" | "parenthesized_declarator" | "variadic_declarator" => {
                node.children().last()?
            }
            _ => node.field("declarator")?,
        };
    }
}

/// The names that `node` itself declares.
fn declares<'a>(node: Node<'a>) -> Vec<(Node<'a>, NameKind)> {
    let named = |sort| node.field("name").and_then(declared_name).map(|name| (name, sort));
    let declarators = |sort| {
        let names = node.fields("declarator").filter_map(declared_name);
        let with_sort = |name: Node<'a>| {
            let mut around =
                name.upwards().skip(1).take_while(|above| *above != node).map(Node::kind);
            let declarator_kind = around.find(|kind| kind.ends_with("_declarator"));
            let is_function =
                declarator_kind == Some("function_declarator") && sort != NameKind::Alias;
            if is_function { NameKind::Function } else { sort }
        };
        names.map(|name| (name, with_sort(name))).collect()
    };
    let in_template = node.parent_kind() == "template_parameter_list";
    match node.kind() {
        "declaration" | "for_range_loop" | "function_definition" => declarators(NameKind::Variable),
        "field_declaration" => declarators(NameKind::Field),
        "type_definition" => declarators(NameKind::Alias),
        "parameter_declaration"
        | "optional_parameter_declaration"
        | "variadic_parameter_declaration" => {
            declarators(if in_template { NameKind::TemplateParameter } else { NameKind::Parameter })
        }
        "type_parameter_declaration"
        | "optional_type_parameter_declaration"
        | "variadic_type_parameter_declaration" => {
            let name = node.child_of_kind("type_identifier");
            name.map(|name| (name, NameKind::TemplateParameter)).into_iter().collect()
        }
        "alias_declaration" | "concept_definition" => named(NameKind::Alias).into_iter().collect(),
        "enumerator" => named(NameKind::Enumerator).into_iter().collect(),
        "namespace_definition" | "namespace_alias_definition" => {
            named(NameKind::Namespace).into_iter().collect()
        }
        _ if node.is(Role::Class) || node.kind() == "enum_specifier" => {
            let is_declaration =
                node.is(Role::Item) || node.parent_kind() == "template_declaration";
            let name =
                named(NameKind::Class).filter(|_| is_declaration || node.field("body").is_some());
            name.into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// The scope of a local name, or `None` if the name is not local.
fn scope(declaration: Node, name: usize, sort: NameKind) -> Option<Span> {
    let mut around =
        declaration.upwards().skip(usize::from(declaration.kind() != "for_range_loop"));
    let enclosing = match sort {
        NameKind::TemplateParameter => around.nth(1),
        NameKind::Parameter => around.find(|node| {
            node.is(Role::Item)
                || matches!(node.kind(), "function_definition" | "lambda_expression")
        }),
        NameKind::Variable | NameKind::Alias => around
            .find(|node| node.is(Role::Scope) || node.kind() == "field_declaration_list")
            .filter(|node| node.is(Role::Scope)),
        _ => None,
    };
    enclosing.map(|enclosing| name..enclosing.span().end)
}

impl<'a> Names<'a> {
    pub fn new(tree: &'a Tree<'a>) -> Self {
        let by_token = vec![None; tree.tokens.len()];
        let mut names = Self {
            symbols: Vec::new(),
            by_token,
            globals: FxHashMap::default(),
            scopes: FxHashMap::default(),
        };
        let mut globals = FxHashMap::<&str, usize>::default();
        let mut scopes = FxHashMap::<usize, Span>::default();
        for declaration in tree.nodes() {
            for (name, sort) in declares(declaration) {
                let token = name.span().start;
                if tree.tokens[token].class != Class::Name {
                    continue;
                }
                let (name, fresh) = (tree.word(token), names.symbols.len());
                let local_scope = scope(declaration, token, sort);
                let is_local = local_scope.is_some();
                let index = if is_local { fresh } else { *globals.entry(name).or_insert(fresh) };
                if index == fresh {
                    names.symbols.push(Symbol {
                        name,
                        sort,
                        is_local,
                        declarations: vec![],
                        uses: vec![],
                    });
                }
                scopes.extend(local_scope.map(|span| (index, span)));
                names.symbols[index].declarations.push((token, declaration));
                names.by_token[token] = Some(index);
            }
        }
        let mut locals = FxHashMap::<&str, Vec<usize>>::default();
        for (index, token) in tree.tokens.iter().enumerate() {
            if token.class != Class::Name
                || (token.directive != Directive::Outside && in_include(tree, index))
            {
                continue;
            }
            let visible = locals.entry(&token.text).or_default();
            if let Some(declared) = names.by_token[index] {
                visible.extend(names.symbols[declared].is_local.then_some(declared));
                continue;
            }
            visible.retain(|symbol| scopes[symbol].contains(&index));
            let is_member = matches!(tree.word_before(index), "." | "->" | "::")
                || tree.owner(index).kind() == "field_identifier";
            let local = visible.last().filter(|_| !is_member);
            let is_built_in = is_member && BUILT_IN.contains(&tree.word(index.wrapping_sub(2)));
            names.by_token[index] =
                local.or(globals.get(&token.text[..])).copied().filter(|_| !is_built_in);
            if let Some(symbol) = names.by_token[index] {
                names.symbols[symbol].uses.push(index);
            }
        }
        Self { globals, scopes, ..names }
    }

    pub fn at(&self, token: usize) -> Option<&Symbol<'a>> {
        self.by_token.get(token)?.map(|index| &self.symbols[index])
    }

    pub fn global(&self, name: &str) -> Option<&Symbol<'a>> {
        self.globals.get(name).map(|&index| &self.symbols[index])
    }

    pub fn is_class(&self, name: &str) -> bool {
        self.global(name).is_some_and(|symbol| symbol.sort == NameKind::Class)
    }

    /// The local variables and parameters declared in full before `token`, nearest first.
    pub fn visible_at(&self, token: usize) -> impl Iterator<Item = &'a str> {
        let is_visible = move |(index, symbol): &(usize, &Symbol)| {
            matches!(symbol.sort, NameKind::Variable | NameKind::Parameter)
                && self.scopes.get(index).is_some_and(|scope| scope.contains(&token))
                && !symbol.declarations[0].1.span().contains(&token)
        };
        self.symbols.iter().enumerate().rev().filter(is_visible).map(|(_, symbol)| symbol.name)
    }

    /// The symbol that a declaration with one declarator, or a parameter, declares.
    pub fn declared_by(&self, declaration: Node) -> Option<&Symbol<'a>> {
        self.at(declares(declaration).first()?.0.span().start)
    }
}

/// A name after one of these and a `.` or `::` is not one of the user's symbols.
const BUILT_IN: [&str; 5] = ["threadIdx", "blockIdx", "blockDim", "gridDim", "std"];

fn in_include(tree: &Tree, token: usize) -> bool {
    let start = (0..=token).rev().find(|&index| tree.tokens[index].directive == Directive::Opens);
    start.is_some_and(|start| tree.word(start + 1) == "include")
}

impl<'a> Symbol<'a> {
    /// The symbol's declaration, if it has exactly one.
    pub fn only(&self) -> Option<(usize, Node<'a>)> {
        (self.declarations.len() == 1).then(|| self.declarations[0])
    }

    pub fn is_declared_at(&self, token: usize) -> bool {
        self.declarations.iter().any(|(name, _)| *name == token)
    }
}
