//! Loads, stores, atomics and copies.

use super::reader::{Reader, WORD};
use crate::emulator::sass::instruction::{
    Access, Action, Atomic, Source, SourceKind, Space, Target,
};
use crate::emulator::sass::syntax::{AddressSum, OperandKind};
use crate::emulator::semantics::{self, Eval};

/// Memory orders, scopes and cache policies. They are ignored, since every simulated access is
/// visible to all threads at once.
#[rustfmt::skip]
const HINTS: [&str; 23] = [
    "STRONG", "WEAK", "CONSTANT", "MMIO", "PRIVATE", "CTA", "SM", "GPU", "SYS", "VC", "EF", "EN", "EL", "LU",
    "EU", "NA", "LTC64B", "LTC128B", "LTC256B", "BYPASS", "SC", "ALL", "IVALL",
];
const OPERATIONS: [&str; 11] =
    ["ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR", "EXCH", "CAS", "CAST"];
const VECTORS: [&str; 6] = ["F32x2", "F32x4", "F16x4", "F16x8", "BF16x4", "BF16x8"];

pub fn decode(opcode: &str, reader: &mut Reader) -> Option<Action> {
    reader.ignore(&HINTS);
    let space = match opcode {
        "LD" | "ST" | "ATOM" | "RED" => Space::Generic,
        "LDG" | "STG" | "ATOMG" | "REDG" => Space::Global,
        "LDS" | "STS" | "ATOMS" => Space::Shared,
        "LDL" | "STL" => Space::Local,
        "LDC" | "LDCU" => return constant(reader),
        "LDGSTS" => return copy(reader),
        "QSPC" => return space_test(reader),
        "MEMBAR" | "ERRBAR" | "CGAERRBAR" | "CCTL" | "LDGDEPBAR" => return Some(Action::Nothing),
        _ => return None,
    };
    let is_wide = matches!(space, Space::Generic | Space::Global);
    (reader.flag("E") == is_wide).then_some(())?;
    match &opcode[..2] {
        "LD" => {
            let access = access(reader, space);
            reader.target_of(access.bytes.div_ceil(4))?;
            address(reader, is_wide)?;
            Some(Action::Load(access))
        }
        "ST" => {
            let access = access(reader, space);
            address(reader, is_wide)?;
            data(reader, access.bytes.div_ceil(4))?;
            Some(Action::Store(access))
        }
        _ => atomic(reader, space, opcode.starts_with("ATOM")),
    }
}

fn access(reader: &mut Reader, space: Space) -> Access {
    let size = reader.one_of(&["U8", "S8", "U16", "S16", "32", "64", "128"]).unwrap_or("32");
    let bits = size.trim_start_matches(['U', 'S']).parse().unwrap_or(32);
    Access { space, bytes: bits / 8, is_signed: size.starts_with('S') }
}

fn address(reader: &mut Reader, is_wide: bool) -> Option<()> {
    let OperandKind::Address(sum) = &reader.take()?.kind else { return None };
    push_sum(reader, sum, is_wide)
}

fn push_sum(reader: &mut Reader, sum: &AddressSum, is_wide: bool) -> Option<()> {
    let term = |&(register, suffix): &(_, &str)| match suffix {
        "" | "64" => Some((Source::register(register, is_wide), 1)),
        "U32" => Some((Source::register(register, false), 1)),
        _ => Some((Source::register(register, is_wide), suffix.strip_prefix('X')?.parse().ok()?)),
    };
    let terms = sum.registers.iter().map(term).collect::<Option<_>>()?;
    let and = if is_wide { u64::MAX } else { WORD };
    reader
        .sources
        .push(Source { and, ..Source::of(SourceKind::Address { terms, offset: sum.offset }) });
    Some(())
}

fn constant(reader: &mut Reader) -> Option<Action> {
    let access = access(reader, Space::Generic);
    reader.target_of(access.bytes.div_ceil(4))?;
    let OperandKind::Constant { bank, address: sum } = &reader.take()?.kind else { return None };
    push_sum(reader, sum, false)?;
    Some(Action::Load(Access { space: Space::Bank(*bank), ..access }))
}

fn copy(reader: &mut Reader) -> Option<Action> {
    reader.flag("E").then_some(())?;
    let access = access(reader, Space::Global);
    address(reader, false)?;
    address(reader, true)?;
    if reader.is_at_predicate() {
        reader.predicate()?
    } else {
        reader.constant(1)
    }
    Some(Action::Copy(access))
}

fn space_test(reader: &mut Reader) -> Option<Action> {
    reader.flag("E").then_some(())?;
    let space = match reader.one_of(&["G", "L", "S", "D"])? {
        "G" => Space::Global,
        "L" => Space::Local,
        // With no clusters, a cluster's shared memory is the block's own.
        _ => Space::Shared,
    };
    reader.predicate_target();
    reader.register().filter(|it| it.number == crate::emulator::sass::syntax::Register::ZERO)?;
    address(reader, true)?;
    Some(Action::IsIn(space))
}

fn atomic(reader: &mut Reader, space: Space, has_result: bool) -> Option<Action> {
    let counts = reader.flag("POPC");
    let operation = reader.one_of(&OPERATIONS)?.to_lowercase();
    if let Some(vector) = reader.one_of(&VECTORS) {
        return vector_atomic(reader, &operation, vector, has_result)
            .filter(|_| space != Space::Shared);
    }
    let kind =
        reader.one_of(&["32", "64", "S32", "S64", "F32", "F64", "F16x2", "BF16x2"]).unwrap_or("32");
    let access =
        Access { space, bytes: if kind.ends_with("64") { 8 } else { 4 }, is_signed: false };
    let is_wide = access.bytes == 8;
    // `semantics::atomic` implements only these rounding and flushing modes.
    (reader.flag("RN") == kind.contains('F') && reader.flag("FTZ") == (kind == "F32"))
        .then_some(())?;
    reader.predicate_target();
    match reader.peek()?.kind {
        OperandKind::Register(_) if has_result => reader.target(is_wide)?,
        _ => reader.targets.push(Target::Nowhere),
    }
    address(reader, space != Space::Shared)?;
    if counts {
        return (operation == "inc")
            .then(|| Action::Atomic(access, Atomic::Update(Box::new(|old, _, _| old + 1))));
    }
    (0..=u8::from(operation.starts_with("cas"))).try_for_each(|_| reader.bits(is_wide))?;
    let kind = match kind.to_lowercase() {
        _ if operation == "cast" => {
            return reader.flag("SPIN").then_some(Action::Atomic(access, Atomic::TrySwap));
        }
        kind if kind.ends_with("x2") => format!("noftz.{kind}"),
        kind if kind.starts_with(['s', 'f']) => kind,
        bits if matches!(&operation[..], "and" | "or" | "xor" | "exch" | "cas") => {
            format!("b{bits}")
        }
        bits => format!("u{bits}"),
    };
    let words = Vec::from_iter([&operation[..]].into_iter().chain(kind.split('.')));
    let Eval::Three(update) = semantics::atomic(&words, space != Space::Shared)?.eval else {
        return None;
    };
    Some(Action::Atomic(access, Atomic::Update(update)))
}

fn vector_atomic(
    reader: &mut Reader,
    operation: &str,
    vector: &str,
    has_result: bool,
) -> Option<Action> {
    let (element, count) = vector.split_once('x')?;
    let words = count.parse::<usize>().ok()? / if element == "F32" { 1 } else { 2 };
    (reader.flag("RN") && reader.flag("FTZ") == (element == "F32")).then_some(())?;
    reader.predicate_target();
    if has_result {
        reader.target_of(words)?
    } else {
        reader.targets.push(Target::Nowhere)
    }
    address(reader, true)?;
    data(reader, words)?;
    let word =
        if element == "F32" { "f32".into() } else { format!("{}x2", element.to_lowercase()) };
    let Eval::Three(update) = semantics::combination(operation, &word)?.eval else { return None };
    let access = Access { space: Space::Generic, bytes: 4 * words, is_signed: false };
    Some(Action::Atomic(access, Atomic::EachWord(update)))
}

fn data(reader: &mut Reader, words: usize) -> Option<()> {
    let first = reader.register()?;
    reader.sources.extend((0..words).map(|word| Source::register(first.plus(word), false)));
    Some(())
}
