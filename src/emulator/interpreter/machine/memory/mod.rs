//! A running thread's reads and writes of memory.

mod access;
mod chunk;
mod invalid;
mod tracking;

pub use chunk::Chunk;
pub use tracking::Effect;
