//! Decodes the selectors, such as `.b0` and `.h31`, on the sources of video instructions.

use super::body::Decoder;
use super::operand::{Arg, wrong_operands};
use crate::interpreter::program::Operand;
use crate::ptx::Parsed;

/// The register's name and the selector.
pub fn selector<'a>(arg: &Arg<'a>) -> Option<(&'a str, &'a str)> {
    let Arg::Name(name, 0) = arg else { return None };
    name.split_once('.').filter(|(_, selector)| selector.starts_with(['b', 'h']))
}

impl<'a> Decoder<'_, 'a> {
    /// Replaces the first two of `src` by the parts of them that `args` select.
    pub fn select_parts(
        &mut self,
        opcode: &str,
        args: &[Arg<'a>],
        src: &mut [Operand; 4],
    ) -> Parsed<()> {
        let [a, b, ..] = *src;
        let mut types = opcode.rsplit('.').filter(|word| matches!(*word, "u32" | "s32"));
        for (arg, operand) in args.iter().zip(src).take(2).rev() {
            let ty = types.next().unwrap_or_default();
            let Some((_, selector)) = selector(arg) else { continue };
            let (bytes, picks) = (if selector.starts_with('b') { 1 } else { 2 }, &selector[1..]);
            let picks: Option<Vec<u64>> =
                picks.chars().map(|pick| Some(pick.to_digit(8)?.into())).collect();
            *operand = match picks.as_deref() {
                Some(&[pick]) => {
                    let [start, len] = [pick * bytes * 8, bytes * 8].map(Operand::constant);
                    self.derive(&format!("bfe.{ty}"), &[*operand, start, len])?
                }
                // Each lane may come from either source.
                Some(picks) if picks.len() as u64 * bytes == 4 => {
                    let sources =
                        picks.iter().flat_map(|pick| (pick * bytes..(pick + 1) * bytes).rev());
                    let nibbles = sources.fold(0, |nibbles, byte| nibbles << 4 | byte);
                    self.derive("prmt.b32", &[a, b, Operand::constant(nibbles)])?
                }
                _ => return wrong_operands(),
            };
        }
        Ok(())
    }
}
