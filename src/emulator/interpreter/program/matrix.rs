//! The matrix instructions, which a warp or a warpgroup of four warps executes together.

use super::{Operand, Reg, Space};
use crate::emulator::semantics::matrix::{Fragment, Product};

pub struct Matrix {
    pub work: MatrixWork,
    pub dst: Vec<Reg>,
}

pub enum MatrixWork {
    Multiply(Box<Multiplication>),
    /// `ldmatrix` and `stmatrix`: each of the first `rows` lanes names a row of sixteen bytes, where an
    /// element takes `packed_bits`.
    Rows {
        fragment: Fragment,
        rows: usize,
        packed_bits: u32,
        address: Operand,
        space: Space,
        stored: Option<Vec<Operand>>,
    },
    /// `wmma.load` and `wmma.store`. The strides are in elements, for each of the fragment's axes.
    Strided {
        fragment: Fragment,
        strides: [Operand; 2],
        address: Operand,
        space: Space,
        stored: Option<Vec<Operand>>,
    },
    Transpose {
        from: Fragment,
        to: Fragment,
        src: Operand,
    },
}

pub struct Multiplication {
    pub product: Product,
    pub a: Factor,
    pub b: Factor,
    pub c: Vec<Operand>,
    /// If this predicate is false, `c` counts as zero.
    pub accumulates: Operand,
    /// The metadata of a sparse `a`, and the selector of the lanes that supply it.
    pub sparsity: Option<[Operand; 2]>,
    /// For `a` and for `b`: the scale factors, and the selectors of their bytes and lanes.
    pub scales: Option<[[Operand; 3]; 2]>,
}

/// Where a multiplication reads A or B.
pub enum Factor {
    Registers(Vec<Operand>),
    Shared { descriptor: Operand, is_transposed: bool },
}

impl Matrix {
    pub fn warps(&self) -> usize {
        match &self.work {
            MatrixWork::Multiply(it) if matches!(it.b, Factor::Shared { .. }) => 4,
            _ => 1,
        }
    }
}

impl MatrixWork {
    pub fn operands(&mut self) -> Vec<&mut Operand> {
        match self {
            Self::Multiply(multiplication) => {
                let Multiplication { a, b, c, accumulates, sparsity, scales, .. } =
                    &mut **multiplication;
                let factors = [a, b].into_iter().flat_map(|factor| match factor {
                    Factor::Registers(registers) => &mut registers[..],
                    Factor::Shared { descriptor, .. } => std::slice::from_mut(descriptor),
                });
                let extras =
                    sparsity.iter_mut().flatten().chain(scales.iter_mut().flatten().flatten());
                factors.chain(c).chain([accumulates]).chain(extras).collect()
            }
            Self::Rows { address, stored, .. } => {
                stored.iter_mut().flatten().chain([address]).collect()
            }
            Self::Strided { strides, address, stored, .. } => {
                stored.iter_mut().flatten().chain(strides).chain([address]).collect()
            }
            Self::Transpose { src, .. } => vec![src],
        }
    }
}
