//! Gets kernel launches out of running processes. `standin` runs a command with no GPU, and `ledger`
//! knows how its code was built. `capture` watches an unmodified application on a GPU.

pub mod capture;
mod channel;
pub mod describe;
mod embedded;
pub mod error;
pub mod ledger;
pub mod nvrtc;
pub mod program;
mod server;
pub mod standin;
pub mod stubs;
