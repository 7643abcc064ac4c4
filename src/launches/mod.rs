//! Gets kernel launches out of running processes. `standin` runs a command with no GPU, and `card`
//! watches one on a GPU. `capture` stores what that sees. `ledger` knows how their code was built.

pub mod callers;
pub mod capture;
pub mod card;
mod channel;
pub mod compilers;
pub mod describe;
mod embedded;
pub mod error;
pub mod ledger;
pub mod placed;
pub mod program;
mod python;
mod server;
pub mod standin;
mod streams;
pub mod stubs;
