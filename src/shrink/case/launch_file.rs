//! Parses and validates `NAME.launch.toml`.

use super::descriptor_entries::{TensorMapEntry, TextureEntry};
use super::{Address, Arg, Buffer, Data, Fill, Launch, Number, Scalar, Setup};
use crate::ptx::launch::{DeviceLimits, Grouping, Order, TensorMap};
use crate::ptx::names::is_unnameable;
use crate::support::files;
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// The newest format. Format 2 added device limits, clusters, cooperative launches, tensor maps
/// and textures, and format 3 streams and dependent launches.
pub(super) const FORMAT: u32 = 3;
/// Maximum bytes in all buffers together.
pub const MAX_MEMORY: usize = 4 << 30;
const DRAFT_PREFIX: &str = "# unedited draft ";

#[derive(Deserialize)]
struct Version {
    format: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LaunchFile {
    #[serde(rename = "format")]
    _format: Option<u32>,
    heap_bytes: Option<u64>,
    stack_bytes: Option<u64>,
    #[serde(default)]
    buffers: IndexMap<String, BufferEntry>,
    #[serde(default)]
    variables: IndexMap<String, BufferEntry>,
    #[serde(default)]
    textures: IndexMap<String, TextureEntry>,
    #[serde(default)]
    launch: Vec<LaunchEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BufferEntry {
    #[serde(rename = "type")]
    element: Option<Scalar>,
    len: Option<usize>,
    values: Option<Vec<Number>>,
    fill: Option<Pattern>,
    repeat: Option<usize>,
    random: Option<[Number; 2]>,
    seed: Option<u64>,
    file: Option<PathBuf>,
    pointers: Option<Vec<PointerEntry>>,
    tensor_maps: Option<Vec<TensorMapEntry>>,
    #[serde(default)]
    links: Vec<LinkEntry>,
    #[serde(default)]
    unwritten: Vec<[usize; 2]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pattern {
    Iota,
    Zeros,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a buffer's name, or { buffer = \"name\", offset = BYTES }")]
enum PointerEntry {
    Name(String),
    Inside { buffer: String, offset: u64 },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkEntry {
    at: usize,
    buffer: String,
    #[serde(default)]
    offset: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LaunchEntry {
    kernel: String,
    grid: Extent,
    block: Extent,
    cluster: Option<Extent>,
    #[serde(default)]
    cooperative: bool,
    #[serde(default)]
    stream: u32,
    #[serde(default)]
    dependent: bool,
    #[serde(default)]
    shared_bytes: u32,
    #[serde(default)]
    args: Vec<ArgEntry>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a positive number, or a list of up to three")]
enum Extent {
    One(u32),
    Several(Vec<u32>),
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "expected a buffer's name, a value such as { i32 = 5 }, { struct = [...] } or { tensor_map = {...} }"
)]
enum ArgEntry {
    Pointer(PointerEntry),
    Struct {
        r#struct: Vec<ArgEntry>,
    },
    /// Deserialised in a second step, since an untagged enum would hide the cause of an error.
    TensorMap {
        tensor_map: toml::Value,
    },
    Value(IndexMap<Scalar, Number>),
}

pub fn read(path: &Path) -> Result<Setup> {
    let text = files::read_text(path)?;
    parse(&text, path.parent().unwrap_or(Path::new("")))
        .with_context(|| format!("in the launch file {}", path.display()))
}

/// The comment that `reduce init` puts before `launches`. Its hash reveals any later edit to them.
pub fn draft_hash_comment(launches: &str) -> String {
    format!("{DRAFT_PREFIX}{}\n", &blake3::hash(launches.as_bytes()).to_hex()[..12])
}

/// Whether the file is as `reduce init` wrote it, so that its sizes are guesses.
pub fn is_unedited_draft(path: &Path) -> bool {
    let text = path.is_file().then(|| files::read_text(path).ok()).flatten().unwrap_or_default();
    let from_comment = text.find(DRAFT_PREFIX).map_or("", |at| &text[at..]);
    from_comment
        .split_once('\n')
        .is_some_and(|(_, launches)| from_comment.starts_with(&draft_hash_comment(launches)))
}

pub fn parse(text: &str, folder: &Path) -> Result<Setup> {
    let format = toml::from_str::<Version>(text)?.format.unwrap_or(1);
    ensure!(
        (1..=FORMAT).contains(&format),
        "it has format {format}, and this release reads up to {FORMAT}; upgrade reduce"
    );
    let file: LaunchFile = toml::from_str(text)?;
    let limits = DeviceLimits { heap_bytes: file.heap_bytes, stack_bytes: file.stack_bytes };
    ensure!(
        limits.is_possible(),
        "`heap_bytes` may be up to {} GiB, and `stack_bytes` up to {} KiB",
        DeviceLimits::MAX_HEAP >> 30,
        DeviceLimits::MAX_STACK >> 10
    );
    let mut setup = Setup { limits, ..Setup::default() };
    let mut memory = 0;
    for (entries, is_variable) in [(file.buffers, false), (file.variables, true)] {
        for (name, entry) in entries {
            let buffer = entry
                .resolve(&name, folder, is_variable, MAX_MEMORY - memory)
                .with_context(|| format!("in `{name}`"))?;
            memory += buffer.size();
            ensure!(!setup.buffers.contains_key(&name), "`{name}` is both a buffer and a variable");
            setup.buffers.insert(name, buffer);
        }
    }
    for (name, entry) in file.textures {
        let (texels, texture) = entry.resolve().with_context(|| format!("in `{name}`"))?;
        let held = setup.buffers.get(&texels.buffer).filter(|it| it.texture().is_none());
        let held =
            held.with_context(|| format!("[buffers] has no `{}`; add it", texels.buffer))?.size();
        let needed = texture.span().saturating_add(texels.offset);
        ensure!(
            needed <= held as u64,
            "`{name}` needs {needed} bytes, and `{}` has {held}",
            texels.buffer
        );
        ensure!(!setup.buffers.contains_key(&name), "`{name}` is both a buffer and a texture");
        setup.buffers.insert(name, Buffer::of_texture(texture, texels));
    }
    for (index, entry) in file.launch.into_iter().enumerate() {
        setup.launches.push(entry.resolve().with_context(|| format!("in launch {}", index + 1))?);
    }
    ensure!(!setup.launches.is_empty(), "nothing is launched; add a [[launch]] table");
    // These names are pasted into the source, so they must not contain other code.
    for name in setup.symbols() {
        let is_code = |c: char| c.is_control() || c == ';' || (c == '#' && !is_unnameable(&name));
        ensure!(!name.contains(is_code), "{name:?} is not the name of a kernel or a variable");
    }
    let arguments = setup.launches.iter().flat_map(|launch| &launch.args);
    let stored = setup.buffers.values().flat_map(|buffer| buffer.links.clone());
    for (_, Address { buffer: name, offset }) in arguments.flat_map(|a| a.layout().1).chain(stored)
    {
        let buffer = setup.buffers.get(&name);
        let size = buffer.with_context(|| format!("[buffers] has no `{name}`; add it"))?.size();
        ensure!(offset <= size as u64, "offset {offset} is past the {size} bytes of `{name}`");
    }
    Ok(setup)
}

/// The seed of a random buffer that gives none. It depends on the name so that two buffers differ.
/// It is part of the file format, and cannot change.
pub fn default_seed(name: &str) -> u64 {
    name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())).into()
}

impl BufferEntry {
    fn resolve(
        self,
        name: &str,
        folder: &Path,
        is_variable: bool,
        max_bytes: usize,
    ) -> Result<Buffer> {
        let Self { values, fill, random, file, pointers, tensor_maps, .. } = self;
        let given = [
            values.is_some(),
            fill.is_some(),
            random.is_some(),
            file.is_some(),
            pointers.is_some(),
            tensor_maps.is_some(),
        ];
        ensure!(
            given.iter().filter(|&&given| given).count() <= 1,
            "give only one of `values`, `fill`, `random`, `file`, `pointers` and `tensor_maps`"
        );
        ensure!(
            self.repeat.is_none() || matches!(fill, Some(Pattern::Iota)),
            "`repeat` goes with `fill = \"iota\"`"
        );
        ensure!(self.seed.is_none() || random.is_some(), "`seed` goes with `random`");
        let element =
            self.element.or((pointers.is_some() || tensor_maps.is_some()).then_some(Scalar::U64));
        let element = element.context("`type` is missing; give one such as \"i32\" or \"f32\"")?;
        let mut links: Vec<_> = (self.links.into_iter())
            .map(|LinkEntry { at, buffer, offset }| (at, Address { buffer, offset }))
            .collect();
        let mut natural_len = None;
        let fill = if let Some(values) = values {
            ensure!(!values.is_empty(), "`values` is empty; leave it out for zeros");
            natural_len = Some(values.len());
            Fill::Cycle(values.into_iter().map(|v| element.encode(v)).collect::<Result<_>>()?)
        } else if let Some(Pattern::Iota) = fill {
            ensure!(self.repeat != Some(0), "`repeat` must be at least 1");
            Fill::Iota { repeat: self.repeat.unwrap_or(1) }
        } else if let Some([low, high]) = random {
            let (low, high) = (element.encode(low)?, element.encode(high)?);
            let ordered = match element.is_float() {
                true => element.decode(low).real() <= element.decode(high).real(),
                false => element.integer(low) <= element.integer(high),
            };
            ensure!(ordered, "`random` needs the low end first");
            Fill::Random { low, high, seed: self.seed.unwrap_or_else(|| default_seed(name)) }
        } else if let Some(file) = file {
            let bytes = read_data(&files::inside(folder, &file)?, element, max_bytes)?;
            let held = bytes.len() / element.size();
            ensure!(
                bytes.len() == self.len.unwrap_or(held).saturating_mul(element.size()),
                "{} holds {} bytes, which is not `len` elements of {element}",
                file.display(),
                bytes.len()
            );
            natural_len = Some(held);
            Fill::Data(Data::new(bytes))
        } else if let Some(pointers) = pointers {
            ensure!(element.size() == 8, "`pointers` needs a 64-bit type");
            natural_len = Some(pointers.len());
            links.extend(pointers.into_iter().enumerate().map(|(i, p)| (8 * i, p.resolve())));
            Fill::Zeros
        } else if let Some(maps) = tensor_maps {
            let mut bytes = Vec::new();
            for entry in maps {
                let (tensor, map) = entry.resolve()?;
                links.push((bytes.len(), tensor));
                bytes.extend(map.bytes());
            }
            let held = bytes.len() / element.size();
            ensure!(
                self.len.is_none_or(|len| len == held),
                "each tensor map takes {} bytes; leave `len` out",
                TensorMap::BYTES
            );
            natural_len = Some(held);
            Fill::Data(Data::new(bytes))
        } else if is_variable && fill.is_none() && links.is_empty() {
            Fill::Initialiser
        } else {
            Fill::Zeros
        };
        let len = self.len.or(natural_len).context("`len` is missing; give the element count")?;
        ensure!(
            len <= max_bytes / element.size(),
            "the buffers pass the limit of {} GiB in all; use a smaller launch",
            MAX_MEMORY >> 30
        );
        let size = len * element.size();
        for (at, _) in &links {
            ensure!(at.saturating_add(8) <= size, "the pointer at byte {at} is past the end");
        }
        let unwritten: Vec<_> = self.unwritten.iter().map(|&[start, end]| start..end).collect();
        ensure!(
            self.unwritten.as_flattened().iter().chain([&size]).is_sorted(),
            "`unwritten` needs [start, end] byte ranges, in order and within the buffer"
        );
        Ok(Buffer { element, len, fill, links, unwritten, is_variable })
    }
}

/// Reads a raw or `.npy` data file of at most `max_bytes`.
fn read_data(path: &Path, element: Scalar, max_bytes: usize) -> Result<Vec<u8>> {
    let cannot_read = || format!("cannot read {}", path.display());
    let about = path.metadata().with_context(cannot_read)?;
    ensure!(about.is_file(), "{} is not a plain file", path.display());
    ensure!(about.len() <= max_bytes as u64, "{} passes the memory limit", path.display());
    let bytes = std::fs::read(path).with_context(cannot_read)?;
    if path.extension().is_none_or(|extension| extension != "npy") {
        return Ok(bytes);
    }
    let mut data = &bytes[..];
    let header = npyz::NpyHeader::from_reader(&mut data).with_context(cannot_read)?;
    let class = match element {
        // NumPy has no bfloat16, so people store its bits.
        Scalar::Bf16 => 'u',
        _ if element.is_float() => 'f',
        _ if element.is_signed() => 'i',
        _ => 'u',
    };
    let wanted =
        format!("'{}{class}{}'", if element.size() == 1 { '|' } else { '<' }, element.size());
    let held = header.dtype().descr();
    ensure!(held == wanted, "{} holds {held}, and {element} needs {wanted}", path.display());
    ensure!(
        header.order() == npyz::Order::C,
        "{} is in Fortran order; save it in C order",
        path.display()
    );
    Ok(data.to_vec())
}

impl PointerEntry {
    fn resolve(self) -> Address {
        match self {
            PointerEntry::Name(buffer) => Address { buffer, offset: 0 },
            PointerEntry::Inside { buffer, offset } => Address { buffer, offset },
        }
    }
}

impl LaunchEntry {
    fn resolve(self) -> Result<Launch> {
        let (grid, block) = (self.grid.resolve("grid")?, self.block.resolve("block")?);
        let args = self.args.into_iter().map(ArgEntry::resolve).collect::<Result<_>>()?;
        let cluster = self.cluster.map(|cluster| cluster.resolve("cluster")).transpose()?;
        let grouping = Grouping { cluster, is_cooperative: self.cooperative };
        Ok(Launch {
            kernel: self.kernel,
            grid,
            block,
            shared_bytes: self.shared_bytes,
            args,
            grouping,
            order: Order { stream: self.stream, is_dependent: self.dependent },
        })
    }
}

impl Extent {
    fn resolve(self, what: &str) -> Result<[u32; 3]> {
        let given = match self {
            Extent::One(x) => vec![x],
            Extent::Several(given) => given,
        };
        ensure!((1..=3).contains(&given.len()), "`{what}` takes one to three numbers");
        let extent: [u32; 3] = std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1));
        ensure!(!extent.contains(&0), "`{what}` must be at least 1 along each axis");
        Ok(extent)
    }
}

impl ArgEntry {
    fn resolve(self) -> Result<Arg> {
        Ok(match self {
            ArgEntry::Pointer(pointer) => Arg::Pointer(pointer.resolve()),
            ArgEntry::Struct { r#struct: members } => {
                Arg::Struct(members.into_iter().map(Self::resolve).collect::<Result<_>>()?)
            }
            ArgEntry::TensorMap { tensor_map } => {
                let (tensor, map) = TensorMapEntry::deserialize(tensor_map)
                    .context("in a `tensor_map`")?
                    .resolve()?;
                Arg::TensorMap(tensor, map)
            }
            ArgEntry::Value(value) => match value.first() {
                Some((&scalar, &number)) if value.len() == 1 => {
                    Arg::Value(scalar, scalar.encode(number)?)
                }
                _ => bail!("a value has one type, as in {{ i32 = 5 }}; use `struct` for several"),
            },
        })
    }
}
