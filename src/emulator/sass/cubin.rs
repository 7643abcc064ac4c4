//! What a driver loads of a cubin: code, data, symbols, relocations and the places of parameters.

use object::read::elf::{ElfFile64, ElfSection64};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use rustc_hash::FxHashMap;

pub const INSTRUCTION_BYTES: usize = 16;

/// The attributes of a kernel that are read, by their numbers.
const PARAMETER_BANK: u8 = 0x0a;
const PARAMETER: u8 = 0x17;
const CLUSTER_SIZE: u8 = 0x3d;
const LARGE_PARAMETER: u8 = 0x45;
/// An attribute of this format has a size and that many bytes. The others have two bytes.
const SIZED: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Code,
    /// By its place in `Cubin::data`.
    Data(usize),
    /// The address is an offset in shared memory.
    Shared,
    /// The driver provides it, as it does `vprintf`.
    Outside,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub home: Home,
    pub offset: u64,
    pub size: u64,
    pub is_function: bool,
}

pub struct Relocation {
    pub home: Home,
    pub offset: u64,
    pub kind: u32,
    /// With the addend in its offset.
    pub symbol: Symbol,
}

/// A constant bank, or the module's variables.
#[derive(Default)]
pub struct Data {
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Kernel {
    pub start: u64,
    /// With what the system keeps for itself.
    pub shared_bytes: u64,
    /// Where in bank 0 the parameters begin, and each one's offset from there.
    pub parameter_base: usize,
    pub parameters: FxHashMap<usize, usize>,
    pub has_clusters: bool,
}

#[derive(Default)]
pub struct Cubin {
    pub architecture: u32,
    /// All functions, one after the other.
    pub code: Vec<u8>,
    pub data: Vec<Data>,
    pub symbols: Vec<Symbol>,
    pub relocations: Vec<Relocation>,
    pub kernels: FxHashMap<String, Kernel>,
}

impl Cubin {
    /// The first `spare` places of its data are left empty.
    pub fn read(bytes: &[u8], spare: usize) -> Option<Self> {
        let file = ElfFile64::<Endianness>::parse(bytes).ok()?;
        let (mut cubin, mut homes) = (Self::default(), FxHashMap::default());
        cubin.data.resize_with(spare, Data::default);
        let header = file.elf_header();
        // From version 8 of the format on, it is the flags' second byte.
        let shift = if header.e_ident.abi_version >= 8 { 8 } else { 0 };
        cubin.architecture = header.e_flags.get(file.endian()).0 >> shift & 0xff;
        for section in file.sections() {
            let name = section.name().ok()?;
            if let Some(function) = name.strip_prefix(".text.") {
                let start = cubin.code.len() as u64;
                homes.insert(section.index(), (Home::Code, start));
                cubin.kernels.entry(function.into()).or_default().start = start;
                cubin.code.extend(section.data().ok()?);
            } else if let Some(function) = name.strip_prefix(".nv.info.") {
                cubin.kernels.entry(function.into()).or_default().read(section.data().ok()?)?;
            } else if let Some(function) = name.strip_prefix(".nv.shared.") {
                homes.insert(section.index(), (Home::Shared, 0));
                cubin.kernels.entry(function.into()).or_default().shared_bytes = section.size();
            } else if name.starts_with(".nv.constant") || name.starts_with(".nv.global") {
                homes.insert(section.index(), (Home::Data(cubin.data.len()), 0));
                cubin.data.push(Data { name: name.into(), bytes: contents(&section)? });
            }
        }
        let symbol = |index| {
            let symbol = file.symbol_by_index(index).ok()?;
            let home = symbol.section_index().and_then(|index| homes.get(&index));
            let (home, start) = home.copied().unwrap_or((Home::Outside, 0));
            let (name, size) = (symbol.name().ok()?.into(), symbol.size());
            let is_function = symbol.elf_symbol().st_type() == object::elf::STT_FUNC;
            Some(Symbol { name, home, offset: start + symbol.address(), size, is_function })
        };
        cubin.symbols = file.symbols().filter_map(|it| symbol(it.index())).collect();
        for section in file.sections() {
            let Some(&(home, start)) = homes.get(&section.index()) else { continue };
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    continue;
                };
                let mut symbol = symbol(index)?;
                symbol.offset = symbol.offset.wrapping_add_signed(relocation.addend());
                let kind = r_type.0;
                cubin.relocations.push(Relocation { home, offset: start + offset, kind, symbol });
            }
        }
        Some(cubin)
    }

    pub fn data_named(&self, name: &str) -> Option<usize> {
        self.data.iter().position(|data| data.name == name)
    }
}

/// Variables with no initialiser take no room in the file.
fn contents(section: &ElfSection64<Endianness>) -> Option<Vec<u8>> {
    match section.name().ok()? {
        ".nv.global" => Some(vec![0; section.size() as usize]),
        _ => Some(section.data().ok()?.to_vec()),
    }
}

impl Kernel {
    fn read(&mut self, mut attributes: &[u8]) -> Option<()> {
        while let [format, attribute, low, high, rest @ ..] = attributes {
            let size = if *format == SIZED { u16::from_le_bytes([*low, *high]) } else { 0 };
            let (value, rest) = rest.split_at_checked(size.into())?;
            let half =
                |at: usize| Some(usize::from(u16::from_le_bytes(*value.get(at..)?.first_chunk()?)));
            match *attribute {
                PARAMETER_BANK => self.parameter_base = half(4)?,
                PARAMETER | LARGE_PARAMETER => _ = self.parameters.insert(half(4)?, half(6)?),
                CLUSTER_SIZE => self.has_clusters = true,
                _ => {}
            }
            attributes = rest;
        }
        Some(())
    }
}
