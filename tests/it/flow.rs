//! Holds the modules to the one direction that `docs/architecture.md` describes.

use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;

/// A module may use those on later lines, and none on its own line or an earlier one.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["batch"],
    &["job"],
    &["first_look"],
    &["input", "slice", "oracle", "triage", "bundle"],
    &["language", "diagnosis", "capture"],
    &["passes", "experiment", "record"],
    &["types"],
    &["case"],
    &["search", "lab", "answer"],
    &["executor"],
    &["toolkit", "sass"],
    &["worker", "interpreter", "source"],
    &["driver"],
    &["ptx", "execution"],
];

/// These know nothing of CUDA, and may use only one another.
const PLUMBING: &[&str] =
    &["cache", "exit", "files", "lock", "mutants", "output", "process", "progress"];

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|layer| layer.contains(&module));
    found.or(PLUMBING.contains(&module).then_some(LAYERS.len())).unwrap_or_else(|| {
        panic!("give the module `{module}` a place in LAYERS, and in docs/architecture.md")
    })
}

/// The top modules that `text` names. A file `depth` modules deep reaches them through `super` too.
fn used_in(text: &str, depth: usize) -> BTreeSet<&str> {
    let roots = format!(r"\b(?:crate::|(?:super::){{{depth}}})(?:(\w+)|\{{([^;]*)\}};)");
    let (roots, groups) = (Regex::new(&roots).unwrap(), Regex::new(r"\{[^{}]*\}").unwrap());
    let mut used = BTreeSet::new();
    for found in roots.captures_iter(text) {
        let paths = found.get(1).or(found.get(2)).unwrap().as_str();
        let paths = groups.split(paths).flat_map(|part| part.split(','));
        used.extend(paths.filter_map(|path| path.trim().split("::").next()));
    }
    used.retain(|name| !matches!(*name, "" | "super"));
    used
}

fn against_the_flow<'a>(module: &str, text: &'a str, depth: usize) -> Vec<&'a str> {
    let is_against =
        |used: &&str| *used != module && !PLUMBING.contains(used) && layer(used) <= layer(module);
    used_in(text, depth).into_iter().filter(is_against).collect()
}

#[test]
fn no_module_uses_one_against_the_flow() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut breaches, mut files) = (Vec::new(), 0);
    for path in glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(&root.to_string_lossy())))
        .unwrap()
        .flatten()
    {
        let within = path.strip_prefix(&root).unwrap().with_extension("");
        let parts: Vec<_> = within.iter().filter_map(|part| part.to_str()).collect();
        if matches!(parts[0], "lib" | "main") || parts.ends_with(&["tests"]) {
            continue;
        }
        let depth = parts.iter().filter(|part| **part != "mod").count();
        let text = std::fs::read_to_string(&path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let used = against_the_flow(parts[0], product, depth);
        breaches.extend(used.iter().map(|used| format!("{} uses {used}", within.display())));
        files += 1;
    }
    assert!(files > 100);
    assert_eq!(breaches, Vec::<String>::new());
}

#[test]
fn each_way_to_name_a_module_is_seen() {
    for text in [
        "use crate::oracle::Oracle;",
        "use crate::{files::{read, write}, oracle};",
        "fn f() { crate::oracle::g() }",
        "use super::super::oracle;",
    ] {
        assert_eq!(against_the_flow("triage", text, 2), ["oracle"], "{text}");
    }
    assert!(against_the_flow("triage", "use crate::{lab, files}; use super::Row;", 2).is_empty());
}
