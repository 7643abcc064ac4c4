//! Loads and stores in lockstep at one position of each lane's stack. Each returns the mask of the
//! lanes that it skipped, which must execute the instruction alone.
//!
//! A copy of a struct moves its padding too. The lanes' shadows are then alike, so the new shadow is
//! worked out once, for the first lane.

use super::group::{LockstepGroup, address_lanes, each_lane, part, with_part};
use crate::emulator::interpreter::check::Value;
use crate::emulator::interpreter::machine::state::Word;
use crate::emulator::interpreter::program::{Operand, Reg};

impl<W: Word> LockstepGroup<'_, '_, W> {
    #[inline(always)]
    pub fn load_local(
        &mut self,
        pc: usize,
        mask: u32,
        dst: &[Reg],
        (position, size): (usize, u8),
        signed: bool,
    ) -> u32 {
        let (frame, first) =
            (self.threads[self.leader].frame.first_register, mask.trailing_zeros() as usize % 32);
        let each = || {
            dst.iter().enumerate().map(|(index, &dst)| (dst, position + index * usize::from(size)))
        };
        let mut handled = mask;
        for (_, at) in each() {
            let row = &self.stacks.memory[at / 8];
            if let shadowed @ 1.. = row.shadowed_in(at, size) {
                handled &= !shadowed | row.shadowed_like(first);
            }
            if size < 8 {
                handled &= !address_lanes::<W>(self.machine.layout, &row.bits);
            }
        }
        for (dst, at) in each() {
            let (row, dst) = (&self.stacks.memory[at / 8], frame + dst as usize);
            let parts = each_lane(|lane| part(row.bits[lane], at, size, signed));
            self.stacks.registers[dst].write(handled, &parts);
            if let shadowed @ 1.. = row.shadowed_in(at, size) & handled {
                let word = row.get(first);
                let value = self.leader_at(pc).part_of_local(word, (at, size), signed);
                self.stacks.registers[dst].set_shadows(shadowed, value.shadow);
            }
        }
        self.lanes & !handled
    }

    #[inline(always)]
    pub fn store_local(
        &mut self,
        mask: u32,
        src: &[Operand],
        (position, size): (usize, u8),
    ) -> u32 {
        let has_restrict_scopes = W::CHECKED && self.machine.checker.has_restrict_scopes();
        if size == 8 && has_restrict_scopes {
            return self.lanes;
        }
        // A lane that is left out part of the way stores all again, which does no harm.
        let (mut handled, first) = (mask, mask.trailing_zeros() as usize % 32);
        let frame = self.threads[self.leader].frame.first_register;
        for (index, &src) in src.iter().enumerate() {
            let ((bits, shadowed), at) = (self.operand(src), position + index * usize::from(size));
            let (from, row) =
                (&self.stacks.registers[frame + src.reg as usize], &mut self.stacks.memory[at / 8]);
            if size < 8 {
                handled &= !address_lanes::<W>(self.machine.layout, &bits);
            }
            let shadowed = shadowed | row.needs_shadow_update(at, size) & handled;
            let mut alike = 0;
            if shadowed != 0 && !has_restrict_scopes {
                alike = shadowed & handled & from.shadowed_like(first) & row.shadowed_like(first);
            }
            handled &= !shadowed | alike;
            row.write_bits(
                handled,
                &each_lane(|lane| with_part(row.bits[lane], at, size, bits[lane])),
            );
            if alike != 0 {
                let mut word = row.get(first);
                word.set_part(at, size, Value { bits: 0, ..from.get(first).value() });
                row.clear_shadows(alike);
                row.set_shadows(alike, word.value().shadow);
            }
            row.fill_part(handled & !alike, at, size);
        }
        self.lanes & !handled
    }
}
