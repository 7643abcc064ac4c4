//! The options for threads, memory and the cache, which several commands share.

use crate::support::cache::Cache;
use crate::support::{janitor, process};
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Args;
use etcetera::BaseStrategy;
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// How many tests, or blocks of a long launch, run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// A compiler, script or worker that takes more memory is killed [default: half the machine's]
    #[arg(long, value_name = "SIZE")]
    pub memory_limit: Option<ByteSize>,
    #[command(flatten)]
    pub cache: CacheOptions,
}

#[derive(Args)]
#[group(skip)]
pub struct CacheOptions {
    /// Where compiled code and answers are kept [default: $XDG_CACHE_HOME/reduce]
    #[arg(long, value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
    /// The size that the cache is kept within
    #[arg(long, value_name = "SIZE", env = "REDUCE_CACHE_LIMIT", default_value_t = crate::support::cache::DEFAULT_LIMIT)]
    pub cache_limit: ByteSize,
}

impl CacheOptions {
    pub fn open(&self) -> Result<Cache> {
        let usual = || etcetera::choose_base_strategy().map(|base| base.cache_dir().join("reduce"));
        let folder = self.cache_dir.clone().map_or_else(usual, Ok)?;
        Ok(Cache::open(&folder)?.with_limit(self.cache_limit.as_u64()))
    }
}

impl Resources {
    pub fn tools(&self) -> Result<Tools> {
        rayon::ThreadPoolBuilder::new()
            .num_threads(self.jobs.map_or(0, NonZeroUsize::get))
            .stack_size(process::STACK_BYTES)
            .build_global()
            .context("cannot start that many threads; lower -j")?;
        self.limit_memory();
        Ok(Tools::new(self.cache.open()?))
    }

    pub fn limit_memory(&self) {
        if let Some(limit) = self.memory_limit {
            janitor::tell(&janitor::JanitorMessage::MemoryLimit(limit.as_u64()));
        }
    }
}
