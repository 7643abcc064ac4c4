//! Tests of the C++ lexer, the printers and name resolution.

use super::*;

const ROW_TOTALS: &str = include_str!("../../../corpus/row_totals/kernel.cu");

#[test]
fn tokens_are_counted_as_cpp_counts_them() {
    assert_eq!(Source::new(ROW_TOTALS, "k.cu").count(), 1587);
    assert_eq!(Source::new("a >>= R\"x(\" )x\" >> 1'000e+3f; // c", "k.cu").count(), 6);
}

#[test]
fn every_layout_keeps_the_tokens() {
    let root = env!("CARGO_MANIFEST_DIR");
    let paths =
        ["corpus", "kernels"].map(|folder| glob::glob(&format!("{root}/{folder}/**/*.cu*")));
    let paths: Vec<_> = paths.into_iter().flatten().flatten().flatten().collect();
    assert!(paths.len() > 10);
    for path in paths {
        let source = Source::new(&std::fs::read_to_string(&path).unwrap(), "k.cu");
        for text in [source.tidy(), source.located(), source.verbatim()] {
            let again = Source::new(&text, "k.cu");
            assert!(same_text(&again.tokens, &source.tokens), "{}", path.display());
            assert_eq!(again.count(), source.count(), "{}", path.display());
        }
    }
}

#[test]
fn the_located_text_keeps_the_users_lines() {
    let source = Source::new("int a;\n# 40 \"b \\\"c\\\".h\"\nint b;\n\n\n\n\n\nint c;\n", "a.cu");
    let again = Source::new(&source.located(), "other.cu");
    let sites: Vec<_> = again.tokens.iter().step_by(3).map(|t| (&*t.file, t.line)).collect();
    assert_eq!(sites, [("a.cu", 1), ("b \"c\".h", 40), ("b \"c\".h", 46)]);
}

#[test]
fn the_tidy_layout_reads_as_people_write() {
    let wanted = "\
#include <cstdint>

struct A {
    int x[2];
};

template <typename T>
__global__ void k(const T* __restrict__ p, A& a) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        if (!p[i]) a.x[i] = -(int)f<T>(*p, A{1, 2}) >> 1;
    }
}
";
    let cramped = wanted.replace(" = ", "=").replace("    ", "").replace(", ", " ,");
    assert_eq!(Source::new(&cramped, "k.cu").tidy(), wanted);
}

#[test]
fn a_keep_comment_covers_the_next_statement_or_the_one_on_its_line() {
    let text = "void f() {\n a();\n // reduce: keep\n b(1);\n c();\n d(); // reduce: keep\n}";
    let kept =
        |source: Source| spell(&source.tokens.into_iter().filter(|t| t.kept).collect::<Vec<_>>());
    let source = Source::new(text, "k.cu");
    assert_eq!(kept(Source::new(&source.tidy(), "k.cu")), "b(1); d();");
    assert_eq!(kept(source), "b(1); d();");
}

#[test]
fn a_string_is_no_keep_comment() {
    let text = "f(\"// reduce: keep\"); @/* reduce: keep */";
    assert_eq!(with_word_before_keep_comments(text, "K"), text.replace('@', "@ K "));
}

#[test]
fn names_follow_their_scopes() {
    let source = Source::new(
        "int x; void f(int x) { { int x = 1; g(x); } g(x, s.x, threadIdx.x); }",
        "k.cu",
    );
    let tree = source.parse();
    let names = Names::new(&tree);
    let named_x = names.symbols.iter().filter(|symbol| symbol.name == "x");
    let found: Vec<_> = named_x.map(|symbol| (symbol.sort, symbol.uses.clone())).collect();
    assert_eq!(
        found,
        [
            (NameKind::Variable, vec![28]),
            (NameKind::Parameter, vec![24]),
            (NameKind::Variable, vec![18])
        ]
    );
}

#[test]
fn an_inserted_prefix_takes_the_line_of_its_operand() {
    let source = Source::new("a;\nb\n+ c;", "k.cu");
    let (call, end) = (words("f(); g("), words(")"));
    let again = Source::new(&source.spliced([(2..2, &call[..]), (3..3, &end[..])]).located(), "");
    let line = |number| {
        spell(&Vec::from_iter(again.tokens.iter().filter(|it| it.line == number).cloned()))
    };
    assert_eq!([line(1), line(2), line(3)], ["a ; f ( ) ;", "g ( b )", "+ c ;"]);
}

#[test]
fn a_line_directive_follows_each_group_that_the_compiler_may_skip() {
    let source = Source::new("a;\n#if 0\n#line 40 \"h\"\nb;\n#endif\nc;", "k.cu");
    assert!(source.located().ends_with("#endif\n\n#line 42 \"h\"\n c ;\n"), "{}", source.located());
}
