//! The socket to a recorded process. `kernels/launches/channel.h` is the other end.
//!
//! The process sends a request and blocks. Until it gets the reply, it executes our commands, by
//! which we read and write its memory.

use super::error::RecordingError;
use super::ledger::image::ProcessMemory;
use crate::support::cancel::{self, TICK};
use anyhow::{Result, ensure};
use std::ffi::OsStr;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

const MAX_TEXT_BYTES: u64 = 256 << 20;

/// What we tell the blocked process to do.
#[derive(Clone, Copy, strum::VariantNames)]
pub enum Command {
    /// Reply to the request, so that the process continues.
    Return,
    Read,
    Write,
    Print,
    /// Send the length of a C string.
    StringLength,
    /// Send the start and size of the device allocation that contains an address.
    FindAllocation,
    ReadDevice,
    /// Send the address and size of a device variable, whose name follows the command.
    FindVariable,
    /// Call a function with one argument.
    Call,
    /// Protect these ranges of pages, which follow the command, in place of the earlier ones.
    Watch,
}

pub struct Channel {
    stream: Arc<UnixStream>,
    /// A request's length and its bytes usually arrive in one read.
    reader: BufReader<UnixStream>,
}

/// A string in a request. A path need not be UTF-8.
#[derive(Clone, Default, serde::Deserialize)]
pub struct Text(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Text {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl std::fmt::Display for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl ProcessMemory for Channel {
    fn bytes(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        self.read(address, size)
    }

    fn c_string(&mut self, address: u64) -> Result<Vec<u8>> {
        self.send_command(Command::StringLength, address, 0)?;
        let [_, length] = self.receive_words()?;
        ensure!(length <= MAX_TEXT_BYTES, "the recorded process sent a text of {length} bytes");
        self.read(address, length)
    }
}

impl Channel {
    pub fn new(stream: Arc<UnixStream>) -> Result<Self> {
        stream.set_read_timeout(Some(TICK))?;
        Ok(Self { reader: BufReader::new(stream.try_clone()?), stream })
    }

    pub fn read(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        self.send_command(Command::Read, address, size)?;
        self.receive(size)
    }

    pub fn read_words(&mut self, address: u64, count: u64) -> Result<Vec<u64>> {
        Ok(words(&self.read(address, count.saturating_mul(8))?).collect())
    }

    /// Returns an empty string for a null pointer.
    pub fn read_c_string(&mut self, address: u64) -> Result<String> {
        if address == 0 {
            return Ok(String::new());
        }
        Ok(String::from_utf8_lossy(&self.c_string(address)?).into_owned())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.send_command(Command::Write, address, bytes.len() as u64)?;
        self.send(bytes)
    }

    pub fn write_words(
        &mut self,
        address: u64,
        words: impl IntoIterator<Item = u64>,
    ) -> Result<()> {
        self.write(address, &Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes)))
    }

    /// Prints through the process's own stdout, so that the text stays in order with its output.
    pub fn print(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.send_command(Command::Print, 0, text.len() as u64)?;
        self.send(text.as_bytes())
    }

    pub fn send_command(&mut self, command: Command, first: u64, second: u64) -> Result<()> {
        self.send([command as u64, first, second].map(u64::to_le_bytes).as_flattened())
    }

    pub fn receive_words<const COUNT: usize>(&mut self) -> Result<[u64; COUNT]> {
        let bytes = self.receive(8 * COUNT as u64)?;
        let mut words = words(&bytes);
        Ok(std::array::from_fn(|_| words.next().unwrap_or_default()))
    }

    pub fn receive(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        let mut filled = 0;
        while filled < bytes.len() {
            match self.reader.read(&mut bytes[filled..]).map_err(|error| error.kind()) {
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    cancel::check()?;
                }
                Ok(0) | Err(_) => return Err(RecordingError::Disconnected.into()),
                Ok(count) => filled += count,
            }
        }
        Ok(bytes)
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        (&*self.stream).write_all(bytes).map_err(|_| RecordingError::Disconnected.into())
    }
}

/// The little-endian 64-bit words in `bytes`.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}
