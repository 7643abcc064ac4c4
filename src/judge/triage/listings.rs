//! The code of a right and a wrong build, and a diff that ignores the numbers of registers.

use super::Listing;
use crate::judge::experiment::Build;
use crate::shrink::case::{Case, CompilerProgram};
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::{Compiler, Tools};
use regex::Regex;
use similar::TextDiff;
use std::sync::LazyLock;

pub fn listings(tools: &Tools, case: &Case, good: &Build, bad: &Build) -> Answer<Vec<Listing>> {
    let code = |build: &Build| -> Answer<(String, Option<String>)> {
        let built = build.compile(tools, Compiler::Nvcc, case)?;
        let cubin = tools.assemble_for(&build.toolkit, &built.ptx, build.arch, &built.flags)?.ok();
        let sass = cubin.map(|cubin| build.toolkit.disassemble(&cubin)).transpose()?.flatten();
        Ok((without_debug_data(&built.ptx.text), sass.as_deref().map(without_debug_data)))
    };
    let (good_code, bad_code) = crate::support::process::join_now(|| code(good), || code(bad));
    let (good_code, bad_code) = (good_code?, bad_code?);
    let listing = |language, (right, wrong): (String, String)| {
        let alike = [&right, &wrong].map(|code| normalised(code));
        let diff = TextDiff::from_lines(&alike[0], &alike[1])
            .unified_diff()
            .header("right", "wrong")
            .to_string();
        Listing {
            language,
            good_build: good.title(),
            bad_build: bad.title(),
            good: right,
            bad: wrong,
            diff,
        }
    };
    let mut listings = Vec::new();
    match case.language.compiler() {
        CompilerProgram::Nvcc => listings.push(listing("ptx", (good_code.0, bad_code.0))),
        // Both builds start from the input's own PTX.
        CompilerProgram::Ptxas => {}
    }
    listings.extend(good_code.1.zip(bad_code.1).map(|both| listing("sass", both)));
    Ok(listings)
}

/// Removes debug data, which names folders on the user's machine.
fn without_debug_data(code: &str) -> String {
    let code = code.split("\t.section\t.debug_").next().unwrap_or(code);
    let is_debug_data = |line: &str| {
        [".loc", ".file", "//## File"]
            .iter()
            .any(|start| line.trim_start().starts_with(start) && !line.contains(".local"))
            || line.contains("__reduce_")
    };
    code.lines().filter(|line| !is_debug_data(line)).flat_map(|line| [line, "\n"]).collect()
}

/// Keeps only the instructions, without register numbers, label numbers and addresses.
fn normalised(code: &str) -> String {
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"/\*.*?\*/|//.*|\.reuse").unwrap());
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"%(?:rd|rs|fd|[rfh])\d+\b|(%p|\bU?[RP]|\$L__|\.L_x_)(?:BB)?[\d_]+\b").unwrap()
    });
    static BITS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b((?:ld|st|mov|selp)[.\w]*\.)[usf](\d+)").unwrap());
    let lines = code
        .lines()
        .map(|line| NOISE.replace_all(line, "").split_whitespace().collect::<Vec<_>>().join(" "));
    let instructions = lines
        .filter(|line| line.ends_with(';') && !line.starts_with('.') && !line.starts_with("NOP"));
    let alike =
        |found: &regex::Captures| found.get(1).map_or("%r", |prefix| prefix.as_str()).to_owned();
    instructions
        .map(|line| {
            BITS.replace(&NUMBERED.replace_all(&line, alike), "${1}b$2").into_owned() + "\n"
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_of_registers_make_no_difference() {
        let one = normalised("\tadd.s32 %r1, %r2, 4;\n\tst.global.f32 [%rd1], %f1;\n");
        assert_eq!(one, normalised("\tadd.s32 %r7, %r8, 4;\n\tst.global.b32 [%rd4], %r9;\n"));
        assert_ne!(one, normalised("\tadd.s32 %r7, %r8, 5;\n\tst.global.b32 [%rd4], %r9;\n"));
    }
}
