//! Joins several CUDA sources into one text, so that all their device code is one case.
//!
//! To behave as under separate compilation, clashing names with internal linkage are renamed,
//! macros are undefined at the end of their source, and no function is inlined across sources.

use crate::shrink::source::{Decl, DeclKind, Outline, Source, Span, same_text};
use rustc_hash::FxHashSet;
use std::fmt::Write;

/// Joins `sources`, which are pairs of a file label and a text. The first source keeps its names.
pub fn join(sources: &[(String, String)]) -> String {
    let lexed: Vec<_> = sources.iter().map(|(label, text)| Source::new(text, label)).collect();
    let outlines: Vec<_> = lexed.iter().map(|source| Outline::new(&source.tokens)).collect();
    let mut joined = String::new();
    for (index, outline) in outlines.iter().enumerate() {
        let others =
            || outlines.iter().enumerate().filter(|(other, _)| *other != index).map(|it| it.1);
        let mentioned: FxHashSet<_> =
            others().flat_map(|it| it.tokens).map(|it| &it.text[..]).collect();
        let (mut repeats, mut not_inlined, mut macros) = (Vec::new(), Vec::new(), Vec::new());
        for decl in outline.decls.iter().filter(|decl| !outline.is_member(decl)) {
            let name = outline.name_of(decl);
            let mut same_name = outlines[..index].iter().flat_map(|earlier| {
                let decls = earlier.decls.iter();
                decls
                    .filter(|it| !earlier.is_member(it) && earlier.name_of(it) == name)
                    .map(move |it| (earlier, it))
            });
            let is_identical = |(earlier, other): (&Outline, &Decl)| {
                same_text(&earlier.tokens[other.span.clone()], &outline.tokens[decl.span.clone()])
                    && namespaces(earlier, other) == namespaces(outline, decl)
            };
            if decl.kind == DeclKind::Directive && outline.word(decl.head + 1) == "define" {
                macros.push(outline.word(decl.head + 2));
            } else if name.is_empty() || decl.kind == DeclKind::Namespace {
            } else if has_internal_linkage(outline, decl) {
                if same_name.next().is_some() && !macros.contains(&name) {
                    let _ = writeln!(joined, "#define {name} {name}_{}", index + 1);
                    macros.push(name);
                }
            } else if same_name.any(is_identical) && !outline.head_contains(decl, "extern") {
                // Several sources may define the same class or inline function, but the joined text
                // may do so only once.
                repeats.push(decl.span.clone());
            } else if mentioned.contains(name) && is_external_device_function(outline, decl) {
                not_inlined.extend(decl.span.clone().find(|&at| outline.word(at) == "__device__"));
            }
        }
        let _ = writeln!(joined, "#line 1 \"{}\"", sources[index].0);
        for (at, token) in outline.tokens.iter().enumerate() {
            joined += &token.lead;
            joined += if not_inlined.contains(&at) { "__noinline__ " } else { "" };
            if !repeats.iter().any(|span: &Span| span.contains(&at)) {
                joined += &token.text;
            }
        }
        joined.push('\n');
        joined.extend(macros.iter().map(|name| format!("#undef {name}\n")));
    }
    joined
}

/// The names of the namespaces around `decl`, the innermost first.
fn namespaces<'a>(outline: &'a Outline, decl: &Decl) -> Vec<&'a str> {
    let around = decl.parent.into_iter().flat_map(|parent| outline.upwards(parent));
    around.map(|it| outline.name_of(&outline.decls[it])).filter(|it| !it.is_empty()).collect()
}

/// Whether `decl` is invisible to other translation units.
fn has_internal_linkage(outline: &Outline, decl: &Decl) -> bool {
    let around = decl.parent.into_iter().flat_map(|parent| outline.upwards(parent));
    let mut around = around.map(|it| &outline.decls[it]);
    outline.head_contains(decl, "static")
        || around.any(|it| it.name.is_none() && outline.word(it.head) == "namespace")
        || (decl.kind == DeclKind::Other
            && !outline.head_contains(decl, "extern")
            && matches!(outline.word(decl.head), "const" | "constexpr" | "typedef" | "using")
            && outline.word(decl.head + 1) != "namespace"
            && (outline.word(decl.head) != "using" || outline.head_contains(decl, "=")))
}

/// Whether `decl` defines a device function that other sources would call without inlining it.
fn is_external_device_function(outline: &Outline, decl: &Decl) -> bool {
    let is_inlined = ["inline", "__inline__", "__forceinline__", "__noinline__", "constexpr"];
    decl.kind == DeclKind::Function
        && decl.body.is_some()
        && !outline.is_template(decl)
        && outline.head_contains(decl, "__device__")
        && !is_inlined.iter().any(|word| outline.head_contains(decl, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_keeps_its_own_names_macros_and_lines() {
        let first = "#define N 1\nstruct S { int a; };\nstatic int own;\n__device__ int f(S);";
        let second =
            "struct S {\nint a; };\nstatic int own;\n__device__ int f(S s) { return s.a; }";
        let joined = join(&[("a.cu".into(), first.into()), ("b.cu".into(), second.into())]);
        assert_eq!(joined.matches("struct S").count(), 1);
        for expected in
            ["#undef N", "#define own own_2", "#undef own", "__noinline__ __device__ int f(S s)"]
        {
            assert!(joined.contains(expected), "{joined}");
        }
        let source = Source::new(&joined, "");
        let last = source.tokens.iter().rfind(|token| token.text == "return").unwrap();
        assert_eq!((&*last.file, last.line), ("b.cu", 4));
    }

    #[test]
    fn equal_functions_in_two_namespaces_both_stay() {
        let source =
            |name: &str| (name.into(), format!("namespace {name} {{ inline void f() {{}} }}"));
        assert_eq!(join(&[source("a"), source("b"), source("b")]).matches("void f").count(), 2);
    }
}
