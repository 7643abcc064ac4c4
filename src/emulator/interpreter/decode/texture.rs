//! Decodes the instructions on textures and surfaces.

use super::arg::{Arg, DOUBLE_WORD, WORD, input_of, unknown, wrong_operands};
use super::decoder::Decoder;
use crate::emulator::interpreter::program::{Operand, Outside, Slow, TextureWork, Texturing};
use crate::emulator::semantics;
use crate::ptx::{self, Parsed};
use std::sync::Arc;

impl<'a> Decoder<'_, 'a> {
    pub fn texture_instruction(
        &mut self,
        name: &str,
        words: &[&str],
        args: &[Arg<'a>],
    ) -> Parsed<()> {
        let has = |word| words.contains(&word);
        let (dst, at, rest) = match args {
            [at, rest @ ..] if matches!(name, "sust" | "sured") => (Vec::new(), at, rest),
            [dst, at, rest @ ..] => (self.registers(dst)?, at, rest),
            _ => return wrong_operands(),
        };
        if let ("txq" | "suq", Some(axis)) =
            (name, ["width", "height", "depth"].into_iter().position(has))
        {
            let (operation, handle, (layer, coordinates, src)) =
                (TextureWork::Size { axis }, self.address(at)?, Default::default());
            self.emit_slow(Slow::Texturing(Texturing {
                work: operation,
                handle,
                layer,
                coordinates,
                src,
                dst,
            }));
            return Ok(());
        }
        let geometries = [("1d", 1), ("2d", 2), ("3d", 3), ("a1d", 1), ("a2d", 2), ("cube", 3)];
        let Some((geometry, axes)) = geometries.into_iter().find(|it| has(it.0)) else {
            return unknown();
        };
        let Arg::Indexed(handle, 0, position) = at else { return wrong_operands() };
        let (layer, position) = match position.members() {
            [layer, position @ ..] if geometry.starts_with('a') => {
                (Some(self.value(layer, WORD)?), position)
            }
            position => (None, position),
        };
        let (operation, src) = match name {
            "tex" | "tld4" => self.sampling(name, words, rest)?,
            "suld" | "sust" | "sured" if words.first() == Some(&"b") => {
                self.surface(name, words, rest)?
            }
            _ => return unknown(),
        };
        let has_float_coordinates = matches!(
            operation,
            TextureWork::Sample { by_index: false, .. } | TextureWork::Gather { .. }
        );
        let input = if has_float_coordinates { input_of("f32") } else { WORD };
        let Some(position) = position.get(..axes) else { return wrong_operands() };
        let coordinates = position.iter().map(|it| self.value(it, input)).collect::<Parsed<_>>()?;
        let handle = self.value(&Arg::Name(handle, 0), DOUBLE_WORD)?;
        self.emit_slow(Slow::Texturing(Texturing {
            work: operation,
            handle,
            layer,
            coordinates,
            src,
            dst,
        }));
        Ok(())
    }

    /// The interpreter's textures have no mipmaps, so a level or gradients have no effect.
    fn sampling(
        &mut self,
        name: &str,
        words: &[&str],
        rest: &[Arg<'a>],
    ) -> Parsed<(TextureWork, Vec<Operand>)> {
        let skipped =
            usize::from(words.contains(&"level")) + 2 * usize::from(words.contains(&"grad"));
        let offsets = match rest.get(skipped..) {
            Some([]) => Vec::new(),
            Some([offsets @ Arg::List(_)]) => self.values(offsets, WORD)?,
            _ => return wrong_operands(),
        };
        let operation = match (name, ["r", "g", "b", "a"].iter().position(|it| words.contains(it)))
        {
            ("tld4", Some(channel)) => TextureWork::Gather { channel },
            ("tex", _) => {
                let gives_halves = words.iter().any(|word| word.starts_with("f16"));
                TextureWork::Sample { by_index: words.last() == Some(&"s32"), gives_halves }
            }
            _ => return unknown(),
        };
        Ok((operation, offsets))
    }

    fn surface(
        &mut self,
        name: &str,
        words: &[&str],
        rest: &[Arg<'a>],
    ) -> Parsed<(TextureWork, Vec<Operand>)> {
        let Some((word, element @ 1..=8)) =
            words.iter().find_map(|&word| Some((word, ptx::size_of(word)?)))
        else {
            return unknown();
        };
        let lanes = [("v2", 2), ("v4", 4)]
            .into_iter()
            .find(|it| words.contains(&it.0))
            .map_or(1, |it| it.1);
        let outside = match words.last() {
            Some(&"clamp") => Outside::Clamp,
            Some(&"zero") => Outside::Zero,
            _ => Outside::Trap,
        };
        let update = semantics::combination(words[1], word).map(|op| Arc::new(op.into()));
        if element * lanes > 16 || update.is_some() != (name == "sured") {
            return unknown();
        }
        let src = rest.first().map_or(Ok(Vec::new()), |src| self.values(src, DOUBLE_WORD))?;
        Ok((TextureWork::Surface { element, lanes, outside, update }, src))
    }
}
