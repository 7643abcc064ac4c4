//! Textures and surfaces. In a plan, a handle is a pointer to a buffer that describes it, and the
//! GPU executor converts it to a real handle. `kernels/launches/descriptors.h` writes the same
//! bytes.

use serde::{Deserialize, Serialize};

/// A texture's descriptor, without the address of the texels, which is an ordinary pointer in the
/// first eight bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Texture {
    pub channel: Channel,
    pub channels: u8,
    pub storage: Storage,
    pub is_surface: bool,
    pub is_filtered: bool,
    pub has_normalised_coordinates: bool,
    /// Whether integer texels are read as fractions.
    pub has_normalised_values: bool,
    pub edges: [Edge; 3],
    /// The size in texels, with 0 for a missing axis. For a layered texture, the last is the number
    /// of layers.
    pub size: [u32; 3],
    /// Bytes from one row to the next.
    pub pitch: u64,
    /// The border colour, as the bits of four floats.
    pub border: [u32; 4],
}

/// The type of a channel, with the driver's numbering.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    U8 = 1,
    U16 = 2,
    U32 = 3,
    I8 = 8,
    I16 = 9,
    I32 = 10,
    F16 = 16,
    F32 = 32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    /// Ordinary memory, in one dimension or in two.
    Linear,
    #[default]
    Array,
    Layered,
    /// The six square faces of a cube map, as layers.
    Cube,
}

/// The address mode for coordinates past the edge, with the driver's numbering.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edge {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

impl Storage {
    /// The `CUDA_ARRAY3D_*` flags of an array that surfaces can use too. Linear memory is no array.
    pub fn array_flags(self) -> Option<u32> {
        const LAYERED: u32 = 1;
        const SURFACE_LDST: u32 = 2;
        const CUBEMAP: u32 = 4;
        match self {
            Self::Linear => None,
            Self::Array => Some(SURFACE_LDST),
            Self::Layered => Some(SURFACE_LDST | LAYERED),
            Self::Cube => Some(SURFACE_LDST | CUBEMAP),
        }
    }
}

impl Channel {
    pub fn bytes(self) -> u8 {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }
}

impl Texture {
    pub const BYTES: usize = 64;
    const MAGIC: &[u8] = b"texture1";

    pub fn texel_bytes(&self) -> u64 {
        u64::from(self.channel.bytes()) * u64::from(self.channels)
    }

    pub fn row_bytes(&self) -> u64 {
        self.texel_bytes() * u64::from(self.size[0])
    }

    /// The bytes from the first texel to the end of the last.
    pub fn span(&self) -> u64 {
        let rows = u64::from(self.size[1].max(1)) * u64::from(self.size[2].max(1));
        (rows - 1).saturating_mul(self.pitch).saturating_add(self.row_bytes())
    }

    pub fn bytes(&self) -> Vec<u8> {
        let flags = [
            self.is_surface,
            self.is_filtered,
            self.has_normalised_coordinates,
            self.has_normalised_values,
        ];
        [
            &[0; 8][..],
            Self::MAGIC,
            &[self.channel as u8, self.channels, self.storage as u8],
            &flags.map(u8::from),
            &[0],
            &self.edges.map(|edge| edge as u8),
            &[0],
            self.size.map(u32::to_le_bytes).as_flattened(),
            &self.pitch.to_le_bytes(),
            self.border.map(u32::to_le_bytes).as_flattened(),
        ]
        .concat()
    }

    /// Returns `None` unless `bytes` is exactly one valid descriptor.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        use Channel::*;
        if bytes.len() != Self::BYTES || !bytes[8..].starts_with(Self::MAGIC) {
            return None;
        }
        let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at / 4]);
        let edges = [Edge::Wrap, Edge::Clamp, Edge::Mirror, Edge::Border];
        let texture = Self {
            channel: [U8, U16, U32, I8, I16, I32, F16, F32]
                .into_iter()
                .find(|&it| it as u8 == bytes[16])?,
            channels: bytes[17],
            storage: *[Storage::Linear, Storage::Array, Storage::Layered, Storage::Cube]
                .get(usize::from(bytes[18]))?,
            is_surface: bytes[19] != 0,
            is_filtered: bytes[20] != 0,
            has_normalised_coordinates: bytes[21] != 0,
            has_normalised_values: bytes[22] != 0,
            edges: [24, 25, 26].map(|at| edges[usize::from(bytes[at]) % 4]),
            size: [28, 32, 36].map(word),
            pitch: u64::from(word(40)) | u64::from(word(44)) << 32,
            border: [48, 52, 56, 60].map(word),
        };
        texture.why_invalid().is_none().then_some(texture)
    }

    /// Why the driver would reject the texture, in the terms of a launch file.
    pub fn why_invalid(&self) -> Option<&'static str> {
        let ([width, height, depth], is_linear) = (self.size, self.storage == Storage::Linear);
        let has_valid_shape = match self.storage {
            Storage::Linear => depth == 0,
            Storage::Array => depth == 0 || height != 0,
            Storage::Layered => depth != 0,
            Storage::Cube => height == width && depth == 6,
        };
        Some(if ![1, 2, 4].contains(&self.channels) {
            "`channels` is 1, 2 or 4"
        } else if self.storage == Storage::Cube && !has_valid_shape {
            "a cube map's `size` is [width, width, 6]"
        } else if width == 0 || !has_valid_shape {
            "`size` is [width], [width, height], or for an array also [width, height, depth or layers]"
        } else if self.pitch < self.row_bytes() || (!is_linear && self.pitch != self.row_bytes()) {
            "`pitch` is for linear storage, and holds at least a row"
        } else if self.is_surface && is_linear {
            "a surface needs an array"
        } else if self.has_normalised_values
            && (self.channel.is_float() || self.channel.bytes() == 4)
        {
            "`normalised_values` is for integers of 8 or 16 bits"
        } else if self.is_filtered && !self.channel.is_float() && !self.has_normalised_values {
            "`filtered` needs floats, or `normalised_values`"
        } else {
            return None;
        })
    }
}
