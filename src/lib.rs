//! A test-case reducer for CUDA. The command line is the whole public surface.

#![warn(clippy::print_stdout, clippy::print_stderr)]

mod batch;
mod cli;
mod emulator;
mod findings;
mod judge;
mod launches;
mod pipeline;
mod ptx;
mod report;
mod shrink;
mod support;
mod toolchain;

pub use cli::main;
