//! Replaces constant expressions and types by the values and types that the compiler resolves them
//! to.
//!
//! Most of a template library's text computes these. With only one instance left, each has a single
//! value. To learn it, we insert a probe that instantiates a template of ours with the expression,
//! and read the instance's name from the cross-reference listing.

use super::{Slicer, origins};
use crate::shrink::case::{Case, Edit};
use crate::shrink::source::{
    Class, Decl, DeclKind, NameKind, Names, Node, Outline, Role, Span, Token, Tree, spell, words,
};
use crate::toolchain::toolkit::WATCHED;
use anyhow::Result;
use std::collections::BTreeMap;

/// Maximum rounds of dropping rewrites that cause errors. Each costs a run of the front end.
const MAX_FIX_ATTEMPTS: usize = 3;
/// A compiler error is blamed on the rewrites within this many tokens of it.
const BLAME_DISTANCE: usize = 8;
#[rustfmt::skip]
const ARITHMETIC: [&str; 9] =
    ["bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"];

/// Edits that must be applied together.
pub type Rewrite = Vec<Edit>;

/// What a probe asks the compiler for.
#[derive(Clone, Copy, PartialEq)]
enum ProbeKind {
    Type,
    Value,
    /// The condition of an `if` or a `?:`.
    Condition,
    /// The argument of a function template's type parameter.
    TypeArgument,
    /// The argument of a function template's non-type parameter.
    ValueArgument,
}

struct Probe<'a> {
    kind: ProbeKind,
    node: Node<'a>,
    /// The tokens of the type or expression to resolve.
    target: Span,
    /// The token before which the probe is inserted.
    insert_at: usize,
}

impl Slicer<'_> {
    /// Returns rewrites that do not overlap, less those that the front end rejects.
    pub fn resolutions(&self, case: &Case) -> Result<Vec<Rewrite>> {
        let tree = case.source.parse();
        let names = Names::new(&tree);
        let mut probes = probes(&tree, &names);
        // Template parameters go last, so that they are replaced only where no larger expression
        // was.
        probes.sort_by_key(Probe::is_template_argument);
        let unit = self.unit(case, probed(case, &probes));
        let Some(listing) = self.tools.cross_references(self.toolkit, &unit)? else {
            return Ok(Vec::new());
        };
        let probe_results = probe_results(&listing.instances);
        let (mut rewrites, mut is_taken) = (Vec::new(), vec![false; tree.tokens.len() + 1]);
        for (number, probe) in probes.iter().enumerate() {
            let resolved = probe_results.get(&number).and_then(Option::as_ref);
            let rewrite = resolved.and_then(|resolved| match probe.is_template_argument() {
                true => probe.substitution(resolved, &names, &is_taken),
                false => probe.rewrite(resolved),
            });
            let Some(rewrite) = rewrite else { continue };
            let places =
                || spans(&rewrite).flat_map(|span| span.start..span.end.max(span.start + 1));
            if !places().any(|at| is_taken[at] || tree.tokens.get(at).is_some_and(|it| it.kept)) {
                places().for_each(|at| is_taken[at] = true);
                rewrites.push(rewrite);
            }
        }
        rewrites.extend(
            add_device_qualifiers(case)
                .into_iter()
                .filter(|it| spans(it).all(|span| !is_taken[span.start])),
        );
        for _ in (0..MAX_FIX_ATTEMPTS).take(rewrites.len()) {
            let Some(listing) = self.listing(&case.edited(rewrites.iter().flatten()))? else {
                break;
            };
            let origins = origins(rewrites.iter().flatten(), tree.tokens.len());
            let errors = listing.errors.iter().filter_map(|it| origins.get(it.line? as usize));
            let errors: Vec<_> = errors.collect();
            let is_near = |span: &Span| {
                errors.iter().any(|&&at| {
                    span.start <= at + BLAME_DISTANCE && at <= span.end + BLAME_DISTANCE
                })
            };
            let count = rewrites.len();
            rewrites.retain(|rewrite| !spans(rewrite).any(is_near));
            if rewrites.len() == count {
                break;
            }
        }
        Ok(rewrites)
    }
}

/// Adds `__device__` to host and `constexpr` functions. nvcc lets a host function compute a
/// kernel's constants, but NVRTC, which is ten times as fast, does not.
fn add_device_qualifiers(case: &Case) -> Vec<Rewrite> {
    let outline = Outline::new(&case.source.tokens);
    let is_host_only = |decl: &&Decl| {
        decl.kind == DeclKind::Function && !outline.head_contains(decl, "__device__")
    };
    let rewrite = |decl: &Decl| {
        let find = |word: &str| (decl.head..decl.name?).find(|&at| outline.word(at) == word);
        let (at, word) =
            ["__host__", "constexpr"].into_iter().find_map(|word| Some((find(word)?, word)))?;
        let more = if word == "constexpr" { "__host__ __device__" } else { "__device__" };
        Some(vec![Edit::Splice(at..at + 1, words(&format!("{word} {more}")))])
    };
    outline.decls.iter().filter(is_host_only).filter_map(rewrite).collect()
}

fn spans(rewrite: &Rewrite) -> impl Iterator<Item = &Span> {
    rewrite.iter().filter_map(|edit| match edit {
        Edit::Splice(span, _) => Some(span),
        _ => None,
    })
}

/// Returns the probes, with outer nodes before the nodes within them.
fn probes<'a>(tree: &'a Tree<'a>, names: &Names) -> Vec<Probe<'a>> {
    let mut probes = Vec::new();
    for node in tree.nodes() {
        let Some((kind, target)) = probe_target(node, names) else { continue };
        let is_argument = node.parent_kind() == "template_parameter_list";
        let Some((insert_at, is_in_signature)) = insertion_point(node) else { continue };
        // A function parameter from which a template argument is deduced must keep its type.
        let is_deduced = || {
            let is_parameter =
                |at| names.at(at).is_some_and(|it| it.sort == NameKind::TemplateParameter);
            node.span().any(is_parameter)
                && node.upwards().any(|around| around.kind() == "parameter_list")
                && !node.first_word().ends_with("_t")
                && node.kind() != "dependent_type"
        };
        // The signature of an overloaded function must not change either.
        let is_overloaded = || {
            let template = node.upwards().find(|around| around.kind() == "template_declaration");
            let function = template.and_then(|it| it.child_of_kind("function_definition"));
            function.is_some_and(|it| {
                names.declared_by(it).is_none_or(|symbol| symbol.only().is_none())
            })
        };
        if !is_in_signature || (!is_overloaded() && (is_argument || !is_deduced())) {
            probes.push(Probe { kind, node, target, insert_at });
        }
    }
    probes
}

fn probe_target(node: Node, names: &Names) -> Option<(ProbeKind, Span)> {
    let may_be_constant = |node: Node| {
        let varies = |at: usize| {
            names.at(at).is_some_and(|symbol| {
                let declaration = symbol.declarations[0].1;
                symbol.is_local
                    && (symbol.sort == NameKind::Parameter
                        || (symbol.sort == NameKind::Variable
                            && !declaration.has_word("constexpr")
                            && !declaration.has_word("const")))
            })
        };
        !node.span().any(varies) && !node.has_word("[") && !node.has_word("threadIdx")
    };
    // A pack expansion has no single value.
    if node.tree().word(node.span().end) == "..." {
        return None;
    }
    let has_name = node.tokens().iter().any(|token| token.class == Class::Name);
    if node.parent_kind() == "template_parameter_list" {
        let function = node.upwards().nth(2)?.child_of_kind("function_definition");
        let name = names.declared_by(node).filter(|_| function.is_some())?.declarations[0].0;
        let kind = match node.kind() {
            "type_parameter_declaration" => ProbeKind::TypeArgument,
            "parameter_declaration" => ProbeKind::ValueArgument,
            _ => return None,
        };
        return Some((kind, name..name + 1));
    }
    if matches!(node.kind(), "if_statement" | "conditional_expression") {
        let condition = node.field("condition").filter(|it| may_be_constant(*it))?;
        return Some((ProbeKind::Condition, condition.span()));
    }
    let is_type = node.field_name() == "type"
        && node.field("body").is_none()
        && node.kind() != "type_descriptor";
    if is_type && has_name && !node.has_word("auto") {
        return Some((ProbeKind::Type, node.span()));
    }
    let is_callee = node.field_name() == "function" && node.kind() != "identifier";
    let is_value = node.is(Role::Expression) && node.parent_kind() != "expression_statement";
    (is_value
        && has_name
        && !is_callee
        && !matches!(node.field_name(), "declarator" | "name")
        && may_be_constant(node))
    .then(|| (ProbeKind::Value, node.span()))
}

/// Returns a token at which every name in `node` is in scope, and whether `node` is in a template's
/// signature.
fn insertion_point(node: Node) -> Option<(usize, bool)> {
    for around in node.upwards() {
        if around.kind() == "template_declaration" {
            let declared = around.children().last()?;
            // The arguments of a specialisation are a pattern, which must stay as written.
            let is_name =
                declared.field("name").is_some_and(|name| name.span().contains(&node.span().start));
            let body = declared.field("body").filter(|_| !is_name)?;
            return Some((body.span().start + 1, true));
        }
        if around.is(Role::Item) {
            return (around.parent_kind() != "ERROR").then_some((around.span().start, false));
        }
    }
    None
}

/// Returns the source text with the probes inserted.
fn probed(case: &Case, probes: &[Probe]) -> String {
    let mut texts = BTreeMap::<usize, String>::new();
    for (number, Probe { kind, target, insert_at, .. }) in probes.iter().enumerate() {
        let target = spell(&case.source.tokens[target.clone()]);
        let instance = match kind {
            ProbeKind::Type | ProbeKind::TypeArgument => {
                format!("{WATCHED}type<{number}, {target} >")
            }
            ProbeKind::Condition => format!("{WATCHED}value<{number}, long, (long)({target})>"),
            _ => format!("{WATCHED}value<{number}, decltype({target}), ({target})>"),
        };
        *texts.entry(*insert_at).or_default() +=
            &format!("static_assert(sizeof({instance}), \"\");");
    }
    let splices: Vec<_> = texts.iter().map(|(&at, text)| (at..at, words(text))).collect();
    let source = case.source.spliced(splices.iter().map(|(at, tokens)| (at.clone(), &tokens[..])));
    format!(
        "template <int, class> struct {WATCHED}type {{}}; template <int, class T, T> struct {WATCHED}value {{}};\n{}",
        source.numbered()
    )
}

/// Maps each probe's number to its result. The result is `None` if instances disagree, or if it
/// cannot be written in C++.
fn probe_results(instances: &[String]) -> BTreeMap<usize, Option<Vec<Token>>> {
    let mut probe_results = BTreeMap::new();
    for instance in instances {
        let text = instance
            .replace("<unnamed>::", "")
            .replace("__nv_bool", "bool")
            .replace("unsigned int", "unsigned");
        let tokens = words(&text);
        let outline = Outline { tokens: &tokens, decls: Vec::new() };
        let entries = outline.entries(1..tokens.len());
        let Some(number) = entries.first().and_then(|it| tokens[it.start].text.parse().ok()) else {
            continue;
        };
        let is_expressible =
            !["<error", "<unnamed", "lambda [", "{"].iter().any(|pattern| text.contains(pattern));
        let resolved =
            entries.last().filter(|_| is_expressible).map(|last| spell(&tokens[last.clone()]));
        let known = probe_results.entry(number).or_insert(resolved.clone());
        if *known != resolved {
            *known = None;
        }
    }
    probe_results
        .into_iter()
        .map(|(number, text)| (number, text.map(|text: String| words(&text))))
        .collect()
}

impl Probe<'_> {
    fn is_template_argument(&self) -> bool {
        matches!(self.kind, ProbeKind::TypeArgument | ProbeKind::ValueArgument)
    }

    /// Replaces each use of a template parameter by `resolved`. The parameter gets a default, since
    /// it can no longer be deduced.
    fn substitution(
        &self,
        resolved: &[Token],
        names: &Names,
        is_taken: &[bool],
    ) -> Option<Rewrite> {
        let (tree, name) = (self.node.tree(), self.target.start);
        if resolved.len() > 4
            || resolved.iter().any(|token| matches!(&token.text[..], "&" | "&&" | "["))
        {
            return None;
        }
        let default =
            if self.kind == ProbeKind::TypeArgument { words("void") } else { resolved.to_vec() };
        let mut edits = vec![Edit::Splice(
            name..name + 1,
            [&tree.tokens[name..=name], &words("="), &default].concat(),
        )];
        for &at in names.at(name)?.uses.iter().filter(|&&at| !is_taken[at]) {
            edits.push(match tree.word_before(at) {
                "const" if !is_taken[at - 1] && resolved.last()?.text == "*" => {
                    Edit::Splice(at - 1..at + 1, [resolved, &words("const")].concat())
                }
                _ => Edit::Splice(at..at + 1, resolved.to_vec()),
            });
        }
        Some(edits)
    }

    fn rewrite(&self, resolved: &[Token]) -> Option<Rewrite> {
        let (node, old) = (self.node, self.node.tokens());
        // Require a saving of two tokens, since the listing omits a leading `::`.
        let is_shorter = resolved.len() + 1 < old.len();
        let with = match self.kind {
            ProbeKind::Condition => {
                return self.keep_taken_branch(spell(resolved).trim_end_matches('L'));
            }
            ProbeKind::TypeArgument | ProbeKind::ValueArgument => return None,
            ProbeKind::Type => {
                let is_arithmetic =
                    resolved.iter().all(|token| ARITHMETIC.contains(&&token.text[..]));
                // `const T` changes its meaning if `T` is replaced by the text of a pointer type.
                let is_compound = resolved
                    .last()
                    .is_some_and(|last| last.class == Class::Punctuation && last.text != ">");
                let is_qualified =
                    node.parent().is_some_and(|it| it.child_of_kind("type_qualifier").is_some());
                let is_safe = !is_compound || (!is_qualified && resolved.last()?.text == "*");
                (is_arithmetic || (is_shorter && is_safe)).then(|| resolved.to_vec())?
            }
            ProbeKind::Value => match resolved {
                [one] if one.class != Class::Name => resolved.to_vec(),
                [minus, _] if minus.text == "-" && old.len() > 3 => {
                    [&words("(")[..], resolved, &words(")")].concat()
                }
                // The result is an enumerator, or the target of a constant function pointer.
                [.., last] if resolved.len() <= old.len() && last.text != old.last()?.text => {
                    resolved.to_vec()
                }
                _ => return None,
            },
        };
        Some(vec![Edit::Splice(node.span(), with)])
    }

    /// Replaces a conditional by the branch that its constant condition selects.
    fn keep_taken_branch(&self, value: &str) -> Option<Rewrite> {
        let (node, whole) = (self.node, self.node.span());
        let branch = match (node.kind(), value != "0") {
            (_, true) => node.field("consequence"),
            ("if_statement", _) => node.field("alternative").and_then(|it| it.children().last()),
            _ => Some(node.field("alternative")?),
        };
        Some(match branch.map(Node::span) {
            Some(branch) => [whole.start..branch.start, branch.end..whole.end]
                .into_iter()
                .filter(|span| !span.is_empty())
                .map(|span| Edit::Splice(span, Vec::new()))
                .collect(),
            None => {
                vec![Edit::Splice(whole, if node.is(Role::Item) { Vec::new() } else { words(";") })]
            }
        })
    }
}
