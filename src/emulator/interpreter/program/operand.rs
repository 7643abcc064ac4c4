//! Registers, operands and frame slots.

/// A register's number within its function's frame.
pub type Reg = u32;
/// Always zero, so that a literal is an operand like any other.
pub const ZERO: Reg = 0;
/// The address of the frame's local memory.
pub const FRAME: Reg = 1;
/// Receives the results that are discarded.
pub const SINK: Reg = 2;
pub const FIXED_REGISTERS: Reg = 3;

/// A range of bytes in a function's frame.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: usize,
    pub size: usize,
}

/// An operand, whose value is the register's plus the constant `plus`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Operand {
    pub reg: Reg,
    pub plus: u64,
}

impl Operand {
    pub fn register(reg: Reg) -> Self {
        Self { reg, plus: 0 }
    }

    pub fn constant(value: u64) -> Self {
        Self { reg: ZERO, plus: value }
    }

    pub fn offset(self, by: u64) -> Self {
        Self { plus: self.plus.wrapping_add(by), ..self }
    }
}
