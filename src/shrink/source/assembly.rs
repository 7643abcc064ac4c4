//! Parses `asm` statements into their code, operands and clobbers.

use super::{Class, Span, Token, closing};

pub struct Assembly {
    /// From the keyword to the closing bracket.
    pub span: Span,
    /// The strings that hold the instructions.
    pub code: Span,
    pub outputs: Vec<Span>,
    pub inputs: Vec<Span>,
    /// A statement without outputs is implicitly volatile.
    pub is_volatile: bool,
    pub clobbers_memory: bool,
}

impl Assembly {
    pub fn all_in(tokens: &[Token]) -> impl Iterator<Item = Self> {
        (0..tokens.len())
            .filter(|&at| matches!(&tokens[at].text[..], "asm" | "__asm" | "__asm__"))
            .filter_map(|start| Self::at(tokens, start))
    }

    fn at(tokens: &[Token], start: usize) -> Option<Self> {
        let opens = |at: &usize| tokens.get(*at).is_some_and(|token| token.text == "(");
        let is_text = |at: &usize| tokens[*at].class == Class::Text;
        let open = (start + 1..start + 3).find(opens)?;
        let close = closing(tokens, open)?;
        let code = open + 1..open + 1 + (open + 1..close).take_while(is_text).count();
        let (mut outputs, mut inputs, mut clobbers_memory) = (Vec::new(), Vec::new(), false);
        for at in (code.end..close).filter(is_text) {
            let constraint = &tokens[at].text;
            if opens(&(at + 1)) {
                let list = if constraint.contains(['=', '+']) { &mut outputs } else { &mut inputs };
                list.push(at + 2..closing(tokens, at + 1)?);
            }
            clobbers_memory |= constraint == "\"memory\"";
        }
        let is_volatile = outputs.is_empty() || tokens[start + 1].text.contains("volatile");
        Some(Self { span: start..close + 1, code, outputs, inputs, is_volatile, clobbers_memory })
    }
}
