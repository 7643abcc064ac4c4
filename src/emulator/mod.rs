//! Runs PTX and machine code on the CPU.

pub mod interpreter;
pub mod sass;
pub mod semantics;
