//! Loads PTX input: its target, its source variants, and a draft of its launch file.

use super::draft::{ELEMENTS, SHARED_BYTES, THREADS};
use super::{DraftSetup, Input, Loader};
use crate::ptx::{Feature, Function, Module, Producer, Variable};
use crate::shrink::case::{Address, Arg, Buffer, Case, Edit, Fill, Launch, Scalar, Setup};
use crate::shrink::source::ptx::{debug_spans, require_readable, with_source_lines};
use indexmap::IndexSet;
use std::path::Path;

pub(super) const LOADER: Loader = Loader {
    expected_content: "PTX, and not a cubin",
    require_readable,
    declared_target: |text| Module::parse(text).target?.parse().ok(),
    count_tokens: |input| input.language.read(&input.text, "").count(),
    variants: |input, _| Ok(variants(input)),
    draft: |input, _| Ok(DraftSetup { setup: draft(&input.text), caveats: IndexSet::new() }),
};

/// Returns the PTX without debug data, then with it, and last verbatim, so that ptxas reports the
/// user's own line numbers.
fn variants(input: &mut Input) -> Vec<Case> {
    input.origins.producer = Producer::of(&input.text);
    let plain = input.case(&input.text, input.flags.clone());
    let label = |path: &str| {
        let path = Path::new(path);
        input.origins.label(path, &path.file_name().unwrap_or_default().to_string_lossy())
    };
    let whole = Case {
        source: with_source_lines(&plain.source, &Module::parse(&input.text), label),
        ..plain.clone()
    };
    let deletions = Vec::from_iter(
        debug_spans(&whole.source.tokens).into_iter().map(|span| Edit::Splice(span, Vec::new())),
    );
    let stripped = (!deletions.is_empty()).then(|| whole.edited(&deletions));
    stripped.into_iter().chain([whole, Case { is_verbatim: true, ..plain }]).collect()
}

fn draft(text: &str) -> Setup {
    let (module, mut setup) = (Module::parse(text), Setup::default());
    let has_dynamic_shared =
        module.variables.values().any(|it| it.space == "shared" && it.is_unsized);
    for (name, kernel) in
        module.functions.iter().filter(|(_, it)| it.is_kernel && it.body.is_some())
    {
        let argument = |parameter| argument(kernel, parameter, &mut setup);
        let args = kernel.params.iter().map(argument).collect();
        let bound = kernel.max_threads.and_then(|max| u32::try_from(max).ok());
        let threads = bound
            .map_or(THREADS, |max| if kernel.has_fixed_block { max } else { max.min(THREADS) });
        let shared_bytes = if has_dynamic_shared { SHARED_BYTES } else { 0 };
        setup.launches.push(Launch {
            kernel: (*name).into(),
            grid: kernel.cluster.unwrap_or([1; 3]),
            block: [threads, 1, 1],
            shared_bytes,
            grouping: Default::default(),
            order: Default::default(),
            args,
        });
    }
    setup
}

fn argument(kernel: &Function, parameter: &Variable, setup: &mut Setup) -> Arg {
    let value = |scalar: Scalar, value: u32| Arg::Value(scalar, scalar.wrapped(value.into()));
    match (parameter.element, parameter.size) {
        (_, size) if parameter.is_array => {
            let (scalar, size) =
                if size % 4 == 0 { (Scalar::U32, size / 4) } else { (Scalar::U8, size) };
            Arg::Struct(vec![value(scalar, 0); size.min(1 << 15) as usize])
        }
        ("f32", _) => value(Scalar::F32, 1),
        ("f64", _) => value(Scalar::F64, 1),
        (_, 1) => value(Scalar::U8, 1),
        (_, 2) => value(Scalar::I16, THREADS),
        (_, 4) => value(Scalar::I32, THREADS),
        // PTX does not distinguish pointers from 64-bit integers, so assume a pointer.
        _ => {
            let uses_floats = Feature::all_in(kernel.body.unwrap_or_default())
                .any(|it| it == Feature::FloatArithmetic);
            let element = if uses_floats { Scalar::F32 } else { Scalar::I32 };
            let name = parameter
                .name
                .rfind("_param_")
                .map_or(parameter.name, |at| &parameter.name[at + 1..]);
            setup
                .buffers
                .insert(name.into(), Buffer::new(element, ELEMENTS, Fill::Iota { repeat: 1 }));
            Arg::Pointer(Address { buffer: name.into(), offset: 0 })
        }
    }
}
