//! A test-case reducer for CUDA. The command line is the whole public surface.

#![warn(clippy::print_stdout, clippy::print_stderr)]

mod answer;
mod batch;
mod bundle;
mod cache;
mod capture;
mod case;
mod cli;
mod diagnosis;
mod driver;
mod execution;
mod executor;
mod exit;
mod experiment;
mod files;
mod first_look;
mod input;
mod interpreter;
mod job;
mod lab;
mod language;
mod lock;
#[cfg(test)]
mod mutants;
mod oracle;
mod output;
mod passes;
mod process;
mod progress;
mod ptx;
mod record;
mod sass;
mod search;
mod slice;
mod source;
mod toolkit;
mod triage;
mod types;
mod worker;

pub use cli::main;
