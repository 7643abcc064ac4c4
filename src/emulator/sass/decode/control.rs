//! Branches, calls, convergence and barriers.

use super::reader::{Reader, WORD};
use crate::emulator::sass::instruction::{
    Action, Control, RegisterPart, Source, SourceKind, Special, Target,
};
use crate::emulator::sass::syntax::OperandKind;
use crate::emulator::semantics::warp::Vote;
use crate::ptx::cubin::INSTRUCTION_BYTES;

pub fn decode(opcode: &str, reader: &mut Reader) -> Option<Action> {
    // These modifiers state what the compiler knows about convergence, or count the call depth.
    reader.ignore(&["RECONVERGENT", "RELIABLE", "U", "NOINC", "NODEC", "DEFER_BLOCKING"]);
    Some(Action::Control(match opcode {
        "NOP" | "ENDCOLLECTIVE" | "PREEXIT" | "ACQBULK" => return Some(Action::Nothing),
        // The simulator has no latency, so there is nothing to wait for.
        "DEPBAR" => {
            reader.flag("LE");
            while reader.take().is_some() {}
            return Some(Action::Nothing);
        }
        "BMOV" => return move_barrier(reader),
        "B2R" => {
            reader.flag("RESULT").then_some(())?;
            reader.target(false)?;
            reader.predicate_target();
            reader.sources.push(Source::of(SourceKind::Special(Special::Reduced)));
            return Some(Action::Compute(Box::new(|&[reduced, ..]| {
                [reduced, (reduced != 0).into(), 0]
            })));
        }
        "LEPC" => {
            reader.target(true)?;
            if reader.peek().is_some() {
                label(reader)?
            } else {
                reader.constant(reader.context.address)
            }
            return Some(Action::Move(Box::new(|values| [values[0], 0, 0])));
        }
        "YIELD" => Control::Yield,
        "NANOSLEEP" => reader.words(1).map(|()| Control::Yield)?,
        "BPT" => reader.flag("TRAP").then(|| reader.number())?.map(|_| Control::Trap)?,
        "EXIT" => {
            reader.extra_guard();
            Control::Exit
        }
        "BRA" | "BRX" | "BRXU" | "CALL" | "RET" => jump(opcode, reader)?,
        "BSSY" => {
            let barrier = barrier(reader)?;
            reader.number().map(|_| Control::SetConvergence(barrier))?
        }
        "BSYNC" => Control::Converge(barrier(reader)?),
        "BREAK" => {
            reader.extra_guard();
            Control::LeaveConvergence(barrier(reader)?)
        }
        "WARPSYNC" => {
            if reader.flag("ALL") {
                reader.constant(WORD)
            } else {
                reader.words(1)?
            }
            // Lanes with different masks are released separately in any case.
            reader.flag("EXCLUSIVE");
            let is_collective = reader.flag("COLLECTIVE");
            if is_collective {
                reader.number()?;
            }
            Control::SyncWarp { is_collective }
        }
        "BAR" => block_barrier(reader)?,
        _ => return None,
    }))
}

fn label(reader: &mut Reader) -> Option<()> {
    let printed = reader.number()?;
    reader.constant(printed.wrapping_add(reader.context.shift));
    Some(())
}

/// A call leaves its return address to other instructions, so all of these only jump.
fn jump(opcode: &str, reader: &mut Reader) -> Option<Control> {
    reader.extra_guard();
    if let Some(test) = reader.one_of(&["DIV", "CONV"]).filter(|_| opcode == "BRA") {
        reader.words(1)?;
        return label(reader).map(|()| Control::JumpIfConverged(test == "CONV"));
    }
    if opcode != "BRA" && matches!(reader.peek()?.kind, OperandKind::Register(_)) {
        reader.bits(true)?;
    }
    match (opcode, reader.one_of(&["REL", "ABS"])) {
        ("BRA", None) | ("CALL" | "RET", Some("REL")) => label(reader)?,
        ("BRX" | "BRXU", None) => {
            reader.constant(reader.context.address + INSTRUCTION_BYTES as u64);
            reader.bits(true)?;
        }
        ("CALL" | "RET", Some(_)) if reader.peek().is_some() => reader.bits(true)?,
        ("CALL", Some(_)) => {}
        _ => return None,
    }
    Some(Control::Jump)
}

fn barrier(reader: &mut Reader) -> Option<usize> {
    reader
        .name()?
        .strip_prefix('B')?
        .parse()
        .ok()
        .filter(|number| *number < crate::emulator::sass::layout::CONVERGENCE_BARRIERS)
}

/// Saves a convergence barrier across a call, or restores it.
fn move_barrier(reader: &mut Reader) -> Option<Action> {
    reader.flag("32").then_some(())?;
    if matches!(reader.peek()?.kind, OperandKind::Name(_)) {
        let barrier = barrier(reader)?;
        reader.targets.push(Target::Barrier(barrier));
        reader.words(1)?;
    } else {
        reader.target(false)?;
        let (barrier, clears) = (barrier(reader)?, reader.flag("CLEAR"));
        reader.sources.push(Source::of(SourceKind::Barrier(barrier)));
        reader.targets.extend(clears.then_some(Target::Barrier(barrier)));
    }
    Some(Action::Move(Box::new(|values| [values[0], 0, 0])))
}

fn block_barrier(reader: &mut Reader) -> Option<Control> {
    let mode = reader.one_of(&["SYNC", "ARV", "RED"])?;
    reader.words(1)?;
    if reader.peek().is_none() || reader.is_at_predicate() {
        reader.constant(0)
    } else {
        reader.words(1)?
    }
    if let [Source { kind: SourceKind::Register(first), .. }, count] = &mut reader.sources[..]
        && matches!(count.kind, SourceKind::Register(second) if second == *first)
    {
        // One register holds both the barrier's number and the thread count.
        count.part = RegisterPart::From(16);
    }
    let mut reduction = None;
    if mode == "RED" {
        reader.predicate()?;
        reduction = Some(match reader.one_of(&["POPC", "AND", "OR"])? {
            "POPC" => Vote::Count,
            "AND" => Vote::All,
            _ => Vote::Any,
        });
    }
    Some(Control::SyncBlock { waits: mode != "ARV", reduction })
}
