//! Who made a CUDA call: the process, the test, and the line of host code.

use crate::findings::Site;
use crate::findings::render::Occasion;
use crate::launches::channel::Text;
use crate::ptx::names;
use crate::support::cache::{self, Key};
use crate::support::output::printable_command;
use crate::support::sync;
use object::{Object, ObjectSegment, ReadCache};
use procfs::process::{MMapPath, Process};
use rangemap::RangeMap;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Code in these folders is the system's or a dependency's, so its callers are of more interest.
const FOREIGN_FOLDERS: [&str; 5] =
    ["/usr/include/", "/usr/lib/", "/include/c++/", "/rustc/", "/.cargo/registry/"];
/// The frames of Rust's test runner and standard library begin with these.
const RUST_RUNTIME: [&str; 6] = ["std::", "core::", "alloc::", "test::", "<", "__rust"];

/// A file, and what to add to an address to get an offset in it.
type MappedFile = (Arc<Path>, u64);

#[derive(Default)]
pub struct ProcessInfo {
    pub id: i32,
    pub executable: PathBuf,
    pub arguments: Vec<String>,
    /// As a shell would take it.
    pub command_line: String,
    /// Whether it is the command itself, and no descendant.
    pub is_root: bool,
    mappings: Mutex<RangeMap<u64, Option<MappedFile>>>,
}

/// What `kernels/launches/caller.h` sends about a call.
#[derive(Default, Deserialize)]
pub struct CallSite {
    /// Return addresses, the innermost first.
    frames: Vec<u64>,
    /// The number and the file of the line, if Python has told them or a recording has.
    line: Text,
    /// The test that pytest is running, or nothing.
    test: Text,
    is_driver_api: bool,
}

#[derive(Clone)]
pub struct Caller {
    pub process: Arc<ProcessInfo>,
    site: Arc<CallSite>,
}

/// A function on the call stack, inlined or not.
struct Frame {
    symbol: String,
    site: Option<Site>,
}

/// Decides which frames are the user's, and how findings name their files.
pub enum HostLines {
    /// The files with these labels.
    Labelled(Vec<String>),
    /// Any file that is not the system's, nor in this toolkit. It is named by its path.
    Outside { toolkit: PathBuf },
}

impl ProcessInfo {
    pub fn read(id: i32, is_root: bool) -> Self {
        let process = Process::new(id).ok();
        let executable = process.as_ref().and_then(|it| it.exe().ok()).unwrap_or_default();
        let words = process.and_then(|it| it.cmdline().ok()).unwrap_or_default();
        Self {
            id,
            executable,
            command_line: printable_command(&words),
            arguments: words.into_iter().skip(1).collect(),
            is_root,
            mappings: Mutex::default(),
        }
    }

    /// Where a path that the process gives leads.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        Process::new(self.id).and_then(|it| it.cwd()).unwrap_or_default().join(path)
    }

    /// A finding may be described after the process has ended, so its mappings are read now.
    pub fn caller(self: &Arc<Self>, site: CallSite) -> Caller {
        let mut mappings = sync::lock(&self.mappings);
        if !site.frames.iter().all(|address| mappings.contains_key(address)) {
            let maps = Process::new(self.id).and_then(|it| it.maps());
            for map in maps.into_iter().flatten().filter(|it| it.address.0 < it.address.1) {
                let file = match map.pathname {
                    MMapPath::Path(path) => {
                        Some((path.into(), map.offset.wrapping_sub(map.address.0)))
                    }
                    _ => None,
                };
                mappings.insert(map.address.0..map.address.1, file);
            }
        }
        Caller { process: self.clone(), site: Arc::new(site) }
    }
}

impl Caller {
    /// What a recording says of a call.
    pub fn recorded(site: Option<&Site>, test: Option<&str>) -> Self {
        let text = |text: Option<String>| Text(text.unwrap_or_default().into());
        let line = text(site.map(|Site { file, line }| format!("{line} {file}")));
        let site = CallSite { line, test: text(test.map(Into::into)), ..CallSite::default() };
        Self {
            process: Arc::new(ProcessInfo { is_root: true, ..Default::default() }),
            site: Arc::new(site),
        }
    }

    fn known_site(&self) -> Option<Site> {
        let text = self.site.line.to_string();
        let (line, file) = text.split_once(' ')?;
        Some(Site { file: file.into(), line: line.parse().ok()? })
    }

    pub fn is_driver_api(&self) -> bool {
        self.site.is_driver_api
    }

    /// Equal for calls with the same stack, in one process.
    pub fn stack(&self) -> Key {
        cache::key(&(&self.site.frames, &self.site.line.0))
    }

    /// The innermost first.
    fn frames(&self) -> Vec<Frame> {
        let mappings = sync::lock(&self.process.mappings).clone();
        // A return address may already belong to the next line.
        let addresses = self.site.frames.iter().map(|address| address.wrapping_sub(1));
        let places = addresses.filter_map(|at| {
            let (file, shift) = mappings.get(&at)?.as_ref()?;
            Some((&**file, at.wrapping_add(*shift)))
        });
        let (places, mut frames) = (Vec::from_iter(places), Vec::new());
        for in_one_file in places.chunk_by(|a, b| a.0 == b.0) {
            let offsets = in_one_file.iter().map(|place| place.1);
            frames.extend(frames_in(in_one_file[0].0, offsets).into_iter().flatten());
        }
        frames
    }

    pub fn occasion(&self) -> Occasion {
        let process = (!self.process.is_root).then(|| self.process.command_line.clone());
        Occasion { test: self.test(), process, launched_at: None }
    }

    pub fn python_test(&self) -> Option<String> {
        let test = self.site.test.to_string();
        (!test.is_empty()).then(|| test.trim_end_matches(" (call)").into())
    }

    /// The name of the test, if its runner is one that we know.
    fn test(&self) -> Option<String> {
        if let Some(test) = self.python_test() {
            return Some(test);
        }
        // Python's libraries are large, and hold no tests.
        let frames = if self.known_site().is_some() { Vec::new() } else { self.frames() };
        let google_test = frames.iter().find_map(|frame| {
            let name = names::readable(&frame.symbol);
            Some(name.strip_suffix("::TestBody")?.replacen("_Test", "", 1).replacen('_', ".", 1))
        });
        google_test.or_else(|| {
            let demangle =
                |frame: &Frame| addr2line::demangle(&frame.symbol, addr2line::gimli::DW_LANG_Rust);
            let mut names =
                frames.iter().rev().filter_map(demangle).skip_while(|it| !it.starts_with("test::"));
            let test = names.find(|name| !RUST_RUNTIME.iter().any(|it| name.starts_with(it)))?;
            Some(test.split("::{").next().unwrap_or(&test).to_owned())
        })
    }
}

/// The frames at each of `offsets` in a program or library, from its DWARF and its symbol table.
fn frames_in(file: &Path, offsets: impl Iterator<Item = u64>) -> Option<Vec<Frame>> {
    let contents = ReadCache::new(std::fs::File::open(file).ok()?);
    let (object, loader) =
        (object::File::parse(&contents).ok()?, addr2line::Loader::new(file).ok()?);
    let address_of = |offset: u64| {
        object.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            (start..start + size).contains(&offset).then(|| segment.address() + offset - start)
        })
    };
    let mut frames = Vec::new();
    for address in offsets.filter_map(address_of) {
        let (first, mut inlined) = (frames.len(), loader.find_frames(address).ok()?);
        while let Ok(Some(frame)) = inlined.next() {
            let symbol = frame.function.and_then(|it| Some(it.raw_name().ok()?.into_owned()));
            let site =
                frame.location.and_then(|it| Some(Site { file: it.file?.into(), line: it.line? }));
            frames.push(Frame { symbol: symbol.unwrap_or_default(), site });
        }
        if frames.len() == first {
            frames.push(Frame { symbol: String::new(), site: None });
        }
        // DWARF has no mangled name for a function with internal linkage, but the symbol table does.
        if let (Some(outermost), Some(symbol)) = (frames.last_mut(), loader.find_symbol(address)) {
            outermost.symbol = symbol.into();
        }
    }
    Some(frames)
}

impl HostLines {
    /// The innermost frame in the user's source. The host stub that nvcc generates for `kernel` is
    /// skipped: its line is that of the kernel's definition, not of the launch.
    pub fn site(&self, caller: &Caller, kernel: Option<&str>) -> Option<Site> {
        if let Some(site) = caller.known_site() {
            return Some(site);
        }
        let kernel = kernel.map(names::readable);
        let stem = kernel.as_deref().and_then(|name| name.split('<').next()?.rsplit("::").next());
        let frames = caller.frames();
        // If the kernel is not known, it is what calls the stub.
        let stub = frames.iter().rposition(|frame| frame.symbol.contains("__device_stub_"));
        let skipped = stub.map_or(0, |stub| stub + 1 + usize::from(kernel.is_none()));
        frames.into_iter().skip(skipped).find_map(|Frame { symbol, site }| {
            // An inlined function may be named without its scope and its template arguments.
            let name = names::readable(&symbol);
            let is_the_kernel = Some(&name) == kernel.as_ref() || name.split('<').next() == stem;
            site.filter(|_| !is_the_kernel).and_then(|site| self.as_users(site))
        })
    }

    fn as_users(&self, mut site: Site) -> Option<Site> {
        match self {
            Self::Labelled(labels) => site.use_label(labels).then_some(site),
            Self::Outside { toolkit } => {
                let path = Path::new(&site.file).canonicalize().ok()?;
                site.file = path.to_string_lossy().into_owned();
                let is_foreign = FOREIGN_FOLDERS.iter().any(|folder| site.file.contains(folder));
                (!is_foreign
                    && !path.starts_with(toolkit.join("include"))
                    && !path.starts_with(toolkit.join("targets")))
                .then_some(site)
            }
        }
    }
}
