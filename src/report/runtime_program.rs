//! Generates `repro.cu`: the reduced source, and a `main` that launches its kernels through the
//! runtime API and checks one wrong element.

use super::arguments;
use super::c_syntax::{c_type, comparison, literal};
use super::descriptors::{self, NAMESPACE, Textures};
use crate::judge::experiment::Difference;
use crate::ptx::Limits;
use crate::ptx::launch::{Grouping, Order};
use crate::shrink::case::{Address, Arg, Buffer, Case, Fill, Launch, Scalar, Setup};
use crate::shrink::source::Source;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

/// Finds a driver function through the runtime API, for `descriptors::helpers`.
const DRIVER_LOOKUP: &str =
    "cudaGetDriverEntryPointByVersion(name, (void**)&call, 12000, cudaEnableDefault)";
/// A longer kernel expression goes in a variable, so that the launch fits on a line.
const MAX_INLINE_KERNEL_LEN: usize = 22;

/// A buffer with more elements is filled by a loop, if its contents follow a pattern.
const MAX_LISTED_ELEMENTS: usize = 16;

/// How kernels are launched.
#[derive(Clone, Copy, PartialEq)]
pub enum LaunchStyle {
    /// With `<<<...>>>`, where the parameters are pointers and scalars.
    Chevrons,
    /// With `cudaLaunchKernel`, which needs no types.
    ApiCall,
}

/// What a generated program checks after its launches.
#[derive(Clone, Copy, Default)]
pub struct ResultCheck<'a> {
    /// How the bad build's result differs from the good build's.
    pub difference: Option<&'a Difference>,
    /// How far a float may be from its expected value.
    pub tolerance: f64,
}

/// Builds the body of `main`.
struct Harness<'a> {
    case: &'a Case,
    body: String,
    /// The variable that holds the device address or the handle of each buffer.
    names: HashMap<&'a str, String>,
    taken: Vec<String>,
}

pub fn source(case: &Case, check: ResultCheck, style: LaunchStyle) -> String {
    let mut harness =
        Harness { case, body: String::new(), names: HashMap::new(), taken: Vec::new() };
    let limits = case.setup.limits;
    for (limit, bytes) in [("MallocHeapSize", limits.heap_bytes), ("StackSize", limits.stack_bytes)]
    {
        if let Some(bytes) = bytes {
            harness.line(&format!("cudaDeviceSetLimit(cudaLimit{limit}, {bytes});"));
        }
    }
    let memory_buffers =
        || case.setup.buffers.iter().filter(|(_, buffer)| buffer.texture().is_none());
    for (name, buffer) in memory_buffers() {
        harness.buffer(name, buffer);
    }
    let mut textures = Textures::default();
    for (name, texture) in
        case.setup.buffers.iter().filter_map(|(name, it)| Some((name, it.texture()?)))
    {
        let handle = harness.fresh_name("handle");
        harness.line(&textures.define(("void*", &handle), texture, &harness.address(texture.1)));
        harness.names.insert(name, handle);
    }
    for (name, buffer) in memory_buffers() {
        for (at, to) in &buffer.links {
            let (link, address, base) =
                (harness.fresh_name("link"), harness.address(to), harness.names[&name[..]].clone());
            harness.line(&format!("void* {link} = {address}; cudaMemcpy((char*){base} + {at}, &{link}, 8, cudaMemcpyHostToDevice);"));
        }
        for (at, tensor, map) in buffer.tensor_maps() {
            let (variable, map) = (
                harness.fresh_name("map"),
                descriptors::tensor_map(&map, &harness.address(tensor)),
            );
            let base = &harness.names[&name[..]];
            harness.line(&format!("auto {variable} = {map}; cudaMemcpy((char*){base} + {at}, &{variable}, 128, cudaMemcpyHostToDevice);"));
        }
    }
    let mut streams = HashMap::from([(0, "0".to_owned())]);
    for stream in other_streams(&case.setup) {
        let name = harness.fresh_name("stream");
        harness.line(&format!(
            "cudaStream_t {name}; cudaStreamCreateWithFlags(&{name}, cudaStreamNonBlocking);"
        ));
        streams.insert(stream, name);
    }
    if streams.len() > 1 {
        harness.line("cudaDeviceSynchronize();");
    }
    for launch in &case.setup.launches {
        harness.launch(launch, &streams[&launch.order.stream], style);
    }
    harness.check(check, &textures.copy_back.concat());
    let main = Source::new(&format!("int main() {{ {} }}", harness.body), "").tidy();
    let source = case.source.tidy();
    let include = if source.contains("#include <cstdio>") {
        ""
    } else if source.starts_with('#') {
        "#include <cstdio>\n"
    } else {
        "#include <cstdio>\n\n"
    };
    format!("{include}{source}\n{}{main}", descriptors::helpers(&case.setup, DRIVER_LOOKUP))
}

/// The streams that the launches use, apart from the default one.
pub fn other_streams(setup: &Setup) -> BTreeSet<u32> {
    setup.launches.iter().map(|launch| launch.order.stream).filter(|&stream| stream != 0).collect()
}

impl<'a> Harness<'a> {
    fn line(&mut self, text: &str) {
        let _ = writeln!(self.body, "{text}");
    }

    /// Returns a variable name that is unused, in `main` and in the source.
    fn fresh_name(&mut self, wanted: &str) -> String {
        let is_free = |name: &String| {
            !self.taken.contains(name)
                && self.case.source.tokens.iter().all(|token| token.text != *name)
        };
        let mut names = std::iter::once(wanted.to_owned())
            .chain((2..).map(|number| format!("{wanted}{number}")));
        let name = names.find(is_free).unwrap_or_default();
        self.taken.push(name.clone());
        name
    }

    fn address(&self, to: &Address) -> String {
        match (self.names.get(&to.buffer[..]), to.offset) {
            (None, _) => "nullptr".into(),
            (Some(name), 0) => name.clone(),
            (Some(name), offset) => format!("(char*){name} + {}", offset as i64),
        }
    }

    fn buffer(&mut self, name: &'a str, buffer: &Buffer) {
        let (element, len, type_name, size) =
            (buffer.element, buffer.len, c_type(buffer.element), buffer.size());
        let stem = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let [host, device] =
            ["h", "d"].map(|side| self.fresh_name(&format!("{side}_{}", stem.trim_matches('_'))));
        let list = |values: &mut dyn Iterator<Item = u64>| {
            Vec::from_iter(values.map(|bits| literal(element, bits))).join(", ")
        };
        let is_half = matches!(element, Scalar::F16 | Scalar::Bf16);
        let fill_loop = |value: String| {
            format!(
                "{type_name}* {host} = new {type_name}[{len}]; for (long i = 0; i < {len}; ++i) {host}[i] = {value};"
            )
        };
        let contents = match &buffer.fill {
            Fill::Zeros | Fill::Initialiser => String::new(),
            Fill::Cycle(values) if len > MAX_LISTED_ELEMENTS && values.len() == 1 => {
                fill_loop(literal(element, values[0]))
            }
            Fill::Cycle(values) if len > MAX_LISTED_ELEMENTS.max(values.len()) => {
                let cycle = self.fresh_name("cycle");
                format!(
                    "{type_name} {cycle}[] = {{{}}}; {}",
                    list(&mut values.iter().copied()),
                    fill_loop(format!("{cycle}[i % {}]", values.len()))
                )
            }
            Fill::Iota { repeat: 1 } if len > MAX_LISTED_ELEMENTS && !is_half => {
                fill_loop("i".into())
            }
            Fill::Iota { repeat } if len > MAX_LISTED_ELEMENTS && !is_half => {
                fill_loop(format!("i / {repeat}"))
            }
            _ => {
                let storage = if len > MAX_LISTED_ELEMENTS { "static " } else { "" };
                format!(
                    "{storage}{type_name} {host}[] = {{{}}};",
                    list(&mut element.elements(&buffer.bytes()))
                )
            }
        };
        self.line(&format!("{contents} {type_name}* {device};"));
        self.line(&match buffer.is_variable {
            true => format!("cudaGetSymbolAddress((void**)&{device}, ::{name});"),
            false => format!("cudaMalloc(&{device}, {size});"),
        });
        match buffer.fill {
            Fill::Initialiser => {}
            Fill::Zeros => self.line(&format!("cudaMemset({device}, 0, {size});")),
            _ => {
                self.line(&format!("cudaMemcpy({device}, {host}, {size}, cudaMemcpyHostToDevice);"))
            }
        }
        self.names.insert(name, device);
    }

    /// The kernel's arguments, if `<<<...>>>` can pass them.
    fn typed_arguments(&self, launch: &Launch) -> Option<String> {
        let address = |to: &Address| {
            let buffer = self
                .case
                .setup
                .buffers
                .get(&to.buffer)
                .filter(|it| to.offset == 0 && it.texture().is_none());
            (
                self.address(to),
                buffer.map_or(String::new(), |it| format!("{}*", c_type(it.element))),
            )
        };
        let types = arguments::parameter_types(&self.case.source, launch)?;
        let typed = launch
            .args
            .iter()
            .zip(&types)
            .map(|(arg, wanted)| arguments::typed(arg, wanted, address));
        Some(typed.collect::<Option<Vec<_>>>()?.join(", "))
    }

    fn launch(&mut self, launch: &Launch, stream: &str, style: LaunchStyle) {
        let extent = |extent: [u32; 3]| match extent {
            [x, 1, 1] => x.to_string(),
            [x, y, z] => format!("dim3({x}, {y}, {z})"),
        };
        let (grid, block, shared) =
            (extent(launch.grid), extent(launch.block), launch.shared_bytes);
        let can_use_chevrons = style == LaunchStyle::Chevrons
            && (launch.grouping, launch.order) == (Grouping::default(), Order::default())
            && shared <= 48 << 10;
        if let Some(arguments) = self.typed_arguments(launch).filter(|_| can_use_chevrons) {
            let shared = if shared == 0 { String::new() } else { format!(", {shared}") };
            self.line(&format!("{}<<<{grid}, {block}{shared}>>>({arguments});", launch.kernel));
            return self.line("if (cudaGetLastError()) return puts(\"cannot launch\"), 2;");
        }
        let mut addresses = Vec::new();
        for arg in &launch.args {
            let (type_name, value) = host_argument(arg, "void*", &|to| self.address(to));
            let name = if self.names.values().any(|name| *name == value) {
                value.clone()
            } else {
                self.fresh_name("arg")
            };
            if name != value {
                self.line(&format!("{type_name} {name} = {value};"));
            }
            addresses.push(format!("&{name}"));
        }
        let args = if addresses.is_empty() { "nullptr".into() } else { self.fresh_name("args") };
        if !addresses.is_empty() {
            self.line(&format!("void* {args}[] = {{{}}};", addresses.join(", ")));
        }
        let mut kernel = format!("(void*){}", launch.kernel);
        if kernel.len() > MAX_INLINE_KERNEL_LEN {
            let name = self.fresh_name("kernel");
            self.line(&format!("void* {name} = {kernel};"));
            kernel = name;
        }
        if shared > 48 << 10 {
            self.line(&format!("cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared});"));
        }
        let Grouping { cluster, is_cooperative } = launch.grouping;
        let call = if cluster.is_some() || launch.order.is_dependent {
            let mut attributes = Vec::new();
            if let Some([x, y, z]) = cluster {
                if x * y * z > Limits::PORTABLE_BLOCKS_PER_CLUSTER {
                    self.line(&format!("cudaFuncSetAttribute({kernel}, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);"));
                }
                attributes.push(("ClusterDimension", format!("clusterDim = {{{x}, {y}, {z}}}")));
            }
            attributes.extend(is_cooperative.then(|| ("Cooperative", "cooperative = 1".into())));
            if launch.order.is_dependent {
                attributes.push((
                    "ProgrammaticStreamSerialization",
                    "programmaticStreamSerializationAllowed = 1".into(),
                ));
            }
            let (list, config, count) =
                (self.fresh_name("how"), self.fresh_name("config"), attributes.len());
            let ids = Vec::from_iter(
                attributes.iter().map(|(id, _)| format!("{{cudaLaunchAttribute{id}}}")),
            );
            self.line(&format!("cudaLaunchAttribute {list}[] = {{{}}};", ids.join(", ")));
            for (index, (_, assignment)) in attributes.iter().enumerate() {
                self.line(&format!("{list}[{index}].val.{assignment};"));
            }
            self.line(&format!("cudaLaunchConfig_t {config} = {{{grid}, {block}, {shared}, {stream}, {list}, {count}}};"));
            format!("cudaLaunchKernelExC(&{config}, {kernel}, {args})")
        } else {
            let function =
                if is_cooperative { "cudaLaunchCooperativeKernel" } else { "cudaLaunchKernel" };
            format!("{function}({kernel}, {grid}, {block}, {args}, {shared}, {stream})")
        };
        self.line(&format!("if ({call}) return puts(\"cannot launch\"), 2;"));
    }

    fn check(&mut self, check: ResultCheck, copy_back: &str) {
        self.line("if (cudaError_t error = cudaDeviceSynchronize()) return puts(cudaGetErrorName(error)), 1;");
        self.line(copy_back);
        if let Some(wrong) = check.difference.and_then(Difference::wrong_value) {
            let (element, type_name) = (wrong.element, c_type(wrong.element));
            let (want, base) =
                (literal(element, wrong.expected), self.names[&wrong.buffer[..]].clone());
            let address = if wrong.index == 0 { base } else { format!("{base} + {}", wrong.index) };
            self.line(&format!("{type_name} got, want = {want};"));
            self.line(&format!("cudaMemcpy(&got, {address}, sizeof got, cudaMemcpyDeviceToHost);"));
            self.line(&comparison(element, wrong.expected, check.tolerance));
        }
        self.line("puts(\"ok\");");
    }
}

/// The type and the initialiser of a host copy of an argument.
pub fn host_argument(
    arg: &Arg,
    pointer: &str,
    address: &dyn Fn(&Address) -> String,
) -> (String, String) {
    match arg {
        Arg::Pointer(to) => (pointer.into(), address(to)),
        Arg::Value(scalar, bits) => (c_type(*scalar).into(), literal(*scalar, *bits)),
        Arg::TensorMap(tensor, map) => {
            (format!("{NAMESPACE}::TensorMap"), descriptors::tensor_map(map, &address(tensor)))
        }
        Arg::Struct(members) => {
            let (types, values): (Vec<_>, Vec<_>) =
                members.iter().map(|it| host_argument(it, pointer, address)).unzip();
            let fields =
                types.iter().enumerate().map(|(index, type_name)| format!("{type_name} m{index};"));
            (
                format!("struct {{ {} }}", String::from_iter(fields)),
                format!("{{{}}}", values.join(", ")),
            )
        }
    }
}
