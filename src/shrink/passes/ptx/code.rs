//! Def-use information for PTX: the instructions, and the registers that each reads and writes.

use crate::ptx;
use crate::shrink::source::ptx::{Statement, StatementKind, statements};
use crate::shrink::source::{Class, Span, Token};
use rustc_hash::FxHashMap;

/// Instructions whose first operand is not a destination.
#[rustfmt::skip]
const WITHOUT_RESULT: [&str; 12] = [
    "bra", "brx", "bar", "barrier", "nanosleep", "call", "stackrestore", "setmaxnreg", "pmevent", "st", "red", "cp",
];
/// Instructions that have a side effect as well as a result.
const WITH_EFFECT: [&str; 6] = ["atom", "mbarrier", "bar", "barrier", "wgmma", "tcgen05"];
/// With more instructions than this, a pass tries only an evenly spaced sample.
const MAX_SAMPLE_SIZE: usize = 160;

pub struct PtxCode<'a> {
    pub tokens: &'a [Token],
    pub statements: Vec<Statement>,
    pub instructions: Vec<Instruction<'a>>,
    pub registers: Vec<Register>,
    /// For each token, the register that it names in an instruction.
    pub register_at: Vec<Option<usize>>,
    /// For each name, the indices of its tokens.
    pub mentions: FxHashMap<&'a str, Vec<usize>>,
}

pub struct Instruction<'a> {
    pub span: Span,
    /// The index of the header statement of the enclosing function.
    pub function: usize,
    /// The index of the opcode token, which follows any guard predicate.
    pub opcode: usize,
    /// The opcode without its modifiers.
    pub name: &'a str,
    pub operands: Vec<Span>,
    /// The registers that are read, once per occurrence.
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
    /// Whether the instruction has no effect but its results.
    pub is_pure: bool,
}

#[derive(Default)]
pub struct Register {
    /// The width in bits. It is 1 for a predicate, and 0 for a vector.
    pub bits: u32,
    /// The token that names the register in its declaration.
    pub declared: usize,
    pub writers: Vec<usize>,
    /// Pairs of a reading instruction and the token of the operand.
    pub reads: Vec<(usize, usize)>,
}

/// The registers declared in one block. The key is a name, and whether it is the prefix of numbered
/// registers such as `%r<9>`. The value is the declaring token and the width.
type Scope<'a> = FxHashMap<(&'a str, bool), (usize, u32)>;

/// The parts of `span` between the commas that no bracket encloses.
pub fn between_commas(tokens: &[Token], span: Span) -> Vec<Span> {
    let (mut parts, mut start, mut depth) = (Vec::new(), span.start, 0);
    for at in span.clone() {
        match &tokens[at].text[..] {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            "," if depth == 0 => parts.push(std::mem::replace(&mut start, at + 1)..at),
            _ => {}
        }
    }
    parts.push(start..span.end);
    parts.retain(|part| !part.is_empty());
    parts
}

pub fn without_number(name: &str) -> &str {
    name.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

impl<'a> PtxCode<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        let (instructions, registers, mentions) = Default::default();
        let (statements, register_at) = (statements(tokens), vec![None; tokens.len()]);
        let mut code = Self { tokens, statements, instructions, registers, register_at, mentions };
        let (mut scopes, mut known, mut function) = (Vec::<Scope>::new(), FxHashMap::default(), 0);
        for (index, Statement { span, kind, .. }) in code.statements.clone().into_iter().enumerate()
        {
            match kind {
                StatementKind::FunctionHeader => function = index,
                StatementKind::OpenBrace => scopes.push(Scope::default()),
                StatementKind::CloseBrace => drop(scopes.pop()),
                StatementKind::Declaration if code.word(span.start) == ".reg" => {
                    scopes
                        .last_mut()
                        .into_iter()
                        .for_each(|scope| code.declare(span.clone(), scope));
                }
                StatementKind::Instruction => {
                    for at in span.clone().filter(|&at| tokens[at].class == Class::Name) {
                        let name = code.word(at);
                        let find = |scope: &Scope| {
                            scope
                                .get(&(name, false))
                                .or_else(|| scope.get(&(without_number(name), true)))
                                .copied()
                        };
                        let Some((declared, bits)) = scopes.iter().rev().find_map(find) else {
                            continue;
                        };
                        code.register_at[at] =
                            Some(*known.entry((declared, name)).or_insert_with(|| {
                                code.registers.push(Register {
                                    bits,
                                    declared,
                                    ..Register::default()
                                });
                                code.registers.len() - 1
                            }));
                    }
                    code.add_instruction(span, function);
                }
                _ => {}
            }
        }
        for (at, token) in tokens.iter().enumerate().filter(|(_, it)| it.class == Class::Name) {
            code.mentions.entry(&token.text).or_default().push(at);
        }
        code
    }

    fn declare(&self, span: Span, scope: &mut Scope<'a>) {
        let element = self.word(span.start + 1).trim_start_matches('.');
        let bits = if element == "pred" {
            1
        } else {
            ptx::size_of(element).map_or(0, |size| 8 * u32::from(size))
        };
        for at in span.filter(|&at| self.tokens[at].class == Class::Name) {
            scope.insert((self.word(at), self.word(at + 1) == "<"), (at, bits));
        }
    }

    fn add_instruction(&mut self, span: Span, function: usize) {
        let guard = if self.word(span.start) == "@" {
            2 + usize::from(self.word(span.start + 1) == "!")
        } else {
            0
        };
        let opcode = (span.start + guard).min(span.end - 1);
        let operands = between_commas(self.tokens, opcode + 1..(span.end - 1).max(opcode + 1));
        let (spelling, index) = (self.word(opcode), self.instructions.len());
        let name = spelling.split('.').next().unwrap_or_default();
        let has_result = !WITHOUT_RESULT.contains(&name) || spelling.contains(".red.");
        let result = operands.first().filter(|it| has_result && self.word(it.start) != "[");
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for (at, register) in span.clone().filter_map(|at| Some((at, self.register_at[at]?))) {
            if result.is_some_and(|result| result.contains(&at)) {
                writes.push(register);
                self.registers[register].writers.push(index);
            } else {
                reads.push(register);
                self.registers[register].reads.push((index, at));
            }
        }
        let is_pure =
            !writes.is_empty() && !WITH_EFFECT.contains(&name) && !spelling.contains(".cc");
        self.instructions.push(Instruction {
            span,
            function,
            opcode,
            name,
            operands,
            reads,
            writes,
            is_pure,
        });
    }

    pub fn word(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| &token.text)
    }

    pub fn is_mentioned_only_in(&self, name: &str, span: &Span) -> bool {
        self.mentions.get(name).is_none_or(|all| all.iter().all(|at| span.contains(at)))
    }

    /// Whether `instruction` is a root of the data flow: it has a side effect, or nothing reads its
    /// results.
    pub fn is_root(&self, instruction: &Instruction) -> bool {
        !instruction.is_pure
            || instruction.writes.iter().all(|&it| self.registers[it].reads.is_empty())
    }

    /// The register that `instruction` writes, if it writes exactly one.
    pub fn result(&self, instruction: &Instruction) -> Option<usize> {
        let [only] = instruction.writes[..] else { return None };
        Some(only)
    }

    /// An evenly spaced sample of `all`. Its offset depends on the code's size, so that other items
    /// are chosen as the code shrinks.
    pub fn sample<T>(&self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let all = Vec::from_iter(all);
        let step = all.len().div_ceil(MAX_SAMPLE_SIZE).max(1);
        all.into_iter().skip(self.tokens.len() % step).step_by(step)
    }

    /// The index of the `}` statement that matches the `{` statement `open`.
    pub fn closing(&self, open: usize) -> Option<usize> {
        let depth = self.statements.get(open)?.depth;
        let is_match = |it: &Statement| it.kind == StatementKind::CloseBrace && it.depth == depth;
        Some(open + self.statements[open..].iter().position(is_match)?)
    }
}

impl Instruction<'_> {
    pub fn is_guarded(&self) -> bool {
        self.opcode > self.span.start
    }

    pub fn jumps(&self) -> bool {
        matches!(self.name, "bra" | "brx" | "ret" | "exit" | "trap")
    }
}
