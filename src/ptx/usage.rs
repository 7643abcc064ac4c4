//! The functions and variables of a PTX module, and which of them each kernel can reach.

use super::{Feature, Lexer, Module, Token, Variable, declarations};
use indexmap::{IndexMap, IndexSet};
use std::collections::BTreeSet;

const MAX_THREADS: u64 = 1024;

#[derive(Default)]
pub struct Usage {
    items: IndexMap<String, ModuleItem>,
}

struct ModuleItem {
    kind: ItemKind,
    /// A variable's size in bytes, or a kernel's maximum threads per block.
    size: u64,
    /// A variable's alignment, and the function that declares it, if one does.
    align: u64,
    owner: Option<String>,
    /// The identifiers in its body or initialiser.
    mentions: IndexSet<String>,
    features: BTreeSet<Feature>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ItemKind {
    Kernel,
    Function,
    Global,
    Constant,
    Shared,
}

/// The token's text, unless it is an opcode, a register, a label or not a word.
fn identifier(token: Token) -> Option<String> {
    let Token::Word(word) = token else { return None };
    (!word.contains(['.', '%']) && !word.starts_with("$L_")).then(|| word.to_owned())
}

impl Usage {
    pub fn of(module: &Module) -> Self {
        let mut usage = Self::default();
        module.variables.values().for_each(|variable| usage.add_variable(variable, None));
        for (&name, function) in &module.functions {
            let body = function.body.unwrap_or_default();
            let item = ModuleItem {
                kind: if function.is_kernel { ItemKind::Kernel } else { ItemKind::Function },
                size: function.max_threads.unwrap_or(MAX_THREADS),
                align: 1,
                owner: None,
                mentions: usage.read_body(name, body),
                features: Feature::all_in(body).collect(),
            };
            usage.items.insert(name.to_owned(), item);
        }
        usage
    }

    /// Adds the variables that the body declares, and returns what it mentions.
    fn read_body(&mut self, function: &str, body: &str) -> IndexSet<String> {
        let (mut lexer, mut mentions) = (Lexer::new(body), IndexSet::new());
        loop {
            match lexer.take() {
                Token::End => return mentions,
                Token::Directive(space @ ("global" | "const" | "shared")) => {
                    let declared = declarations(space, &mut lexer).unwrap_or_default();
                    declared
                        .iter()
                        .for_each(|variable| self.add_variable(variable, Some(function)));
                }
                // Skip `.loc`, whose operands name the functions that a line was inlined from.
                Token::Directive("loc") => drop(lexer.until('\n')),
                token => mentions.extend(identifier(token)),
            }
        }
    }

    fn add_variable(&mut self, variable: &Variable, owner: Option<&str>) {
        let kind = match variable.space {
            "global" if !variable.element.ends_with("ref") => ItemKind::Global,
            "const" => ItemKind::Constant,
            "shared" if !variable.is_unsized => ItemKind::Shared,
            _ => return,
        };
        let initialiser = Lexer::new(variable.initialiser.unwrap_or_default());
        let mentions = initialiser.into_tokens().filter_map(identifier).collect();
        let (size, align, owner) = (variable.size, variable.align.max(1), owner.map(String::from));
        let item = ModuleItem { kind, size, align, owner, mentions, features: BTreeSet::new() };
        self.items.insert(variable.name.to_owned(), item);
    }

    pub fn kind(&self, name: &str) -> Option<ItemKind> {
        self.items.get(name).map(|item| item.kind)
    }

    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.items
            .iter()
            .filter(|(_, item)| item.kind == ItemKind::Kernel)
            .map(|(name, _)| &name[..])
    }

    /// The `__device__` and `__constant__` variables, with their sizes.
    pub fn variables(&self) -> impl Iterator<Item = (&str, u64)> {
        let variables = self.items.iter();
        let variables =
            variables.filter(|(_, v)| matches!(v.kind, ItemKind::Global | ItemKind::Constant));
        variables.map(|(name, variable)| (&name[..], variable.size))
    }

    /// `root`, and everything that it mentions directly or indirectly.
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

    /// The features of the kernel and of everything that it may call.
    pub fn features(&self, kernel: &str) -> BTreeSet<Feature> {
        self.used_by(kernel).iter().flat_map(|name| &self.items[*name].features).copied().collect()
    }

    pub fn static_shared_bytes(&self, kernel: &str) -> u64 {
        let used = self.used_by(kernel).into_iter().map(|name| &self.items[name]);
        used.filter(|item| item.kind == ItemKind::Shared).map(|item| item.size).sum()
    }

    /// The offset of each static shared variable in an optimised build. ptxas packs the kernel's
    /// own in the order of their declarations, and then the others.
    pub fn shared_layout(&self, kernel: &str) -> Vec<(&str, u64)> {
        let used = self.used_by(kernel);
        let is_used_shared = |(name, item): &(&String, &ModuleItem)| {
            item.kind == ItemKind::Shared && used.contains(name.as_str())
        };
        let mut variables = Vec::from_iter(self.items.iter().filter(is_used_shared));
        variables.sort_by_key(|(_, item)| item.owner.as_deref() != Some(kernel));
        let mut end = 0u64;
        let mut layout = Vec::new();
        for (name, item) in variables {
            let start = end.next_multiple_of(item.align);
            end = start.saturating_add(item.size);
            layout.push((name.as_str(), start));
        }
        layout
    }

    /// Whether the kernel, or anything that it may call, has this identifier.
    pub fn mentions(&self, kernel: &str, name: &str) -> bool {
        self.used_by(kernel).iter().any(|used| self.items[*used].mentions.contains(name))
    }

    pub fn max_threads(&self, kernel: &str) -> u64 {
        self.items.get(kernel).map_or(MAX_THREADS, |kernel| kernel.size.min(MAX_THREADS))
    }

    /// Whether the variable is initialised with a function's address, which is meaningless in
    /// another build.
    pub fn holds_function_address(&self, variable: &str) -> bool {
        let mut mentions = self.items.get(variable).into_iter().flat_map(|item| &item.mentions);
        mentions.any(|name| matches!(self.kind(name), Some(ItemKind::Function | ItemKind::Kernel)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_uses_what_its_callees_and_their_variables_mention() {
        let module = Usage::of(&Module::parse(
            ".func (.param .b32 r) f\n(\n)\n;\n.global .align 4 .u32 unused;\n\
             .const .align 4 .b8 table[12] = {1};\n.global .align 8 .u64 jump = f;\n\
             .func (.param .b32 r) f(\n)\n{\n\tmov.u64 %rd1, table;\n}\n\
             .visible .entry k()\n.maxntid 64, 2, 1\n{\n\t.shared .align 4 .b8 tile[40];\n\
             \tld.global.u64 %rd1, [jump];\n\tmov.u32 %r1, tile;\n}\n",
        ));
        assert_eq!(Vec::from_iter(module.used_by("k")), ["k", "jump", "tile", "f", "table"]);
        assert_eq!((module.static_shared_bytes("k"), module.max_threads("k")), (40, 128));
        assert!(module.holds_function_address("jump"));
    }

    /// The offsets are those in the machine code of ptxas 13.2.
    #[test]
    fn a_kernels_own_shared_variables_come_first() {
        let module = Usage::of(&Module::parse(
            ".shared .align 1 .b8 common[5];\n.shared .align 1 .b8 unused[9];\n\
             .func f()\n{\n.shared .align 4 .b8 inner[16];\nmov.u32 %r1, inner;\n}\n\
             .visible .entry k()\n{\n.shared .align 1 .b8 a[3];\n.shared .align 2 .b8 b[14];\n\
             mov.u32 %r1, common; mov.u32 %r1, b; mov.u32 %r1, a; call f;\n}\n",
        ));
        assert_eq!(module.shared_layout("k"), [("a", 0), ("b", 4), ("common", 18), ("inner", 24)]);
    }
}
