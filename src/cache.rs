//! Answers on disk, one file for each, under the blake3 hash of their question.
//!
//! Files appear by rename and carry a checksum, so runs share the folder without locks, and a
//! damaged entry is only a miss.

use crate::files;
use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

/// Stands for this build of the tool: a mended checker must not be handed its old answers.
static BUILD: LazyLock<Option<(u64, SystemTime)>> = LazyLock::new(|| {
    let binary = std::fs::metadata("/proc/self/exe").ok()?;
    Some((binary.len(), binary.modified().ok()?))
});

pub type Key = blake3::Hash;

pub fn key(question: &impl Serialize) -> Key {
    let hasher = postcard::to_io(question, std::io::BufWriter::new(blake3::Hasher::new()));
    let hasher = hasher.ok().and_then(|buffered| buffered.into_inner().ok());
    hasher.expect("keys are plain data, and hashing cannot fail").finalize()
}

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn open(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| {
            format!("cannot use {} as the cache; name another with --cache-dir", folder.display())
        })?;
        Ok(Self { folder: folder.to_owned() })
    }

    pub fn get<T: DeserializeOwned>(&self, question: Key) -> Option<T> {
        let mut bytes = Vec::new();
        GzDecoder::new(std::fs::File::open(self.path(question)).ok()?)
            .read_to_end(&mut bytes)
            .ok()?;
        postcard::from_bytes(&bytes).ok()
    }

    /// A cache that cannot be written only makes the next run slower.
    pub fn put<T: Serialize>(&self, question: Key, answer: &T) {
        let attempt = || -> Result<()> {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&postcard::to_stdvec(answer)?)?;
            files::write(&self.path(question), encoder.finish()?)
        };
        let _ = attempt();
    }

    /// Errors are the machine's trouble, not answers, and are not kept.
    pub fn get_or<T>(&self, question: Key, ask: impl FnOnce() -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        match self.get(question) {
            Some(answer) => Ok(answer),
            None => ask().inspect(|answer| self.put(question, answer)),
        }
    }

    fn path(&self, question: Key) -> PathBuf {
        let name = key(&(question, *BUILD)).to_hex();
        self.folder.join(&name[..2]).join(&name[2..])
    }
}
