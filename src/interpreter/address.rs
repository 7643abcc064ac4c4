//! Where objects lie in the generic address space.
//!
//! The high bits of an address number its object, which starts in the middle of a slot far larger
//! than itself. A stray access therefore still names the object that it strayed from.

pub const SLOT_BITS: u32 = 40;
const SLOT_MIDDLE: u64 = 1 << (SLOT_BITS - 1);

/// Added to a 32-bit shared address to make it generic.
pub const SHARED_WINDOW: u64 = 1 << SLOT_BITS;
const SHARED_SLOT_BITS: u32 = 22;
const SHARED_MIDDLE: u64 = 1 << (SHARED_SLOT_BITS - 1);
pub const MOST_SHARED_OBJECTS: usize = (1 << (31 - SHARED_SLOT_BITS)) - 1;

const FUNCTION_WINDOW: u64 = 2 << SLOT_BITS;

const FIRST_GLOBAL_SLOT: u64 = 16;
/// Unlike any everyday number, so that data in a result is not taken for a pointer.
const GLOBAL_START: u64 = SLOT_MIDDLE + 0xDA3C_0000;
pub const MOST_GLOBAL_OBJECTS: usize = 1 << 21;

const FIRST_LOCAL_SLOT: u64 = 1 << 22;

/// Offsets wrap, so one before the start is past every end.
pub enum Target {
    Global {
        object: usize,
        offset: u64,
    },
    Shared {
        object: usize,
        offset: u64,
    },
    /// `position` counts from the bottom of the thread's stack.
    Local {
        object: usize,
        position: u64,
    },
    Nothing,
}

/// Where each object goes. No valid program's result tells one layout from another.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// Turns the order of objects round, in groups.
    flip: u64,
    /// Moves each object within its slot.
    shift: u64,
    /// The position at which a thread's stack begins.
    pub stack_start: usize,
}

impl Layout {
    /// Keeps any alignment up to 1 KiB, and the first objects within the 48 bits of a real address.
    pub const DISPLACED: Self = Self { flip: 63, shift: 0x15_5555_5400, stack_start: 0x78 };

    pub fn is_displaced(self) -> bool {
        self.shift != 0
    }

    pub fn global(self, object: usize) -> u64 {
        ((FIRST_GLOBAL_SLOT + (object as u64 ^ self.flip)) << SLOT_BITS) + GLOBAL_START + self.shift
    }

    /// In the shared state space, not generic.
    pub fn shared(self, object: usize) -> u64 {
        (((object as u64 ^ self.flip) + 1) << SHARED_SLOT_BITS) + self.shared_start()
    }

    fn shared_start(self) -> u64 {
        SHARED_MIDDLE + self.shift % (SHARED_MIDDLE / 2)
    }

    /// Locals keep their order, since code adds to a frame's address to get the next object's.
    pub fn local(self, object: usize, position: usize) -> u64 {
        let slot = FIRST_LOCAL_SLOT + object as u64 + self.flip;
        (slot << SLOT_BITS) + SLOT_MIDDLE + self.shift + position as u64
    }

    pub fn function(self, index: usize) -> u64 {
        FUNCTION_WINDOW + self.shift + (index as u64 ^ self.flip) * 16
    }

    pub fn function_index(self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(FUNCTION_WINDOW + self.shift)?;
        offset.is_multiple_of(16).then_some(((offset / 16) ^ self.flip) as usize)
    }

    #[inline(always)]
    pub fn resolve(self, address: u64) -> Target {
        let (slot, within) = (address >> SLOT_BITS, address & ((1 << SLOT_BITS) - 1));
        if slot >= FIRST_LOCAL_SLOT {
            let object = (slot - FIRST_LOCAL_SLOT).wrapping_sub(self.flip) as usize;
            Target::Local { object, position: within.wrapping_sub(SLOT_MIDDLE + self.shift) }
        } else if slot >= FIRST_GLOBAL_SLOT {
            let object = ((slot - FIRST_GLOBAL_SLOT) ^ self.flip) as usize;
            Target::Global { object, offset: within.wrapping_sub(GLOBAL_START + self.shift) }
        } else if slot == SHARED_WINDOW >> SLOT_BITS {
            let object = ((within >> SHARED_SLOT_BITS).wrapping_sub(1) ^ self.flip) as usize;
            let offset = (within & ((1 << SHARED_SLOT_BITS) - 1)).wrapping_sub(self.shared_start());
            Target::Shared { object, offset }
        } else {
            Target::Nothing
        }
    }
}

/// Whether `derived` can be a pointer into the object that `pointer` points into.
pub fn stays_near(pointer: u64, derived: u64) -> bool {
    let is_shared = |address: u64| address >> SLOT_BITS == SHARED_WINDOW >> SLOT_BITS;
    if pointer >> 32 == 0 || (is_shared(pointer) && is_shared(derived)) {
        pointer >> SHARED_SLOT_BITS == derived >> SHARED_SLOT_BITS
    } else {
        pointer >> SLOT_BITS == derived >> SLOT_BITS || derived == pointer & 0xffff_ffff
    }
}
