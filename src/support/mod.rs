//! General utilities that are independent of CUDA.

pub mod cache;
pub mod cancel;
pub mod exit;
pub mod files;
pub mod janitor;
pub mod lock;
pub mod log;
#[cfg(test)]
pub mod mutants;
pub mod output;
pub mod process;
pub mod process_table;
pub mod progress;
pub mod sync;
