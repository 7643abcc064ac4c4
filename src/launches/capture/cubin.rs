//! The kernels and variables of a module that the application has loaded.

use object::elf;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

#[derive(Default)]
pub struct Cubin {
    pub kernels: Vec<String>,
    pub variables: Vec<Variable>,
    /// Of each kernel's machine code, in their order. It tells two builds of one name apart.
    pub hashes: Vec<blake3::Hash>,
    /// The copy that ptxas keeps for line information, which has no comments and no `.loc`.
    pub ptx: Option<String>,
}

pub struct Variable {
    pub symbol: String,
    pub is_writable: bool,
    /// The value that its source gives it. Empty for zeros.
    pub initial: Vec<u8>,
}

impl Cubin {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let file = ElfFile64::<Endianness>::parse(bytes).ok()?;
        let mut cubin = Self::default();
        for symbol in file.symbols() {
            let section = symbol.section_index().and_then(|at| file.section_by_index(at).ok());
            let (Some(section), Ok(name)) = (section, symbol.name()) else { continue };
            let is_writable = match section.name() {
                _ if symbol.elf_symbol().st_type() == elf::STT_FUNC => {
                    cubin.kernels.push(name.to_owned());
                    cubin.hashes.push(blake3::hash(section.data().unwrap_or_default()));
                    continue;
                }
                _ if symbol.size() == 0 => continue,
                Ok(".nv.global" | ".nv.global.init") => true,
                Ok(".nv.constant3") => false,
                _ => continue,
            };
            let has_data = section.name() != Ok(".nv.global");
            let initial = section.data_range(symbol.address(), symbol.size()).ok().flatten();
            let initial = initial.filter(|_| has_data).unwrap_or_default().to_vec();
            cubin.variables.push(Variable { symbol: name.to_owned(), is_writable, initial });
        }
        let ptx = file.section_by_name(".nv_debug_ptx_txt").and_then(|section| section.data().ok());
        cubin.ptx = ptx.map(|lines| String::from_utf8_lossy(lines).replace('\0', "\n"));
        Some(cubin)
    }

    pub fn hash_of(&self, kernel: &str) -> Option<blake3::Hash> {
        Some(self.hashes[self.kernels.iter().position(|it| it == kernel)?])
    }
}

impl Variable {
    pub fn is_as_initialised(&self, bytes: &[u8]) -> bool {
        self.initial == bytes || (self.initial.is_empty() && bytes.iter().all(|&byte| byte == 0))
    }
}
