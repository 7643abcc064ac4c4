//! Decodes barriers in memory into atomics and acquiring loads, which the checks already know.
//! Those that count the bytes of bulk copies are not covered.

use super::body::Decoder;
use super::operand::{Arg, LONG, WORD, unknown};
use crate::interpreter::ops::mbarrier;
use crate::interpreter::program::{
    Access, Atomic, Instr, Operand, Order, Pure, Reg, SINK, Scope, Slow, Space, Strength, Update,
};
use crate::ptx::Parsed;
use std::rc::Rc;

impl<'a> Decoder<'_, 'a> {
    pub fn mbarrier(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let is_shared = words.iter().any(|word| word.starts_with("shared"));
        let orders = !words.contains(&"relaxed");
        let mut plain = Access::generic(8);
        plain.space = if is_shared { Space::Shared } else { Space::Generic };
        let ordered = |address, acquire, release| {
            let order = Order { strength: Strength::Atomic, scope: Scope::Block, acquire, release };
            Access { address, order, ..plain }
        };
        let ignored = [
            "shared",
            "shared::cta",
            "b64",
            "cta",
            "cluster",
            "acquire",
            "release",
            "relaxed",
            "noComplete",
        ];
        let words: Vec<_> = words.iter().copied().filter(|word| !ignored.contains(word)).collect();
        match (&words[..], args) {
            (["init"], [to, count]) => {
                let (address, count) = (self.address(to)?, self.value(count, WORD)?);
                let state = self.temporary()?;
                self.emit_pure(state, Rc::new(mbarrier::initial().into()), &[count]);
                let src = [Operand::register(state)].into();
                self.emit(Instr::Store { access: Access { address, ..plain }, src });
            }
            (["inval"], [_]) => self.emit_slow(Slow::Nothing),
            ([how @ ("arrive" | "arrive_drop")], [dst, to, count @ ..]) => {
                let count = count
                    .first()
                    .map_or(Ok(Operand::constant(1)), |count| self.value(count, WORD))?;
                let access = ordered(self.address(to)?, false, orders);
                self.arrive(self.register(dst)?, access, count, *how == "arrive_drop");
            }
            // Without `noinc` the arrival of the copies is an extra one.
            (["async", "mbarrier", "arrive", noinc @ ..], [to])
                if matches!(noinc, [] | ["noinc"]) =>
            {
                let access = ordered(self.address(to)?, false, true);
                self.emit_slow(Slow::HandOverCopies);
                self.arrive(SINK, access, Operand::constant(noinc.len() as u64), false);
            }
            (["test_wait" | "try_wait", parity @ ..], [dst, from, earlier, ..])
                if matches!(parity, [] | ["parity"]) =>
            {
                let access = ordered(self.address(from)?, orders, false);
                let (state, earlier) = (self.temporary()?, self.value(earlier, LONG)?);
                self.emit(Instr::Load { access, dst: [state].into(), signed: false });
                let test = Rc::new(mbarrier::has_passed(!parity.is_empty()).into());
                self.emit_pure(self.register(dst)?, test, &[Operand::register(state), earlier]);
            }
            _ => return unknown(),
        }
        Ok(())
    }

    fn arrive(&mut self, dst: Reg, access: Access, count: Operand, drops: bool) {
        let shared: Rc<Pure> = Rc::new(mbarrier::arrival(drops).into());
        let update = Update::Apply { global: shared.clone(), shared };
        let elements = vec![(dst, [count; 2])];
        self.emit_slow(Slow::Atomic(Atomic { access, elements, update, rechecks: false }));
    }
}
