//! The instrumented build: the source with calls that show the interpreter what PTX keeps no trace of.
//! That is `__restrict__` promises, signed and pointer arithmetic, the bounds of members, how long
//! objects live, and where an inlined function ends. `object_marks` has those that every case gets.

pub(super) mod expressions;
mod lifetimes;
mod temporaries;

use super::object_marks::{self, Mark};
use crate::findings::{Finding, Site};
use crate::ptx::{Feature, Ptx};
use crate::shrink::case::{Case, Edit};
use crate::shrink::source::{
    Class, Names, Node, Role, Source, Span, Token, Tree, declared_name, words, words_at,
};
use std::cmp::Reverse;
use std::collections::HashMap;

const PRELUDE: &str = include_str!("../../../kernels/marks/marks.h");
const OBJECTS: &str = include_str!("../../../kernels/marks/objects.h");

/// How much is marked. Each level has the marks of those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    /// What adds little to the length of a run.
    Light,
    /// Signed arithmetic, and no inlining. It is for a source on which the next does not compile.
    Arithmetic,
    Complete,
    /// Also looks at the short steps of pointers, to find where one comes back into its object.
    EveryStep,
}

/// Text before and after some tokens.
pub(super) struct Wrap {
    pub span: Span,
    pub opening: String,
    pub closing: String,
}

impl Wrap {
    pub fn call(operand: Node, function: &str) -> Self {
        let opening = format!("__reduce::{function}(");
        Self { span: operand.span(), opening, closing: ")".into() }
    }
}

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

fn is_constexpr(declaration: Node) -> bool {
    has_specifier(declaration, &["constexpr"])
}

pub(super) fn is_in_a_constexpr_function(node: Node) -> bool {
    node.upwards().any(|it| it.kind() == "function_definition" && is_constexpr(it))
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

/// Whether even a light build has something to mark.
pub fn has_light_marks(source: &Source) -> bool {
    !promises(source).is_empty() || !object_marks::all_in(&source.parse()).is_empty()
}

pub fn marked(case: &Case, level: Level) -> String {
    let tree = case.source.parse();
    let (mut marks, mut wraps) = (Vec::new(), Vec::new());
    for promise in promises(&case.source) {
        if let Some((after, name)) = beginning(&tree, &promise) {
            let id = promise.token;
            let text =
                format!("__reduce::promise __reduce_{id}((const volatile void*)&{name}, {id});");
            marks.push((after + 1..after + 1, text));
        }
    }
    marks.extend(object_marks::all_in(&tree));
    if level != Level::Light {
        let names = Names::new(&tree);
        let uninlined = |(at, token)| Some((at..at + 1, not_inlining(token)?.to_owned()));
        marks.extend(tree.tokens.iter().enumerate().filter_map(uninlined));
        if level >= Level::Complete {
            marks.extend(lifetimes::all_in(&tree, &names));
            wraps = temporaries::all_in(&tree, &names);
        }
        wraps.extend(expressions::all_in(&tree, &names, level));
    }
    let mut prelude = PRELUDE.to_owned();
    if level >= Level::Complete {
        prelude += &format!("#define REDUCE_EVERY_STEP {}\n{OBJECTS}", level == Level::EveryStep);
    }
    with_prelude(&applied(&case.source, marks, wraps), &prelude)
}

/// Of two wraps around the same tokens, the earlier is the outer.
pub(super) fn applied(source: &Source, marks: Vec<Mark>, mut wraps: Vec<Wrap>) -> Source {
    let slots = || vec![String::new(); source.tokens.len() + 1];
    // What stays on the line of the token before, and what goes on the token's own.
    let (mut trailing, mut leading, mut instead) = (slots(), slots(), HashMap::new());
    for (span, text) in marks {
        if span.is_empty() {
            trailing[span.start] += &text;
        } else {
            instead.extend(span.clone().map(|at| (at, String::new())));
            instead.insert(span.start, text);
        }
    }
    wraps.sort_by_key(|wrap| (wrap.span.start, Reverse(wrap.span.end)));
    for Wrap { span, opening, closing } in wraps {
        leading[span.start] += &format!(" {opening} ");
        trailing[span.end].insert_str(0, &closing);
    }
    let splice = |at: usize| {
        let (mut tokens, word) = (words(&trailing[at]), instead.get(&at));
        if let Some(token) = source.tokens.get(at) {
            let own = format!("{}{}", leading[at], word.map_or("", String::as_str));
            tokens.extend(words_at(&own, token));
        }
        (at..at + usize::from(word.is_some()), tokens)
    };
    let is_marked = |at: &usize| {
        !trailing[*at].is_empty() || !leading[*at].is_empty() || instead.contains_key(at)
    };
    let splices = Vec::from_iter((0..trailing.len()).filter(is_marked).map(splice));
    source.spliced(splices.iter().map(|(at, tokens)| (at.clone(), &tokens[..])))
}

pub(super) fn with_prelude(source: &Source, prelude: &str) -> String {
    let text = source.located();
    // After the includes, so that a precompiled header still serves.
    let is_head = |line: &&str| line.trim_start().starts_with('#') && !line.starts_with("#line");
    let head = text.split_inclusive('\n').take_while(is_head).map(str::len).sum();
    let (includes, rest) = text.split_at(head);
    format!("{includes}#line 1 \"reduce marks\"\n{prelude}{rest}")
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
        let text = marked(&Case { source, ..Case::default() }, Level::Arithmetic);
        let (before, after) = text.split_once(PRELUDE).unwrap();
        assert!(before.contains("include") && after.contains("struct S"), "{text}");
    }
}
