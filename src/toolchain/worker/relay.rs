//! The far end of an ssh link: hands each request to a worker of its own machine.
//!
//! Time limits are kept here, beside the GPU, so that a slow link cannot pass for a slow kernel.

use super::{Pool, Request, Response, frame, unframe};
use crate::support::cancel;
use anyhow::Result;
use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

/// The first line that a relay prints. Its last number changes when the messages do.
pub const BANNER: &str = concat!("reduce relay ", env!("CARGO_PKG_VERSION"), " protocol 2");
/// A link can die without a word, and must not hold the GPU for ever. A live one calls again.
const LONGEST_IDLE: Duration = Duration::from_secs(1800);

/// Which GPU, if any, a request is for, and how long it may take.
pub type Errand<R = Request> = (Option<u32>, R, Duration);
pub type Relayed = Result<Response, String>;

pub fn relay() -> Result<()> {
    let mut link = std::io::stdout();
    writeln!(link, "\n{BANNER}")?;
    let (sender, errands) = mpsc::channel::<Errand>();
    // On a thread of its own, so that a kernel that never ends goes with the link.
    std::thread::spawn(move || {
        while unframe(&mut std::io::stdin()).is_ok_and(|errand| sender.send(errand).is_ok()) {}
        cancel::shut_down();
    });
    let mut pool = None;
    while let Ok((ordinal, request, limit)) = errands.recv_timeout(LONGEST_IDLE) {
        let pool = pool.get_or_insert_with(|| Pool::new(1, ordinal.map(Request::Open)));
        let relayed: Relayed = pool.ask(&request, limit).map_err(|error| format!("{error:#}"));
        cancel::check()?;
        link.write_all(&frame(&relayed)?)?;
        link.flush()?;
    }
    Ok(())
}
