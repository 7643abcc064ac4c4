//! Replaces constant expressions and types by the values and types that the compiler resolves them
//! to.
//!
//! Most of a template library's text computes these. With only one instance left, each has a single
//! value. To learn it, we insert a probe that instantiates a template of ours with the expression,
//! and read the instance's name from the cross-reference listing.

use super::{Slicer, origins};
use crate::shrink::case::{Case, Edit};
use crate::shrink::source::{
    Class, Names, Node, Outline, Part, Role, Shape, Sort, Span, Token, Tree, spell, words,
};
use crate::toolchain::toolkit::WATCHED;
use anyhow::Result;
use std::collections::BTreeMap;

/// Maximum rounds of dropping rewrites that cause errors. Each costs a run of the front end.
const MOST_MENDS: usize = 3;
/// A compiler error is blamed on the rewrites within this many tokens of it.
const NEAR: usize = 8;
#[rustfmt::skip]
const ARITHMETIC: [&str; 9] =
    ["bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"];

/// Edits that must be applied together.
pub type Rewrite = Vec<Edit>;

/// What a probe asks the compiler for.
#[derive(Clone, Copy, PartialEq)]
enum Question {
    Type,
    Value,
    /// The condition of an `if` or a `?:`.
    Choice,
    /// The argument of a function template's type parameter.
    TypeArgument,
    /// The argument of a function template's non-type parameter.
    ValueArgument,
}

struct Probe<'a> {
    question: Question,
    node: Node<'a>,
    /// The tokens of the type or expression to resolve.
    asked: Span,
    /// The token before which the probe is inserted.
    place: usize,
}

impl Slicer<'_> {
    /// Returns rewrites that do not overlap, less those that the front end rejects.
    pub fn resolutions(&self, case: &Case) -> Result<Vec<Rewrite>> {
        let tree = case.source.parse();
        let names = Names::new(&tree);
        let mut probes = probes(&tree, &names);
        // Template parameters go last, so that they are replaced only where no larger expression
        // was.
        probes.sort_by_key(Probe::is_of_an_argument);
        let unit = self.unit(case, probed(case, &probes));
        let Some(listing) = self.tools.cross_references(self.toolkit, &unit)? else {
            return Ok(Vec::new());
        };
        let answers = answers(&listing.instances);
        let (mut rewrites, mut is_taken) = (Vec::new(), vec![false; tree.tokens.len() + 1]);
        for (number, probe) in probes.iter().enumerate() {
            let answer = answers.get(&number).and_then(Option::as_ref);
            let rewrite = answer.and_then(|answer| match probe.is_of_an_argument() {
                true => probe.substitution(answer, &names, &is_taken),
                false => probe.rewrite(answer),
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
            for_the_device(case)
                .into_iter()
                .filter(|it| spans(it).all(|span| !is_taken[span.start])),
        );
        for _ in (0..MOST_MENDS).take(rewrites.len()) {
            let Some(listing) = self.listing(&case.edited(rewrites.iter().flatten()))? else {
                break;
            };
            let origins = origins(rewrites.iter().flatten(), tree.tokens.len());
            let errors = listing.errors.iter().filter_map(|it| origins.get(it.line? as usize));
            let errors: Vec<_> = errors.collect();
            let is_near = |span: &Span| {
                errors.iter().any(|&&at| span.start <= at + NEAR && at <= span.end + NEAR)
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
fn for_the_device(case: &Case) -> Vec<Rewrite> {
    let outline = Outline::new(&case.source.tokens);
    let is_hosts =
        |part: &&Part| part.shape == Shape::Function && !outline.is_marked(part, "__device__");
    let rewrite = |part: &Part| {
        let find = |word: &str| (part.head..part.name?).find(|&at| outline.word(at) == word);
        let (at, word) =
            ["__host__", "constexpr"].into_iter().find_map(|word| Some((find(word)?, word)))?;
        let more = if word == "constexpr" { "__host__ __device__" } else { "__device__" };
        Some(vec![Edit::Splice(at..at + 1, words(&format!("{word} {more}")))])
    };
    outline.parts.iter().filter(is_hosts).filter_map(rewrite).collect()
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
        let Some((question, asked)) = question(node, names) else { continue };
        let is_argument = node.parent_kind() == "template_parameter_list";
        let Some((place, is_in_signature)) = place(node) else { continue };
        // A function parameter from which a template argument is deduced must keep its type.
        let is_deduced = || {
            let is_parameter =
                |at| names.at(at).is_some_and(|it| it.sort == Sort::TemplateParameter);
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
            probes.push(Probe { question, node, asked, place });
        }
    }
    probes
}

fn question(node: Node, names: &Names) -> Option<(Question, Span)> {
    let may_be_constant = |node: Node| {
        let varies = |at: usize| {
            names.at(at).is_some_and(|symbol| {
                let declaration = symbol.declarations[0].1;
                symbol.is_local
                    && (symbol.sort == Sort::Parameter
                        || (symbol.sort == Sort::Variable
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
        let question = match node.kind() {
            "type_parameter_declaration" => Question::TypeArgument,
            "parameter_declaration" => Question::ValueArgument,
            _ => return None,
        };
        return Some((question, name..name + 1));
    }
    if matches!(node.kind(), "if_statement" | "conditional_expression") {
        let condition = node.field("condition").filter(|it| may_be_constant(*it))?;
        return Some((Question::Choice, condition.span()));
    }
    let is_type = node.field_name() == "type"
        && node.field("body").is_none()
        && node.kind() != "type_descriptor";
    if is_type && has_name && !node.has_word("auto") {
        return Some((Question::Type, node.span()));
    }
    let is_callee = node.field_name() == "function" && node.kind() != "identifier";
    let is_value = node.is(Role::Expression) && node.parent_kind() != "expression_statement";
    (is_value
        && has_name
        && !is_callee
        && !matches!(node.field_name(), "declarator" | "name")
        && may_be_constant(node))
    .then(|| (Question::Value, node.span()))
}

/// Returns a token at which every name in `node` is in scope, and whether `node` is in a template's
/// signature.
fn place(node: Node) -> Option<(usize, bool)> {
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
    for (number, Probe { question, asked, place, .. }) in probes.iter().enumerate() {
        let asked = spell(&case.source.tokens[asked.clone()]);
        let instance = match question {
            Question::Type | Question::TypeArgument => format!("{WATCHED}type<{number}, {asked} >"),
            Question::Choice => format!("{WATCHED}value<{number}, long, (long)({asked})>"),
            _ => format!("{WATCHED}value<{number}, decltype({asked}), ({asked})>"),
        };
        *texts.entry(*place).or_default() += &format!("static_assert(sizeof({instance}), \"\");");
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
fn answers(instances: &[String]) -> BTreeMap<usize, Option<Vec<Token>>> {
    let mut answers = BTreeMap::new();
    for instance in instances {
        let text = instance
            .replace("<unnamed>::", "")
            .replace("__nv_bool", "bool")
            .replace("unsigned int", "unsigned");
        let tokens = words(&text);
        let outline = Outline { tokens: &tokens, parts: Vec::new() };
        let entries = outline.entries(1..tokens.len());
        let Some(number) = entries.first().and_then(|it| tokens[it.start].text.parse().ok()) else {
            continue;
        };
        let is_spelt =
            !["<error", "<unnamed", "lambda [", "{"].iter().any(|sign| text.contains(sign));
        let answer = entries.last().filter(|_| is_spelt).map(|last| spell(&tokens[last.clone()]));
        let known = answers.entry(number).or_insert(answer.clone());
        if *known != answer {
            *known = None;
        }
    }
    answers
        .into_iter()
        .map(|(number, text)| (number, text.map(|text: String| words(&text))))
        .collect()
}

impl Probe<'_> {
    fn is_of_an_argument(&self) -> bool {
        matches!(self.question, Question::TypeArgument | Question::ValueArgument)
    }

    /// Replaces each use of a template parameter by `answer`. The parameter gets a default, since
    /// it can no longer be deduced.
    fn substitution(&self, answer: &[Token], names: &Names, is_taken: &[bool]) -> Option<Rewrite> {
        let (tree, name) = (self.node.tree(), self.asked.start);
        if answer.len() > 4
            || answer.iter().any(|token| matches!(&token.text[..], "&" | "&&" | "["))
        {
            return None;
        }
        let default =
            if self.question == Question::TypeArgument { words("void") } else { answer.to_vec() };
        let mut edits = vec![Edit::Splice(
            name..name + 1,
            [&tree.tokens[name..=name], &words("="), &default].concat(),
        )];
        for &at in names.at(name)?.uses.iter().filter(|&&at| !is_taken[at]) {
            edits.push(match tree.word_before(at) {
                "const" if !is_taken[at - 1] && answer.last()?.text == "*" => {
                    Edit::Splice(at - 1..at + 1, [answer, &words("const")].concat())
                }
                _ => Edit::Splice(at..at + 1, answer.to_vec()),
            });
        }
        Some(edits)
    }

    fn rewrite(&self, answer: &[Token]) -> Option<Rewrite> {
        let (node, old) = (self.node, self.node.tokens());
        // Require a saving of two tokens, since the listing omits a leading `::`.
        let is_shorter = answer.len() + 1 < old.len();
        let with = match self.question {
            Question::Choice => return self.chosen(spell(answer).trim_end_matches('L')),
            Question::TypeArgument | Question::ValueArgument => return None,
            Question::Type => {
                let is_arithmetic =
                    answer.iter().all(|token| ARITHMETIC.contains(&&token.text[..]));
                // `const T` changes its meaning if `T` is replaced by the text of a pointer type.
                let is_compound =
                    answer.last().is_some_and(|last| last.class == Class::Mark && last.text != ">");
                let is_qualified =
                    node.parent().is_some_and(|it| it.child_of_kind("type_qualifier").is_some());
                let is_safe = !is_compound || (!is_qualified && answer.last()?.text == "*");
                (is_arithmetic || (is_shorter && is_safe)).then(|| answer.to_vec())?
            }
            Question::Value => match answer {
                [one] if one.class != Class::Name => answer.to_vec(),
                [minus, _] if minus.text == "-" && old.len() > 3 => {
                    [&words("(")[..], answer, &words(")")].concat()
                }
                // The result is an enumerator, or the target of a constant function pointer.
                [.., last] if answer.len() <= old.len() && last.text != old.last()?.text => {
                    answer.to_vec()
                }
                _ => return None,
            },
        };
        Some(vec![Edit::Splice(node.span(), with)])
    }

    /// Replaces a conditional by the branch that its constant condition selects.
    fn chosen(&self, value: &str) -> Option<Rewrite> {
        let (node, whole) = (self.node, self.node.span());
        let arm = match (node.kind(), value != "0") {
            (_, true) => node.field("consequence"),
            ("if_statement", _) => node.field("alternative").and_then(|it| it.children().last()),
            _ => Some(node.field("alternative")?),
        };
        Some(match arm.map(Node::span) {
            Some(arm) => [whole.start..arm.start, arm.end..whole.end]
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
