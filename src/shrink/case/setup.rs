//! `Setup`: the buffers and launches of a case. It is the parsed form of a launch file.

use super::Scalar;
use crate::ptx::launch::{DeviceLimits, Grouping, Image, Order, Pointer, TensorMap, Texture};
use indexmap::IndexMap;
use serde::Serialize;
use std::ops::Range;
use std::sync::Arc;

/// Stored batches hold a hash of this struct's serialisation. To keep it valid, serialise a new
/// field only when it is set, and add new enum variants last.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Setup {
    pub buffers: IndexMap<String, Buffer>,
    pub launches: Vec<Launch>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: DeviceLimits,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Buffer {
    pub element: Scalar,
    pub len: usize,
    pub fill: Fill,
    /// Pointers that overwrite the fill, each with its byte offset in this buffer.
    pub links: Vec<(usize, Address)>,
    /// Byte ranges that nothing has written.
    pub unwritten: Vec<Range<usize>>,
    /// Whether this is a `__device__` or `__constant__` variable. If so, its key in
    /// `Setup::buffers` is its C++ name.
    pub is_variable: bool,
}

/// A buffer's initial contents.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Fill {
    Zeros,
    Cycle(Vec<u64>),
    Iota {
        repeat: usize,
    },
    Random {
        low: u64,
        high: u64,
        seed: u64,
    },
    Data(Data),
    /// A variable keeps the value that the source gives it.
    Initialiser,
    /// The buffer represents a texture handle, and its only link points to the texels.
    Texture(Texture),
}

/// Bytes that are hashed once, however many candidates carry them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Data {
    hash: blake3::Hash,
    #[serde(skip)]
    bytes: Arc<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Address {
    pub buffer: String,
    /// The offset into the buffer, in bytes.
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Launch {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub args: Vec<Arg>,
    #[serde(skip_serializing_if = "is_default")]
    pub grouping: Grouping,
    #[serde(skip_serializing_if = "is_default")]
    pub order: Order,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Arg {
    Pointer(Address),
    Value(Scalar, u64),
    /// Members in order, each at its natural alignment.
    Struct(Vec<Arg>),
    TensorMap(Address, TensorMap),
}

impl Data {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { hash: blake3::hash(&bytes), bytes: Arc::new(bytes) }
    }
}

/// The `index`th output of SplitMix64. Stored launch files depend on it, so it can never change.
fn random_word(seed: u64, index: u64) -> u64 {
    let mut z = seed.wrapping_add((index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

impl Buffer {
    pub fn new(element: Scalar, len: usize, fill: Fill) -> Self {
        Self { element, len, fill, links: Vec::new(), unwritten: Vec::new(), is_variable: false }
    }

    pub fn of_texture(texture: Texture, texels: Address) -> Self {
        Self {
            links: vec![(0, texels)],
            ..Self::new(Scalar::U8, Texture::BYTES, Fill::Texture(texture))
        }
    }

    pub fn texture(&self) -> Option<(&Texture, &Address)> {
        let Fill::Texture(texture) = &self.fill else { return None };
        Some((texture, &self.links.first()?.1))
    }

    /// The tensor maps stored in this buffer, each with its byte offset and its tensor's address.
    pub fn tensor_maps(&self) -> Vec<(usize, &Address, TensorMap)> {
        let bytes = if self.links.is_empty() { Arc::default() } else { self.bytes() };
        let tensor = |at| self.links.iter().find(|link| link.0 == at);
        TensorMap::all_in(&bytes).filter_map(|(at, map)| Some((at, &tensor(at)?.1, map))).collect()
    }

    pub fn size(&self) -> usize {
        self.len * self.element.size()
    }

    /// The buffer's contents before `links` are applied.
    pub fn bytes(&self) -> Arc<Vec<u8>> {
        let (element, indices) = (self.element, 0..self.len);
        Arc::new(match &self.fill {
            Fill::Initialiser => Vec::new(),
            Fill::Texture(texture) => texture.bytes(),
            Fill::Zeros => vec![0; self.size()],
            Fill::Data(data) if data.bytes.len() == self.size() => return data.bytes.clone(),
            Fill::Data(data) => data.bytes[..self.size()].to_vec(),
            Fill::Cycle(values) => element.bytes(values.iter().copied().cycle().take(self.len)),
            Fill::Iota { repeat } => {
                element.bytes(indices.map(|index| element.wrapped((index / repeat) as i128)))
            }
            &Fill::Random { low, high, seed } => element.bytes(indices.map(|index| {
                let word = random_word(seed, index as u64);
                if element.is_float() {
                    let (low, high) = (element.decode(low).real(), element.decode(high).real());
                    let part = (word >> 11) as f64 / (1u64 << 53) as f64;
                    element.rounded(low * (1.0 - part) + high * part)
                } else {
                    let (low, high) = (element.integer(low), element.integer(high));
                    element.wrapped(low + i128::from(word) % (high - low + 1))
                }
            })),
        })
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = len.min(self.len);
        let size = self.size();
        self.links.retain(|(at, _)| at + 8 <= size);
        self.unwritten.retain_mut(|range| {
            range.end = range.end.min(size);
            range.start < range.end
        });
    }
}

impl Arg {
    fn alignment(&self) -> usize {
        match self {
            Arg::Pointer(_) => 8,
            Arg::TensorMap(..) => TensorMap::ALIGNMENT,
            Arg::Value(scalar, _) => scalar.size(),
            Arg::Struct(members) => members.iter().map(Arg::alignment).max().unwrap_or(1),
        }
    }

    /// The bytes that a kernel receives, and the offset and target of each pointer in them.
    pub fn layout(&self) -> (Vec<u8>, Vec<(usize, Address)>) {
        match self {
            Arg::Pointer(address) => (vec![0; 8], vec![(0, address.clone())]),
            Arg::TensorMap(tensor, map) => (map.bytes(), vec![(0, tensor.clone())]),
            Arg::Value(scalar, bits) => (scalar.bytes([*bits].into_iter()), Vec::new()),
            Arg::Struct(members) => {
                let (mut bytes, mut links) = (Vec::new(), Vec::new());
                for member in members {
                    let start = bytes.len().next_multiple_of(member.alignment());
                    let (more, pointers) = member.layout();
                    bytes.resize(start, 0);
                    bytes.extend(more);
                    links.extend(pointers.into_iter().map(|(at, address)| (start + at, address)));
                }
                bytes.resize(bytes.len().max(1).next_multiple_of(self.alignment()), 0);
                (bytes, links)
            }
        }
    }

    /// The argument's pointers and values in order, with structs flattened.
    pub fn leaves_mut(&mut self) -> Vec<&mut Arg> {
        match self {
            Arg::Struct(members) => members.iter_mut().flat_map(Arg::leaves_mut).collect(),
            leaf => vec![leaf],
        }
    }
}

impl Setup {
    /// C++ expressions for the address of each kernel, then of each variable.
    pub fn symbols(&self) -> Vec<String> {
        let kernels = self.launches.iter().map(|launch| launch.kernel.clone());
        let variables = self.buffers.iter().filter(|(_, buffer)| buffer.is_variable);
        kernels.chain(variables.map(|(name, _)| format!("&{name}"))).collect()
    }

    pub fn has_tensor_map_arguments(&self) -> bool {
        let mut arguments = self.launches.iter().flat_map(|launch| &launch.args);
        arguments.any(|arg| TensorMap::all_in(&arg.layout().0).next().is_some())
    }

    pub fn has_textures(&self) -> bool {
        self.buffers.values().any(|buffer| buffer.texture().is_some())
    }

    /// Drops the buffers that no launch can reach.
    pub fn prune(&mut self) {
        let variables = self.buffers.iter().filter(|(_, buffer)| buffer.is_variable);
        let arguments = self.launches.iter().flat_map(|launch| &launch.args);
        let mut pending: Vec<String> = variables.map(|(name, _)| name.clone()).collect();
        pending.extend(arguments.flat_map(|arg| arg.layout().1).map(|(_, to)| to.buffer));
        let mut reached = std::collections::HashSet::new();
        while let Some(name) = pending.pop() {
            if let Some(buffer) = self.buffers.get(&name)
                && reached.insert(name)
            {
                pending.extend(buffer.links.iter().map(|(_, to)| to.buffer.clone()));
            }
        }
        self.buffers.retain(|name, _| reached.contains(name));
    }

    /// Builds a memory image from `bytes` and `links`. A link to a deleted buffer becomes a null
    /// pointer.
    pub fn image(&self, mut bytes: Arc<Vec<u8>>, links: &[(usize, Address)]) -> Image {
        let mut pointers = Vec::new();
        for (at, address) in links {
            Arc::make_mut(&mut bytes)[*at..at + 8].fill(0);
            if let Some(buffer) = self.buffers.get_index_of(&address.buffer) {
                pointers.push(Pointer { at: *at, buffer, offset: address.offset });
            }
        }
        Image { bytes, pointers, unwritten: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_random_fill_is_splitmix64() {
        assert_eq!(random_word(0, 0), 0xe220_a839_7b1d_cdaf);
        assert_eq!(random_word(0, 1), 0x6e78_9e6a_a1b9_65f4);
    }

    #[test]
    fn a_struct_is_laid_out_as_in_c() {
        let address = Address { buffer: "a".into(), offset: 0 };
        let members = [Arg::Value(Scalar::U8, 7), Arg::Pointer(address.clone())];
        let (bytes, links) =
            Arg::Struct([&members[..], &[Arg::Value(Scalar::U16, 0x201)]].concat()).layout();
        assert_eq!((bytes.len(), bytes[0], &bytes[16..18]), (24, 7, &[1, 2][..]));
        assert_eq!(links, [(8, address)]);
    }
}
