//! Replaces a register by an operand, by an earlier value, or by the value that it held in the run.

use super::code::Instruction;
use super::proposals::Change;
use super::{Proposals, PtxCode, PtxView};
use crate::shrink::source::Class;
use rustc_hash::FxHashSet;

/// Maximum ancestors to try in place of a register. An ancestor is a register that it was computed
/// from.
const MAX_ANCESTORS: usize = 6;

/// Proposes to simplify or bypass the instruction that defines a register.
pub fn results(view: &PtxView, proposals: &mut Proposals) {
    let code = &view.code;
    let mut copies = Change::default();
    let mut involved = FxHashSet::default();
    for (at, instruction) in code.instructions.iter().enumerate().filter(|(_, it)| it.name == "mov")
    {
        // Copies that share no register can all be propagated at once.
        if let Some(change) = instruction
            .reads
            .first()
            .filter(|_| instruction.operands.get(1).is_some_and(|it| it.len() == 1))
            .and_then(|_| forwarded(code, at, instruction.operands[1].start))
            && instruction.reads.iter().chain(&instruction.writes).all(|&it| involved.insert(it))
        {
            copies.removed.extend(change.removed);
            copies.rewritten.extend(change.rewritten);
            copies.reads.extend(change.reads);
        }
    }
    proposals.add(1.0, copies);
    for (at, instruction) in code.sample(code.instructions.iter().enumerate()) {
        let Some(result) = code.result(instruction).filter(|_| instruction.operands[0].len() == 1)
        else {
            continue;
        };
        let (bits, name) = (code.registers[result].bits, code.word(instruction.operands[0].start));
        let moving = |value: &str| {
            let kind = if bits == 1 { "pred".into() } else { format!("b{bits}") };
            Change::rewriting(at, instruction.span.clone(), format!("mov.{kind} {name}, {value};"))
        };
        for operand in instruction.operands[1..].iter().filter(|it| it.len() == 1) {
            let register = code.register_at[operand.start];
            let fits =
                register.map_or(instruction.name == "mov", |it| code.registers[it].bits == bits);
            match forwarded(code, at, operand.start) {
                _ if !fits => {}
                Some(change) => proposals.add(1.0, change),
                None => proposals.add(
                    1.0,
                    Change { reads: Vec::from_iter(register), ..moving(code.word(operand.start)) },
                ),
            }
        }
        if !matches!(bits, 1 | 16 | 32 | 64) || is_constant(code, instruction) {
            continue;
        }
        let observed = view.trace.as_ref().and_then(|trace| trace.value(at));
        observed.into_iter().for_each(|value| proposals.add(1.0, moving(&value.to_string())));
        proposals.add(if observed.is_some() { 0.2 } else { 0.5 }, moving("0"));
        proposals.add(0.1, moving("1"));
        // The thread index is a simple value that ptxas cannot constant-fold.
        if bits == 32 {
            proposals.add(0.25, moving("%tid.x"));
        }
    }
}

fn is_constant(code: &PtxCode, instruction: &Instruction) -> bool {
    instruction.name == "mov"
        && code.tokens[instruction.span.end - 2].class == Class::Number
        && instruction.reads.is_empty()
}

/// Deletes the instruction `at`, and replaces each read of its result by the token `operand`.
fn forwarded(code: &PtxCode, at: usize, operand: usize) -> Option<Change> {
    let result = &code.registers[code.result(&code.instructions[at])?];
    let is_plain =
        code.register_at[operand].is_some() || code.tokens[operand].class == Class::Number;
    let is_alone = result.writers.len() == 1 && code.instructions[at].operands[0].len() == 1;
    let rewritten = result
        .reads
        .iter()
        .map(|&(reader, token)| (reader, token..token + 1, code.word(operand).to_owned()));
    (is_plain && is_alone).then(|| Change {
        removed: vec![at],
        rewritten: rewritten.collect(),
        reads: Vec::from_iter(code.register_at[operand]),
        keeps_loads: false,
    })
}

/// Proposes to simplify single source operands.
pub fn operands(view: &PtxView, proposals: &mut Proposals) {
    let code = &view.code;
    let all = || code.instructions.iter().enumerate();
    let roots = code
        .sample(all().filter(|(_, it)| code.is_root(it)))
        .step_by(1 + code.instructions.len() / 500);
    for (at, instruction) in roots.chain(code.sample(all().filter(|(_, it)| !code.is_root(it)))) {
        let sources = instruction.operands.iter().skip(usize::from(!instruction.writes.is_empty()));
        for token in sources.flat_map(Clone::clone) {
            let put = |text: &str| Change::rewriting(at, token..token + 1, text);
            let is_in_an_address = code.word(token - 1) == "[";
            if let Some(register) = code.register_at[token] {
                for (ancestor, name) in ancestors(code, register) {
                    proposals.add(0.5, Change { reads: vec![ancestor], ..put(name) });
                }
                if is_in_an_address {
                    bases(code, register).for_each(|name| proposals.add(0.5, put(name)));
                } else if code.registers[register].bits > 1 {
                    let is_float = code.word(instruction.opcode).ends_with(".f32");
                    proposals.add(0.25, put(if is_float { "0f00000000" } else { "0" }));
                }
            } else if code.word(token) == "+" {
                let end = (token..instruction.span.end).find(|&it| code.word(it) == "]");
                end.into_iter()
                    .for_each(|end| proposals.add(0.5, Change::rewriting(at, token..end, "")));
            } else if let Ok(2..) = code.word(token).parse::<u64>() {
                ["0", "1"].into_iter().for_each(|small| proposals.add(0.1, put(small)));
            }
        }
    }
}

/// The registers that `register` was computed from, the nearest first.
fn all_ancestors(code: &PtxCode, register: usize) -> Vec<usize> {
    let (mut found, mut next) = (indexmap::IndexSet::<_, rustc_hash::FxBuildHasher>::default(), 0);
    found.insert(register);
    while let Some(&child) = found.get_index(next) {
        found.extend(
            code.registers[child].writers.iter().flat_map(|&it| &code.instructions[it].reads),
        );
        next += 1;
    }
    found.into_iter().collect()
}

/// A sample of the ancestors with the same width: the farthest, then at half that distance, and so
/// on.
fn ancestors<'a>(code: &PtxCode<'a>, register: usize) -> Vec<(usize, &'a str)> {
    let mut same_width = all_ancestors(code, register);
    same_width.retain(|&it| code.registers[it].bits == code.registers[register].bits);
    let distances = std::iter::successors(Some(same_width.len() - 1), |far| Some(far / 2))
        .take_while(|&far| far > 0);
    let named = |far: usize| {
        Some((same_width[far], code.word(code.registers[same_width[far]].reads.first()?.1)))
    };
    distances.take(MAX_ANCESTORS).filter_map(named).collect()
}

/// The variables whose address `register` was computed from.
fn bases<'a>(code: &PtxCode<'a>, register: usize) -> impl Iterator<Item = &'a str> {
    let writers =
        all_ancestors(code, register).into_iter().flat_map(|it| &code.registers[it].writers);
    let moves = writers
        .map(|&it| &code.instructions[it])
        .filter(|it| it.name == "mov" && it.reads.is_empty());
    let sources = moves.filter_map(|it| Some(it.operands.get(1)?.start));
    let names = sources.filter(|&at| code.tokens[at].class == Class::Name).map(|at| code.word(at));
    names.filter(|name| !name.starts_with('%')).take(2)
}
