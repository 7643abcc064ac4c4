//! Finds the padding bytes in a plan's buffers. A struct copy may or may not copy padding, so two
//! correct builds can leave it different.

use super::debug_info::classes;
use super::{DebugInfo, Type};
use crate::ptx::launch::{Image, Plan};
use crate::ptx::{Module, Ptx};
use rangemap::RangeSet;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

impl Type {
    /// The size of this struct, or of this array's element, and its padding ranges. Returns `None`
    /// if it has no padding.
    fn holes(&self) -> Option<(usize, Vec<Range<usize>>)> {
        let (size, members) = match self {
            Type::Array(element, _) => return element.holes(),
            Type::Struct { size, members } if !members.is_empty() && *size != 0 => (*size, members),
            _ => return None,
        };
        let mut data = RangeSet::new();
        for member in members.iter().filter(|member| !member.bytes.is_empty()) {
            let bytes = member.bit_field.clone().unwrap_or(member.bytes.clone());
            let mut own = RangeSet::from_iter(Some(bytes.clone()).filter(|it| !it.is_empty()));
            member.of.holes_in(bytes).for_each(|hole| own.remove(hole));
            data.extend(own);
        }
        // A member of unknown size could cover any of the gaps.
        let is_known = members.iter().all(|member| !member.bytes.is_empty());
        let holes: Vec<_> = data.gaps(&(0..size)).collect();
        (is_known && !holes.is_empty()).then_some((size, holes))
    }

    /// The padding ranges of an array of this type that occupies `bytes`.
    fn holes_in(&self, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.holes().into_iter().flat_map(move |(size, holes)| {
            let starts = (0..bytes.len() / size).map(move |index| bytes.start + index * size);
            starts.flat_map(move |at| {
                holes.clone().into_iter().map(move |it| at + it.start..at + it.end)
            })
        })
    }
}

/// The padding of each buffer, under every type through which it is pointed to. `ptx` must be
/// unoptimised.
pub fn of_buffers(ptx: &Ptx, plan: &Plan) -> Vec<RangeSet<usize>> {
    let mut padding = vec![RangeSet::new(); plan.buffers.len()];
    for (buffer, bytes, of) in arrays(ptx, plan) {
        padding[buffer].extend(of.holes_in(bytes));
    }
    padding
}

/// Finds the first byte in `results` that the run left uninitialised and that is not padding.
/// Returns the buffer's index, the byte's offset, and the member's name if it is known.
pub fn unwritten_member(
    ptx: &Ptx,
    plan: &Plan,
    results: &[Image],
) -> Option<(usize, usize, Option<String>)> {
    let (arrays, may_be_padded) = (arrays(ptx, plan), !padded_classes(ptx).is_empty());
    let member_at = |buffer: usize, at: usize| {
        let mut names = Vec::new();
        for (_, bytes, of) in arrays.iter().filter(|it| it.0 == buffer && it.1.contains(&at)) {
            match of.leaf_at(at - bytes.start)? {
                (Type::Unknown, _) => return None,
                (_, name) => names.extend(name),
            }
        }
        // A struct may also be stored through a cast, and its padding is then not known.
        (!names.is_empty() || !may_be_padded).then(|| names.first().map(|it| it.to_string()))
    };
    results.iter().zip(&plan.buffers).enumerate().find_map(|(index, (result, given))| {
        let is_new = |at: &usize| {
            let before = &given.image.unwritten;
            let next = before.get(before.partition_point(|it| it.end <= *at));
            !next.is_some_and(|it| it.contains(at))
        };
        let mut bytes = result.unwritten.iter().cloned().flatten().filter(is_new);
        bytes.find_map(|at| Some((index, at, member_at(index, at)?)))
    })
}

/// The typed arrays in the plan's buffers, each as a buffer's index, a byte range and an element
/// type.
fn arrays(ptx: &Ptx, plan: &Plan) -> Vec<(usize, Range<usize>, Arc<Type>)> {
    let is_wanted = |name: &str| {
        plan.launches.iter().any(|launch| launch.entry == name)
            || plan.buffers.iter().any(|buffer| buffer.symbol.as_deref() == Some(name))
    };
    let info = DebugInfo::read(&Module::parse(&ptx.text), is_wanted);
    // Each entry is a buffer's index, the offset at which an array begins, and its element type.
    let mut pending = Vec::new();
    for launch in &plan.launches {
        let parameters = info.parameters.get(&launch.entry).into_iter().flatten();
        pending.extend(
            launch.args.iter().zip(parameters).flat_map(|(arg, it)| pointees(arg, 0, &it.of)),
        );
    }
    for (index, buffer) in plan.buffers.iter().enumerate() {
        let of = buffer.symbol.as_ref().and_then(|symbol| info.variables.get(symbol));
        pending.extend(of.map(|of| (index, 0, of.clone())));
    }
    let (mut arrays, mut seen) = (Vec::new(), HashSet::new());
    while let Some((index, start, of)) = pending.pop() {
        // The elements before the one that is pointed to have the same type.
        let start = of.holes().map_or(start, |(size, _)| start % size);
        if seen.insert((index, start, Arc::as_ptr(&of))) {
            let buffer = &plan.buffers[index];
            let declared = buffer.symbol.as_ref().and_then(|symbol| ptx.size_of_variable(symbol));
            let size = declared.unwrap_or(buffer.image.bytes.len());
            arrays.push((index, start..size.max(start), of.clone()));
            if matches!(*of, Type::Pointer(_) | Type::Array(..) | Type::Struct { .. }) {
                pending.extend(pointees(&buffer.image, start, &of));
            }
        }
    }
    arrays
}

fn pointees(image: &Image, start: usize, of: &Type) -> Vec<(usize, usize, Arc<Type>)> {
    let pointee =
        |pointer: &crate::ptx::launch::Pointer| match of.leaf_at(pointer.at.checked_sub(start)?)? {
            (Type::Pointer(of), _) => Some((pointer.buffer, pointer.offset as usize, of.clone())),
            _ => None,
        };
    image.pointers.iter().filter_map(pointee).collect()
}

/// The names of the structs in an unoptimised module that have padding.
pub fn padded_classes(ptx: &Ptx) -> Vec<String> {
    let classes = classes(&Module::parse(&ptx.text)).into_iter();
    classes.filter(|(_, of)| of.holes().is_some()).map(|(name, _)| name).collect()
}
