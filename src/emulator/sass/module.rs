//! A cubin as it is once loaded: its data in memory, its relocations made, its code decoded.

use super::decode::{Context, decode};
use super::instruction::Instruction;
use super::layout::{self, DriverBank};
use super::{Listing, Running, refused};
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
    /// By the index of the instruction. `None` where the value is not known.
    immediates: FxHashMap<usize, Option<u64>>,
    /// Each when a lane first comes to it.
    decoded: Vec<OnceCell<Instruction>>,
}

/// The plan's buffers are the first objects, so each has one address in all builds.
pub fn address_of(object: usize) -> u64 {
    Layout::default().global(object)
}

fn place_of(symbol: &Symbol) -> Option<u64> {
    let start = match symbol.section {
        Section::Code => layout::CODE,
        Section::Data(object) => address_of(object),
        Section::Shared => 0,
        Section::External => {
            let index = layout::PROVIDED.iter().position(|name| *name == symbol.name);
            // One that is not provided is refused only if it is called.
            let unknown = symbol.is_function.then_some(layout::PROVIDED.len());
            layout::DRIVER_CODE + index.or(unknown)? as u64
        }
    };
    Some(start.wrapping_add(symbol.offset))
}

impl<'a> Module<'a> {
    pub fn load(cubin: &[u8], listing: &'a Listing, plan: &Plan) -> Running<Self> {
        let Some(mut cubin) = Cubin::read(cubin, plan.buffers.len()) else {
            return refused("the cubin cannot be read");
        };
        let Some(driver_bank) = DriverBank::of(cubin.architecture) else {
            return refused(format!("sm_{} is not simulated", cubin.architecture));
        };
        let mut immediates = FxHashMap::default();
        for relocation in &cubin.relocations {
            let (place, at) = (place_of(&relocation.symbol), relocation.offset as usize);
            let Section::Data(object) = relocation.section else {
                let value = place.and_then(|place| match relocation.kind {
                    LOW_WORD_IN_CODE => Some(place & u64::from(u32::MAX)),
                    HIGH_WORD_IN_CODE => Some(place >> 32),
                    WORD_IN_CODE if relocation.symbol.section == Section::Shared => Some(place),
                    TARGET_OF_CALL => Some(place),
                    _ => None,
                });
                immediates.insert(at / INSTRUCTION_BYTES, value);
                continue;
            };
            match (relocation.kind, place, cubin.data[object].bytes.get_mut(at..at + 8)) {
                (ADDRESS_IN_DATA, Some(place), Some(bytes)) => {
                    bytes.copy_from_slice(&place.to_le_bytes())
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
    pub fn memory(&self, plan: &Plan) -> Running<(Objects, Vec<Range<u64>>)> {
        let mut objects = Vec::from_iter(self.cubin.data.iter().map(|data| data.loaded_bytes()));
        let mut places = Vec::new();
        for (object, buffer) in plan.buffers.iter().enumerate() {
            let (start, size) = match &buffer.symbol {
                None => {
                    objects[object] = vec![0; buffer.image.bytes.len()];
                    (address_of(object), buffer.image.bytes.len() as u64)
                }
                Some(name) => {
                    let symbol = self.cubin.symbols.iter().find(|it| it.name == *name);
                    match symbol.and_then(|it| Some((place_of(it)?, it.size))) {
                        Some(place) => place,
                        None => return refused(format!("the cubin has no variable `{name}`")),
                    }
                }
            };
            places.push(start..start + size);
        }
        Ok((objects, places))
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
