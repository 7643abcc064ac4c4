//! Reading users' text, and writing files that are never seen half-written.

mod owned;

pub use owned::OutputWriter;

use anyhow::{Context, Result, ensure};
use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub const LARGEST_TEXT: u64 = 16 << 20;
const HALF_WRITTEN: &str = ".reduce-part-";

pub fn read_text(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    // A pipe or a device does not tell its size.
    let (file, mut bytes) = (File::open(path).with_context(cannot_read)?, Vec::new());
    let size = file.take(LARGEST_TEXT + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    ensure!(
        size as u64 <= LARGEST_TEXT,
        "{} is too large: the limit is {} MiB; cut it down first",
        path.display(),
        LARGEST_TEXT >> 20
    );
    Ok(decoded(&bytes))
}

/// Decodes text as its byte order mark says, and turns every line end into `\n`.
pub fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// The path of `name` in `folder`, for a name from an untrusted file. Fails if `..` or a link leads
/// out of the folder.
pub fn inside(folder: &Path, name: impl AsRef<Path>) -> Result<PathBuf> {
    let path = folder.join(name);
    let real = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    let folder = folder.join(".").canonicalize()?;
    ensure!(
        real.starts_with(&folder),
        "{} lies outside {}; copy it there",
        path.display(),
        folder.display()
    );
    Ok(path)
}

/// Makes `link` a symbolic link to `target`, unless it exists. Another run may be making it too.
pub fn link_if_missing(target: &Path, link: &Path) -> std::io::Result<()> {
    match std::os::unix::fs::symlink(target, link) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// The hash of a file's contents. `None` unless it is a plain file that can be read.
pub fn hash(path: &Path) -> Option<blake3::Hash> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    Some(blake3::Hasher::new().update_reader(file).ok()?.finalize())
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, bytes.as_ref(), 0o666)
}

pub fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let attempt = || -> Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = temporary_beside(path, mode)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Fails if anything is at `path`, even a dangling link.
pub fn write_new(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let attempt = || -> Result<()> {
        let mut file = temporary_beside(path, 0o666)?;
        file.write_all(bytes.as_ref())?;
        file.persist_noclobber(path).map_err(|refused| refused.error)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// A temporary file beside `path`, to be renamed to it when complete.
pub fn temporary_beside(path: &Path, mode: u32) -> std::io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new()
        .prefix(HALF_WRITTEN)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))
}

pub fn is_half_written(entry: &std::fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(HALF_WRITTEN)
}

/// Removes what a killed run left. No other run may be writing in `folder`.
pub fn remove_half_written(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten().filter(is_half_written) {
        let _ = std::fs::remove_file(entry.path());
    }
}

/// The free bytes on a folder's disk, or `u64::MAX` if the file system does not say.
pub fn free_bytes_in(folder: &Path) -> u64 {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// A temporary folder, which the janitor removes if we are killed.
pub fn scratch() -> Result<tempfile::TempDir> {
    let made = tempfile::Builder::new().prefix("reduce-").tempdir_in(super::janitor::folder());
    made.context("cannot make a temporary folder")
}

/// The folder for what we keep between runs, and that is not a cache.
pub fn data_folder() -> Result<PathBuf> {
    use etcetera::BaseStrategy;
    Ok(etcetera::choose_base_strategy()?.data_dir().join("reduce"))
}

/// Whether this, such as a kernel's name, can name a file, and is short enough to read.
pub fn is_plain_name(name: &str) -> bool {
    (1..64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}
