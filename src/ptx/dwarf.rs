//! Reads the DWARF of a `-G` module, which PTX spells out as lists of numbers and labels.

use super::{DEPOT, Lexer, Module, Token};
use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, Reader};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The debugging information entries (DIEs) of a module.
#[derive(Default)]
pub struct Entries {
    /// The entries, by their offset in `.debug_info`.
    pub by_offset: HashMap<usize, Entry>,
    /// Each reference to a local depot (see `DEPOT`). The index here, counted from 1, is used as
    /// the depot's address.
    depots: Vec<String>,
}

/// One DWARF entry, with the attributes that matter here.
#[derive(Default)]
pub struct Entry {
    pub tag: Option<DwTag>,
    pub name: Option<String>,
    pub linkage_name: Option<String>,
    /// The offset of the entry's type, or of the type that it qualifies, holds or points at.
    pub of: Option<usize>,
    /// The offset of the declaration that this entry completes.
    pub origin: Option<usize>,
    pub children: Vec<usize>,
    constants: HashMap<DwAt, usize>,
    /// A variable's location: a base address and an offset.
    location: Option<(u64, usize)>,
}

/// A C++ variable in a function's area of local memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Local {
    pub start: usize,
}

impl Entries {
    /// Stops at anything that it cannot read: no result depends on complete debug information.
    pub fn read(module: &Module) -> Self {
        let mut entries = Self::default();
        let [info, abbreviations] = ["debug_info", "debug_abbrev"]
            .map(|name| entries.assemble(module.sections.get(name).copied().unwrap_or_default()));
        let _ = entries.read_unit(&info, &abbreviations);
        entries
    }

    /// A section's bytes. Labels that only a linker could fill in become zeros.
    fn assemble(&mut self, section: &str) -> Vec<u8> {
        let (mut lexer, mut bytes) = (Lexer::new(section), Vec::new());
        let mut size = 1;
        loop {
            match lexer.take() {
                Token::End => return bytes,
                Token::Directive(width @ ("b8" | "b16" | "b32" | "b64")) => {
                    size = super::size_of(width).map_or(1, usize::from);
                }
                Token::Mark(b',') => {}
                _ => continue,
            }
            let value = match lexer.peek() {
                Token::Word(label) if label.starts_with(DEPOT) => {
                    self.depots.push(label.to_owned());
                    self.depots.len() as u64
                }
                Token::Word(_) | Token::Directive(_) => 0,
                _ => lexer.integer().unwrap_or(0),
            };
            bytes.extend(&value.to_le_bytes()[..size]);
        }
    }

    fn read_unit(&mut self, info: &[u8], abbreviations: &[u8]) -> gimli::Result<()> {
        let Some(unit) = gimli::DebugInfo::new(info, LittleEndian).units().next()? else {
            return Ok(());
        };
        let abbreviations =
            unit.abbreviations(&gimli::DebugAbbrev::new(abbreviations, LittleEndian))?;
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
            if let Some(parent) = parents.last().and_then(|it| self.by_offset.get_mut(it)) {
                parent.children.push(offset);
            }
            parents.extend(abbreviation.has_children().then_some(offset));
            self.by_offset.insert(offset, entry);
        }
        Ok(())
    }

    /// The local variables by the name of their depot, in the order of their addresses.
    pub fn locals(&self) -> HashMap<String, Vec<Local>> {
        let mut locals = HashMap::<String, Vec<Local>>::new();
        for entry in self.by_offset.values() {
            if let Some((address, start)) = entry.location
                && let Some(depot) = self.depots.get((address as usize).wrapping_sub(1))
            {
                locals.entry(depot.clone()).or_default().push(Local { start });
            }
        }
        locals.values_mut().for_each(|locals| locals.sort_unstable());
        locals
    }
}

impl Entry {
    fn take(&mut self, name: DwAt, value: AttributeValue<Bytes>) {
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
            (gimli::DW_AT_location, AttributeValue::Block(expression)) => {
                self.location = location(expression);
            }
            (gimli::DW_AT_data_member_location, AttributeValue::Block(expression)) => {
                self.constants.extend(added_constant(expression).map(|offset| (name, offset)));
            }
            _ => self.constants.extend(value.udata_value().map(|number| (name, number as usize))),
        }
    }

    pub fn number(&self, name: DwAt) -> Option<usize> {
        self.constants.get(&name).copied()
    }
}

/// Reads an expression that is an address, with or without a constant added to it.
fn location(mut expression: Bytes) -> Option<(u64, usize)> {
    expression.read_u8().ok().filter(|&operation| operation == gimli::DW_OP_addr.0)?;
    Some((expression.read_u64().ok()?, added_constant(expression).unwrap_or(0)))
}

fn added_constant(mut expression: Bytes) -> Option<usize> {
    expression.read_u8().ok().filter(|&operation| operation == gimli::DW_OP_plus_uconst.0)?;
    expression.read_uleb128().ok().map(|constant| constant as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_are_read_in_both_spellings_and_only_inside_the_expression() {
        // Each entry is a variable with a location, and then a line number of two bytes.
        let text = ".section .debug_abbrev { .b8 1, 52, 0, 2, 10, 59, 5, 0, 0, 0 }
            .section .debug_info { .b32 52 .b8 2, 0 .b32 .debug_abbrev .b8 8
            .b8 1 .b8 12 .b8 3 .b64 __local_depot0 .b8 35 .b8 144,1 .b8 98,105
            .b8 1 .b8 12 .b8 3 .b64 __local_depot1 .b8 35 .b8 208 .b8 2 .b16 0
            .b8 1 .b8 9 .b8 3 .b64 __local_depot2 .b8 35 .b8 4 }";
        let locals = Entries::read(&Module::parse(text)).locals();
        let starts = [0, 1, 2].map(|number| locals[&format!("{DEPOT}{number}")][0].start);
        assert_eq!(starts, [144, 336, 0]);
    }
}
