//! `repro.cu`: the reduced source, and a `main` that launches it and checks one wrong element.

use super::descriptors::{self, SPACE, Textures};
use crate::case::{Address, Arg, Buffer, Case, Fill, Scalar};
use crate::execution::Grouping;
use crate::experiment::Difference;
use crate::ptx::Limits;
use crate::source::Source;
use std::collections::HashMap;
use std::fmt::Write;

/// `@` stands for a name that the source does not use.
const HELPER: &str = include_str!("../../kernels/repro/buffer.cu");
const LOOKUP: &str =
    "cudaGetDriverEntryPointByVersion(name, (void**)&call, 12000, cudaEnableDefault)";
/// With a longer one, the launch would not fit on a line.
const LONGEST_INLINE_NAME: usize = 22;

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

pub fn source(case: &Case, difference: Option<&Difference>, slack: f64) -> String {
    let mut harness =
        Harness { case, body: String::new(), names: HashMap::new(), taken: Vec::new() };
    let room = case.setup.room;
    for (limit, bytes) in [("MallocHeapSize", room.heap_bytes), ("StackSize", room.stack_bytes)] {
        if let Some(bytes) = bytes {
            harness.line(&format!("cudaDeviceSetLimit(cudaLimit{limit}, {bytes});"));
        }
    }
    let helper = harness.fresh("on_device");
    let is_blank =
        |buffer: &Buffer| matches!(buffer.fill, Fill::Zeros | Fill::Initialiser | Fill::Texture(_));
    let needs_helper = case.setup.buffers.len() > 3 || !case.setup.buffers.values().all(is_blank);
    let memory = || case.setup.buffers.iter().filter(|(_, buffer)| buffer.texture().is_none());
    for (name, buffer) in memory() {
        harness.buffer(needs_helper.then_some(&helper[..]), name, buffer);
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
    case.setup.launches.iter().for_each(|launch| harness.launch(launch));
    harness.check(difference, slack, &textures.afterwards.concat());
    let helper = if needs_helper { HELPER.replace('@', &helper) + "\n" } else { String::new() };
    let main = Source::new(&format!("int main() {{ {} }}", harness.body), "").tidy();
    let source = case.source.tidy();
    let include = if source.contains("#include <cstdio>") {
        ""
    } else if source.starts_with('#') {
        "#include <cstdio>\n"
    } else {
        "#include <cstdio>\n\n"
    };
    format!("{include}{source}\n{helper}{}{main}", descriptors::helpers(&case.setup, LOOKUP))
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

    /// With no helper, the buffer holds zeros or its initialiser.
    fn buffer(&mut self, helper: Option<&str>, name: &'a str, buffer: &Buffer) {
        let (element, len, kind) = (buffer.element, buffer.len, c_type(buffer.element));
        let variable = self.fresh(&format!(
            "d_{}",
            name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").trim_matches('_')
        ));
        let is_half = matches!(element, Scalar::F16 | Scalar::Bf16);
        let values: Vec<u64> = match &buffer.fill {
            Fill::Zeros | Fill::Initialiser => vec![0],
            Fill::Cycle(values) => values.clone(),
            Fill::Iota { .. } if !is_half => Vec::new(),
            _ => element.elements(&buffer.bytes()).collect(),
        };
        let values =
            values.iter().map(|&bits| literal(element, bits)).collect::<Vec<_>>().join(", ");
        let made = helper.map(|helper| match buffer.fill {
            Fill::Iota { repeat } if !is_half => format!("{helper}<{kind}>({len}, {{}}, {repeat})"),
            _ => format!("{helper}<{kind}>({len}, {{{values}}})"),
        });
        let size = buffer.size();
        self.line(&match &made {
            _ if buffer.is_variable => {
                format!("{kind}* {variable}; cudaGetSymbolAddress((void**)&{variable}, ::{name});")
            }
            Some(made) => format!("auto* {variable} = {made};"),
            None => format!("{kind}* {variable}; cudaMalloc(&{variable}, {size});"),
        });
        match made {
            _ if buffer.fill == Fill::Initialiser => {}
            None => self.line(&format!("cudaMemset({variable}, 0, {size});")),
            Some(made) if buffer.is_variable => self.line(&format!(
                "cudaMemcpy({variable}, {made}, {size}, cudaMemcpyDeviceToDevice);"
            )),
            Some(_) => {}
        }
        self.names.insert(name, variable);
    }

    fn launch(&mut self, launch: &crate::case::Launch) {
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
        let extent = |extent: [u32; 3]| match extent {
            [x, 1, 1] => x.to_string(),
            [x, y, z] => format!("dim3({x}, {y}, {z})"),
        };
        let (mut kernel, shared) = (format!("(void*){}", launch.kernel), launch.shared_bytes);
        if kernel.len() > LONGEST_INLINE_NAME {
            let name = self.fresh("kernel");
            self.line(&format!("void* {name} = {kernel};"));
            kernel = name;
        }
        if shared > 48 << 10 {
            self.line(&format!("cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared});"));
        }
        let (grid, block) = (extent(launch.grid), extent(launch.block));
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
        if let Some(Difference::Value(wrong)) = difference {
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
