//! The launch file's syntax for tensor maps and textures.

use super::Address;
use crate::ptx::launch::{Channel, Edge, Storage, Swizzle, TensorElement, TensorMap, Texture};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TensorMapEntry {
    buffer: String,
    offset: Option<u64>,
    #[serde(rename = "type")]
    element: TensorElement,
    size: Vec<u32>,
    strides: Option<Vec<u64>>,
    #[serde(rename = "box")]
    tile: Vec<u32>,
    steps: Option<Vec<u32>>,
    swizzle: Option<Swizzle>,
    nan_fill: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TextureEntry {
    buffer: String,
    offset: Option<u64>,
    #[serde(rename = "type")]
    channel: Channel,
    channels: Option<u8>,
    size: Vec<u32>,
    storage: Option<Storage>,
    pitch: Option<u64>,
    surface: Option<bool>,
    filtered: Option<bool>,
    normalised_coordinates: Option<bool>,
    normalised_values: Option<bool>,
    /// The address mode per axis. The last entry also applies to the remaining axes.
    edges: Option<Vec<Edge>>,
    border: Option<[f32; 4]>,
}

/// Returns `None` for the default value, so that it is not written.
fn unless_default<T: PartialEq>(value: T, default: T) -> Option<T> {
    (value != default).then_some(value)
}

impl TensorMapEntry {
    pub fn new(Address { buffer, offset }: &Address, map: &TensorMap) -> Self {
        Self {
            buffer: buffer.clone(),
            offset: unless_default(*offset, 0),
            element: map.element,
            size: map.size.clone(),
            strides: unless_default(map.strides.clone(), Vec::new()),
            tile: map.tile.clone(),
            steps: unless_default(map.steps.clone(), vec![1; map.size.len()]),
            swizzle: unless_default(map.swizzle, Swizzle::None),
            nan_fill: unless_default(map.fills_with_nan, false),
        }
    }

    pub fn resolve(self) -> Result<(Address, TensorMap)> {
        let packed = self.size.iter().scan(self.element.bits(), |bits, &side| {
            *bits = bits.saturating_mul(side.into());
            Some(*bits / 8)
        });
        let map = TensorMap {
            element: self.element,
            strides: self
                .strides
                .unwrap_or_else(|| packed.take(self.size.len().saturating_sub(1)).collect()),
            tile: self.tile,
            steps: self.steps.unwrap_or(vec![1; self.size.len()]),
            size: self.size,
            swizzle: self.swizzle.unwrap_or_default(),
            fills_with_nan: self.nan_fill.unwrap_or(false),
        };
        if let Some(why_invalid) = map.why_invalid() {
            bail!("in a `tensor_map`, {why_invalid}");
        }
        let offset = self.offset.unwrap_or(0);
        ensure!(offset.is_multiple_of(16), "in a `tensor_map`, `offset` must be a multiple of 16");
        Ok((Address { buffer: self.buffer, offset }, map))
    }
}

impl TextureEntry {
    pub fn new(Address { buffer, offset }: &Address, texture: &Texture) -> Self {
        let axes = texture.size.iter().rposition(|&side| side != 0).unwrap_or(0) + 1;
        Self {
            buffer: buffer.clone(),
            offset: unless_default(*offset, 0),
            channel: texture.channel,
            channels: unless_default(texture.channels, 1),
            size: texture.size[..axes].to_vec(),
            storage: unless_default(texture.storage, Storage::Array),
            // Only a texture of one row can have a larger pitch, and that does not use it.
            pitch: unless_default(texture.pitch.min(i64::MAX as u64), texture.row_bytes()),
            surface: unless_default(texture.is_surface, false),
            filtered: unless_default(texture.is_filtered, false),
            normalised_coordinates: unless_default(texture.has_normalised_coordinates, false),
            normalised_values: unless_default(texture.has_normalised_values, false),
            edges: unless_default(texture.edges, [Edge::Clamp; 3]).map(Vec::from),
            border: unless_default(texture.border, [0; 4]).map(|border| border.map(f32::from_bits)),
        }
    }

    pub fn resolve(self) -> Result<(Address, Texture)> {
        let edges = self.edges.unwrap_or_default();
        ensure!(
            self.size.len() <= 3 && edges.len() <= 3,
            "`size` and `edges` take up to three entries"
        );
        let mut texture = Texture {
            channel: self.channel,
            channels: self.channels.unwrap_or(1),
            storage: self.storage.unwrap_or_default(),
            is_surface: self.surface.unwrap_or(false),
            is_filtered: self.filtered.unwrap_or(false),
            has_normalised_coordinates: self.normalised_coordinates.unwrap_or(false),
            has_normalised_values: self.normalised_values.unwrap_or(false),
            edges: [0, 1, 2]
                .map(|axis| edges.get(axis).or(edges.last()).copied().unwrap_or(Edge::Clamp)),
            size: [0, 1, 2].map(|axis| self.size.get(axis).copied().unwrap_or(0)),
            pitch: 0,
            border: self.border.unwrap_or_default().map(f32::to_bits),
        };
        texture.pitch = self.pitch.unwrap_or(texture.row_bytes());
        if let Some(why_invalid) = texture.why_invalid() {
            bail!(why_invalid);
        }
        Ok((Address { buffer: self.buffer, offset: self.offset.unwrap_or(0) }, texture))
    }
}
