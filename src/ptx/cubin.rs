//! Reads a cubin (an ELF file of GPU machine code): its code, data, symbols, relocations and the
//! layout of each kernel's parameters.

use object::read::elf::{ElfFile64, ElfSection64};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use rustc_hash::FxHashMap;

pub const INSTRUCTION_BYTES: usize = 16;

// The attributes that we read from a kernel's `.nv.info` section.
const PARAMETER_BANK: u8 = 0x0a;
const PARAMETER: u8 = 0x17;
const CLUSTER_SIZE: u8 = 0x3d;
const LARGE_PARAMETER: u8 = 0x45;
/// This one is in the module's own `.nv.info`, with a symbol's index before the count.
const REGISTER_COUNT: u8 = 0x2f;
/// An attribute of this format has a size and then that many bytes. Other formats have two bytes.
const SIZED_FORMAT: u8 = 4;

/// `__device__` variables with no initialiser. The section has a size, but no bytes in the file.
const ZEROED_GLOBALS: &str = ".nv.global";
const INITIALISED_GLOBALS: &str = ".nv.global.init";
/// The constant bank that holds `__constant__` variables.
const USER_CONSTANTS: &str = ".nv.constant3";

/// The section that a symbol or a relocation lies in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Code,
    /// An index into `Cubin::data`.
    Data(usize),
    /// The address is an offset in shared memory.
    Shared,
    /// The driver provides the symbol, as it does `vprintf`.
    External,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub section: Section,
    pub offset: u64,
    pub size: u64,
    pub is_function: bool,
}

pub struct Relocation {
    pub section: Section,
    pub offset: u64,
    pub kind: u32,
    /// The target. Its offset includes the addend.
    pub symbol: Symbol,
}

/// A constant bank, or a section of global variables.
#[derive(Default)]
pub struct DataSection {
    pub name: String,
    /// The bytes that are stored in the file.
    pub bytes: Vec<u8>,
    /// The number of zeros that follow `bytes` once the section is loaded.
    zero_fill: usize,
}

/// A `__device__` or `__constant__` variable.
pub struct CubinVariable {
    pub symbol: String,
    pub is_writable: bool,
    /// The value of its initialiser, or empty if it has none and starts as zeros.
    pub initial: Vec<u8>,
}

#[derive(Default)]
pub struct Kernel {
    /// The offset of its first instruction in `Cubin::code`.
    pub start: u64,
    /// Static shared memory, including the part that the driver reserves.
    pub shared_bytes: u64,
    /// The offset of the parameters in constant bank 0.
    pub parameter_base: usize,
    /// For each parameter's index, its offset from `parameter_base`.
    pub parameters: FxHashMap<usize, usize>,
    pub has_clusters: bool,
}

#[derive(Default)]
pub struct Cubin {
    /// The target's number, such as 90 for sm_90.
    pub architecture: u32,
    /// The code of all functions, concatenated.
    pub code: Vec<u8>,
    pub data: Vec<DataSection>,
    pub symbols: Vec<Symbol>,
    pub relocations: Vec<Relocation>,
    pub kernels: FxHashMap<String, Kernel>,
    /// The registers that each thread of a function needs.
    pub registers: FxHashMap<String, u32>,
    /// The copy of the PTX that ptxas keeps for line information. It has no comments and no `.loc`.
    pub debug_ptx: Option<String>,
}

impl Cubin {
    /// `data` starts with `reserved_sections` empty sections, which a loader may use for buffers.
    pub fn read(bytes: &[u8], reserved_sections: usize) -> Option<Self> {
        let file = ElfFile64::<Endianness>::parse(bytes).ok()?;
        let mut cubin = Self::default();
        cubin.data.resize_with(reserved_sections, DataSection::default);
        let header = file.elf_header();
        // From ABI version 8 on, the architecture is the second byte of the flags.
        let shift = if header.e_ident.abi_version >= 8 { 8 } else { 0 };
        cubin.architecture = header.e_flags.get(file.endian()).0 >> shift & 0xff;

        // For each ELF section that is loaded: our section, and the offset at which it starts
        // there.
        let mut loaded = FxHashMap::default();
        for section in file.sections() {
            let name = section.name().ok()?;
            if let Some(function) = name.strip_prefix(".text.") {
                let (start, code) = (cubin.code.len() as u64, section.data().ok()?);
                loaded.insert(section.index(), (Section::Code, start));
                let kernel = cubin.kernels.entry(function.into()).or_default();
                kernel.start = start;
                cubin.code.extend(code);
            } else if let Some(function) = name.strip_prefix(".nv.info.") {
                let kernel = cubin.kernels.entry(function.into()).or_default();
                kernel.read_attributes(section.data().ok()?)?;
            } else if let Some(function) = name.strip_prefix(".nv.shared.") {
                loaded.insert(section.index(), (Section::Shared, 0));
                cubin.kernels.entry(function.into()).or_default().shared_bytes = section.size();
            } else if name.starts_with(".nv.constant") || name.starts_with(".nv.global") {
                loaded.insert(section.index(), (Section::Data(cubin.data.len()), 0));
                cubin.data.push(DataSection::read(&section)?);
            } else if name == ".nv_debug_ptx_txt" {
                let text = |lines| String::from_utf8_lossy(lines).replace('\0', "\n");
                cubin.debug_ptx = section.data().ok().map(text);
            }
        }
        let symbol = |index| {
            let symbol = file.symbol_by_index(index).ok()?;
            let section = symbol.section_index().and_then(|index| loaded.get(&index));
            let (section, start) = section.copied().unwrap_or((Section::External, 0));
            let (name, size) = (symbol.name().ok()?.into(), symbol.size());
            let is_function = symbol.elf_symbol().st_type() == object::elf::STT_FUNC;
            Some(Symbol { name, section, offset: start + symbol.address(), size, is_function })
        };
        cubin.symbols = file.symbols().filter_map(|it| symbol(it.index())).collect();
        let info = file.section_by_name(".nv.info").and_then(|section| section.data().ok());
        for (attribute, value) in attributes(info.unwrap_or_default())? {
            if let (REGISTER_COUNT, [index, count]) = (attribute, value.as_chunks().0) {
                let function = symbol(object::SymbolIndex(u32::from_le_bytes(*index) as usize));
                cubin.registers.extend(function.map(|it| (it.name, u32::from_le_bytes(*count))));
            }
        }
        for elf_section in file.sections() {
            let Some(&(section, start)) = loaded.get(&elf_section.index()) else { continue };
            for (offset, relocation) in elf_section.relocations() {
                let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    continue;
                };
                let mut symbol = symbol(index)?;
                symbol.offset = symbol.offset.wrapping_add_signed(relocation.addend());
                let (offset, kind) = (start + offset, r_type.0);
                cubin.relocations.push(Relocation { section, offset, kind, symbol });
            }
        }
        Some(cubin)
    }

    /// The index in `data` of the section with this name.
    pub fn data_named(&self, name: &str) -> Option<usize> {
        self.data.iter().position(|data| data.name == name)
    }

    /// The names of the kernels and device functions that the cubin defines.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        let functions = self.symbols.iter().filter(|it| it.is_function);
        functions.filter(|it| it.section == Section::Code).map(|it| &it.name[..])
    }

    pub fn variables(&self) -> impl Iterator<Item = CubinVariable> {
        self.symbols.iter().filter(|symbol| symbol.size != 0).filter_map(|symbol| {
            let Section::Data(index) = symbol.section else { return None };
            let data = &self.data[index];
            let is_writable = match &data.name[..] {
                ZEROED_GLOBALS | INITIALISED_GLOBALS => true,
                USER_CONSTANTS => false,
                _ => return None,
            };
            let rest = data.bytes.get(symbol.offset as usize..).unwrap_or_default();
            let initial = rest.get(..symbol.size as usize).unwrap_or_default().to_vec();
            Some(CubinVariable { symbol: symbol.name.clone(), is_writable, initial })
        })
    }
}

impl DataSection {
    fn read(section: &ElfSection64<Endianness>) -> Option<Self> {
        let name = section.name().ok()?.to_owned();
        if name == ZEROED_GLOBALS {
            return Some(Self { name, bytes: Vec::new(), zero_fill: section.size() as usize });
        }
        Some(Self { name, bytes: section.data().ok()?.to_vec(), zero_fill: 0 })
    }

    /// The section's contents in memory, before any kernel runs.
    pub fn loaded_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.bytes.len() + self.zero_fill];
        bytes[..self.bytes.len()].copy_from_slice(&self.bytes);
        bytes
    }
}

/// The attributes in an `.nv.info` section, each with its bytes if it has a size.
fn attributes(mut section: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut all = Vec::new();
    while let [format, attribute, low, high, rest @ ..] = section {
        let size = if *format == SIZED_FORMAT { u16::from_le_bytes([*low, *high]) } else { 0 };
        let (value, rest) = rest.split_at_checked(size.into())?;
        all.push((*attribute, value));
        section = rest;
    }
    Some(all)
}

impl Kernel {
    fn read_attributes(&mut self, section: &[u8]) -> Option<()> {
        for (attribute, value) in attributes(section)? {
            let u16_at =
                |at: usize| Some(usize::from(u16::from_le_bytes(*value.get(at..)?.first_chunk()?)));
            match attribute {
                PARAMETER_BANK => self.parameter_base = u16_at(4)?,
                PARAMETER | LARGE_PARAMETER => _ = self.parameters.insert(u16_at(4)?, u16_at(6)?),
                CLUSTER_SIZE => self.has_clusters = true,
                _ => {}
            }
        }
        Some(())
    }
}
