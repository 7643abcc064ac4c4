//! Checks that dependencies in `src/` go in one direction, as `docs/architecture.md` describes.

mod modules;

use crate::common::{folder_with, in_project};
use modules::{Segments, dependencies};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

/// The folders of `src/`, from the top. Each may use only the later ones.
const LAYERS: [&str; 12] = [
    "cli",
    "batch",
    "pipeline",
    "report",
    "judge",
    "launches",
    "shrink",
    "toolchain",
    "emulator",
    "findings",
    "ptx",
    "support",
];

/// For one parent module: which child uses which other child, and through which names.
type SiblingUses = BTreeMap<(String, String), BTreeSet<String>>;

static USES: LazyLock<BTreeMap<Segments, SiblingUses>> =
    LazyLock::new(|| uses_by_parent(&in_project("src")));

/// A use anywhere inside a module counts as that module's.
fn uses_by_parent(src: &Path) -> BTreeMap<Segments, SiblingUses> {
    let mut parents = BTreeMap::<_, SiblingUses>::new();
    for found in dependencies(src) {
        let depth = found.user.iter().zip(&found.used).take_while(|(a, b)| a == b).count();
        if let (Some(user), Some(used)) = (found.user.get(depth), found.used.get(depth)) {
            let uses = parents.entry(found.user[..depth].to_vec()).or_default();
            uses.entry((user.clone(), used.clone())).or_default().insert(found.name);
        }
    }
    parents
}

fn leads_to(uses: &SiblingUses, start: &str, goal: &str) -> bool {
    let (mut seen, mut queue) = (BTreeSet::new(), vec![start]);
    while let Some(module) = queue.pop() {
        if seen.insert(module) {
            queue.extend(uses.keys().filter(|(user, _)| user == module).map(|(_, used)| &used[..]));
        }
    }
    seen.contains(goal)
}

/// A line for each use that is part of a cycle.
fn cycles(parents: &BTreeMap<Segments, SiblingUses>) -> Vec<String> {
    let mut lines = Vec::new();
    for (parent, uses) in parents {
        for ((user, used), names) in uses {
            if leads_to(uses, used, user) {
                let examples = Vec::from_iter(names.iter().take(8));
                lines.push(format!("src/{}: {user} uses {used} {examples:?}", parent.join("/")));
            }
        }
    }
    lines
}

#[test]
fn src_holds_only_the_layers_and_the_crate_roots() {
    let entries = in_project("src").read_dir().unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let expected = LAYERS.into_iter().chain(["lib.rs", "main.rs"]).map(String::from);
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(expected));
}

#[test]
fn a_folder_uses_only_those_below_it() {
    let layer = |folder: &str| LAYERS.iter().position(|layer| *layer == folder).expect(folder);
    let uses = &USES[&Segments::new()];
    assert!(uses.len() > 30, "too few uses were found: {uses:?}");
    let upward = Vec::from_iter(uses.iter().filter(|((user, used), _)| layer(used) < layer(user)));
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn sibling_modules_form_no_cycle() {
    let cycles = cycles(&USES);
    assert!(cycles.is_empty(), "these uses form cycles:\n{}", cycles.join("\n"));
}

/// The simulator is a second opinion on the interpreter only while they are independent.
#[test]
fn the_interpreter_and_the_simulator_share_only_semantics() {
    let uses = &USES[&["emulator".to_owned()][..]];
    for (user, used, is_expected) in [
        ("interpreter", "semantics", true),
        ("sass", "semantics", true),
        ("semantics", "interpreter", false),
        ("semantics", "sass", false),
        ("interpreter", "sass", false),
        ("sass", "interpreter", false),
    ] {
        let names = uses.get(&(user.into(), used.into()));
        assert_eq!(leads_to(uses, user, used), is_expected, "{user} uses {used}: {names:?}");
    }
}

/// The cycles of a crate in which `outer::b` uses `outer::a`, and `a` holds `code`.
fn cycles_with(code: &str) -> Vec<String> {
    let src = folder_with(&[
        ("lib.rs", "mod outer;"),
        ("outer/mod.rs", "mod a; mod b; use b::Imported as Renamed; pub use b::*; struct Own;"),
        ("outer/a.rs", code),
        ("outer/b.rs", "use super::a; pub struct Imported; pub fn f() {}"),
    ]);
    cycles(&uses_by_parent(src.path()))
}

#[test]
fn each_way_to_name_a_module_is_seen() {
    for code in [
        "use super::b::Imported;",
        "use crate::{outer::{Own, b::{self}}};",
        "use super::super::outer::b;",
        "use super::Renamed;",
        "use super::Imported;",
        "use super::*; fn g(_: Vec<Imported>) {}",
        "use crate::outer; fn g() { outer::f() }",
        "fn g() { crate::outer::b::f() }",
        "fn g() { println!(\"{:?}\", super::f()) }",
        "mod inner { use super::super::b; }",
    ] {
        assert_eq!(cycles_with(code).len(), 2, "{code}");
    }
}

#[test]
fn tests_text_and_the_parents_own_items_are_no_use_of_a_sibling() {
    for code in [
        "use super::Own;",
        "use super::*; fn g(b: Own) -> Own { b }",
        "#[cfg(test)] mod tests { use crate::outer::b; }",
        "/// See super::b::f.\nfn g() { println!(\"super::b::f\") }",
    ] {
        assert_eq!(cycles_with(code), Vec::<String>::new(), "{code}");
    }
}
