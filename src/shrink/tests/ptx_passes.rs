//! Tests of the PTX passes: each gives a kernel body, and a smaller body that a pass must propose.

use crate::shrink::case::{Case, launch_file};
use crate::shrink::passes::ptx::{candidates, renamed};
use std::path::Path;

fn case(body: &str) -> Case {
    let text = format!(
        ".version 8.0 .target sm_90 .address_size 64
         .entry k(.param .u64 out) {{ .reg .pred %p<9>; .reg .b32 %r<9>; .reg .b64 %d<9>;
         ld.param.u64 %d1, [out]; {body} }}"
    );
    let launch = "buffers.out = { type = \"i32\", len = 4, values = [7] }\n\
                  [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 1\nargs = [\"out\"]";
    let setup = launch_file::parse(launch, Path::new("")).unwrap();
    Case {
        setup,
        ..Case::new(crate::shrink::language::of(Path::new("k.ptx")), "k.ptx", &text, Vec::new())
    }
}

#[test]
fn each_pass_proposes_its_change() {
    let sum = "ld.u32 %r1, [%d1]; add.s32 %r2, %r1, 5; st.u32 [%d1], %r2;";
    let both = format!("{sum} mov.u32 %r3, %tid.x; st.u32 [%d1+4], %r3;");
    let branch =
        "ld.u32 %r1, [%d1]; setp.eq.s32 %p1, %r1, 0; @%p1 st.u32 [%d1], 1; @!%p1 st.u32 [%d1], 2;";
    let looped = "mov.u32 %r1, 0; L: add.s32 %r1, %r1, 1; setp.lt.s32 %p1, %r1, 3; @%p1 bra L; st.u32 [%d1], %r1;";
    for (pass, before, after) in [
        ("slices", &both[..], sum),
        ("operands", sum, "ld.u32 %r1, [%d1]; st.u32 [%d1], %r1;"),
        (
            "values",
            "ld.u32 %r1, [%d1]; not.b32 %r2, %r1; st.v2.u32 [%d1], {%r2, %r2};",
            "ld.u32 %r1, [%d1]; st.v2.u32 [%d1], {%r1, %r1};",
        ),
        ("values", sum, "mov.b32 %r2, 12; st.u32 [%d1], %r2;"),
        ("operands", "st.u32 [%d1+4], 1;", "st.u32 [%d1], 1;"),
        ("control", branch, "st.u32 [%d1], 2;"),
        ("control", looped, "mov.u32 %r1, 0; L: add.s32 %r1, %r1, 1; st.u32 [%d1], %r1;"),
        ("modifiers", "st.volatile.u32 [%d1], 1;", "st.u32 [%d1], 1;"),
        ("modifiers", "st.v2.u32 [%d1], {1, 2};", "st.u32 [%d1], 2;"),
        ("items", "L: .loc 1 2 3 st.u32 [%d1], 1;", "L: st.u32 [%d1], 1;"),
        ("items", "{ st.u32 [%d1], 1; }", "st.u32 [%d1], 1;"),
    ] {
        let (before, after) = (case(before), case(after).text());
        let mut all = candidates(&before).into_iter().filter(|it| it.pass == pass);
        assert!(all.any(|it| before.edited(&it.edits).text() == after), "{pass}: {after}");
    }
}

#[test]
fn the_result_is_renumbered_and_can_be_anonymous() {
    let case = case("$BB7: mov.u32 %r8, %tid.x; st.u32 [%d1], %r8; bra $BB7;");
    let text = renamed(&case, false).text();
    assert!(
        text.contains("%r<1>") && text.contains("st.u32 [%d0], %r0;") && text.contains("bra L1;"),
        "{text}"
    );
    let anonymous = renamed(&case, true);
    assert!(
        anonymous.text().contains(".entry v1(.param .u64 v2)")
            && anonymous.setup.launches[0].kernel == "v1"
    );
}

#[test]
fn no_address_of_the_interpreters_own_becomes_a_constant() {
    let case =
        case(".shared .b32 s[4]; mov.u32 %r1, s; add.u32 %r2, %r1, 4; st.shared.u32 [%r2], 1;");
    let long_number = regex::Regex::new(r"\b\d{4}").unwrap();
    for candidate in candidates(&case) {
        let text = case.edited(&candidate.edits).text();
        assert!(!long_number.is_match(&text), "{text}");
    }
}
