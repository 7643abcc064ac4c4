//! Finds the PTX of a kernel that has no saved source, and the ptxas that assembled it.

use crate::ptx::cubin::Cubin;
use crate::ptx::{Module, Ptx};
use crate::support::{files, process};
use crate::toolchain::toolkit;
use indexmap::IndexSet;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A larger file of the application takes minutes to unpack.
const LARGEST_UNPACKED: u64 = 128 << 20;
const LIMIT: Duration = Duration::from_secs(60);

pub struct FoundPtx {
    pub text: String,
    pub ptxas: Option<PathBuf>,
}

/// A launched kernel, and the process that it is in.
pub struct LaunchedKernel<'a> {
    pub symbol: &'a str,
    pub cubin: Option<&'a Cubin>,
    /// The text of `/proc/self/maps`.
    pub maps: &'a str,
    /// The card's, as 90 for sm_90.
    pub architecture: u32,
}

#[derive(Default)]
pub struct PtxFinder {
    /// What the application has handed to the driver.
    pub loaded: Vec<String>,
    /// The modules in the fat binaries of each mapped file that has been looked into.
    unpacked: HashMap<PathBuf, Vec<Ptx>>,
}

impl PtxFinder {
    pub fn find(&mut self, kernel: &LaunchedKernel) -> Option<FoundPtx> {
        let paths =
            kernel.maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
        let mapped = IndexSet::from_iter(paths);
        let defines = |text: &&String| {
            text.contains(kernel.symbol)
                && Module::parse(text).functions.get(kernel.symbol).is_some_and(|it| it.is_kernel)
        };
        if let Some(text) = in_triton_cache(kernel, &mapped) {
            return Some(FoundPtx { text, ptxas: triton_ptxas(&mapped, kernel.architecture) });
        }
        let kept = kernel.cubin.and_then(|cubin| cubin.debug_ptx.as_ref());
        let text = self.loaded.iter().rfind(defines).or(kept.filter(defines)).cloned();
        Some(FoundPtx { text: text.or_else(|| self.embedded(kernel, &mapped))?, ptxas: None })
    }

    /// The PTX for the newest architecture that the card can run.
    fn embedded(&mut self, kernel: &LaunchedKernel, mapped: &IndexSet<&Path>) -> Option<String> {
        for &path in mapped {
            self.unpacked
                .entry(path.to_owned())
                .or_insert_with(|| unpack(path).unwrap_or_default());
        }
        let modules = mapped.iter().flat_map(|path| &self.unpacked[*path]);
        let number = |ptx: &&Ptx| ptx.target().map(|arch| arch.number);
        let fits = |ptx: &&Ptx| {
            ptx.parameters(kernel.symbol).is_some() && number(ptx) <= Some(kernel.architecture)
        };
        modules.filter(fits).max_by_key(number).map(|ptx| ptx.text.clone())
    }
}

fn unpack(path: &Path) -> Option<Vec<Ptx>> {
    use object::{Object, ReadCache};
    let size = path.metadata().ok().filter(|about| about.is_file())?.len();
    let file = ReadCache::new(std::fs::File::open(path).ok().filter(|_| size <= LARGEST_UNPACKED)?);
    object::read::elf::ElfFile64::<object::Endianness, _>::parse(&file)
        .ok()?
        .section_by_name(".nv_fatbin")?;
    let cuobjdump = toolkit::installed().find_map(|toolkit| toolkit.program("cuobjdump"))?;
    let folder = files::scratch().ok()?;
    process::run(
        process::tool_in(folder.path(), cuobjdump).args(["-xptx", "all"]).arg(path),
        LIMIT,
    )
    .ok()?;
    let texts = toolkit::newest_first(folder.path(), "*.ptx")
        .into_iter()
        .flat_map(|it| files::read_text(&it));
    Some(texts.map(Ptx::new).collect())
}

/// Triton keeps a kernel's PTX beside its cubin, and loads its launchers from the same cache.
fn in_triton_cache(kernel: &LaunchedKernel, mapped: &IndexSet<&Path>) -> Option<String> {
    let code = kernel.cubin?.code_of(kernel.symbol)?;
    let is_a_launcher = |path: &&&Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("cuda_utils.") || name.starts_with("__triton_launcher.")
    };
    let caches = IndexSet::<_>::from_iter(
        mapped.iter().filter(is_a_launcher).filter_map(|it| it.ancestors().nth(2)),
    );
    let pattern = format!("*/{}.cubin", glob::Pattern::escape(kernel.symbol));
    let has_the_same_code = |path: &PathBuf| {
        let cubin = std::fs::read(path).ok().and_then(|bytes| Cubin::read(&bytes, 0));
        cubin.is_some_and(|cubin| cubin.code_of(kernel.symbol) == Some(code))
    };
    let cubin = caches
        .into_iter()
        .flat_map(|cache| toolkit::newest_first(cache, &pattern))
        .find(has_the_same_code)?;
    files::read_text(&cubin.with_extension("ptx")).ok()
}

fn triton_ptxas(mapped: &IndexSet<&Path>, architecture: u32) -> Option<PathBuf> {
    let library = mapped.iter().find(|path| path.ends_with("_C/libtriton.so"))?;
    let folder = library.ancestors().nth(2)?.join("backends/nvidia/bin");
    let choices =
        [("TRITON_PTXAS_BLACKWELL_PATH", "ptxas-blackwell"), ("TRITON_PTXAS_PATH", "ptxas")];
    let paths = choices.into_iter().skip(usize::from(architecture < 100));
    let mut paths = paths.flat_map(|(variable, name)| {
        [std::env::var_os(variable).map(PathBuf::from), Some(folder.join(name))]
    });
    paths.find_map(|path| path.filter(|path| path.is_file()))
}
