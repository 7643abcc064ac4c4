//! Maps code addresses in a recorded program to lines of its host source, through its DWARF.

use crate::findings::Site;
use gimli::{Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, SymbolMap, SymbolMapName};
use std::cell::OnceCell;
use std::path::Path;

pub struct HostLines<'a> {
    executable: &'a [u8],
    user_files: &'a [String],
    /// Read on first use, since most runs have no finding to locate. `None` if it cannot be read.
    debug_info: OnceCell<Option<HostDebugInfo<'a>>>,
}

struct HostDebugInfo<'a> {
    dwarf: addr2line::Context<EndianSlice<'a, LittleEndian>>,
    symbols: SymbolMap<SymbolMapName<'a>>,
}

/// A function on the call stack, inlined or not.
struct HostFrame<'a> {
    /// Mangled, where the mangled name is known.
    function: String,
    location: Option<addr2line::Location<'a>>,
}

impl<'a> HostLines<'a> {
    pub fn new(executable: &'a [u8], user_files: &'a [String]) -> Self {
        Self { executable, user_files, debug_info: OnceCell::new() }
    }

    /// The innermost of `callers` that is in the user's source. The host stub that nvcc generates
    /// for `kernel` is skipped: its line is that of the kernel's definition, not of the launch.
    pub fn site(&self, callers: &[u64], kernel: Option<&str>) -> Option<Site> {
        let info = self.debug_info.get_or_init(|| HostDebugInfo::read(self.executable)).as_ref()?;
        let mut frames = callers.iter().flat_map(|&address| info.frames_at(address));
        frames.find_map(|HostFrame { function, location }| {
            if Some(&function[..]) == kernel || function.contains("__device_stub_") {
                return None;
            }
            let location = location?;
            let path = Path::new(location.file?);
            let matching = self.user_files.iter().filter(|file| path.ends_with(file));
            let file = matching.max_by_key(|file| file.len())?.clone();
            Some(Site { file, line: location.line? })
        })
    }
}

impl<'a> HostDebugInfo<'a> {
    fn read(executable: &'a [u8]) -> Option<Self> {
        let file = object::File::parse(executable).ok()?;
        let section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).map_or(Ok(&[][..]), |it| it.data());
            data.map(|data| EndianSlice::new(data, LittleEndian))
        };
        let dwarf = addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
        Some(Self { dwarf, symbols: file.symbol_map() })
    }

    /// The functions that are inlined at `address`, the innermost first, and then the one that
    /// contains them.
    fn frames_at(&self, address: u64) -> Vec<HostFrame<'_>> {
        let mut frames = Vec::new();
        let Ok(mut found) = self.dwarf.find_frames(address).skip_all_loads() else { return frames };
        while let Ok(Some(frame)) = found.next() {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let function = name.unwrap_or_default().into_owned();
            frames.push(HostFrame { function, location: frame.location });
        }
        // DWARF has no mangled name for a function with internal linkage, but the symbol table does.
        if let Some(outermost) = frames.last_mut()
            && !outermost.function.starts_with("_Z")
            && let Some(symbol) = self.symbols.before(address)
        {
            outermost.function = symbol.name().to_owned();
        }
        frames
    }
}
