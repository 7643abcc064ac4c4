//! Reads PTX, the DWARF in it, and the mangled names in both.

mod arch;
pub mod cubin;
pub mod dwarf;
mod feature;
mod join;
pub mod launch;
mod lexer;
mod limits;
mod module;
pub mod names;
mod producer;
mod split;
mod usage;

pub use arch::Arch;
pub use feature::Feature;
pub use join::{Joined, join};
pub use lexer::{Lexer, Literal, Parsed, Token};
pub use limits::{LaunchRequirements, Limits};
pub use module::{DEPOT, Function, Module, Variable, declarations, size_of};
pub use producer::{KernelLanguage, Producer};
pub use split::{Definition, SplitModule};
pub use usage::{ItemKind, Usage};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Ends each `.file` and `.loc` directive that we add to input PTX so that findings have line
/// numbers.
pub const ADDED_LINE_MARKER: &str = "// placed by reduce";

/// A compiled module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ptx {
    pub text: String,
    /// The PTX names of the kernels and variables that a case's launches name.
    pub symbols: Vec<String>,
    /// The front end's warnings by number, each with a file and a line where it names one.
    pub warnings: BTreeMap<u32, Option<(String, u32)>>,
    index: Arc<Index>,
}

/// Facts about a module that are needed often. They are read once, and cached with the text.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Index {
    /// `None` for a kernel that is only declared.
    kernels: IndexMap<String, Option<Vec<Parameter>>>,
    /// The variables in global and constant memory, with their sizes where the module gives them.
    variables: IndexMap<String, Option<usize>>,
    features: BTreeSet<Feature>,
    locals: Arc<HashMap<String, Vec<dwarf::Local>>>,
    /// Where the text names its architecture.
    target: Range<usize>,
    is_incomplete: bool,
    /// Whether the text has the line directives that we add to input PTX.
    has_added_lines: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub size: usize,
    pub alignment: usize,
    /// `None` where the PTX gives only bytes, as for a struct.
    pub is_float: Option<bool>,
}

/// The first release of CUDA that reads this version of PTX.
pub fn release_for(version: &str) -> Option<(u32, u32)> {
    let (major, minor) = version.split_once('.')?;
    Some(match (major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?) {
        (8, 6 | 7) => (12, 8),
        (8, 8) => (12, 9),
        (major, minor) => (major.checked_add(4)?, minor),
    })
}

/// The text with a version of PTX that the ptxas of `release` reads. Compilers write the newest that
/// they know, whether or not the code needs it.
pub fn for_release(text: &str, release: (u32, u32)) -> String {
    let mut text = text.to_owned();
    let own = Module::parse(&text).version.filter(|it| release_for(it) > Some(release));
    if let Some(own) = own.map(|it| range_in(&text, it)) {
        let (major, minor) = match release {
            (12, minor @ 8..) => (8, minor - 1),
            (12, minor) => (8, minor.min(5)),
            (major, minor) => (major.saturating_sub(4), minor),
        };
        text.replace_range(own, &format!("{major}.{minor}"));
    }
    text
}

/// Where `part`, which is a slice of `text`, lies in it.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Removes the initialiser of each variable that is named `prefix` plus a number and holds an
/// address. Returns the remaining text, and each number with the name that its variable pointed at.
pub fn take_addresses<'a>(text: &'a str, prefix: &str) -> (String, Vec<(usize, &'a str)>) {
    let (mut rest, mut copied, mut taken) = (String::new(), 0, Vec::new());
    for variable in Module::parse(text).variables.values() {
        let number = variable.name.rsplit_once(prefix).and_then(|(_, it)| it.parse().ok());
        let Some((number, value)) = number.zip(variable.initialiser) else { continue };
        let (range, name) = (range_in(text, value), value.trim());
        let name =
            name.strip_prefix("generic(").and_then(|it| it.strip_suffix(')')).unwrap_or(name);
        if range.start > copied && Lexer::new(name).peek() == Token::Word(name) {
            rest += text[copied..range.start].trim_end_matches([' ', '=']);
            copied = range.end;
            taken.push((number, name));
        }
    }
    (rest + &text[copied..], taken)
}

impl Index {
    fn of(text: &str) -> Self {
        let module = Module::parse(text);
        let kernels = module.functions.iter().filter(|(_, function)| function.is_kernel);
        let kernels = kernels.map(|(&name, kernel)| {
            (name.into(), kernel.body.map(|_| kernel.params.iter().map(Parameter::of).collect()))
        });
        let in_memory = |it: &&Variable| matches!(it.space, "global" | "const" | "extern");
        let variables = module.variables.values().filter(in_memory);
        let bodies = module.functions.values().filter_map(|function| function.body);
        let features: BTreeSet<_> = bodies.flat_map(Feature::all_in).collect();
        let is_external =
            |(name, it): (&&str, &Function)| name.starts_with("_Z") && it.body.is_none();
        Self {
            kernels: kernels.collect(),
            is_incomplete: module.functions.iter().any(is_external)
                || variables.clone().any(|variable| variable.space == "extern"),
            variables: variables
                .map(|it| (it.name.into(), (!it.is_unsized).then_some(it.size as usize)))
                .collect(),
            locals: match features.contains(&Feature::LocalVariables) {
                true => Arc::new(dwarf::Entries::read(&module).locals()),
                false => Arc::default(),
            },
            features,
            has_added_lines: text.contains(ADDED_LINE_MARKER),
            target: module.target.map_or(0..0, |target| range_in(text, target)),
        }
    }
}

impl Ptx {
    pub fn new(text: String) -> Self {
        let index = Arc::new(Index::of(&text));
        Self { text, symbols: Vec::new(), warnings: BTreeMap::new(), index }
    }

    /// Finds the symbols that are not known yet by their demangled names. In `wanted`, a variable
    /// is written `&NAME`. The error reads like a compiler's.
    pub fn with_symbols(mut self, wanted: &[String]) -> Result<Self, String> {
        let mut symbols = std::mem::take(&mut self.symbols);
        symbols.resize(wanted.len(), String::new());
        for (symbol, name) in symbols.iter_mut().zip(wanted).filter(|(it, _)| it.is_empty()) {
            let variables = self.index.variables.keys().map(String::as_str);
            let found: Vec<_> = match name.strip_prefix('&') {
                Some(name) => variables.filter(|it| names::readable(it) == name).collect(),
                None => self.kernels().filter(|it| names::names_kernel(name, it)).collect(),
            };
            let [only] = found[..] else {
                return Err(format!("error: `{name}` is no kernel or device variable"));
            };
            only.clone_into(symbol);
        }
        Ok(Self { symbols, ..self })
    }

    /// The PTX names of the kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.index.kernels.keys().map(String::as_str)
    }

    /// `None` unless `entry` is a kernel with a body.
    pub fn parameters(&self, entry: &str) -> Option<&[Parameter]> {
        self.index.kernels.get(entry)?.as_deref()
    }

    pub fn size_of_variable(&self, symbol: &str) -> Option<usize> {
        *self.index.variables.get(symbol)?
    }

    /// The C++ variables that the debug information places in one function's depot.
    pub fn locals(&self, depot: &str) -> &[dwarf::Local] {
        self.index.locals.get(depot).map_or(&[], Vec::as_slice)
    }

    /// The text to assemble for `arch`. It is retargeted only where ptxas would not accept it as it
    /// is; ptxas then decides whether that architecture has the instructions.
    pub fn for_ptxas(&self, arch: Arch) -> String {
        let mut text = self.text.clone();
        if !self.assembles_for(arch) {
            text.replace_range(self.index.target.clone(), &arch.to_string());
        }
        if self.is_user_ptx() {
            text = text
                .split_inclusive('\n')
                .filter(|line| !line.contains(ADDED_LINE_MARKER))
                .collect();
        }
        text
    }

    /// Whether ptxas accepts the module's `.target` in a build for `arch`.
    pub fn assembles_for(&self, arch: Arch) -> bool {
        let number =
            self.text[self.index.target.clone()].strip_prefix("sm_").map(str::parse::<u32>);
        let is_older_than_any_arch = matches!(number, Some(Ok(..Arch::OLDEST)));
        is_older_than_any_arch
            || self.target().is_some_and(|own| {
                own == arch.front_end() || (own.suffix.is_none() && own.number <= arch.number)
            })
    }

    /// Whether the user gave this PTX as the input. Then only PTX's rules apply to it, not C++'s,
    /// even if a compiler once generated it from C++.
    pub fn is_user_ptx(&self) -> bool {
        self.index.has_added_lines
    }

    pub fn target(&self) -> Option<Arch> {
        self.text[self.index.target.clone()].parse().ok()
    }

    /// Whether it uses a variable or a C++ function that only a device link could supply.
    pub fn is_incomplete(&self) -> bool {
        self.index.is_incomplete
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.index.features.contains(&feature)
    }
}

impl Parameter {
    fn of(declared: &Variable) -> Self {
        let is_typed = !declared.is_array && !declared.element.starts_with('b');
        let is_float = is_typed.then(|| declared.element.starts_with('f'));
        Self { size: declared.size as usize, alignment: declared.align as usize, is_float }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_an_unknown_directive_is_still_indexed() {
        let ptx = Ptx::new(".target sm_120\n.novel 1;\n.entry k(.param .f32 a) { ret; }".into());
        assert_eq!(ptx.parameters("k").unwrap()[0].to_string(), "f32");
        assert!(ptx.for_ptxas(Arch::plain(90)).starts_with(".target sm_90\n"));
    }

    #[test]
    fn a_target_that_is_older_than_any_toolkits_is_left_alone() {
        let text = ".version 1.4\n.target sm_10, map_f64_to_f32\n";
        assert_eq!(Ptx::new(text.into()).for_ptxas(Arch::plain(90)), text);
    }

    #[test]
    fn only_variables_with_the_prefix_lose_their_addresses() {
        let text = ".global .u64 p1 = generic(a);\n.global .u64 q = a;\n.global .u64 p0 = k;";
        let (rest, taken) = take_addresses(text, "p");
        assert_eq!(rest, ".global .u64 p1;\n.global .u64 q = a;\n.global .u64 p0;");
        assert_eq!(taken, [(1, "a"), (0, "k")]);
    }
}
