//! The size order on cases. A candidate is accepted only if it is smaller in this order.

use super::{Arg, Buffer, Case, Fill, Launch};
use crate::ptx::launch::{Edge, Swizzle};
use crate::shrink::source::{Class, Token};

/// Sizes are compared lexicographically, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size {
    tokens: usize,
    /// The number of identifiers. Keywords and literals are easier to read than those.
    names: usize,
    /// The complexity of the flags, launches and buffers.
    setup: u64,
    /// The complexity of the tokens' text, such as the magnitude of numbers.
    text: u64,
}

/// The number of bits in `value`. Halving a positive value always lowers it.
fn magnitude(value: u64) -> u64 {
    u64::from(u64::BITS - value.leading_zeros())
}

fn text_weight(token: &Token) -> u64 {
    match token.class {
        Class::Name | Class::Keyword => {
            u64::from(!matches!(&token.text[..], "int" | "void" | "struct"))
        }
        Class::Number => token.text.parse().map_or(40, magnitude) + token.text.len() as u64,
        _ => token.text.len() as u64,
    }
}

fn argument_weight(arg: &Arg) -> u64 {
    match arg {
        Arg::Pointer(address) => 1 + magnitude(address.offset),
        Arg::Value(scalar, bits) if scalar.is_float() => match scalar.decode(*bits).real() {
            0.0 => 1,
            1.0 => 2,
            _ => 3,
        },
        Arg::Value(_, bits) => 1 + magnitude(*bits),
        Arg::TensorMap(tensor, map) => {
            let extras = [map.swizzle != Swizzle::None, map.fills_with_nan].map(u64::from);
            let sides = map.size.iter().map(|&side| magnitude(side.into()));
            100 + magnitude(tensor.offset) + sides.chain(extras).sum::<u64>()
        }
        Arg::Struct(members) => 1 + members.iter().map(argument_weight).sum::<u64>(),
    }
}

fn launch_weight(launch: &Launch) -> u64 {
    let extents = launch.grid.iter().chain(&launch.block).chain([&launch.shared_bytes]);
    let extents = extents.chain(launch.grouping.cluster.iter().flatten());
    100 + u64::from(launch.grouping.is_cooperative)
        + extents.map(|&extent| 8 * magnitude(extent.into())).sum::<u64>()
        + launch.args.iter().map(argument_weight).sum::<u64>()
}

fn buffer_weight(buffer: &Buffer) -> u64 {
    let fill = match &buffer.fill {
        Fill::Initialiser => 0,
        Fill::Zeros => 1,
        Fill::Cycle(values) if values[..] == [buffer.element.wrapped(1)] => 2,
        Fill::Iota { repeat: 1 } => 3,
        Fill::Iota { .. } => 4,
        Fill::Cycle(values) => 4 + magnitude(values.len() as u64),
        Fill::Random { .. } => 40,
        Fill::Data(_) => 80,
        Fill::Texture(texture) => {
            let has_edges = texture.edges != [Edge::Clamp; 3] || texture.border != [0; 4];
            let extras =
                [texture.is_filtered, texture.has_normalised_coordinates, has_edges].map(u64::from);
            texture.size.iter().map(|&side| magnitude(side.into())).chain(extras).sum()
        }
    };
    let extras = (buffer.links.len() + usize::from(!buffer.unwritten.is_empty())) as u64;
    10 + 100 * u64::from(buffer.element.is_float()) + fill + extras + magnitude(buffer.len as u64)
}

impl Size {
    pub fn of(case: &Case) -> Size {
        let (tokens, setup) = (&case.source.tokens, &case.setup);
        Size {
            tokens: case.source.count(),
            names: tokens.iter().filter(|token| token.class == Class::Name).count(),
            setup: case.flags.len() as u64
                + setup.launches.iter().map(launch_weight).sum::<u64>()
                + setup.buffers.values().map(buffer_weight).sum::<u64>(),
            text: tokens.iter().map(text_weight).sum(),
        }
    }
}
