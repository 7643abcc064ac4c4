//! Computes which bytes a copy through a tensor map moves, and where to.

use crate::emulator::interpreter::check::Value;
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::memory::Chunk;
use crate::findings::Kind;
use crate::ptx::launch::{Swizzle, TensorElement, TensorMap};

/// What the hardware fills with, in each sixteen bits.
const NAN_FILL: u64 = 0x7ff7_7ff7_7ff7_7ff7;

/// Sixteen bytes of shared memory, and their counterpart.
pub struct CopySegment {
    pub shared: u64,
    pub other: u64,
    /// How many bytes of the counterpart lie inside the tensor.
    pub inside: u8,
}

/// In global memory, which is what a barrier counts.
pub fn bytes_per_segment(map: &TensorMap) -> u64 {
    16 * map.element.bits() / map.element.bits_in_shared()
}

/// The error is a finding's kind, and what follows the thread's name.
pub fn segments(
    map: &TensorMap,
    address: u64,
    shared: u64,
    corner: &[i64],
    picks_rows: bool,
) -> Result<Vec<CopySegment>, (Kind, &'static str)> {
    let (bits, each) = (map.element.bits() as i64, bytes_per_segment(map) as i64);
    let row_bytes = u64::from(map.tile[0]) * map.element.bits_in_shared() / 8;
    let pitch = if map.swizzle == Swizzle::None { row_bytes } else { map.swizzle.span() };
    let counts = Vec::from_iter(
        map.tile.iter().zip(&map.steps).skip(1).map(|(tile, step)| u64::from(tile.div_ceil(*step))),
    );
    let rows = if picks_rows { 4 } else { counts.iter().product() };
    if (corner.len(), map.size.len())
        != if picks_rows { (5, 2) } else { (corner.len(), corner.len()) }
    {
        return Err((
            Kind::OutOfBounds,
            "gives a tensor map another number of coordinates than it has dimensions",
        ));
    } else if rows * pitch > limits::SHARED_BYTES {
        return Err((Kind::OutOfBounds, "copies a box that is larger than shared memory"));
    } else if !shared.is_multiple_of(128) {
        return Err((
            Kind::Misaligned,
            "copies a tensor's box at a shared address that is not aligned to 128 bytes",
        ));
    } else if corner[0] * bits % 128 != 0 {
        return Err((
            Kind::Misaligned,
            "begins a tensor's box at a column that is no multiple of 16 bytes",
        ));
    }
    let (first, end) = (corner[0] * bits / 8, i64::from(map.size[0]) * bits / 8);
    let mut segments = Vec::new();
    for row in 0..rows {
        let (mut rest, mut start) = (row, Some(address));
        for (axis, count) in (1..).zip(&counts) {
            let at = match picks_rows {
                true => corner[1 + row as usize],
                false => corner[axis] + (rest % count) as i64 * i64::from(map.steps[axis]),
            };
            let is_inside = (0..i64::from(map.size[axis])).contains(&at);
            start = start
                .filter(|_| is_inside)
                .map(|start| start.wrapping_add((at as u64).wrapping_mul(map.strides[axis - 1])));
            rest /= count;
        }
        segments.extend((0..row_bytes / 16).map(|index| {
            let column = first + index as i64 * each;
            let inside = if start.is_some() && column >= 0 {
                (end - column).clamp(0, each) as u8
            } else {
                0
            };
            let far = start.unwrap_or(0).wrapping_add(column as u64);
            CopySegment {
                shared: map.swizzle.moved(shared + row * pitch + 16 * index, 0),
                other: far,
                inside,
            }
        }));
    }
    Ok(segments)
}

/// `chunk` has `inside` bytes of the tensor, and then zeros.
pub fn as_loaded(map: &TensorMap, mut chunk: Chunk, inside: u8) -> Chunk {
    if matches!(map.element, TensorElement::Tf32 | TensorElement::Tf32Ftz) {
        let rounded = (0..4).map(|index| chunk.field(32 * index, 32)).map(|value| {
            let is_finite = f32::from_bits(value.bits as u32).is_finite();
            let nearest = (value.bits + 0xfff + (value.bits >> 13 & 1)) & !0x1fff;
            Value { bits: if is_finite { nearest } else { value.bits }, ..value }
        });
        chunk = Chunk::of(rounded, 32);
    }
    for byte in (u32::from(inside)..16).filter(|_| map.fills_with_nan) {
        chunk.add_field(8 * byte, Value::defined(NAN_FILL).field(byte % 8 * 8, 8));
    }
    chunk
}

/// The type in which `operation` combines elements.
pub fn ptx_type(element: TensorElement, operation: &str) -> &'static str {
    match element {
        _ if matches!(operation, "and" | "or" | "xor") && element.bits() == 64 => "b64",
        _ if matches!(operation, "and" | "or" | "xor") && element.bits() == 32 => "b32",
        TensorElement::U32 => "u32",
        TensorElement::I32 => "s32",
        TensorElement::U64 => "u64",
        TensorElement::I64 => "s64",
        TensorElement::F16 => "f16",
        TensorElement::Bf16 => "bf16",
        TensorElement::F64 => "f64",
        _ if element.bits() == 32 => "f32",
        _ => "b8",
    }
}
