//! Probes: variables that are added to a source to learn the PTX names of its kernels and
//! variables.

use super::{Compiled, Unit};
use crate::ptx::{self, Ptx, names};
use std::fmt::Write;

const PROBE: &str = "__reduce_symbol_";
/// The file name that a `#line` directive gives to the probes.
pub(super) const PROBE_FILE: &str = "launch file";

impl Unit {
    /// Returns the source, followed by a variable for each symbol that holds its address. This
    /// instantiates templates, and makes the compiler write each mangled name into the PTX.
    pub fn with_probes(&self) -> String {
        // A managed variable's address is not a constant. To a kernel, it is a plain device
        // variable.
        let source = self.text.replace("__managed__", "__device__ ");
        let mut text = format!("{source}\n#line 1 \"{PROBE_FILE}\"\n");
        let symbols = self.symbols.iter().enumerate();
        for (index, symbol) in symbols.filter(|(_, symbol)| !names::is_unnameable(symbol)) {
            let _ = writeln!(text, "__device__ auto {PROBE}{index} = {symbol};");
        }
        text
    }

    /// Reads the probes in the PTX of `with_probes`, and removes their initialisers, since taking a
    /// kernel's address would make the driver require dynamic parallelism.
    pub fn read_probes(&self, text: &str, log: &str) -> Compiled<Ptx> {
        let (text, addresses) = ptx::take_addresses(text, PROBE);
        let mut ptx = Ptx::new(text);
        ptx.warnings = log.lines().rev().filter_map(warning).collect();
        ptx.symbols = vec![String::new(); self.symbols.len()];
        for (index, name) in addresses {
            ptx.symbols.get_mut(index).into_iter().for_each(|symbol| name.clone_into(symbol));
        }
        ptx.with_symbols(&self.symbols)
    }
}

/// Parses a warning, which the front end prints as `FILE(LINE): warning #549-D: ...`.
fn warning(line: &str) -> Option<(u32, Option<(String, u32)>)> {
    let (head, rest) = line.split_once('#')?;
    let place = head.split_once("): ").and_then(|(place, _)| place.rsplit_once('('));
    let place = place.and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
    Some((rest.split_once("-D")?.0.parse().ok()?, place))
}
