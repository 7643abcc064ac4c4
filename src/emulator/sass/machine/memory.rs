//! Global, shared, local and constant memory.

use crate::emulator::sass::error::{RunError, RunResult, refused};
use crate::emulator::sass::instruction::{Access, Space};
use crate::emulator::sass::layout::{LOCAL_WINDOW, SHARED_WINDOW, STACK_END, WINDOW_BYTES};
use crate::emulator::sass::module::Objects;
use crate::emulator::semantics::address::{Layout, Target};
use crate::ptx::launch::LaunchError;
use std::ops::Range;

/// Uninitialised memory holds this byte, so that code which relies on it gives wrong results.
pub const POISON: u8 = 0xa5;
/// A load may run past its object's end up to a multiple of this. ptxas may widen loads that far,
/// and a GPU checks addresses far more coarsely.
const LOAD_GRANULE: u64 = 16;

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

fn illegal_address<T>(what: &str, address: u64) -> RunResult<T> {
    Err(RunError::Trapped(
        LaunchError::IllegalAddress,
        format!("{what} memory has nothing at {address:#x}"),
    ))
}

impl Memory {
    pub fn begin_block(&mut self, threads: usize, shared_bytes: usize) {
        self.shared = vec![POISON; shared_bytes];
        self.stacks = vec![Vec::new(); threads];
    }

    /// The `size` bytes at an address, all within one global object.
    pub fn global_bytes(&mut self, address: u64, size: usize) -> RunResult<&mut [u8]> {
        match self.rest_of(Space::Global, address, 0)?.get_mut(..size) {
            Some(bytes) => Ok(bytes),
            None => refused("a variable is smaller in the cubin than in the launch"),
        }
    }

    /// The bytes from an address to the end of its object.
    fn rest_of(&mut self, space: Space, address: u64, thread: usize) -> RunResult<&mut [u8]> {
        match space {
            Space::Generic => {
                let (space, address) = space_of(address);
                self.rest_of(space, address, thread)
            }
            Space::Global => {
                let Target::Global { object, offset } = Layout::default().resolve(address) else {
                    return illegal_address("global", address);
                };
                let rest =
                    self.objects.get_mut(object).and_then(|it| it.get_mut(offset as usize..));
                rest.map_or_else(|| illegal_address("global", address), Ok)
            }
            // ptxas may load ahead of the branch that guards a load from these.
            Space::Shared if address < WINDOW_BYTES => {
                Ok(self.shared.get_mut(address as usize..).unwrap_or_default())
            }
            Space::Shared => illegal_address("shared", address),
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
            Space::Local if address % WINDOW_BYTES < STACK_END => illegal_address("local", address),
            Space::Local => {
                let (stack, depth) =
                    (&mut self.stacks[thread], (WINDOW_BYTES - address % WINDOW_BYTES) as usize);
                if stack.len() < depth {
                    stack.splice(
                        ..0,
                        std::iter::repeat_n(POISON, depth.next_power_of_two() - stack.len()),
                    );
                }
                let start = stack.len() - depth;
                Ok(&mut stack[start..])
            }
        }
    }

    fn accessed_bytes(
        &mut self,
        access: Access,
        address: u64,
        thread: usize,
    ) -> RunResult<&mut [u8]> {
        if !address.is_multiple_of(access.bytes as u64) {
            let what = format!("an access of {} bytes at {address:#x} is misaligned", access.bytes);
            return Err(RunError::Trapped(LaunchError::MisalignedAddress, what));
        }
        let rest = self.rest_of(access.space, address, thread)?;
        let size = rest.len().min(access.bytes);
        Ok(&mut rest[..size])
    }

    pub fn load(&mut self, access: Access, address: u64, thread: usize) -> RunResult<u128> {
        let mut bytes = [POISON; 16];
        let found = self.accessed_bytes(access, address, thread)?;
        bytes[..found.len()].copy_from_slice(found);
        let is_global = access.space == Space::Global
            || (access.space == Space::Generic && space_of(address).0 == Space::Global);
        if found.is_empty() && is_global && address.is_multiple_of(LOAD_GRANULE) {
            return illegal_address("global", address);
        }
        let (shifted, unused_bits) =
            (u128::from_le_bytes(bytes) << (128 - 8 * access.bytes), 128 - 8 * access.bytes);
        Ok(if access.is_signed {
            (shifted as i128 >> unused_bits) as u128
        } else {
            shifted >> unused_bits
        })
    }

    pub fn store(
        &mut self,
        access: Access,
        address: u64,
        thread: usize,
        value: u128,
    ) -> RunResult<()> {
        let bytes = self.accessed_bytes(access, address, thread)?;
        if bytes.len() < access.bytes {
            return illegal_address(
                if access.space == Space::Shared { "shared" } else { "global" },
                address,
            );
        }
        bytes.copy_from_slice(&value.to_le_bytes()[..access.bytes]);
        Ok(())
    }
}
