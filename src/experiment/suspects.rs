//! Finds the doubts that can be read off a source and its unoptimised build: what lets two right
//! builds differ, and no run can check.

use super::{Doubt, Doubts};
use crate::execution::Site;
use crate::interpreter::Run;
use crate::ptx::{Feature, Ptx};
use crate::source::{Assembly, Node, Source, Token, closing, unquote};
use regex::Regex;
use std::sync::LazyLock;

/// The front end's warnings that name undefined behaviour, even where no run reaches it.
const TELLING_WARNINGS: [u32; 11] = [39, 61, 62, 63, 117, 175, 430, 549, 836, 940, 1056];

const ASSUMPTIONS: [&str; 5] = [
    "__builtin_assume",
    "__builtin_assume_aligned",
    "__builtin_unreachable",
    "__assume",
    "__nv_pure__",
];
#[rustfmt::skip]
const TRUSTED_ATTRIBUTES: [&str; 10] = [
    "const", "pure", "noreturn", "malloc", "nonnull", "returns_nonnull", "assume", "assume_aligned",
    "alloc_size", "alloc_align",
];

/// The maths functions that need not round correctly. On constants, the host's versions are used.
static INEXACT: LazyLock<Regex> = LazyLock::new(|| {
    let stems =
        "a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|hypot|erfc?|[lt]gamma";
    Regex::new(&format!("^({stems})f?$")).unwrap()
});

/// `ptx` is unoptimised, and `run` is its checked run.
pub fn found_in(source: &Source, ptx: &Ptx, run: &Run) -> Doubts {
    let (tokens, mut doubts) = (&source.tokens, Doubts::default());
    let calls = |is_named: &dyn Fn(&str) -> bool| -> Vec<_> {
        let is_call = |pair: &&[Token]| pair[1].text == "(" && is_named(&pair[0].text);
        tokens.windows(2).filter(is_call).map(|pair| pair[0].site()).collect()
    };
    for finding in &run.findings {
        doubts.add(Doubt::Finding(finding.kind), finding.sites.clone());
    }
    for (liberty, sites) in &run.liberties {
        doubts.add(Doubt::Liberty(*liberty), sites.clone());
    }
    for number in TELLING_WARNINGS.into_iter().filter(|number| ptx.warnings.contains(number)) {
        doubts.add(Doubt::Warning(number), []);
    }
    doubts.add_at(Doubt::Assumption, assumptions(tokens));
    doubts.add_at(Doubt::UndeclaredAssembly, undeclared_assembly(tokens));
    doubts.add_at(Doubt::PointerCast, pointer_casts(source));
    if ptx.has(Feature::FloatArithmetic) {
        doubts.add_at(Doubt::Approximation, calls(&|name| INEXACT.is_match(name)));
    }
    if ptx.has(Feature::Approximation) {
        doubts.add(Doubt::Approximation, []);
    }
    if ptx.has(Feature::ActiveMask) {
        doubts.add(Doubt::Convergence, calls(&|name| name == "__activemask"));
    }
    if ptx.has(Feature::ReadOnlyLoad) {
        doubts.add(Doubt::ReadOnlyLoad, calls(&|name| name == "__ldg"));
    }
    doubts
}

/// Casts to a pointer or reference that may break the aliasing rules or expose a constant, which no
/// run can see.
fn pointer_casts(source: &Source) -> Vec<Site> {
    let tree = source.parse();
    let is_pun = |target: &Node| {
        let holder =
            target.upwards().nth(2).filter(|_| target.parent_kind() == "template_argument_list");
        let is_cast = target.parent_kind() == "cast_expression"
            || holder.is_some_and(|name| name.first_word() == "reinterpret_cast");
        let is_bytes = ["char", "uint8_t", "void"].iter().any(|word| target.has_word(word));
        is_cast && (target.has_word("*") || target.has_word("&")) && !is_bytes
    };
    let const_casts = source.tokens.iter().filter(|token| token.text == "const_cast");
    let puns = tree.of_kind("type_descriptor").filter(is_pun).filter_map(|it| it.tokens().first());
    puns.chain(const_casts).map(|token| token.site()).collect()
}

fn assumptions(tokens: &[Token]) -> Vec<Site> {
    let is_trusted = |token: &Token| TRUSTED_ATTRIBUTES.contains(&token.text.trim_matches('_'));
    let begins_one = |&(at, pair): &(usize, &[Token])| match (&pair[0].text[..], &pair[1].text[..])
    {
        ("__attribute__", "(") | ("[", "[") => {
            closing(tokens, at + 1).is_some_and(|end| tokens[at..end].iter().any(is_trusted))
        }
        (word, _) => ASSUMPTIONS.contains(&word),
    };
    tokens.windows(2).enumerate().filter(begins_one).map(|(_, pair)| pair[0].site()).collect()
}

fn undeclared_assembly(tokens: &[Token]) -> Vec<Site> {
    let with_code = |one: Assembly| {
        let code: String = tokens[one.code.clone()].iter().map(|it| unquote(&it.text)).collect();
        (one, code.replace("\\n", " ").replace("\\t", " "))
    };
    let all: Vec<_> = Assembly::all_in(tokens).map(with_code).collect();
    let shares_a_carry = all.iter().any(|(_, code)| takes_a_carry(code));
    let shares_a_register = all.iter().any(|(_, code)| leaves_a_register(code));
    let is_undeclared = |(one, code): &&(Assembly, String)| {
        let is_in_the_chain = shares_a_carry && (takes_a_carry(code) || code.contains(".cc"));
        (orders_memory(code) && !one.clobbers_memory)
            || (!one.is_volatile
                && (shares_a_register || is_in_the_chain || has_hidden_operands(code)))
            || writes_an_input(code, one.outputs.len())
    };
    all.iter().filter(is_undeclared).map(|(one, _)| tokens[one.code.start].site()).collect()
}

fn orders_memory(code: &str) -> bool {
    static SIGN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[|\b(bar|barrier|membar|fence|cp)\.").unwrap());
    SIGN.is_match(code)
}

/// Memory, other lanes or the time.
fn has_hidden_operands(code: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(shfl|vote|match|redux|elect|activemask)\.|%clock|%globaltimer").unwrap()
    });
    orders_memory(code) || SIGN.is_match(code)
}

/// To later statements.
fn leaves_a_register(code: &str) -> bool {
    code.split_once(".reg").is_some_and(|(before, _)| !before.contains('{'))
}

/// From an earlier statement.
fn takes_a_carry(code: &str) -> bool {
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
    use crate::source::words;

    #[test]
    fn only_attributes_that_promise_something_are_assumptions() {
        for (text, assumes) in [
            ("__attribute__((noinline, __const__)) int f();", true),
            ("[[gnu::pure]] int f();", true),
            ("[[noreturn]] void f();", true),
            ("__builtin_unreachable();", true),
            ("__attribute__((aligned(16))) const int a = malloc(1);", false),
            ("[[nodiscard]] const int f();", false),
        ] {
            assert_eq!(!assumptions(&words(text)).is_empty(), assumes, "{text}");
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
    fn other_assembly_is() {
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
