//! The socket to a recorded process. `kernels/launches/channel.h` is the other end.
//!
//! The process sends a request and blocks. Until it gets the reply, it executes our commands, by
//! which we read and write its memory.

use super::error::RecordingError;
use crate::support::cancel::{self, TICK};
use anyhow::{Result, ensure};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

const MAX_TEXT_BYTES: u64 = 256 << 20;

/// What we tell the blocked process to do. Numbered as in `kernels/launches/channel.h`.
#[derive(Clone, Copy)]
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
}

pub struct Channel(UnixStream);

impl Channel {
    pub fn new(stream: UnixStream) -> Result<Self> {
        stream.set_read_timeout(Some(TICK))?;
        Ok(Self(stream))
    }

    pub fn read(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        self.send_command(Command::Read, address, size)?;
        self.receive(size)
    }

    pub fn read_words(&mut self, address: u64, count: u64) -> Result<Vec<u64>> {
        Ok(words(&self.read(address, count.saturating_mul(8))?).collect())
    }

    pub fn read_text(&mut self, address: u64, size: u64) -> Result<String> {
        ensure!(size <= MAX_TEXT_BYTES, "the recorded process sent a text of {size} bytes");
        Ok(String::from_utf8_lossy(&self.read(address, size)?).into_owned())
    }

    /// Returns an empty string for a null pointer.
    pub fn read_c_string(&mut self, address: u64) -> Result<String> {
        if address == 0 {
            return Ok(String::new());
        }
        self.send_command(Command::StringLength, address, 0)?;
        let [_, length] = self.receive_words()?;
        self.read_text(address, length)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.send_command(Command::Write, address, bytes.len() as u64)?;
        self.send(bytes)
    }

    /// Prints through the process's own stdout, so that the text stays in order with its output.
    pub fn print(&mut self, text: &str) -> Result<()> {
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
            match self.0.read(&mut bytes[filled..]).map_err(|error| error.kind()) {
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
        self.0.write_all(bytes).map_err(|_| RecordingError::Disconnected.into())
    }
}

/// The little-endian 64-bit words in `bytes`.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}
