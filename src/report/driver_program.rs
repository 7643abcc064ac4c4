//! Generates `repro.cpp`, which loads a cubin through the driver API, launches its kernels and
//! checks one wrong element.

use super::c_syntax::{c_type, comparison, literal};
use super::descriptors::{self, Textures};
use super::markup::render;
use super::runtime_program::{ResultCheck, host_argument, other_streams};
use crate::judge::experiment::Difference;
use crate::ptx::Ptx;
use crate::ptx::launch::{Grouping, Order};
use crate::shrink::case::{Address, Buffer, Case, Fill, Launch};
use crate::shrink::source::Source;
use anyhow::Result;

pub fn source(case: &Case, check: ResultCheck) -> Result<String> {
    let ptx =
        Ptx::new(case.text()).with_symbols(&case.setup.symbols()).map_err(anyhow::Error::msg)?;
    let (setup, plan) = (&case.setup, case.setup.plan(&ptx)?);
    let address = |to: &Address| match (setup.buffers.get_index_of(&to.buffer), to.offset) {
        (None, _) => "0".into(),
        (Some(index), 0) => format!("buffer{index}"),
        (Some(index), offset) => format!("buffer{index} + {offset}"),
    };
    let mut lines = Vec::new();
    // 0 is CU_LIMIT_STACK_SIZE, and 2 is CU_LIMIT_MALLOC_HEAP_SIZE.
    for (limit, bytes) in [(0, setup.limits.stack_bytes), (2, setup.limits.heap_bytes)] {
        lines.extend(bytes.map(|bytes| format!("need(cuCtxSetLimit({limit}, {bytes}));")));
    }
    for (index, (buffer, planned)) in setup.buffers.values().zip(&plan.buffers).enumerate() {
        if buffer.texture().is_some() {
            continue;
        }
        let call = match &planned.symbol {
            Some(symbol) => format!("cuModuleGetGlobal_v2(&buffer{index}, 0, module, {symbol:?})"),
            None => format!("cuMemAlloc_v2(&buffer{index}, {})", buffer.size().max(1)),
        };
        lines.push(format!("Address buffer{index}; need({call});"));
        lines.extend(contents(buffer).map(|values| {
            format!(
                "fill<{}>(buffer{index}, {}, {{{values}}});",
                c_type(buffer.element),
                buffer.len
            )
        }));
    }
    let mut textures = Textures::default();
    for (index, texture) in
        setup.buffers.values().enumerate().filter_map(|(index, it)| Some((index, it.texture()?)))
    {
        lines.push(textures.define(
            ("Address", &format!("buffer{index}")),
            texture,
            &address(texture.1),
        ));
    }
    for (index, buffer) in
        setup.buffers.values().enumerate().filter(|(_, it)| it.texture().is_none())
    {
        let link = |(at, to): &(usize, Address)| {
            format!("fill<Address>(buffer{index} + {at}, 1, {{{}}});", address(to))
        };
        lines.extend(buffer.links.iter().map(link));
        for (at, tensor, map) in buffer.tensor_maps() {
            let map = descriptors::tensor_map(&map, &address(tensor));
            lines.push(format!("need(cuMemcpyHtoD_v2(buffer{index} + {at}, {map}.bytes, 128));"));
        }
    }
    let streams = other_streams(setup);
    // 1 is CU_STREAM_NON_BLOCKING.
    lines.extend(
        streams.iter().map(|it| format!("void* stream{it}; need(cuStreamCreate(&stream{it}, 1));")),
    );
    lines.extend((!streams.is_empty()).then(|| "need(cuCtxSynchronize());".into()));
    let mut number = 0;
    for (launch, planned) in setup.launches.iter().zip(&plan.launches) {
        let mut arguments = Vec::new();
        for (type_name, initialiser) in
            launch.args.iter().map(|arg| host_argument(arg, "Address", &address))
        {
            number += 1;
            lines.push(format!("{type_name} arg{number} = {initialiser};"));
            arguments.push(format!("&arg{number}"));
        }
        let [grid, block] =
            [launch.grid, launch.block].map(|[x, y, z]| format!("{{{x}, {y}, {z}}}"));
        let (entry, shared) = (&planned.entry, launch.shared_bytes);
        let mut attributes = String::new();
        if has_attributes(launch) {
            let ([x, y, z], is_cooperative) =
                (launch.grouping.cluster.unwrap_or_default(), launch.grouping.is_cooperative);
            attributes = format!(", {{{x}, {y}, {z}}}, {is_cooperative}");
        }
        if launch.order != Order::default() {
            let Order { stream, is_dependent } = launch.order;
            let stream = if stream == 0 { "0".into() } else { format!("stream{stream}") };
            attributes += &format!(", {is_dependent}, {stream}");
        }
        lines.push(format!(
            "launch(module, {entry:?}, {grid}, {block}, {shared}, {{{}}}{attributes});",
            arguments.join(", ")
        ));
    }
    lines.push(r#"if (int error = cuCtxSynchronize()) return printf("the kernel faults with error %d\n", error), 1;"#.into());
    lines.append(&mut textures.copy_back);
    if let Some(Difference::Value(wrong)) = check.difference {
        let element_address = Address {
            buffer: wrong.buffer.clone(),
            offset: (wrong.index * wrong.element.size()) as u64,
        };
        lines.push(format!(
            "{} got, want = {};",
            c_type(wrong.element),
            literal(wrong.element, wrong.expected)
        ));
        lines.push(format!(
            "need(cuMemcpyDtoH_v2(&got, {}, sizeof got));",
            address(&element_address)
        ));
        lines.push(comparison(wrong.element, wrong.expected, check.tolerance));
    }
    let body = Source::new(
        &format!("int run(void* module) {{ {} return puts(\"ok\"), 0; }}", lines.join(" ")),
        "",
    )
    .tidy();
    render(
        "repro.cpp",
        include_str!("../../kernels/repro/driver.cpp.jinja"),
        &serde_json::json!({
            "body": body,
            "helpers": descriptors::helpers(setup, "cuGetProcAddress_v2(name, (void**)&call, 12000, 0, 0)"),
            "has_attributes": setup.launches.iter().any(has_attributes),
        }),
    )
}

fn has_attributes(launch: &Launch) -> bool {
    (launch.grouping, launch.order) != (Grouping::default(), Order::default())
}

/// The values that are repeated to fill a buffer, or `None` if the PTX initialises it.
fn contents(buffer: &Buffer) -> Option<String> {
    let values = match &buffer.fill {
        Fill::Initialiser => return None,
        Fill::Zeros => vec![0],
        Fill::Cycle(values) => values.clone(),
        _ => buffer.element.elements(&buffer.bytes()).collect(),
    };
    Some(Vec::from_iter(values.into_iter().map(|bits| literal(buffer.element, bits))).join(", "))
}
