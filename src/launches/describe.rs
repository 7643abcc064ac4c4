//! Turns a snapshot's raw bytes into a readable setup, with named and typed buffers and arguments.

use super::error::RecordingError::NotCovered;
use crate::ptx::launch::{self, Channel, Image, Plan, TensorMap, Texture};
use crate::ptx::names;
use crate::ptx::{ItemKind, Module, Usage};
use crate::shrink::case::{Address, Arg, Buffer, Data, Fill, Launch, Scalar, Setup};
use crate::shrink::types::{DebugInfo, Member, Type};
use anyhow::{Result, bail};
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

/// The longest repeating pattern, in elements, that is written as `values`.
const MAX_CYCLE_LENGTH: usize = 16;
/// Variables whose names begin with these are a library's constants, and are not recorded.
const LIBRARY_PREFIXES: [&str; 5] = ["__", "cuda::", "cub::", "thrust::", "std::"];

/// What is known about the source's kernels and variables, by PTX name. Any of it may be missing.
#[derive(Default)]
pub struct Declarations {
    debug_info: DebugInfo,
    /// For each variable: its size, and whether kernels can write it.
    storage: HashMap<String, (usize, bool)>,
    kernels: Vec<String>,
}

impl Declarations {
    /// `module` must be an unoptimised build, which has debug information.
    pub fn of(module: &Module, usage: &Usage) -> Self {
        let storage = usage.variables().map(|(name, size)| {
            (name.to_owned(), (size as usize, usage.kind(name) == Some(ItemKind::Global)))
        });
        let kernels = usage.kernels().map(String::from).collect();
        let is_wanted =
            |name: &str| usage.kind(name).is_some_and(|kind| kind != ItemKind::Function);
        Self { debug_info: DebugInfo::read(module, is_wanted), storage: storage.collect(), kernels }
    }

    /// For use without the source, when only the kernels' names and the variables' storage are
    /// known.
    pub fn of_variables(storage: HashMap<String, (usize, bool)>, kernels: Vec<String>) -> Self {
        Self { storage, kernels, ..Self::default() }
    }

    fn parameters_of(&self, launch: &launch::Launch) -> Vec<Member> {
        let from_mangled_name = || {
            let types = names::parameter_types(&launch.entry)?.into_iter();
            let of = types.map(|text| Arc::new(Type::from_spelling(&text)));
            Some(of.map(|of| Member { of, ..Member::default() }).collect())
        };
        let fits = |parameters: &Vec<Member>| parameters.len() == launch.args.len();
        let known = self.debug_info.parameters.get(&launch.entry).cloned().filter(fits);
        known
            .or_else(|| from_mangled_name().filter(fits))
            .unwrap_or(vec![Member::default(); launch.args.len()])
    }

    /// The name by which a launch file refers to the kernel whose PTX name is `entry`.
    fn kernel_name(&self, entry: &str) -> String {
        let name = names::readable(entry);
        let mut others = self.kernels.iter().filter(|other| *other != entry);
        // Demangling is slow, and a library has thousands of kernels.
        let stem = name.split('<').next().and_then(|it| it.rsplit("::").next()).unwrap_or_default();
        let is_overloaded =
            others.any(|other| other.contains(stem) && names::readable(other) == name);
        match names::in_source(entry) {
            Some(_) if is_overloaded => names::with_cast(entry).unwrap_or(name),
            Some(_) => name,
            None if is_overloaded || !names::is_unnameable(&name) => entry.to_owned(),
            None => name,
        }
    }
}

pub fn setup(plan: &Plan, declarations: &Declarations) -> Result<Setup> {
    setup_and_names(plan, declarations).map(|(setup, _)| setup)
}

/// Like `setup`, but also returns the name of each of the plan's buffers, or `None` for a buffer
/// that the setup leaves out.
pub fn setup_and_names(
    plan: &Plan,
    declarations: &Declarations,
) -> Result<(Setup, Vec<Option<String>>)> {
    let labels = name_buffers(plan, declarations);
    let names: Vec<_> = labels.iter().map(|(name, _)| &name[..]).collect();
    let arguments = plan.launches.iter().flat_map(|launch| &launch.args);
    let images = arguments.chain(plan.buffers.iter().map(|buffer| &buffer.image));
    let pointed_to: HashSet<_> = images.flat_map(|i| &i.pointers).map(|p| p.buffer).collect();

    let mut setup = Setup { limits: plan.limits, ..Setup::default() };
    for (index, (raw, (name, of))) in plan.buffers.iter().zip(&labels).enumerate() {
        let mut buffer = buffer(&raw.image, of, &names);
        if let Some(symbol) = &raw.symbol {
            let (size, is_writable) = declarations.storage.get(symbol).copied().unwrap_or_default();
            let is_needed = !raw.image.bytes.is_empty() || pointed_to.contains(&index);
            let has_name = names::in_source(symbol).is_some();
            let is_users = !is_library_variable(name);
            if is_needed && !has_name {
                bail!(NotCovered(format!("state in `{name}`, which a launch file cannot name")));
            } else if !(is_needed || has_name && is_users && is_writable) {
                continue;
            } else if raw.image.bytes.is_empty() {
                let element = element_type(of, size);
                buffer = Buffer::new(element, size / element.size(), Fill::Initialiser);
            }
            buffer.is_variable = true;
        }
        setup.buffers.insert(name.clone(), buffer);
    }
    for launch in &plan.launches {
        let args = launch.args.iter().zip(declarations.parameters_of(launch));
        setup.launches.push(Launch {
            kernel: declarations.kernel_name(&launch.entry),
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            args: args.map(|(arg, to)| argument(arg, &to.of, &names)).collect(),
            grouping: launch.grouping,
            order: launch.order,
        });
    }
    let names = names.iter().map(|&name| setup.buffers.contains_key(name).then(|| name.to_owned()));
    let names = names.collect();
    Ok((setup, names))
}

/// The name that `setup` would give to each of the plan's buffers.
pub fn buffer_names(plan: &Plan, declarations: &Declarations) -> Vec<String> {
    name_buffers(plan, declarations).into_iter().map(|(name, _)| name).collect()
}

/// Replaces a buffer's contents with `image`, which has the same size.
pub fn refill(buffer: &mut Buffer, image: &Image, names: &[Option<String>]) {
    let links = image.pointers.iter().filter_map(|pointer| {
        Some((
            pointer.at,
            Address { buffer: names[pointer.buffer].clone()?, offset: pointer.offset },
        ))
    });
    if buffer.texture().is_some() {
        return;
    }
    buffer.links = links.collect();
    buffer.unwritten.clone_from(&image.unwritten);
    buffer.fill = fill(&image.bytes, buffer.element);
}

pub fn is_library_variable(variable: &str) -> bool {
    LIBRARY_PREFIXES.iter().any(|library| variable.starts_with(library))
}

/// Chooses a name and a type for each buffer, from the first pointer that leads to it.
fn name_buffers(plan: &Plan, known: &Declarations) -> Vec<(String, Arc<Type>)> {
    let mut labels: Vec<Option<(String, Arc<Type>)>> = vec![None; plan.buffers.len()];
    let mut pending = VecDeque::new();
    for launch in &plan.launches {
        for (index, (image, parameter)) in
            launch.args.iter().zip(known.parameters_of(launch)).enumerate()
        {
            let name = parameter.name.unwrap_or_else(|| format!("arg{}", index + 1));
            pending.push_back((image, name, parameter.of, true));
        }
    }
    for (label, buffer) in labels.iter_mut().zip(&plan.buffers) {
        if let Some(symbol) = &buffer.symbol {
            let of = known.debug_info.variables.get(symbol).cloned().unwrap_or_default();
            let (name, of) = label.insert((names::readable(symbol), of));
            let stem = name.rsplit("::").next().unwrap_or_default().to_owned();
            pending.push_back((&buffer.image, stem, of.clone(), false));
        }
    }
    let mut taken: HashSet<String> =
        labels.iter().flatten().map(|(name, _)| name.clone()).collect();
    while let Some((image, parent, of, is_argument)) = pending.pop_front() {
        for pointer in &image.pointers {
            if labels[pointer.buffer].is_some() {
                continue;
            }
            let (leaf, member) = of.leaf_at(pointer.at).unwrap_or((&Type::Unknown, None));
            let texture = Texture::read(&image.bytes);
            let pointee = match (&texture, leaf) {
                (Some(texture), _) => Arc::new(Type::Scalar(scalar_of(texture.channel))),
                (_, Type::Pointer(pointee)) => pointee.clone(),
                _ => Arc::default(),
            };
            let is_a_tensor = TensorMap::all_in(&image.bytes).any(|(at, _)| at == pointer.at);
            let stem = match member {
                _ if texture.is_some() => format!("{parent}_texels"),
                _ if is_a_tensor => "tensor".into(),
                Some(member) => member.to_owned(),
                None if is_argument && image.bytes.len() == 8 => parent.clone(),
                None if parent.len() > 40 => format!("buffer{}", pointer.buffer),
                None => format!("{parent}_{}", pointer.at / 8),
            };
            let name =
                if taken.contains(&stem) { format!("{stem}_{}", pointer.buffer) } else { stem };
            let name = unique_name(name, &mut taken);
            labels[pointer.buffer] = Some((name.clone(), pointee.clone()));
            pending.push_back((&plan.buffers[pointer.buffer].image, name, pointee, false));
        }
    }
    let labels = labels.into_iter().zip(&plan.buffers);
    let unlabelled =
        |name: &str, taken: &mut _| (unique_name(name.to_owned(), taken), Arc::default());
    labels.map(|(label, raw)| label.unwrap_or_else(|| unlabelled(&raw.name, &mut taken))).collect()
}

fn scalar_of(channel: Channel) -> Scalar {
    match channel {
        Channel::U8 => Scalar::U8,
        Channel::U16 => Scalar::U16,
        Channel::U32 => Scalar::U32,
        Channel::I8 => Scalar::I8,
        Channel::I16 => Scalar::I16,
        Channel::I32 => Scalar::I32,
        Channel::F16 => Scalar::F16,
        Channel::F32 => Scalar::F32,
    }
}

fn unique_name(mut name: String, taken: &mut HashSet<String>) -> String {
    while !taken.insert(name.clone()) {
        name.push('_');
    }
    name
}

fn element_type(of: &Type, size: usize) -> Scalar {
    let mut choices = of.element().into_iter().chain([Scalar::U32, Scalar::U16]);
    choices.find(|scalar| size.is_multiple_of(scalar.size())).unwrap_or(Scalar::U8)
}

fn buffer(image: &Image, of: &Type, names: &[&str]) -> Buffer {
    if let (Some(texture), [texels]) = (Texture::read(&image.bytes), &image.pointers[..]) {
        return Buffer::of_texture(texture, address(texels, names));
    }
    let element = element_type(of, image.bytes.len());
    let len = image.bytes.len() / element.size();
    let links = image.pointers.iter().map(|pointer| (pointer.at, address(pointer, names)));
    Buffer {
        links: links.collect(),
        unwritten: image.unwritten.clone(),
        ..Buffer::new(element, len, fill(&image.bytes, element))
    }
}

fn address(pointer: &launch::Pointer, names: &[&str]) -> Address {
    Address { buffer: names[pointer.buffer].to_owned(), offset: pointer.offset }
}

/// The shortest description of these bytes that a launch file offers.
fn fill(bytes: &[u8], element: Scalar) -> Fill {
    if bytes.iter().all(|&byte| byte == 0) {
        return Fill::Zeros;
    }
    let mut periods = (1..=MAX_CYCLE_LENGTH).map(|count| count * element.size());
    let repeats =
        |&period: &usize| 2 * period <= bytes.len() && bytes.starts_with(&bytes[period..]);
    if let Some(period) = periods.find(repeats) {
        return Fill::Cycle(element.elements(&bytes[..period]).collect());
    }
    let repeat = element.elements(bytes).take_while(|&bits| bits == 0).count();
    let counts = |(index, bits): (usize, u64)| bits == element.wrapped((index / repeat) as i128);
    if repeat > 0 && element.elements(bytes).enumerate().all(counts) {
        return Fill::Iota { repeat };
    }
    Fill::Data(Data::new(bytes.to_vec()))
}

fn argument(image: &Image, of: &Type, names: &[&str]) -> Arg {
    let size = image.bytes.len();
    // A struct's size is a multiple of the alignment of each member.
    let fits = |scalar: &Scalar, at: usize| (at | size).is_multiple_of(scalar.size());
    let mut maps: HashMap<_, _> = TensorMap::all_in(&image.bytes).collect();
    let mut members = Vec::new();
    let mut at = 0;
    while at < size {
        if let Some(pointer) = image.pointers.iter().find(|pointer| pointer.at == at) {
            let (to, map) = (address(pointer, names), maps.remove(&at));
            at += if map.is_some() { TensorMap::BYTES } else { 8 };
            members.push(map.map_or(Arg::Pointer(to.clone()), |map| Arg::TensorMap(to, map)));
            continue;
        }
        let bits = |scalar: Scalar| scalar.elements(&image.bytes[at..]).next().unwrap_or_default();
        let leaf = of.leaf_at(at);
        let is_padding =
            |scalar: &Scalar| (at..at + scalar.size()).all(|at| of.leaf_at(at).is_none());
        let is_whole = |scalar: &Scalar| match leaf {
            None => is_padding(scalar),
            Some(_) => (at + 1..at + scalar.size())
                .all(|at| matches!(of.leaf_at(at), Some((Type::Unknown, _)))),
        };
        // TOML has only one NaN, so a NaN in a struct is written as an integer to keep its bits.
        let declared = leaf.and_then(|(leaf, _)| leaf.element()).filter(|scalar| {
            fits(scalar, at)
                && (size == scalar.size() || !scalar.decode(bits(*scalar)).real().is_nan())
        });
        let widths =
            [Scalar::U64, Scalar::U32, Scalar::U16].into_iter().skip(usize::from(size != 8));
        let plain =
            || widths.filter(|scalar| fits(scalar, at)).find(is_whole).unwrap_or(Scalar::U8);
        let scalar = declared.unwrap_or_else(plain);
        // Padding holds what was on the host's stack, which would differ from run to run.
        members.push(Arg::Value(scalar, if leaf.is_some() { bits(scalar) } else { 0 }));
        at += scalar.size();
    }
    match (&members[..], of) {
        ([Arg::Pointer(_)], Type::Unknown | Type::Pointer(_) | Type::Scalar(_))
        | ([Arg::TensorMap(..)], _)
        | ([_], Type::Pointer(_) | Type::Scalar(_)) => members.remove(0),
        _ => Arg::Struct(members),
    }
}
