//! A test-case reducer for CUDA. The command line is the whole public surface.

mod execution;
mod interpreter;
