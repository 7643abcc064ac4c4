//! Bulk copies (`cp.async.bulk`), `st.async`, `red.async` and bulk clears. The bytes are stored at once, and
//! the access is recorded as that of an async agent.

use super::tensor::{self, CopySegment};
use crate::emulator::interpreter::check::{Epoch, Value};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::memory::Chunk;
use crate::emulator::interpreter::machine::state::{
    AsyncOperation, ExecResult, LOW_32_BITS, Registers, ThreadContext, Word, refused,
};
use crate::emulator::interpreter::program::{
    Access, Bulk, Combination, Completion, Operand, OtherEnd, Pure, SignalledStore, Space,
};
use crate::emulator::semantics;
use crate::findings::Kind;
use crate::ptx::launch::TensorMap;
use std::ops::Range;
use std::sync::Arc;

/// A block that gets a copy: how far its memory lies from the named address, and its barrier.
type Recipient = (u64, u64);

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn bulk(&mut self, registers: &Registers<W>, bulk: &Bulk) -> ExecResult<()> {
        let start = self.require_defined(registers.read(bulk.shared), LOW_32_BITS, "as an address");
        let (mut wanted, mut map_reader) = (0..u64::MAX, None);
        let (segments, space, map) = match &bulk.far {
            OtherEnd::Flat { address, space, size, ignored } => {
                let far = self.require_defined(
                    registers.read(*address),
                    if *space == Space::Shared { LOW_32_BITS } else { u64::MAX },
                    "as an address",
                );
                let size = self.size(registers.read(*size), 16)?;
                let [left, right] = ignored
                    .map(|it| self.require_defined(registers.read(it), LOW_32_BITS, "as a size"));
                if left.max(right) > 15 {
                    return Err(
                        self.trap(Kind::OutOfBounds, "ignores more than 15 bytes of a copy")
                    );
                }
                if left + right != 0 {
                    wanted = far.wrapping_add(left)..far.wrapping_add(size).wrapping_sub(right);
                }
                let segment = |at| CopySegment {
                    shared: start + at,
                    other: far.wrapping_add(at),
                    inside: 16,
                };
                ((0..size).step_by(16).map(segment).collect(), *space, None)
            }
            OtherEnd::Tensor { map, corner, picks_rows } => {
                map_reader =
                    self.begin_async(AsyncOperation::MapReads(self.thread.sync.id.in_block()))?;
                let (address, map) = self.tensor_map(registers.read(*map), map_reader)?;
                let corner = corner.iter().map(|&it| {
                    (self.require_defined(registers.read(it), LOW_32_BITS, "as a coordinate")
                        as i32)
                        .into()
                });
                let corner: Vec<i64> = corner.collect();
                let segments = tensor::segments(&map, address, start, &corner, *picks_rows);
                (
                    segments.map_err(|(kind, action)| self.trap(kind, action))?,
                    Space::Global,
                    Some(map),
                )
            }
        };
        let combination = match (&bulk.combination, &map) {
            (Some(Combination::Typed(update, size)), _) => Some((update.clone(), *size)),
            (Some(Combination::Named(name)), Some(map)) => {
                match semantics::combination(name, tensor::ptx_type(map.element, name)) {
                    Some(op) => Some((Arc::new(op.into()), map.element.bits() as u8 / 8)),
                    None => return refused(format!("`{name}` on a tensor of {:?}", map.element)),
                }
            }
            _ => None,
        };
        let (update, element) = combination
            .as_ref()
            .map_or((None, 8), |(update, size): &(Arc<Pure>, _)| (Some(&**update), *size));
        let near = Access { element, ..Access::within(Space::Shared, 16) };
        self.machine.steps += segments.len() as u64;
        let Some(completion) = &bulk.completion else {
            if map.is_some_and(|map| map.element.bits() != map.element.bits_in_shared()) {
                return refused("a store through a tensor map of padded elements");
            }
            let thread = self.thread.sync.id.in_block();
            let (reader, writer) = (
                self.begin_async(AsyncOperation::BulkReads(thread))?,
                self.begin_async(AsyncOperation::BulkWrites(thread))?,
            );
            let store = reader.map(|(_, began)| (began, self.site()));
            self.thread.copies.get_or_insert_default().bulk_store = store;
            for segment in segments.into_iter().filter(|segment| segment.inside != 0) {
                let chunk = self.read_chunk(&near, Value::defined(segment.shared), reader)?;
                // Unlike the manual, the hardware stores all of the sixteen bytes in which a row ends.
                let available = self
                    .bounds(space, segment.other)
                    .map_or(0, |it| it.size.saturating_sub(it.offset));
                let far = Access {
                    space,
                    needed: available.clamp(segment.inside.into(), 16) as u8,
                    ..near
                };
                self.write_chunk(&far, Value::defined(segment.other), chunk, update, writer)?;
            }
            return Ok(());
        };
        let bytes = segments.len() as u64 * map.as_ref().map_or(16, tensor::bytes_per_segment);
        for (distance, barrier) in self.recipients(registers, completion, start) {
            let by = self.begin_async(AsyncOperation::BulkCopiesToBarrier(barrier))?;
            for segment in &segments {
                let chunk = if wanted.start <= segment.other
                    && segment.other.saturating_add(16) <= wanted.end
                {
                    self.fetch_segment(segment, space, map.as_ref(), by)?
                } else {
                    self.fetch_edge(segment.other, &wanted, by)?
                };
                self.write_chunk(
                    &near,
                    Value::defined(segment.shared.wrapping_add(distance)),
                    chunk,
                    update,
                    by,
                )?;
            }
            self.complete_transaction(barrier, bytes, &[by, map_reader], false)?;
        }
        Ok(())
    }

    /// Sixteen bytes, of which only the `wanted` ones are read.
    fn fetch_edge(
        &mut self,
        start: u64,
        wanted: &Range<u64>,
        by: Option<Epoch>,
    ) -> ExecResult<Chunk> {
        let (mut chunk, byte) = (Chunk::default(), Access::within(Space::Global, 1));
        for offset in 0..16 {
            let address = start.wrapping_add(offset.into());
            let value = match wanted.contains(&address) {
                true => self.read_chunk(&byte, Value::defined(address), by)?.field(0, 8),
                false => Value::UNWRITTEN.field(0, 8),
            };
            chunk.add_field(8 * offset, value);
        }
        Ok(chunk)
    }

    fn fetch_segment(
        &mut self,
        segment: &CopySegment,
        space: Space,
        map: Option<&TensorMap>,
        by: Option<Epoch>,
    ) -> ExecResult<Chunk> {
        // Padded elements lie closer in global memory, and so less well aligned.
        let unit = if map.is_some_and(|map| tensor::bytes_per_segment(map) != 16) { 4 } else { 16 };
        let mut chunk = Chunk::default();
        for offset in (0..segment.inside).step_by(unit.into()) {
            let access = Access {
                needed: (segment.inside - offset).min(unit),
                ..Access::within(space, unit)
            };
            let part = self.read_chunk(
                &access,
                Value::defined(segment.other.wrapping_add(offset.into())),
                by,
            )?;
            if offset == 0 {
                chunk = part
            } else {
                chunk.add_field(8 * u32::from(offset), part.0[0])
            }
        }
        Ok(map.map_or(chunk, |map| tensor::as_loaded(map, chunk, segment.inside)))
    }

    /// Also gives the tensor's address.
    fn tensor_map(&mut self, pointer: Value, by: Option<Epoch>) -> ExecResult<(u64, TensorMap)> {
        let (mut bytes, mut address) = (Vec::new(), 0);
        for offset in (0..TensorMap::BYTES as u64).step_by(8) {
            let at = Value { bits: pointer.bits.wrapping_add(offset), ..pointer };
            let word = self.read_chunk(&Access::generic(8), at, by)?.0[0];
            let word = self.require_defined(word, u64::MAX, "as a tensor map");
            address = if offset == 0 { word } else { address };
            bytes.extend(word.to_le_bytes());
        }
        if !pointer.bits.is_multiple_of(TensorMap::ALIGNMENT as u64) {
            return Err(
                self.trap(Kind::Misaligned, "uses a tensor map that is not aligned to 64 bytes")
            );
        }
        match bytes.first_chunk().and_then(TensorMap::read) {
            Some(map) => Ok((address, map)),
            None => {
                refused("a tensor map that the launch does not describe; give it as `tensor_map`")
            }
        }
    }

    fn recipients(
        &mut self,
        registers: &Registers<W>,
        completion: &Completion,
        start: u64,
    ) -> Vec<Recipient> {
        let barrier =
            self.require_defined(registers.read(completion.barrier), LOW_32_BITS, "as an address");
        let Some(mask) = completion.multicast else { return vec![(0, barrier)] };
        let mask = self.require_defined(registers.read(mask), 0xffff, "as a mask of blocks");
        let ranks = (0..self.block.grid.ranks() as u32).filter(|rank| mask >> rank & 1 == 1);
        ranks
            .map(|rank| {
                (self.in_block(start, rank).wrapping_sub(start), self.in_block(barrier, rank))
            })
            .collect()
    }

    fn size(&mut self, size: Value, multiple: u64) -> ExecResult<u64> {
        match self.require_defined(size, LOW_32_BITS, "as a size") {
            size if size > limits::SHARED_BYTES => Err(self.trap(
                Kind::OutOfBounds,
                &format!("moves {size} bytes, more than shared memory holds"),
            )),
            size if size % multiple != 0 => Err(self.trap(
                Kind::Misaligned,
                &format!("moves {size} bytes, which is no multiple of {multiple}"),
            )),
            size => Ok(size),
        }
    }

    pub fn signalled_store(
        &mut self,
        registers: &Registers<W>,
        store: &SignalledStore,
    ) -> ExecResult<()> {
        let access = Access { space: Space::Shared, ..store.access };
        let start =
            self.require_defined(registers.read(access.address), LOW_32_BITS, "as an address");
        let chunk = Chunk::of(
            store.src.iter().map(|&src| registers.read(src)),
            8 * u32::from(access.element),
        );
        for (distance, barrier) in self.recipients(registers, &store.completion, start) {
            let by = self.begin_async(AsyncOperation::StoresToBarrier(barrier))?;
            self.write_chunk(
                &access,
                Value::defined(start.wrapping_add(distance)),
                chunk,
                store.update.as_deref(),
                by,
            )?;
            self.complete_transaction(barrier, access.size.into(), &[by], true)?;
        }
        Ok(())
    }

    pub fn clear(
        &mut self,
        registers: &Registers<W>,
        to: &Access,
        size: Operand,
        discards: bool,
    ) -> ExecResult<()> {
        let (start, size) = (registers.read(to.address), self.size(registers.read(size), 8)?);
        for offset in (0..size).step_by(8) {
            let resolved = Value { bits: start.bits.wrapping_add(offset), ..start };
            self.write_chunk(to, resolved, Chunk::default(), None, None)?;
            if discards {
                // It is as if never written, which is no finding until it is used.
                let resolved = self.resolve(to, resolved, true)?;
                self.set_word(resolved.object, resolved.offset, 8, W::UNWRITTEN);
            }
        }
        self.machine.steps += size / 8;
        Ok(())
    }
}
