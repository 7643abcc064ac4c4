//! The marked build: the source with calls that show the interpreter what PTX keeps no trace of.
//! That is `__restrict__` promises, signed arithmetic, which local a constant index belongs to, and
//! where an inlined function ends. `object_marks` adds the rest.

use super::object_marks;
use crate::case::{Case, Edit};
use crate::execution::{Finding, Site};
use crate::ptx::{Feature, Ptx};
use crate::source::{Class, Node, Role, Source, Token, Tree, declared_name, words, words_at};
use std::collections::{HashMap, HashSet};

const PRELUDE: &str = include_str!("../../kernels/marks/marks.h");

/// One `__restrict__` in the source. Its marks bear the index of its token.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Promise {
    #[serde(skip)]
    pub token: usize,
    pub pointer: String,
    pub site: Site,
}

impl Promise {
    pub fn is_broken_in(&self, finding: &Finding) -> bool {
        finding.promise == Some(self.token as u32)
    }

    pub fn removal(&self) -> Edit {
        Edit::Splice(self.token..self.token + 1, Vec::new())
    }
}

pub fn promises(source: &Source) -> Vec<Promise> {
    let qualifiers =
        source.tokens.iter().enumerate().filter(|(_, token)| token.text.starts_with("__restrict"));
    let promise = |(at, token): (usize, &Token)| {
        let name = source.tokens[at + 1..].iter().take(2).find(|next| next.class == Class::Name);
        let site = token.site();
        Promise { token: at, pointer: name.map_or(String::new(), |name| name.text.clone()), site }
    };
    qualifiers.map(promise).collect()
}

/// The token after which a promise begins, and its pointer's name. A member's has no such place.
pub fn beginning<'a>(tree: &'a Tree, promise: &Promise) -> Option<(usize, &'a str)> {
    let is_declaration = |node: &Node| node.kind().ends_with("declaration");
    let declaration = tree.owner(promise.token).upwards().find(is_declaration)?;
    let declarator =
        declaration.fields("declarator").find(|one| one.span().contains(&promise.token))?;
    let name = declared_name(declarator)?.first_word();
    if declaration.kind() == "declaration" {
        return (declaration.parent_kind() == "compound_statement")
            .then(|| (declaration.span().end - 1, name));
    }
    let is_function = |node: &Node| {
        node.is(Role::Item) || matches!(node.kind(), "function_definition" | "lambda_expression")
    };
    let function = declaration
        .upwards()
        .find(is_function)
        .filter(|_| declaration.parent_kind() == "parameter_list")?;
    let body = function.field("body").filter(|_| !is_constexpr(function))?;
    Some((body.span().start, name))
}

pub(super) fn has_specifier(declaration: Node, specifiers: &[&str]) -> bool {
    let mut head = declaration.tokens().iter().take_while(|token| token.text != "{");
    head.any(|token| specifiers.contains(&&token.text[..]))
}

pub(super) fn is_constexpr(declaration: Node) -> bool {
    has_specifier(declaration, &["constexpr"])
}

/// What takes the place of a word that has even a `-G` build inline a function.
fn not_inlining(token: &Token) -> Option<&'static str> {
    match &token.text[..] {
        "__forceinline__" => Some("__inline__"),
        "always_inline" | "__always_inline__" => Some("unused"),
        _ => None,
    }
}

/// Without any, all that runs is the toolkit's, which gets no marks.
pub fn has_device_code(source: &Source) -> bool {
    // The toolkit has macros for `__device__` too, all of which say so.
    let signs = ["__device__", "__global__", "constexpr", "__attribute__", "DEVICE", "_API"];
    source.tokens.iter().any(|token| signs.iter().any(|sign| token.text.contains(sign)))
}

/// Whether this unoptimised build may have blurred the bounds of a local, or the end of a function.
pub fn may_be_blurred(source: &Source, ptx: &Ptx) -> bool {
    ptx.has(Feature::LocalVariables) || source.tokens.iter().any(|it| not_inlining(it).is_some())
}

/// Whether even a build that is not thorough has something to mark.
pub fn has_light_marks(source: &Source) -> bool {
    !promises(source).is_empty() || !object_marks::all_in(&source.parse()).is_empty()
}

/// The text of the marked build. Unless it is thorough, it leaves arithmetic and inlining alone.
pub fn marked(case: &Case, is_thorough: bool) -> String {
    let tree = case.source.parse();
    let mut before = vec![String::new(); tree.tokens.len() + 1];
    for promise in promises(&case.source) {
        if let Some((after, name)) = beginning(&tree, &promise) {
            let id = promise.token;
            before[after + 1] +=
                &format!("__reduce::promise __reduce_{id}((const volatile void*)&{name}, {id});");
        }
    }
    let mut instead = HashMap::new();
    for (span, text) in object_marks::all_in(&tree) {
        if span.is_empty() {
            before[span.start] += &text;
        } else {
            instead.extend(span.clone().map(|at| (at, String::new())));
            instead.insert(span.start, text);
        }
    }
    let locals = local_names(&tree);
    // An array outside any function keeps its bounds, and may be one that has no address.
    let may_be_local = |base: Node| locals.contains(base.first_word()) || base.has_word("(");
    for node in
        tree.with_role(Role::Expression).filter(|node| is_thorough && is_run_on_device(*node))
    {
        let operand = node.field("left").or(node.field("argument"));
        let wrapper = match (node.kind(), &node.operator()[..]) {
            ("binary_expression", "+" | "-" | "*") => "read",
            ("subscript_expression", _) if operand.is_some_and(may_be_local) => "read",
            ("unary_expression", _) if node.first_word() == "-" => "read",
            ("assignment_expression", "+=" | "-=" | "*=") | ("update_expression", _) => "written",
            _ => continue,
        };
        // `(T)-x` parses as a subtraction when T is not known to be a type.
        let may_be_cast = |one: &Node| {
            one.kind() == "parenthesized_expression"
                && one.span().len() == 3
                && one.span().start == node.span().start
        };
        let is_type =
            |one: &Node| may_be_cast(one) && tree.word(one.span().start + 1).ends_with("_t");
        if let Some(operand) = operand.filter(|operand| !is_type(operand)) {
            before[operand.span().start] += &format!(" __reduce::{wrapper}(");
            before[operand.span().end].insert(0, ')');
        }
    }
    let stand_in = |at: usize| {
        let word = tree.tokens.get(at).filter(|_| is_thorough).and_then(not_inlining);
        word.or(instead.get(&at).map(String::as_str))
    };
    let splice = |(at, text): (usize, &String)| match stand_in(at) {
        Some(word) => (at..at + 1, words_at(&format!("{text} {word}"), &tree.tokens[at])),
        None => (at..at, words(text)),
    };
    let splices: Vec<_> = before.iter().enumerate().map(splice).collect();
    let text =
        case.source.spliced(splices.iter().map(|(at, tokens)| (at.clone(), &tokens[..]))).located();
    // After the includes, so that a precompiled header still serves.
    let is_head = |line: &&str| line.trim_start().starts_with('#') && !line.starts_with("#line");
    let head = text.split_inclusive('\n').take_while(is_head).map(str::len).sum();
    let (includes, rest) = text.split_at(head);
    format!("{includes}#line 1 \"reduce marks\"\n{PRELUDE}{rest}")
}

fn local_names<'a>(tree: &'a Tree) -> HashSet<&'a str> {
    let is_local = |node: &Node| {
        node.kind().ends_with("declaration")
            && node.upwards().any(|around| around.kind() == "function_definition")
    };
    let declarators = tree.nodes().filter(is_local).flat_map(|node| node.fields("declarator"));
    declarators.filter_map(declared_name).map(|name| name.first_word()).collect()
}

/// The compiler itself refuses an overflow in a constant expression.
pub(super) fn is_run_on_device(node: Node) -> bool {
    let is_constant = |around: Node| {
        matches!(
            around.kind(),
            "template_argument_list"
                | "array_declarator"
                | "static_assert_declaration"
                | "enumerator"
        ) || (around.kind() == "declaration" && is_constexpr(around))
    };
    let function = node.upwards().filter(|around| around.kind() == "function_definition").last();
    let is_device = |function: Node| has_specifier(function, &["__device__", "__global__"]);
    function.is_some_and(is_device) && !node.upwards().any(is_constant)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prelude_stands_before_a_first_word_that_a_pass_wrote() {
        let source = Source::new("#include <a>\nclass S {};", "k.cu");
        let source = source.spliced([(5..6, &words("struct")[..])]);
        let text = marked(&Case { source, ..Case::default() }, true);
        let (before, after) = text.split_once(PRELUDE).unwrap();
        assert!(before.contains("include") && after.trim_start().starts_with("struct"), "{text}");
    }
}
