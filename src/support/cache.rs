//! Answers on disk, one file for each, under the blake3 hash of their question.
//!
//! Files appear by rename and carry a checksum, so runs share the folder without locks, and a
//! damaged entry is only a miss. Past the size limit, those that were used longest ago go.

use crate::support::cancel;
use crate::support::files;
use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use object::Object;
use serde::{Serialize, de::DeserializeOwned};
use std::collections::HashMap;
use std::fs::{DirEntry, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

pub const DEFAULT_LIMIT: bytesize::ByteSize = bytesize::ByteSize::gib(5);
/// The cache is trimmed about once for each such part of its limit that is written.
const TRIMS_PER_FILL: u64 = 20;
const DISK_BLOCK: u64 = 4096;
/// How exactly the time of an entry's last use is kept.
const FRESH: Duration = Duration::from_secs(600);

/// Stands for this build of the tool: a mended checker must not be handed its old answers. It is
/// the same for every copy of the binary, so that one node can go on from another's answers.
pub static BUILD: LazyLock<Option<Key>> = LazyLock::new(|| {
    let binary = object::ReadCache::new(File::open("/proc/self/exe").ok()?);
    let linkers = object::File::parse(&binary).ok().and_then(|elf| elf.build_id().ok()?);
    linkers.map(blake3::hash).or_else(|| key_of_file(Path::new("/proc/self/exe")))
});

pub type Key = blake3::Hash;

pub fn key(question: &impl Serialize) -> Key {
    let hasher = postcard::to_io(question, std::io::BufWriter::new(blake3::Hasher::new()));
    let hasher = hasher.ok().and_then(|buffered| buffered.into_inner().ok());
    hasher.expect("keys are plain data, and hashing cannot fail").finalize()
}

/// `None` unless it is a plain file that can be read.
pub fn key_of_file(path: &Path) -> Option<Key> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    Some(blake3::Hasher::new().update_reader(file).ok()?.finalize())
}

pub struct Cache {
    folder: PathBuf,
    limit: u64,
    /// Stands for what decides the answers besides their questions, such as headers on disk.
    scope: Option<Key>,
    /// The questions that a thread is working on now.
    open: Mutex<HashMap<Key, Arc<Mutex<()>>>>,
}

/// A file of the cache, whole or half-written.
struct Entry {
    last_used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

/// Other tools name files by their hashes too, as git does. Ours are empty, or begin with this.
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
            open: Mutex::default(),
        })
    }

    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// The same folder, with answers of its own.
    pub fn scoped(&self, scope: Key) -> Self {
        let scope = Some(key(&(self.scope, scope)));
        Self { folder: self.folder.clone(), limit: self.limit, scope, open: Mutex::default() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn get<T: DeserializeOwned>(&self, question: Key) -> Option<T> {
        let (file, mut bytes) = (File::open(self.path(question)).ok()?, Vec::new());
        GzDecoder::new(&file).read_to_end(&mut bytes).ok()?;
        if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > FRESH) {
            let _ = file.set_modified(SystemTime::now());
        }
        postcard::from_bytes(&bytes).ok()
    }

    /// A cache that cannot be written only makes the next run slower.
    pub fn put<T: Serialize>(&self, question: Key, answer: &T) {
        let attempt = || -> Result<()> {
            // A scheduler signals all of a job's processes, so this answer may be the signal's.
            cancel::check()?;
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&postcard::to_stdvec(answer)?)?;
            let packed = encoder.finish()?;
            files::write(&self.path(question), &packed)?;
            if self.is_due_for_a_trim(question, packed.len() as u64) {
                self.trim_to(self.limit - self.limit / 5)?;
            }
            Ok(())
        };
        let _ = attempt();
    }

    /// Errors are the machine's trouble, not answers, and are not kept. A second thread with the
    /// same question waits for the first, so `ask` must not hand work to rayon.
    pub fn get_or<T>(&self, question: Key, ask: impl FnOnce() -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.get_or_if(question, ask, |_| true)
    }

    /// The same, for answers of which only some are worth keeping.
    pub fn get_or_if<T: Serialize + DeserializeOwned>(
        &self,
        question: Key,
        ask: impl FnOnce() -> Result<T>,
        keeps: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        let open = || self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = open().entry(question).or_default().clone();
        let _turn = turn.lock();
        let answer = match self.get(question) {
            Some(answer) => Ok(answer),
            None => ask().inspect(|answer| {
                if keeps(answer) {
                    self.put(question, answer)
                }
            }),
        };
        open().remove(&question);
        answer
    }

    /// The hash draws the lot, so any number of runs share the duty with no count between them.
    fn is_due_for_a_trim(&self, question: Key, written: u64) -> bool {
        let lot = u64::from_le_bytes(question.as_bytes().as_chunks().0[0]);
        lot % (self.limit / TRIMS_PER_FILL).max(1) < written.next_multiple_of(DISK_BLOCK)
    }

    /// On disk, in bytes.
    pub fn size(&self) -> u64 {
        self.entries().map(|entry| entry.bytes).sum()
    }

    /// Returns the bytes that were freed. Files that are not the cache's own are left alone.
    pub fn trim_to(&self, most: u64) -> Result<u64> {
        let mut entries: Vec<_> = self.entries().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        let (mut seen, mut freed) = (0, 0);
        for Entry { bytes, path, .. } in entries {
            seen += bytes;
            match (seen > most && is_ours(&path)).then(|| std::fs::remove_file(&path)) {
                Some(Ok(())) => freed += bytes,
                Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                    return Err(error).context(format!("cannot remove {}", path.display()));
                }
                _ => {}
            }
        }
        Ok(freed)
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        let list = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
        let is_hex = |entry: &DirEntry, digits: usize| {
            let name = entry.file_name();
            name.len() == digits && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
        };
        list(self.folder.clone())
            .filter(move |shelf| is_hex(shelf, 2))
            .flat_map(move |shelf| list(shelf.path()))
            .filter(move |file| is_hex(file, 62) || files::is_half_written(file))
            .filter_map(|file| {
                let about = file.metadata().ok().filter(|about| about.is_file())?;
                let bytes = (about.blocks() * 512).max(DISK_BLOCK);
                Some(Entry { last_used: about.modified().ok()?, bytes, path: file.path() })
            })
    }

    fn path(&self, question: Key) -> PathBuf {
        let name = key(&(question, self.scope, *BUILD)).to_hex();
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
    fn damage_is_a_miss_and_trouble_is_not_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, question) = (Cache::open(folder.path()).unwrap(), key(&"question"));
        cache.put(question, &"answer");
        let whole = std::fs::read(cache.path(question)).unwrap();
        let mut flipped = whole.clone();
        flipped[12] ^= 1;
        for damaged in [&whole[..whole.len() - 1], &flipped, &[]] {
            std::fs::write(cache.path(question), damaged).unwrap();
            assert_eq!(cache.get::<String>(question), None);
        }
        assert!(cache.get_or::<String>(question, || anyhow::bail!("trouble")).is_err());
        assert_eq!(cache.get_or(question, || Ok("again".to_owned())).unwrap(), "again");
    }
}
