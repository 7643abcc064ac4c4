//! What lets two right builds differ, and no run can check. A case that needs any of it is no
//! proof against the compiler.

use crate::interpreter::{Liberty, Run};
use crate::source::{Assembly, Source, Token, closing, unquote};
use crate::toolkit::Ptx;
use regex::Regex;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Unchecked {
    Assumption,
    UndeclaredAssembly,
    Approximation,
    Convergence,
    ReadOnlyLoad,
    Liberty(Liberty),
    /// Arithmetic wrapped in the marked build, at a place that has no mark.
    Wrap,
}

impl Unchecked {
    /// The others are settled once the PTX is right.
    pub fn reaches_the_back_end(self) -> bool {
        !matches!(self, Self::Assumption | Self::UndeclaredAssembly | Self::Wrap)
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Assumption => "an assumption or an attribute that the compiler takes on trust",
            Self::UndeclaredAssembly => {
                "inline PTX that does more than it declares (is `volatile` or \"memory\" missing?)"
            }
            Self::Approximation => "an approximate function, which a compiler may round otherwise",
            Self::Wrap => "integer arithmetic that wraps, and may be signed",
            Self::Convergence => "an `__activemask()`, whose lanes the compiler may choose",
            Self::ReadOnlyLoad => {
                "an `__ldg`, whose memory nothing may write while the kernel runs"
            }
            Self::Liberty(Liberty::SignOfZero) => {
                "a minimum or maximum of -0 and +0, of which a compiler may take either"
            }
            Self::Liberty(Liberty::Placement) => {
                "arithmetic on the address of a variable, which the compiler may place elsewhere"
            }
        })
    }
}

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
pub fn found_in(source: &Source, ptx: &Ptx, run: &Run) -> BTreeSet<Unchecked> {
    let calls_inexact = |pair: &[Token]| pair[1].text == "(" && INEXACT.is_match(&pair[0].text);
    let is_inexact = ptx.has_float_arithmetic() && source.tokens.windows(2).any(calls_inexact);
    let found = [
        (has_assumption(&source.tokens), Unchecked::Assumption),
        (has_undeclared_assembly(&source.tokens), Unchecked::UndeclaredAssembly),
        (ptx.is_approximate() || is_inexact, Unchecked::Approximation),
        (ptx.text.contains("activemask.b32"), Unchecked::Convergence),
        (ptx.text.contains("ld.global.nc."), Unchecked::ReadOnlyLoad),
    ];
    let found = found.into_iter().filter_map(|(is_there, what)| is_there.then_some(what));
    found.chain(run.liberties.iter().copied().map(Unchecked::Liberty)).collect()
}

fn has_assumption(tokens: &[Token]) -> bool {
    let is_trusted = |token: &Token| TRUSTED_ATTRIBUTES.contains(&token.text.trim_matches('_'));
    tokens.windows(2).enumerate().any(|(at, pair)| match (&pair[0].text[..], &pair[1].text[..]) {
        ("__attribute__", "(") | ("[", "[") => {
            closing(tokens, at + 1).is_some_and(|end| tokens[at..end].iter().any(is_trusted))
        }
        (word, _) => ASSUMPTIONS.contains(&word),
    })
}

fn has_undeclared_assembly(tokens: &[Token]) -> bool {
    let with_code = |one: Assembly| {
        let code: String = tokens[one.code.clone()].iter().map(|it| unquote(&it.text)).collect();
        (one, code.replace("\\n", " ").replace("\\t", " "))
    };
    let all: Vec<_> = Assembly::all_in(tokens).map(with_code).collect();
    let shares_a_carry = all.iter().any(|(_, code)| takes_a_carry(code));
    let shares_a_register = all.iter().any(|(_, code)| leaves_a_register(code));
    all.iter().any(|(one, code)| {
        let is_in_the_chain = shares_a_carry && (takes_a_carry(code) || code.contains(".cc"));
        (orders_memory(code) && !one.clobbers_memory)
            || (!one.is_volatile
                && (shares_a_register || is_in_the_chain || has_hidden_operands(code)))
            || writes_an_input(code, one.outputs.len())
    })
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
            assert_eq!(has_assumption(&words(text)), assumes, "{text}");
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
            assert!(!has_undeclared_assembly(&words(text)), "{text}");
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
            assert!(has_undeclared_assembly(&words(text)), "{text}");
        }
    }
}
