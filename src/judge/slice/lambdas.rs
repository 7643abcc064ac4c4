//! Rewrites lambdas that are template arguments of a kernel as classes, which a launch file can
//! name.
//!
//! A lambda in host code has no name, and disappears with that code. Its class has the captures as
//! members, in the compiler's order, so the recorded arguments still fit. To learn their types,
//! each lambda is passed to a probe template, whose mangled name in the PTX contains them.

use super::Slicer;
use crate::ptx::names;
use crate::shrink::case::{Case, Edit, Launch};
use crate::shrink::source::{
    DeclKind, NameKind, Names, Node, Outline, Source, Span, Symbol, Token, spell, words,
};
use crate::toolchain::answer::{Answer, Obstacle, cannot_tell};
use crate::toolchain::toolkit::{Unit, flags};
use crate::toolchain::tools::Compiler;
use anyhow::Result;
use indexmap::IndexMap;

const PRELUDE: &str = include_str!("../../../kernels/shims/closures.h");
const PROBE: &str = "__reduce_closure";

struct Lambda {
    span: Span,
    /// `namespace a {` for each enclosing namespace, outermost first.
    namespaces: Vec<Vec<Token>>,
    /// The names of those namespaces, as `a::b::`.
    qualifier: String,
    /// The variables, types and constants that the lambda uses from the enclosing scope.
    members: Vec<Member>,
    call_operator: Vec<Token>,
}

enum Member {
    /// A captured variable's name, and an expression that has its type.
    Capture(String, String),
    Type(String),
    Value(String),
    /// A constant, whose declaration is copied into the class.
    Copied(Vec<Token>),
}

impl Member {
    /// The template argument that makes the probe reveal this member's type or value.
    fn probe_argument(&self) -> String {
        match self {
            Member::Capture(_, value) => format!("typename __reduce_held<decltype({value})>::type"),
            Member::Type(name) => name.clone(),
            Member::Value(name) => format!("__reduce_constant<decltype({name}), {name}>"),
            Member::Copied(_) => "void".into(),
        }
    }

    /// The member's declaration, given the demangled form of its probe argument.
    fn declaration(&self, demangled: &str) -> Vec<Token> {
        words(&match self {
            Member::Capture(name, _) if demangled.contains(['[', '(']) => {
                format!("using {name}_type = {demangled}; {name}_type {name};")
            }
            Member::Capture(name, _) => format!("{demangled} {name};"),
            Member::Type(name) => format!("using {name} = {demangled};"),
            Member::Value(name) => match &names::template_arguments(demangled)[..] {
                [kind, value] => format!("static constexpr {kind} {name} = {value};"),
                _ => String::new(),
            },
            Member::Copied(tokens) => return [words("static constexpr"), tokens.clone()].concat(),
        })
    }
}

impl Slicer<'_> {
    /// Returns the case with each kernel's closure types replaced by named classes.
    pub fn with_nameable_kernels(&self, case: &Case) -> Answer<Case> {
        let is_unnameable = |launch: &&Launch| names::is_unnameable(&launch.kernel);
        let Some(nameless) = case.setup.launches.iter().find(is_unnameable) else {
            return Ok(case.clone());
        };
        crate::support::progress::phase("turning lambdas into classes");
        let outline = Outline::new(&case.source.tokens);
        let lambdas = extended_lambdas(&outline);
        let mut builder = ClassBuilder {
            lambdas: &lambdas,
            instances: self.instances(case, &lambdas)?,
            done: IndexMap::new(),
        };
        let mut edits = Vec::new();
        for (index, launch) in case.setup.launches.iter().enumerate() {
            let kernel = builder.with_classes(&names::readable(&launch.kernel));
            edits.push(Edit::Launch(index, Some(Launch { kernel, ..launch.clone() })));
        }
        let end = case.source.tokens.len();
        edits.push(Edit::Splice(
            end..end,
            builder.done.into_values().flat_map(|(_, class)| class).collect(),
        ));
        let named = Case { shares_its_build: false, ..case.edited(&edits) };
        let why = match named.setup.launches.iter().find(is_unnameable) {
            Some(_) => {
                "its lambda or local type is not one of this source's host functions".to_owned()
            }
            None => {
                match self.listing(&named)?.and_then(|listing| listing.errors.into_iter().next()) {
                    Some(error) => {
                        format!("as a class, its lambda does not compile (error{})", error.text)
                    }
                    None => return Ok(named),
                }
            }
        };
        cannot_tell(Obstacle::Unnameable(format!(
            "`{}` cannot be named in a reproducer: {why}. Write that type as a struct outside any function",
            names::readable(&nameless.kernel)
        )))
    }

    /// For each closure type: its demangled name, its lambda's index, and its members' probe
    /// arguments.
    fn instances(
        &self,
        case: &Case,
        lambdas: &[Lambda],
    ) -> Result<Vec<(String, usize, Vec<String>)>> {
        let mut splices = Vec::new();
        for (index, Lambda { span, members, .. }) in lambdas.iter().enumerate() {
            let probe_arguments: String =
                members.iter().map(|it| format!(", {} ", it.probe_argument())).collect();
            splices.push((
                span.start..span.start,
                words(&format!("__reduce_pass<{index}{probe_arguments}>(")),
            ));
            splices.push((span.end..span.end, words(")")));
        }
        splices.sort_by_key(|(span, _)| span.start);
        let probed = case.source.spliced(splices.iter().map(|(at, with)| (at.clone(), &with[..])));
        let unit = self.unit(case, format!("{PRELUDE}{}", probed.located()));
        let unit = Unit { symbols: Vec::new(), flags: flags::unoptimised(&unit.flags), ..unit };
        let compiled = self.tools.compile(self.toolkit, Compiler::Nvcc, &unit)?;
        let Ok(ptx) = compiled else { return Ok(Vec::new()) };
        let instance = |entry: &str| {
            let name = Some(names::readable(entry)).filter(|name| name.starts_with(PROBE))?;
            let mut arguments = names::template_arguments(&name).into_iter();
            let (index, closure) = (arguments.next()?.parse().ok()?, arguments.next()?);
            Some((closure, index, arguments.collect()))
        };
        let mut instances: Vec<_> = ptx.kernels().filter_map(instance).collect();
        // Longest first: a lambda in a template instantiated with another lambda has that one's
        // name within its own.
        instances.sort_by_key(|(closure, ..)| std::cmp::Reverse(closure.len()));
        Ok(instances)
    }
}

/// Generates a class at namespace scope for each closure type that a kernel needs.
struct ClassBuilder<'a> {
    lambdas: &'a [Lambda],
    instances: Vec<(String, usize, Vec<String>)>,
    /// The name and definition of each instance's class. A class comes after those that it
    /// captures.
    done: IndexMap<usize, (String, Vec<Token>)>,
}

impl ClassBuilder<'_> {
    /// Returns `text` with each closure type replaced by its class.
    fn with_classes(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        for instance in 0..self.instances.len() {
            let closure = self.instances[instance].0.clone();
            if text.contains(&closure) {
                text = text.replace(&closure, &self.class(instance));
            }
        }
        text
    }

    fn class(&mut self, instance: usize) -> String {
        if let Some((name, _)) = self.done.get(&instance) {
            return name.clone();
        }
        let (_, index, demangled_arguments) = self.instances[instance].clone();
        let lambda = &self.lambdas[index];
        let members = lambda.members.iter().zip(&demangled_arguments);
        let members: Vec<_> = members
            .flat_map(|(it, demangled)| it.declaration(&self.with_classes(demangled)))
            .collect();
        let name = format!("Lambda{}", self.done.len() + 1);
        let class = [
            lambda.namespaces.concat(),
            words(&format!("struct {name} {{")),
            members,
            lambda.call_operator.clone(),
            words(&format!("}}; {}", "}".repeat(lambda.namespaces.len()))),
        ];
        let name = lambda.qualifier.clone() + &name;
        self.done.insert(instance, (name.clone(), class.concat()));
        name
    }
}

/// Finds the lambdas in host code that are annotated `__device__` or `__host__`.
fn extended_lambdas(outline: &Outline) -> Vec<Lambda> {
    let is_extended = |at: usize| {
        outline.word(at) == "]" && matches!(outline.word(at + 1), "__device__" | "__host__")
    };
    let mut lambdas = Vec::new();
    for (index, decl) in outline.decls.iter().enumerate() {
        if decl.kind == DeclKind::Namespace
            || outline.is_member(decl)
            || !decl.span.clone().any(is_extended)
        {
            continue;
        }
        let around = outline.upwards(index).skip(1).map(|around| &outline.decls[around]);
        let mut around: Vec<_> =
            around.filter(|it| outline.head_contains(it, "namespace")).collect();
        around.reverse();
        let heads = around.iter().filter_map(|it| Some(it.head..it.body.as_ref()?.start + 1));
        let namespaces: Vec<_> = heads.map(|head| outline.tokens[head].to_vec()).collect();
        let names = around.iter().filter_map(|it| {
            let start = (it.head..it.name?).find(|&at| outline.word(at) == "namespace")?;
            Some(spell(&outline.tokens[start + 1..=it.name?]) + "::")
        });
        let qualifier: String = names.collect();
        let source = Source { tokens: outline.tokens[decl.span.clone()].to_vec() };
        let tree = source.parse();
        let names = Names::new(&tree);
        for node in tree.of_kind("lambda_expression") {
            let Some(captures) = node.field("captures") else { continue };
            let start = decl.span.start;
            let is_on_host = |function: Node| {
                let head = function.tokens().iter().take_while(|token| token.text != "{");
                head.clone().any(|it| it.text == "__host__")
                    || !head.clone().any(|it| matches!(&it.text[..], "__device__" | "__global__"))
            };
            let mut functions = node.upwards().filter(|it| it.kind() == "function_definition");
            if is_extended(start + captures.span().end - 1) && functions.all(is_on_host) {
                let mut closure = Closure {
                    names: &names,
                    node,
                    members: IndexMap::new(),
                    uses_self: Vec::new(),
                };
                closure.read(captures);
                lambdas.extend(closure.call_operator(captures).map(|call_operator| Lambda {
                    span: start + node.span().start..start + node.span().end,
                    namespaces: namespaces.clone(),
                    qualifier: qualifier.clone(),
                    members: closure.members.into_values().collect(),
                    call_operator,
                }));
            }
        }
    }
    lambdas
}

/// Collects the members of one lambda's class by looking up the names in its body.
struct Closure<'a> {
    names: &'a Names<'a>,
    node: Node<'a>,
    members: IndexMap<String, Member>,
    /// The tokens that name a member of the captured `*this`.
    uses_self: Vec<usize>,
}

/// The member that holds a captured `*this`.
const SELF: &str = "captured_this";

impl<'a> Closure<'a> {
    fn word(&self, at: usize) -> &'a str {
        self.node.tree().word(at)
    }

    /// The compiler lays out explicit captures in list order, then implicit ones in order of first
    /// use.
    fn read(&mut self, captures: Node<'a>) {
        let outline = Outline { tokens: self.node.tree().tokens, decls: Vec::new() };
        for entry in outline.entries(captures.span()) {
            let name = self.word(entry.start);
            let (name, value) = match self.word(entry.start + 1) {
                "this" => (SELF, "*this".to_owned()),
                "=" => (name, spell(&outline.tokens[entry.start + 2..entry.end])),
                _ if name == "=" => continue,
                _ => (name, name.to_owned()),
            };
            self.members.insert(name.into(), Member::Capture(name.into(), value));
        }
        (captures.span().end..self.node.span().end).for_each(|at| self.capture(at));
    }

    /// Adds a member for the name at token `at`, if that is declared in the enclosing scope.
    fn capture(&mut self, at: usize) {
        let Some(symbol) = self.names.at(at) else { return };
        let (name, (declared_at, declaration)) = (symbol.name.to_owned(), symbol.declarations[0]);
        let is_member =
            declaration.upwards().take(3).any(|it| it.kind() == "field_declaration_list");
        let is_qualified = matches!(self.word(at - 1), "." | "->" | "::");
        let is_inner = self.node.span().contains(&declared_at);
        if is_qualified
            || is_inner
            || !(symbol.is_local || is_member)
            || self.members.contains_key(&name)
        {
            return;
        }
        let member = match symbol.sort {
            NameKind::TemplateParameter if declaration.kind().contains("type_parameter") => {
                Member::Type(name.clone())
            }
            NameKind::Alias | NameKind::Class => Member::Type(name.clone()),
            NameKind::TemplateParameter | NameKind::Enumerator => Member::Value(name.clone()),
            NameKind::Field | NameKind::Function if !declaration.has_word("constexpr") => {
                return self.uses_self.push(at);
            }
            _ if self.is_constant(symbol) => {
                let declarator =
                    declaration.fields("declarator").find(|it| it.span().contains(&declared_at));
                let spans =
                    [declaration.field("type"), declarator].map(|it| it.map_or(0..0, Node::span));
                spans
                    .iter()
                    .cloned()
                    .flatten()
                    .filter(|&it| it != declared_at)
                    .for_each(|it| self.capture(it));
                let tokens = spans.map(|span| self.node.tree().tokens[span].to_vec());
                Member::Copied([tokens.concat(), words(";")].concat())
            }
            _ => Member::Capture(name.clone(), name.clone()),
        };
        self.members.insert(name, member);
    }

    /// Whether `symbol` is a compile-time constant, which a lambda can read without capturing it.
    fn is_constant(&self, symbol: &Symbol) -> bool {
        let (declared_at, declaration) = symbol.declarations[0];
        let has_word =
            |word: &str| (declaration.span().start..declared_at).any(|at| self.word(at) == word);
        let declarator =
            declaration.fields("declarator").find(|it| it.span().contains(&declared_at));
        let is_known = |at: usize| match self.names.at(at) {
            Some(other) if other.declarations[0].0 < declared_at => {
                other.sort == NameKind::TemplateParameter || self.is_constant(other)
            }
            _ => self.node.tree().tokens[at].class != crate::shrink::source::Class::Name,
        };
        let is_integer = !["float", "double", "*", "&"].into_iter().any(has_word);
        let value = declarator.and_then(|it| it.field("value"));
        has_word("constexpr")
            || (has_word("const") && is_integer && value.is_some_and(|it| it.span().all(is_known)))
    }

    fn call_operator(&self, captures: Node) -> Option<Vec<Token>> {
        let (tokens, body) = (self.node.tree().tokens, self.node.field("body")?.span());
        let parameters =
            self.node.field("declarator").and_then(|it| it.field("parameters")).map(Node::span);
        let execution_spaces =
            captures.span().end..parameters.as_ref().map_or(body.start, |list| list.start);
        let (mut generic, mut list) = (Vec::new(), Vec::new());
        for at in parameters.clone().unwrap_or_default() {
            if self.word(at) == "auto" {
                generic.push(format!("class Deduced{}", generic.len()));
                list.extend(words(&format!("Deduced{}", generic.len() - 1)));
            } else {
                list.push(tokens[at].clone());
            }
        }
        let tail = &tokens[parameters.as_ref().map_or(body.start, |list| list.end)..body.start];
        let is_mutable = tail.iter().any(|token| token.text == "mutable");
        let with_self = |at: usize| match self.word(at) {
            "this" => words(&format!("(&{SELF})")),
            _ if self.uses_self.contains(&at) => {
                [words(&format!("{SELF}.")), vec![tokens[at].clone()]].concat()
            }
            _ => vec![tokens[at].clone()],
        };
        let pieces = [
            if generic.is_empty() {
                Vec::new()
            } else {
                words(&format!("template <{}>", generic.join(", ")))
            },
            tokens[execution_spaces].to_vec(),
            words("auto operator()"),
            if list.is_empty() { words("()") } else { list },
            words(if is_mutable { "" } else { "const" }),
            tail.iter()
                .filter(|it| !matches!(&it.text[..], "mutable" | "constexpr"))
                .cloned()
                .collect(),
            body.flat_map(with_self).collect(),
        ];
        Some(pieces.concat())
    }
}
