//! Gets kernel launches out of a running process. `record` builds a program with `main` and runs it
//! with no GPU. `capture` watches an unmodified application on a GPU. Both use the other modules.

pub mod capture;
mod channel;
pub mod describe;
mod embedded;
mod error;
pub mod record;
mod server;
mod snapshot;
