//! Property tests: tokens that are printed in any layout and read back are the same tokens.

use crate::shrink::case::{Language, Layout};
use crate::shrink::language;
use crate::shrink::source::{Directive, Source, ptx};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use std::path::Path;

/// Tokens that could paste together or open a comment, and keywords that affect the layout.
const CPP_TOKENS: &str = r#"a b u8 L R e é _1 0 1 1. .5 1e+3f 0x1p-2 1'000 "" "a\"b" L"x" 'c' '\''
    R"x(")x" + ++ - -- -> * / % & && | || ^ ! ~ = == < << <<< <= > >> >= >>= ? : :: . ... , ; ( ) [ ]
    { } int if else for case template struct operator asm return __global__"#;
const CPP_DIRECTIVES: [&str; 6] = [
    "#include <a/b.h>",
    "#pragma unroll",
    "#define F(x) x##1",
    "#define G (1)",
    "#if A > 1",
    "#endif",
];
const SEPARATORS: [&str; 6] = [" ", " ", "\n", "\n\n\n\n\n\t", " /* c */ ", " // c\n"];

const PTX_STATEMENTS: [&str; 16] = [
    ".version 8.0",
    ".target sm_90a , debug",
    ".visible .entry k ( .param .u64 .ptr .align 8 p , .param .b8 s [ 16 ] ) .maxntid 32 , 1 , 1 {",
    ".func ( .reg .b32 r ) f ( ) ;",
    ".global .b8 g [ 3 ] = { 1 , - 2 , 0x3 } ;",
    ".reg .b32 %r < 9 > ;",
    ".pragma \"nounroll\" ;",
    "{",
    "}",
    "$L_1 :",
    "@ ! %p1 bra.uni $L_1 ;",
    "ld.global.L1::no_allocate.v2.u32 { %r1 , _ } , [ %rd1 + - 4 ] ;",
    "setp.lt.f32 %p1 | %p2 , 0f3F800000 , - 1.5e-3 ;",
    "mov.u32 %r1 , %tid.x ;",
    "call.uni ( r ) , f , ( a , b ) ;",
    "ret ;",
];

/// Random tokens and directives. They need not be valid C++, as many candidates are not.
fn cpp_text() -> impl Strategy<Value = String> {
    let token = (select(Vec::from_iter(CPP_TOKENS.split_whitespace())), select(&SEPARATORS[..]))
        .prop_map(|(token, separator)| format!("{token}{separator}"));
    let directive = select(&CPP_DIRECTIVES[..]).prop_map(|line| format!("\n{line}\n"));
    vec(prop_oneof![15 => token, 1 => directive], 0..60).prop_map(|pieces| pieces.concat())
}

/// Valid statements in random order, with random whitespace and comments between their tokens.
fn ptx_text() -> impl Strategy<Value = String> {
    (vec(select(&PTX_STATEMENTS[..]), 0..20), vec(select(&SEPARATORS[..]), 1..8)).prop_map(
        |(statements, separators)| {
            let tokens = statements.iter().flat_map(|statement| statement.split(' '));
            tokens.zip(separators.iter().cycle()).flat_map(|(token, gap)| [token, gap]).collect()
        },
    )
}

fn language(file: &str) -> &'static dyn Language {
    language::of(Path::new(file))
}

fn tokens(source: &Source) -> Vec<(&str, Directive)> {
    source.tokens.iter().map(|token| (&token.text[..], token.directive)).collect()
}

proptest! {
    #![proptest_config(super::seeded(300))]

    #[test]
    fn cpp_reads_back_as_the_same_tokens(text in cpp_text()) {
        let cuda = language("k.cu");
        let source = cuda.read(&text, "k.cu");
        for layout in [Layout::Tidy, Layout::Verbatim, Layout::Located] {
            let printed = cuda.write(&source, layout);
            let again = cuda.read(&printed, "k.cu");
            prop_assert_eq!(tokens(&again), tokens(&source), "{}", printed);
            prop_assert_eq!(again.count(), source.count(), "{}", printed);
        }
    }

    #[test]
    fn ptx_reads_back_as_the_same_tokens(text in ptx_text()) {
        let language = language("k.ptx");
        let source = language.read(&text, "k.ptx");
        for layout in [Layout::Tidy, Layout::Verbatim, Layout::Located] {
            let printed = language.write(&source, layout);
            let mut again = language.read(&printed, "k.ptx");
            if layout == Layout::Located {
                // This layout adds `.loc` and `.file` directives.
                let added = ptx::statements(&again.tokens)
                    .into_iter()
                    .filter(|statement| statement.kind == ptx::StatementKind::Debug);
                again = again.spliced(added.map(|statement| (statement.span, &[][..])));
            }
            prop_assert_eq!(tokens(&again), tokens(&source), "{}", printed);
        }
    }
}
