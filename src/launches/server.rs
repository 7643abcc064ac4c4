//! Accepts the connections of a command's processes, decodes their requests, and sends back a
//! handler's replies.

use super::channel::{Channel, Command};
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Weak};

const MAX_REQUEST_BYTES: u64 = 64 << 20;

pub const MALFORMED_REQUEST: &str = "the program wrote to the channel that records its launches";

pub trait RequestHandler {
    /// An enum in postcard's format. The C++ side writes a variant's index and then its fields in
    /// order. It writes a `u8` as it does any number, so no field may have that type.
    type Request: DeserializeOwned;

    fn channel(&mut self) -> &mut Channel;

    /// Returns `None` to stop serving, which leaves the request unanswered.
    fn handle(&mut self, request: Self::Request) -> Result<Option<Reply>>;
}

#[derive(Clone, Copy)]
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
        let [length] = handler.channel().receive_words()?;
        anyhow::ensure!(length <= MAX_REQUEST_BYTES, MALFORMED_REQUEST);
        let bytes = handler.channel().receive(length)?;
        let request = postcard::from_bytes(&bytes).ok().context(MALFORMED_REQUEST)?;
        let Some(Reply { status, value }) = handler.handle(request)? else { return Ok(()) };
        handler.channel().send_command(Command::Return, status, value)?;
    }
}

/// Declares a Rust enum's variants in C++, so that both sides number them alike.
pub fn cpp_enum<Enum: strum::VariantNames>(name: &str) -> String {
    format!("enum class {name} : uint64_t {{ {} }};\n", Enum::VARIANTS.join(", "))
}

/// An abstract socket, which leaves no file and has no limit on its path.
pub struct Listener {
    socket: UnixListener,
    pub name: String,
}

impl Listener {
    pub fn new() -> Result<Self> {
        let unique = tempfile::Builder::new().prefix("reduce-").rand_bytes(24).make(|_| Ok(()))?;
        let name = unique.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?);
        Ok(Self { socket: socket.context("cannot open a socket")?, name })
    }

    /// Runs `work`. Meanwhile `serve` gets each connection and its process's id, on a thread of its
    /// own. Connections that are still open at the end are closed.
    pub fn serve_during<T>(
        &self,
        serve: impl Fn(Channel, i32) + Sync,
        work: impl FnOnce() -> T,
    ) -> T {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut connections: Vec<Weak<UnixStream>> = Vec::new();
                for stream in self.socket.incoming().map_while(Result::ok) {
                    // Any user can connect to an abstract socket.
                    let peer = rustix::net::sockopt::socket_peercred(&stream).ok();
                    let Some(peer) = peer.filter(|it| it.uid == rustix::process::getuid()) else {
                        continue;
                    };
                    let (stream, serve) = (Arc::new(stream), &serve);
                    connections.retain(|it| it.strong_count() > 0);
                    connections.push(Arc::downgrade(&stream));
                    // The interpreter and the parser recurse deeply.
                    let thread = std::thread::Builder::new()
                        .stack_size(crate::support::process::STACK_BYTES);
                    let _ = thread.spawn_scoped(scope, move || {
                        Channel::new(stream).map(|channel| serve(channel, peer.pid.as_raw_pid()))
                    });
                }
                for stream in connections.iter().filter_map(Weak::upgrade) {
                    let _ = stream.shutdown(Shutdown::Both);
                }
            });
            /// Ends the wait for another connection, even if `work` panics.
            struct StopListening<'a>(&'a UnixListener);
            impl Drop for StopListening<'_> {
                fn drop(&mut self) {
                    let _ = rustix::net::shutdown(self.0, rustix::net::Shutdown::Both);
                }
            }
            let _stop = StopListening(&self.socket);
            work()
        })
    }
}
