//! Spells scalar types, values and comparisons in C++, for the generated reproducers.

use crate::shrink::case::Scalar;

/// 16-bit floats are handled as their bits, because the generated code includes no CUDA header.
pub fn c_type(element: Scalar) -> &'static str {
    use Scalar::*;
    match element {
        I8 => "signed char",
        U8 => "unsigned char",
        I16 => "short",
        U16 | F16 | Bf16 => "unsigned short",
        I32 => "int",
        U32 => "unsigned",
        I64 => "long long",
        U64 => "unsigned long long",
        F32 => "float",
        F64 => "double",
    }
}

pub fn literal(element: Scalar, bits: u64) -> String {
    let (value, suffix) =
        (element.decode(bits).real(), if element == Scalar::F32 { "f" } else { "" });
    match element {
        Scalar::F16 | Scalar::Bf16 => format!("{bits:#x}"),
        Scalar::F32 | Scalar::F64 if value.is_nan() => format!("__builtin_nan{suffix}(\"\")"),
        Scalar::F32 | Scalar::F64 if value.is_infinite() => {
            format!("{}__builtin_inf{suffix}()", if value < 0.0 { "-" } else { "" })
        }
        Scalar::I64 if bits == 1 << 63 => "(-9223372036854775807 - 1)".into(),
        Scalar::U64 if bits >> 63 == 1 => format!("{bits}ull"),
        _ => element.show(bits) + suffix,
    }
}

/// The statement that returns 1 if the variable `got` differs from `want` by more than `tolerance`.
pub fn comparison(element: Scalar, expected: u64, tolerance: f64) -> String {
    let expected = element.decode(expected).real();
    let (test, format) = match element {
        Scalar::F32 | Scalar::F64 if expected.is_nan() => ("got == got".into(), "%a"),
        Scalar::F32 | Scalar::F64 if expected.is_finite() && tolerance > 0.0 => {
            (format!("!(fabs(got - want) <= {tolerance:.1e})"), "%a")
        }
        Scalar::F32 | Scalar::F64 => ("got != want".into(), "%a"),
        Scalar::F16 | Scalar::Bf16 => ("abs(got - want) > 2".into(), "%#x"),
        Scalar::I64 => ("got != want".into(), "%lld"),
        Scalar::U64 => ("got != want".into(), "%llu"),
        Scalar::U32 => ("got != want".into(), "%u"),
        _ => ("got != want".into(), "%d"),
    };
    format!("if ({test}) return printf(\"got {format}, want {format}\\n\", got, want), 1;")
}
