//! Register instructions in lockstep. Each returns the mask of the lanes that it skipped, which must
//! execute the instruction alone.

use super::group::{LockstepGroup, address_lanes, each_lane, lanes_where};
use crate::emulator::interpreter::check::{Value, coordinate};
use crate::emulator::interpreter::machine::instructions::{
    exited_participant, synchronise_lanes, tally,
};
use crate::emulator::interpreter::machine::state::{ExecResult, Row, Word};
use crate::emulator::interpreter::program::{
    Collective, CollectiveKind, NO_SITE, Operand, Pure, Reg, Source, Special, ZERO, low_bits,
};
use crate::emulator::semantics::warp::{lanes, shuffle_source};
use crate::emulator::semantics::{Eval, Flow, Input, Lanes, Signed, Watch};

/// With no more lanes than this, it is quicker to compute each by itself.
const MAX_SCALAR_LANES: u32 = 6;

impl<W: Word> LockstepGroup<'_, '_, W> {
    #[inline(always)]
    fn write(&mut self, dst: Reg, bits: &Lanes, fallback: u32) -> u32 {
        let (active, fallback) = (self.lanes, fallback & self.lanes);
        self.rows_mut()[dst as usize].write(active & !fallback, bits);
        fallback
    }

    #[inline(always)]
    pub fn copy(&mut self, dst: Reg, src: Operand) -> u32 {
        if src.plus != 0 {
            let (bits, shadowed) = self.operand(src);
            return self.write(dst, &bits, shadowed);
        }
        let active = self.lanes;
        Row::copy(self.rows_mut(), src.reg as usize, dst as usize, active);
        0
    }

    /// Whether a wrap at this instruction is not yet reported.
    #[inline(always)]
    fn watches_wraps(&self, pc: usize) -> bool {
        let (Source { own, in_template_header, .. }, site) =
            (self.machine.program.sources[pc], self.site(pc));
        let is_known = site == NO_SITE || self.machine.checker.report.has_wrapped(pc, site);
        W::CHECKED && (own || in_template_header) && !is_known
    }

    #[inline(always)]
    pub fn add<const BITS: u32>(&mut self, pc: usize, dst: Reg, [a, b]: [Operand; 2]) -> u32 {
        let ((a, shadowed_a), (b, shadowed_b)) = (self.operand(a), self.operand(b));
        let sums = each_lane(|lane| a[lane].wrapping_add(b[lane]) & low_bits(BITS));
        let mut fallback = shadowed_a | shadowed_b;
        if self.watches_wraps(pc) {
            fallback |=
                lanes_where(|at| ((a[at] ^ sums[at]) & (b[at] ^ sums[at])) >> (BITS - 1) & 1 == 1);
        }
        self.write(dst, &sums, fallback)
    }

    #[inline(always)]
    pub fn compute(
        &mut self,
        pc: usize,
        dst: Reg,
        pure: &Pure,
        src: &[Operand; 3],
    ) -> ExecResult<u32> {
        let Eval::Three(eval) = &pure.eval else { return Ok(self.lanes) };
        let (rows, mut fallback, mut results) = (self.rows(), 0, [0; 32]);
        let (spare_a, spare_b, spare_c);
        macro_rules! bits {
            ($at:literal, $spare:ident) => {{
                let row = &rows[src[$at].reg as usize];
                fallback |= row.shadowed();
                if src[$at].plus == 0 {
                    &row.bits
                } else {
                    $spare = each_lane(|lane| row.bits[lane].wrapping_add(src[$at].plus));
                    &$spare
                }
            }};
        }
        let operands @ [a, b, c] = [bits!(0, spare_a), bits!(1, spare_b), bits!(2, spare_c)];
        if self.lanes.count_ones() > MAX_SCALAR_LANES {
            eval.for_all(operands, &mut results);
        } else {
            lanes(self.lanes).for_each(|lane| results[lane] = eval(a[lane], b[lane], c[lane]));
        }
        if W::CHECKED {
            fallback |= self.lanes_to_check(pc, pure, operands);
        }
        match self.write(dst, &results, fallback) {
            0 => Ok(0),
            fallback => self.follow_the_leader(pc, dst, src, fallback),
        }
    }

    /// Has the leader execute the instruction alone, if it must. The lanes with its very operands, such
    /// as the address of a local, would find nothing more, and so take its result.
    #[inline(always)]
    fn follow_the_leader(
        &mut self,
        pc: usize,
        dst: Reg,
        src: &[Operand],
        fallback: u32,
    ) -> ExecResult<u32> {
        let (leader, mut alike) = (self.leader % 32, fallback);
        if fallback >> leader & 1 == 0 {
            return Ok(fallback);
        }
        for src in src.iter().filter(|src| src.reg != ZERO) {
            let row = &self.rows()[src.reg as usize];
            alike &= row.shadowed_like(leader) & lanes_where(|at| row.bits[at] == row.bits[leader]);
        }
        self.thread_context(leader).step(pc)?;
        if self.threads[leader].has_trusted_a_local {
            return Ok(fallback & !(1 << leader));
        }
        let row = &mut self.rows_mut()[dst as usize];
        let Value { bits, shadow } = row.get(leader).value();
        row.write(alike, &[bits; 32]);
        row.set_shadows(alike, shadow);
        Ok(fallback & !alike)
    }

    /// The lanes in which `ThreadContext::computed` may have something to say of these defined operands.
    #[inline(always)]
    fn lanes_to_check(&self, pc: usize, pure: &Pure, [a, b, c]: [&Lanes; 3]) -> u32 {
        let (mask, bits, layout) = (pure.input_masks[1], pure.bits, self.machine.layout);
        let watched = match pure.watch {
            Watch::Overflow(how) if self.watches_wraps(pc) => {
                // Few numbers are so large that a product of two could wrap.
                let half = 1u64 << (bits / 2 - 2);
                let large =
                    |value: u64| value.wrapping_add(half) & low_bits(bits.into()) >= 2 * half;
                let suspects = lanes_where(|at| large(a[at]) | large(b[at]) | large(c[at]));
                let wraps = |at: &usize| Signed::wraps(how, bits, [a[*at], b[*at], c[*at]]);
                lanes(suspects & self.lanes).filter(wraps).map(|lane| 1 << lane).sum()
            }
            Watch::Divisor { .. } => lanes_where(|at| b[at].wrapping_add(1) & mask <= 1),
            Watch::Shift => lanes_where(|at| b[at] as u32 >= bits.into()),
            Watch::OppositeZeros => lanes_where(|at| a[at] | b[at] == 1 << (bits - 1)),
            Watch::Overflow(_) | Watch::Nothing => 0,
        };
        if pure.inputs.first() != Some(&Input::Bits(64)) || pure.flow == Flow::Select {
            return watched;
        }
        watched | address_lanes::<W>(layout, a) | address_lanes::<W>(layout, b)
    }

    #[inline(always)]
    pub fn pack(&mut self, dst: Reg, parts: &[Operand], width: u32) -> u32 {
        let (mut whole, mut fallback) = ([0; 32], 0);
        for (&part, index) in parts.iter().zip(0..) {
            let (bits, shadowed) = self.operand(part);
            whole = each_lane(|at| whole[at] | (bits[at] & low_bits(width)) << (index * width));
            fallback |= shadowed;
        }
        self.write(dst, &whole, fallback)
    }

    #[inline(always)]
    pub fn unpack(&mut self, parts: &[Reg], src: Operand, width: u32) -> u32 {
        let (whole, shadowed) = self.operand(src);
        let fallback = self.lanes & (shadowed | address_lanes::<W>(self.machine.layout, &whole));
        for (&part, index) in parts.iter().zip(0..) {
            self.write(
                part,
                &each_lane(|at| whole[at] >> (index * width) & low_bits(width)),
                fallback,
            );
        }
        fallback
    }

    #[inline(always)]
    pub fn special(&mut self, dst: Reg, which: Special) -> u32 {
        let mut values = [0; 32];
        match which {
            Special::Thread(axis) => {
                let (first, extent) =
                    (self.threads[0].sync.id.in_block(), self.block.grid.launch.block);
                let of = |lane: usize| u64::from(coordinate(first + lane as u32, extent, axis));
                let start = of(0);
                values = match extent[0].is_multiple_of(32) {
                    true => each_lane(|lane| start + if axis == 0 { lane as u64 } else { 0 }),
                    false => each_lane(of),
                };
            }
            Special::Lane | Special::LaneMask { .. } | Special::Clock => {
                lanes(self.lanes)
                    .for_each(|lane| values[lane] = self.thread_context(lane).special(which));
            }
            _ => values = [self.thread_context(self.leader).special(which); 32],
        }
        self.write(dst, &values, 0)
    }

    /// Carries out a `__syncwarp`, a shuffle or a vote, if the whole warp is here and all is defined.
    #[inline(always)]
    pub fn try_collective(&mut self, collective: &Collective) -> bool {
        let ((masks, shadowed), active) = (self.operand(collective.mask), self.lanes);
        let mask = masks[self.leader] as u32;
        let mismatched = shadowed | lanes_where(|lane| masks[lane] as u32 != mask) | !mask;
        if active != self.live || mismatched & active != 0 {
            return false;
        }
        if W::CHECKED && exited_participant(self.threads, mask & !active).is_some() {
            return false;
        }
        match collective.kind {
            CollectiveKind::Sync => {}
            CollectiveKind::Shuffle(mode) => {
                let [(source_values, fallback), (b, fallback_b), (c, fallback_c)] =
                    collective.src.map(|it| self.operand(it));
                let (mut results, mut in_range, mut read) = ([0; 32], [0; 32], 0);
                for lane in lanes(active) {
                    let source = shuffle_source(mode, lane, b[lane], c[lane]);
                    let from = source.unwrap_or(lane) % 32;
                    (results[lane], in_range[lane]) =
                        (source_values[from], source.is_some().into());
                    read |= 1 << from;
                }
                if fallback | fallback_b | fallback_c | (read & !active) != 0 {
                    return false;
                }
                self.write(collective.dst, &results, 0);
                self.write(collective.predicate, &in_range, 0);
            }
            CollectiveKind::Vote(vote) => {
                let (predicates, 0) = self.operand(collective.src[0]) else { return false };
                let votes = lanes(active).map(|lane| (lane, Value::defined(predicates[lane % 32])));
                self.write(collective.dst, &[tally(vote, votes).bits; 32], 0);
            }
            _ => return false,
        }
        if W::CHECKED {
            let is_sync = matches!(collective.kind, CollectiveKind::Sync);
            synchronise_lanes(self.threads, active, self.block.tick(), is_sync);
        }
        true
    }
}
