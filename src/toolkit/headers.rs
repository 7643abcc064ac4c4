//! The headers that a source includes: what each is to device code, and NVRTC's stand-ins for
//! the standard ones, which it lacks.

const SHIM: &str = include_str!("../../kernels/shims/standard.h");
const CUDA_STD_SHIM: &str = include_str!("../../kernels/shims/cuda_std.h");
const SHIM_NAME: &str = "reduce_standard.h";

/// Each is both `cNAME` and `NAME.h`. `SHIM` holds their device-side part.
const C: [&str; 8] = ["stdint", "stddef", "stdio", "stdlib", "string", "limits", "float", "math"];
/// NVRTC knows what these declare without them.
const BUILT_IN: [&str; 6] =
    ["cassert", "assert.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda.h", "initializer_list"];
const LIBRARY: [&str; 5] = ["type_traits", "utility", "limits", "array", "tuple"];
#[rustfmt::skip]
const HOST: [&str; 24] = [
    "algorithm", "chrono", "ctime", "deque", "exception", "fstream", "functional", "iomanip", "iostream",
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

fn included(line: &str) -> Option<&str> {
    let directive = line.trim().strip_prefix('#')?.trim_start();
    Some(directive.strip_prefix("include")?.trim_matches([' ', '<', '>', '"']))
}

pub(super) fn reaches_libcudacxx(text: &str) -> bool {
    let libraries = ["cuda/", "cub/", "thrust/", "cooperative_groups"];
    text.lines().filter_map(included).any(|name| {
        LIBRARY.contains(&name) || libraries.iter().any(|library| name.starts_with(library))
    })
}

/// Names, each with its text.
pub(super) fn shims() -> Vec<(String, String)> {
    let include = |name: &str| format!("#include <{name}>\n");
    let c = C.iter().flat_map(|name| [format!("c{name}"), format!("{name}.h")]);
    let mut shims = vec![(SHIM_NAME.into(), SHIM.into())];
    shims.extend(c.chain(HOST.map(String::from)).map(|name| (name, include(SHIM_NAME))));
    shims.extend(BUILT_IN.map(|name| (name.into(), String::new())));
    shims.extend(
        LIBRARY.map(|name| (name.into(), include(&format!("cuda/std/{name}")) + CUDA_STD_SHIM)),
    );
    shims
}

#[cfg(test)]
mod tests {
    use super::Header::{self, *};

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
