//! Accesses of up to 16 bytes at once, as matrix instructions, bulk copies and surfaces make.

use super::tracking::Effect;
use crate::emulator::interpreter::check::{Epoch, Value};
use crate::emulator::interpreter::machine::state::{ExecResult, ThreadContext, Word};
use crate::emulator::interpreter::program::{Access, Pure, Strength};

#[derive(Clone, Copy, Default)]
pub struct Chunk(pub [Value; 2]);

impl Chunk {
    /// The `count` bits from bit `start`.
    #[inline]
    pub fn field(&self, start: u32, count: u32) -> Value {
        let low = self.0[start as usize / 64].field(start % 64, count);
        match start % 64 + count {
            end @ 65.. => low.with_field(64 - start % 64, self.0[1].field(0, end - 64)),
            _ => low,
        }
    }

    /// Where it has zeros. The field lies within one half.
    #[inline]
    pub fn add_field(&mut self, start: u32, part: Value) {
        let half = &mut self.0[start as usize / 64];
        *half = half.with_field(start % 64, part);
    }

    pub fn of(parts: impl Iterator<Item = Value>, bits: u32) -> Self {
        let mut chunk = Self::default();
        parts
            .zip(0..128 / bits)
            .for_each(|(part, index)| chunk.add_field(index * bits, part.field(0, bits)));
        chunk
    }
}

/// The offsets and sizes of the fewest aligned parts that make up so many bytes.
fn parts(bytes: u8) -> impl Iterator<Item = (u8, u8)> {
    let size = 1 << (bytes | 8).trailing_zeros();
    (0..bytes).step_by(size.into()).map(move |offset| (offset, size))
}

impl<W: Word> ThreadContext<'_, '_, W> {
    /// The bytes that `access` needs, and then zeros.
    pub fn read_chunk(
        &mut self,
        access: &Access,
        pointer: Value,
        by: Option<Epoch>,
    ) -> ExecResult<Chunk> {
        let (resolved, mut chunk) = (self.resolve(access, pointer, false)?, Chunk::default());
        self.record_by(access, resolved, Effect::Read, by);
        for (offset, size) in parts(access.needed) {
            chunk.add_field(8 * u32::from(offset), self.get(resolved, offset.into(), size));
        }
        Ok(chunk)
    }

    /// With an `update`, each element of the access is an atomic of its own.
    pub fn write_chunk(
        &mut self,
        access: &Access,
        pointer: Value,
        chunk: Chunk,
        update: Option<&Pure>,
        by: Option<Epoch>,
    ) -> ExecResult<()> {
        let (resolved, mut access) = (self.resolve(access, pointer, true)?, *access);
        let part = |offset: u8, size: u8| chunk.field(8 * u32::from(offset), 8 * u32::from(size));
        let effect = if let Some(update) = update {
            for offset in (0..access.needed).step_by(access.element.into()) {
                let inputs @ [old, given, ..] = [
                    self.get(resolved, offset.into(), access.element),
                    part(offset, access.element),
                    Value::default(),
                    Value::default(),
                ];
                let new =
                    self.checked_result(update, inputs, update.apply([old.bits, given.bits, 0, 0]));
                self.put(resolved, offset.into(), access.element, new);
            }
            access.order.strength = Strength::Atomic;
            Effect::Update { writes: true, rechecks: false, is_order_free: false }
        } else {
            let changed = parts(access.needed).filter(|&(offset, size)| {
                self.put(resolved, offset.into(), size, part(offset, size))
            });
            Effect::Write { is_silent: changed.count() == 0 }
        };
        self.record_by(&access, resolved, effect, by);
        Ok(())
    }
}
