//! Stubs for the functions of NVIDIA's libraries, so that a program links and loads even if it names
//! functions that the stand-in lacks.

use crate::support::{files, process};
use crate::toolchain::toolkit::{Toolkit, newest_first};
use anyhow::{Result, ensure};
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

const DRIVER_HEADERS: [&str; 6] =
    ["cuda.h", "cudaTypedefs.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h", "cudaProfiler.h"];
/// The libraries that need a real GPU, by the prefix of their names and of their functions.
const GPU_LIBRARIES: [&str; 10] = [
    "cublas", "cufft", "curand", "cusparse", "cusolver", "cudnn", "cutensor", "nccl", "npp",
    "nvjpeg",
];
/// Functions that earlier releases of the driver have, and that bindings made from those load.
const REMOVED_FROM_HEADERS: [&str; 2] = ["cuProfilerInitialize", "cuGetExportTable"];

/// Whether `-lNAME` names a library that the stand-in replaces.
pub fn is_replaced(library: &str) -> bool {
    matches!(library, "cuda" | "cudart" | "cudart_static" | "culibos")
        || GPU_LIBRARIES.iter().any(|prefix| library.starts_with(prefix))
}

/// The text of one of the toolkit's headers, or nothing if it lacks that header.
pub fn header(toolkit: &Toolkit, name: &str) -> String {
    let mut paths = toolkit.include_folders().into_iter().map(|folder| folder.join(name));
    paths.find_map(|path| files::read_text(&path).ok()).unwrap_or_default()
}

/// Every symbol that the driver may have, and a few more.
pub fn driver_functions(toolkit: &Toolkit) -> BTreeSet<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?:^|CUDAAPI +|#define +|_API_PT..\()(cu[A-Z]\w*)|\s(cu[A-Z]\w*_v\d\b|cu[A-Z]\w*$)",
        )
        .unwrap()
    });
    let mut names = BTreeSet::from(REMOVED_FROM_HEADERS.map(String::from));
    for text in DRIVER_HEADERS.map(|name| header(toolkit, name)) {
        for line in text.lines().filter(|line| !line.trim_start().starts_with('*')) {
            let found = NAME.captures_iter(line).filter_map(|it| it.get(1).or(it.get(2)));
            let suffix = [("_API_PTSZ(", "_ptsz"), ("_API_PTDS(", "_ptds")]
                .into_iter()
                .find(|it| line.contains(it.0));
            for name in found.map(|it| it.as_str()) {
                names.extend(suffix.map(|(_, suffix)| format!("{name}{suffix}")));
                names.insert(name.into());
            }
        }
    }
    names
}

/// The functions of the runtime, and of the GPU libraries that the toolkit has.
pub fn library_functions(toolkit: &Toolkit) -> Result<BTreeSet<String>> {
    let runtime = toolkit.runtime_library()?;
    let mut names = exported_functions(&runtime, &["cuda", "__cuda"]);
    for prefix in GPU_LIBRARIES {
        let libraries = newest_first(&runtime.with_file_name(""), &format!("lib{prefix}*.so*"));
        for library in BTreeSet::from_iter(libraries.iter().flat_map(|it| it.canonicalize())) {
            names.append(&mut exported_functions(&library, &[prefix]));
        }
    }
    Ok(names)
}

fn exported_functions(library: &Path, prefixes: &[&str]) -> BTreeSet<String> {
    let Ok(file) = std::fs::File::open(library).map(ReadCache::new) else { return BTreeSet::new() };
    let Ok(file) = object::File::parse(&file) else { return BTreeSet::new() };
    let functions =
        file.dynamic_symbols().filter(|it| it.is_definition() && it.kind() == SymbolKind::Text);
    let names = functions.filter_map(|symbol| symbol.name().ok());
    names.filter(|name| prefixes.iter().any(|it| name.starts_with(it))).map(String::from).collect()
}

/// Assembly with a weak function for each name. Each calls `called_a_stub`, which tells them apart
/// by its return address.
pub fn assembly(names: &BTreeSet<String>) -> String {
    let call = if cfg!(target_arch = "x86_64") { "call" } else { "bl" };
    let label = |name| format!(".globl {name}\n.hidden {name}\n{name}:\n");
    let stubs = names.iter().map(|name| {
        format!(".weak {name}\n.type {name}, %function\n{name}: {call} called_a_stub\n.size {name}, .-{name}\n")
    });
    let no_executable_stack = ".section .note.GNU-stack, \"\", %progbits\n";
    format!(
        "{no_executable_stack}.text\n{}{}{}",
        label("stubs_begin"),
        String::from_iter(stubs),
        label("stubs_end")
    )
}

/// Adds `stubs/libcuda.so` to a folder of libraries that lacks it. It serves only for linking.
pub fn add_driver_stub(toolkit: &Toolkit, libraries: &Path) -> Result<()> {
    let stub = libraries.join("stubs/libcuda.so");
    if stub.exists() {
        return Ok(());
    }
    let folder = files::scratch()?;
    let text = assembly(&driver_functions(toolkit)).replace(".weak", ".globl");
    files::write(&folder.path().join("stubs.s"), text + "called_a_stub: ret\n")?;
    let mut compiler = process::tool_in(folder.path(), "c++");
    compiler.args(["-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", "stubs.s", "-o", "stub"]);
    let built = process::run(&mut compiler, Duration::from_secs(300))?;
    ensure!(built.succeeded(), "the stub of libcuda.so does not build:\n{}", built.log());
    files::write_with_mode(&stub, &std::fs::read(folder.path().join("stub"))?, 0o755)
}
