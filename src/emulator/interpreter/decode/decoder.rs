//! The state of decoding one function. Other files add a method for each family of instructions.

use super::linker::Linker;
use super::scope::Scopes;
use super::source::LineTracker;
use crate::emulator::interpreter::program::{Function, Instr, Slot, Slow, Source};
use rustc_hash::FxHashMap;

pub struct Decoder<'l, 'a> {
    pub linker: &'l mut Linker<'a>,
    pub scopes: Scopes<'a>,
    pub function: Function,
    /// The local depot: the frame's area for the C++ local variables.
    pub depot: Option<Slot>,
    pub depot_name: &'a str,
    /// Where locals start within the depot, each with its index in `Function::locals`.
    pub local_starts: FxHashMap<usize, usize>,
    /// From a `used_bytes_mask` pragma, for the next load.
    pub needed_bytes: Option<u8>,
    pub in_asm: bool,
    pub jump_tables: FxHashMap<&'a str, Vec<&'a str>>,
    /// Each jump whose target is not known yet: its index, its scope, and its label.
    pub unresolved: Vec<(usize, usize, &'a str)>,
    pub labels: FxHashMap<(usize, &'a str), u32>,
    pub lines: LineTracker,
    /// The start of the current sequence of straight-line code from one source position.
    pub sequence_start: usize,
}

impl<'l, 'a> Decoder<'l, 'a> {
    pub fn new(linker: &'l mut Linker<'a>, function: Function) -> Self {
        let start = linker.program.code.len();
        Self {
            linker,
            scopes: Scopes::new(),
            function,
            depot: None,
            depot_name: "",
            local_starts: FxHashMap::default(),
            needed_bytes: None,
            in_asm: false,
            jump_tables: FxHashMap::default(),
            unresolved: Vec::new(),
            labels: FxHashMap::default(),
            lines: LineTracker::default(),
            sequence_start: start,
        }
    }

    pub fn here(&self) -> usize {
        self.linker.program.code.len()
    }

    pub fn emit(&mut self, instr: Instr) {
        // The compiler also emits snippets of assembly, which it puts in braces.
        let own = self.lines.own && !self.in_asm && self.scopes.current == 0;
        self.linker.program.code.push(instr);
        let LineTracker { site, in_template_header, .. } = self.lines;
        self.linker.program.sources.push(Source { site, own, in_template_header, expanded: false });
    }

    pub fn emit_slow(&mut self, slow: Slow) {
        self.emit(Instr::Slow(Box::new(slow)));
    }
}
