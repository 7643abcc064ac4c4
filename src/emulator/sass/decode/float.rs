//! Floating-point arithmetic and comparisons, on `f32`, `f64` and pairs of 16-bit floats.

use super::eval::{compute, like_ptx, ptx_eval};
use super::logic::bool_op;
use super::reader::{Float, Reader};
use crate::emulator::sass::instruction::{Action, TernaryOp};

#[rustfmt::skip]
const RELATIONS: [&str; 14] = [
    "LT", "LE", "GT", "GE", "EQ", "NE", "LTU", "LEU", "GTU", "GEU", "EQU", "NEU", "NUM", "NAN",
];
const SCALES: [(&str, f64); 6] =
    [("D8", 0.125), ("D4", 0.25), ("D2", 0.5), ("M2", 2.0), ("M4", 4.0), ("M8", 8.0)];
const ONE: u64 = 1f32.to_bits() as u64;

pub fn decode(opcode: &str, reader: &mut Reader) -> Option<Action> {
    let (kind, operation) = match opcode.split_at_checked(1)? {
        _ if opcode == "MUFU" => return approximation(reader),
        ("F", operation) => (Float::Single, operation),
        ("D", operation) => (Float::Double, operation),
        ("H", operation) if reader.flag("BF16_V2") => {
            (Float::Bf16Pair, operation.strip_suffix('2')?)
        }
        ("H", operation) => (Float::F16Pair, operation.strip_suffix('2')?),
        _ => return None,
    };
    match (operation, kind) {
        ("ADD", Float::F16Pair) if reader.flag("F32") => widening_sum(reader),
        ("ADD" | "MUL" | "FMA", _) => arithmetic(operation, kind, reader),
        ("MNMX" | "MNMX3", _) => min_max(kind, 2 + usize::from(operation == "MNMX3"), reader),
        ("SETP", Float::Single | Float::Double) => comparison(kind, reader),
        ("SET" | "SETP", _) => lanewise_comparison(operation, kind, reader),
        ("SEL", Float::Single) => {
            reader.target(false)?;
            reader.floats(kind, 2)?;
            reader.predicate()?;
            like_ptx("selp.b32")
        }
        ("CHK", Float::Single) => {
            reader.predicate_target();
            reader.floats(kind, 2)?;
            // This may send more divisions down the slow path than a GPU does, but that path is
            // correct for all.
            let is_moderate = |bits: u64| (127 - 40..=127 + 40).contains(&(bits >> 23 & 0xff));
            compute(move |&[a, b, ..]| (!is_moderate(a) || !is_moderate(b)).into())
        }
        _ => None,
    }
}

fn ptx_type(kind: Float) -> &'static str {
    match kind {
        Float::Single => "f32",
        Float::Double => "f64",
        Float::F16Pair => "f16x2",
        Float::Bf16Pair => "bf16x2",
    }
}

pub fn rounding(reader: &mut Reader) -> String {
    reader.option(&["RN", "RZ", "RM", "RP"]).unwrap_or("RN").to_lowercase()
}

fn arithmetic(operation: &str, kind: Float, reader: &mut Reader) -> Option<Action> {
    // `MMA` only selects the execution unit.
    reader.ignore(&["MMA"]);
    let mode = [rounding(reader), reader.word(&["FTZ"]), reader.word(&["SAT", "RELU"])].join(".");
    reader.target(kind == Float::Double)?;
    reader.floats(kind, if operation == "FMA" { 3 } else { 2 })?;
    let eval = ptx_eval(&format!("{}.{mode}.{}", operation.to_lowercase(), ptx_type(kind)))?;
    let scale = reader.option(&SCALES.map(|it| it.0));
    let Some(&(_, scale)) = SCALES.iter().find(|it| Some(it.0) == scale) else {
        return compute(move |&[a, b, c, ..]| eval(a, b, c));
    };
    // The whole product is exact in a double, and is rounded once.
    let round = ptx_eval(&format!("cvt.{mode}.f32.f64"))
        .filter(|_| (operation, kind) == ("MUL", Float::Single))?;
    compute(move |&[a, b, ..]| {
        let [x, y] = [a, b].map(|it| f64::from(f32::from_bits(eval(it, ONE, 0) as u32)));
        if (x * y).is_nan() { eval(a, b, 0) } else { round((x * y * scale).to_bits(), 0, 0) }
    })
}

/// Adds the low halves in single precision.
fn widening_sum(reader: &mut Reader) -> Option<Action> {
    let add = ptx_eval(&format!("add.{}.f32", reader.word(&["SAT"])))?;
    let widen = ptx_eval("cvt.f32.f16")?;
    reader.target(false)?;
    reader.floats(Float::F16Pair, 2)?;
    compute(move |&[a, b, ..]| add(widen(a, 0, 0), widen(b, 0, 0), 0))
}

/// A minimum if the predicate is true, and otherwise a maximum.
fn min_max(kind: Float, count: usize, reader: &mut Reader) -> Option<Action> {
    let keeps_nan = reader.option(&["NAN"]).map_or("", |_| "NaN");
    let signs = reader.option(&["XORSIGN"]).map_or("", |_| "xorsign.abs");
    let mode = format!("{}.{keeps_nan}.{signs}.{}", reader.word(&["FTZ"]), ptx_type(kind));
    reader.target(kind == Float::Double)?;
    reader.floats(kind, count)?;
    reader.predicate()?;
    if !signs.is_empty() {
        // `XORSIGN` combines the signs from before the absolute values were taken.
        reader.sources[..count].iter_mut().for_each(|source| source.and = u64::MAX);
    }
    let picks = [ptx_eval(&format!("max.{mode}"))?, ptx_eval(&format!("min.{mode}"))?];
    compute(move |values| {
        let pick = &picks[values[count] as usize];
        values[1..count].iter().fold(values[0], |best, &next| pick(best, next, 0))
    })
}

fn relation(reader: &mut Reader, ty: &str) -> Option<TernaryOp> {
    ptx_eval(&format!("setp.{}.{}.{ty}", reader.word(&RELATIONS), reader.word(&["FTZ"])))
}

fn comparison(kind: Float, reader: &mut Reader) -> Option<Action> {
    let combine = bool_op(reader)?;
    (0..2).for_each(|_| reader.predicate_target());
    reader.floats(kind, 2)?;
    reader.predicate()?;
    // `MIN` and `MAX` return whether the first operand is the minimum or maximum, and whether both
    // are NaNs.
    if let Some(which) = reader.one_of(&["MIN", "MAX"]).filter(|_| kind == Float::Double) {
        let pick = ptx_eval(&format!("{}.f64", which.to_lowercase()))?;
        return Some(Action::Compute(Box::new(move |&[a, b, other, ..]| {
            let are_nans = [a, b].iter().all(|&it| f64::from_bits(it).is_nan());
            [
                combine((!are_nans && pick(a, b, 0) == a).into(), other),
                combine(are_nans.into(), other),
                0,
            ]
        })));
    }
    let test = relation(reader, ptx_type(kind))?;
    Some(Action::Compute(Box::new(move |&[a, b, other, ..]| {
        [combine(test(a, b, 0), other), combine(test(a, b, 0) ^ 1, other), 0]
    })))
}

/// `SET` gives all ones for true, or with `BF` the number 1. `SETP` has a predicate for each half.
fn lanewise_comparison(operation: &str, kind: Float, reader: &mut Reader) -> Option<Action> {
    let (lane, bits, one) = match kind {
        Float::Single => ("f32", 32, ONE),
        Float::F16Pair => ("f16", 16, 0x3c00),
        Float::Bf16Pair => ("bf16", 16, 0x3f80),
        Float::Double => return None,
    };
    let (combine, test, sets_predicates) =
        (bool_op(reader)?, relation(reader, lane)?, operation == "SETP");
    let truth = if !sets_predicates && reader.flag("BF") { one } else { (1 << bits) - 1 };
    let needs_both = sets_predicates && reader.flag("H_AND");
    if sets_predicates {
        (0..2).for_each(|_| reader.predicate_target())
    } else {
        reader.target(false)?
    }
    reader.floats(kind, 2)?;
    reader.predicate()?;
    Some(Action::Compute(Box::new(move |&[a, b, other, ..]| {
        let [low, high] = [0, bits].map(|at| test(a >> at, b >> at, 0));
        match (sets_predicates, needs_both) {
            (true, true) => [combine(low & high, other), combine((low & high) ^ 1, other), 0],
            (true, false) => [combine(low, other), combine(high, other), 0],
            (false, _) => [(combine(low, other) | (combine(high, other) << bits)) * truth, 0, 0],
        }
    })))
}

/// `MUFU`. As in the interpreter, the result is the value nearest to the true one, which a GPU need
/// not return.
fn approximation(reader: &mut Reader) -> Option<Action> {
    let function = reader
        .one_of(&["RCP", "RSQ", "SQRT", "EX2", "LG2", "SIN", "COS", "TANH", "RCP64H", "RSQ64H"])?;
    let name = match function {
        "RSQ" | "RSQ64H" => "rsqrt".into(),
        "SIN" | "COS" => format!("{}.2pi", function.to_lowercase()),
        _ => function.trim_end_matches("64H").to_lowercase(),
    };
    reader.target(false)?;
    if function.ends_with("64H") {
        let is_literal =
            matches!(reader.peek()?.kind, crate::emulator::sass::syntax::OperandKind::Float(_));
        reader.float(if is_literal { Float::Double } else { Float::Single })?;
        let eval = ptx_eval(&format!("{name}.approx.ftz.f64"))?;
        return compute(move |&[a, ..]| eval(if is_literal { a } else { a << 32 }, 0, 0) >> 32);
    }
    if let Some(half) = reader.one_of(&["F16", "BF16"]) {
        let flushes = if (function, half) == ("EX2", "BF16") { "ftz" } else { "" };
        reader.float(if half == "F16" { Float::F16Pair } else { Float::Bf16Pair })?;
        return like_ptx(&format!("{name}.approx.{flushes}.{}", half.to_lowercase()));
    }
    reader.float(Float::Single)?;
    like_ptx(&format!("{name}.approx.{}.f32", if function == "TANH" { "" } else { "ftz" }))
}
