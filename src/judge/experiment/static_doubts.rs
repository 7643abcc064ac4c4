//! Finds the doubts that are visible in a source and its unoptimised build: constructs that let two
//! right builds differ, and that no run can check.

use super::casts::Cast;
use super::instrument::expressions::{is_array_subobject, on_the_device};
use super::{Doubts, SourceDoubt};
use crate::emulator::interpreter::{Run, UnspecifiedBehaviour};
use crate::findings::Site;
use crate::ptx::launch::Plan;
use crate::ptx::{Feature, Ptx};
use crate::shrink::source::{
    Assembly, NameKind, Names, Node, Source, Token, Tree, closing, declared_name, unquote,
};
use crate::shrink::types::padding;
use regex::Regex;
use std::sync::LazyLock;

/// The numbers of the front end's warnings about undefined behaviour, which count even in code that no
/// run reaches.
const UNDEFINED_BEHAVIOUR_WARNINGS: [u32; 11] =
    [39, 61, 62, 63, 117, 175, 430, 549, 836, 940, 1056];

/// The assumptions that cannot be checked. The instrumented build checks the others.
const ASSUMPTIONS: [&str; 2] = ["__builtin_assume_aligned", "__nv_pure__"];
#[rustfmt::skip]
pub const TRUSTED_ATTRIBUTES: [&str; 10] = [
    "const", "pure", "noreturn", "malloc", "nonnull", "returns_nonnull", "assume", "assume_aligned",
    "alloc_size", "alloc_align",
];

/// The maths functions that need not round correctly. The compiler folds calls on constants with the
/// host's versions.
static INEXACT: LazyLock<Regex> = LazyLock::new(|| {
    let stems =
        "a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|hypot|erfc?|[lt]gamma";
    Regex::new(&format!("^({stems})f?$")).unwrap()
});

/// Lists a case's doubts. `cpp` is its source if that is C++, `ptx` is its unoptimised build, and `run`
/// is the checked run of that.
pub fn found_in(cpp: Option<&Source>, ptx: &Ptx, run: &Run) -> Doubts {
    let mut doubts = cpp.map(in_the_syntax).unwrap_or_default();
    let calls = |is_named: &dyn Fn(&str) -> bool| -> Vec<_> {
        let is_call = |pair: &&[Token]| pair[1].text == "(" && is_named(&pair[0].text);
        let pairs = cpp.iter().flat_map(|source| source.tokens.windows(2));
        pairs.filter(is_call).map(|pair| pair[0].site()).collect()
    };
    for finding in &run.findings {
        doubts.add(SourceDoubt::Finding(finding.kind), finding.sites.clone());
    }
    for behaviour in [UnspecifiedBehaviour::Placement, UnspecifiedBehaviour::SignOfZero] {
        if let Some(sites) = run.unspecified.get(&behaviour) {
            doubts.add(SourceDoubt::UnspecifiedBehaviour(behaviour), sites.clone());
        }
    }
    if run.rescheduled.has_unfinished_run {
        doubts.add(SourceDoubt::Schedule, []);
    }
    for (number, location) in
        ptx.warnings.iter().filter(|it| UNDEFINED_BEHAVIOUR_WARNINGS.contains(it.0))
    {
        doubts.add(
            SourceDoubt::Warning(*number),
            location.clone().map(|(file, line)| Site { file, line }),
        );
    }

    if ptx.has(Feature::FloatArithmetic) {
        doubts.add_at(SourceDoubt::Approximation, calls(&|name| INEXACT.is_match(name)));
    }
    if ptx.has(Feature::Approximation) {
        doubts.add(SourceDoubt::Approximation, []);
    }
    if ptx.has(Feature::ActiveMask) {
        doubts.add(SourceDoubt::Convergence, calls(&|name| name == "__activemask"));
    }
    if ptx.has(Feature::ReadOnlyLoad) {
        doubts.add(SourceDoubt::ReadOnlyLoad, calls(&|name| name == "__ldg"));
    }
    doubts
}

fn in_the_syntax(source: &Source) -> Doubts {
    let (tokens, tree, mut doubts) = (&source.tokens, source.parse(), Doubts::default());
    doubts.add_at(SourceDoubt::Assumption, assumptions(tokens));
    doubts.add_at(SourceDoubt::UndeclaredAssembly, undeclared_assembly(tokens));
    let site = |cast: Cast| tokens[cast.target.span().start].site();
    let puns = Cast::all_in(&tree).filter(|cast| cast.is_a_pun());
    doubts.add_at(SourceDoubt::PointerCast, puns.map(site));
    let const_casts = Cast::all_in(&tree).filter(|cast| exposes_a_constant(*cast));
    doubts.add_at(SourceDoubt::ConstCast, const_casts.map(site));
    doubts.add_at(SourceDoubt::DynamicType, changes_of_type(&tree));
    doubts
}

/// The doubts that most code has. The search ignores them, and before a verdict the kernels in `probes`
/// test whether the compiler exploits them, which most do not.
pub fn for_probes(source: &Source, unoptimised: &Ptx, plan: &Plan) -> Doubts {
    let (tokens, mut doubts) = (&source.tokens, Doubts::default());
    let named =
        |word: &'static str| tokens.iter().filter(move |it| it.text == word).map(|it| it.site());
    let is_void =
        |pair: &&[Token]| pair[0].text == "void" && matches!(&pair[1].text[..], "*" | "const");
    let voids = tokens.windows(2).filter(is_void).map(|pair| pair[0].site());
    doubts.add_at(SourceDoubt::PointerCast, named("union").chain(voids));
    if has_aliased_buffers(plan) {
        doubts.add(SourceDoubt::PointerCast, []);
    }
    if unoptimised.has(Feature::FloatToInteger) {
        doubts.add(SourceDoubt::Conversion, []);
    }
    doubts.add_at(SourceDoubt::ValueRange, named("bool").chain(named("enum")));
    doubts.add_at(SourceDoubt::MemberBounds, decayed_subobjects(&source.parse()));
    doubts
}

/// Where an array member or a row decays to a pointer, so that the instrumentation loses its bounds.
fn decayed_subobjects(tree: &Tree) -> Vec<Site> {
    let names = Names::new(tree);
    let decays = |it: &Node| {
        let is_indexed = it.parent_kind() == "subscript_expression";
        let is_taken = |element: Node| tree.word_before(element.span().start) == "&";
        (!is_indexed || it.parent().is_some_and(is_taken)) && is_array_subobject(*it, &names)
    };
    on_the_device(tree).filter(decays).map(|it| tree.tokens[it.span().start].site()).collect()
}

/// Whether a kernel is given two pointers into one buffer, which may be of two types.
fn has_aliased_buffers(plan: &Plan) -> bool {
    plan.launches.iter().any(|launch| {
        let images = launch.args.iter().chain(plan.buffers.iter().map(|buffer| &buffer.image));
        let mut seen = std::collections::HashSet::new();
        images.flat_map(|image| &image.pointers).any(|pointer| !seen.insert(pointer.buffer))
    })
}

/// Finds casts to a function type or to a class that may be polymorphic, explicit destructor calls, and
/// placement `new` in polymorphic code.
fn changes_of_type(tree: &Tree) -> Vec<Site> {
    let (names, is_polymorphic) = (Names::new(tree), tree.root().has_word("virtual"));
    let is_a_function =
        |node: Node| node.descendants().any(|it| it.kind().ends_with("function_declarator"));
    let names_such_a_type = |at: usize| match names.at(at) {
        Some(name) if name.sort == NameKind::Alias => {
            name.declarations.iter().any(|it| is_a_function(it.1))
        }
        Some(name) => name.sort == NameKind::Class && is_polymorphic,
        None => false,
    };
    let mut positions = Vec::new();
    for target in tree.of_kind("type_descriptor").filter(|it| Cast::to(*it).is_some()) {
        if is_a_function(target) || target.span().any(names_such_a_type) {
            positions.push(target.span().start);
        }
    }
    for at in 0..tree.tokens.len() {
        let destroys = tree.word(at) == "~" && matches!(tree.word_before(at), "." | "->");
        let replaces = is_polymorphic && tree.word(at) == "new" && tree.word(at + 1) == "(";
        if destroys || replaces {
            positions.push(at);
        }
    }
    positions.into_iter().map(|at| tree.tokens[at].site()).collect()
}

/// Whether this is a `const_cast`, or a cast that drops the `const` of a variable that it names.
fn exposes_a_constant(cast: Cast) -> bool {
    let is_const_object = |declaration: Node| {
        let is_named = |declarator: Node| {
            let is_object = !declarator
                .tokens()
                .iter()
                .take_while(|it| it.text != "=")
                .any(|it| it.text == "*");
            is_object
                && declared_name(declarator).is_some_and(|name| {
                    cast.operand.span().any(|at| {
                        let (tree, name) = (declaration.tree(), name.first_word());
                        let is_address = tree.word_before(at) == "&"
                            || (declarator.has_word("[") && tree.word(at + 1) != "[");
                        tree.word(at) == name && (is_address || cast.target.has_word("&"))
                    })
                })
        };
        let mut head = declaration.tokens().iter().take_while(|token| token.text != "=");
        head.any(|it| matches!(&it.text[..], "const" | "constexpr"))
            && declaration.fields("declarator").any(is_named)
    };
    let may_drop_it = cast.whole.kind() == "cast_expression" && !cast.target.has_word("const");
    cast.whole.first_word() == "const_cast"
        || (may_drop_it && cast.whole.tree().of_kind("declaration").any(is_const_object))
}

/// The structs with padding whose bytes the source may access as another type.
pub fn exposed_padding(source: &Source, unoptimised: &Ptx) -> Vec<Site> {
    let exposes_bytes = |token: &Token| {
        token.text.ends_with("memcpy") || token.text == "union" || token.text.ends_with("bit_cast")
    };
    if !source.tokens.iter().any(exposes_bytes) && Cast::all_in(&source.parse()).next().is_none() {
        return Vec::new();
    }
    let first_mention = |name: String| source.tokens.iter().find(|token| token.text == name);
    padding::padded_classes(unoptimised)
        .into_iter()
        .filter_map(first_mention)
        .map(|it| it.site())
        .collect()
}

fn assumptions(tokens: &[Token]) -> Vec<Site> {
    let is_trusted = |token: &Token| TRUSTED_ATTRIBUTES.contains(&token.text.trim_matches('_'));
    let begins_assumption =
        |&(at, pair): &(usize, &[Token])| match (&pair[0].text[..], &pair[1].text[..]) {
            ("__attribute__", "(") | ("[", "[") => {
                closing(tokens, at + 1).is_some_and(|end| tokens[at..end].iter().any(is_trusted))
            }
            (word, _) => ASSUMPTIONS.contains(&word),
        };
    tokens
        .windows(2)
        .enumerate()
        .filter(begins_assumption)
        .map(|(_, pair)| pair[0].site())
        .collect()
}

/// An `asm` statement that does more than it declares.
pub struct UndeclaredAssembly {
    pub statement: Assembly,
    pub lacks_volatile: bool,
    pub lacks_clobber: bool,
}

fn undeclared_assembly(tokens: &[Token]) -> Vec<Site> {
    undeclared(tokens).iter().map(|it| tokens[it.statement.span.start].site()).collect()
}

pub fn undeclared(tokens: &[Token]) -> Vec<UndeclaredAssembly> {
    let with_code = |statement: Assembly| {
        let code: String =
            tokens[statement.code.clone()].iter().map(|it| unquote(&it.text)).collect();
        (statement, code.replace("\\n", " ").replace("\\t", " "))
    };
    let all: Vec<_> = Assembly::all_in(tokens).map(with_code).collect();
    let shares_a_carry = all.iter().any(|(_, code)| reads_earlier_carry(code));
    let shares_a_register = all.iter().any(|(_, code)| declares_outer_register(code));
    let classify = |(statement, code): (Assembly, String)| {
        let is_in_the_chain =
            shares_a_carry && (reads_earlier_carry(&code) || code.contains(".cc"));
        let lacks_clobber = orders_memory(&code) && !statement.clobbers_memory;
        let lacks_volatile = !statement.is_volatile
            && (shares_a_register || is_in_the_chain || has_hidden_operands(&code));
        (lacks_clobber || lacks_volatile || writes_an_input(&code, statement.outputs.len()))
            .then_some(UndeclaredAssembly { statement, lacks_volatile, lacks_clobber })
    };
    all.into_iter().filter_map(classify).collect()
}

fn orders_memory(code: &str) -> bool {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[|\b(bar|barrier|membar|fence|cp)\.").unwrap());
    PATTERN.is_match(code)
}

/// Whether the code depends on memory, other lanes or the time.
fn has_hidden_operands(code: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(shfl|vote|match|redux|elect|activemask)\.|%clock|%globaltimer").unwrap()
    });
    orders_memory(code) || PATTERN.is_match(code)
}

/// Whether the code declares a register outside braces, which later `asm` statements can use.
fn declares_outer_register(code: &str) -> bool {
    code.split_once(".reg").is_some_and(|(before, _)| !before.contains('{'))
}

/// Whether the code reads the carry flag that an earlier `asm` statement set.
fn reads_earlier_carry(code: &str) -> bool {
    static FIRST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(addc|subc|madc)\.|\.cc\b").unwrap());
    FIRST.captures(code).is_some_and(|first| first.get(1).is_some())
}

fn writes_an_input(code: &str, outputs: usize) -> bool {
    static DESTINATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b([a-z]\w*)\.[\w.:]+\s+%(\d+)\s*,").unwrap());
    DESTINATION.captures_iter(code).any(|found| {
        !found[1].starts_with("bar") && found[2].parse().is_ok_and(|n: usize| n >= outputs)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shrink::source::words;

    #[test]
    fn only_attributes_that_the_compiler_trusts_are_assumptions() {
        for (text, assumes) in [
            ("__attribute__((noinline, __const__)) int f();", true),
            ("[[gnu::pure]] int f();", true),
            ("[[noreturn]] void f();", true),
            ("p = __builtin_assume_aligned(p, 16);", true),
            ("__attribute__((aligned(16))) const int a = malloc(1);", false),
            ("[[nodiscard]] const int f();", false),
        ] {
            assert_eq!(!assumptions(&words(text)).is_empty(), assumes, "{text}");
        }
    }

    #[test]
    fn a_member_or_a_row_decays_unless_it_is_indexed() {
        for (statement, decays) in [
            ("g(s.row);", true),
            ("g(&s.row[0]);", true),
            ("g(grid[i]);", true),
            ("i = s.row[i] + grid[i][i] + s.next;", false),
            ("g(flat, flat[i]);", false),
        ] {
            let text = format!(
                "struct S {{ int row[2], next; }};
                 __device__ void f(S s, int i) {{ int grid[2][2], flat[2]; {statement} }}"
            );
            assert_eq!(
                !decayed_subobjects(&Tree::new(&words(&text))).is_empty(),
                decays,
                "{statement}"
            );
        }
    }

    #[test]
    fn only_some_casts_and_calls_can_confuse_types() {
        for (text, confuses) in [
            ("int g() { return ((int (*)(float))f)(1); }", true),
            ("using F = int (*)(float); int g() { return reinterpret_cast<F>(f)(1); }", true),
            (
                "struct D : B { virtual int f(); }; int g(B* b) { return static_cast<D*>(b)->f(); }",
                true,
            ),
            ("struct D { virtual int f(); }; void g(void* p) { new (p) D; }", true),
            ("void g(S* s) { s->~S(); }", true),
            ("struct D : B { ~D(); }; int g(B* b) { return ~static_cast<D*>(b)->x; }", false),
            (
                "struct D { virtual int f(); }; int g(void* p) { return *(int*)p + (int)1.f; }",
                false,
            ),
        ] {
            assert_eq!(!changes_of_type(&Tree::new(&words(text))).is_empty(), confuses, "{text}");
        }
    }

    #[test]
    fn assembly_that_declares_all_that_it_does_is_in_no_doubt() {
        for text in [
            r#"asm("add.s32 %0, %1, 1;" : "=r"(a) : "r"(b[0]));"#,
            r#"asm("add.cc.u32 %0, %2, 1;\n\t" "addc.u32 %1, 0, 0;" : "=r"(a), "=r"(b) : "r"(c));"#,
            r#"asm volatile("add.cc.u32 %0, %0, 1;" : "+r"(a)); asm volatile("addc.u32 %0, 0, 0;" : "=r"(b));"#,
            r#"asm volatile("ld.global.s32 %0, [%1];" : "=r"(a) : "l"(p) : "memory");"#,
            r#"asm("bar.sync %0, %1;" :: "r"(a), "r"(b) : "memory");"#,
            r#"asm("{ .reg .b32 t; mov.b32 t, 1; mov.b32 %0, t; }" : "=r"(a));"#,
            "asm(",
        ] {
            assert!(undeclared_assembly(&words(text)).is_empty(), "{text}");
        }
    }

    #[test]
    fn assembly_that_does_more_than_it_declares_is_in_doubt() {
        for text in [
            r#"asm volatile("st.global.s32 [%0], 9;" :: "l"(p));"#,
            r#"asm("ld.global.s32 %0, [%1];" : "=r"(a) : "l"(p) : "memory");"#,
            r#"asm volatile("\n\tbar.sync 0;");"#,
            r#"asm("add.cc.u32 %0, %0, 1;" : "+r"(a)); asm volatile("addc.u32 %0, 0, 0;" : "=r"(b));"#,
            r#"asm("mov.u32 %0, %clock;" : "=r"(a));"#,
            r#"asm volatile(".reg .b32 t;"); asm("mov.b32 %0, t;" : "=r"(a));"#,
            r#"asm("add.s32 %1, %1, 1; mov.b32 %0, %1;" : "=r"(a) : "r"(b));"#,
        ] {
            assert!(!undeclared_assembly(&words(text)).is_empty(), "{text}");
        }
    }
}
