//! What `reduce capture` runs, and which of its launches it records.

use regex::Regex;
use std::ffi::OsString;
use std::path::PathBuf;

pub struct Options {
    pub command: Vec<OsString>,
    /// `None` only counts the launches.
    pub output: Option<PathBuf>,
    pub kernel: Option<Regex>,
    /// Among the launches that `kernel` matches, from 1.
    pub nth: Option<usize>,
    pub max_launches: usize,
    pub size_limit: u64,
    /// How much of a larger allocation is kept after each pointer into it.
    pub reach: u64,
    pub toolkit: Option<String>,
    pub cupti: Option<PathBuf>,
}
