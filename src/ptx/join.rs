//! Joins PTX modules into one, as a linker would, so that their kernels can be run and reduced together.

use super::Module;
use regex::{Captures, Regex};
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

/// A module's header, and its debug data, whose offsets would be wrong.
static DROPPED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\s*\.(version|target|address_size)\s.*$|\.section\s+\.\w+\s*\{[^}]*\}")
        .unwrap()
});
/// The second line is that of the call, if the code was inlined.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\.(file|loc)\s+(\d+)(?:([ \t\d]+),[^\n]*inlined_at\s+(\d+))?").unwrap()
});
static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w$.%]+").unwrap());
static EXTERNAL_FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\.extern(\s+\.func\s+(?:\([^)]*\)\s*)?([\w$]+))").unwrap());

pub struct Joined {
    pub text: String,
    /// For each module, the new names of what an earlier one defines too.
    pub renamed: Vec<HashMap<String, String>>,
}

pub fn join(texts: &[&str]) -> Joined {
    if let [only] = texts {
        return Joined { text: (*only).into(), renamed: vec![HashMap::new()] };
    }
    let modules = Vec::from_iter(texts.iter().map(|text| Module::parse(text)));
    let numbers = |text: &&str| {
        Vec::from_iter(text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>))
    };
    let version = modules.iter().filter_map(|it| it.version).max_by_key(numbers);
    let target = modules.iter().filter_map(|it| it.target).max_by_key(|it| (numbers(it), it.len()));
    let mut text = format!(
        ".version {}\n.target {}\n.address_size 64\n",
        version.unwrap_or_default(),
        target.unwrap_or_default()
    );
    let is_defined = |name: &str| {
        modules.iter().any(|module| module.functions.get(name).is_some_and(|it| it.body.is_some()))
    };
    let (mut taken, mut renamed, mut earlier_files) = (HashSet::new(), Vec::new(), 0);
    for (number, (own, module)) in (1..).zip(texts.iter().zip(&modules)) {
        let functions = module.functions.iter().filter(|it| it.1.body.is_some()).map(|it| *it.0);
        let variables =
            module.variables.values().filter(|it| it.space != "extern").map(|it| it.name);
        let clashes = functions.chain(variables).filter(|&name| !taken.insert(name));
        let names = HashMap::from_iter(clashes.map(|it| (it.to_owned(), format!("{it}_{number}"))));
        let own = DROPPED.replace_all(own, "");
        let own = NAME.replace_all(&own, |found: &Captures| {
            names.get(&found[0]).cloned().unwrap_or_else(|| found[0].to_owned())
        });
        let own = EXTERNAL_FUNCTION.replace_all(&own, |found: &Captures| {
            if is_defined(&found[2]) {
                format!(".visible{}", &found[1])
            } else {
                found[0].to_owned()
            }
        });
        text += &LINE.replace_all(&own, |found: &Captures| {
            let file = found.get(4).map_or(&found[2], |call| call.as_str());
            format!(
                ".{} {}",
                &found[1],
                file.parse::<u64>().unwrap_or(0).saturating_add(earlier_files)
            )
        });
        text.push('\n');
        earlier_files =
            earlier_files.saturating_add(module.files.keys().copied().max().unwrap_or(0));
        renamed.push(names);
    }
    Joined { text, renamed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_files_stay_apart_and_calls_are_linked() {
        let first = ".version 8.7\n.target sm_90a\n.address_size 64\n.extern .func f();\n\
            .extern .shared .b8 s[];\n.entry k() {\n.loc 1 3 0\ncall f; }\n.file 1 \"a.py\"\n\
            .section .debug_str { .b8 0 }\n";
        let second = ".version 8.10\n.target sm_80, debug\n.extern .shared .b8 s[];\n.visible .func f() { ret; }\n\
            .entry k() {\n.loc 2 9 1, function_name $L__s, inlined_at 1 5 2\nmov.u32 %r1, s; }\n\
            .file 1 \"b.py\"\n.file 2 \"c.py\"\n";
        let Joined { text, renamed } = join(&[first, second]);
        let module = Module::parse(&text);
        assert_eq!((module.version, module.target), (Some("8.10"), Some("sm_90a")));
        assert!(module.unreadable.is_none() && module.sections.is_empty() && !module.debug);
        assert_eq!(Vec::from_iter(module.functions.keys().copied()), ["f", "k", "k_2"]);
        assert_eq!(module.functions["k_2"].body.unwrap().trim(), ".loc 2 5 2\nmov.u32 %r1, s_2;");
        assert_eq!((module.files[&2], &renamed[1]["k"][..]), ("b.py", "k_2"));
        assert!(text.contains(".visible .func f();"));
    }
}
