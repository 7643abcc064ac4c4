//! The effects of the instructions, by group. Pure arithmetic is in `emulator::semantics`.

mod address_space;
mod async_copy;
mod atomic;
mod barrier;
mod builtin;
mod bulk;
mod cluster;
mod collective;
mod instrumentation;
mod load_store;
mod matrix;
mod matrix_move;
mod mbarrier;
mod narrow_atomic;
mod probe;
mod sampling;
mod special;
mod stack;
mod tensor;
mod texture;

pub use collective::{exited_participant, synchronise_lanes, tally};
