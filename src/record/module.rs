//! The functions and variables of a PTX module, and which of them each kernel can come to use.

use indexmap::{IndexMap, IndexSet};
use regex::Regex;
use std::fmt;
use std::sync::LazyLock;

const MOST_THREADS: u64 = 1024;

#[derive(Default)]
pub struct Module {
    items: IndexMap<String, Item>,
}

pub struct Item {
    pub kind: Kind,
    /// Of a variable, in bytes. Of a kernel, the most threads in a block.
    size: u64,
    /// The identifiers in its body or initialiser.
    mentions: IndexSet<String>,
    facilities: Vec<Facility>,
    calls_through_pointers: bool,
}

/// What a kernel needs beyond memory, and a launch file cannot give it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Facility {
    Textures,
    TensorMaps,
    GridSync,
}

impl fmt::Display for Facility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Facility::Textures => "textures and surfaces",
            Facility::TensorMaps => "tensor maps",
            Facility::GridSync => "synchronising a whole grid",
        })
    }
}

fn facility(instruction: &str) -> Option<Facility> {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(?:tex|tld4|txq|suld|sust|sured|suq)\.|(\.tensor\.)|(%envreg)").unwrap()
    });
    let found = SIGN.captures(instruction)?;
    Some(match (found.get(1), found.get(2)) {
        (Some(_), _) => Facility::TensorMaps,
        (_, Some(_)) => Facility::GridSync,
        _ => Facility::Textures,
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Kernel,
    Function,
    Global,
    Constant,
    Shared,
}

static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\.\w+\s+)*\.(entry|func)\s+(?:\.attribute\S*\s*)?(?:\([^)]*\)\s*)?([\w$]+)")
        .unwrap()
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let space = r"^\s*(?:\.visible |\.weak |\.common )?\.(global|const|shared) ";
    Regex::new(&format!(r"{space}[^=]*?\.[busf](\d+) ([\w$]+)(?:\[(\d+)\])?")).unwrap()
});

fn identifiers(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_$%.".contains(c));
    let names =
        words.filter(|word| word.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c)));
    names.filter(|name| !name.contains('.') && !name.starts_with("$L_")).map(String::from)
}

impl Module {
    pub fn read(ptx: &str) -> Self {
        let mut items = IndexMap::new();
        let mut function = None;
        for line in ptx.lines().take_while(|line| !line.trim_start().starts_with(".section")) {
            let line = line.split("//").next().unwrap_or_default();
            let directive = line.trim_start();
            if !directive.starts_with('.') {
                if let Some(item) = function.and_then(|name| items.get_mut(name)) {
                    let Item { mentions, facilities, calls_through_pointers, .. } = item;
                    *calls_through_pointers |= line.contains(".callprototype");
                    facilities.extend(facility(line));
                    mentions.extend(identifiers(line));
                }
            } else if let Some(found) = FUNCTION.captures(line) {
                let (_, [kind, name]) = found.extract();
                let kind = if kind == "entry" { Kind::Kernel } else { Kind::Function };
                let new = Item {
                    kind,
                    size: MOST_THREADS,
                    mentions: IndexSet::new(),
                    facilities: Vec::new(),
                    calls_through_pointers: false,
                };
                items.entry(name.to_owned()).or_insert(new);
                function = Some(name);
            } else if let Some(found) = VARIABLE.captures(line) {
                let kind = match &found[1] {
                    "global" => Kind::Global,
                    "const" => Kind::Constant,
                    _ => Kind::Shared,
                };
                let number = |group| found.get(group).and_then(|n| n.as_str().parse().ok());
                let size = number(2).unwrap_or(8u64) / 8 * number(4).unwrap_or(1);
                let initialiser = line.split_once('=').unwrap_or_default().1;
                let mentions = identifiers(initialiser).collect();
                items.insert(
                    found[3].to_owned(),
                    Item {
                        kind,
                        size,
                        mentions,
                        facilities: Vec::new(),
                        calls_through_pointers: false,
                    },
                );
            } else if let Some(extent) = directive.strip_prefix(".maxntid")
                && let Some(kernel) = function.and_then(|name| items.get_mut(name))
            {
                kernel.size =
                    extent.split(',').filter_map(|n| n.trim().parse::<u64>().ok()).product();
            }
        }
        Self { items }
    }

    pub fn kind(&self, name: &str) -> Option<Kind> {
        self.items.get(name).map(|item| item.kind)
    }

    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter(|(_, item)| item.kind == Kind::Kernel).map(|(name, _)| &name[..])
    }

    /// The `__device__` and `__constant__` variables, with their sizes.
    pub fn variables(&self) -> impl Iterator<Item = (&str, u64)> {
        let variables = self.items.iter();
        let variables = variables.filter(|(_, v)| matches!(v.kind, Kind::Global | Kind::Constant));
        variables.map(|(name, variable)| (&name[..], variable.size))
    }

    /// `root`, and all that it mentions, at any remove.
    pub fn used_by(&self, root: &str) -> IndexSet<&str> {
        let known = |name: &str| self.items.get_key_value(name).map(|(name, _)| &name[..]);
        let mut used: IndexSet<&str> = known(root).into_iter().collect();
        let mut next = 0;
        while let Some(&name) = used.get_index(next) {
            used.extend(self.items[name].mentions.iter().filter_map(|name| known(name)));
            next += 1;
        }
        used
    }

    pub fn facilities(&self, kernel: &str) -> Vec<Facility> {
        self.used_by(kernel).iter().flat_map(|name| self.items[*name].facilities.clone()).collect()
    }

    pub fn calls_through_pointers(&self, kernel: &str) -> bool {
        self.used_by(kernel).iter().any(|name| self.items[*name].calls_through_pointers)
    }

    pub fn static_shared_bytes(&self, kernel: &str) -> u64 {
        let used = self.used_by(kernel).into_iter().map(|name| &self.items[name]);
        used.filter(|item| item.kind == Kind::Shared).map(|item| item.size).sum()
    }

    pub fn most_threads(&self, kernel: &str) -> u64 {
        self.items.get(kernel).map_or(MOST_THREADS, |kernel| kernel.size.min(MOST_THREADS))
    }

    /// Such an address means nothing in another build.
    pub fn holds_function_address(&self, variable: &str) -> bool {
        let mut mentions = self.items.get(variable).into_iter().flat_map(|item| &item.mentions);
        mentions.any(|name| matches!(self.kind(name), Some(Kind::Function | Kind::Kernel)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_uses_what_its_callees_and_their_variables_mention() {
        let module = Module::read(
            ".func (.param .b32 r) f\n(\n)\n;\n.global .align 4 .u32 unused;\n\
             .const .align 4 .b8 table[12] = {1};\n.global .align 8 .u64 jump = f;\n\
             .func (.param .b32 r) f(\n)\n{\n\tmov.u64 %rd1, table;\n}\n\
             .visible .entry k()\n.maxntid 64, 2, 1\n{\n\t.shared .align 4 .b8 tile[40];\n\
             \tld.global.u64 %rd1, [jump];\n\tmov.u32 %r1, tile;\n}\n",
        );
        assert_eq!(Vec::from_iter(module.used_by("k")), ["k", "jump", "tile", "f", "table"]);
        assert_eq!((module.static_shared_bytes("k"), module.most_threads("k")), (40, 128));
        assert!(module.holds_function_address("jump"));
    }
}
