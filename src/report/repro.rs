//! `repro.cu`: the reduced source, and a `main` that launches it and checks one wrong element.

use super::arguments;
use super::descriptors::{self, SPACE, Textures};
use crate::judge::experiment::Difference;
use crate::ptx::Limits;
use crate::ptx::launch::Grouping;
use crate::shrink::case::{Address, Arg, Buffer, Case, Fill, Launch, Scalar};
use crate::shrink::source::Source;
use std::collections::HashMap;
use std::fmt::Write;

const LOOKUP: &str =
    "cudaGetDriverEntryPointByVersion(name, (void**)&call, 12000, cudaEnableDefault)";
/// With a longer one, the launch would not fit on a line.
const LONGEST_INLINE_NAME: usize = 22;

/// A longer buffer is filled by a loop, where it has a pattern.
const MOST_LISTED: usize = 16;

/// How kernels are launched.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// With `<<<...>>>`, where the types of the parameters are plain.
    Plain,
    /// With `cudaLaunchKernel`, which needs no types.
    General,
}

/// The text of `main`'s body, as it grows.
struct Harness<'a> {
    case: &'a Case,
    body: String,
    names: HashMap<&'a str, String>,
    taken: Vec<String>,
}

/// Halves are handled as their bits: the harness includes no CUDA header.
pub fn c_type(element: Scalar) -> &'static str {
    use Scalar::*;
    match element {
        I8 => "signed char",
        U8 => "unsigned char",
        I16 => "short",
        U16 | F16 | Bf16 => "unsigned short",
        I32 => "int",
        U32 => "unsigned",
        I64 => "long long",
        U64 => "unsigned long long",
        F32 => "float",
        F64 => "double",
    }
}

pub fn literal(element: Scalar, bits: u64) -> String {
    let (value, suffix) =
        (element.decode(bits).real(), if element == Scalar::F32 { "f" } else { "" });
    match element {
        Scalar::F16 | Scalar::Bf16 => format!("{bits:#x}"),
        Scalar::F32 | Scalar::F64 if value.is_nan() => format!("__builtin_nan{suffix}(\"\")"),
        Scalar::F32 | Scalar::F64 if value.is_infinite() => {
            format!("{}__builtin_inf{suffix}()", if value < 0.0 { "-" } else { "" })
        }
        Scalar::I64 if bits == 1 << 63 => "(-9223372036854775807 - 1)".into(),
        Scalar::U64 if bits >> 63 == 1 => format!("{bits}ull"),
        _ => element.show(bits) + suffix,
    }
}

/// A float within `slack` of the right value is right.
pub fn source(
    case: &Case,
    (difference, slack): (Option<&Difference>, f64),
    style: Style,
) -> String {
    let mut harness =
        Harness { case, body: String::new(), names: HashMap::new(), taken: Vec::new() };
    let room = case.setup.room;
    for (limit, bytes) in [("MallocHeapSize", room.heap_bytes), ("StackSize", room.stack_bytes)] {
        if let Some(bytes) = bytes {
            harness.line(&format!("cudaDeviceSetLimit(cudaLimit{limit}, {bytes});"));
        }
    }
    let memory = || case.setup.buffers.iter().filter(|(_, buffer)| buffer.texture().is_none());
    for (name, buffer) in memory() {
        harness.buffer(name, buffer);
    }
    let mut textures = Textures::default();
    for (name, texture) in
        case.setup.buffers.iter().filter_map(|(name, it)| Some((name, it.texture()?)))
    {
        let handle = harness.fresh("handle");
        harness.line(&textures.define(("void*", &handle), texture, &harness.address(texture.1)));
        harness.names.insert(name, handle);
    }
    for (name, buffer) in memory() {
        for (at, to) in &buffer.links {
            let (link, address, holder) =
                (harness.fresh("link"), harness.address(to), harness.names[&name[..]].clone());
            harness.line(&format!("void* {link} = {address}; cudaMemcpy((char*){holder} + {at}, &{link}, 8, cudaMemcpyHostToDevice);"));
        }
        for (at, tensor, map) in buffer.tensor_maps() {
            let (variable, map) =
                (harness.fresh("map"), descriptors::tensor_map(&map, &harness.address(tensor)));
            let holder = &harness.names[&name[..]];
            harness.line(&format!("auto {variable} = {map}; cudaMemcpy((char*){holder} + {at}, &{variable}, 128, cudaMemcpyHostToDevice);"));
        }
    }
    case.setup.launches.iter().for_each(|launch| harness.launch(launch, style));
    harness.check(difference, slack, &textures.afterwards.concat());
    let main = Source::new(&format!("int main() {{ {} }}", harness.body), "").tidy();
    let source = case.source.tidy();
    let include = if source.contains("#include <cstdio>") {
        ""
    } else if source.starts_with('#') {
        "#include <cstdio>\n"
    } else {
        "#include <cstdio>\n\n"
    };
    format!("{include}{source}\n{}{main}", descriptors::helpers(&case.setup, LOOKUP))
}

impl<'a> Harness<'a> {
    fn line(&mut self, text: &str) {
        let _ = writeln!(self.body, "{text}");
    }

    /// A name that hides nothing of the source's.
    fn fresh(&mut self, wanted: &str) -> String {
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
        let (element, len, kind, size) =
            (buffer.element, buffer.len, c_type(buffer.element), buffer.size());
        let stem = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let [host, device] =
            ["h", "d"].map(|side| self.fresh(&format!("{side}_{}", stem.trim_matches('_'))));
        let list = |values: &mut dyn Iterator<Item = u64>| {
            Vec::from_iter(values.map(|bits| literal(element, bits))).join(", ")
        };
        let is_half = matches!(element, Scalar::F16 | Scalar::Bf16);
        let each = |value: String| {
            format!(
                "{kind}* {host} = new {kind}[{len}]; for (long i = 0; i < {len}; ++i) {host}[i] = {value};"
            )
        };
        let contents = match &buffer.fill {
            Fill::Zeros | Fill::Initialiser => String::new(),
            Fill::Cycle(values) if len > MOST_LISTED && values.len() == 1 => {
                each(literal(element, values[0]))
            }
            Fill::Cycle(values) if len > MOST_LISTED.max(values.len()) => {
                let cycle = self.fresh("cycle");
                format!(
                    "{kind} {cycle}[] = {{{}}}; {}",
                    list(&mut values.iter().copied()),
                    each(format!("{cycle}[i % {}]", values.len()))
                )
            }
            Fill::Iota { repeat: 1 } if len > MOST_LISTED && !is_half => each("i".into()),
            Fill::Iota { repeat } if len > MOST_LISTED && !is_half => each(format!("i / {repeat}")),
            _ => {
                let storage = if len > MOST_LISTED { "static " } else { "" };
                format!(
                    "{storage}{kind} {host}[] = {{{}}};",
                    list(&mut element.elements(&buffer.bytes()))
                )
            }
        };
        self.line(&format!("{contents} {kind}* {device};"));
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
    fn plain_arguments(&self, launch: &Launch) -> Option<String> {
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

    fn launch(&mut self, launch: &Launch, style: Style) {
        let extent = |extent: [u32; 3]| match extent {
            [x, 1, 1] => x.to_string(),
            [x, y, z] => format!("dim3({x}, {y}, {z})"),
        };
        let (grid, block, shared) =
            (extent(launch.grid), extent(launch.block), launch.shared_bytes);
        let is_plain =
            style == Style::Plain && launch.grouping == Grouping::default() && shared <= 48 << 10;
        if let Some(arguments) = self.plain_arguments(launch).filter(|_| is_plain) {
            let shared = if shared == 0 { String::new() } else { format!(", {shared}") };
            self.line(&format!("{}<<<{grid}, {block}{shared}>>>({arguments});", launch.kernel));
            return self.line("if (cudaGetLastError()) return puts(\"cannot launch\"), 2;");
        }
        let mut addresses = Vec::new();
        for arg in &launch.args {
            let (kind, value) = value(arg, "void*", &|to| self.address(to));
            let name = if self.names.values().any(|name| *name == value) {
                value.clone()
            } else {
                self.fresh("arg")
            };
            if name != value {
                self.line(&format!("{kind} {name} = {value};"));
            }
            addresses.push(format!("&{name}"));
        }
        let args = if addresses.is_empty() { "nullptr".into() } else { self.fresh("args") };
        if !addresses.is_empty() {
            self.line(&format!("void* {args}[] = {{{}}};", addresses.join(", ")));
        }
        let mut kernel = format!("(void*){}", launch.kernel);
        if kernel.len() > LONGEST_INLINE_NAME {
            let name = self.fresh("kernel");
            self.line(&format!("void* {name} = {kernel};"));
            kernel = name;
        }
        if shared > 48 << 10 {
            self.line(&format!("cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared});"));
        }
        let call = match launch.grouping {
            Grouping { cluster: Some([x, y, z]), is_cooperative } => {
                let (how, config) = (self.fresh("how"), self.fresh("config"));
                if x * y * z > Limits::PORTABLE_BLOCKS_PER_CLUSTER {
                    self.line(&format!("cudaFuncSetAttribute({kernel}, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);"));
                }
                self.line(&format!(
                    "cudaLaunchAttribute {how}[] = {{{{cudaLaunchAttributeClusterDimension}}, {{cudaLaunchAttributeCooperative}}}};
                     {how}[0].val.clusterDim = {{{x}, {y}, {z}}}, {how}[1].val.cooperative = {is_cooperative};
                     cudaLaunchConfig_t {config} = {{{grid}, {block}, {shared}, 0, {how}, 2}};"
                ));
                format!("cudaLaunchKernelExC(&{config}, {kernel}, {args})")
            }
            Grouping { is_cooperative: true, .. } => format!(
                "cudaLaunchCooperativeKernel({kernel}, {grid}, {block}, {args}, {shared}, 0)"
            ),
            _ => format!("cudaLaunchKernel({kernel}, {grid}, {block}, {args}, {shared}, 0)"),
        };
        self.line(&format!("if ({call}) return puts(\"cannot launch\"), 2;"));
    }

    fn check(&mut self, difference: Option<&Difference>, slack: f64, afterwards: &str) {
        self.line("if (cudaError_t error = cudaDeviceSynchronize()) return puts(cudaGetErrorName(error)), 1;");
        self.line(afterwards);
        if let Some(wrong) = difference.and_then(Difference::wrong_value) {
            let (element, kind) = (wrong.element, c_type(wrong.element));
            let (want, holder) =
                (literal(element, wrong.expected), self.names[&wrong.buffer[..]].clone());
            let place =
                if wrong.index == 0 { holder } else { format!("{holder} + {}", wrong.index) };
            self.line(&format!("{kind} got, want = {want};"));
            self.line(&format!("cudaMemcpy(&got, {place}, sizeof got, cudaMemcpyDeviceToHost);"));
            self.line(&comparison(element, wrong.expected, slack));
        }
        self.line("puts(\"ok\");");
    }
}

/// The statement that ends `main` if `got` is not `want`.
pub fn comparison(element: Scalar, expected: u64, slack: f64) -> String {
    let expected = element.decode(expected).real();
    let (test, form) = match element {
        Scalar::F32 | Scalar::F64 if expected.is_nan() => ("got == got".into(), "%a"),
        Scalar::F32 | Scalar::F64 if expected.is_finite() && slack > 0.0 => {
            (format!("!(fabs(got - want) <= {slack:.1e})"), "%a")
        }
        Scalar::F32 | Scalar::F64 => ("got != want".into(), "%a"),
        Scalar::F16 | Scalar::Bf16 => ("abs(got - want) > 2".into(), "%#x"),
        Scalar::I64 => ("got != want".into(), "%lld"),
        Scalar::U64 => ("got != want".into(), "%llu"),
        Scalar::U32 => ("got != want".into(), "%u"),
        _ => ("got != want".into(), "%d"),
    };
    format!("if ({test}) return printf(\"got {form}, want {form}\\n\", got, want), 1;")
}

/// The type and the initialiser of a host copy of an argument.
pub fn value(arg: &Arg, pointer: &str, address: &dyn Fn(&Address) -> String) -> (String, String) {
    match arg {
        Arg::Pointer(to) => (pointer.into(), address(to)),
        Arg::Value(scalar, bits) => (c_type(*scalar).into(), literal(*scalar, *bits)),
        Arg::TensorMap(tensor, map) => {
            (format!("{SPACE}::TensorMap"), descriptors::tensor_map(map, &address(tensor)))
        }
        Arg::Struct(members) => {
            let (types, values): (Vec<_>, Vec<_>) =
                members.iter().map(|it| value(it, pointer, address)).unzip();
            let fields = types.iter().enumerate().map(|(index, kind)| format!("{kind} m{index};"));
            (
                format!("struct {{ {} }}", String::from_iter(fields)),
                format!("{{{}}}", values.join(", ")),
            )
        }
    }
}
