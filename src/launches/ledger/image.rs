//! Reads the forms in which compiled device code reaches the driver: fat binaries, cubins and PTX.

use crate::ptx::cubin::{Cubin, Section};
use crate::ptx::{Arch, Module};
use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::Read;

const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
/// nvcc's host code registers a struct that points to the fat binary.
const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1u32.to_le_bytes();
/// A wrapper of this version also lists the relocatable fat binaries that were linked.
const LINKED_WRAPPER: u64 = 2;
const ELF_MAGIC: [u8; 4] = *b"\x7fELF";
/// What the stand-in's `cuLinkComplete` returns: these bytes, the whole size, and then each input
/// after its size. Sizes have 64 bits.
pub const LINKED_MAGIC: &str = "reducelk";
const HEADER_BYTES: u64 = 16;
const ELF_HEADER_BYTES: u64 = 64;
const MAX_IMAGE_BYTES: u64 = 2 << 30;

// The kinds and flags of a fat binary's entries.
const PTX_ENTRY: u64 = 1;
const CUBIN_ENTRY: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

/// The code of one translation unit.
pub struct CodeImage {
    bytes: Vec<u8>,
    pub hash: blake3::Hash,
}

/// A cubin or a PTX module in an image.
struct Member<'a> {
    is_ptx: bool,
    arch: Option<Arch>,
    payload: &'a [u8],
    flags: u64,
    unpacked_size: usize,
}

/// The functions and variables of an image.
#[derive(Default)]
pub struct Symbols {
    pub defined: FxHashSet<String>,
    /// Another image must define these.
    pub undefined: Vec<String>,
    /// The registers that each thread of a kernel needs, if the image has machine code.
    pub registers: FxHashMap<String, u32>,
    /// Whether that machine code is the one that the card would run.
    pub is_for_the_card: bool,
}

/// The memory of the process that has loaded an image.
pub trait ProcessMemory {
    fn bytes(&mut self, address: u64, size: u64) -> Result<Vec<u8>>;
    fn c_string(&mut self, address: u64) -> Result<Vec<u8>>;
}

/// The little-endian number in `size` bytes at offset `at`.
fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    let field = bytes.get(at..at.checked_add(size)?)?;
    Some(field.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
}

/// The size of an image, from its header. `None` for PTX, which has none.
fn stated_size(header: &[u8]) -> Option<u64> {
    let field = |at, size| number(header, at, size);
    if header.starts_with(&FATBIN_MAGIC) {
        field(6, 2)?.checked_add(field(8, 8)?)
    } else if header.starts_with(LINKED_MAGIC.as_bytes()) {
        field(8, 8)
    } else if header.starts_with(&ELF_MAGIC) {
        let programs = field(32, 8)?.checked_add(field(54, 2)? * field(56, 2)?)?;
        Some(programs.max(field(40, 8)?.checked_add(field(58, 2)? * field(60, 2)?)?))
    } else {
        None
    }
}

/// Reads the image at `address`. One that was linked gives each of its inputs.
pub fn load(memory: &mut impl ProcessMemory, address: u64) -> Result<Vec<CodeImage>> {
    let mut header = memory.bytes(address, HEADER_BYTES)?;
    if header.starts_with(&WRAPPER_MAGIC) {
        let pointer_at = |memory: &mut dyn ProcessMemory, at| {
            number(&memory.bytes(at, 8)?, 0, 8).context("a pointer was cut short")
        };
        if number(&header, 4, 4) != Some(LINKED_WRAPPER) {
            let fatbin = pointer_at(memory, address + 8)?;
            return load(memory, fatbin);
        }
        let mut images = Vec::new();
        for at in (pointer_at(memory, address + 16)?..).step_by(8) {
            match pointer_at(memory, at)? {
                0 => break,
                fatbin => images.extend(load(memory, fatbin)?),
            }
        }
        return Ok(images);
    }
    if header.starts_with(&ELF_MAGIC) {
        header = memory.bytes(address, ELF_HEADER_BYTES)?;
    }
    let Some(size) = stated_size(&header) else { return Ok(in_bytes(&memory.c_string(address)?)) };
    ensure!(size <= MAX_IMAGE_BYTES, "the program loads device code of {size} bytes");
    Ok(in_bytes(&memory.bytes(address, size)?))
}

/// The images in a file or a buffer that holds one image, or a host object.
pub fn in_bytes(bytes: &[u8]) -> Vec<CodeImage> {
    if bytes.starts_with(LINKED_MAGIC.as_bytes()) {
        let (mut images, mut rest) = (Vec::new(), bytes.get(16..).unwrap_or_default());
        while let Some((input, after)) =
            number(rest, 0, 8).and_then(|size| rest[8..].split_at_checked(size as usize))
        {
            images.extend(in_bytes(input));
            rest = after;
        }
        return images;
    }
    let in_host_object = fatbins_of_host_object(bytes);
    if in_host_object.is_empty() { vec![CodeImage::new(bytes)] } else { in_host_object }
}

fn fatbins_of_host_object(bytes: &[u8]) -> Vec<CodeImage> {
    let Ok(file) = object::File::parse(bytes) else { return Vec::new() };
    let sections = [".nv_fatbin", "__nv_relfatbin"].map(|name| file.section_by_name(name));
    let mut images = Vec::new();
    for mut rest in sections.iter().flatten().flat_map(|section| section.data()) {
        while let Some(start) = memchr::memmem::find(rest, &FATBIN_MAGIC) {
            let image = CodeImage::new(&rest[start..]);
            rest = &rest[start + image.bytes.len().max(1)..];
            images.push(image);
        }
    }
    images
}

impl CodeImage {
    /// Ignores what follows the image in `bytes`, so that a file and its copy in memory have one hash.
    pub fn new(bytes: &[u8]) -> Self {
        let bytes = match stated_size(bytes) {
            Some(size) => bytes.get(..size as usize).unwrap_or(bytes),
            None => bytes.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii(),
        };
        Self { bytes: bytes.to_vec(), hash: blake3::hash(bytes) }
    }

    fn members(&self) -> Vec<Member<'_>> {
        if !self.bytes.starts_with(&FATBIN_MAGIC) {
            let (is_ptx, payload) = (!self.bytes.starts_with(&ELF_MAGIC), &self.bytes[..]);
            let arch = match is_ptx {
                true => Module::parse(&String::from_utf8_lossy(payload))
                    .target
                    .and_then(|it| it.parse().ok()),
                false => Cubin::read(payload, 0).map(|cubin| Arch::plain(cubin.architecture)),
            };
            return vec![Member { is_ptx, arch, payload, flags: 0, unpacked_size: 0 }];
        }
        let (mut members, mut rest) = (Vec::new(), self.bytes.get(16..).unwrap_or_default());
        while let Some((member, after)) = Member::read(rest) {
            members.extend(member);
            rest = after;
        }
        members
    }

    /// The architectures that it has code for.
    pub fn architectures(&self) -> Vec<Arch> {
        self.members().iter().filter_map(|member| member.arch).collect()
    }

    /// The hash of the card's cubin, which ptxas may have put in the ledger.
    pub fn cubin_hash(&self, card: u32) -> Option<blake3::Hash> {
        Some(Self::new(&self.best_member(false, card)?.unpack()?).hash)
    }

    /// The newest member of one kind that is no newer than `card`, or else the oldest.
    fn best_member(&self, is_ptx: bool, card: u32) -> Option<Member<'_>> {
        let rank = |member: &Member| {
            let number = i64::from(member.arch.map_or(0, |arch| arch.number));
            if number <= card.into() { number } else { -number }
        };
        self.members().into_iter().filter(|member| member.is_ptx == is_ptx).max_by_key(rank)
    }

    /// Its PTX, or else the copy that a cubin with line information has.
    pub fn ptx(&self, card: u32) -> Option<String> {
        self.best_member(true, card).and_then(|it| it.ptx()).or_else(|| self.cubin(card)?.debug_ptx)
    }

    /// Like `ptx`, but only if that is the code that the card runs. Beside its cubin, PTX for another
    /// architecture may be other code altogether.
    pub fn ptx_run_by(&self, card: u32) -> Option<String> {
        let number = |member: &Member| member.arch.map_or(0, |arch| arch.number);
        let runs = |cubin: &Member| number(cubin) <= card && number(cubin) / 10 == card / 10;
        let Some(cubin) = self.best_member(false, card).filter(runs) else { return self.ptx(card) };
        let source =
            self.best_member(true, number(&cubin)).filter(|it| number(it) == number(&cubin));
        source.and_then(|it| it.ptx()).or_else(|| self.cubin(card)?.debug_ptx)
    }

    pub fn cubin(&self, card: u32) -> Option<Cubin> {
        Cubin::read(&self.best_member(false, card)?.unpack()?, 0)
    }

    /// `None` if it has neither a cubin nor PTX, as with link-time optimisation.
    pub fn symbols(&self, card: u32) -> Option<Symbols> {
        let mut symbols = Symbols::default();
        let mut add = |name: &str, is_defined: bool| match is_defined {
            true => drop(symbols.defined.insert(name.into())),
            false => symbols.undefined.push(name.into()),
        };
        if let Some(cubin) = self.cubin(card) {
            cubin.symbols.iter().for_each(|it| add(&it.name, it.section != Section::External));
            symbols.is_for_the_card = cubin.architecture == card;
            symbols.registers = cubin.registers;
        } else {
            let text = self.ptx(card)?;
            let module = Module::parse(&text);
            module.functions.iter().for_each(|(name, it)| add(name, it.body.is_some()));
            module.variables.iter().for_each(|(name, it)| add(name, it.space != "extern"));
        }
        symbols.undefined.retain(|name| !name.is_empty());
        Some(symbols)
    }

    /// Whether the driver could take it for code at all.
    pub fn is_well_formed(&self) -> bool {
        self.bytes.starts_with(&FATBIN_MAGIC)
            || !self.architectures().is_empty()
            || self.ptx(0).is_some()
    }
}

impl<'a> Member<'a> {
    /// Reads one entry of a fat binary, and returns the bytes that follow it. An entry of another
    /// kind gives no member.
    fn read(bytes: &'a [u8]) -> Option<(Option<Self>, &'a [u8])> {
        let field = |at, size| number(bytes, at, size);
        let (kind, header_size, flags) =
            (field(0, 2)?, field(4, 4)?.max(1) as usize, field(40, 8)?);
        let (payload, rest) = bytes.get(header_size..)?.split_at_checked(field(8, 8)? as usize)?;
        let is_packed = flags & (LZ4 | ZSTD) != 0;
        let mut arch = Arch::plain(field(28, 4)? as u32);
        let suffixes = [(ARCH_SPECIFIC, 'a'), (FAMILY_SPECIFIC, 'f')];
        arch.suffix = suffixes.iter().find(|it| flags & it.0 != 0).map(|it| it.1);
        let member = Self {
            is_ptx: kind == PTX_ENTRY,
            arch: Some(arch),
            payload: if is_packed { payload.get(..field(16, 4)? as usize)? } else { payload },
            flags,
            unpacked_size: field(56, 8)?.min(MAX_IMAGE_BYTES) as usize,
        };
        Some((matches!(kind, PTX_ENTRY | CUBIN_ENTRY).then_some(member), rest))
    }

    fn ptx(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.unpack()?).trim_end_matches('\0').to_owned();
        Module::parse(&text).target.is_some().then_some(text)
    }

    fn unpack(&self) -> Option<Vec<u8>> {
        if self.flags & LZ4 != 0 {
            return lz4_flex::block::decompress(self.payload, self.unpacked_size).ok();
        }
        if self.flags & ZSTD == 0 {
            return Some(self.payload.to_vec());
        }
        let mut bytes = Vec::new();
        let decoder = ruzstd::decoding::StreamingDecoder::new(self.payload).ok()?;
        decoder.take(self.unpacked_size as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::{files, process};
    use std::time::Duration;

    fn compiled(flags: &str) -> Vec<u8> {
        let toolkit = crate::toolchain::toolkit::find(Some("13.2.51")).expect("run scripts/test");
        let folder = files::scratch().unwrap();
        let source =
            "extern __device__ int far; extern \"C\" __global__ void k(int* p) { *p = far; }";
        std::fs::write(folder.path().join("k.cu"), source).unwrap();
        let mut nvcc = toolkit.nvcc(folder.path());
        nvcc.args(flags.split(' ')).args(["-rdc=true", "k.cu", "-o", "out"]);
        assert!(process::run(&mut nvcc, Duration::from_secs(300)).unwrap().succeeded());
        std::fs::read(folder.path().join("out")).unwrap()
    }

    #[test]
    fn every_form_of_image_gives_its_symbols() {
        for (flags, has_ptx, has_cubin) in [
            ("-ptx -arch=sm_90", true, false),
            ("-cubin -arch=sm_90", false, true),
            ("-fatbin -arch=sm_90 -Xfatbin=-compress-all", true, true),
            ("-fatbin -arch=sm_90 -compress-mode=speed", true, true),
            ("-c -arch=sm_90", true, true),
        ] {
            let bytes = compiled(flags);
            let [image] = &in_bytes(&bytes)[..] else { panic!("{flags}") };
            let symbols = image.symbols(90).unwrap();
            assert!(
                symbols.defined.contains("k") && symbols.undefined.contains(&"far".into()),
                "{flags}"
            );
            assert_eq!(symbols.registers.contains_key("k"), has_cubin, "{flags}");
            assert_eq!(image.ptx(90).is_some(), has_ptx, "{flags}");
            assert_eq!(in_bytes(&[&bytes[..], &[0; 9]].concat())[0].hash, image.hash, "{flags}");
            for end in 0..bytes.len().min(300) {
                in_bytes(&bytes[..end]).iter().for_each(|cut| drop(cut.symbols(90)));
            }
        }
    }
}
