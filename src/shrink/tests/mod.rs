//! Tests that span several of `shrink`'s modules.

mod launch_round_trip;
mod ptx_passes;
mod source_round_trip;

use proptest::test_runner::{Config, RngSeed};

/// A fixed seed and no persistence file, so that every run tries the same `cases` inputs.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
