//! Splits a module by kernel. A library's unoptimised PTX has tens of megabytes, and the interpreter
//! would otherwise read all of it for each launch.

use super::{Index, Lexer, Module, Ptx, Token, names, range_in};
use crate::support::sync;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

pub struct SplitModule {
    pub whole: Ptx,
    /// The directives that every part needs.
    preamble: String,
    /// Where each function and variable is defined, or else declared.
    items: FxHashMap<String, Range<usize>>,
    aliases: FxHashMap<String, String>,
    /// Symbols by `names::stable`, for the symbols of other builds.
    by_stable_name: OnceLock<FxHashMap<String, String>>,
    parts: Mutex<FxHashMap<String, Option<Definition>>>,
}

/// A kernel or a variable, in a module that has only what it needs. The interpreter can run that
/// module, but ptxas might miss its forward declarations.
#[derive(Clone)]
pub struct Definition {
    pub symbol: String,
    pub ptx: Arc<Ptx>,
}

impl SplitModule {
    pub fn new(whole: Ptx) -> Self {
        let module = Module::parse(&whole.text);
        let (mut preamble, mut items) = (String::new(), FxHashMap::default());
        for &(name, text) in &module.statements {
            let Some(name) = name else {
                let _ = writeln!(preamble, "{text}");
                continue;
            };
            // A definition is longer than any declaration of the same name.
            let known: &mut Range<usize> = items.entry(name.to_owned()).or_default();
            if text.len() > known.len() {
                *known = range_in(&whole.text, text);
            }
        }
        let aliases =
            module.aliases.iter().map(|(&alias, &it)| (alias.into(), it.into())).collect();
        let (by_stable_name, parts) = Default::default();
        Self { whole, preamble, items, aliases, by_stable_name, parts }
    }

    /// This module's name for `symbol`, which may come from another build of the same source.
    pub fn own_symbol(&self, symbol: &str) -> Option<&str> {
        if let Some((own, _)) = self.items.get_key_value(symbol) {
            return Some(own);
        }
        let by_stable_name = self.by_stable_name.get_or_init(|| {
            let Index { kernels, variables, .. } = &*self.whole.index;
            let symbols = kernels.keys().chain(variables.keys());
            symbols.map(|symbol| (names::stable(symbol), symbol.clone())).collect()
        });
        by_stable_name.get(&names::stable(symbol)).map(String::as_str)
    }

    pub fn definition(&self, symbol: &str) -> Option<Definition> {
        let mut parts = sync::lock(&self.parts);
        if let Some(known) = parts.get(symbol) {
            return known.clone();
        }
        let definition = self
            .own_symbol(symbol)
            .map(|own| Definition { symbol: own.to_owned(), ptx: Arc::new(self.part([own])) });
        parts.insert(symbol.to_owned(), definition.clone());
        definition
    }

    /// A module with `roots`, and with all that they mention directly or indirectly.
    pub fn part<'a>(&'a self, roots: impl IntoIterator<Item = &'a str>) -> Ptx {
        let (mut needed, mut next) = (IndexSet::<&str>::from_iter(roots), 0);
        let mut spans = Vec::new();
        while let Some(&name) = needed.get_index(next) {
            next += 1;
            needed.extend(self.aliases.get(name).map(String::as_str));
            let Some(span) = self.items.get(name) else { continue };
            spans.push(span.clone());
            let mut lexer = Lexer::new(&self.whole.text[span.clone()]);
            loop {
                match lexer.take() {
                    Token::End => break,
                    // The operands of `.loc` name the functions that a line was inlined from.
                    Token::Directive("loc") => drop(lexer.until('\n')),
                    Token::Word(word) if self.items.contains_key(word) => drop(needed.insert(word)),
                    _ => {}
                }
            }
        }
        // The order of declarations decides the layout of shared memory.
        spans.sort_by_key(|span| span.start);
        spans.dedup();
        let mut text = self.preamble.clone();
        for span in spans {
            let _ = writeln!(text, "{};", &self.whole.text[span]);
        }
        let Index { locals, has_added_lines, .. } = &*self.whole.index;
        let index =
            Index { locals: locals.clone(), has_added_lines: *has_added_lines, ..Index::of(&text) };
        Ptx { text, symbols: Vec::new(), warnings: Default::default(), index: Arc::new(index) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_has_only_what_its_kernel_reaches() {
        let text = ".version 8.0\n.target sm_90\n.address_size 64\n.func f();\n\
            .global .u32 unused;\n.visible .global .u64 table[1] = {f};\n\
            .extern .shared .align 4 .b8 dynamic[];\n\
            .visible .entry _ZN16_GLOBAL__N__1_ab1kEv() { ld.global.u64 %rd1, [table]; ret; }\n\
            .func f() { mov.u32 %r1, dynamic; ret; }\n.entry other() { ret; }\n.file 1 \"k.cu\"\n";
        let module = SplitModule::new(Ptx::new(text.into()));
        let Definition { symbol, ptx } = module.definition("_ZN16_GLOBAL__N__2_cd1kEv").unwrap();
        assert_eq!(symbol, "_ZN16_GLOBAL__N__1_ab1kEv");
        let part = Module::parse(&ptx.text);
        assert_eq!(part.unreadable, None);
        assert_eq!(Vec::from_iter(part.variables.keys().copied()), ["table", "dynamic"]);
        assert!(part.functions["f"].body.is_some() && !part.functions.contains_key("other"));
        assert!(part.files[&1] == "k.cu" && ptx.text.contains(".extern .shared"));
        assert!(module.definition("missing").is_none());
    }
}
