//! Property test: a launch file that is written and read back gives the same `Setup`.

use crate::ptx::launch::{
    Channel, DeviceLimits, Edge, Grouping, Order, Storage, Swizzle, TensorElement, TensorMap,
    Texture,
};
use crate::shrink::case::{
    Address, Arg, Buffer, Data, Fill, Launch, Scalar, Setup, launch_file, launch_text,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

/// Every buffer has at least this many bytes, so that any generated offset is valid.
const MIN_BYTES: usize = 16;
/// Buffer names may have any character.
const BUFFER_NAME: &str = "[a-c_0-9]{1,3}|[-a .=#'\"\\\\\n\t\u{7f}é\\[\\]]{0,4}";
/// Names of kernels and variables are C++, so they have no control character, `;` or `#`.
const SYMBOL_NAME: &str = "[a-c:<>,'\"\\\\ é]{1,6}";

fn scalar() -> impl Strategy<Value = Scalar> {
    use Scalar::*;
    select(vec![I8, U8, I16, U16, I32, U32, I64, U64, F16, Bf16, F32, F64])
}

/// Any bits of `scalar`, with the special floats and the extreme integers more often.
fn bits(scalar: Scalar) -> impl Strategy<Value = u64> {
    let mask = u64::MAX >> (64 - 8 * scalar.size());
    let floats = [0.0, -0.0, 0.1, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let special = [&floats.map(|it| scalar.rounded(it))[..], &[1, mask, mask / 2 + 1]].concat();
    prop_oneof![select(special), any::<u64>().prop_map(move |bits| bits & mask)]
}

fn is_nan(scalar: Scalar, bits: u64) -> bool {
    scalar.decode(bits).real().is_nan()
}

fn address(names: &[String]) -> impl Strategy<Value = Address> + use<> {
    (select(names.to_vec()), select(vec![0, 0, 1, MIN_BYTES as u64]))
        .prop_map(|(buffer, offset)| Address { buffer, offset })
}

fn fill(element: Scalar, len: usize) -> impl Strategy<Value = Fill> {
    let end = move || bits(element).prop_filter("NaN", move |&bits| !is_nan(element, bits));
    let random = move |(a, b, seed)| {
        let is_ordered = match element.is_float() {
            true => element.decode(a).real() <= element.decode(b).real(),
            false => element.integer(a) <= element.integer(b),
        };
        let (low, high) = if is_ordered { (a, b) } else { (b, a) };
        Fill::Random { low, high, seed }
    };
    prop_oneof![
        Just(Fill::Zeros),
        (1..4usize).prop_map(|repeat| Fill::Iota { repeat }),
        vec(bits(element), 1..5).prop_map(Fill::Cycle),
        (end(), end(), any::<u64>()).prop_map(random),
        vec(bits(element), len)
            .prop_map(move |values| Fill::Data(Data::new(element.bytes(values.into_iter())))),
    ]
}

fn buffer(names: &[String]) -> impl Strategy<Value = Buffer> + use<> {
    let contents = (scalar(), select(vec![MIN_BYTES, 17, 300])).prop_flat_map(|(element, len)| {
        fill(element, len).prop_map(move |fill| Buffer::new(element, len, fill))
    });
    let links = vec((0..=MIN_BYTES - 8, address(names)), 0..3);
    let unwritten = select(vec![Vec::new(), vec![0..3, 8..MIN_BYTES]]);
    (contents, links, unwritten).prop_map(|(buffer, links, unwritten)| Buffer {
        links,
        unwritten,
        ..buffer
    })
}

fn variable(names: &[String]) -> impl Strategy<Value = Buffer> + use<> {
    let as_in_source = scalar().prop_map(|element| Buffer::new(element, 4, Fill::Initialiser));
    prop_oneof![as_in_source, buffer(names)].prop_map(|it| Buffer { is_variable: true, ..it })
}

fn texture(names: &[String]) -> impl Strategy<Value = Buffer> + use<> {
    let edges = vec(select(vec![Edge::Wrap, Edge::Clamp, Edge::Mirror, Edge::Border]), 3);
    let border = select(vec![0.0, -0.0, 0.1f32]);
    let texture = |(buffer, edges, border, is_normalised): (String, Vec<Edge>, f32, bool)| {
        let texture = Texture {
            channel: Channel::U8,
            channels: 2,
            storage: Storage::Linear,
            is_surface: false,
            is_filtered: is_normalised,
            has_normalised_coordinates: is_normalised,
            has_normalised_values: is_normalised,
            edges: [edges[0], edges[1], edges[2]],
            size: [2, 2, 0],
            pitch: 8,
            border: [border.to_bits(); 4],
        };
        Buffer::of_texture(texture, Address { buffer, offset: 0 })
    };
    (select(names.to_vec()), edges, border, any::<bool>()).prop_map(texture)
}

fn argument(names: &[String]) -> impl Strategy<Value = Arg> + use<> {
    // An argument is written in TOML, which has only the default NaN.
    let value = scalar().prop_flat_map(|scalar| {
        bits(scalar).prop_map(move |bits| {
            Arg::Value(scalar, if is_nan(scalar, bits) { scalar.rounded(f64::NAN) } else { bits })
        })
    });
    let tensor_map = |(buffer, rows, step, swizzle, fills_with_nan)| {
        let (size, strides, tile, steps) = (vec![4, rows], vec![32], vec![4, 1], vec![1, step]);
        let element = TensorElement::F32;
        let map = TensorMap { element, size, strides, tile, steps, swizzle, fills_with_nan };
        Arg::TensorMap(Address { buffer, offset: 0 }, map)
    };
    let swizzle = select(vec![Swizzle::None, Swizzle::By32]);
    let tensor_map =
        (select(names.to_vec()), 1..9u32, 1..3u32, swizzle, any::<bool>()).prop_map(tensor_map);
    prop_oneof![3 => value, 2 => address(names).prop_map(Arg::Pointer), 1 => tensor_map]
        .prop_recursive(2, 8, 3, |member| vec(member, 0..3).prop_map(Arg::Struct))
}

fn launch(names: &[String]) -> impl Strategy<Value = Launch> + use<> {
    let extent = || proptest::array::uniform3(select(vec![1, 1, 2, u32::MAX]));
    let grouping = (option::of(extent()), any::<bool>())
        .prop_map(|(cluster, is_cooperative)| Grouping { cluster, is_cooperative });
    let order =
        (0..3u32, any::<bool>()).prop_map(|(stream, is_dependent)| Order { stream, is_dependent });
    (SYMBOL_NAME, extent(), extent(), 0..3u32, vec(argument(names), 0..5), grouping, order)
        .prop_map(|(kernel, grid, block, shared_bytes, args, grouping, order)| Launch {
            order,
            kernel,
            grid,
            block,
            shared_bytes,
            args,
            grouping,
        })
}

fn setup() -> impl Strategy<Value = Setup> {
    vec(BUFFER_NAME, 1..4).prop_flat_map(|names| {
        let buffers = Vec::from_iter(names.iter().map(|name| (Just(name.clone()), buffer(&names))));
        // The prefixes keep these names apart from those of the buffers.
        let variables =
            vec((SYMBOL_NAME.prop_map(|name| format!("v{name}")), variable(&names)), 0..3);
        let textures = vec((Just("texture".to_owned()), texture(&names)), 0..2);
        let limits = (option::of(1..1u64 << 20), option::of(1..4096u64));
        (buffers, variables, textures, vec(launch(&names), 1..3), limits).prop_map(
            |(buffers, variables, textures, launches, (heap_bytes, stack_bytes))| Setup {
                buffers: [buffers, variables, textures].concat().into_iter().collect(),
                launches,
                limits: DeviceLimits { heap_bytes, stack_bytes },
            },
        )
    })
}

/// The writer chooses between a list of values and a data file, so both are compared as bytes.
fn with_values_as_data(mut setup: Setup) -> Setup {
    for buffer in setup.buffers.values_mut() {
        if let Fill::Cycle(_) = buffer.fill {
            buffer.fill = Fill::Data(Data::new(buffer.bytes().to_vec()));
        }
    }
    setup
}

proptest! {
    #![proptest_config(super::seeded(200))]

    #[test]
    fn a_written_launch_file_reads_back_the_same(setup in setup()) {
        let (text, data_files) = launch_text::render(&setup);
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in data_files {
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        let read = launch_file::parse(&text, folder.path());
        let read = read.map_err(|error| TestCaseError::fail(format!("{error:#}\n{text}")))?;
        prop_assert!(read.buffers.keys().eq(setup.buffers.keys()), "{}", text);
        prop_assert_eq!(with_values_as_data(read), with_values_as_data(setup), "{}", text);
    }
}
