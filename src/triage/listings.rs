//! The code of a right and a wrong build, and a diff that ignores the numbers of registers.

use super::Listing;
use crate::answer::Inquiry;
use crate::case::Case;
use crate::experiment::Build;
use crate::lab::{Compiler, Lab};
use regex::Regex;
use similar::{ChangeTag, TextDiff};
use std::sync::LazyLock;

pub fn listings(lab: &Lab, case: &Case, good: &Build, bad: &Build) -> Inquiry<Vec<Listing>> {
    let code = |build: &Build| -> Inquiry<(String, Option<String>)> {
        let built = build.compile(lab, Compiler::Nvcc, case)?;
        let cubin = lab.assemble_for(&build.toolkit, &built.ptx, build.arch, &built.flags)?.ok();
        let sass = cubin.map(|cubin| build.toolkit.disassemble(&cubin)).transpose()?.flatten();
        Ok((without_debug_data(&built.ptx.text), sass.as_deref().map(without_debug_data)))
    };
    let (good_code, bad_code) = rayon::join(|| code(good), || code(bad));
    let (good_code, bad_code) = (good_code?, bad_code?);
    let blank = |language| Listing {
        language,
        good_build: good.title(),
        bad_build: bad.title(),
        ..Listing::default()
    };
    let sass = match good_code.1.zip(bad_code.1) {
        Some((good, bad)) => compared(Listing { good, bad, ..blank("sass") }),
        None => Listing {
            pointer: "Not listed: there is no nvdisasm that reads this cubin.".into(),
            ..blank("sass")
        },
    };
    let ptx = || compared(Listing { good: good_code.0, bad: bad_code.0, ..blank("ptx") });
    Ok(case.language.has_front_end().then(ptx).into_iter().chain([sass]).collect())
}

/// It names folders of this machine.
fn without_debug_data(code: &str) -> String {
    let code = code.split("\t.section\t.debug_").next().unwrap_or(code);
    let is_ours = |line: &str| {
        [".loc", ".file", "//## File"]
            .iter()
            .any(|start| line.trim_start().starts_with(start) && !line.contains(".local"))
            || line.contains("__reduce_")
    };
    code.lines().filter(|line| !is_ours(line)).flat_map(|line| [line, "\n"]).collect()
}

/// Instructions only, with registers, labels and addresses made alike.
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

fn compared(listing: Listing) -> Listing {
    static STORE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(@\S+ )?(st\.(global|shared|volatile|b|v)|atom|red\.|ST[GS. ]|ATOM|RED)")
            .unwrap()
    });
    let (good, bad) = (normalised(&listing.good), normalised(&listing.bad));
    let diff = TextDiff::from_lines(&good, &bad);
    let changed: Vec<_> =
        diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal).collect();
    // An instruction that has only moved is the scheduler's doing, and seldom the fault.
    let count =
        |code: &str, line: &str| code.split_inclusive('\n').filter(|other| *other == line).count();
    let unmatched: Vec<_> = changed
        .iter()
        .take(500)
        .filter(|change| count(&good, change.value()) != count(&bad, change.value()))
        .collect();
    let store = unmatched.iter().copied().find(|change| STORE.is_match(change.value()));
    let pointer = match store.or(unmatched.first().copied()).or(changed.first()) {
        None => "The two are the same but for the numbers of registers.".into(),
        Some(change) => {
            let (what, build) = (
                if store.is_some() { "store" } else { "instruction" },
                if change.tag() == ChangeTag::Delete { "right" } else { "wrong" },
            );
            format!(
                "The first {what} that differs is `{}`, in the {build} build.",
                change.value().trim_end()
            )
        }
    };
    Listing { diff: diff.unified_diff().header("right", "wrong").to_string(), pointer, ..listing }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_store_is_found_among_renumbered_registers() {
        let good =
            "\tadd.s32 %r1, %r2, 4;\n\tst.shared.u32 [%r1], %r3;\n\tst.global.f32 [%rd1], %f1;\n"
                .into();
        let bad = "\tadd.s32 %r7, %r8, 4;\n\tst.global.b32 [%rd4], %r9;\n".into();
        let listing = compared(Listing { good, bad, ..Listing::default() });
        assert_eq!(
            listing.pointer,
            "The first store that differs is `st.shared.b32 [%r], %r;`, in the right build."
        );
    }
}
