//! A compiled module, and the little that is read from its text without running it.

use super::{Arch, Compiled, Unit, spelling};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Write};
use std::sync::LazyLock;

const PROBE: &str = "__reduce_symbol_";
/// The file that the compiler takes the probes to be in.
pub(super) const PROBE_FILE: &str = "launch file";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ptx {
    pub text: String,
    /// The PTX names of the unit's symbols.
    pub symbols: Vec<String>,
    pub warnings: String,
}

#[derive(Debug, PartialEq)]
pub struct Parameter {
    pub size: usize,
    pub alignment: usize,
    /// `None` where the PTX gives only bytes, as for a struct.
    pub is_float: Option<bool>,
}

impl Unit {
    /// The source, and for each symbol a variable that holds its address. That instantiates
    /// templates, and has the compiler itself write the mangled name into the PTX.
    pub fn with_probes(&self) -> String {
        // A managed variable's address is no constant. To a kernel it is a plain device variable.
        let source = self.text.replace("__managed__", "__device__ ");
        let mut text = format!("{source}\n#line 1 \"{PROBE_FILE}\"\n");
        let symbols = self.symbols.iter().enumerate();
        for (index, symbol) in symbols.filter(|(_, symbol)| !spelling::is_nameless(symbol)) {
            let _ = writeln!(text, "__device__ auto {PROBE}{index} = {symbol};");
        }
        text
    }
}

impl Ptx {
    /// Reads the probes, and takes their values out again: a kernel's address would ask the
    /// driver for dynamic parallelism.
    pub fn from_probed(text: &str, unit: &Unit, warnings: String) -> Compiled<Self> {
        static VALUE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&format!(r"({PROBE}(\d+)) = (?:generic\()?([\w$]+)\)?;")).unwrap()
        });
        let mut symbols = vec![String::new(); unit.symbols.len()];
        let text = VALUE.replace_all(text, |found: &regex::Captures| {
            if let Some(symbol) = found[2].parse().ok().and_then(|i: usize| symbols.get_mut(i)) {
                *symbol = found[3].to_owned();
            }
            format!("{};", &found[1])
        });
        Self { text: text.into_owned(), symbols, warnings }.with_symbols(&unit.symbols)
    }

    /// Finds, by their demangled names, the symbols that no probe has given.
    pub fn with_symbols(mut self, wanted: &[String]) -> Compiled<Self> {
        let mut symbols = std::mem::take(&mut self.symbols);
        symbols.resize(wanted.len(), String::new());
        for (symbol, name) in symbols.iter_mut().zip(wanted).filter(|(it, _)| it.is_empty()) {
            let found: Vec<_> = match name.strip_prefix('&') {
                Some(name) => {
                    self.variables().filter(|it| spelling::readable(it) == name).collect()
                }
                None => self.kernels().filter(|it| spelling::names_kernel(name, it)).collect(),
            };
            let [only] = found[..] else {
                return Err(format!("error: `{name}` is no kernel or device variable"));
            };
            only.clone_into(symbol);
        }
        Ok(Self { symbols, ..self })
    }

    /// The PTX names of the kernels, each once.
    pub fn kernels(&self) -> impl Iterator<Item = &str> + use<'_> {
        static ENTRY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\.entry ([\w$]+)").unwrap());
        let names = ENTRY.captures_iter(&self.text).map(|found| found.extract::<1>().1[0]);
        names.collect::<indexmap::IndexSet<_>>().into_iter()
    }

    fn variables(&self) -> impl Iterator<Item = &str> + use<'_> {
        let is_variable = |line: &&str| {
            let mut words = line.split(' ').take(2);
            line.starts_with('.') && words.any(|word| matches!(word, ".global" | ".const"))
        };
        self.text.lines().filter(is_variable).filter_map(declared_name)
    }

    pub fn parameters(&self, entry: &str) -> Option<Vec<Parameter>> {
        let heading = format!(".entry {entry}");
        let list = self.text.split(&heading).skip(1).find_map(|rest| {
            let (list, after) = rest.trim_start().strip_prefix('(')?.split_once(')')?;
            (!after.trim_start().starts_with(';')).then_some(list)
        })?;
        list.split(',').filter(|item| !item.trim().is_empty()).map(declared).collect()
    }

    pub fn size_of_variable(&self, symbol: &str) -> Option<usize> {
        let mut declarations = self.text.lines().filter(|line| line.starts_with('.'));
        let line = declarations.find(|line| declared_name(line) == Some(symbol))?;
        declared(line.split(['=', ';']).next()?).map(|variable| variable.size)
    }

    /// The same code for another card. Whether that card has the instructions is for ptxas to say.
    pub fn retargeted(&self, card: Arch) -> String {
        static TARGET: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^\.target sm_\w+").unwrap());
        TARGET.replace(&self.text, format!(".target {card}")).into_owned()
    }

    /// Whether it uses a variable or a C++ function that only a device link could supply.
    pub fn is_incomplete(&self) -> bool {
        static EXTERNAL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^\.extern \.(global|const|func.*\b_Z)").unwrap());
        EXTERNAL.is_match(&self.text)
    }

    /// Whether any instruction could round.
    pub fn has_float_arithmetic(&self) -> bool {
        static ROUNDS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"\s(add|sub|mul|fma|div|rcp|sqrt|rsqrt|ex2|lg2|sin|cos|tanh)\S*\.b?f(16|32|64)",
            )
            .unwrap()
        });
        ROUNDS.is_match(&self.text)
    }

    /// Whether it has an instruction whose result is only promised to be near the true one.
    pub fn is_approximate(&self) -> bool {
        self.text.contains(".approx") || self.text.contains(".full")
    }
}

fn declared_name(line: &str) -> Option<&str> {
    line.split(['=', ';']).next()?.split_whitespace().last()?.split('[').next()
}

/// Reads a declaration such as `.param .align 8 .b8 name[24]`.
fn declared(declaration: &str) -> Option<Parameter> {
    let words: Vec<_> = declaration.split_whitespace().collect();
    let (class, bits) = words.iter().find_map(|word| {
        let (class, bits) = word.strip_prefix('.')?.split_at_checked(1)?;
        Some((class, bits.parse::<usize>().ok()?))
    })?;
    let Some((_, count)) = words.last()?.split_once('[') else {
        let is_float = (class != "b").then_some(class == "f");
        return Some(Parameter { size: bits / 8, alignment: bits / 8, is_float });
    };
    let count: usize = count.trim_end_matches(']').parse().ok()?;
    let alignment = words.windows(2).find(|pair| pair[0] == ".align");
    let alignment = alignment.and_then(|pair| pair[1].parse().ok()).unwrap_or(1);
    Some(Parameter { size: count * bits / 8, alignment, is_float: None })
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_float {
            Some(true) => write!(f, "f{}", 8 * self.size),
            Some(false) if self.size == 8 => write!(f, "a pointer or a 64-bit integer"),
            Some(false) => write!(f, "an integer of {} bits", 8 * self.size),
            None => write!(f, "a value of {} bytes", self.size),
        }
    }
}
