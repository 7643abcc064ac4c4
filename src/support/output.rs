//! Results go to stdout and progress to stderr. Unlike `println!`, neither panics when the reader
//! has gone: Ctrl-C ends a `| tee` first, and a terminal can close during a long run.

use anyhow::{Context, Result};
use std::io::{ErrorKind, Write};

/// Prints a line of the result on stdout.
macro_rules! answer {
    ($($text:tt)*) => { $crate::support::output::print(format!($($text)*) + "\n") };
}

/// Prints a note or an error on stderr.
macro_rules! remark {
    ($($text:tt)*) => { $crate::support::progress::print_line(&format!($($text)*)) };
}

pub(crate) use {answer, remark};

/// Writes to stdout. A closed pipe is not an error, since the reader wants no more output.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match super::progress::suspended(|| std::io::stdout().write_all(text.as_ref())) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Joins the items as in "a, b or c".
pub fn one_of<'a>(items: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    match &Vec::from_iter(items)[..] {
        [first @ .., last] if !first.is_empty() => {
            format!("{} {conjunction} {last}", first.join(", "))
        }
        few => few.concat(),
    }
}

/// A command's words as a shell would take them, for a message. Paths below the current folder are
/// made relative to it.
pub fn printable_command(words: &[String]) -> String {
    let here = format!("{}/", std::env::current_dir().unwrap_or_default().display());
    let words = words.iter().map(|word| word.strip_prefix(&here).unwrap_or(word));
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=,./+:".contains(c))
    };
    let quoted = words.map(|word| {
        if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or_default() }
    });
    Vec::from_iter(quoted).join(" ")
}
