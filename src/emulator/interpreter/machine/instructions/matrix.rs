//! Waits for a whole warp or warpgroup to reach a matrix instruction, and multiplies (`mma`, `wmma`, `wgmma`).

use super::collective::synchronise_lanes;
use crate::emulator::interpreter::check::{Epoch, Value};
use crate::emulator::interpreter::machine::state::{
    AsyncOperation, Block, ExecResult, Machine, ThreadContext, Word, refused,
};
use crate::emulator::interpreter::program::{
    Access, Factor, Matrix, MatrixWork, Multiplication, Reg, Space,
};
use crate::emulator::semantics::address::DESCRIBED_BYTES;
use crate::emulator::semantics::matrix::{self, Element};
use crate::findings::Kind;
use crate::ptx::launch::Swizzle;
use std::ops::Range;

/// How many products of two elements count as one step of a thread.
const PRODUCTS_PER_STEP: usize = 8;

const DESCRIPTOR_FIELDS: u64 = 0xc00e_3fff_3fff_3fff;

impl<'p, W: Word> Block<'p, W> {
    pub fn arrive_at_matrix(
        &mut self,
        machine: &mut Machine<'p, W>,
        warp: usize,
        lane: usize,
        matrix: &Matrix,
    ) -> ExecResult<()> {
        self.warps[warp].at_matrix |= 1 << lane;
        let first = warp - warp % matrix.warps();
        let warps = first..first + matrix.warps();
        if !self
            .warps
            .get(warps.clone())
            .is_some_and(|all| all.iter().all(|warp| warp.at_matrix == u32::MAX))
        {
            return Ok(());
        }
        let pc = self.threads[first * 32].pc;
        if let Some(divergent) =
            (first * 32..warps.end * 32).find(|&thread| self.threads[thread].pc != pc)
        {
            return Err(self.thread_context(machine, divergent).trap(
                Kind::DivergentBarrier,
                "is at another matrix instruction than the rest of its warp",
            ));
        }
        // These order no memory, but a warp's accesses stay in order, and libraries count on that.
        let uses_memory = matrix.warps() > 1
            || matches!(matrix.work, MatrixWork::Rows { .. } | MatrixWork::Strided { .. });
        warps.clone().filter(|_| uses_memory).for_each(|warp| self.join_lanes(warp));
        match &matrix.work {
            MatrixWork::Multiply(multiplication) => {
                self.multiply(machine, warps.clone(), multiplication, &matrix.dst)?
            }
            work => self.move_matrix(machine, warp, work, &matrix.dst)?,
        }
        for warp in warps {
            if uses_memory {
                self.join_lanes(warp);
            }
            self.warps[warp].ready |= std::mem::take(&mut self.warps[warp].at_matrix);
        }
        Ok(())
    }

    fn join_lanes(&mut self, warp: usize) {
        if W::CHECKED {
            let (threads, now) = (&mut self.threads[warp * 32..][..32], self.context.tick());
            synchronise_lanes(threads, u32::MAX, now, false);
            threads.iter_mut().for_each(|thread| thread.sync.last_matrix = now);
        }
    }

    fn multiply(
        &mut self,
        machine: &mut Machine<'p, W>,
        warps: Range<usize>,
        work: &Multiplication,
        dst: &[Reg],
    ) -> ExecResult<()> {
        let Multiplication { product, sparsity, scales, .. } = work;
        let [m, n, k] = product.shape;
        let by = match warps.len() {
            1 => None,
            _ => self
                .thread_context(machine, warps.start * 32)
                .begin_async(AsyncOperation::Warpgroup(warps.start as u32 / 4))?,
        };
        let (mut c, mut d) = (Vec::new(), Vec::new());
        for warp in warps.clone() {
            let first = warp * 32;
            let mut factor = |factor: &Factor,
                              fragment: &matrix::Fragment,
                              rows: Range<usize>,
                              width| match factor {
                Factor::Registers(registers) => {
                    Ok(matrix::Factor::gathered(fragment, [rows.len(), width], |lane, index| {
                        self.read(first + lane, registers[index])
                    }))
                }
                Factor::Shared { descriptor, is_transposed } => {
                    for thread in first..first + 32 {
                        let own = self.read(thread, *descriptor);
                        let role = "as a matrix descriptor";
                        self.thread_context(machine, thread).require_defined(
                            own,
                            DESCRIPTOR_FIELDS,
                            role,
                        );
                    }
                    let descriptor = self.read(first, *descriptor).bits;
                    self.thread_context(machine, first).read_descriptor_matrix(
                        descriptor,
                        fragment.element,
                        (rows, width),
                        *is_transposed,
                        by,
                    )
                }
            };
            let own_rows = m * (warp - warps.start)..m * (warp - warps.start + 1);
            let mut a =
                factor(&work.a, &product.a, own_rows, if sparsity.is_some() { k / 2 } else { k })?;
            let mut b = factor(&work.b, &product.b, 0..n, k)?;
            let small = |operand| self.read(first, operand).bits as usize % 4;
            if let Some([metadata, selector]) = *sparsity {
                a = a.expanded(product.a.element, small(selector), |lane| {
                    self.read(first + lane, metadata)
                });
            }
            if let (Some([[for_a, a_byte, a_lanes], [for_b, b_byte, b_lane]]), Some(scaling)) =
                (*scales, product.scaling)
            {
                let from = |lane: usize, scales, byte| {
                    self.read(first + lane % 32, scales).map(|all| all >> (8 * small(byte)))
                };
                a.scale(scaling, |row| {
                    from(row % 8 * 4 + 2 * small(a_lanes) + row / 8, for_a, a_byte)
                });
                b.scale(scaling, |row| from(row * 4 + small(b_lane), for_b, b_byte));
            }
            for lane in 0..32 {
                let accumulates = self.read(first + lane, work.accumulates);
                let accumulates = self.thread_context(machine, first + lane).require_defined(
                    accumulates,
                    1,
                    "in a branch",
                ) == 1;
                c.clear();
                c.extend(
                    work.c
                        .iter()
                        .filter(|_| accumulates)
                        .map(|&operand| self.read(first + lane, operand)),
                );
                product.of_lane([&a, &b], lane, &c, machine.rounds_coarsely, &mut d);
                let mut registers = self.registers(first + lane);
                dst.iter().zip(&d).for_each(|(&dst, &value)| registers.write(dst, value));
            }
            machine.steps += (m * n * k / PRODUCTS_PER_STEP) as u64;
        }
        Ok(())
    }
}

impl<W: Word> ThreadContext<'_, '_, W> {
    /// These rows of the matrix in shared memory that a descriptor gives.
    fn read_descriptor_matrix(
        &mut self,
        descriptor: u64,
        element: Element,
        (rows, width): (Range<usize>, usize),
        is_transposed: bool,
        by: Option<Epoch>,
    ) -> ExecResult<matrix::Factor<Value>> {
        let [start, leading, stride] = [0, 16, 32].map(|at| (descriptor >> at & 0x3fff) << 4);
        let swizzle = [Swizzle::None, Swizzle::By128, Swizzle::By64, Swizzle::By32]
            [(descriptor >> 62) as usize];
        let (start, span, each) =
            (self.whole_address(start)?, swizzle.span(), 128 / element.bits as usize);
        // Sixteen bytes run along a row, or down a column. Eight lines of `span` bytes make an atom.
        let (lines, chunks) = if is_transposed {
            (0..width, rows.start / each..rows.end / each)
        } else {
            (rows.clone(), 0..width / each)
        };
        let (next_lines, next_chunks) = match (is_transposed, swizzle) {
            (true, Swizzle::None) => (leading, stride),
            (false, Swizzle::By32 | Swizzle::By64 | Swizzle::By128) => (stride, span),
            _ => (stride, leading),
        };
        let mut factor = matrix::Factor::new(rows.len(), width);
        for (line, index) in lines.flat_map(|line| chunks.clone().map(move |index| (line, index))) {
            let (down, across) = (line as u64, 16 * index as u64);
            let offset = down / 8 * next_lines
                + down % 8 * span
                + across / span * next_chunks
                + across % span;
            let address = swizzle.moved(start + offset, descriptor >> 49 & 7);
            let chunk =
                self.read_chunk(&Access::within(Space::Shared, 16), Value::defined(address), by)?;
            for part in 0..each {
                let [row, column] = if is_transposed {
                    [index * each + part, line]
                } else {
                    [line, index * each + part]
                };
                factor.set(
                    [row - rows.start, column],
                    element,
                    chunk.field(part as u32 * element.bits, element.bits),
                );
            }
        }
        Ok(factor)
    }

    /// The shared address that ends in these bits.
    fn whole_address(&mut self, low: u64) -> ExecResult<u64> {
        let (program, dynamic) = (self.machine.program, self.block.grid.launch.shared_bytes);
        let mut found = program.shared.iter().enumerate().filter_map(|(index, object)| {
            let start = program.layout.shared(index) + object.lead;
            let offset = low.wrapping_sub(start) % DESCRIBED_BYTES;
            (offset < object.kind.bytes(dynamic)).then_some(start + offset)
        });
        match (found.next(), found.next()) {
            (Some(address), None) => Ok(address),
            (Some(_), Some(_)) => {
                refused("a matrix descriptor among more than 256 KiB of shared variables")
            }
            (None, _) => Err(self.trap(
                Kind::OutOfBounds,
                "gives a matrix descriptor that points into no shared variable",
            )),
        }
    }
}
