//! The arithmetic of a texture unit: which texels a coordinate selects, and how their channels are converted.

use crate::ptx::launch::{Channel, Edge, Storage, Texture};
use half::f16;

/// A filter's weights are in 256ths.
const WEIGHTS: f64 = 256.0;

/// A normalised coordinate is cut to a multiple of one in so many.
const FRACTIONS: f64 = (1 << 21) as f64;

fn is_normalised(texture: &Texture) -> bool {
    texture.has_normalised_coordinates || texture.storage == Storage::Cube
}

/// The face of a cube map that a direction meets, and the normalised coordinates on that face.
pub fn on_a_face(texture: &Texture, direction: &[u32]) -> Option<(u32, [u32; 2])> {
    let direction: [u32; 3] =
        direction.try_into().ok().filter(|_| texture.storage == Storage::Cube)?;
    let [x, y, z] = direction.map(f32::from_bits);
    let (axis, major, s, t) = if z.abs() >= x.abs().max(y.abs()) {
        (2, z, x * z.signum(), -y)
    } else if y.abs() >= x.abs() {
        (1, y, x, z * y.signum())
    } else {
        (0, x, -z * x.signum(), -y)
    };
    let face = 2 * axis + u32::from(major.is_sign_negative());
    Some((face, [s, t].map(|at| ((at / major.abs() + 1.0) / 2.0).to_bits())))
}

/// The texel at a coordinate. With `blends`, the first of two, and the weight of the second.
pub fn position(
    texture: &Texture,
    axis: usize,
    coordinate: f32,
    blends: bool,
    rounds_coarsely: bool,
) -> (i64, f64) {
    let mut at = if coordinate.is_nan() { 0.0 } else { f64::from(coordinate).clamp(-1e9, 1e9) };
    if is_normalised(texture) {
        at = (at * FRACTIONS).floor() / FRACTIONS * f64::from(texture.size[axis].clamp(1, 1 << 24));
    }
    if !blends {
        return (at.floor() as i64, 0.0);
    }
    let fixed = ((at - 0.5) * WEIGHTS + if rounds_coarsely { -1.0 } else { 0.5 }).floor() / WEIGHTS;
    (fixed.floor() as i64, fixed - fixed.floor())
}

/// `None` on the border.
pub fn inside(texture: &Texture, axis: usize, index: i64) -> Option<i64> {
    let size = i64::from(texture.size[axis].max(1));
    let is_a_buffer = texture.storage == Storage::Linear && texture.size[1] == 0;
    match (texture.edges[axis], is_normalised(texture)) {
        (edge, _) if is_a_buffer || edge == Edge::Border => {
            (0..size).contains(&index).then_some(index)
        }
        (Edge::Wrap, true) => Some(index.rem_euclid(size)),
        (Edge::Mirror, true) => {
            Some(index.rem_euclid(2 * size)).map(|at| at.min(2 * size - 1 - at))
        }
        _ => Some(index.clamp(0, size - 1)),
    }
}

fn max_value(channel: Channel) -> f32 {
    ((1u64 << (8 * channel.bytes() - u8::from(channel.is_signed()))) - 1) as f32
}

/// A channel of the border, as a texel would hold it.
pub fn border(texture: &Texture, channel: usize) -> u64 {
    let (bits, of) = (texture.border[channel], texture.channel);
    match of {
        _ if texture.storage == Storage::Linear && texture.size[1] == 0 => 0,
        Channel::F16 => f16::from_f32(f32::from_bits(bits)).to_bits().into(),
        _ if texture.has_normalised_values => {
            let fraction = f32::from_bits(bits).clamp(if of.is_signed() { -1.0 } else { 0.0 }, 1.0);
            (fraction * max_value(of) - 0.5).ceil() as i64 as u64
        }
        _ => bits.into(),
    }
}

/// The 32 bits that a channel reads as.
pub fn widened(texture: &Texture, bits: u64) -> u64 {
    let (of, spare) = (texture.channel, 64 - 8 * texture.channel.bytes());
    let number = if of.is_signed() {
        (bits << spare) as i64 >> spare
    } else {
        (bits << spare >> spare) as i64
    };
    u64::from(match of {
        Channel::F16 => f16::from_bits(bits as u16).to_f32().to_bits(),
        _ if texture.has_normalised_values => (number as f32 / max_value(of)).max(-1.0).to_bits(),
        _ => number as u32,
    })
}
