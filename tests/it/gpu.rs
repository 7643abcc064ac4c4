//! The tests that need a Hopper GPU and CUDA 13.0, whose compiler bugs they use.
//! Run them with `cargo test --test it -- --ignored gpu::`.

mod capture;
mod commands;
mod conformance_programs;
mod descriptors;
mod python;
mod reductions;
