//! Decodes video instructions, whose operands have selectors such as `.b0` and `.h31`.

use super::arg::{Arg, WORD, wrong_operands};
use super::decoder::Decoder;
use crate::emulator::interpreter::program::Operand;
use crate::ptx::Parsed;

/// The register's name and the selector.
fn selector<'a>(arg: &Arg<'a>) -> Option<(&'a str, &'a str)> {
    let (Arg::Name(name, 0) | Arg::Negated(name)) = arg else { return None };
    name.split_once('.').filter(|(_, selector)| selector.starts_with(['b', 'h']))
}

impl<'a> Decoder<'_, 'a> {
    pub fn video(&mut self, opcode: &str, args: &[Arg<'a>]) -> Parsed<()> {
        let [dst, sources @ ..] = args else { return wrong_operands() };
        let is_negated = |index| matches!(sources.get(index), Some(Arg::Negated(_)));
        let mut mnemonic = opcode.to_owned();
        mnemonic.extend(selector(dst).map(|(_, part)| format!(".into:{part}")));
        mnemonic.extend((is_negated(0) != is_negated(1)).then_some(".minus:ab"));
        mnemonic.extend(is_negated(2).then_some(".minus:c"));
        let pure = self.pure(&mnemonic, sources.len())?;
        if sources.len() != pure.inputs.len() {
            return wrong_operands();
        }
        let bare = |arg: &Arg<'a>| match (selector(arg), arg) {
            (Some((name, _)), _) | (_, &Arg::Negated(name)) => Some(Arg::Name(name, 0)),
            _ => None,
        };
        let mut src = [Operand::default(); 4];
        for (operand, arg) in src.iter_mut().zip(sources) {
            *operand = self.value(bare(arg).as_ref().unwrap_or(arg), WORD)?;
        }
        self.select_parts(opcode, sources, &mut src)?;
        self.emit_pure(self.register(bare(dst).as_ref().unwrap_or(dst))?, pure, &src);
        Ok(())
    }

    /// Replaces the first two of `src` by the parts of them that `args` select.
    fn select_parts(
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
                    self.emit_temporary(&format!("bfe.{ty}"), &[*operand, start, len])?
                }
                // Each lane may come from either source.
                Some(picks) if picks.len() as u64 * bytes == 4 => {
                    let sources =
                        picks.iter().flat_map(|pick| (pick * bytes..(pick + 1) * bytes).rev());
                    let nibbles = sources.fold(0, |nibbles, byte| nibbles << 4 | byte);
                    self.emit_temporary("prmt.b32", &[a, b, Operand::constant(nibbles)])?
                }
                _ => return wrong_operands(),
            };
        }
        Ok(())
    }
}
