//! Instruments the operands of arithmetic, subscripts, shifts and casts.

use super::device_code::{has_specifier, is_run_on_device};
use super::insert::Wrapper;
use super::level::Level;
use crate::judge::experiment::casts::{Cast, is_primitive};
use crate::shrink::source::{NameKind, Names, Node, Role, Symbol, Tree, declared_name};
use std::collections::HashSet;

const ABS_FUNCTIONS: [&str; 3] = ["abs", "labs", "llabs"];
const ZERO_COUNTS: [&str; 2] = ["__builtin_clz", "__builtin_ctz"];

pub fn all_in(tree: &Tree, names: &Names, level: Level) -> Vec<Wrapper> {
    let instrumenter = Instrumenter { names, locals: local_names(tree), level };
    let expressions = on_the_device(tree);
    let mut wraps = Vec::from_iter(expressions.filter_map(|node| instrumenter.of(node)));
    if level >= Level::Complete {
        wraps.extend(Cast::all_in(tree).filter_map(|cast| instrumenter.of_cast(cast)));
    }
    wraps
}

/// Whether a computed index goes into a row or into an array that is a member.
pub fn indexes_subobject(tree: &Tree) -> bool {
    let names = Names::new(tree);
    let mut subscripts = tree.of_kind("subscript_expression");
    subscripts.any(|it| {
        !has_a_literal_index(it)
            && it.field("argument").is_some_and(|base| is_array_subobject(base, &names))
            && is_run_on_device(it)
    })
}

/// Whether `array` is inside another object, as a member or as a row.
pub fn is_array_subobject(array: Node, names: &Names) -> bool {
    let (mut base, mut indices) = (array, 0);
    while let Some(inner) = base.field("argument").filter(|_| base.kind() == "subscript_expression")
    {
        (base, indices) = (inner, indices + 1);
    }
    let is_a_name = matches!(base.kind(), "identifier" | "field_expression");
    let Some(name) = names.at(base.span().end - 1).filter(|_| is_a_name) else { return false };
    let has_more_dimensions = |(at, _): &(usize, Node)| {
        let around = array.tree().owner(*at).upwards().skip(1);
        around.take_while(|it| it.kind() == "array_declarator").count() > indices
    };
    (indices > 0 || name.sort == NameKind::Field)
        && name.declarations.iter().any(has_more_dimensions)
}

/// The expressions that a thread evaluates.
pub fn on_the_device<'a>(tree: &'a Tree) -> impl Iterator<Item = Node<'a>> {
    // The grammar gives no role to the left side of an assignment.
    let is_expression =
        |node: &Node| node.is(Role::Expression) || node.kind() == "subscript_expression";
    tree.nodes().filter(is_expression).filter(|node| is_run_on_device(*node))
}

struct Instrumenter<'a> {
    names: &'a Names<'a>,
    locals: HashSet<&'a str>,
    level: Level,
}

impl Instrumenter<'_> {
    fn of(&self, node: Node) -> Option<Wrapper> {
        let is_complete = self.level >= Level::Complete;
        if is_complete && let Some((operand, function)) = constrained_operand(node, self.names) {
            return Some(Wrapper::call(operand, function));
        }
        let operand = node.field("left").or(node.field("argument"))?;
        let function = match (node.kind(), &node.operator()[..]) {
            ("binary_expression", "+") if is_complete && self.reads_an_array(node) => {
                "checked_access"
            }
            ("binary_expression", "+" | "-" | "*") => "read",
            ("binary_expression", "<<") if is_complete => "read",
            ("subscript_expression", _)
                if is_complete && (self.may_be_local(operand) || self.may_overrun(node)) =>
            {
                if is_operand_of(node, "&") {
                    "read"
                } else {
                    "checked_access"
                }
            }
            ("subscript_expression", _) if self.may_be_local(operand) => "read",
            ("unary_expression", _) if node.first_word() == "-" => "read",
            ("assignment_expression", "+=" | "-=" | "*=") | ("update_expression", _) => "written",
            ("assignment_expression", "<<=") if is_complete => "written",
            _ => return None,
        };
        let (tree, end) = (node.tree(), operand.span().end);
        // `(T)-x` parses as a subtraction when T is not known to be a type.
        let is_a_cast = tree.owner(end - 1).kind() == "parenthesized_expression"
            && tree.owner(end - 1).span().len() == 3
            && tree.owner(end - 1).parent_kind() != "sizeof_expression"
            && self.is_a_type(operand, end - 2);
        // No reference can bind to a bit-field, so it is skipped. If its arithmetic wraps, that is
        // still a doubt.
        let is_unbound = self.names.at(end - 1).is_some_and(|field| {
            let is_a_number = |(_, it): &(usize, Node)| it.field("type").is_some_and(is_primitive);
            is_a_bit_field(field)
                && (function == "written" || !field.declarations.iter().all(is_a_number))
        });
        (!is_a_cast && !is_unbound).then(|| Wrapper::call(operand, function))
    }

    fn is_a_type(&self, within: Node, name: usize) -> bool {
        let is_declared_so = |symbol: &Symbol| match symbol.sort {
            NameKind::Class | NameKind::Alias => true,
            NameKind::TemplateParameter => {
                symbol.declarations[0].1.kind().contains("type_parameter_declaration")
            }
            _ => false,
        };
        within.tree().word(name).ends_with("_t") || self.names.at(name).is_some_and(is_declared_so)
    }

    /// Whether `base` may be a local array. An array outside any function keeps its bounds in PTX.
    fn may_be_local(&self, base: Node) -> bool {
        self.locals.contains(base.first_word()) || base.has_word("(")
    }

    fn may_overrun(&self, subscript: Node) -> bool {
        let Some(base) = subscript.field("argument") else { return false };
        // A host constant or a static constant member has no address on the device.
        let lacks_an_address = |at: usize| {
            let is_constant = |(_, declaration): &(usize, Node)| {
                let is_static =
                    declaration.kind() == "declaration" || declaration.has_word("static");
                is_static
                    && has_specifier(*declaration, &["const", "constexpr"])
                    && !has_specifier(*declaration, &["__device__", "__constant__"])
            };
            let symbol = self.names.at(at).filter(|symbol| !symbol.is_local);
            base.tree().word(at) == "::"
                || symbol.is_some_and(|symbol| symbol.declarations.iter().any(is_constant))
        };
        // The compiler warns of a literal index that is too large.
        !has_a_literal_index(subscript) && !base.span().any(lacks_an_address)
    }

    /// Whether `sum` is dereferenced and starts with an array, as in `*(s.row + i)`.
    fn reads_an_array(&self, sum: Node) -> bool {
        let name = sum.field("left").and_then(|left| self.names.at(left.span().end - 1));
        is_operand_of(sum, "*") && name.is_some_and(|name| is_declared_as(name, "array_declarator"))
    }

    /// Instruments a cast that may overstate a variable's alignment. The interpreter itself checks
    /// accesses through other pointers.
    fn of_cast(&self, cast: Cast) -> Option<Wrapper> {
        let names_a_variable = |at: usize| {
            self.names.at(at).is_some_and(|name| is_declared_as(name, "array_declarator"))
        };
        let is_of_a_variable =
            cast.operand.has_word("&") || cast.operand.span().any(names_a_variable);
        let is_to_data = cast.target.tokens().last()?.text == "*" && !cast.target.has_word("(");
        if !(cast.is_a_pun() && is_to_data && is_of_a_variable && is_run_on_device(cast.whole)) {
            return None;
        }
        // An access to a single member of the new type may be narrow enough to be aligned.
        let is_accessed = cast.dereference().is_some_and(|(access, _)| {
            let is_in_part =
                enclosing_expression(access).is_some_and(|it| it.kind() == "field_expression");
            !is_in_part && !is_operand_of(access, "&")
        });
        let closing = format!(", {})", u8::from(is_accessed));
        Some(Wrapper { closing, ..Wrapper::call(cast.whole, "punned") })
    }
}

/// An operand of `node`, or `node` itself, for which C++ forbids some values, and the name of the C++
/// function that checks it.
pub fn constrained_operand<'a>(node: Node<'a>, names: &Names) -> Option<(Node<'a>, &'static str)> {
    let (tree, span) = (node.tree(), node.span());
    match node.kind() {
        "call_expression" => {
            let callee = tree.word(node.field("function")?.span().end - 1);
            let mut arguments = node.field("arguments")?.children();
            let only = arguments.next().filter(|_| arguments.len() == 0)?;
            if ABS_FUNCTIONS.contains(&callee) && only.kind() != "initializer_list" {
                return Some((only, "checked_negation"));
            }
            ZERO_COUNTS.iter().any(|it| callee.starts_with(it)).then_some((only, "nonzero_bits"))
        }
        "this" => {
            let is_a_value = !matches!(
                node.parent_kind(),
                "field_expression" | "pointer_expression" | "lambda_capture_specifier"
            );
            is_a_value.then_some((node, "checked_reference"))
        }
        "pointer_expression" if node.first_word() == "&" && span.len() == 2 => {
            let name = names.at(span.start + 1).filter(|name| name.is_local)?;
            let is_punned = tree.word_before(span.start) == ")"
                && tree.word(span.start.wrapping_sub(2)) == "*"
                || node.parent_kind() == "argument_list";
            (is_declared_as(name, "reference_declarator") && !is_punned)
                .then_some((node, "checked_reference"))
        }
        _ => None,
    }
}

/// Whether the declarator around the symbol's name is of this kind, in any of its declarations.
pub fn is_declared_as(symbol: &Symbol, kind: &str) -> bool {
    symbol.declarations.iter().any(|(name, it)| it.tree().owner(*name).parent_kind() == kind)
}

/// Whether the index is a non-negative literal. The grammar counts a minus sign as part of the number.
pub fn has_a_literal_index(subscript: Node) -> bool {
    let index = subscript.field("indices").and_then(|list| list.children().next());
    index.is_none_or(|index| index.kind() == "number_literal" && index.first_word() != "-")
}

fn is_a_bit_field(symbol: &Symbol) -> bool {
    symbol.sort == NameKind::Field
        && symbol.declarations.iter().any(|(name, it)| it.tree().word(name + 1) == ":")
}

/// The expression around `node`, ignoring parentheses.
fn enclosing_expression(node: Node) -> Option<Node> {
    node.upwards().skip(1).find(|it| it.kind() != "parenthesized_expression")
}

/// Whether `node` is the operand of a unary `*` or `&`.
fn is_operand_of(node: Node, operator: &str) -> bool {
    enclosing_expression(node)
        .is_some_and(|it| it.kind() == "pointer_expression" && it.first_word() == operator)
}

fn local_names<'a>(tree: &'a Tree) -> HashSet<&'a str> {
    let is_local = |node: &Node| {
        node.kind().ends_with("declaration")
            && node.upwards().any(|around| around.kind() == "function_definition")
    };
    let declarators = tree.nodes().filter(is_local).flat_map(|node| node.fields("declarator"));
    declarators.filter_map(declared_name).map(|name| name.first_word()).collect()
}
