//! The names and types of parameters and variables, from the DWARF in unoptimised PTX.

use super::{Member, Type, scalar_named};
use crate::ptx::Module;
use crate::ptx::dwarf::{Entries, Entry};
use crate::shrink::case::Scalar;
use gimli::DwTag;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// How many levels of pointers are followed. Recursive types would otherwise never end.
const POINTER_DEPTH: usize = 4;

/// The types of functions' parameters and of variables, keyed by their PTX names.
#[derive(Default)]
pub struct DebugInfo {
    pub parameters: HashMap<String, Vec<Member>>,
    pub variables: HashMap<String, Arc<Type>>,
}

/// Turns DWARF entries into types, each once.
struct TypeReader {
    entries: HashMap<usize, Entry>,
    /// A cache, keyed by the entry's offset and by how many more pointers may be followed.
    types: HashMap<(usize, usize), Arc<Type>>,
}

impl DebugInfo {
    /// Reads the symbols that `is_wanted` selects. Unreadable entries are skipped, which only makes
    /// launch files less detailed.
    pub fn read(module: &Module, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut all =
            TypeReader { entries: Entries::read(module).by_offset, types: HashMap::new() };
        let symbols = all.entries.iter().filter_map(|(&offset, entry)| {
            let declaration = entry.origin.and_then(|at| all.entries.get(&at)).unwrap_or(entry);
            let symbol = declaration.linkage_name.as_ref().filter(|symbol| is_wanted(symbol))?;
            Some((offset, entry.tag?, symbol.clone()))
        });
        let mut symbols: Vec<_> = symbols.collect();
        symbols.sort_unstable();
        let mut info = Self::default();
        for (offset, tag, symbol) in symbols {
            if tag == gimli::DW_TAG_subprogram {
                let parameters = all.members(offset, gimli::DW_TAG_formal_parameter, POINTER_DEPTH);
                info.parameters.insert(symbol, parameters);
            } else if tag == gimli::DW_TAG_variable {
                info.variables.insert(symbol, all.type_at(all.entries[&offset].of, POINTER_DEPTH));
            }
        }
        info
    }
}

/// Each struct that the module describes, by its name without template arguments.
pub fn classes(module: &Module) -> Vec<(String, Arc<Type>)> {
    let mut all = TypeReader { entries: Entries::read(module).by_offset, types: HashMap::new() };
    let tags = [gimli::DW_TAG_structure_type, gimli::DW_TAG_class_type].map(Some);
    let classes = all.entries.iter().filter(|(_, entry)| tags.contains(&entry.tag));
    let name = |entry: &Entry| entry.name.iter().flat_map(|it| it.split('<').next()).collect();
    let mut classes: Vec<_> = classes.map(|(&offset, entry)| (offset, name(entry))).collect();
    classes.sort_unstable();
    classes.into_iter().map(|(offset, name)| (name, all.type_at(Some(offset), 0))).collect()
}

impl TypeReader {
    fn size(&self, offset: Option<usize>) -> usize {
        let Some(entry) = offset.and_then(|offset| self.entries.get(&offset)) else { return 0 };
        let bounds = entry.children.iter().filter_map(|child| self.entries.get(child));
        let counts = bounds.filter_map(|bound| {
            let last = bound.number(gimli::DW_AT_upper_bound);
            bound.number(gimli::DW_AT_count).or(last.map(|last| last.wrapping_add(1)))
        });
        entry.number(gimli::DW_AT_byte_size).unwrap_or_else(|| match entry.tag {
            Some(gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type) => 8,
            _ => counts.fold(self.size(entry.of), usize::saturating_mul),
        })
    }

    fn members(&mut self, parent: usize, tag: DwTag, depth: usize) -> Vec<Member> {
        let mut members = Vec::new();
        for child in self.entries[&parent].children.clone() {
            let entry = &self.entries[&child];
            let start = entry.number(gimli::DW_AT_data_member_location);
            let is_base = entry.tag == Some(gimli::DW_TAG_inheritance);
            let is_static = tag == gimli::DW_TAG_member && start.is_none();
            if !(entry.tag == Some(tag) || is_base) || is_static {
                continue;
            }
            let declaration = entry.origin.and_then(|at| self.entries.get(&at)).unwrap_or(entry);
            let (of, start) = (declaration.of, start.unwrap_or(0));
            // The compiler names a base class `__b_...`.
            let name = declaration.name.clone().filter(|name| !name.starts_with("__"));
            let bytes = start..start.saturating_add(self.size(of));
            let bit_field = bit_field(entry, &bytes);
            members.push(Member { name, bytes, bit_field, of: self.type_at(of, depth) });
        }
        members
    }

    fn type_at(&mut self, offset: Option<usize>, depth: usize) -> Arc<Type> {
        let Some(offset) = offset.filter(|offset| self.entries.contains_key(offset)) else {
            return Arc::default();
        };
        if let Some(known) = self.types.get(&(offset, depth)) {
            return known.clone();
        }
        let entry = &self.entries[&offset];
        let (of, size) = (entry.of, self.size(Some(offset)));
        let named = entry.name.as_deref().and_then(scalar_named).filter(|s| s.size() == size);
        let new = match entry.tag {
            Some(gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type) => {
                let pointee = depth.checked_sub(1).map(|depth| self.type_at(of, depth));
                Type::Pointer(pointee.unwrap_or_default())
            }
            Some(gimli::DW_TAG_array_type) => Type::Array(self.type_at(of, depth), self.size(of)),
            Some(gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type) if named.is_none() => {
                Type::Struct { size, members: self.members(offset, gimli::DW_TAG_member, depth) }
            }
            Some(gimli::DW_TAG_union_type) => Type::Struct { size, members: Vec::new() },
            _ if of.is_some() => return self.type_at(of, depth),
            _ => named.or(scalar(entry, size)).map_or(Type::Unknown, Type::Scalar),
        };
        self.types.entry((offset, depth)).or_insert(Arc::new(new)).clone()
    }
}

/// The bytes that a bit-field occupies. DWARF counts its offset from the most significant bit of
/// its storage unit.
fn bit_field(entry: &Entry, unit: &Range<usize>) -> Option<Range<usize>> {
    let (width, above) =
        entry.number(gimli::DW_AT_bit_size).zip(entry.number(gimli::DW_AT_bit_offset))?;
    let size = entry.number(gimli::DW_AT_byte_size).unwrap_or(unit.len());
    let end = size.checked_mul(8)?.checked_sub(above)?;
    Some(unit.start + end.checked_sub(width)? / 8..unit.start + end.div_ceil(8))
}

fn scalar(entry: &Entry, size: usize) -> Option<Scalar> {
    use Scalar::*;
    let encoding = gimli::DwAte(entry.number(gimli::DW_AT_encoding).unwrap_or(0) as u8);
    let family: &[Scalar] = match encoding {
        gimli::DW_ATE_float => &[F16, F32, F64],
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => &[I8, I16, I32, I64],
        _ => &[U8, U16, U32, U64],
    };
    family.iter().copied().find(|scalar| scalar.size() == size)
}
