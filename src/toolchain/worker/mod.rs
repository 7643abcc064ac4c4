//! Long-lived child processes, for work that can crash or never end: NVRTC and the GPU.
//!
//! A worker is this same binary. Its stdin is a socket that carries requests and replies, which
//! leaves its stdout free for what the kernels print.

mod pool;
mod relay;
mod serve;
mod slots;
mod ssh;

pub use pool::{Pool, Response};
pub use relay::relay;
pub use serve::{replay, serve};
pub use ssh::Remote;

use crate::ptx::launch::{Outcome, Plan};
use crate::toolchain::driver::Card;
use serde::{Deserialize, Serialize};
pub use slots::{Slot, Slots};
use std::io::Read;

pub const COMMAND: &str = "__worker";
/// Runs one saved request in its own process, for compute-sanitizer to watch.
pub const REPLAY_COMMAND: &str = "__replay";
/// The subcommand at the remote end of an ssh connection.
pub const RELAY_COMMAND: &str = "__relay";

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The job and its result are opaque here; the NVRTC module encodes them.
    Compile(#[serde(with = "serde_bytes")] Vec<u8>),
    ListCards,
    /// Opens the GPU with this ordinal. This is separate from `Run`, so that the slow start of a
    /// context does not count against a kernel's time limit.
    Open(u32),
    Run {
        #[serde(with = "serde_bytes")]
        cubin: Vec<u8>,
        plan: Plan,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Compiled(#[serde(with = "serde_bytes")] Vec<u8>),
    Cards(Vec<Card>),
    Opened,
    Ran(Outcome),
    Error(String),
}

/// Saves the requests that `REPLAY_COMMAND` reads.
pub fn save_replay(
    path: &std::path::Path,
    ordinal: u32,
    cubin: Vec<u8>,
    plan: &Plan,
) -> anyhow::Result<()> {
    let requests = vec![Request::Open(ordinal), Request::Run { cubin, plan: plan.clone() }];
    Ok(std::fs::write(path, encode(&requests)?)?)
}

/// Serialises a message, with its length in the first eight bytes.
fn encode(message: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 8])?;
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    Ok(bytes)
}

fn decode<T: serde::de::DeserializeOwned>(from: &mut impl Read) -> anyhow::Result<T> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    // Nothing is allocated from the length, since a connection may corrupt it.
    from.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}
