//! The loop that reads a process's requests, decodes them, and sends back a handler's replies.

use super::channel::{Channel, Command};
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

/// As `kRequestWords` in `kernels/launches/channel.h`. Unused words are zero.
const REQUEST_WORDS: usize = 12;

pub const MALFORMED_REQUEST: &str = "the program wrote to the channel that records its launches";

pub trait RequestHandler {
    /// An enum that mirrors the C++ `Request`. A request's first word is the index of the variant,
    /// and the other words are the variant's fields in order. A field may be a `u64`, a `u32`, a
    /// `bool`, an enum with no fields, or a struct or an array of those.
    type Request: DeserializeOwned;

    fn channel(&mut self) -> &mut Channel;

    /// Returns `None` to stop serving, which leaves the request unanswered.
    fn handle(&mut self, request: Self::Request) -> Result<Option<Reply>>;
}

pub struct Reply {
    /// A `cudaError_t`.
    pub status: u64,
    pub value: u64,
}

impl Reply {
    pub const OK: Self = Self::value(0);

    pub const fn value(value: u64) -> Self {
        Self { status: 0, value }
    }

    pub const fn error(status: u64) -> Self {
        Self { status, value: 0 }
    }
}

/// Serves until the handler stops. When the process ends, fails with `RecordingError::Disconnected`.
pub fn serve(handler: &mut impl RequestHandler) -> Result<()> {
    loop {
        let request = decode(handler.channel().receive_words()?)?;
        let Some(Reply { status, value }) = handler.handle(request)? else { return Ok(()) };
        handler.channel().send_command(Command::Return, status, value)?;
    }
}

/// postcard encodes a variant's index, a `u64`, a `u32` and a `bool` all as the same kind of
/// number. So the encoding of the words is also the encoding of the request that they stand for.
fn decode<Request: DeserializeOwned>(words: [u64; REQUEST_WORDS]) -> Result<Request> {
    postcard::from_bytes(&postcard::to_stdvec(&words)?).ok().context(MALFORMED_REQUEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    enum Request {
        Reset,
        Launch { address: u64, grid: [u32; 2], is_cooperative: bool },
    }

    fn decoded(start: &[u64]) -> Option<Request> {
        decode(std::array::from_fn(|at| start.get(at).copied().unwrap_or(0))).ok()
    }

    #[test]
    fn each_word_fills_one_field() {
        assert_eq!(decoded(&[0]), Some(Request::Reset));
        assert_eq!(
            decoded(&[1, u64::MAX, 128, u32::MAX.into(), 1]),
            Some(Request::Launch {
                address: u64::MAX,
                grid: [128, u32::MAX],
                is_cooperative: true
            })
        );
    }

    #[test]
    fn a_word_that_does_not_fit_its_field_is_an_error() {
        for words in [&[2][..], &[1 << 32], &[1, 0, 1 << 32], &[1, 0, 1, 1, 2], &[1, 0, 1, 1, 256]]
        {
            assert_eq!(decoded(words), None, "{words:?}");
        }
    }
}
