//! The integration tests: one binary with a module for each topic. Their data is in `tests/data`.
//!
//! An ignored test needs a GPU if it is in `gpu`, and Slurm or sshd if it is in `services`. Every
//! other ignored test is only slow, and `scripts/test-slow` runs it. All tests share one process,
//! so a test must not change the process's environment or working directory.

mod batch;
mod builds;
mod capture;
mod card;
mod checks;
mod commands;
mod common;
mod conformance;
mod conformance_programs;
mod corpus;
mod descriptors;
mod findings;
mod flow;
mod gpu;
mod input;
mod manual;
mod oracles;
mod ptx;
mod real_shapes;
mod record;
mod released;
mod resume;
mod samples;
mod sanitize;
mod services;
mod simulator;
mod verdicts;
