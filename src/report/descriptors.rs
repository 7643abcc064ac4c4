//! Generates the C++ that creates a reproducer's tensor maps and textures. Both `repro.cu` and
//! `repro.cpp` look up the driver's functions at run time, and so need no extra header or library.

use super::c_syntax::literal;
use crate::ptx::launch::{TensorMap, Texture};
use crate::shrink::case::{Address, Scalar, Setup};

/// In this file, `@` is replaced by a statement that sets `call` to the driver function `name`.
const ENTRY_POINT: &str = include_str!("../../kernels/repro/entry_point.cu");
const TENSOR_MAP: &str = include_str!("../../kernels/repro/tensor_map.cu");
const TEXTURE: &str = include_str!("../../kernels/repro/texture.cu");
/// Keeps the helpers' names apart from the source's.
pub const NAMESPACE: &str = "by_driver";

// The values of the driver's CU_TRSF_* flags.
const READS_INTEGERS: u32 = 1;
const NORMALISED_COORDINATES: u32 = 2;

/// The helper functions that `setup` needs, if any. `lookup` is the statement that replaces `@`.
pub fn helpers(setup: &Setup, lookup: &str) -> String {
    let has_maps = setup.has_tensor_map_arguments()
        || setup.buffers.values().any(|it| !it.tensor_maps().is_empty());
    let needed = [(has_maps, TENSOR_MAP), (setup.has_textures(), TEXTURE)];
    match String::from_iter(
        needed.into_iter().filter_map(|(is_needed, text)| is_needed.then_some(text)),
    ) {
        text if text.is_empty() => text,
        text => {
            format!("namespace {NAMESPACE} {{\n{}{text}}}\n\n", ENTRY_POINT.replace('@', lookup))
        }
    }
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!("{{{}}}", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}

pub fn tensor_map(map: &TensorMap, tensor: &str) -> String {
    let tiling = list([
        map.size.len().to_string(),
        list(&map.size),
        list(&map.strides),
        list(&map.tile),
        list(&map.steps),
    ]);
    let (element, swizzle, fill) =
        (map.element as u8, map.swizzle as u8, u8::from(map.fills_with_nan));
    format!("{NAMESPACE}::tiled((void*)({tensor}), {element}, {tiling}, {swizzle}, {fill})")
}

/// Generates the definitions of textures and surfaces. Those with the same texels share one array.
#[derive(Default)]
pub struct Textures {
    /// For each array defined so far, the address of its texels and the name of its variable.
    arrays: Vec<(Address, String)>,
    /// The statements that copy the contents of surfaces back to their buffers, after the launches.
    pub copy_back: Vec<String>,
}

impl Textures {
    /// Returns the statements that define the variable `name`, of the type `pointer`, as the handle
    /// of `texture`. `address` is the C++ expression for `texels`.
    pub fn define(
        &mut self,
        (pointer, name): (&str, &str),
        (texture, texels): (&Texture, &Address),
        address: &str,
    ) -> String {
        let flags = texture.storage.array_flags().unwrap_or(0);
        let (mut text, mut shape) = (String::new(), format!("{name}_shape"));
        if let Some((_, known)) =
            self.arrays.iter().find(|(known, _)| known == texels && flags != 0)
        {
            shape.clone_from(known);
        } else {
            let ([width, height, depth], Texture { pitch, channels, .. }) = (texture.size, texture);
            let format = texture.channel as u8;
            text = format!(
                "{NAMESPACE}::Texels {shape} = {{(void*)({address}), {width}, {height}, {depth}, {pitch}, {format}, {channels}, {flags}}};"
            );
            self.arrays.push((texels.clone(), shape.clone()));
        }
        if texture.is_surface {
            self.copy_back.push(format!("{NAMESPACE}::copy_texels({shape}, false);"));
            return format!(
                "{text} auto {name} = ({pointer}){NAMESPACE}::handle_of({shape}, nullptr);"
            );
        }
        let reads_integers = !texture.has_normalised_values && !texture.channel.is_float();
        let flags = u32::from(reads_integers) * READS_INTEGERS
            + u32::from(texture.has_normalised_coordinates) * NORMALISED_COORDINATES;
        let (edges, border) = (
            list(texture.edges.map(|edge| edge as u8)),
            list(texture.border.map(|bits| literal(Scalar::F32, bits.into()))),
        );
        let sampling = list([
            edges,
            u8::from(texture.is_filtered).to_string(),
            flags.to_string(),
            "{}".into(),
            border,
        ]);
        format!(
            "{text} {NAMESPACE}::Sampling {name}_sampling = {sampling}; auto {name} = ({pointer}){NAMESPACE}::handle_of({shape}, &{name}_sampling);"
        )
    }
}
