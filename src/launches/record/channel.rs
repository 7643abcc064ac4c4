//! The line to a recorded process. `kernels/recorder/channel.h` is the other end.
//!
//! The process sends a request and waits. Until it is answered, it obeys orders, by which we
//! read and write its memory.

use crate::findings::Finding;
use crate::support::cancel::{self, TICK};
use anyhow::{Result, ensure};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

const REQUEST_WORDS: usize = 12;
const LONGEST_TEXT: u64 = 256 << 20;

/// What is asked, then its arguments.
pub type Request = [u64; REQUEST_WORDS];

#[derive(Clone, Copy)]
pub enum Order {
    Return,
    Read,
    Write,
    Print,
    /// The length of a C string.
    Measure,
    /// The start and size of the device allocation that holds an address.
    Locate,
    /// Read device memory.
    Fetch,
    /// The address and size of a variable, whose name follows.
    FindVariable,
}

/// Why the recording of a launch stops, short of an error.
#[derive(Debug, thiserror::Error)]
pub enum Breakoff {
    #[error("the recorded process has ended")]
    Closed,
    /// The process does something that a recording cannot hold.
    #[error("recording does not cover {0}")]
    NotCovered(String),
    #[error("the program has a fault that no single launch shows")]
    Faults(Vec<Finding>),
}

impl Breakoff {
    /// Any other error is handed back.
    pub fn of(error: anyhow::Error) -> Result<Self> {
        error.downcast()
    }
}

pub struct Channel(UnixStream);

impl Channel {
    pub fn new(stream: UnixStream) -> Result<Self> {
        stream.set_read_timeout(Some(TICK))?;
        Ok(Self(stream))
    }

    pub fn request(&mut self) -> Result<Request> {
        self.receive_words()
    }

    pub fn answer(&mut self, status: u64, value: u64) -> Result<()> {
        self.order(Order::Return, status, value)
    }

    pub fn read(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        self.order(Order::Read, address, size)?;
        self.receive(size)
    }

    pub fn read_words(&mut self, address: u64, count: u64) -> Result<Vec<u64>> {
        Ok(words(&self.read(address, count.saturating_mul(8))?).collect())
    }

    pub fn read_text(&mut self, address: u64, size: u64) -> Result<String> {
        ensure!(size <= LONGEST_TEXT, "the recorded process sent a text of {size} bytes");
        Ok(String::from_utf8_lossy(&self.read(address, size)?).into_owned())
    }

    /// Empty for a null pointer.
    pub fn read_c_string(&mut self, address: u64) -> Result<String> {
        if address == 0 {
            return Ok(String::new());
        }
        self.order(Order::Measure, address, 0)?;
        let [_, length] = self.receive_words()?;
        self.read_text(address, length)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.order(Order::Write, address, bytes.len() as u64)?;
        self.send(bytes)
    }

    /// Through the process's own stdout, so that it lands in order.
    pub fn print(&mut self, text: &str) -> Result<()> {
        self.order(Order::Print, 0, text.len() as u64)?;
        self.send(text.as_bytes())
    }

    pub fn order(&mut self, order: Order, first: u64, second: u64) -> Result<()> {
        self.send([order as u64, first, second].map(u64::to_le_bytes).as_flattened())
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
                Ok(0) | Err(_) => return Err(Breakoff::Closed.into()),
                Ok(count) => filled += count,
            }
        }
        Ok(bytes)
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(|_| Breakoff::Closed.into())
    }
}

pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}
