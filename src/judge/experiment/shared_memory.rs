//! Checks that depend on the layout of shared memory in a real build. The interpreter cannot make them
//! itself, since it keeps shared variables far apart.

use super::builds::Builds;
use super::instrument::device_code::has_specifier;
use super::{Build, Built};
use crate::findings::{Finding, Kind};
use crate::ptx::{Module, Usage, names};
use crate::shrink::source::{Names, Source, Symbol};
use crate::toolchain::answer::{Answer, optional};
use crate::toolchain::toolkit::flags;
use regex::{Captures, Regex};
use std::collections::HashMap;
use std::sync::LazyLock;

/// A kernel's first shared variable starts at a multiple of this.
const START_ALIGNMENT: u64 = 1024;

/// Returns the unoptimised build with each shared variable declared as aligned as it really is in the
/// optimised build. Returns `None` if that changes nothing.
pub fn with_real_alignment(
    builds: &dyn Builds,
    unoptimised: &Build,
    built: &Built,
) -> Answer<Option<Built>> {
    static DECLARATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\.shared \.align (\d+) (\.\w+) ([\w$]+)").unwrap());
    if !DECLARATION.is_match(&built.ptx.text) {
        return Ok(None);
    }
    let mut target = unoptimised.clone();
    target.flags.retain(|flag| flag != builds.source().case.language.unoptimising_flag());
    let Some(optimised) = optional(builds.compile(&target, None))? else { return Ok(None) };
    let usage = Usage::of(&Module::parse(&optimised.ptx.text));
    let mut alignments = HashMap::<&str, u64>::new();
    for launch in &optimised.plan.launches {
        let layout = usage.shared_layout(&launch.entry);
        // With relocatable device code, the linker chooses the order.
        let is_known = layout.len() == 1 || !flags::is_relocatable(&optimised.flags);
        for (name, offset) in layout {
            let align = if is_known { 1 << (offset | START_ALIGNMENT).trailing_zeros() } else { 1 };
            alignments.entry(name).and_modify(|it| *it = align.min(*it)).or_insert(align);
        }
    }
    let raised = |found: &Captures| {
        let declared = found[1].parse().unwrap_or(1);
        let align = alignments.get(&found[3]).map_or(declared, |&it| it.max(declared));
        format!(".shared .align {align} {} {}", &found[2], &found[3])
    };
    let mut ptx = built.ptx.clone();
    ptx.text = DECLARATION.replace_all(&built.ptx.text, raised).into_owned();
    let (plan, flags) = (built.plan.clone(), built.flags.clone());
    Ok((ptx.text != built.ptx.text).then_some(Built { ptx, plan, flags }))
}

/// The `extern __shared__` arrays.
pub fn dynamic_arrays<'a>(names: &'a Names) -> impl Iterator<Item = &'a Symbol<'a>> {
    names.symbols.iter().filter(|symbol| {
        symbol.declarations.iter().any(|(_, it)| {
            it.kind() == "declaration"
                && has_specifier(*it, &["extern"])
                && has_specifier(*it, &["__shared__"])
        })
    })
}

/// Finds a kernel that uses two `extern __shared__` arrays. They start at the same address, but the
/// optimiser treats them as separate objects whatever their types.
pub fn overlaid_arrays(source: &Source, built: &Built) -> Option<Finding> {
    built.ptx.text.matches(".extern .shared").nth(1)?;
    let module = Module::parse(&built.ptx.text);
    let usage = Usage::of(&module);
    let arrays = || module.variables.values().filter(|it| it.space == "shared" && it.is_unsized);
    let pair = built.plan.launches.iter().find_map(|launch| {
        let mut used = arrays().filter(|array| usage.mentions(&launch.entry, array.name));
        Some([used.next()?, used.next()?])
    })?;
    let pair = pair.map(|array| {
        let name = names::readable(array.name);
        name.rsplit("::").next().unwrap_or_default().to_owned()
    });
    let tree = source.parse();
    let names = Names::new(&tree);
    let site = |name: &String| {
        let array = dynamic_arrays(&names).find(|array| array.name == name)?;
        Some(source.tokens[array.declarations[0].0].site())
    };
    let mut sites = Vec::from_iter(pair.iter().filter_map(site));
    sites.dedup();
    let [first, second] = pair;
    let detail = format!(
        "`{first}` and `{second}` start at one address, and the compiler takes them for two objects"
    );
    Some(Finding { kind: Kind::StrictAliasing, detail, sites, restrict_id: None })
}
