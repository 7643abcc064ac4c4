//! Classifies the headers that a source includes, and provides shims for the standard headers,
//! which NVRTC lacks.

use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

const SHIM: &str = include_str!("../../../kernels/shims/standard.h");
const CUDA_STD_SHIM: &str = include_str!("../../../kernels/shims/cuda_std.h");
const TRAITS_SHIM: &str = include_str!("../../../kernels/shims/traits.h");
/// The names in namespace `std` that are built into NVRTC.
const BUILT_IN_NAMES: [&str; 3] = ["move", "forward", "initializer_list"];
const SHIM_NAME: &str = "reduce_standard.h";
const TRAITS_NAME: &str = "reduce_traits.h";

/// The C headers, each available as `cNAME` and `NAME.h`. `SHIM` holds their device-side part.
const C: [&str; 8] = ["stdint", "stddef", "stdio", "stdlib", "string", "limits", "float", "math"];
/// The headers whose declarations are built into NVRTC.
const BUILT_IN: [&str; 6] =
    ["cassert", "assert.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda.h", "initializer_list"];
const LIBRARY: [&str; 5] = ["type_traits", "utility", "limits", "array", "tuple"];
#[rustfmt::skip]
const HOST: [&str; 25] = [
    "algorithm", "cfenv", "chrono", "ctime", "deque", "exception", "fstream", "functional", "iomanip", "iostream",
    "iterator", "list", "map", "memory", "mutex", "numeric", "optional", "random", "set", "sstream",
    "stdexcept", "string", "thread", "unordered_map", "vector",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Header {
    /// A header of C or the CUDA runtime, which is cheap to compile.
    Cheap,
    /// A C++ header from which device code can use only the C types that it includes.
    Host,
    /// A C++ header that libcu++ also provides, under `cuda/std`.
    Library,
    /// Any other header, such as CUB's.
    Other,
}

impl Header {
    pub fn included_by(line: &str) -> Option<Self> {
        let name = included(line)?;
        let stem = name.strip_suffix(".h").or(name.strip_prefix('c')).unwrap_or("");
        Some(match name {
            _ if C.contains(&stem) || BUILT_IN.contains(&name) => Self::Cheap,
            _ if HOST.contains(&name) => Self::Host,
            _ if LIBRARY.contains(&name) => Self::Library,
            _ => Self::Other,
        })
    }
}

/// The name in an `#include` line.
pub fn included(line: &str) -> Option<&str> {
    let directive = line.trim().strip_prefix('#')?.trim_start();
    Some(directive.strip_prefix("include")?.trim_matches([' ', '<', '>', '"']))
}

/// Whether the source includes a library that is built on libcu++.
fn includes_cccl(text: &str) -> bool {
    let libraries = ["cuda/", "cub/", "thrust/", "cooperative_groups"];
    text.lines().filter_map(included).any(|name| libraries.iter().any(|it| name.starts_with(it)))
}

/// Tells the shims that the source includes libcu++ too.
pub(super) const WITH_LIBCUDACXX: &str = "-DREDUCE_BESIDE_LIBCUDACXX";

/// Whether `shims` declare every name that the source uses from namespace `std`.
fn is_covered_by(shims: &[&str], text: &str) -> bool {
    static STD_USE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(cuda\s*::\s*)?\bstd\s*(?:::\s*(\w+)|;)").unwrap());
    let words =
        shims.iter().flat_map(|shim| shim.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let declared: HashSet<&str> = words.chain(BUILT_IN_NAMES).collect();
    let is_declared = |name: &str| {
        let stem = name.strip_suffix("_t").or(name.strip_suffix("_v"));
        declared.contains(name) || stem.is_some_and(|stem| declared.contains(stem))
    };
    let mut uses = STD_USE.captures_iter(text).filter(|found| found.get(1).is_none());
    uses.all(|found| found.get(2).is_some_and(|name| is_declared(name.as_str())))
}

/// Returns the headers that the source may use without including them, since nvcc includes them
/// implicitly.
pub(super) fn implied(text: &str) -> &'static [&'static str] {
    if is_covered_by(&[SHIM], text) { &[] } else { &["type_traits", "utility"] }
}

pub(super) fn reaches_libcudacxx(text: &str) -> bool {
    let has_library = text.lines().filter_map(included).any(|name| LIBRARY.contains(&name));
    // A copy of CCCL that is inlined in the source would conflict with the toolkit's.
    let is_light =
        || text.contains("namespace cuda :: std") || is_covered_by(&[SHIM, TRAITS_SHIM], text);
    includes_cccl(text) || ((has_library || !implied(text).is_empty()) && !is_light())
}

/// Whether the source may use the CUDA runtime's types and calls, textures or surfaces.
pub(super) fn may_need_the_runtime(text: &str) -> bool {
    static USE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"cuda[A-Z]|(?-u:\b)(CU|(tex|surf)([123]D|Cubemap))|<<<").unwrap()
    });
    USE.is_match(text)
        || text.lines().any(|line| Header::included_by(line) == Some(Header::Other))
        || reaches_libcudacxx(text)
}

/// Returns the name and the text of each shim header.
pub(super) fn shims(with_libcudacxx: bool) -> Vec<(String, String)> {
    let include = |name: &str| format!("#include <{name}>\n");
    let c = C.iter().flat_map(|name| [format!("c{name}"), format!("{name}.h")]);
    let mut shims = vec![(SHIM_NAME.into(), SHIM.into()), (TRAITS_NAME.into(), TRAITS_SHIM.into())];
    shims.extend(c.map(|name| (name, include(SHIM_NAME))));
    shims.extend(
        HOST.map(|name| {
            (name.into(), include(if with_libcudacxx { SHIM_NAME } else { TRAITS_NAME }))
        }),
    );
    shims.extend(BUILT_IN.map(|name| (name.into(), String::new())));
    let library = |name: &str| match with_libcudacxx {
        true => include(&format!("cuda/std/{name}")) + CUDA_STD_SHIM,
        false => include(TRAITS_NAME),
    };
    shims.extend(LIBRARY.map(|name| (name.into(), library(name))));
    shims
}

#[cfg(test)]
mod tests {
    use super::Header::{self, *};

    #[test]
    fn type_traits_are_included_implicitly_as_with_nvcc() {
        assert!(super::implied("std::uint32_t a; cuda::std::tuple<> b;").is_empty());
        for (text, is_heavy) in
            [("using std::enable_if;", false), ("std::common_type<int> a;", true)]
        {
            assert_eq!(
                (super::implied(text).len(), super::reaches_libcudacxx(text)),
                (2, is_heavy)
            );
        }
    }

    #[test]
    fn a_header_is_classified_by_its_whole_name() {
        for (line, header) in [
            ("#include <string.h>", Some(Cheap)),
            ("#include <string>", Some(Host)),
            ("# include <climits>", Some(Cheap)),
            ("#include<limits>", Some(Library)),
            ("#include \"memory/pool.h\"", Some(Other)),
            ("#pragma once", None),
        ] {
            assert_eq!(Header::included_by(line), header, "{line}");
        }
    }
}
