//! The disassembly of one cubin, split from the output of one `nvdisasm` call on many cubins.

use crate::ptx::cubin::{Cubin, INSTRUCTION_BYTES};

#[derive(Clone, Debug)]
pub struct Listing {
    /// The address of the first instruction. Printed branch targets include it.
    pub(super) base: u64,
    pub(super) lines: Vec<String>,
}

/// A cubin's instructions alone, which can be concatenated with those of other cubins.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MachineCode {
    pub architecture: u32,
    pub bytes: Vec<u8>,
}

impl MachineCode {
    pub fn of(cubin: &[u8]) -> Option<Self> {
        Cubin::read(cubin, 0)
            .map(|cubin| Self { architecture: cubin.architecture, bytes: cubin.code })
    }
}

impl Listing {
    /// Splits the disassembly of concatenated machine code, whose parts have these `lengths`. A
    /// part gets `None` if any of its instructions is missing: an `nvdisasm` that is too old
    /// silently omits some.
    pub fn split(printed: &str, lengths: impl IntoIterator<Item = usize>) -> Vec<Option<Self>> {
        let mut lines = printed.lines().filter_map(address_and_text).peekable();
        let mut base = 0;
        let next = |length: usize| {
            let (start, end) = (base, base + length as u64);
            base = end;
            let own = Vec::from_iter(std::iter::from_fn(|| lines.next_if(|it| it.0 < end)));
            own.iter()
                .map(|it| it.0)
                .eq((start..end).step_by(INSTRUCTION_BYTES))
                .then(|| Self { base: start, lines: own.into_iter().map(|it| it.1).collect() })
        };
        lengths.into_iter().map(next).collect()
    }
}

/// The line of the source that `nvdisasm -g` gives for the instruction of this index and text.
pub fn source_line(printed: &str, (index, text): (usize, &str), file: &str) -> Option<u32> {
    let (mut line, mut instructions) = (None, 0);
    for printed in printed.lines() {
        if let Some(locations) = printed.trim_start().strip_prefix("//## File") {
            // An inlined function's location comes first, and then those of its callers.
            let own = locations.split_once(&format!("{file}\", line ")).map(|(_, rest)| rest);
            line = own.and_then(|rest| rest.split(' ').next()?.parse().ok());
        } else if let Some((_, found)) = address_and_text(printed) {
            if instructions == index {
                return line.filter(|_| found == text);
            }
            instructions += 1;
        }
    }
    None
}

fn address_and_text(line: &str) -> Option<(u64, String)> {
    let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let text = rest.split_once(';')?.0.split("(*").next()?.trim().replace(".reuse", "");
    Some((u64::from_str_radix(address, 16).ok()?, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_invalidates_only_its_own_listing() {
        let printed = "\t.headerflags @\"x\"\n /*0000*/ NOP;\n /*0020*/ MOV R1, R2.reuse ;\n /*0030*/ EXIT ;\n";
        let listings = Listing::split(printed, [32, 32, 16]);
        let lines = Vec::from_iter(listings.iter().map(|it| Some(it.as_ref()?.lines.join("|"))));
        assert_eq!(lines, [None, Some("MOV R1, R2|EXIT".into()), None]);
    }
}
