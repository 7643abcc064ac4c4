//! Writes a `Setup` as a launch file, with one line per buffer as a person would write it.

use super::descriptor_entries::{TensorMapEntry, TextureEntry};
use super::launch_file::{FORMAT, default_seed};
use super::{Address, Arg, Buffer, Fill, Launch, Scalar, Setup};
use crate::ptx::launch::TensorMap;
use serde::Serialize;
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value, value};

/// Maximum values that are written in the launch file itself. More go in a data file.
const MAX_INLINE_VALUES: usize = 256;

/// The name and contents of each data file.
type DataFiles = Vec<(String, Vec<u8>)>;

/// Returns the launch file's text, and the data files that it names.
pub fn render(setup: &Setup) -> (String, DataFiles) {
    let (mut document, mut data_files) = (DocumentMut::new(), Vec::new());
    // So that the previous release can read all that it has words for.
    let has_order = setup.launches.iter().any(|launch| launch.order != Default::default());
    document["format"] = value(unsigned(if has_order { FORMAT } else { 2 }));
    let limits =
        [("heap_bytes", setup.limits.heap_bytes), ("stack_bytes", setup.limits.stack_bytes)];
    document.extend(limits.into_iter().filter_map(|(key, bytes)| Some((key, unsigned(bytes?)))));
    for section in ["buffers", "variables", "textures"] {
        let buffers = setup.buffers.iter().filter(|(_, buffer)| section_of(buffer) == section);
        let table = Table::from_iter(
            buffers.map(|(name, buffer)| (name, buffer_entry(name, buffer, &mut data_files))),
        );
        if !table.is_empty() {
            document[section] = Item::Table(table);
        }
    }
    document["launch"] = ArrayOfTables::from_iter(setup.launches.iter().map(launch_table)).into();
    (document.to_string(), data_files)
}

fn section_of(buffer: &Buffer) -> &'static str {
    match buffer.fill {
        Fill::Texture(_) => "textures",
        _ if buffer.is_variable => "variables",
        _ => "buffers",
    }
}

fn launch_table(launch: &Launch) -> Table {
    let mut table = Table::new();
    table["kernel"] = value(&launch.kernel);
    table["grid"] = value(extent(launch.grid));
    table["block"] = value(extent(launch.block));
    if let Some(cluster) = launch.grouping.cluster {
        table["cluster"] = value(extent(cluster));
    }
    if launch.grouping.is_cooperative {
        table["cooperative"] = value(true);
    }
    if launch.order.stream > 0 {
        table["stream"] = value(unsigned(launch.order.stream));
    }
    if launch.order.is_dependent {
        table["dependent"] = value(true);
    }
    if launch.shared_bytes > 0 {
        table["shared_bytes"] = value(unsigned(launch.shared_bytes));
    }
    table["args"] = value(Value::from_iter(launch.args.iter().map(argument)));
    table
}

fn buffer_entry(name: &str, buffer: &Buffer, data_files: &mut DataFiles) -> Value {
    if let Some((texture, texels)) = buffer.texture() {
        return serialised(&TextureEntry::new(texels, texture));
    }
    let (element, maps) = (buffer.element, buffer.tensor_maps());
    if !maps.is_empty() && maps.len() * TensorMap::BYTES == buffer.size() {
        let maps = maps.iter().map(|(_, tensor, map)| tensor_map(tensor, map));
        return inline([("tensor_maps", maps.collect())]);
    }
    let mut fields =
        vec![("type", element.to_string().into()), ("len", unsigned(buffer.len as u64))];
    match &buffer.fill {
        Fill::Zeros if buffer.is_variable => fields.push(("fill", "zeros".into())),
        Fill::Zeros | Fill::Initialiser | Fill::Texture(_) => {}
        Fill::Cycle(cycle) => fields.push(values_or_file(buffer, cycle, data_files)),
        Fill::Data(_) if buffer.len == 0 => {}
        Fill::Data(_) => {
            let values = Vec::from_iter(element.elements(&buffer.bytes()));
            fields.push(values_or_file(buffer, &values, data_files));
        }
        &Fill::Iota { repeat } => {
            fields.push(("fill", "iota".into()));
            if repeat != 1 {
                fields.push(("repeat", unsigned(repeat as u64)));
            }
        }
        &Fill::Random { low, high, seed } => {
            fields.push(("random", Value::from_iter([low, high].map(|end| number(element, end)))));
            if seed != default_seed(name) {
                fields.push(("seed", unsigned(seed)));
            }
        }
    }
    if !buffer.links.is_empty() {
        let link = |(at, to): &(usize, Address)| {
            inline([("at", unsigned(*at as u64))].into_iter().chain(address(to)))
        };
        fields.push(("links", buffer.links.iter().map(link).collect()));
    }
    if !buffer.unwritten.is_empty() {
        let ranges = buffer.unwritten.iter().map(|range| [range.start as i64, range.end as i64]);
        fields.push(("unwritten", ranges.map(Value::from_iter).collect()));
    }
    inline(fields)
}

fn values_or_file(
    buffer: &Buffer,
    values: &[u64],
    data_files: &mut DataFiles,
) -> (&'static str, Value) {
    // TOML cannot express the payload of a NaN.
    let has_nan = || values.iter().any(|&bits| buffer.element.decode(bits).real().is_nan());
    if values.len() <= MAX_INLINE_VALUES && !has_nan() {
        return ("values", values.iter().map(|&bits| number(buffer.element, bits)).collect());
    }
    // The file is named by its hash, since a buffer's name may not be safe as a path.
    let bytes = buffer.bytes().to_vec();
    let file = format!("{}.bin", &blake3::hash(&bytes).to_hex()[..12]);
    data_files.push((file.clone(), bytes));
    ("file", file.into())
}

fn argument(arg: &Arg) -> Value {
    match arg {
        Arg::Pointer(Address { buffer, offset: 0 }) => buffer.into(),
        Arg::Pointer(to) => inline(address(to)),
        Arg::Value(scalar, bits) => inline([(&scalar.to_string()[..], number(*scalar, *bits))]),
        Arg::TensorMap(tensor, map) => inline([("tensor_map", tensor_map(tensor, map))]),
        Arg::Struct(members) => inline([("struct", members.iter().map(argument).collect())]),
    }
}

fn address(to: &Address) -> [(&'static str, Value); 2] {
    [("buffer", to.buffer.as_str().into()), ("offset", unsigned(to.offset))]
}

fn tensor_map(tensor: &Address, map: &TensorMap) -> Value {
    serialised(&TensorMapEntry::new(tensor, map))
}

fn extent(extent: [u32; 3]) -> Value {
    match extent.map(i64::from) {
        [x, 1, 1] => x.into(),
        [x, y, 1] => Value::from_iter([x, y]),
        all => Value::from_iter(all),
    }
}

/// A float is written in the shortest form for its own type, which `toml_edit` keeps by parsing it.
fn number(element: Scalar, bits: u64) -> Value {
    if element.is_float() {
        let shortest = element.show(bits).to_lowercase().parse();
        shortest.unwrap_or_else(|_| element.decode(bits).real().into())
    } else if element.is_signed() {
        (element.integer(bits) as i64).into()
    } else {
        unsigned(bits)
    }
}

/// Launch files have 64-bit unsigned integers, but `toml_edit` stores only `i64`. For a larger
/// number, the last digit goes in the text that is printed after the value.
fn unsigned(number: impl Into<u64>) -> Value {
    let number = number.into();
    if let Ok(small) = i64::try_from(number) {
        return small.into();
    }
    let mut tens = Value::from((number / 10) as i64);
    tens.decor_mut().set_suffix((number % 10).to_string());
    tens
}

fn inline<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let mut table = InlineTable::from_iter(fields);
    // A digit from `unsigned` has replaced the default space before the closing brace.
    if let Some((_, last)) = table.iter_mut().last()
        && let Some(digit) = last.decor().suffix().and_then(|suffix| suffix.as_str())
    {
        let spaced = format!("{digit} ");
        last.decor_mut().set_suffix(spaced);
    }
    table.into()
}

/// An entry as an inline table. If it has an integer beyond `i64`, which no valid descriptor
/// does, it becomes a string that the reader rejects.
fn serialised(entry: &impl Serialize) -> Value {
    let mut text = String::new();
    drop(entry.serialize(toml::ser::ValueSerializer::new(&mut text)));
    text.parse().unwrap_or_else(|_| text.into())
}

#[cfg(test)]
mod tests {
    use super::super::launch_file::parse;
    use std::path::Path;

    const EVERY_SYNTAX: &str = r#"
        heap_bytes = 4096
        stack_bytes = 8192
        [buffers]
        a = { type = "f32", len = 5, values = [1, -0.1, inf] }
        "b c" = { type = "u64", len = 3, values = [18446744073709551615] }
        i = { type = "i8", len = 9, fill = "iota", repeat = 2, unwritten = [[1, 3]] }
        r = { type = "f16", len = 4, random = [-1, 1], seed = 5 }
        table = { pointers = ["a", { buffer = "i", offset = 4 }] }
        maps = { tensor_maps = [{ buffer = "r", type = "u4-padded", size = [128], box = [128], nan_fill = true }] }
        [variables]
        "ns::kept" = { type = "u32", len = 1 }
        cleared = { type = "u32", len = 1, fill = "zeros" }
        [textures]
        t = { buffer = "a", type = "f16", channels = 2, size = [2, 0, 2], storage = "layered", edges = ["border", "wrap"], border = [0.1, 0, 0, 1] }
        [[launch]]
        kernel = "tiled"
        grid = 4
        block = 1
        cluster = 2
        cooperative = true
        args = ["t", "maps", { tensor_map = { buffer = "a", type = "f32", size = [4, 1], box = [8, 2], steps = [1, 2], swizzle = "32B" } }]
        [[launch]]
        kernel = "k<'\"'>"
        grid = [2, 3]
        block = [1, 1, 4]
        shared_bytes = 16
        args = ["table", { struct = [{ i16 = -5 }, { buffer = "b c", offset = 8 }] }, "r"]
    "#;

    #[test]
    fn every_syntax_reads_back_the_same() {
        let setup = parse(EVERY_SYNTAX, Path::new("")).unwrap();
        let (written, data_files) = super::render(&setup);
        assert!(data_files.is_empty());
        assert_eq!(parse(&written, Path::new("")).unwrap(), setup);
    }

    #[test]
    fn numbers_and_layout_are_written_as_people_write_them() {
        let text = r#"format = 2
stack_bytes = 8192

[buffers]
a = { type = "f32", len = 4, values = [0.1, -0.0, 1e-7, inf] }
"b c" = { type = "u64", len = 2, values = [18446744073709551615, 9223372036854775808] }

[[launch]]
kernel = "k<'x'>"
grid = [2, 3]
block = 1
args = ["a", { buffer = "b c", offset = 8 }, { u64 = 18446744073709551610 }, { f16 = nan }]
"#;
        assert_eq!(super::render(&parse(text, Path::new("")).unwrap()).0, text);
    }

    #[test]
    fn no_mutant_panics() {
        crate::support::mutants::assert_no_panic_on_mutants(EVERY_SYNTAX, 2000, |text| {
            let Ok(setup) = parse(text, Path::new("")) else { return };
            super::render(&setup);
            for buffer in setup.buffers.values().filter(|buffer| buffer.size() < 1 << 20) {
                assert!(buffer.is_variable || buffer.bytes().len() == buffer.size());
            }
        });
    }
}
