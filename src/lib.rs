//! A test-case reducer for CUDA. The command line is the whole public surface.

mod cache;
mod capture;
mod case;
mod cli;
mod execution;
mod exit;
mod files;
mod gpu;
mod interpreter;
mod lab;
mod passes;
mod process;
mod record;
mod search;
mod source;
mod toolkit;
mod worker;

pub use cli::main;
