//! Converts a mangled name to C++ that names the same entity in any build of the source.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use regex::Regex;
use std::sync::LazyLock;

/// Template libraries nest far deeper than the demangler allows by default.
const MAX_DEPTH: u32 = 400;

/// Namespaces that need not be written, and whose names differ between builds.
static OMITTED_NAMESPACES: LazyLock<Regex> = LazyLock::new(|| {
    let versioned = r"\b(?:_INTERNAL_\w+|\w+_SM_\d\w*|_V_\d\w*|__\d+|__cxx11|__version_bump\w+)";
    Regex::new(&format!(r"(?:\(anonymous namespace\)|{versioned})::|\[abi:\w+\]")).unwrap()
});

fn demangled(symbol: &str, options: DemangleOptions) -> Option<String> {
    // In relocatable code, a static symbol has a prefix before its mangled name.
    let start = if symbol.starts_with("__nv_static_") { symbol.find("__Z")? + 1 } else { 0 };
    let mangled = Some(&symbol[start..]).filter(|mangled| mangled.starts_with("_Z"))?;
    let parsed =
        Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(MAX_DEPTH));
    let text = parsed.ok()?.demangle_with_options(&options.recursion_limit(MAX_DEPTH)).ok()?;
    Some(OMITTED_NAMESPACES.replace_all(&text, "").into_owned())
}

/// A name for messages: the demangled name with its template arguments, or else the symbol itself.
pub fn readable(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    demangled(symbol, options).unwrap_or_else(|| symbol.to_owned())
}

/// A readable name without its template arguments, which can fill a screen.
pub fn without_arguments(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

/// A name that is the same in every build of a source, and that tells overloads apart.
pub fn stable(symbol: &str) -> String {
    static STATIC_PREFIX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^__nv_static_(\d+)_").unwrap());
    demangled(symbol, DemangleOptions::new()).unwrap_or_else(|| {
        // The prefix goes on with a module id of the given length, and an underscore.
        let unprefixed = STATIC_PREFIX
            .captures(symbol)
            .and_then(|found| symbol.get(found[0].len() + found[1].parse::<usize>().ok()? + 1..));
        unprefixed.unwrap_or(symbol).to_owned()
    })
}

/// Whether the compiler generated this symbol: a string, a vtable, a guard variable and the like.
/// Such symbols demangle with the keyword `for`, which no user's name can contain.
pub fn is_compiler_generated(symbol: &str) -> bool {
    symbol.starts_with('$') || readable(symbol).contains(" for ")
}

/// A name that can be written in C++ source. `None` for what has no name at namespace scope: a
/// local variable, a vtable, or a template over a lambda or a local type.
pub fn in_source(symbol: &str) -> Option<String> {
    let name = readable(symbol);
    let is_local = symbol.starts_with("_ZZ") || name.contains(")::") || name.contains("main::");
    let is_unnameable =
        name.contains(['{', '$']) || name.contains("__nv_") || name.starts_with("_Z");
    (!is_local && !is_unnameable && !is_compiler_generated(symbol)).then_some(name)
}

/// Whether a launch file's kernel name is not valid C++: it is mangled, or contains a lambda or a
/// local type. Such a name is looked up in the PTX, and is never written into a source.
pub fn is_unnameable(kernel: &str) -> bool {
    static LOCAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"#\d+\}|\bmain::|\)( const)?::").unwrap());
    kernel.starts_with("_Z") || (LOCAL.is_match(kernel) && !kernel.contains("decltype"))
}

/// The kernel's name in a cast that selects it among its overloads.
pub fn with_cast(symbol: &str) -> Option<String> {
    let (types, name) = (parameter_types(symbol)?, in_source(symbol)?);
    Some(format!("static_cast<void (*)({})>({name})", types.join(", ")))
}

/// Whether `kernel`, as a recording spells it, is this symbol.
pub fn names_kernel(kernel: &str, symbol: &str) -> bool {
    match kernel {
        _ if kernel == symbol => true,
        // An unnamed namespace is mangled differently in each build.
        _ if kernel.starts_with("_Z") => stable(kernel) == stable(symbol),
        _ if kernel.starts_with("static_cast") => with_cast(symbol).is_some_and(|it| it == kernel),
        _ => readable(symbol) == kernel,
    }
}

/// The types of a function's parameters. `None` for an `extern "C"` name, which has none.
pub fn parameter_types(symbol: &str) -> Option<Vec<String>> {
    last_list(demangled(symbol, DemangleOptions::new().no_return_type())?.strip_suffix(')')?)
}

/// The template arguments at the end of a demangled name.
pub fn template_arguments(name: &str) -> Vec<String> {
    name.strip_suffix('>').and_then(last_list).unwrap_or_default()
}

/// The entries of the list that is still open at the end of `text`.
fn last_list(text: &str) -> Option<Vec<String>> {
    let (mut entries, mut depth, mut end) = (Vec::new(), 0, text.len());
    for (at, character) in text.char_indices().rev() {
        match character {
            ',' | '(' | '<' if depth == 0 => {
                entries.insert(0, text[at + 1..end].trim().to_owned());
                end = at;
                if character != ',' {
                    entries.retain(|entry| !entry.is_empty());
                    return Some(entries);
                }
            }
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_named_as_its_source_would() {
        let symbol = "_ZN2ns4scanIfLi4EEEvPKT_4PairIifE";
        assert_eq!(in_source(symbol).unwrap(), "ns::scan<float, 4>");
        assert_eq!(parameter_types(symbol).unwrap(), ["float const*", "Pair<int, float>"]);
        assert_eq!(in_source("_ZN12_GLOBAL__N_11kEv").unwrap(), "k");
        assert_eq!(in_source("f").unwrap(), "f");
    }

    #[test]
    fn what_is_local_has_no_name() {
        assert_eq!(in_source("_ZZ1kvE5count"), None);
        for generated in ["_ZTV1A", "_ZTT1A", "_ZTC1B0_1A", "_ZTI1A", "_ZGV1a", "_ZGR1a_", "$str"] {
            assert!(
                is_compiler_generated(generated) && in_source(generated).is_none(),
                "{}",
                readable(generated)
            );
        }
        assert_eq!(in_source("_Z5applyIZ4mainEUliE_EvT_"), None);
    }
}
