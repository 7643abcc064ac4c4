//! Where objects lie in the generic address space.
//!
//! The high bits of an address are the number of its object, which starts in the middle of a slot
//! far larger than itself. An out-of-bounds address therefore still identifies the object that it
//! was derived from.

pub const SLOT_BITS: u32 = 40;
const SLOT_MIDDLE: u64 = 1 << (SLOT_BITS - 1);

/// Added to a 32-bit shared address to make it generic.
pub const SHARED_WINDOW: u64 = 1 << SLOT_BITS;
const SHARED_SLOT_BITS: u32 = 22;
const SHARED_MIDDLE: u64 = 1 << (SHARED_SLOT_BITS - 1);
pub const MAX_SHARED_OBJECTS: usize = (1 << (31 - SHARED_SLOT_BITS)) - 1;

/// An address in another block of the cluster has this bit, then the block's rank, then the object.
const REMOTE: u64 = 1 << 31;
const RANK_SHIFT: u32 = 27;
const REMOTE_SLOT_BITS: u32 = 20;
const REMOTE_SLOTS: u64 = 1 << (RANK_SHIFT - REMOTE_SLOT_BITS);
pub const MAX_OBJECTS_IN_A_CLUSTER: usize = 64;
/// The address range of a `wgmma` matrix descriptor. Shared objects must not overlap modulo this.
pub const DESCRIBED_BYTES: u64 = 1 << 18;

const FUNCTION_WINDOW: u64 = 2 << SLOT_BITS;

const FIRST_GLOBAL_SLOT: u64 = 16;
/// An unusual number, so that data in a result is not mistaken for a pointer.
const GLOBAL_START: u64 = SLOT_MIDDLE + 0xDA3C_0000;
pub const MAX_GLOBAL_OBJECTS: usize = 1 << 21;

/// A 32-bit address of a constant or a parameter has the object's number above this many bits.
const SHORT_SLOT_BITS: u32 = 20;
const SHORT_MIDDLE: u64 = 1 << (SHORT_SLOT_BITS - 1);

const FIRST_LOCAL_SLOT: u64 = 1 << 22;

/// The object and offset that an address refers to. Offsets wrap, so an address before the start is
/// out of bounds too.
pub enum Target {
    Global {
        object: usize,
        offset: u64,
    },
    /// `offset` includes the object's `start_offset`.
    Shared {
        object: usize,
        offset: u64,
    },
    Remote {
        rank: usize,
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

/// Assigns an address to each object. No valid program's result depends on the layout.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// XORed with an object's number, which reverses the order of objects within groups.
    flip: u64,
    /// Moves each object within its slot.
    shift: u64,
    /// The position at which a thread's stack begins.
    pub stack_start: usize,
}

impl Layout {
    /// The layout of a relocated run. It keeps any alignment up to 1 KiB, and keeps the first
    /// objects within the 48 bits of a real address.
    pub const DISPLACED: Self = Self { flip: 63, shift: 0x15_5555_5400, stack_start: 0x78 };

    pub fn is_relocated(self) -> bool {
        self.shift != 0
    }

    pub fn global(self, object: usize) -> u64 {
        ((FIRST_GLOBAL_SLOT + (object as u64 ^ self.flip)) << SLOT_BITS) + GLOBAL_START + self.shift
    }

    /// The 32-bit equivalent of a generic address in a constant or a parameter, if there is one.
    pub fn short_constant(self, address: u64) -> Option<u64> {
        let Target::Global { object, offset } = self.resolve(address) else { return None };
        let start = ((object as u64) << SHORT_SLOT_BITS) + SHORT_MIDDLE;
        Some(start.wrapping_add(offset)).filter(|short| short >> 32 == 0)
    }

    pub fn of_short_constant(self, short: u32) -> u64 {
        let within = u64::from(short) % (1 << SHORT_SLOT_BITS);
        self.global((short >> SHORT_SLOT_BITS) as usize) + within - SHORT_MIDDLE
    }

    /// An object's address in the shared state space, which is not a generic address.
    pub fn shared(self, object: usize) -> u64 {
        (((object as u64 ^ self.flip) + 1) << SHARED_SLOT_BITS) + self.shared_start()
    }

    fn shared_start(self) -> u64 {
        SHARED_MIDDLE + self.shift % (SHARED_MIDDLE / 2)
    }

    fn remote_start(self) -> u64 {
        DESCRIBED_BYTES + self.shared_start() % DESCRIBED_BYTES
    }

    /// `mapa`: maps a shared address into the block of this rank in the cluster, or with `None`
    /// into the thread's own block.
    pub fn in_block(self, address: u64, rank: Option<u64>) -> u64 {
        let (Target::Shared { object, offset } | Target::Remote { object, offset, .. }) =
            self.resolve(SHARED_WINDOW + address)
        else {
            return address;
        };
        let Some(rank) = rank else {
            return self.shared(object % (MAX_SHARED_OBJECTS + 1)).wrapping_add(offset) % REMOTE;
        };
        let slot = (object as u64 ^ self.flip).min(REMOTE_SLOTS - 1);
        let within = offset.wrapping_add(self.remote_start()) % (1 << REMOTE_SLOT_BITS);
        REMOTE | (rank << RANK_SHIFT) | (slot << REMOTE_SLOT_BITS) | within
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

    /// A branch-free pre-filter: false for nearly all data, and true for any address in a variable.
    #[inline(always)]
    pub fn may_be_address(self, bits: u64) -> bool {
        let (high, middle) = (bits >> 32, (SLOT_MIDDLE + self.shift) >> 32);
        (high == SHARED_WINDOW >> 32) | (high.wrapping_sub(middle) & 0xfe == 0)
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
        } else if is_remote(address) {
            let object = (((within >> REMOTE_SLOT_BITS) % REMOTE_SLOTS) ^ self.flip) as usize;
            let offset = (within % (1 << REMOTE_SLOT_BITS)).wrapping_sub(self.remote_start());
            Target::Remote { rank: ((within - REMOTE) >> RANK_SHIFT) as usize, object, offset }
        } else if slot == SHARED_WINDOW >> SLOT_BITS {
            let object = ((within >> SHARED_SLOT_BITS).wrapping_sub(1) ^ self.flip) as usize;
            let offset = (within & ((1 << SHARED_SLOT_BITS) - 1)).wrapping_sub(self.shared_start());
            Target::Shared { object, offset }
        } else {
            Target::Nothing
        }
    }
}

/// Whether this generic address is in another block's shared memory.
#[inline(always)]
pub fn is_remote(address: u64) -> bool {
    address / REMOTE == (SHARED_WINDOW + REMOTE) / REMOTE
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
