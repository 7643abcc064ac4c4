//! Decodes the `mbarrier` instructions.

use super::arg::{Arg, DOUBLE_WORD, WORD, unknown};
use super::decoder::Decoder;
use super::memory::space_of;
use crate::emulator::interpreter::program::{
    Access, Instr, Mbarrier, MbarrierStep, Operand, Reg, SINK, Scope, Slow,
};
use crate::ptx::Parsed;

impl<'a> Decoder<'_, 'a> {
    pub fn mbarrier(&mut self, all: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let ignored = ["b64", "cta", "cluster", "acquire", "release", "relaxed", "noComplete"];
        let words: Vec<_> = all
            .iter()
            .copied()
            .filter(|word| !ignored.contains(word) && !word.starts_with("shared"))
            .collect();
        let one = Operand::constant(1);
        let (step, dst, at, value) = match (&words[..], args) {
            (["init"], [at, count]) => (MbarrierStep::Begin, SINK, at, self.value(count, WORD)?),
            (["inval"], [at]) => (MbarrierStep::End, SINK, at, one),
            (["expect_tx"], [at, bytes]) => {
                (MbarrierStep::ExpectBytes, SINK, at, self.value(bytes, WORD)?)
            }
            (["complete_tx"], [at, bytes]) => {
                (MbarrierStep::CompleteBytes, SINK, at, self.value(bytes, WORD)?)
            }
            ([how @ ("arrive" | "arrive_drop"), expects @ ..], [dst, at, count @ ..])
                if matches!(expects, [] | ["expect_tx"]) =>
            {
                let mut count = count.first().map_or(Ok(one), |count| self.value(count, WORD))?;
                if !expects.is_empty() {
                    self.emit_mbarrier(
                        all,
                        MbarrierStep::ExpectBytes,
                        SINK,
                        at,
                        std::mem::replace(&mut count, one),
                    )?;
                }
                (
                    MbarrierStep::Arrive { drops: *how == "arrive_drop" },
                    self.register(dst)?,
                    at,
                    count,
                )
            }
            // Without `noinc` the arrival of the copies is an extra one.
            (["async", "mbarrier", "arrive", noinc @ ..], [at])
                if matches!(noinc, [] | ["noinc"]) =>
            {
                (MbarrierStep::ArriveAfterCopies, SINK, at, Operand::constant(noinc.len() as u64))
            }
            (["test_wait" | "try_wait", parity @ ..], [dst, at, earlier, ..])
                if matches!(parity, [] | ["parity"]) =>
            {
                (
                    MbarrierStep::Test { by_parity: !parity.is_empty() },
                    self.register(dst)?,
                    at,
                    self.value(earlier, DOUBLE_WORD)?,
                )
            }
            // The state that an arrival returns has the pending count in its upper half.
            (["pending_count"], [dst, state]) => {
                let state = self.value(state, DOUBLE_WORD)?;
                let src = self.emit_temporary("shr.b64", &[state, Operand::constant(32)])?;
                self.emit(Instr::Mov { dst: self.register(dst)?, src });
                return Ok(());
            }
            _ => return unknown(),
        };
        self.emit_mbarrier(all, step, dst, at, value)
    }

    fn emit_mbarrier(
        &mut self,
        words: &[&str],
        step: MbarrierStep,
        dst: Reg,
        at: &Arg<'a>,
        value: Operand,
    ) -> Parsed<()> {
        let access = Access { address: self.address(at)?, ..Access::within(space_of(words), 8) };
        self.emit_slow(Slow::Mbarrier(Mbarrier {
            step,
            access,
            value,
            dst,
            orders: !words.contains(&"relaxed"),
            scope: if words.contains(&"cluster") { Scope::Cluster } else { Scope::Block },
        }));
        Ok(())
    }
}
