//! Deletes stores, barriers and other side effects, together with the instructions that only they
//! need.

use super::proposals::Change;
use super::{Proposals, PtxCode, PtxView};

/// Maximum groups of instructions to propose for each group size.
const MAX_GROUPS: usize = 32;

pub fn propose(view: &PtxView, proposals: &mut Proposals) {
    let code = &view.code;
    let all = 0..code.instructions.len();
    let is_root =
        |&at: &usize| code.is_root(&code.instructions[at]) && !code.instructions[at].jumps();
    let roots = Vec::from_iter(all.clone().filter(is_root));
    let is_result = |&at: &usize| {
        let spelling = code.word(code.instructions[at].opcode);
        code.instructions[at].name == "st"
            && ![".shared", ".local", ".param"].iter().any(|it| spelling.contains(it))
    };
    let stores = Vec::from_iter(roots.iter().copied().filter(is_result));
    // Keep only one store. If that writes the wrong value, its backward slice is all that the fault
    // needs.
    for &kept in code.sample(&stores).step_by(stores.len().min(160).div_ceil(MAX_GROUPS).max(1)) {
        proposals.add(0.5, Change::removing(stores.iter().copied().filter(|&it| it != kept)));
    }
    proposals.add(1.0, Change::removing(stores));
    let sizes = std::iter::successors(Some(roots.len()), |size| Some(size.div_ceil(2)));
    for size in sizes.take_while(|&size| size > 1 && size * MAX_GROUPS >= roots.len()) {
        for group in roots.chunks(size) {
            proposals.add(
                1.0,
                Change::removing(group.iter().copied().filter(|&it| is_removable(code, it))),
            );
        }
    }
    // An instruction can also be deleted if another one writes its register, as when a value is
    // updated in place.
    let is_redundant = |&at: &usize| is_removable(code, at) && !code.instructions[at].jumps();
    for at in code.sample(roots).chain(code.sample(all.filter(is_redundant))) {
        proposals.add(1.0, Change::removing([at]));
        // Also try keeping the instructions that feed this one, which may be what crashes the
        // compiler.
        proposals.add_deletion(0.2, [code.instructions[at].span.clone()], Vec::new());
    }
    proposals.add(2.0, Change::removing(dead_cycles(code)));
}

fn is_removable(code: &PtxCode, at: usize) -> bool {
    let mut results = code.instructions[at].writes.iter().map(|&it| &code.registers[it]);
    results.all(|register| register.reads.is_empty() || register.writers.len() > 1)
}

/// The instructions that no root depends on, such as the counter of a deleted loop.
fn dead_cycles(code: &PtxCode) -> Vec<usize> {
    let mut is_needed = Vec::from_iter(code.instructions.iter().map(|it| code.is_root(it)));
    let mut pending = Vec::from_iter((0..is_needed.len()).filter(|&at| is_needed[at]));
    while let Some(at) = pending.pop() {
        let writers =
            code.instructions[at].reads.iter().flat_map(|&it| &code.registers[it].writers);
        pending.extend(writers.filter(|&&writer| !std::mem::replace(&mut is_needed[writer], true)));
    }
    (0..is_needed.len()).filter(|&at| !is_needed[at]).collect()
}
