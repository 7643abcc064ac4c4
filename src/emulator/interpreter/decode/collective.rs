//! Decodes barriers and warp collectives.

use super::arg::{Arg, DOUBLE_WORD, PREDICATE, WORD, unknown, wrong_operands};
use super::decoder::Decoder;
use crate::emulator::interpreter::program::{
    Barrier, Collective, CollectiveKind, Operand, SINK, Shuffle, Slow, Vote,
};
use crate::ptx::Parsed;

impl<'a> Decoder<'_, 'a> {
    pub fn barrier(&mut self, is_bar: bool, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        // Hand-written warp-specialised code deliberately arrives at one barrier from different
        // instructions.
        let aligned = (is_bar || words.contains(&"aligned")) && !self.in_asm;
        let words: Vec<_> =
            words.iter().copied().filter(|word| !matches!(*word, "cta" | "aligned")).collect();
        let (reduction, args) = match (&words[..], args) {
            (["warp", "sync"], [_]) => {
                return self.emit_collective(CollectiveKind::Sync, None, args);
            }
            (["sync" | "arrive"], _) => (None, args),
            (["red", operation, _], [dst, args @ .., predicate]) => {
                let vote = match *operation {
                    "popc" => Vote::Count,
                    "and" => Vote::All,
                    "or" => Vote::Any,
                    _ => return unknown(),
                };
                (Some((vote, self.register(dst)?, self.value(predicate, PREDICATE)?)), args)
            }
            _ => return unknown(),
        };
        let (number, threads) = match args {
            [number] => (self.value(number, WORD)?, None),
            [number, threads] => (self.value(number, WORD)?, Some(self.value(threads, WORD)?)),
            _ => return wrong_operands(),
        };
        let waits = words != ["arrive"];
        self.emit_slow(Slow::Barrier(Barrier { number, threads, waits, aligned, reduction }));
        Ok(())
    }

    pub fn collective(&mut self, name: &str, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let Some((dst, sources)) = args.split_first() else { return wrong_operands() };
        if (name, words) == ("activemask", &["b32"]) {
            self.emit_slow(Slow::ActiveMask { dst: self.register(dst)? });
            return Ok(());
        }
        if !words.contains(&"sync") {
            return unknown();
        }
        let words: Vec<_> = words.iter().copied().filter(|&word| word != "sync").collect();
        let (kind, operands) = match (name, &words[..]) {
            ("shfl", ["up", "b32"]) => (CollectiveKind::Shuffle(Shuffle::Up), 3),
            ("shfl", ["down", "b32"]) => (CollectiveKind::Shuffle(Shuffle::Down), 3),
            ("shfl", ["bfly", "b32"]) => (CollectiveKind::Shuffle(Shuffle::Butterfly), 3),
            ("shfl", ["idx", "b32"]) => (CollectiveKind::Shuffle(Shuffle::Index), 3),
            ("vote", ["all", "pred"]) => (CollectiveKind::Vote(Vote::All), 1),
            ("vote", ["any", "pred"]) => (CollectiveKind::Vote(Vote::Any), 1),
            ("vote", ["uni", "pred"]) => (CollectiveKind::Vote(Vote::Uniform), 1),
            ("vote", ["ballot", "b32"]) => (CollectiveKind::Vote(Vote::Ballot), 1),
            ("match", [mode @ ("any" | "all"), element @ ("b32" | "b64")]) => {
                let bits = if *element == "b32" { 32 } else { 64 };
                (CollectiveKind::Match { all: *mode == "all", bits }, 1)
            }
            ("redux", ["add" | "min" | "max" | "and" | "or" | "xor", _] | [_, "NaN", "f32"]) => {
                (CollectiveKind::Reduce(self.pure(&words.join("."), 2)?), 1)
            }
            ("elect", []) => (CollectiveKind::Elect, 0),
            _ => return unknown(),
        };
        if sources.len() != operands + 1 {
            return wrong_operands();
        }
        self.emit_collective(kind, Some(dst), sources)
    }

    /// `sources` ends with the mask.
    fn emit_collective(
        &mut self,
        kind: CollectiveKind,
        dst: Option<&Arg<'a>>,
        sources: &[Arg<'a>],
    ) -> Parsed<()> {
        let Some((mask, sources)) = sources.split_last() else { return wrong_operands() };
        let input = match kind {
            CollectiveKind::Vote(_) => PREDICATE,
            CollectiveKind::Match { .. } => DOUBLE_WORD,
            _ => WORD,
        };
        let mut src = [Operand::default(); 3];
        for (operand, arg) in src.iter_mut().zip(sources) {
            *operand = self.value(arg, input)?;
        }
        let (dst, predicate) = dst.map_or(Ok((SINK, SINK)), |dst| self.register_pair(dst))?;
        let mask = self.value(mask, WORD)?;
        self.emit_slow(Slow::Collective(Collective { kind, mask, dst, predicate, src }));
        Ok(())
    }
}
