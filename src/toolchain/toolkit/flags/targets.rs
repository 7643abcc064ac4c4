//! The architectures that flags build for.

use super::{TARGETS, parse, without};
use crate::ptx::Arch;

/// Returns the targets in the order given. `native` and `all` add none.
pub fn targets(words: &[String]) -> Vec<Arch> {
    let flags = parse(words);
    let values = |name: &'static str| {
        flags.iter().filter(move |flag| flag.name == name).filter_map(|flag| flag.value.as_deref())
    };
    let codes = Vec::from_iter(values("-code")).join(",");
    let mut all = values("-arch").next_back().map_or(Vec::new(), |arch| built_from(arch, &codes));
    for specification in values("-gencode") {
        let (virtual_arch, codes) =
            specification.split_once("code=").unwrap_or((specification, ""));
        // Either part may come first.
        let (codes, later) = codes.split_once("arch=").unwrap_or((codes, ""));
        all.extend(built_from(if later.is_empty() { virtual_arch } else { later }, codes));
    }
    all
}

fn named_in(text: &str) -> impl Iterator<Item = Arch> {
    let names = text.split(['=', ',', '[', ']', '"', '\\']);
    names.filter_map(|name| name.trim_start_matches("lto_").parse().ok())
}

/// nvcc passes the suffix of the virtual architecture on to ptxas.
fn built_from(virtual_arch: &str, codes: &str) -> Vec<Arch> {
    let Some(virtual_arch) = named_in(virtual_arch).next() else { return Vec::new() };
    let mut all =
        Vec::from_iter(named_in(codes).map(|code| virtual_arch.assembled_for(code.number)));
    all.dedup();
    if all.is_empty() { vec![virtual_arch] } else { all }
}

pub fn asks_for_native(words: &[String]) -> bool {
    parse(words).iter().any(|flag| flag.word() == "-arch=native")
}

pub fn without_target(words: &[String]) -> Vec<String> {
    without(words, &TARGETS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_keeps_its_suffix_and_its_ptx() {
        for (line, expected) in [
            ("-arch=sm_90", "-arch=sm_90"),
            ("-arch all", ""),
            ("--generate-code=arch=compute_90a,code=[compute_90a,sm_90a]", "90a,code=sm_90a"),
            ("-gencode arch=compute_80,code=sm_90", "80,code=sm_90"),
            ("-gencode code=sm_90,arch=compute_80", "80,code=sm_90"),
            ("-gencode arch=compute_120f,code=sm_120", "120f,code=sm_120f"),
            ("-arch=compute_80 -code=sm_80,sm_86", "-arch=sm_80 80,code=sm_86"),
            ("-gencode arch=compute_90,code=lto_90 -arch=sm_75", "-arch=sm_75 -arch=sm_90"),
        ] {
            let found = targets(&shlex::split(line).unwrap()).into_iter().map(Arch::flag);
            let found = Vec::from_iter(found).join(" ").replace("-gencode=arch=compute_", "");
            assert_eq!(found, expected, "{line}");
        }
    }
}
