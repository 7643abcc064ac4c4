//! Drops the modifiers that an instruction can do without, and narrows a vector access to one lane.

use super::code::between_commas;
use super::proposals::Change;
use super::{Proposals, PtxView};

#[rustfmt::skip]
const OPTIONAL: [&str; 24] = [
    "ftz", "sat", "satfinite", "relu", "NaN", "uni", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "volatile",
    "weak", "cc", "aligned", "relaxed", "acquire", "release", "acq_rel", "gpu", "sys",
];

pub fn propose(view: &PtxView, proposals: &mut Proposals) {
    let code = &view.code;
    for (at, instruction) in code.sample(code.instructions.iter().enumerate()) {
        let (opcode, words) =
            (instruction.opcode, Vec::from_iter(code.word(instruction.opcode).split('.')));
        let without = |dropped: usize| {
            Change::rewriting(
                at,
                opcode..opcode + 1,
                [&words[..dropped], &words[dropped + 1..]].concat().join("."),
            )
        };
        for (index, word) in words.iter().enumerate().skip(1) {
            if OPTIONAL.contains(word) || word.starts_with("L1::") || word.starts_with("L2::") {
                proposals.add(0.5, without(index));
            }
        }
        let lanes = words.iter().position(|word| matches!(*word, "v2" | "v4" | "v8"));
        let Some(vector) = instruction.operands.iter().find(|it| code.word(it.start) == "{") else {
            continue;
        };
        let members =
            between_commas(code.tokens, vector.start + 1..(vector.end - 1).max(vector.start + 1));
        if lanes.is_none() && members.len() > 1 {
            continue;
        }
        for member in members.iter().map(|member| member.start) {
            let mut change = lanes.map_or(Change::default(), without);
            change.rewritten.push((at, vector.clone(), code.word(member).into()));
            change.reads.extend(code.register_at[member]);
            proposals.add(1.0, change);
        }
    }
}
