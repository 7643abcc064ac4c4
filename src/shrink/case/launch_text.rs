//! Writes a launch file, laid out as a person would write it.

use super::descriptor_entries::{TensorMapEntry, TextureEntry};
use super::launch_file::default_seed;
use super::{Address, Arg, Buffer, Fill, Scalar, Setup};
use crate::ptx::launch::{DeviceLimits, Grouping, TensorMap};
use std::fmt::Write;

/// Longer contents go in a data file.
const MOST_VALUES: usize = 256;

/// The launch file's text, and the data files that it names.
pub fn render(setup: &Setup) -> (String, Vec<(String, Vec<u8>)>) {
    // The oldest format that can say it, so that older releases open it too.
    let is_newer = setup.room != DeviceLimits::default()
        || setup.has_textures()
        || setup.has_tensor_map_arguments()
        || setup.buffers.values().any(|buffer| !buffer.tensor_maps().is_empty())
        || setup.launches.iter().any(|launch| launch.grouping != Grouping::default());
    let mut text = format!("format = {}\n", if is_newer { 2 } else { 1 });
    for (key, bytes) in [("heap", setup.room.heap_bytes), ("stack", setup.room.stack_bytes)] {
        text.extend(bytes.map(|bytes| format!("{key}_bytes = {bytes}\n")));
    }
    let mut data_files = Vec::new();
    for table in ["buffers", "variables", "textures"] {
        let mut heading = Some(table);
        for (name, buffer) in setup.buffers.iter().filter(|(_, b)| table_of(b) == table) {
            if let Some(table) = heading.take() {
                let _ = writeln!(text, "\n[{table}]");
            }
            let bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let key = if bare && !name.is_empty() { name.clone() } else { quoted(name) };
            let _ = match buffer.texture() {
                Some((texture, texels)) => {
                    writeln!(text, "{key} = {}", TextureEntry::text(texels, texture))
                }
                None => writeln!(text, "{key} = {{ {} }}", fields(name, buffer, &mut data_files)),
            };
        }
    }
    for launch in &setup.launches {
        let (kernel, grid, block) =
            (quoted(&launch.kernel), extent(launch.grid), extent(launch.block));
        let _ = writeln!(text, "\n[[launch]]\nkernel = {kernel}\ngrid = {grid}\nblock = {block}");
        text.extend(
            launch.grouping.cluster.map(|cluster| format!("cluster = {}\n", extent(cluster))),
        );
        text.extend(launch.grouping.is_cooperative.then_some("cooperative = true\n"));
        if launch.shared_bytes > 0 {
            let _ = writeln!(text, "shared_bytes = {}", launch.shared_bytes);
        }
        let _ = writeln!(text, "args = {}", list(launch.args.iter().map(argument)));
    }
    (text, data_files)
}

fn table_of(buffer: &Buffer) -> &'static str {
    match buffer.fill {
        Fill::Texture(_) => "textures",
        _ if buffer.is_variable => "variables",
        _ => "buffers",
    }
}

fn fields(name: &str, buffer: &Buffer, data_files: &mut Vec<(String, Vec<u8>)>) -> String {
    let (element, maps) = (buffer.element, buffer.tensor_maps());
    if !maps.is_empty() && maps.len() * TensorMap::BYTES == buffer.size() {
        return format!(
            "tensor_maps = {}",
            list(maps.iter().map(|(_, tensor, map)| TensorMapEntry::text(tensor, map)))
        );
    }
    let mut fields = vec![format!("type = \"{element}\", len = {}", buffer.len)];
    let mut values = |values: &[u64]| {
        if values.len() <= MOST_VALUES && values.iter().all(|&bits| has_spelling(element, bits)) {
            return format!("values = {}", list(values.iter().map(|&bits| number(element, bits))));
        }
        // Hashed names: a buffer's own name is the user's text, and no safe path.
        let bytes = buffer.bytes().to_vec();
        let file = format!("{}.bin", &blake3::hash(&bytes).to_hex()[..12]);
        data_files.push((file.clone(), bytes));
        format!("file = \"{file}\"")
    };
    fields.extend(match &buffer.fill {
        Fill::Zeros if buffer.is_variable => Some("fill = \"zeros\"".into()),
        Fill::Zeros | Fill::Initialiser | Fill::Texture(_) => None,
        Fill::Cycle(cycle) => Some(values(cycle)),
        Fill::Data(_) if buffer.len == 0 => None,
        Fill::Data(_) => Some(values(&element.elements(&buffer.bytes()).collect::<Vec<_>>())),
        Fill::Iota { repeat: 1 } => Some("fill = \"iota\"".into()),
        Fill::Iota { repeat } => Some(format!("fill = \"iota\", repeat = {repeat}")),
        &Fill::Random { low, high, seed } => {
            let range = format!("random = [{}, {}]", number(element, low), number(element, high));
            Some(if seed == default_seed(name) { range } else { format!("{range}, seed = {seed}") })
        }
    });
    if !buffer.links.is_empty() {
        let links = buffer.links.iter().map(|(at, to)| format!("{{ at = {at}, {} }}", address(to)));
        fields.push(format!("links = {}", list(links)));
    }
    if !buffer.unwritten.is_empty() {
        let ranges =
            buffer.unwritten.iter().map(|range| format!("[{}, {}]", range.start, range.end));
        fields.push(format!("unwritten = {}", list(ranges)));
    }
    fields.join(", ")
}

/// TOML has one NaN, and a float has many.
fn has_spelling(element: Scalar, bits: u64) -> bool {
    !element.decode(bits).real().is_nan()
}

fn argument(arg: &Arg) -> String {
    match arg {
        Arg::Pointer(Address { buffer, offset: 0 }) => quoted(buffer),
        Arg::Pointer(to) => format!("{{ {} }}", address(to)),
        Arg::Value(scalar, bits) => format!("{{ {scalar} = {} }}", number(*scalar, *bits)),
        Arg::TensorMap(tensor, map) => {
            format!("{{ tensor_map = {} }}", TensorMapEntry::text(tensor, map))
        }
        Arg::Struct(members) => format!("{{ struct = {} }}", list(members.iter().map(argument))),
    }
}

fn address(to: &Address) -> String {
    format!("buffer = {}, offset = {}", quoted(&to.buffer), to.offset)
}

fn number(element: Scalar, bits: u64) -> String {
    element.show(bits).to_lowercase()
}

fn extent(extent: [u32; 3]) -> String {
    match extent {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("[{x}, {y}]"),
        all => format!("{all:?}"),
    }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::super::launch_file::parse;
    use std::path::Path;

    const EVERY_FORM: &str = r#"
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
    fn every_form_reads_back_the_same() {
        let setup = parse(EVERY_FORM, Path::new("")).unwrap();
        let (written, data_files) = super::render(&setup);
        assert!(data_files.is_empty());
        assert_eq!(parse(&written, Path::new("")).unwrap(), setup);
    }

    #[test]
    fn no_mutant_panics() {
        crate::support::mutants::survives(EVERY_FORM, 2000, |text| {
            let Ok(setup) = parse(text, Path::new("")) else { return };
            super::render(&setup);
            for buffer in setup.buffers.values().filter(|buffer| buffer.size() < 1 << 20) {
                assert!(buffer.is_variable || buffer.bytes().len() == buffer.size());
            }
        });
    }
}
