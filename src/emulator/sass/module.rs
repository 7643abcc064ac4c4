//! A loaded cubin: its data in memory, its relocations applied, and its code decoded.

use super::decode::{Context, decode};
use super::error::{RunResult, refused};
use super::instruction::Instruction;
use super::layout::{self, DriverBank};
use super::listing::Listing;
use crate::emulator::semantics::address::Layout;
use crate::ptx::cubin::{Cubin, INSTRUCTION_BYTES, Section, Symbol};
use crate::ptx::launch::Plan;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;

/// Kinds of relocation.
const ADDRESS_IN_DATA: u32 = 2;
const WORD_IN_CODE: u32 = 0x37;
const LOW_WORD_IN_CODE: u32 = 0x38;
const HIGH_WORD_IN_CODE: u32 = 0x39;
const TARGET_OF_CALL: u32 = 0x4b;

pub type Objects = Vec<Vec<u8>>;

pub struct Module<'a> {
    pub cubin: Cubin,
    pub listing: &'a Listing,
    pub driver_bank: &'static DriverBank,
    /// The relocated immediates, by instruction index. `None` where the value is not known.
    immediates: FxHashMap<usize, Option<u64>>,
    /// Each instruction is decoded when a lane first reaches it.
    decoded: Vec<OnceCell<Instruction>>,
}

/// The plan's buffers are the first objects, so each has one address in all builds.
pub fn address_of(object: usize) -> u64 {
    Layout::default().global(object)
}

fn symbol_address(symbol: &Symbol) -> Option<u64> {
    let start = match symbol.section {
        Section::Code => layout::CODE,
        Section::Data(object) => address_of(object),
        Section::Shared => 0,
        Section::External => {
            let index = layout::DRIVER_FUNCTIONS.iter().position(|name| *name == symbol.name);
            // A function that the driver does not provide is refused only if it is called.
            let unknown = symbol.is_function.then_some(layout::DRIVER_FUNCTIONS.len());
            layout::DRIVER_CODE + index.or(unknown)? as u64
        }
    };
    Some(start.wrapping_add(symbol.offset))
}

impl<'a> Module<'a> {
    pub fn load(cubin: &[u8], listing: &'a Listing, plan: &Plan) -> RunResult<Self> {
        let Some(mut cubin) = Cubin::read(cubin, plan.buffers.len()) else {
            return refused("the cubin cannot be read");
        };
        let Some(driver_bank) = DriverBank::of(cubin.architecture) else {
            return refused(format!("sm_{} is not simulated", cubin.architecture));
        };
        let mut immediates = FxHashMap::default();
        for relocation in &cubin.relocations {
            let (address, at) = (symbol_address(&relocation.symbol), relocation.offset as usize);
            let Section::Data(object) = relocation.section else {
                let value = address.and_then(|address| match relocation.kind {
                    LOW_WORD_IN_CODE => Some(address & u64::from(u32::MAX)),
                    HIGH_WORD_IN_CODE => Some(address >> 32),
                    WORD_IN_CODE if relocation.symbol.section == Section::Shared => Some(address),
                    TARGET_OF_CALL => Some(address),
                    _ => None,
                });
                immediates.insert(at / INSTRUCTION_BYTES, value);
                continue;
            };
            match (relocation.kind, address, cubin.data[object].bytes.get_mut(at..at + 8)) {
                (ADDRESS_IN_DATA, Some(address), Some(bytes)) => {
                    bytes.copy_from_slice(&address.to_le_bytes())
                }
                (kind, ..) => {
                    return refused(format!(
                        "a relocation of kind {kind} to `{}`",
                        relocation.symbol.name
                    ));
                }
            }
        }
        let decoded = listing.lines.iter().map(|_| OnceCell::new()).collect();
        Ok(Self { cubin, listing, driver_bank, immediates, decoded })
    }

    /// The objects of global memory, and where in them each of the plan's buffers lies.
    pub fn memory(&self, plan: &Plan) -> RunResult<(Objects, Vec<Range<u64>>)> {
        let mut objects = Vec::from_iter(self.cubin.data.iter().map(|data| data.loaded_bytes()));
        let mut ranges = Vec::new();
        for (object, buffer) in plan.buffers.iter().enumerate() {
            let (start, size) = match &buffer.symbol {
                None => {
                    objects[object] = vec![0; buffer.image.bytes.len()];
                    (address_of(object), buffer.image.bytes.len() as u64)
                }
                Some(name) => {
                    let symbol = self.cubin.symbols.iter().find(|it| it.name == *name);
                    match symbol.and_then(|it| Some((symbol_address(it)?, it.size))) {
                        Some(start_and_size) => start_and_size,
                        None => return refused(format!("the cubin has no variable `{name}`")),
                    }
                }
            };
            ranges.push(start..start + size);
        }
        Ok((objects, ranges))
    }

    /// The index of the instruction at this address.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        let offset = usize::try_from(address.checked_sub(layout::CODE)?).ok()?;
        let index = offset / INSTRUCTION_BYTES;
        (offset % INSTRUCTION_BYTES == 0 && index < self.decoded.len()).then_some(index)
    }

    pub fn instruction(&self, index: usize) -> &Instruction {
        self.decoded[index].get_or_init(|| {
            let (offset, relocated) = (index * INSTRUCTION_BYTES, self.immediates.get(&index));
            let encoding = self.cubin.code.get(offset + 4..).and_then(|it| it.first_chunk());
            let context = Context {
                address: layout::CODE + offset as u64,
                shift: layout::CODE.wrapping_sub(self.listing.base),
                immediate: encoding.map_or(0, |bytes| u32::from_le_bytes(*bytes)),
                relocated: relocated.copied().flatten(),
            };
            let text = &self.listing.lines[index];
            match relocated {
                Some(None) => decode(&format!("{text} (relocated)"), context),
                _ => decode(text, context),
            }
        })
    }
}
