//! The names and types of parameters and variables, from the DWARF in unoptimised PTX.

use super::types::{self, Member, Type};
use crate::case::Scalar;
use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian};
use std::collections::HashMap;
use std::rc::Rc;

/// How many pointers a type is followed through. Lists and trees would go on for ever.
const POINTER_DEPTH: usize = 4;

/// By PTX name.
#[derive(Default)]
pub struct DebugInfo {
    pub parameters: HashMap<String, Vec<Member>>,
    pub variables: HashMap<String, Rc<Type>>,
}

/// One DWARF entry, with the attributes that matter here.
#[derive(Default)]
struct Entry {
    tag: Option<DwTag>,
    name: Option<String>,
    linkage_name: Option<String>,
    of: Option<usize>,
    /// The declaration that this one completes.
    origin: Option<usize>,
    numbers: HashMap<DwAt, usize>,
    children: Vec<usize>,
}

/// By offset in the section.
struct Entries {
    entries: HashMap<usize, Entry>,
    types: HashMap<(usize, usize), Rc<Type>>,
}

impl DebugInfo {
    /// What cannot be read is left out: it only makes launch files plainer.
    pub fn read(ptx: &str, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut all = Entries { entries: entries(ptx).unwrap_or_default(), types: HashMap::new() };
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

/// A section's bytes, with zeros for the labels that only a linker could fill in.
fn section(ptx: &str, name: &str) -> Vec<u8> {
    let lines = ptx.lines().map(str::trim);
    let lines = lines.skip_while(|line| !(line.starts_with(".section") && line.ends_with(name)));
    let mut bytes = Vec::new();
    for line in lines.take_while(|line| *line != "}") {
        let Some((bits, values)) = line.strip_prefix(".b").and_then(|l| l.split_once(' ')) else {
            continue;
        };
        let size = bits.parse::<usize>().unwrap_or(8) / 8;
        for value in values.split(',') {
            let value = value.trim().parse::<i128>().unwrap_or(0);
            bytes.extend(value.to_le_bytes().into_iter().take(size));
        }
    }
    bytes
}

fn entries(ptx: &str) -> gimli::Result<HashMap<usize, Entry>> {
    let (info, abbreviations) = (section(ptx, ".debug_info"), section(ptx, ".debug_abbrev"));
    let mut entries = HashMap::<usize, Entry>::new();
    let Some(unit) = gimli::DebugInfo::new(&info, LittleEndian).units().next()? else {
        return Ok(entries);
    };
    let abbreviations =
        unit.abbreviations(&gimli::DebugAbbrev::new(&abbreviations, LittleEndian))?;
    let mut raw = unit.entries_raw(&abbreviations, None)?;
    let mut parents = Vec::new();
    while !raw.is_empty() {
        let offset = raw.next_offset().0;
        let Some(abbreviation) = raw.read_abbreviation()? else {
            parents.pop();
            continue;
        };
        let mut entry = Entry { tag: Some(abbreviation.tag()), ..Entry::default() };
        for specification in abbreviation.attributes() {
            let attribute = raw.read_attribute(*specification)?;
            entry.take(attribute.name(), attribute.raw_value());
        }
        if let Some(parent) = parents.last().and_then(|parent| entries.get_mut(parent)) {
            parent.children.push(offset);
        }
        parents.extend(abbreviation.has_children().then_some(offset));
        entries.insert(offset, entry);
    }
    Ok(entries)
}

impl Entry {
    fn take(&mut self, name: DwAt, value: AttributeValue<EndianSlice<LittleEndian>>) {
        let reference = match value {
            AttributeValue::UnitRef(offset) => Some(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        };
        match (name, value) {
            (gimli::DW_AT_name, AttributeValue::String(text)) => {
                self.name = Some(text.to_string_lossy().into_owned());
            }
            (
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name,
                AttributeValue::String(text),
            ) => self.linkage_name = Some(text.to_string_lossy().into_owned()),
            (gimli::DW_AT_type, _) => self.of = reference,
            (gimli::DW_AT_specification | gimli::DW_AT_abstract_origin, _) => {
                self.origin = reference
            }
            // An expression that adds one constant to the struct's address.
            (gimli::DW_AT_data_member_location, AttributeValue::Block(mut expression)) => {
                use gimli::Reader;
                let offset = expression.skip(1).and_then(|()| expression.read_uleb128());
                self.numbers.extend(offset.ok().map(|offset| (name, offset as usize)));
            }
            _ => self.numbers.extend(value.udata_value().map(|number| (name, number as usize))),
        }
    }

    fn number(&self, name: DwAt) -> Option<usize> {
        self.numbers.get(&name).copied()
    }
}

impl Entries {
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
            members.push(Member { name, bytes, of: self.type_at(of, depth) });
        }
        members
    }

    fn type_at(&mut self, offset: Option<usize>, depth: usize) -> Rc<Type> {
        let Some(offset) = offset.filter(|offset| self.entries.contains_key(offset)) else {
            return Rc::default();
        };
        if let Some(known) = self.types.get(&(offset, depth)) {
            return known.clone();
        }
        let entry = &self.entries[&offset];
        let (of, size) = (entry.of, self.size(Some(offset)));
        let named =
            entry.name.as_deref().and_then(types::scalar_named).filter(|s| s.size() == size);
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
        self.types.entry((offset, depth)).or_insert(Rc::new(new)).clone()
    }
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
