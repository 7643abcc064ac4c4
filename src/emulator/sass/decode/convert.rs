//! Conversions between integers and floats.

use super::eval::{compute, like_ptx, ptx_eval};
use super::float::rounding;
use super::reader::{Float, Reader};
use crate::emulator::sass::instruction::{Action, SourceKind};
use crate::emulator::sass::syntax::OperandKind;

const INTEGERS: [&str; 12] =
    ["S2", "U2", "S4", "U4", "S8", "U8", "S16", "U16", "S32", "U32", "S64", "U64"];
const FLOATS: [&str; 7] = ["F16", "BF16", "F32", "F64", "TF32", "E4M3", "E5M2"];

pub fn decode(opcode: &str, reader: &mut Reader) -> Option<Action> {
    match opcode {
        "I2F" | "I2FP" => {
            let (to, from) = (ptx_type(reader, &FLOATS, "F32"), ptx_type(reader, &INTEGERS, "S32"));
            operands(reader, &to, &from)?;
            like_ptx(&format!("cvt.{}.{to}.{from}", rounding(reader)))
        }
        "F2I" => to_integer(reader),
        "F2F" => {
            let (to, from) = (ptx_type(reader, &FLOATS, "F32"), ptx_type(reader, &FLOATS, "F32"));
            operands(reader, &to, &from)?;
            like_ptx(&format!("cvt.{}.{}.{to}.{from}", rounding(reader), reader.word(&["FTZ"])))
        }
        "FRND" => {
            let ty = ptx_type(reader, &FLOATS, "F32");
            operands(reader, &ty, &ty)?;
            like_ptx(&format!(
                "cvt.{}.{}.{ty}.{ty}",
                integer_rounding(reader),
                reader.word(&["FTZ"])
            ))
        }
        "I2I" | "I2IP" => {
            let (to, from) =
                (ptx_type(reader, &INTEGERS, "S32"), ptx_type(reader, &INTEGERS, "S32"));
            reader.flag("SAT").then_some(())?;
            operands(reader, &to, &from)?;
            if opcode == "I2I" {
                return like_ptx(&format!("cvt.sat.{to}.{from}"));
            }
            reader.words(2)?;
            like_ptx(&format!(
                "cvt.pack.sat.{to}.{from}.{}",
                if to.ends_with("16") { "" } else { "b32" }
            ))
        }
        "F2IP" => {
            let to = ptx_type(reader, &["S8", "U8"], "");
            (reader.flag("F32") && reader.flag("NTZ")).then_some(())?;
            let convert = ptx_eval(&format!("cvt.{}.{to}.f32", integer_rounding(reader)))?;
            reader.target(false)?;
            reader.floats(Float::Single, 2)?;
            reader.words(1)?;
            let byte = move |value| convert(value, 0, 0) & 0xff;
            compute(move |&[high, low, rest, ..]| (rest << 16) | (byte(high) << 8) | byte(low))
        }
        "F2FP" => packed(reader),
        _ => None,
    }
}

/// Consumes a type modifier, and returns its PTX name.
fn ptx_type(reader: &mut Reader, names: &[&str], default: &str) -> String {
    reader.one_of(names).unwrap_or(default).to_lowercase()
}

fn integer_rounding(reader: &mut Reader) -> &'static str {
    match reader.option(&["FLOOR", "CEIL", "TRUNC"]) {
        Some("FLOOR") => "rmi",
        Some("CEIL") => "rpi",
        Some(_) => "rzi",
        None => "rni",
    }
}

fn source(reader: &mut Reader, from: &str) -> Option<()> {
    match from {
        "f16" => reader.float(Float::F16Pair),
        "bf16" => reader.float(Float::Bf16Pair),
        // The bits of a pair of small floats are printed as a single.
        "e4m3" | "e5m2" if matches!(reader.peek()?.kind, OperandKind::Float(_)) => {
            reader.float(Float::Single)
        }
        "f32" => reader.float(Float::Single),
        "f64" => reader.float(Float::Double),
        "s64" | "u64" => {
            reader.bits(true)?;
            // As with a double, an immediate is the high word.
            if let SourceKind::Immediate(value) = &mut reader.sources.last_mut()?.kind {
                *value <<= 32;
            }
            Some(())
        }
        _ => reader.bits(false),
    }
}

fn operands(reader: &mut Reader, to: &str, from: &str) -> Option<()> {
    reader.target(to.ends_with("64"))?;
    source(reader, from)
}

/// A NaN gives the top bit alone, or with `NTZ` zero.
fn to_integer(reader: &mut Reader) -> Option<Action> {
    let (to, from) = (ptx_type(reader, &INTEGERS, "S32"), ptx_type(reader, &FLOATS, "F32"));
    operands(reader, &to, &from)?;
    let convert = ptx_eval(&format!(
        "cvt.{}.{}.{to}.{from}",
        integer_rounding(reader),
        reader.word(&["FTZ"])
    ))?;
    let is_nan = ptx_eval(&format!("setp.nan.{from}"))?;
    let top = 1u64 << (to[1..].parse::<u32>().ok()? - 1);
    let for_nan = match (reader.flag("NTZ"), to.starts_with('s')) {
        (true, _) => 0,
        (false, true) => top.wrapping_neg(),
        (false, false) => top,
    };
    compute(move |&[a, ..]| if is_nan(a, a, 0) == 1 { for_nan } else { convert(a, 0, 0) })
}

/// With `MERGE_C`, the low half of the last operand becomes the result's high half.
fn packed(reader: &mut Reader) -> Option<Action> {
    let (to, from) = (ptx_type(reader, &FLOATS, "F16"), ptx_type(reader, &FLOATS, "F32"));
    let mode = [rounding(reader), reader.word(&["RELU"]), reader.word(&["SATFINITE"])].join(".");
    let layout = reader.one_of(&[
        "PACK_AB",
        "PACK_AB_MERGE_C",
        "PACK_B",
        "MERGE_C",
        "UNPACK_B",
        "UNPACK_B_MERGE_C",
    ])?;
    reader.target(false)?;
    let (count, types) = match layout.trim_end_matches("_MERGE_C") {
        "PACK_AB" => (2, format!("{to}x2.{from}")),
        "PACK_B" | "MERGE_C" => (1, format!("{to}.{from}")),
        _ => (1, format!("{to}x2.{from}x2")),
    };
    (0..count).try_for_each(|_| source(reader, &from))?;
    if layout.ends_with("MERGE_C") {
        reader.words(1)?;
    }
    let convert = ptx_eval(&format!("cvt.{mode}.{types}"))?;
    compute(move |values| convert(values[0], values[1], 0) | (values[count] << 16))
}
