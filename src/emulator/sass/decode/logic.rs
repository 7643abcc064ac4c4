//! Moves, selections, bit operations, and the instructions on predicates.

use super::eval::{compute, like_ptx, ptx_eval};
use super::reader::{Reader, WORD};
use crate::emulator::sass::instruction::{Action, Source, SourceKind, Target};
use crate::emulator::sass::syntax::OperandKind;

pub fn decode(opcode: &str, reader: &mut Reader) -> Option<Action> {
    match opcode {
        "MOV" => {
            let is_wide = reader.flag("64");
            reader.target(is_wide)?;
            reader.bits(is_wide)?;
            Some(Action::Move(Box::new(|values| [values[0], 0, 0])))
        }
        "SEL" => {
            let is_wide = reader.flag("64");
            reader.target(is_wide)?;
            (0..2).try_for_each(|_| reader.bits(is_wide))?;
            reader.predicate()?;
            like_ptx("selp.b64")
        }
        "LOP3" => lop3(reader),
        "PLOP3" => predicate_logic(reader),
        "ISETP" => comparison(reader),
        "SHF" => funnel_shift(reader),
        "PRMT" => {
            let mode =
                reader.one_of(&["F4E", "B4E", "RC8", "ECL", "ECR", "RC16"]).unwrap_or_default();
            reader.target(false)?;
            reader.words(3)?;
            reader.sources.swap(1, 2);
            like_ptx(&format!("prmt.b32.{}", mode.to_lowercase()))
        }
        "POPC" | "BREV" | "FLO" | "SGXT" | "BMSK" => bit_operation(opcode, reader),
        "P2R" | "P2UR" => {
            let from = byte_of(reader.one_of(&["B1", "B2", "B3"]));
            reader.target(false)?;
            let is_uniform = all_predicates(reader)?;
            reader.sources.push(Source::of(SourceKind::Predicates { is_uniform }));
            reader.words(2)?;
            compute(move |&[predicates, rest, mask, ..]| {
                (rest & !((mask & 0xff) << from)) | ((predicates & mask) << from)
            })
        }
        "R2P" | "R2UP" => {
            let is_uniform = all_predicates(reader)?;
            reader.words(1)?;
            let mask = if reader.peek().is_some() { reader.number()? as u8 } else { u8::MAX };
            reader.targets.push(Target::Predicates { is_uniform, mask });
            compute(|values| values[0])
        }
        _ => None,
    }
}

fn byte_of(name: Option<&str>) -> u32 {
    name.and_then(|name| name[1..].parse().ok()).map_or(0, |byte: u32| 8 * byte)
}

/// Consumes `PR` or `UPR`, the whole predicate file, and returns whether it is the uniform one.
fn all_predicates(reader: &mut Reader) -> Option<bool> {
    reader.name().filter(|name| matches!(*name, "PR" | "UPR")).map(|name| name == "UPR")
}

/// Each bit of `table` is the result for one combination of the operands' bits.
fn look_up(table: u64, [a, b, c]: [u64; 3]) -> u64 {
    let either = |bits: u64, is_set: bool| if is_set { bits } else { !bits };
    let rows = (0..8).filter(|row| table >> row & 1 == 1);
    rows.fold(0, |all, row| {
        all | (either(a, row & 4 != 0) & either(b, row & 2 != 0) & either(c, row & 1 != 0))
    })
}

fn lop3(reader: &mut Reader) -> Option<Action> {
    let needs_both = reader.flag("PAND");
    reader.flag("LUT").then_some(())?;
    reader.predicate_target();
    reader.target(false)?;
    reader.targets.swap(0, 1);
    reader.words(3)?;
    let table = reader.number()?;
    reader.predicate()?;
    Some(Action::Compute(Box::new(move |&[a, b, c, other, ..]| {
        let word = look_up(table, [a, b, c]) & WORD;
        let any = u64::from(word != 0);
        [word, if needs_both { any & other } else { any | other }, 0]
    })))
}

fn predicate_logic(reader: &mut Reader) -> Option<Action> {
    reader.flag("LUT").then_some(())?;
    (0..2).for_each(|_| reader.predicate_target());
    for _ in 0..3 {
        match reader.peek()? {
            operand if matches!(operand.kind, OperandKind::Predicate(_)) => reader.predicate()?,
            operand if operand.suffix == "SIGN" => reader.bits(false)?,
            _ => return None,
        }
    }
    let tables = [reader.number()?, reader.number()?, 0];
    Some(Action::Compute(Box::new(move |&[a, b, c, ..]| {
        tables.map(|table| look_up(table, [a, b, c]) & 1)
    })))
}

/// Consumes the Boolean operation that combines a comparison's result with a predicate.
pub fn bool_op(reader: &mut Reader) -> Option<fn(u64, u64) -> u64> {
    Some(match reader.option(&["AND", "OR", "XOR"])? {
        "AND" => |a, b| a & b,
        "OR" => |a, b| a | b,
        _ => |a, b| a ^ b,
    })
}

/// `ISETP`. With `EX` it compares the high words, and the last predicate is the result for the low
/// words.
fn comparison(reader: &mut Reader) -> Option<Action> {
    let (relation, combine) =
        (reader.word(&["LT", "LE", "GT", "GE", "EQ", "NE"]), bool_op(reader)?);
    let kind = reader.one_of(&["U32", "S32", "U64", "S64"]).unwrap_or("S32").to_lowercase();
    let (test, is_extended) = (ptx_eval(&format!("setp.{relation}.{kind}"))?, reader.flag("EX"));
    (0..2).for_each(|_| reader.predicate_target());
    (0..2).try_for_each(|_| reader.bits(kind.ends_with("64")))?;
    (0..=u8::from(is_extended)).try_for_each(|_| reader.predicate())?;
    Some(Action::Compute(Box::new(move |&[a, b, other, low_result, ..]| {
        let holds = if is_extended && a == b { low_result } else { test(a, b, 0) };
        [combine(holds, other), combine(holds ^ 1, other), 0]
    })))
}

fn funnel_shift(reader: &mut Reader) -> Option<Action> {
    let is_left = reader.one_of(&["L", "R"])? == "L";
    let (wraps, is_high) = (reader.option(&["W"]).is_some(), reader.flag("HI"));
    let kind = reader.one_of(&["U32", "S32", "U64", "S64"])?;
    let (is_signed, width) = (kind.starts_with('S'), if kind.ends_with("64") { 64 } else { 32 });
    reader.target(false)?;
    reader.words(3)?;
    compute(move |&[low, shift, high, ..]| {
        let (pair, shift) =
            ((high << 32) | low, if wraps { shift % width } else { shift.min(width) });
        let pair = if is_signed { i128::from(pair as i64) } else { i128::from(pair) };
        (if is_left { pair << shift } else { pair >> shift }) as u64 >> if is_high { 32 } else { 0 }
    })
}

fn bit_operation(opcode: &str, reader: &mut Reader) -> Option<Action> {
    let mut kind = || if reader.flag("U32") { "u32" } else { "s32" };
    let (mnemonic, operands) = match opcode {
        "POPC" => ("popc.b32".into(), 1),
        "BREV" => ("brev.b32".into(), 1),
        "FLO" => (format!("bfind.{}", kind()), 1),
        "SGXT" => (format!("szext.{}", kind()), 2),
        _ => ("bmsk.b32".into(), 2),
    };
    let mode = match operands {
        2 if reader.flag("W") => "wrap",
        2 => "clamp",
        _ if reader.flag("SH") => "shiftamt",
        _ => "",
    };
    reader.target(false)?;
    reader.words(operands)?;
    like_ptx(&format!("{mnemonic}.{mode}"))
}
