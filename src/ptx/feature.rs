//! The kinds of instruction whose mere presence in a module matters to someone.

use super::{DEPOT, Lexer, Token};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Feature {
    /// An instruction that may round.
    FloatArithmetic,
    /// An instruction whose result is only promised to be near the true one.
    Approximation,
    ActiveMask,
    ReadOnlyLoad,
    /// C++ variables that live in local memory.
    LocalVariables,
    CallThroughPointer,
    Textures,
    TensorMaps,
    GridSync,
}

#[rustfmt::skip]
const ROUNDING: [&str; 13] = [
    "add", "sub", "mul", "fma", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh",
];
const TEXTURING: [&str; 7] = ["tex", "tld4", "txq", "suld", "sust", "sured", "suq"];

impl Feature {
    /// Those of a function's body, with repeats.
    pub fn all_in(body: &str) -> impl Iterator<Item = Self> {
        Lexer::new(body).into_tokens().flat_map(Self::of).flatten()
    }

    fn of(token: Token) -> [Option<Self>; 2] {
        let word = match token {
            Token::Word(word) => word,
            Token::Directive("callprototype") => return [Some(Self::CallThroughPointer), None],
            _ => return [None, None],
        };
        let Some((name, modifiers)) = word.split_once('.') else {
            let is_depot = word.starts_with(DEPOT).then_some(Self::LocalVariables);
            return [is_depot, word.starts_with("%envreg").then_some(Self::GridSync)];
        };
        let has = |wanted: &[&str]| modifiers.split('.').any(|it| wanted.contains(&it));
        let floats = ["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"];
        let main = match name {
            "activemask" => Some(Self::ActiveMask),
            "ld" if modifiers.starts_with("global.nc.") => Some(Self::ReadOnlyLoad),
            "cp" if has(&["tensor"]) => Some(Self::TensorMaps),
            _ if TEXTURING.contains(&name) => Some(Self::Textures),
            _ => (ROUNDING.contains(&name) && has(&floats)).then_some(Self::FloatArithmetic),
        };
        [main, has(&["approx", "full"]).then_some(Self::Approximation)]
    }

    /// Its name in a message, if a launch file cannot give a kernel what it needs for it.
    pub fn beyond_a_launch_file(self) -> Option<&'static str> {
        match self {
            Self::Textures => Some("textures and surfaces"),
            Self::TensorMaps => Some("tensor maps"),
            Self::GridSync => Some("synchronising a whole grid"),
            _ => None,
        }
    }
}
