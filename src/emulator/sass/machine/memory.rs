//! Global, shared, local and constant memory.

use crate::emulator::sass::instruction::{Access, Space};
use crate::emulator::sass::layout::{LOCAL_WINDOW, SHARED_WINDOW, STACK_END, WINDOW_BYTES};
use crate::emulator::sass::module::Objects;
use crate::emulator::sass::{Running, Stop, refused};
use crate::emulator::semantics::address::{Layout, Target};
use crate::ptx::launch::LaunchError;
use std::ops::Range;

/// What nothing has written holds this, so that code which relies on it goes wrong.
pub const JUNK: u8 = 0xa5;
/// A card checks addresses far more coarsely, and ptxas may widen a load up to this.
const GRAIN: u64 = 16;

#[derive(Default)]
pub struct Memory {
    pub objects: Objects,
    /// The object of each constant bank.
    pub banks: [Option<usize>; 8],
    pub known_in_bank_0: Vec<Range<usize>>,
    shared: Vec<u8>,
    /// For each thread of the block, the top of its window, as far down as it has been used.
    stacks: Vec<Vec<u8>>,
}

/// The space that a generic address is in, and the address there.
pub fn space_of(address: u64) -> (Space, u64) {
    [(Space::Shared, SHARED_WINDOW), (Space::Local, LOCAL_WINDOW)]
        .into_iter()
        .map(|(space, window)| (space, address.wrapping_sub(window)))
        .find(|(_, offset)| *offset < WINDOW_BYTES)
        .unwrap_or((Space::Global, address))
}

fn stray<T>(what: &str, address: u64) -> Running<T> {
    Err(Stop::Trapped(
        LaunchError::IllegalAddress,
        format!("{what} memory has nothing at {address:#x}"),
    ))
}

impl Memory {
    pub fn begin_block(&mut self, threads: usize, shared_bytes: usize) {
        self.shared = vec![JUNK; shared_bytes];
        self.stacks = vec![Vec::new(); threads];
    }

    /// Bytes of one global object.
    pub fn whole(&mut self, address: u64, size: usize) -> Running<&mut [u8]> {
        match self.rest_of(Space::Global, address, 0)?.get_mut(..size) {
            Some(bytes) => Ok(bytes),
            None => refused("a variable is smaller in the cubin than in the launch"),
        }
    }

    /// The bytes from an address to the end of its object.
    fn rest_of(&mut self, space: Space, address: u64, thread: usize) -> Running<&mut [u8]> {
        match space {
            Space::Generic => {
                let (space, address) = space_of(address);
                self.rest_of(space, address, thread)
            }
            Space::Global => {
                let Target::Global { object, offset } = Layout::default().resolve(address) else {
                    return stray("global", address);
                };
                let rest =
                    self.objects.get_mut(object).and_then(|it| it.get_mut(offset as usize..));
                rest.map_or_else(|| stray("global", address), Ok)
            }
            // ptxas may load ahead of the branch that guards a load from these.
            Space::Shared if address < WINDOW_BYTES => {
                Ok(self.shared.get_mut(address as usize..).unwrap_or_default())
            }
            Space::Shared => stray("shared", address),
            Space::Bank(bank) => {
                let is_known = |range: &Range<usize>| range.contains(&(address as usize));
                match self.banks.get(bank).copied().flatten() {
                    Some(object) if bank != 0 || self.known_in_bank_0.iter().any(is_known) => {
                        Ok(self.objects[object].get_mut(address as usize..).unwrap_or_default())
                    }
                    _ => refused(format!(
                        "what the driver keeps at c[{bank:#x}][{address:#x}] is not known"
                    )),
                }
            }
            Space::Local if address % WINDOW_BYTES < STACK_END => stray("local", address),
            Space::Local => {
                let (stack, depth) =
                    (&mut self.stacks[thread], (WINDOW_BYTES - address % WINDOW_BYTES) as usize);
                if stack.len() < depth {
                    stack.splice(
                        ..0,
                        std::iter::repeat_n(JUNK, depth.next_power_of_two() - stack.len()),
                    );
                }
                let start = stack.len() - depth;
                Ok(&mut stack[start..])
            }
        }
    }

    fn reach(&mut self, access: Access, address: u64, thread: usize) -> Running<&mut [u8]> {
        if !address.is_multiple_of(access.bytes as u64) {
            let what = format!("an access of {} bytes at {address:#x} is misaligned", access.bytes);
            return Err(Stop::Trapped(LaunchError::MisalignedAddress, what));
        }
        let rest = self.rest_of(access.space, address, thread)?;
        let size = rest.len().min(access.bytes);
        Ok(&mut rest[..size])
    }

    pub fn load(&mut self, access: Access, address: u64, thread: usize) -> Running<u128> {
        let mut bytes = [JUNK; 16];
        let found = self.reach(access, address, thread)?;
        bytes[..found.len()].copy_from_slice(found);
        let is_global = access.space == Space::Global
            || (access.space == Space::Generic && space_of(address).0 == Space::Global);
        if found.is_empty() && is_global && address.is_multiple_of(GRAIN) {
            return stray("global", address);
        }
        let (raised, spare) =
            (u128::from_le_bytes(bytes) << (128 - 8 * access.bytes), 128 - 8 * access.bytes);
        Ok(if access.is_signed { (raised as i128 >> spare) as u128 } else { raised >> spare })
    }

    pub fn store(
        &mut self,
        access: Access,
        address: u64,
        thread: usize,
        value: u128,
    ) -> Running<()> {
        let place = self.reach(access, address, thread)?;
        if place.len() < access.bytes {
            return stray(if access.space == Space::Shared { "shared" } else { "global" }, address);
        }
        place.copy_from_slice(&value.to_le_bytes()[..access.bytes]);
        Ok(())
    }
}
