//! The remote end of an ssh connection: passes each request to a worker on its own machine.
//!
//! Time limits are enforced here, next to the GPU, so that a slow network is not mistaken for a
//! slow kernel.

use super::{Pool, Request, Response, decode, encode};
use crate::support::cancel;
use anyhow::Result;
use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

/// The first line that a relay prints. Raise its last number when the messages change.
pub const BANNER: &str = concat!("reduce relay ", env!("CARGO_PKG_VERSION"), " protocol 2");
/// A connection can die silently, and must not hold the GPU for ever. A live client reconnects.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1800);

/// The ordinal of the GPU (if one is needed), the request, and its time limit.
pub type RelayRequest<R = Request> = (Option<u32>, R, Duration);
pub type RelayResponse = Result<Response, String>;

pub fn relay() -> Result<()> {
    let mut stdout = std::io::stdout();
    writeln!(stdout, "\n{BANNER}")?;
    let (sender, requests) = mpsc::channel::<RelayRequest>();
    // Requests are read on another thread, so that a closed connection also stops an endless
    // kernel.
    std::thread::spawn(move || {
        while decode(&mut std::io::stdin()).is_ok_and(|request| sender.send(request).is_ok()) {}
        cancel::shut_down();
    });
    let mut pool = None;
    while let Ok((ordinal, request, timeout)) = requests.recv_timeout(IDLE_TIMEOUT) {
        let pool = pool.get_or_insert_with(|| Pool::new(1, ordinal.map(Request::Open)));
        let response: RelayResponse =
            pool.ask(&request, timeout).map_err(|error| format!("{error:#}"));
        cancel::check()?;
        stdout.write_all(&encode(&response)?)?;
        stdout.flush()?;
    }
    Ok(())
}
