//! Finds the kinds of instruction whose presence in a module affects how its results are judged.

use super::{DEPOT, Lexer, Token};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Feature {
    /// An instruction that may round.
    FloatArithmetic,
    /// An instruction whose result is only guaranteed to be near the true one.
    Approximation,
    FloatToInteger,
    ActiveMask,
    ReadOnlyLoad,
    /// C++ variables that live in local memory.
    LocalVariables,
    CallThroughPointer,
    Textures,
    /// An instruction whose order of summation and rounding, or whose filter weights, differ
    /// between GPUs.
    UnspecifiedRounding,
    /// An instruction that writes a tensor map, whose encoding is specific to the hardware.
    MakesTensorMaps,
    /// A read of `%gridid`, which tells one launch from another.
    GridId,
}

#[rustfmt::skip]
const ROUNDING_OPCODES: [&str; 13] = [
    "add", "sub", "mul", "fma", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh",
];
const TEXTURE_OPCODES: [&str; 6] = ["tld4", "txq", "suld", "sust", "sured", "suq"];

impl Feature {
    /// The features of a function's body, with duplicates.
    pub fn all_in(body: &str) -> impl Iterator<Item = Self> {
        Lexer::new(body).into_tokens().flat_map(Self::of).flatten()
    }

    fn of(token: Token) -> [Option<Self>; 2] {
        let word = match token {
            Token::Word("%gridid") => return [Some(Self::GridId), None],
            Token::Word(word) => word,
            Token::Directive("callprototype") => return [Some(Self::CallThroughPointer), None],
            _ => return [None, None],
        };
        let Some((name, modifiers)) = word.split_once('.') else {
            return [word.starts_with(DEPOT).then_some(Self::LocalVariables), None];
        };
        let has = |wanted: &[&str]| modifiers.split('.').any(|it| wanted.contains(&it));
        let floats = ["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"];
        let main = match name {
            "cvt" if modifiers.starts_with("rzi.") => Some(Self::FloatToInteger),
            "activemask" => Some(Self::ActiveMask),
            "ld" if modifiers.starts_with("global.nc.") => Some(Self::ReadOnlyLoad),
            "tensormap" => Some(Self::MakesTensorMaps),
            "mma" | "wmma" | "wgmma" if has(&["f16", "f32"]) => Some(Self::UnspecifiedRounding),
            "tex" => return [Some(Self::Textures), Some(Self::UnspecifiedRounding)],
            _ if TEXTURE_OPCODES.contains(&name) => Some(Self::Textures),
            _ => {
                (ROUNDING_OPCODES.contains(&name) && has(&floats)).then_some(Self::FloatArithmetic)
            }
        };
        [main, has(&["approx", "full"]).then_some(Self::Approximation)]
    }
}
