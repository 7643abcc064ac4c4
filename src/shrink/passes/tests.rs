//! Tests of the C++ passes: each gives a source, and a smaller source that a pass must propose.

use super::*;
use crate::shrink::case::{Setup, launch_file};
use crate::shrink::search::Subject;
use crate::shrink::source::{Source, same_text, spell, words};

fn case(text: &str, setup: Setup) -> Case {
    Case { name: "k.cu".into(), source: Source::new(text, "k.cu"), setup, ..Case::default() }
}

fn launching(kernel: &str, args: &str) -> Setup {
    let buffers = "[buffers]\na = { type = \"i32\", len = 64, random = [0, 9] }\nb = { type = \"i32\", len = 4 }";
    let text = format!(
        "{buffers}\n[[launch]]\nkernel = \"{kernel}\"\ngrid = 4\nblock = 64\nargs = [{args}]"
    );
    launch_file::parse(&text, "".as_ref()).unwrap()
}

fn results(name: &str, before: &Case) -> Vec<Case> {
    let index = PASSES.iter().position(|pass| pass.name == name).unwrap();
    let candidates = candidates_of(before, &PASSES[index..=index]);
    candidates
        .iter()
        .filter_map(|one| before.shrunk(&one.edits.iter().collect::<Vec<_>>()))
        .collect()
}

#[track_caller]
fn assert_proposes(name: &str, before: &Case, after: &str) -> Case {
    let results = results(name, before);
    let found = results.iter().find(|result| same_text(&result.source.tokens, &words(after)));
    let all = || results.iter().map(|result| spell(&result.source.tokens)).collect::<Vec<_>>();
    found.unwrap_or_else(|| panic!("{name} does not offer `{after}`: {:#?}", all())).clone()
}

#[test]
fn each_pass_proposes_its_rewrites() {
    #[rustfmt::skip]
    let rewrites = [
        ("items", "void f() { a(); b(); c(); d(); }", "void f() { a(); b(); }"),
        ("items", "void f() { int x = 1; int y = x; g(y); h(); }", "void f() { h(); }"),
        ("branches", "void f() { if (a) { b(); } else c(); }", "void f() { b(); }"),
        ("branches", "void f() { switch (a) { case 1: b(); break; default: c(); } }", "void f() { b(); }"),
        ("branches", "void f() { for (int i = 0; i < 4; ++i) { g(i); break; } }", "void f() { int i = 0; g(i); }"),
        ("branches", "namespace n { int a; } int b = n::a;", "int a; int b = a;"),
        ("expressions", "int a = g(b * 2, c);", "int a = b * 2;"),
        ("expressions", "int a = __ldg(p + 1);", "int a = *(p + 1);"),
        ("expressions", "int a = (*p).b;", "int a = p->b;"),
        ("structs", "struct S { short v[1]; }; int f(S s) { return *s.v; }", "int f(short s) { return *(&s); }"),
        ("expressions", "void f() { atomicAdd(&p[1], v); }", "void f() { p[1] = v; }"),
        ("parameters", "int g(int a, int b) { return a; } int c = g(1, 2);", "int g(int a) { return a; } int c = g(1);"),
        ("functions", "int g(int a) { return a + 1; } int f(int b) { return g(b) * 2; }", "int f(int b) { return (b + 1) * 2; }"),
        ("functions", "void g(int* p) { int t = 1; *p = t; } void f(int* t) { g(t); }", "void f(int* t) { int t2 = 1; *t = t2; }"),
        ("functions", "struct S { int v; int get() { return v; } }; int f(S s) { return s.get(); }", "struct S { int v; }; int f(S s) { return s.v; }"),
        ("functions", "void f() { auto g = [&](int a) { h(a); }; g(3); }", "void f() { h(3); }"),
        ("functions", "struct S { int v; int operator()(int a) { return v + a; } }; int f(S s) { return s(2); }", "struct S { int v; }; int f(S s) { return s.v + 2; }"),
        ("parameters", "struct S { S(int, int b) { g(b); } }; void f(int x, int y) { S s(x, y); }", "struct S { S(int b) { g(b); } }; void f(int x, int y) { S s(y); }"),
        ("structs", "struct S { S(int x, int y) : a(x), b(y) {} int a, b; }; S s(1, 2);", "struct S { int a, b; }; S s{1, 2};"),
        ("templates", "template <int N> struct A { enum { n = N }; }; void f() { for (int i = 0; i < A<4>::n; ) {} }", "struct A { enum { n = 4 }; }; void f() { for (int i = 0; i < A::n; ) {} }"),
        ("functions", "struct S { int* y; __device__ void operator()(int, int t) { y[0] = t; } }; template <class E> void f(E e) { if (a) e(0, b[1]); }", "struct S { int* y; }; template <class E> void f(E e) { if (a) { e.y[0] = b[1]; } }"),
        ("parameters", "struct S { void operator()(int, int b) { g(b); } }; void f(S s) { s(1, 2); }", "struct S { void operator()(int b) { g(b); } }; void f(S s) { s(2); }"),
        ("variables", "template <int N> struct A { static const int n = N; }; template <class C> int f() { return C::n; } int b = f<A<4>>();", "template <int N> struct A { }; template <class C> int f() { return 4; } int b = f<A<4>>();"),
        ("templates", "template <class T> T g(T a); int b = g<long>(1);", "long g(long a); int b = g(1);"),
        ("variables", "int f(int a) { int b = a + 1; return b * 2; }", "int f(int a) { return (a + 1) * 2; }"),
        ("variables", "template <class T> using P = T*; P<int> a;", "int* a;"),
        ("structs", "struct S { int a; int b; }; S s{1, 2};", "struct S { int b; }; S s{2};"),
        ("structs", "struct S { float* p; }; float f(S s) { return *s.p; }", "float f(float* s) { return *s; }"),
        ("types", "#include <cstdint>\nuint32_t a;", "unsigned a;"),
        ("qualifiers", "void f(int* __restrict__ p) {}", "void f(int* p) {}"),
        ("qualifiers", "void f() {\n#pragma unroll\nfor (;;) {} }", "void f() { for (;;) {} }"),
        ("includes", "#include <array>\n#include <cub/cub.cuh>\nint a;", "#include <array>\nint a;"),
        ("groups", "#include <cooperative_groups.h>\nvoid f() { cg::this_thread_block().sync(); }", "#include <cooperative_groups.h>\nvoid f() { __syncthreads(); }"),
        ("lists", "int a[] = {1, 2, 3, 4};", "int a[] = {1, 2};"),
        ("constants", "int a = (4 * 32) >> 1;", "int a = 64;"),
        ("assembly", "void f() { asm(\"mov.b32 %0, %1;\" : \"=r\"(a) : \"r\"(b)); }", "void f() { a = b; }"),
        ("sweep", "int @ a;", "int a;"),
    ];
    for (name, before, after) in rewrites {
        assert_proposes(name, &case(before, Setup::default()), after);
    }
}

#[test]
fn the_launch_follows_the_kernels_signature() {
    let text =
        "namespace n { template <class T> __global__ void k(T* a, T* b, int c) { *b = c; } }";
    let before = case(text, launching("n::k<int>", "\"a\", \"b\", { i32 = 7 }"));
    let after = assert_proposes("parameters", &before, &text.replace("T* a, ", ""));
    assert_eq!(after.setup.buffers.keys().collect::<Vec<_>>(), ["b"]);
    assert_proposes("parameters", &before, &text.replace(", int c", "").replace("= c", "= 7"));
    let after = assert_proposes(
        "templates",
        &before,
        &text.replace("template <class T>", "").replace('T', "int"),
    );
    assert_eq!(after.setup.launches[0].kernel, "n::k");
    let after = assert_proposes("branches", &before, &text["namespace n {".len()..text.len() - 1]);
    assert_eq!(after.setup.launches[0].kernel, "k<int>");
    assert!(results("run", &before).iter().any(|after| after.setup.launches[0].grid == [1; 3]));
}

#[test]
fn a_block_shrinks_with_the_literals_that_repeat_its_size() {
    let text = |size: u32, last: u32, half: u32| {
        format!("__global__ void k() {{ __shared__ int t[{size}]; t[{last}] = t[{half}]; }}")
    };
    let mut results = results("constants", &case(&text(64, 63, 32), launching("k", "")));
    results.retain(|result| result.setup.launches[0].block == [2, 1, 1]);
    for after in [text(2, 63, 32), text(2, 1, 32), text(2, 1, 1)] {
        let is_after = |result: &Case| same_text(&result.source.tokens, &words(&after));
        assert!(results.iter().any(is_after), "{after}");
    }
}

#[test]
fn a_struct_of_arguments_becomes_parameters() {
    let text = "struct P { int *out, n; }; __global__ void k(P p) { *p.out = p.n; }";
    let before = case(text, launching("k", r#"{ struct = ["a", { i32 = 7 }] }"#));
    let after =
        assert_proposes("structs", &before, "__global__ void k(int *out, int n) { *out = n; }");
    assert_eq!(after.setup.launches, launching("k", r#""a", { i32 = 7 }"#).launches);
}

#[test]
fn a_stored_object_is_replaced_by_one_of_its_operands() {
    let kernel = |class: &str, body: &str| {
        format!("struct S {{ int v[4]; }}; __global__ void k({class}* out, int* in) {{ {body}; }}")
    };
    let before = |body| case(&kernel("S", body), launching("k", r#""a", "b""#));
    for (body, after) in [
        ("out[threadIdx.x] = *out * in[1]", "out[threadIdx.x] = in[1]"),
        ("*out += make(*in + 1)", "*out = *in + 1"),
        ("out[0].v[2] = *in", "out[0] = *in"),
    ] {
        assert_proposes("outputs", &before(body), &kernel("int", after));
    }
    assert!(results("outputs", &before("*out = make(*in + 1); touch(out)")).is_empty());
}

#[test]
fn a_table_is_replaced_by_the_pointer_in_it() {
    let mut setup = launching("k", r#""a""#);
    setup.buffers[0]
        .links
        .push((8, crate::shrink::case::Address { buffer: "b".into(), offset: 0 }));
    let before = case("__global__ void k(int** p) { *p[1] = 2; }", setup);
    let after = assert_proposes("parameters", &before, "__global__ void k(int* p) { *p = 2; }");
    assert_eq!(after.setup.buffers.keys().collect::<Vec<_>>(), ["b"]);
}

#[test]
fn all_that_is_unreachable_goes_at_once() {
    let kept = "struct S { int a, b; }; __device__ int g(S s) { return s.a; } __global__ void k() { g(S()); }";
    let before = case(
        &format!("struct U {{}}; int h(U); {kept} int main() {{ h(U()); }}"),
        launching("k", ""),
    );
    assert_proposes("unreachable", &before, kept);
}

#[test]
fn no_pass_edits_kept_code_or_deletes_a_local_that_is_used() {
    let before =
        case("void f() {\n int a = 1;\n // reduce: keep\n g(a, 2 + 3);\n}", Setup::default());
    for result in PASSES.iter().flat_map(|pass| results(pass.name, &before)) {
        let text = spell(&result.source.tokens);
        assert!(text.contains("g(a, 2 + 3);") && text.matches('a').count() >= 2, "{text}");
    }
}

#[test]
fn no_pass_panics_on_damaged_code() {
    let tokens = words(include_str!("../../../corpus/row_totals/kernel.cu"));
    let mut state = 1u64;
    let mut random = |below: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % below
    };
    for _ in 0..60 {
        let start = random(tokens.len() - 300);
        let damaged: Vec<_> =
            tokens[start..start + 300].iter().filter(|_| random(12) > 0).cloned().collect();
        let before = Case {
            source: Source { tokens: damaged },
            ..case("", launching("multiply<float, int>", ""))
        };
        let candidates = before.candidates();
        assert!(!candidates.is_empty());
        candidates.iter().step_by(7).for_each(|one| drop(before.edited(&one.edits).text()));
    }
}

#[test]
fn anonymizing_leaves_none_of_the_users_names() {
    let before = case(
        "struct Secret { int key; }; __global__ void hide(Secret* s) { s->key = threadIdx.x; }",
        launching("hide", "\"a\""),
    );
    let after = anonymize(&before, true);
    assert_eq!(
        spell(&after.source.tokens).replace(' ', ""),
        "structT1{intv2;};__global__voidf3(T1*v4){v4->v2=threadIdx.x;}"
    );
    assert_eq!(
        (&after.setup.launches[0].kernel[..], after.setup.buffers.keys().next().unwrap()),
        ("f3", &"buffer1".to_owned())
    );
}

#[test]
fn no_pass_panics_on_a_mutant() {
    const SAMPLE: &str = r#"
        #define N 4
        namespace n { template <class T, int M> struct S { T v[M]; enum { E = 1 };
            S(T a) : v{a} {} T operator()(T a) const { return a + this->v[0]; } }; }
        struct P { int* __restrict__ p; int n; };
        using Q = n::S<int, N>;
        template <class F> __device__ int g(F f, int& a) { if (a) return f(a); return a++; }
        __global__ void __launch_bounds__(64) k(P p, int* b) {
            int t[2] = {1, 2}; auto h = [&](int x) { return static_cast<long>(x) << t[1]; };
        #pragma unroll
            for (int i = 0; i < p.n; ++i) switch (i) { case 0: atomicAdd(b, g(h, i)); break; }
            asm("add.s32 %0, %1, 1;" : "=r"(*b) : "r"(Q(1)(2)));
        }"#;
    crate::support::mutants::assert_no_panic_on_mutants(SAMPLE, 150, |text| {
        let before = case(text, launching("k", r#"{ struct = ["a", { i32 = 3 }] }, "b""#));
        for candidate in before.candidates() {
            before.shrunk(&candidate.edits.iter().collect::<Vec<_>>());
        }
        anonymize(&before, true).text();
    });
}

#[test]
fn a_light_header_stays_until_the_heavy_ones_have_gone() {
    let before = case("#include <cstdint>\n#include <array>\nint a;", Setup::default());
    let left: Vec<_> = results("includes", &before).iter().map(Case::text).collect();
    assert!(!left.is_empty() && left.iter().all(|text| text.contains("cstdint")), "{left:?}");
}

#[test]
fn a_struct_argument_is_replaced_by_the_pointer_in_it() {
    let setup = launching("k", r#"{ struct = [{ i64 = 3 }, "b"] }"#);
    let before = case("__global__ void k(Range<Rows> c) { c.rows(1, 2) = 5; }", setup);
    let after = assert_proposes("parameters", &before, "__global__ void k(int* c) { c[0] = 5; }");
    assert_eq!(after.setup.launches[0].args, launching("k", r#""b""#).launches[0].args);
}
