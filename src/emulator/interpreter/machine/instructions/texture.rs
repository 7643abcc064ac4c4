//! Reads textures, and reads and writes surfaces. Their texels are checked like any other memory.

use super::sampling;
use crate::emulator::interpreter::check::{Shadow, Value};
use crate::emulator::interpreter::machine::memory::Chunk;
use crate::emulator::interpreter::machine::state::{
    ExecResult, LOW_32_BITS, Registers, ThreadContext, Word, refused,
};
use crate::emulator::interpreter::program::{Access, Outside, Space, TextureWork, Texturing};
use crate::findings::Kind;
use crate::ptx::launch::Texture;
use arrayvec::ArrayVec;

/// A texture, and the address of its first texel.
type BoundTexture = (Texture, u64);

/// Coordinates, or channels.
type Vector<T> = ArrayVec<T, 4>;

/// A filter blends the corners of at most a cube.
type Corners<T> = ArrayVec<(T, f64), 8>;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn texturing(
        &mut self,
        registers: &mut Registers<W>,
        texturing: &Texturing,
    ) -> ExecResult<()> {
        let Texturing { work, handle, layer, coordinates, src, dst } = texturing;
        let bound = self.texture(registers.read(*handle))?;
        let mut number = |operand| {
            self.require_defined(registers.read(operand), LOW_32_BITS, "as a coordinate") as u32
        };
        let layer = layer.map(&mut number);
        let at = Vector::from_iter(coordinates.iter().take(4).copied().map(&mut number));
        let src = Vector::from_iter(src.iter().take(4).map(|&src| registers.read(src)));
        if !matches!(work, TextureWork::Surface { .. }) {
            for &offset in &src {
                self.require_defined(offset, LOW_32_BITS, "as a coordinate");
            }
        }
        let results: Vector<Value> = match *work {
            TextureWork::Size { axis } => {
                Vector::from_iter([Value::defined(bound.0.size[axis].into())])
            }
            TextureWork::Sample { by_index, gives_halves } => {
                let blends = bound.0.is_filtered && !by_index;
                let texels = self.sampled_texels(&bound, layer, &at, &src, by_index, blends)?;
                let channels = (0..4).map(|channel| {
                    if blends { blended(&texels, channel) } else { texels[0].0[channel] }
                });
                if gives_halves { halves(channels, dst.len()) } else { channels.collect() }
            }
            TextureWork::Gather { channel } => {
                let texels = self.sampled_texels(&bound, layer, &at, &src, false, true)?;
                // Anticlockwise from the lower left.
                [2, 3, 1, 0]
                    .into_iter()
                    .filter_map(|corner| Some(texels.get(corner)?.0[channel]))
                    .collect()
            }
            TextureWork::Surface { element, lanes, outside, ref update } => {
                let (access, bits) = (
                    Access { element, ..Access::within(Space::Global, element * lanes) },
                    8 * u32::from(element),
                );
                let chunk = match self.in_surface(&bound, layer, &at, access.size, outside)? {
                    None => Chunk::default(),
                    Some(pointer) if src.is_empty() => self.read_chunk(&access, pointer, None)?,
                    Some(pointer) => {
                        return self.write_chunk(
                            &access,
                            pointer,
                            Chunk::of(src.into_iter(), bits),
                            update.as_deref(),
                            None,
                        );
                    }
                };
                (0..lanes.into()).map(|lane: u32| chunk.field(lane * bits, bits)).collect()
            }
        };
        dst.iter().zip(results).for_each(|(&dst, value)| registers.write(dst, value));
        Ok(())
    }

    fn texture(&mut self, handle: Value) -> ExecResult<BoundTexture> {
        let handle = self.require_defined(handle, u64::MAX, "as a texture");
        let mut words = [[0; 8]; Texture::BYTES / 8];
        if let Some(bounds) = self
            .bounds(Space::Global, handle)
            .filter(|it| it.offset == 0 && it.size == Texture::BYTES as u64)
        {
            words = std::array::from_fn(|at| {
                self.word(bounds.object, 8 * at, 8).value().bits.to_le_bytes()
            });
        }
        match Texture::read(words.as_flattened()) {
            Some(texture) => Ok((texture, u64::from_le_bytes(words[0]))),
            None => refused(
                "a texture or a surface that the launch does not describe; give it under [textures]",
            ),
        }
    }

    /// The texels that a sample takes, each with its weight, the first axis changing fastest.
    fn sampled_texels(
        &mut self,
        bound: &BoundTexture,
        layer: Option<u32>,
        at: &[u32],
        offsets: &[Value],
        by_index: bool,
        blends: bool,
    ) -> ExecResult<Corners<[Value; 4]>> {
        let (texture, on_face) = (&bound.0, sampling::on_a_face(&bound.0, at));
        let (layer, at) = on_face.as_ref().map_or((layer, at), |(face, at)| (Some(*face), at));
        let layer = layer.map_or(0, |layer| layer.min(texture.size[2].saturating_sub(1)));
        let mut corners = Corners::from_iter([(Some([0, 0, layer.into()]), 1.0)]);
        // A line is sampled as the top edge of a plane, so a filter blends in the border above it.
        for (axis, &bits) in at.iter().chain((at.len() == 1).then_some(&0)).enumerate() {
            let (index, weight) = match by_index {
                true => ((bits as i32).into(), 0.0),
                false => sampling::position(
                    texture,
                    axis,
                    f32::from_bits(bits),
                    blends,
                    self.machine.rounds_coarsely,
                ),
            };
            let index = index + offsets.get(axis).map_or(0, |offset| i64::from(offset.bits as i32));
            let moved = |(place, so_far): (Option<[i64; 3]>, f64), step, weight| {
                let place = place.zip(sampling::inside(texture, axis, index + step)).map(
                    |(mut place, index)| {
                        place[axis] = index;
                        place
                    },
                );
                (place, so_far * weight)
            };
            for corner in 0..corners.len() {
                if blends {
                    corners.push(moved(corners[corner], 1, weight));
                }
                corners[corner] = moved(corners[corner], 0, 1.0 - weight);
            }
        }
        let mut texels = Corners::new();
        for &(place, weight) in &corners {
            texels.push((self.texel(bound, place)?, weight));
        }
        Ok(texels)
    }

    fn texel(
        &mut self,
        (texture, first): &BoundTexture,
        place: Option<[i64; 3]>,
    ) -> ExecResult<[Value; 4]> {
        let (bytes, bits) = (texture.texel_bytes(), 8 * u32::from(texture.channel.bytes()));
        let chunk = match place {
            None => Chunk::of(
                (0..4).map(|channel| Value::defined(sampling::border(texture, channel))),
                bits,
            ),
            Some([x, y, z]) => {
                let pointer = address_in(texture, *first, [x * bytes as i64, y, z]);
                self.read_chunk(&Access::within(Space::Global, bytes as u8), pointer, None)?
            }
        };
        let mut channels = [Value::default(); 4];
        for (channel, index) in channels.iter_mut().zip(0..texture.channels.into()) {
            let Value { bits, shadow } = chunk.field(index * bits, bits);
            *channel = Value { bits: sampling::widened(texture, bits), shadow: shadow.spread() };
        }
        Ok(channels)
    }

    /// `None` for an access outside that does nothing.
    fn in_surface(
        &mut self,
        (texture, first): &BoundTexture,
        layer: Option<u32>,
        at: &[u32],
        size: u8,
        outside: Outside,
    ) -> ExecResult<Option<Value>> {
        let mut place = [0, 0, layer.unwrap_or(0).into()];
        place.iter_mut().zip(at).for_each(|(place, &at)| *place = (at as i32).into());
        let [_, height, depth] = texture.size.map(|side| i64::from(side.max(1)));
        let size = i64::from(size);
        let last = [(texture.row_bytes() as i64 / size - 1).max(0) * size, height - 1, depth - 1];
        let nearest = [0, 1, 2].map(|axis| place[axis].clamp(0, last[axis]));
        match outside {
            Outside::Trap if nearest != place => Err(self.trap(
                Kind::OutOfBounds,
                &format!(
                    "uses a surface of {:?} texels at byte, row and layer {place:?}",
                    texture.size
                ),
            )),
            Outside::Zero if nearest != place => Ok(None),
            _ => Ok(Some(address_in(texture, *first, nearest))),
        }
    }
}

/// Of a byte in a row of a layer.
fn address_in(texture: &Texture, first: u64, [byte, row, layer]: [i64; 3]) -> Value {
    let rows = (layer as u64 * u64::from(texture.size[1].max(1))).wrapping_add(row as u64);
    Value::defined(first.wrapping_add(rows.wrapping_mul(texture.pitch)).wrapping_add(byte as u64))
}

fn blended(texels: &[([Value; 4], f64)], channel: usize) -> Value {
    let (mut sum, mut shadow) = (0.0, Shadow::default());
    for (texel, weight) in texels.iter().filter(|(_, weight)| *weight != 0.0) {
        sum += weight * f64::from(f32::from_bits(texel[channel].bits as u32));
        shadow = shadow.union(texel[channel].shadow);
    }
    Value { bits: (sum as f32).to_bits().into(), shadow }
}

/// Four floats as halves, in four registers or in two.
fn halves(channels: impl Iterator<Item = Value>, registers: usize) -> Vector<Value> {
    let narrowed = |it: Value| Value {
        bits: half::f16::from_f32(f32::from_bits(it.bits as u32)).to_bits().into(),
        ..it
    };
    let (all, bits) = (Chunk::of(channels.map(narrowed), 16), if registers == 2 { 32 } else { 16 });
    (0..64 / bits).map(|index| all.field(index * bits, bits)).collect()
}
