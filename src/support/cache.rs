//! A cache on disk: one file for each value, named by the blake3 hash of its inputs.
//!
//! Files appear by rename and carry a checksum, so runs share the folder without locks, and a
//! damaged entry is only a miss. Past the size limit, the least recently used entries are evicted.

use crate::support::cancel;
use crate::support::files;
pub use crate::support::files::hash as key_of_file;
use crate::support::sync;
use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use object::Object;
use serde::{Serialize, de::DeserializeOwned};
use std::collections::HashMap;
use std::fs::{DirEntry, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};

pub const DEFAULT_LIMIT: bytesize::ByteSize = bytesize::ByteSize::gib(5);
/// The cache is trimmed about this many times while its limit's worth of bytes is written.
const TRIMS_PER_FILL: u64 = 20;
const DISK_BLOCK: u64 = 4096;
/// The precision with which an entry's last use is recorded.
const LAST_USE_RESOLUTION: Duration = Duration::from_secs(600);

/// Identifies this build of the tool, so that results cached before a bug fix are not reused. Every
/// copy of the binary has the same value, so the nodes of a cluster can share a cache.
pub static BUILD: LazyLock<Option<Key>> = LazyLock::new(|| {
    let binary = object::ReadCache::new(File::open("/proc/self/exe").ok()?);
    let build_id = object::File::parse(&binary).ok().and_then(|elf| elf.build_id().ok()?);
    build_id.map(blake3::hash).or_else(|| key_of_file(Path::new("/proc/self/exe")))
});

pub type Key = blake3::Hash;

/// The hash of everything that a cached value depends on.
pub fn key(inputs: &impl Serialize) -> Key {
    let hasher = postcard::to_io(inputs, std::io::BufWriter::new(blake3::Hasher::new()));
    let hasher = hasher.ok().and_then(|buffered| buffered.into_inner().ok());
    hasher.expect("keys are plain data, and hashing cannot fail").finalize()
}

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
    /// A hash of what all values depend on besides their keys, such as headers on disk.
    scope: Option<Key>,
    /// The keys whose values some thread is computing now.
    in_progress: Arc<Mutex<HashMap<Key, Arc<Mutex<()>>>>>,
}

/// A file of the cache, whole or half-written.
struct CacheFile {
    last_used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

/// Other tools, such as git, also name files by hash. Our files are empty, or begin with a gzip
/// header that has no timestamp.
fn is_ours(path: &Path) -> bool {
    const GZIP_WITH_NO_TIME: [u8; 8] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0];
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
    read.is_ok() && GZIP_WITH_NO_TIME.starts_with(&start)
}

impl Cache {
    pub fn open(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| {
            format!("cannot use {} as the cache; name another with --cache-dir", folder.display())
        })?;
        Ok(Self {
            folder: std::path::absolute(folder)?,
            limit: DEFAULT_LIMIT.as_u64(),
            scope: None,
            in_progress: Arc::default(),
        })
    }

    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// A cache in the same folder, whose keys also depend on `scope`.
    pub fn scoped(&self, scope: Key) -> Self {
        Self { scope: Some(key(&(self.scope, scope))), ..self.clone() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn get<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        let (file, mut bytes) = (File::open(self.path(key)).ok()?, Vec::new());
        GzDecoder::new(&file).read_to_end(&mut bytes).ok()?;
        if file
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .is_ok_and(|age| age > LAST_USE_RESOLUTION)
        {
            let _ = file.set_modified(SystemTime::now());
        }
        postcard::from_bytes(&bytes).ok()
    }

    /// Stores a value. Errors are ignored, since they only make the next run slower.
    pub fn put<T: Serialize>(&self, key: Key, answer: &T) {
        let attempt = || -> Result<()> {
            // A job scheduler signals all of a job's processes, so after a cancellation this value
            // may come from a killed child.
            cancel::check()?;
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&postcard::to_stdvec(answer)?)?;
            let compressed = encoder.finish()?;
            files::write(&self.path(key), &compressed)?;
            if self.is_due_for_a_trim(key, compressed.len() as u64) {
                self.trim_to(self.limit - self.limit / 5)?;
            }
            Ok(())
        };
        let _ = attempt();
    }

    /// Returns the cached value, or computes and stores it. Errors are not stored. A second thread
    /// with the same key waits for the first, so `compute` must not hand work to rayon.
    pub fn get_or<T>(&self, key: Key, compute: impl FnOnce() -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.get_or_if(key, compute, |_| true)
    }

    /// Like `get_or`, but stores a value only if `keeps` accepts it.
    pub fn get_or_if<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        compute: impl FnOnce() -> Result<T>,
        keeps: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        let in_progress = || sync::lock(&self.in_progress);
        let lock = in_progress().entry(key).or_default().clone();
        let _lock = lock.lock();
        let answer = match self.get(key) {
            Some(answer) => Ok(answer),
            None => compute().inspect(|answer| {
                if keeps(answer) {
                    self.put(key, answer)
                }
            }),
        };
        in_progress().remove(&key);
        answer
    }

    /// Decides at random, by key, so that runs which share the cache need no common counter.
    fn is_due_for_a_trim(&self, key: Key, written: u64) -> bool {
        let random = u64::from_le_bytes(key.as_bytes().as_chunks().0[0]);
        random % (self.limit / TRIMS_PER_FILL).max(1) < written.next_multiple_of(DISK_BLOCK)
    }

    /// The size on disk, in bytes.
    pub fn size(&self) -> u64 {
        self.entries().map(|entry| entry.bytes).sum()
    }

    /// Returns the bytes that were freed. Files that are not the cache's own are left alone.
    pub fn trim_to(&self, max_bytes: u64) -> Result<u64> {
        let mut entries: Vec<_> = self.entries().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        let (mut seen, mut freed) = (0, 0);
        for CacheFile { bytes, path, .. } in entries {
            seen += bytes;
            match (seen > max_bytes && is_ours(&path)).then(|| std::fs::remove_file(&path)) {
                Some(Ok(())) => freed += bytes,
                Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                    return Err(error).context(format!("cannot remove {}", path.display()));
                }
                _ => {}
            }
        }
        Ok(freed)
    }

    fn entries(&self) -> impl Iterator<Item = CacheFile> {
        let list = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
        let is_hex = |entry: &DirEntry, digits: usize| {
            let name = entry.file_name();
            name.len() == digits && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
        };
        list(self.folder.clone())
            .filter(move |subfolder| is_hex(subfolder, 2))
            .flat_map(move |subfolder| list(subfolder.path()))
            .filter(move |file| is_hex(file, 62) || files::is_half_written(file))
            .filter_map(|file| {
                let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
                let bytes = (metadata.blocks() * 512).max(DISK_BLOCK);
                Some(CacheFile { last_used: metadata.modified().ok()?, bytes, path: file.path() })
            })
    }

    fn path(&self, key: Key) -> PathBuf {
        let name = self::key(&(key, self.scope, *BUILD)).to_hex();
        self.folder.join(&name[..2]).join(&name[2..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_limit_and_keeps_what_is_in_use() {
        let (folder, limit) = (tempfile::tempdir().unwrap(), 200 * DISK_BLOCK);
        let cache = Cache::open(folder.path()).unwrap().with_limit(limit);
        (0..600).for_each(|number| cache.put(key(&number), &number));
        assert!(cache.size() <= limit);

        for entry in cache.entries() {
            File::open(entry.path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        assert_eq!(cache.get(key(&590)), Some(590));
        cache.trim_to(DISK_BLOCK).unwrap();
        assert_eq!((cache.get(key(&590)), cache.get::<i32>(key(&599))), (Some(590), None));
    }

    #[test]
    fn a_damaged_entry_is_a_miss_and_errors_are_not_cached() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, entry) = (Cache::open(folder.path()).unwrap(), key(&"question"));
        cache.put(entry, &"answer");
        let whole = std::fs::read(cache.path(entry)).unwrap();
        let mut flipped = whole.clone();
        flipped[12] ^= 1;
        for damaged in [&whole[..whole.len() - 1], &flipped, &[]] {
            std::fs::write(cache.path(entry), damaged).unwrap();
            assert_eq!(cache.get::<String>(entry), None);
        }
        assert!(cache.get_or::<String>(entry, || anyhow::bail!("trouble")).is_err());
        assert_eq!(cache.get_or(entry, || Ok("again".to_owned())).unwrap(), "again");
    }
}
