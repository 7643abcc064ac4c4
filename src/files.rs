//! Reading users' text, and writing files that are never seen half-written.

use anyhow::{Context, Result, ensure};
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const LARGEST_TEXT: u64 = 16 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let size = path.metadata().with_context(cannot_read)?.len();
    ensure!(
        size <= LARGEST_TEXT,
        "{} has {size} bytes, and the limit is {} MiB; cut it down first",
        path.display(),
        LARGEST_TEXT >> 20
    );
    let bytes = std::fs::read(path).with_context(cannot_read)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, bytes.as_ref(), 0o666)
}

pub fn write_executable(path: &Path, text: &str) -> Result<()> {
    write_with_mode(path, text.as_bytes(), 0o777)
}

pub fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let attempt = || -> Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a whole folder at once, where the file system can.
pub fn write_folder(path: &Path, files: &[(String, Vec<u8>)]) -> Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let attempt = || -> Result<()> {
        let fresh = path.with_file_name(".reduce-next");
        let _ = std::fs::remove_dir_all(&fresh);
        std::fs::create_dir(&fresh)?;
        files.iter().try_for_each(|(name, bytes)| std::fs::write(fresh.join(name), bytes))?;
        if renameat_with(CWD, &fresh, CWD, path, RenameFlags::EXCHANGE).is_ok() {
            return Ok(std::fs::remove_dir_all(&fresh)?);
        }
        // The first time, and on NFS, which has no exchange.
        let _ = std::fs::remove_dir_all(path);
        Ok(std::fs::rename(&fresh, path)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub fn scratch() -> Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("reduce-").tempdir().context("cannot make a temporary folder")
}
