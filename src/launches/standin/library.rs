//! Builds the stand-in library for a toolkit, and makes a command load it.

use super::device::Device;
use super::memory::MemoryKind;
use super::rejections::CallKind;
use super::requests::{KernelAttribute, Operation, Request, Target};
use super::{virtual_memory, watch};
use crate::launches::embedded::{self, EmbeddedLibrary, Generated, embed};
use crate::launches::ledger::image::LINKED_MAGIC;
use crate::launches::ledger::overlay::prepend_paths;
use crate::launches::server::cpp_enum;
use crate::launches::stubs;
use crate::ptx::Arch;
use crate::support::files;
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

const LIBRARY: EmbeddedLibrary = EmbeddedLibrary {
    description: "the stand-in for CUDA",
    // The linker keeps the first definition of a symbol, so `api.cpp` precedes `per_thread.cpp`.
    files: embed!(
        "standin": "api.cpp", "per_thread.cpp", "process.cpp", "watch.cpp", "connection.h", "copies.h",
        "define.h", "device.h", "entry_points.h", "errors.h", "graphs.h", "kernels.h", "memory.h",
        "modules.h", "streams.h", "textures.h",
    ),
    generate,
};

fn runtime_name(toolkit: &Toolkit) -> String {
    format!("libcudart.so.{}", toolkit.release().0)
}

fn generate(toolkit: &Toolkit) -> Result<Generated> {
    let protocol = [
        cpp_enum::<Request>("Request"),
        cpp_enum::<Target>("Target"),
        cpp_enum::<Operation>("Operation"),
        cpp_enum::<KernelAttribute>("KernelAttribute"),
        cpp_enum::<MemoryKind>("MemoryKind"),
        cpp_enum::<CallKind>("CallKind"),
        format!("constexpr uint64_t kMaxWatchedRanges = {};\n", watch::MAX_RANGES),
        format!("constexpr uint64_t kMappingGranularity = {};\n", virtual_memory::GRANULARITY),
        format!("constexpr char kLinkedImageMagic[] = {LINKED_MAGIC:?};\n"),
    ];
    let mut functions = stubs::driver_functions(toolkit);
    functions.append(&mut stubs::library_functions(toolkit)?);
    // A program asks for the runtime's symbols in a version of this name. Ours have none, and so match any.
    let name = runtime_name(toolkit);
    let files = vec![
        ("tables.h", tables(toolkit)?),
        ("stubs.s", stubs::assembly(&functions)),
        ("versions.map", format!("{name} {{}};\n")),
    ];
    let linker = format!(
        "-Xlinker=-soname={name},--version-script=versions.map,--allow-multiple-definition,-Bsymbolic,-z,nodelete"
    );
    Ok(Generated {
        protocol: protocol.concat(),
        files,
        nvcc_options: vec!["-Xcompiler=stubs.s".into(), linker],
    })
}

/// The attributes in the order in which we send them, the names of errors, and the versions of the
/// driver's functions.
fn tables(toolkit: &Toolkit) -> Result<String> {
    let device = Device { arch: Arch::plain(90), multiprocessors: 1, release: 0 };
    let attributes =
        device.attributes().into_iter().map(|(name, _)| format!("CU_DEVICE_ATTRIBUTE_{name},\n"));
    let mut text =
        format!("constexpr int kAttributes[] = {{\n{}}};\n", String::from_iter(attributes));
    text += "struct ErrorName { int error; const char* name; };\n";
    for (table, header, names) in [
        ("kRuntimeErrors", "driver_types.h", r"cudaSuccess|cudaError\w+"),
        ("kDriverErrors", "cuda.h", r"CUDA_SUCCESS|CUDA_ERROR_\w+"),
    ] {
        let (pattern, header) = (
            Regex::new(&format!(r"(?m)^\s*({names})\s*=\s*(\d+)"))?,
            stubs::header(toolkit, header),
        );
        let rows =
            pattern.captures_iter(&header).map(|it| format!("{{{}, \"{}\"}},\n", &it[2], &it[1]));
        text += &format!("constexpr ErrorName {table}[] = {{\n{}}};\n", String::from_iter(rows));
    }
    let (typedefs, mut versions) =
        (stubs::header(toolkit, "cudaTypedefs.h"), BTreeMap::<&str, BTreeSet<&str>>::new());
    for found in Regex::new(r"\*PFN_(cu\w+)_v(\d+)\)")?.captures_iter(&typedefs) {
        let (_, [name, release]) = found.extract();
        versions.entry(name).or_default().insert(release);
    }
    let lines = versions.iter().map(|(name, releases)| {
        format!("\"\\n{name} {}\"\n", Vec::from_iter(releases.iter().copied()).join(" "))
    });
    Ok(text + &format!("constexpr char kDriverVersions[] = \"\"\n{};\n", String::from_iter(lines)))
}

/// `user_flags` only choose the host compiler.
pub fn build(tools: &Tools, toolkit: &Toolkit, user_flags: &[String]) -> Result<Vec<u8>> {
    LIBRARY.build(tools, toolkit, user_flags)
}

/// Puts the built `library` in `folder`, and has `command` and its children load it. It is preloaded,
/// since a program's own search path could find the real runtime first.
pub fn install(
    library: &[u8],
    toolkit: &Toolkit,
    folder: &Path,
    command: &mut Command,
) -> Result<()> {
    let name = runtime_name(toolkit);
    if !folder.join(&name).exists() {
        std::fs::create_dir_all(folder)?;
        for link in ["libcudart.so", "libcuda.so", "libcuda.so.1"] {
            files::link_if_missing(Path::new(&name), &folder.join(link))?;
        }
        files::write_with_mode(&folder.join(&name), library, 0o755)?;
    }
    let folder = embedded::listable_path(folder)?;
    prepend_paths(command, "LD_PRELOAD", [folder.join(name)])?;
    prepend_paths(command, "LD_LIBRARY_PATH", [folder])?;
    // AddressSanitizer refuses to start after another preloaded library.
    prepend_paths(command, "ASAN_OPTIONS", ["verify_asan_link_order=0".into()])
}
