//! Analyses how a decoded function uses its registers, and renumbers them.

use crate::emulator::interpreter::program::{
    Atomic, Barrier, Bulk, Collective, Completion, FIXED_REGISTERS, Instr, Matrix, Mbarrier,
    Operand, OtherEnd, Reg, SINK, SignalledStore, Slot, Slow, Texturing,
};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    Written,
}

/// The live range of one register.
#[derive(Clone, Copy)]
struct LiveRange {
    /// The extended basic block that first mentions the register, and the last instruction that does.
    block: usize,
    end: usize,
    /// The register is written first and used in one block only, so it is dead outside it.
    is_block_local: bool,
    is_read: bool,
    renamed: Option<Reg>,
}

/// Renumbers registers so that short-lived ones share a number. PTX has thousands, which would have
/// to be cleared on each call and would crowd the cache. Returns the registers that must still be
/// cleared, and the new count. `code` begins at instruction `start` of the program.
pub fn compact(code: &mut [Instr], start: usize, count: usize) -> (Range<usize>, usize) {
    let mut ranges: Vec<Option<LiveRange>> = vec![None; count];
    let mut block = 0;
    let entries = jump_targets(code, start);
    for (at, instr) in code.iter_mut().enumerate() {
        block += usize::from(entries[at]);
        visit(instr, &mut |reg, role| {
            let new = LiveRange {
                block,
                end: at,
                is_block_local: role == Role::Written,
                is_read: false,
                renamed: None,
            };
            let range = ranges[*reg as usize].get_or_insert(new);
            range.is_block_local &= range.block == block;
            range.is_read |= role == Role::Read;
            range.end = at;
        });
    }
    let mut next = FIXED_REGISTERS;
    for range in ranges.iter_mut().skip(next as usize).flatten() {
        if !range.is_read {
            (range.renamed, range.is_block_local) = (Some(SINK), false);
        } else if !range.is_block_local {
            range.renamed = Some(next);
            next += 1;
        }
    }
    let (long_lived, mut free, mut dying) = (SINK as usize..next as usize, Vec::new(), Vec::new());
    for (at, instr) in code.iter_mut().enumerate() {
        visit(instr, &mut |reg, _| {
            let Some(range) = ranges[*reg as usize].as_mut().filter(|_| *reg >= FIXED_REGISTERS)
            else {
                return;
            };
            *reg = *range.renamed.get_or_insert_with(|| {
                free.pop().unwrap_or_else(|| {
                    next += 1;
                    next - 1
                })
            });
            if range.is_block_local && range.end == at && !dying.contains(reg) {
                dying.push(*reg);
            }
        });
        free.append(&mut dying);
    }
    (long_lived, next as usize)
}

/// For each instruction, whether anything but the one before it leads there.
fn jump_targets(code: &[Instr], start: usize) -> Vec<bool> {
    let mut is_target = vec![false; code.len()];
    for instr in code {
        let targets = match instr {
            Instr::Jump { target } | Instr::Branch { target, .. } => std::slice::from_ref(target),
            Instr::JumpTable { targets, .. } => targets,
            _ => &[],
        };
        for &target in targets {
            is_target[target as usize - start] = true;
        }
    }
    is_target
}

/// Whether an undefined `result` means a missing `return`, and not an uninitialised variable.
/// In unoptimised code `return x` copies `x`. Without it, the function stores a register that
/// nothing writes, or one that the branches with a `return` fill just before they jump.
pub fn may_omit_return(code: &mut [Instr], result: Slot) -> bool {
    let stored = code.iter().find_map(|instr| match instr {
        Instr::StoreFrame { src, offset, .. } if *offset as usize == result.offset => Some(src.reg),
        _ => None,
    });
    let Some(stored) = stored.filter(|&reg| reg >= FIXED_REGISTERS) else { return false };
    let merged = match writers(code, stored)[..] {
        [] => return true,
        [only] => match code[only] {
            Instr::Mov { src, .. } => writers(code, src.reg),
            _ => return false,
        },
        _ => return false,
    };
    let ends_branch = |&at: &usize| {
        let next = code[at..].iter().find(|instr| !matches!(instr, Instr::Mov { .. }));
        matches!(next, Some(Instr::Jump { .. } | Instr::Branch { .. }))
    };
    !merged.is_empty() && merged.iter().all(ends_branch)
}

pub fn is_mentioned(code: &mut [Instr], wanted: Reg) -> bool {
    let mut is_mentioned = false;
    code.iter_mut().for_each(|instr| visit(instr, &mut |reg, _| is_mentioned |= *reg == wanted));
    is_mentioned
}

fn writers(code: &mut [Instr], wanted: Reg) -> Vec<usize> {
    let mut found = Vec::new();
    for (at, instr) in code.iter_mut().enumerate() {
        visit(instr, &mut |reg, role| {
            found.extend((*reg == wanted && role == Role::Written).then_some(at))
        });
    }
    found
}

/// Calls `each` for every register that `instr` names, the ones that it reads first.
fn visit(instr: &mut Instr, each: &mut impl FnMut(&mut Reg, Role)) {
    match instr {
        Instr::Mov { dst, src } => visit_operands(each, [src], [dst]),
        Instr::Add32 { dst, a, b } | Instr::Add64 { dst, a, b } => {
            visit_operands(each, [a, b], [dst])
        }
        Instr::Compute { dst, src, .. } => visit_operands(each, src, [dst]),
        Instr::Branch { predicate, .. } => each(predicate, Role::Read),
        Instr::LoadFrame { dst, .. } | Instr::Special { dst, .. } => {
            visit_operands(each, [], [dst])
        }
        Instr::StoreFrame { src, .. } | Instr::JumpTable { index: src, .. } => {
            visit_operands(each, [src], [])
        }
        Instr::LoadOne { access, dst, .. } => visit_operands(each, [&mut access.address], [dst]),
        Instr::Load { access, dst, .. } => visit_operands(each, [&mut access.address], dst),
        Instr::Store { access, src } => {
            visit_operands(each, src.iter_mut().chain([&mut access.address]), [])
        }
        Instr::Call(call) => visit_operands(each, [&mut call.target], []),
        Instr::Jump { .. } | Instr::Return => {}
        Instr::Slow(slow) => visit_slow(slow, each),
    }
}

fn visit_slow(slow: &mut Slow, each: &mut impl FnMut(&mut Reg, Role)) {
    match slow {
        Slow::Compute { dst, src, .. } => visit_operands(each, src, [dst]),
        Slow::Pack { dst, parts, .. } => visit_operands(each, parts, [dst]),
        Slow::Unpack { parts, src, .. } => visit_operands(each, [src], parts),
        Slow::StackSave { dst } | Slow::ActiveMask { dst } => {
            visit_operands(each, [], [dst]);
        }
        Slow::IsSpace { dst, address: src, .. }
        | Slow::WidenAddress { dst, src, .. }
        | Slow::Alloca { dst, size: src, .. } => {
            visit_operands(each, [src], [dst]);
        }
        Slow::ProbeResult { dst, .. } | Slow::AsmOutput { dst } => each(dst, Role::Read),
        Slow::StackRestore { src } | Slow::RequireDefined { src, .. } => {
            visit_operands(each, [src], [])
        }
        Slow::Atomic(Atomic { access, elements, .. }) => {
            let operands = elements.iter_mut().flat_map(|(_, operands)| operands);
            visit_operands(each, operands.chain([&mut access.address]), []);
            visit_operands(each, [], elements.iter_mut().map(|(dst, _)| dst));
        }
        Slow::Copy { to, from, filled } => {
            visit_operands(each, [&mut to.address, &mut from.address, filled], [])
        }
        Slow::Collective(Collective { mask, dst, predicate, src, .. }) => {
            visit_operands(each, src.iter_mut().chain([mask]), [dst, predicate]);
        }
        Slow::Barrier(Barrier { number, threads, reduction, .. }) => {
            visit_operands(each, threads.iter_mut().chain([number]), []);
            if let Some((_, dst, predicate)) = reduction {
                visit_operands(each, [predicate], [dst]);
            }
        }
        Slow::Bulk(Bulk { shared, far: endpoint, completion, .. }) => {
            match endpoint {
                OtherEnd::Flat { address, size, ignored: [left, right], .. } => {
                    visit_operands(each, [address, size, left, right], [])
                }
                OtherEnd::Tensor { map, corner, .. } => {
                    visit_operands(each, corner.iter_mut().chain([map]), [])
                }
            }
            visit_operands(each, completion.iter_mut().flat_map(operands_of).chain([shared]), []);
        }
        Slow::SignalledStore(SignalledStore { access, src, completion, .. }) => {
            visit_operands(
                each,
                operands_of(completion).chain(src).chain([&mut access.address]),
                [],
            );
        }
        Slow::Clear { to, size, .. } => visit_operands(each, [&mut to.address, size], []),
        Slow::Mbarrier(Mbarrier { access, value, dst, .. }) => {
            visit_operands(each, [&mut access.address, value], [dst])
        }
        Slow::MapClusterAddress { dst, address, rank, .. } => {
            visit_operands(each, rank.iter_mut().chain([address]), [dst])
        }
        Slow::Matrix(Matrix { work: operation, dst }) => {
            visit_operands(each, operation.operands(), dst)
        }
        Slow::Texturing(Texturing { handle, layer, coordinates, src, dst, .. }) => {
            visit_operands(
                each,
                coordinates.iter_mut().chain(src).chain(layer).chain([handle]),
                dst,
            );
        }
        Slow::Fence(_)
        | Slow::ClusterArrive { .. }
        | Slow::ClusterWait
        | Slow::Commit(_)
        | Slow::Await { .. }
        | Slow::AwaitLaunch
        | Slow::ReleaseLaunch
        | Slow::Nothing
        | Slow::Exit
        | Slow::Trap
        | Slow::FellOff
        | Slow::Refuse(_) => {}
    }
}

fn operands_of(completion: &mut Completion) -> impl Iterator<Item = &mut Operand> {
    completion.multicast.iter_mut().chain([&mut completion.barrier])
}

fn visit_operands<'i>(
    each: &mut impl FnMut(&mut Reg, Role),
    read: impl IntoIterator<Item = &'i mut Operand>,
    written: impl IntoIterator<Item = &'i mut Reg>,
) {
    read.into_iter().for_each(|operand| each(&mut operand.reg, Role::Read));
    written.into_iter().for_each(|reg| each(reg, Role::Written));
}
