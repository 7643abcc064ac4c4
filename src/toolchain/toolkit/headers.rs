//! The headers that a source includes: what each is to device code, and NVRTC's stand-ins for
//! the standard ones, which it lacks.

use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

const SHIM: &str = include_str!("../../../kernels/shims/standard.h");
const CUDA_STD_SHIM: &str = include_str!("../../../kernels/shims/cuda_std.h");
const TRAITS_SHIM: &str = include_str!("../../../kernels/shims/traits.h");
/// NVRTC knows these of namespace `std` by itself.
const BUILT_IN_NAMES: [&str; 3] = ["move", "forward", "initializer_list"];
const SHIM_NAME: &str = "reduce_standard.h";
const TRAITS_NAME: &str = "reduce_traits.h";

/// Each is both `cNAME` and `NAME.h`. `SHIM` holds their device-side part.
const C: [&str; 8] = ["stdint", "stddef", "stdio", "stdlib", "string", "limits", "float", "math"];
/// NVRTC knows what these declare without them.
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
    /// C's and the CUDA runtime's, which cost next to nothing.
    Light,
    /// Of C++, with nothing for the device but the C types that it brings along.
    Host,
    /// Of C++, and in libcu++ under `cuda/std`.
    Library,
    /// Any other, such as CUB's.
    Other,
}

impl Header {
    pub fn included_by(line: &str) -> Option<Self> {
        let name = included(line)?;
        let stem = name.strip_suffix(".h").or(name.strip_prefix('c')).unwrap_or("");
        Some(match name {
            _ if C.contains(&stem) || BUILT_IN.contains(&name) => Self::Light,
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

/// Whether `shims` have all that the source takes from namespace `std`.
fn is_served_by(shims: &[&str], text: &str) -> bool {
    static TAKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(cuda\s*::\s*)?\bstd\s*(?:::\s*(\w+)|;)").unwrap());
    let words =
        shims.iter().flat_map(|shim| shim.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let offered: HashSet<&str> = words.chain(BUILT_IN_NAMES).collect();
    let is_offered = |name: &str| {
        let stem = name.strip_suffix("_t").or(name.strip_suffix("_v"));
        offered.contains(name) || stem.is_some_and(|stem| offered.contains(stem))
    };
    let mut taken = TAKEN.captures_iter(text).filter(|found| found.get(1).is_none());
    taken.all(|found| found.get(2).is_some_and(|name| is_offered(name.as_str())))
}

/// nvcc includes these for every source, so one that needs them need not say so.
pub(super) fn implied(text: &str) -> &'static [&'static str] {
    if is_served_by(&[SHIM], text) { &[] } else { &["type_traits", "utility"] }
}

pub(super) fn reaches_libcudacxx(text: &str) -> bool {
    let has_library = text.lines().filter_map(included).any(|name| LIBRARY.contains(&name));
    // A checkout of CCCL that is a part of the source cannot stand beside the toolkit's.
    let is_light =
        || text.contains("namespace cuda :: std") || is_served_by(&[SHIM, TRAITS_SHIM], text);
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

/// Names, each with its text.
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
    fn traits_come_unasked_as_they_do_with_nvcc() {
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
    fn a_header_is_told_by_its_whole_name() {
        for (line, header) in [
            ("#include <string.h>", Some(Light)),
            ("#include <string>", Some(Host)),
            ("# include <climits>", Some(Light)),
            ("#include<limits>", Some(Library)),
            ("#include \"memory/pool.h\"", Some(Other)),
            ("#pragma once", None),
        ] {
            assert_eq!(Header::included_by(line), header, "{line}");
        }
    }
}
