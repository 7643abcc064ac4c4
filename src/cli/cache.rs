//! `reduce cache`: shows or empties the cache.

use super::CacheOptions;
use crate::support::exit::Exit;
use crate::support::output::answer;
use anyhow::Result;
use bytesize::ByteSize;

#[derive(clap::Subcommand)]
pub enum Cache {
    /// Show where the cache is, and how large
    Show(CacheOptions),
    /// Empty the cache. Runs that are under way only get slower
    Clean(CacheOptions),
}

impl Cache {
    pub fn run(self) -> Result<Exit> {
        match self {
            Cache::Show(options) => {
                let (cache, limit) = (options.open()?, options.cache_limit);
                answer!("{}: {} of {limit}", cache.folder().display(), ByteSize(cache.size()))?;
            }
            Cache::Clean(options) => {
                let cache = options.open()?;
                answer!("{}: freed {}", cache.folder().display(), ByteSize(cache.trim_to(0)?))?;
            }
        }
        Ok(Exit::Success)
    }
}
