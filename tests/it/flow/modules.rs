//! Reads a crate's module tree, and finds which module uses which. `#[cfg(test)]` code is left out.
//!
//! Only paths are followed. A method call names no module, so it does not count as a use.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;
use syn::visit::{self, Visit};

/// The segments of a path. A module's own path starts below `crate`.
pub type Segments = Vec<String>;

/// One module's use of another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependency {
    pub user: Segments,
    pub used: Segments,
    /// The last segment of the path that leads there.
    pub name: String,
}

#[derive(Default)]
struct Module {
    items: BTreeSet<String>,
    imports: BTreeMap<String, Segments>,
    glob_imports: Vec<Segments>,
    /// Every path that the module's code contains, as written.
    paths: BTreeSet<Segments>,
}

/// What a name refers to: a module, or an item that the module defines.
struct Definition {
    module: Segments,
    is_item: bool,
}

#[derive(Default)]
struct ModuleTree(BTreeMap<Segments, Module>);

/// Every use of one module by another, in the crate whose `lib.rs` is in `src`.
pub fn dependencies(src: &Path) -> BTreeSet<Dependency> {
    let mut tree = ModuleTree::default();
    Reader { tree: &mut tree, src, current: Vec::new() }.read_file(&src.join("lib.rs"));
    let mut found = BTreeSet::new();
    for (user, module) in &tree.0 {
        for path in &module.paths {
            // Each prefix counts, so that a re-export cannot hide the module that is named.
            for prefix in (1..=path.len()).map(|length| &path[..length]) {
                let Some(definition) = tree.resolve(user, prefix, &mut Vec::new()) else { break };
                // One word that matches a module's name is a local variable.
                if definition.is_item || path.len() > 1 {
                    let name = path[path.len() - 1].clone();
                    found.insert(Dependency { user: user.clone(), used: definition.module, name });
                }
            }
        }
    }
    found
}

impl ModuleTree {
    /// `None` for what another crate defines. `pending` has the look-ups in progress, which glob
    /// imports can lead back to.
    fn resolve(
        &self,
        from: &[String],
        path: &[String],
        pending: &mut Vec<Segments>,
    ) -> Option<Definition> {
        let mut found = Definition { module: from.to_vec(), is_item: false };
        for segment in path {
            match segment.as_str() {
                _ if found.is_item => break,
                "crate" => found.module.clear(),
                "self" => {}
                "super" => _ = found.module.pop(),
                name => {
                    let full = [&found.module[..], &[name.into()]].concat();
                    if self.0.contains_key(&full) {
                        found.module = full;
                        continue;
                    }
                    if pending.contains(&full) {
                        return None;
                    }
                    pending.push(full);
                    let definition = self.look_up(&found.module, name, pending);
                    pending.pop();
                    found = definition?;
                }
            }
        }
        Some(found)
    }

    fn look_up(
        &self,
        at: &[String],
        name: &str,
        pending: &mut Vec<Segments>,
    ) -> Option<Definition> {
        let module = &self.0[at];
        if module.items.contains(name) {
            return Some(Definition { module: at.to_vec(), is_item: true });
        }
        if let Some(path) = module.imports.get(name) {
            return self.resolve(at, path, pending);
        }
        module.glob_imports.iter().find_map(|glob| {
            // `use Enum::*` brings in variants only, and the enum's own path counts already.
            let source = self.resolve(at, glob, pending).filter(|source| !source.is_item)?;
            self.resolve(&source.module, &[name.into()], pending)
        })
    }
}

struct Reader<'a> {
    tree: &'a mut ModuleTree,
    src: &'a Path,
    current: Segments,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.tree.0.entry(self.current.clone()).or_default()
    }

    fn read_file(&mut self, path: &Path) {
        let file = syn::parse_file(&crate::common::read(path));
        self.read_items(&file.unwrap_or_else(|error| panic!("{path:?}: {error}")).items);
    }

    fn read_items(&mut self, items: &[syn::Item]) {
        let names = items.iter().filter_map(defined_name).map(ToString::to_string);
        self.module().items.extend(names);
        items.iter().for_each(|item| self.visit_item(item));
    }

    fn read_use(&mut self, mut path: Segments, tree: &syn::UseTree) {
        let (name, alias) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.read_use(path, &step.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read_use(path.clone(), tree));
            }
            syn::UseTree::Glob(_) => {
                self.module().paths.insert(path.clone());
                return self.module().glob_imports.push(path);
            }
            syn::UseTree::Name(leaf) => (&leaf.ident, None),
            syn::UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        self.module().paths.insert(path.clone());
        self.module().imports.insert(alias.unwrap_or(path[path.len() - 1].clone()), path);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        let attributes = match item {
            syn::Item::Const(it) => &it.attrs[..],
            syn::Item::Fn(it) => &it.attrs,
            syn::Item::Impl(it) => &it.attrs,
            syn::Item::Mod(it) => &it.attrs,
            syn::Item::Struct(it) => &it.attrs,
            syn::Item::Use(it) => &it.attrs,
            _ => &[],
        };
        if !is_test_only(attributes) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_test_only(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.current.push(module.ident.to_string());
        let folder = self.src.join(self.current.join("/"));
        match &module.content {
            Some((_, items)) => self.read_items(items),
            None if folder.join("mod.rs").exists() => self.read_file(&folder.join("mod.rs")),
            None => self.read_file(&folder.with_extension("rs")),
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, import: &syn::ItemUse) {
        self.read_use(Vec::new(), &import.tree);
    }

    /// `pub(in path)` uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.module().paths.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// A macro's arguments are not parsed, so their paths are found in the text, outside strings.
    fn visit_macro(&mut self, call: &syn::Macro) {
        static WORDS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"'\\?"'|"(?s:\\.|[^"\\])*"|(\w+(?: ?:: ?\w+)+)"#).unwrap()
        });
        for found in WORDS.captures_iter(&call.tokens.to_string()).filter_map(|it| it.get(1)) {
            self.module()
                .paths
                .insert(found.as_str().split("::").map(|it| it.trim().into()).collect());
        }
        visit::visit_macro(self, call);
    }
}

fn is_test_only(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg")
            && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
    })
}

fn defined_name(item: &syn::Item) -> Option<&syn::Ident> {
    match item {
        syn::Item::Const(it) => Some(&it.ident),
        syn::Item::Enum(it) => Some(&it.ident),
        syn::Item::Fn(it) => Some(&it.sig.ident),
        syn::Item::Macro(it) => it.ident.as_ref(),
        syn::Item::Static(it) => Some(&it.ident),
        syn::Item::Struct(it) => Some(&it.ident),
        syn::Item::Trait(it) => Some(&it.ident),
        syn::Item::Type(it) => Some(&it.ident),
        syn::Item::Union(it) => Some(&it.ident),
        _ => None,
    }
}
