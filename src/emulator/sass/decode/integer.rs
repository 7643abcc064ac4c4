//! Integer arithmetic: sums with their carries, products, minima and maxima.

use super::eval::{compute, like_ptx, ptx_eval};
use super::reader::{Reader, WORD};
use crate::emulator::sass::instruction::{Action, Target};

pub fn decode(opcode: &str, reader: &mut Reader) -> Option<Action> {
    match opcode {
        "IADD" => sum(reader, 2),
        "IADD3" => sum(reader, 3),
        "IMAD" => product(reader),
        "LEA" => scaled_sum(reader),
        "IABS" => {
            reader.target(false)?;
            reader.words(1)?;
            like_ptx("abs.s32")
        }
        "IMNMX" => wide_min_max(reader),
        "VIADD" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX" => simd(opcode, reader),
        "VABSDIFF" | "VABSDIFF4" => difference(opcode, reader),
        "IDP" => dot_product(reader),
        _ => None,
    }
}

/// `IADD` and `IADD3`. Each carry predicate stands for a carry of one.
fn sum(reader: &mut Reader, addends: usize) -> Option<Action> {
    let (is_wide, has_carry) = (reader.flag("64"), reader.flag("X"));
    reader.target(is_wide)?;
    (1..addends).for_each(|_| reader.predicate_target());
    let ones: u64 = (0..addends).map(|_| reader.addend(is_wide)).sum::<Option<_>>()?;
    (1..addends).filter(|_| has_carry).try_for_each(|_| reader.predicate())?;
    Some(Action::Compute(Box::new(move |values| {
        let total = values.iter().map(|&it| u128::from(it)).sum::<u128>() + u128::from(ones);
        let carries = total >> if is_wide { 64 } else { 32 };
        [total as u64, (carries > 0).into(), (carries > 1).into()]
    })))
}

fn product(reader: &mut Reader) -> Option<Action> {
    // These modifiers only describe the operands, and change no result.
    let is_move = reader.option(&["MOV", "SHL", "IADD"]) == Some("MOV");
    let (part, is_unsigned) = (reader.one_of(&["WIDE", "HI"]), reader.flag("U32"));
    let (is_high, is_long) = (part == Some("HI"), part.is_some());
    reader.target(part == Some("WIDE"))?;
    reader.predicate_target();
    reader.words(2)?;
    let one = reader.addend(is_long)?;
    if reader.flag("X") {
        reader.predicate()?;
    }
    let extend = move |it: u64| if is_unsigned { it } else { it as i32 as u64 };
    let action = if is_move && one == 0 { Action::Move } else { Action::Compute };
    Some(action(Box::new(move |&[a, b, c, carry, ..]| {
        let product = extend(a).wrapping_mul(extend(b)) & if is_long { u64::MAX } else { WORD };
        let total = u128::from(product) + u128::from(c) + u128::from(carry + one);
        let carried = total >> if is_long { 64 } else { 32 };
        [total as u64 >> if is_high { 32 } else { 0 }, carried as u64, 0]
    })))
}

/// `LEA`. The first operand is negated or inverted after it is shifted.
fn scaled_sum(reader: &mut Reader) -> Option<Action> {
    let (is_high, extends) = (reader.flag("HI"), reader.flag("SX32"));
    reader.target(false)?;
    reader.predicate_target();
    let one = reader.addend(false)?;
    let inversion = std::mem::take(&mut reader.sources[0].xor);
    let ones = one + reader.addend(false)?;
    if is_high && !extends {
        reader.words(1)?
    } else {
        reader.constant(0)
    }
    let shift = reader.number().filter(|shift| *shift < 32)?;
    if reader.flag("X") {
        reader.predicate()?;
    }
    Some(Action::Compute(Box::new(move |&[low, addend, high, carry, ..]| {
        let shifted = (if extends { low as i32 as u64 } else { (high << 32) | low }) << shift;
        let word = if is_high { shifted >> 32 } else { shifted & WORD };
        let total = (word ^ inversion) + addend + ones + carry;
        [total, total >> 32, 0]
    })))
}

/// A 64-bit minimum if the predicate is true, and otherwise a maximum.
fn wide_min_max(reader: &mut Reader) -> Option<Action> {
    let kind = reader.one_of(&["S64", "U64"])?.to_lowercase();
    (0..2).for_each(|_| reader.predicate_target());
    // The values of the predicate results, and the effect of the last predicate operand, are not known.
    std::mem::take(&mut reader.targets).iter().all(|it| *it == Target::Nowhere).then_some(())?;
    reader.target(true)?;
    (0..2).try_for_each(|_| reader.bits(true))?;
    reader.predicate()?;
    reader.take().filter(|last| last.is_inverted)?;
    let (min, max) = (ptx_eval(&format!("min.{kind}"))?, ptx_eval(&format!("max.{kind}"))?);
    compute(move |&[a, b, is_min, ..]| if is_min == 1 { min(a, b, 0) } else { max(a, b, 0) })
}

/// The type of the integers that are packed in one word.
#[derive(Clone, Copy)]
struct PackedType {
    bits: u32,
    is_signed: bool,
}

impl PackedType {
    fn read(reader: &mut Reader) -> Self {
        let name = reader
            .one_of(&["S32", "U32", "S16x2", "U16x2", "16x2", "S8x4", "U8x4"])
            .unwrap_or("S32");
        let bits = if name.ends_with("x4") {
            8
        } else if name.ends_with("x2") {
            16
        } else {
            32
        };
        Self { bits, is_signed: name.starts_with('S') }
    }

    fn wrap(self, number: i64) -> i64 {
        let shifted = number << (64 - self.bits);
        if self.is_signed {
            shifted >> (64 - self.bits)
        } else {
            (shifted as u64 >> (64 - self.bits)) as i64
        }
    }

    fn saturate(self, number: i64) -> i64 {
        let min = if self.is_signed { -(1 << (self.bits - 1)) } else { 0 };
        number.clamp(min, min + (1 << self.bits) - 1)
    }

    fn each(self, words: [u64; 3], mut eval: impl FnMut([i64; 3]) -> i64) -> u64 {
        let lane = |at: u32| {
            (eval(words.map(|word| self.wrap((word >> at) as i64))) as u64
                & (WORD >> (32 - self.bits)))
                << at
        };
        (0..32).step_by(self.bits as usize).map(lane).sum()
    }
}

/// SIMD sums, minima and maxima. A true predicate selects the minimum.
fn simd(opcode: &str, reader: &mut Reader) -> Option<Action> {
    let lanes = PackedType::read(reader);
    let (adds, compares) = (opcode.starts_with("VIADD"), opcode != "VIADD");
    let count = if matches!(opcode, "VIMNMX3" | "VIADDMNMX") { 3 } else { 2 };
    let (saturates, is_positive) =
        (!compares && reader.flag("ISAT"), compares && reader.flag("RELU"));
    reader.target(false)?;
    if opcode == "VIMNMX" {
        (0..2).for_each(|_| reader.predicate_target());
    }
    let mut signs = [1; 3];
    for sign in &mut signs[..count] {
        *sign = if reader.signed(false)? { -1 } else { 1 };
    }
    (adds || signs == [1; 3]).then_some(())?;
    (count..3).for_each(|_| reader.constant(0));
    if compares {
        reader.predicate()?;
    }
    Some(Action::Compute(Box::new(move |&[a, b, c, is_min, ..]| {
        let pick = if is_min == 1 { i64::min } else { i64::max };
        // For each lane, whether the first operand is the one that was picked.
        let (mut firsts, mut lane) = ([0; 4], 0);
        let word = lanes.each([a, b, c], |numbers| {
            let [a, b, c] = std::array::from_fn(|at| numbers[at] * signs[at]);
            (firsts[lane], lane) = ((pick(a, b) == a).into(), lane + 1);
            let first = match (adds, saturates) {
                (true, true) => lanes.saturate(a + b),
                (true, false) => lanes.wrap(a + b),
                (false, _) => pick(a, b),
            };
            let result = if count == 3 { pick(first, lanes.wrap(c)) } else { first };
            if is_positive { result.max(0) } else { result }
        });
        [word, firsts[0], firsts[1]]
    })))
}

fn difference(opcode: &str, reader: &mut Reader) -> Option<Action> {
    reader.target(false)?;
    reader.words(3)?;
    if opcode == "VABSDIFF" {
        return like_ptx(if reader.flag("U32") { "sad.u32" } else { "sad.s32" });
    }
    let (lanes, accumulates) =
        (PackedType { bits: 8, is_signed: !reader.flag("U8") }, reader.flag("ACC"));
    compute(move |&[a, b, c, ..]| {
        let bytes = lanes.each([a, b, 0], |[a, b, _]| (a - b).abs());
        if accumulates { c + bytes.to_le_bytes().map(u64::from).iter().sum::<u64>() } else { bytes }
    })
}

fn dot_product(reader: &mut Reader) -> Option<Action> {
    let width = reader.one_of(&["4A", "2A"])?.to_lowercase();
    let half = reader.word(&["LO", "HI"]);
    let mut sign = || reader.one_of(&["S8", "U8", "S16", "U16"]).map(|it| it[..1].to_lowercase());
    let (first, second) = (sign()?, sign()?);
    reader.target(false)?;
    reader.words(3)?;
    like_ptx(&format!("dp{width}.{half}.{first}32.{second}32"))
}
