//! Loads, stores and transposes the matrix fragments that a warp holds in its registers.

use crate::emulator::interpreter::check::Value;
use crate::emulator::interpreter::machine::memory::Chunk;
use crate::emulator::interpreter::machine::state::{Block, ExecResult, Machine, Word};
use crate::emulator::interpreter::program::{Access, MatrixWork, Operand, Reg};
use crate::emulator::semantics::matrix::Fragment;

impl<'p, W: Word> Block<'p, W> {
    pub fn move_matrix(
        &mut self,
        machine: &mut Machine<'p, W>,
        warp: usize,
        work: &MatrixWork,
        dst: &[Reg],
    ) -> ExecResult<()> {
        let first = warp * 32;
        match work {
            MatrixWork::Rows { fragment, rows, packed_bits, address, space, stored } => {
                let access = Access {
                    needed: (128 * packed_bits / fragment.element.bits / 8) as u8,
                    ..Access::within(*space, 16)
                };
                let mut chunks = stored
                    .as_ref()
                    .map_or([Chunk::default(); 32], |src| self.rows_of(first, fragment, src));
                for (lane, chunk) in chunks.iter_mut().enumerate().take(*rows) {
                    let pointer = self.read(first + lane, *address);
                    let mut context = self.thread_context(machine, first + lane);
                    match stored {
                        Some(_) => context.write_chunk(&access, pointer, *chunk, None, None)?,
                        None => *chunk = context.read_chunk(&access, pointer, None)?,
                    }
                }
                self.distribute_rows(first, fragment, &chunks, *packed_bits, dst);
            }
            MatrixWork::Transpose { from, to, src } => {
                self.distribute_rows(
                    first,
                    to,
                    &self.rows_of(first, from, &[*src]),
                    to.element.bits,
                    dst,
                );
            }
            MatrixWork::Strided { fragment, strides, address, space, stored } => {
                // Elements of less than a byte lie along a row, and go a register at a time.
                let bits = if fragment.element.bits < 8 { 32 } else { fragment.element.bits };
                let access = Access::within(*space, bits as u8 / 8);
                for thread in first..first + 32 {
                    let (start, strides) =
                        (self.read(thread, *address), strides.map(|it| self.read(thread, it)));
                    let [down, across] = strides.map(|it| {
                        self.thread_context(machine, thread).require_defined(
                            it,
                            u32::MAX.into(),
                            "as a stride",
                        )
                    });
                    for (index, places) in fragment.of_lane(thread % 32).enumerate() {
                        let (given, mut loaded) = (
                            stored.as_ref().map(|src| self.read(thread, src[index])),
                            Value::default(),
                        );
                        let mut context = self.thread_context(machine, thread);
                        for (&[row, column], part) in places.iter().zip(0..(32 / bits).max(1)) {
                            let offset = (u64::from(row) * down + u64::from(column) * across)
                                * u64::from(fragment.element.bits)
                                / 8;
                            let pointer = Value { bits: start.bits.wrapping_add(offset), ..start };
                            match given {
                                Some(given) => context.write_chunk(
                                    &access,
                                    pointer,
                                    Chunk([given.field(part * bits, bits); 2]),
                                    None,
                                    None,
                                )?,
                                None => {
                                    loaded = loaded.with_field(
                                        part * bits,
                                        context.load_one(&access, pointer)?,
                                    )
                                }
                            }
                        }
                        dst.get(index).inspect(|&&dst| self.registers(thread).write(dst, loaded));
                    }
                }
            }
            MatrixWork::Multiply(_) => {}
        }
        Ok(())
    }

    /// The rows that these registers of the warp make up.
    fn rows_of(&self, first: usize, fragment: &Fragment, src: &[Operand]) -> [Chunk; 32] {
        let (mut rows, bits) = ([Chunk::default(); 32], fragment.element.bits);
        for lane in 0..32 {
            for (places, &src) in fragment.of_lane(lane).zip(src) {
                let whole = self.read(first + lane, src);
                for (&[row, column], part) in places.iter().zip(0..) {
                    rows[usize::from(row)]
                        .add_field(u32::from(column) * bits, whole.field(part * bits, bits));
                }
            }
        }
        rows
    }

    fn distribute_rows(
        &mut self,
        first: usize,
        fragment: &Fragment,
        rows: &[Chunk; 32],
        packed_bits: u32,
        dst: &[Reg],
    ) {
        for lane in 0..32 {
            let mut registers = self.registers(first + lane);
            for (places, &dst) in fragment.of_lane(lane).zip(dst) {
                let add = |whole: Value, (&[row, column], part): (&[u16; 2], u32)| {
                    whole.with_field(
                        part * fragment.element.bits,
                        rows[usize::from(row)].field(u32::from(column) * packed_bits, packed_bits),
                    )
                };
                registers.write(dst, places.iter().zip(0..).fold(Value::default(), add));
            }
        }
    }
}
