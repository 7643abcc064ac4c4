//! Results go to stdout and progress to stderr. Neither panics, as `println!` does, when its reader
//! has gone: Ctrl-C ends a `| tee` first, and a terminal can close in the night.

use anyhow::{Context, Result};
use std::io::{ErrorKind, Write};

/// A line of the result.
macro_rules! answer {
    ($($text:tt)*) => { $crate::support::output::print(format!($($text)*) + "\n") };
}

/// A line of progress, or a complaint.
macro_rules! remark {
    ($($text:tt)*) => { $crate::support::output::print_aside(format!($($text)*) + "\n") };
}

pub(crate) use {answer, remark};

/// A reader that has had enough changes no exit code. A result that is lost does.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub fn print_aside(text: String) {
    crate::support::progress::aside(|| drop(std::io::stderr().write_all(text.as_bytes())));
}

/// As "a, b or c".
pub fn one_of<'a>(items: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    match &Vec::from_iter(items)[..] {
        [first @ .., last] if !first.is_empty() => {
            format!("{} {conjunction} {last}", first.join(", "))
        }
        few => few.concat(),
    }
}
