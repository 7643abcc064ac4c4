//! Simplifies control flow: removes branches, loops and guard predicates.

use super::proposals::Change;
use super::{Proposals, PtxCode, PtxView};
use crate::shrink::source::ptx::StatementKind;

pub fn propose(view: &PtxView, proposals: &mut Proposals) {
    let code = &view.code;
    let all = || code.instructions.iter().enumerate();
    let unguarded = |at: usize| {
        (at, code.instructions[at].span.start..code.instructions[at].opcode, String::new())
    };
    if let Some(trace) = &view.trace {
        let never_run = Change::removing(all().map(|(at, _)| at).filter(|&at| !trace.has_run(at)));
        let always = all()
            .filter(|(at, it)| it.is_guarded() && trace.has_run(*at) && !trace.was_skipped(*at));
        proposals.add(
            4.0,
            Change {
                rewritten: always.map(|(at, _)| unguarded(at)).collect(),
                ..never_run.clone()
            },
        );
        proposals.add(2.0, never_run);
    }
    let plain = all().filter(|(_, it)| it.is_guarded() && !it.jumps());
    proposals.add(
        0.5,
        Change { rewritten: plain.map(|(at, _)| unguarded(at)).collect(), ..Change::default() },
    );
    let falls_through =
        all().filter(|(at, it)| it.name == "bra" && branch_target(code, *at) == Some(at + 1));
    proposals.add(4.0, Change::removing(falls_through.map(|(at, _)| at)));
    for (at, instruction) in code.sample(all().filter(|(_, it)| it.is_guarded() || it.jumps())) {
        if instruction.is_guarded() {
            proposals.add(1.0, Change { rewritten: vec![unguarded(at)], ..Change::default() });
        }
        if !instruction.jumps() {
            continue;
        }
        // Assume that the branch is never taken, so a loop runs once. Or assume that it is always
        // taken, and delete what it skips.
        proposals.add(1.0, Change::removing([at]));
        match branch_target(code, at) {
            Some(later) if later > at => proposals.add(0.7, Change::removing(at..later)),
            Some(earlier) => proposals.add(0.5, Change::removing(earlier..=at)),
            None => {}
        }
    }
    // Delete everything after some instruction, up to the end of its function.
    for (at, instruction) in code.sample(all()).step_by(8) {
        let rest = all().skip(at + 1).take_while(|(_, it)| it.function == instruction.function);
        proposals.add(0.25, Change::removing(rest.map(|(at, _)| at)));
    }
}

/// The index of the instruction that the branch `at` jumps to.
fn branch_target(code: &PtxCode, at: usize) -> Option<usize> {
    let branch = Some(&code.instructions[at]).filter(|it| it.name == "bra")?;
    let label = code.word(branch.operands.first()?.start);
    let function = code.statements[branch.function].span.start;
    let is_label = |&&token: &&usize| {
        let statement = code.statements.partition_point(|it| it.span.end <= token);
        token > function && code.statements[statement].kind == StatementKind::Label
    };
    let token = *code.mentions.get(label)?.iter().find(is_label)?;
    Some(code.instructions.partition_point(|it| it.span.start < token))
}
