//! Turns a program with `main` into launches. Its host code runs once, linked against a stand-in
//! for the CUDA runtime that forwards each allocation, copy and launch to us.

mod build;
mod device;
mod dispatch;
mod host_lines;
mod launching;
mod loader_log;
mod memory;
mod operation;
mod ordering;
mod program;
mod races;
mod rejections;
mod requests;
mod run;
mod runtime;
mod stdin;
mod streams;
mod transfers;

pub use program::{Ended, HostProgram, Next, Recorded};
pub use run::record;
