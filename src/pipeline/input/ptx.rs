//! Loads PTX input: its target, its source variants, and a draft of its launch file.

use super::Input;
use crate::ptx::{Feature, Function, Module, Variable};
use crate::shrink::case::{Address, Arg, Buffer, Case, Edit, Fill, Launch, Scalar, Setup};
use crate::shrink::source::ptx::{debug_spans, traced_back};
use std::path::Path;

/// Returns the PTX without debug data, then with it, and last verbatim, so that ptxas reports the
/// user's own line numbers.
pub fn forms(input: &mut Input) -> Vec<Case> {
    let plain = input.case(&input.text, input.flags.clone());
    let label = |path: &str| {
        let path = Path::new(path);
        input.origins.label(path, &path.file_name().unwrap_or_default().to_string_lossy())
    };
    let whole = Case {
        source: traced_back(&plain.source, &Module::parse(&input.text), label),
        ..plain.clone()
    };
    let cuts = Vec::from_iter(
        debug_spans(&whole.source.tokens).into_iter().map(|span| Edit::Splice(span, Vec::new())),
    );
    let bare = (!cuts.is_empty()).then(|| whole.edited(&cuts));
    bare.into_iter().chain([whole, Case { is_verbatim: true, ..plain }]).collect()
}

pub fn draft(text: &str, threads: u32, elements: usize) -> Setup {
    let (module, mut setup) = (Module::parse(text), Setup::default());
    let has_dynamic_shared =
        module.variables.values().any(|it| it.space == "shared" && it.is_unsized);
    for (name, kernel) in
        module.functions.iter().filter(|(_, it)| it.is_kernel && it.body.is_some())
    {
        let argument = |parameter| argument(kernel, parameter, &mut setup, (threads, elements));
        let args = kernel.params.iter().map(argument).collect();
        let bound = kernel.most_threads.and_then(|most| u32::try_from(most).ok());
        let threads = bound
            .map_or(threads, |most| if kernel.has_fixed_block { most } else { most.min(threads) });
        let shared_bytes = if has_dynamic_shared { super::draft::SHARED_BYTES } else { 0 };
        setup.launches.push(Launch {
            kernel: (*name).into(),
            grid: kernel.cluster.unwrap_or([1; 3]),
            block: [threads, 1, 1],
            shared_bytes,
            grouping: Default::default(),
            args,
        });
    }
    setup
}

fn argument(
    kernel: &Function,
    parameter: &Variable,
    setup: &mut Setup,
    (count, elements): (u32, usize),
) -> Arg {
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
        (_, 2) => value(Scalar::I16, count),
        (_, 4) => value(Scalar::I32, count),
        // PTX does not distinguish pointers from 64-bit integers, so assume a pointer.
        _ => {
            let rounds = Feature::all_in(kernel.body.unwrap_or_default())
                .any(|it| it == Feature::FloatArithmetic);
            let element = if rounds { Scalar::F32 } else { Scalar::I32 };
            let name = parameter
                .name
                .rfind("_param_")
                .map_or(parameter.name, |at| &parameter.name[at + 1..]);
            setup
                .buffers
                .insert(name.into(), Buffer::new(element, elements, Fill::Iota { repeat: 1 }));
            Arg::Pointer(Address { buffer: name.into(), offset: 0 })
        }
    }
}
