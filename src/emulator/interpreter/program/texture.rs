//! The instructions on textures and surfaces.

use super::{Operand, Pure, Reg};
use std::sync::Arc;

pub struct Texturing {
    pub work: TextureWork,
    pub handle: Operand,
    pub layer: Option<Operand>,
    pub coordinates: Vec<Operand>,
    /// Offsets in texels, or what a surface is to take.
    pub src: Vec<Operand>,
    pub dst: Vec<Reg>,
}

pub enum TextureWork {
    /// With `by_index` the coordinates are integers.
    Sample {
        by_index: bool,
        gives_halves: bool,
    },
    /// One channel of the four texels that a filter would blend.
    Gather {
        channel: usize,
    },
    Size {
        axis: usize,
    },
    /// `lanes` values of `element` bytes, whose first coordinate is in bytes.
    Surface {
        element: u8,
        lanes: u8,
        outside: Outside,
        update: Option<Arc<Pure>>,
    },
}

/// What becomes of an access outside a surface.
#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Trap,
    Clamp,
    Zero,
}
