//! The tests that need Slurm or sshd. `scripts/test-services` starts both and runs these tests.

mod slurm;
mod ssh;
