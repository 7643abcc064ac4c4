//! The instructions on textures and surfaces.

use super::{Operand, Pure, Reg};
use std::sync::Arc;

pub struct Texturing {
    pub work: TextureWork,
    pub handle: Operand,
    pub layer: Option<Operand>,
    pub coordinates: Vec<Operand>,
    /// A texture's offsets in texels, or the values to store in a surface.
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
    /// An access to `lanes` values of `element` bytes each. The first coordinate is in bytes.
    Surface {
        element: u8,
        lanes: u8,
        outside: Outside,
        update: Option<Arc<Pure>>,
    },
}

/// How an access outside a surface is handled.
#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Trap,
    Clamp,
    Zero,
}
