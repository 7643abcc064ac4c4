//! What lets two right builds differ, and no run can check. A case that needs any of it is no
//! proof against the compiler.

use crate::source::{Class, Source, Token, closing, unquote};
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
}

impl Unchecked {
    /// The others are settled once the PTX is right.
    pub fn reaches_the_back_end(self) -> bool {
        !matches!(self, Self::Assumption | Self::UndeclaredAssembly)
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Assumption => "an assumption that the compiler takes on trust",
            Self::UndeclaredAssembly => {
                "inline PTX that does more than it declares (is `volatile` or \"memory\" missing?)"
            }
            Self::Approximation => "an approximate function, which a compiler may round otherwise",
            Self::Convergence => "an `__activemask()`, whose lanes the compiler may choose",
            Self::ReadOnlyLoad => {
                "an `__ldg`, whose memory nothing may write while the kernel runs"
            }
        })
    }
}

const ASSUMPTIONS: [&str; 4] =
    ["__builtin_assume", "__builtin_assume_aligned", "__builtin_unreachable", "__assume"];

/// The maths functions that need not round correctly. On constants, the host's versions are used.
static INEXACT: LazyLock<Regex> = LazyLock::new(|| {
    let stems =
        "a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|hypot|erfc?|[lt]gamma";
    Regex::new(&format!("^({stems})f?$")).unwrap()
});

/// `ptx` is unoptimised.
pub fn found_in(source: &Source, ptx: &Ptx) -> BTreeSet<Unchecked> {
    let assumes = source.tokens.iter().any(|token| ASSUMPTIONS.contains(&&token.text[..]));
    let calls_inexact = |pair: &[Token]| pair[1].text == "(" && INEXACT.is_match(&pair[0].text);
    let is_inexact = ptx.has_float_arithmetic() && source.tokens.windows(2).any(calls_inexact);
    let found = [
        (assumes, Unchecked::Assumption),
        (has_undeclared_assembly(&source.tokens), Unchecked::UndeclaredAssembly),
        (ptx.is_approximate() || is_inexact, Unchecked::Approximation),
        (ptx.text.contains("activemask.b32"), Unchecked::Convergence),
        (ptx.text.contains("ld.global.nc."), Unchecked::ReadOnlyLoad),
    ];
    found.into_iter().filter_map(|(is_there, what)| is_there.then_some(what)).collect()
}

/// One `asm` statement.
struct Assembly {
    text: String,
    outputs: usize,
    /// One with no outputs is volatile unasked.
    is_volatile: bool,
    clobbers_memory: bool,
}

fn has_undeclared_assembly(tokens: &[Token]) -> bool {
    let all: Vec<_> = (0..tokens.len()).filter_map(|at| Assembly::at(tokens, at)).collect();
    let shares_a_carry = all.iter().any(Assembly::takes_a_carry);
    all.iter().any(|one| {
        let is_in_the_chain = shares_a_carry && (one.takes_a_carry() || one.text.contains(".cc"));
        (one.orders_memory() && !one.clobbers_memory)
            || (!one.is_volatile && (is_in_the_chain || one.has_hidden_operands()))
            || one.writes_an_input()
    })
}

impl Assembly {
    fn at(tokens: &[Token], start: usize) -> Option<Self> {
        let is_keyword = matches!(&tokens[start].text[..], "asm" | "__asm" | "__asm__");
        let mut next = start + 1..tokens.len().min(start + 3);
        let open = next.find(|&at| is_keyword && tokens[at].text == "(")?;
        let inside = tokens.get(open + 1..closing(tokens, open)?)?;
        let is_text = |token: &&Token| token.class == Class::Text;
        let (code, operands) = inside.split_at(inside.iter().take_while(is_text).count());
        let constraints = || operands.iter().filter(is_text).map(|token| &token.text);
        let outputs = constraints().filter(|text| text.contains(['=', '+'])).count();
        let text: String = code.iter().map(|token| unquote(&token.text)).collect();
        Some(Self {
            text: text.replace("\\n", " ").replace("\\t", " "),
            outputs,
            is_volatile: outputs == 0 || tokens[start + 1].text.contains("volatile"),
            clobbers_memory: constraints().any(|text| text == "\"memory\""),
        })
    }

    fn orders_memory(&self) -> bool {
        static SIGN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[|\b(bar|barrier|membar|fence|cp)\.").unwrap());
        SIGN.is_match(&self.text)
    }

    /// Memory, other lanes or the time.
    fn has_hidden_operands(&self) -> bool {
        static SIGN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(shfl|vote|match|redux|elect|activemask)\.|%clock|%globaltimer").unwrap()
        });
        self.orders_memory() || SIGN.is_match(&self.text)
    }

    /// From an earlier statement.
    fn takes_a_carry(&self) -> bool {
        static FIRST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\b(addc|subc|madc)\.|\.cc\b").unwrap());
        FIRST.captures(&self.text).is_some_and(|first| first.get(1).is_some())
    }

    fn writes_an_input(&self) -> bool {
        static DESTINATION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\b([a-z]\w*)\.[\w.:]+\s+%(\d+)\s*,").unwrap());
        DESTINATION.captures_iter(&self.text).any(|found| {
            !found[1].starts_with("bar") && found[2].parse().is_ok_and(|n: usize| n >= self.outputs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::words;

    #[test]
    fn assembly_that_declares_all_that_it_does_is_in_no_doubt() {
        for text in [
            r#"asm("add.s32 %0, %1, 1;" : "=r"(a) : "r"(b[0]));"#,
            r#"asm("add.cc.u32 %0, %2, 1;\n\t" "addc.u32 %1, 0, 0;" : "=r"(a), "=r"(b) : "r"(c));"#,
            r#"asm volatile("add.cc.u32 %0, %0, 1;" : "+r"(a)); asm volatile("addc.u32 %0, 0, 0;" : "=r"(b));"#,
            r#"asm volatile("ld.global.s32 %0, [%1];" : "=r"(a) : "l"(p) : "memory");"#,
            r#"asm("bar.sync %0, %1;" :: "r"(a), "r"(b) : "memory");"#,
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
            r#"asm("add.s32 %1, %1, 1; mov.b32 %0, %1;" : "=r"(a) : "r"(b));"#,
        ] {
            assert!(has_undeclared_assembly(&words(text)), "{text}");
        }
    }
}
