//! Tensor maps. The driver's encoding is opaque, so a plan uses our own encoding, which the GPU
//! executor converts. `kernels/launches/descriptors.h` writes the same bytes.

use serde::{Deserialize, Serialize};

/// A tensor map, without the tensor's address, which is an ordinary pointer in the first eight
/// bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TensorMap {
    pub element: TensorElement,
    /// The tensor's dimensions in elements, innermost first.
    pub size: Vec<u32>,
    /// The stride in bytes of each dimension but the innermost.
    pub strides: Vec<u64>,
    /// The dimensions of the box that one copy covers, and the element strides within it.
    pub tile: Vec<u32>,
    pub steps: Vec<u32>,
    pub swizzle: Swizzle,
    /// Whether out-of-bounds elements read as NaN instead of zero.
    pub fills_with_nan: bool,
}

/// The variants have the driver's numbering.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TensorElement {
    U8,
    U16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
    Bf16,
    F32Ftz,
    Tf32,
    Tf32Ftz,
    U4,
    /// In shared memory, each group of sixteen elements is padded to sixteen bytes.
    U4Padded,
    U6Padded,
}

/// The variants have the driver's numbering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Swizzle {
    #[default]
    #[serde(rename = "none")]
    None,
    #[serde(rename = "32B")]
    By32,
    #[serde(rename = "64B")]
    By64,
    #[serde(rename = "128B")]
    By128,
}

impl TensorElement {
    #[rustfmt::skip]
    const ALL: [Self; 16] = [
        Self::U8, Self::U16, Self::U32, Self::I32, Self::U64, Self::I64, Self::F16, Self::F32, Self::F64,
        Self::Bf16, Self::F32Ftz, Self::Tf32, Self::Tf32Ftz, Self::U4, Self::U4Padded, Self::U6Padded,
    ];

    /// An element's width in global memory.
    pub fn bits(self) -> u64 {
        match self {
            Self::U4 | Self::U4Padded => 4,
            Self::U6Padded => 6,
            Self::U8 => 8,
            Self::U16 | Self::F16 | Self::Bf16 => 16,
            Self::U64 | Self::I64 | Self::F64 => 64,
            _ => 32,
        }
    }

    pub fn bits_in_shared(self) -> u64 {
        if matches!(self, Self::U4Padded | Self::U6Padded) { 8 } else { self.bits() }
    }
}

impl Swizzle {
    /// The size of the region within which 16-byte chunks are permuted.
    pub fn span(self) -> u64 {
        16 << self as u32
    }

    /// The swizzled equivalent of a shared address. The pattern begins `base_offset` lines of 128
    /// bytes after a multiple of its length.
    pub fn moved(self, address: u64, base_offset: u64) -> u64 {
        address ^ (((address >> 7).wrapping_sub(base_offset) << 4) % self.span())
    }
}

impl TensorMap {
    pub const BYTES: usize = 128;
    pub const ALIGNMENT: usize = 64;
    // Where each field begins. Libraries clear bits in the second word, so that stays zero.
    const MAGIC_AT: usize = 16;
    pub const ELEMENT: usize = 24;
    /// This byte holds the rank minus one.
    pub const RANK: usize = 25;
    pub const SWIZZLE: usize = 26;
    pub const FILL: usize = 27;
    pub const SIZE: usize = 32;
    pub const TILE: usize = 52;
    pub const STEPS: usize = 72;
    pub const STRIDES: usize = 96;
    const MAGIC: &[u8] = b"tensmap1";

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; Self::BYTES];
        let mut put = |at: usize, part: &[u8]| bytes[at..at + part.len()].copy_from_slice(part);
        put(Self::MAGIC_AT, Self::MAGIC);
        let rank = self.size.len() as u8 - 1;
        put(
            Self::ELEMENT,
            &[self.element as u8, rank, self.swizzle as u8, self.fills_with_nan.into()],
        );
        for (at, list) in
            [(Self::SIZE, &self.size), (Self::TILE, &self.tile), (Self::STEPS, &self.steps)]
        {
            put(at, &Vec::from_iter(list.iter().flat_map(|each| each.to_le_bytes())));
        }
        put(
            Self::STRIDES,
            &Vec::from_iter(self.strides.iter().flat_map(|each| each.to_le_bytes())),
        );
        bytes
    }

    /// Decodes a map. The magic bytes are not required, since a map that a kernel built lacks them.
    pub fn read(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let rank = Some(usize::from(bytes[Self::RANK]) + 1).filter(|&rank| rank <= 5)?;
        let list = |at: usize| {
            bytes[at..].as_chunks().0[..rank].iter().map(|it| u32::from_le_bytes(*it)).collect()
        };
        let strides = bytes[Self::STRIDES..].as_chunks().0[..rank - 1].iter();
        let swizzles = [Swizzle::None, Swizzle::By32, Swizzle::By64, Swizzle::By128];
        let map = Self {
            element: *TensorElement::ALL.get(usize::from(bytes[Self::ELEMENT]))?,
            size: list(Self::SIZE),
            strides: strides.map(|it| u64::from_le_bytes(*it)).collect(),
            tile: list(Self::TILE),
            steps: list(Self::STEPS),
            swizzle: *swizzles.get(usize::from(bytes[Self::SWIZZLE]))?,
            fills_with_nan: bytes[Self::FILL] != 0,
        };
        map.why_invalid().is_none().then_some(map)
    }

    /// The maps in `bytes` that have the magic bytes, each with its offset.
    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = (usize, Self)> {
        let offsets = memchr::memmem::find_iter(bytes, Self::MAGIC)
            .filter_map(|at| at.checked_sub(Self::MAGIC_AT));
        offsets
            .filter(|at| at.is_multiple_of(Self::ALIGNMENT))
            .filter_map(|at| Some((at, Self::read(bytes[at..].first_chunk()?)?)))
    }

    /// Why the driver would reject the map, in the terms of a launch file.
    pub fn why_invalid(&self) -> Option<&'static str> {
        let rank = self.size.len();
        let row = || u64::from(self.tile[0]) * self.element.bits_in_shared();
        let within = |list: &[u32], max| list.iter().all(|each| (1..=max).contains(each));
        Some(if !(1..=5).contains(&rank) || self.size.contains(&0) {
            "`size` takes one to five positive numbers"
        } else if self.strides.len() + 1 != rank
            || self.strides.iter().any(|&it| it % 16 != 0 || it >> 40 != 0)
        {
            "`strides` takes a multiple of 16 bytes for each dimension but the first"
        } else if self.tile.len() != rank || !within(&self.tile, 256) {
            "`box` takes a number from 1 to 256 for each dimension"
        } else if self.steps.len() != rank || !within(&self.steps, 8) {
            "`steps` takes a number from 1 to 8 for each dimension"
        } else if row() % 128 != 0
            || (self.swizzle != Swizzle::None && row() / 8 > self.swizzle.span())
        {
            "a row of `box` must be a multiple of 16 bytes, and no longer than `swizzle`"
        } else {
            return None;
        })
    }

    /// Whether the driver encodes this map for a tensor at `address`. It has more rules than
    /// `why_invalid`, which launch files of earlier releases need not meet.
    pub fn is_accepted_by_driver(&self, address: u64) -> bool {
        use TensorElement::*;
        let is_float = matches!(self.element, F16 | F32 | F64 | Bf16 | F32Ftz | Tf32 | Tf32Ftz);
        let is_packed_well = match self.element {
            U4 => self.size[0].is_multiple_of(2),
            U4Padded | U6Padded => {
                let is_aligned = self.strides.iter().chain([&address]).all(|it| it % 32 == 0);
                let has_its_swizzle = matches!(self.swizzle, Swizzle::None | Swizzle::By128);
                is_aligned
                    && has_its_swizzle
                    && self.size[0].is_multiple_of(128)
                    && self.tile[0] == 128
            }
            _ => true,
        };
        address.is_multiple_of(16) && is_packed_well && (is_float || !self.fills_with_nan)
    }

    /// Whether only architectures from sm_100 on have its type of element.
    pub fn needs_sm_100(&self) -> bool {
        self.element.bits() < 8
    }
}
