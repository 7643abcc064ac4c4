//! An output folder in which only our own, unedited files are ever replaced or removed.
//!
//! A list in the folder holds the hash of each file that we have written. The hash is added before
//! the file is written. Any other file that is in the way moves to `kept-N/`.

use super::{is_half_written, write_with_mode};
use crate::support::output::remark;
use anyhow::{Context, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

const LIST: &str = ".reduce-written";
/// The temporary names of the new and the old version of a subfolder that is being replaced.
const NEXT: &str = ".reduce-next";
const PREVIOUS: &str = ".reduce-previous";

#[derive(Clone, Copy)]
pub struct OutputWriter<'a>(pub &'a Path);

/// A line of the list.
fn line(name: &Path, contents: blake3::Hash) -> String {
    format!("{contents} {name:?}\n")
}

fn exists_no_follow(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

impl OutputWriter<'_> {
    /// Whether we have ever written here.
    pub fn is_known(self) -> bool {
        self.0.join(LIST).is_file()
    }

    pub fn write(self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let (name, bytes) = (Path::new(name), bytes.as_ref());
        self.list(name, bytes)?;
        let path = self.0.join(name);
        if exists_no_follow(&path) && !self.is_ours(name, &path) {
            self.keep_edited(name, &path)?;
        }
        let is_a_script = name.extension().is_some_and(|extension| extension == "sh");
        write_with_mode(&path, bytes, if is_a_script { 0o777 } else { 0o666 })
    }

    /// Removes a file that is out of date, unless it is the user's.
    pub fn remove(self, name: &str) -> Result<()> {
        let (name, path) = (Path::new(name), self.0.join(name));
        if self.is_ours(name, &path) {
            std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
        } else if exists_no_follow(&path) {
            self.keep_edited(name, &path)
        } else {
            Ok(())
        }
    }

    /// Replaces our files in a subfolder, atomically if the file system can. The user's files stay.
    pub fn write_folder(self, name: &str, files: &[(String, Vec<u8>)]) -> Result<()> {
        let (path, next) = (self.0.join(name), self.0.join(NEXT));
        let attempt = || -> Result<()> {
            self.recover_folder(name)?;
            if path.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
                self.keep_edited(Path::new(name), &path)?;
            }
            std::fs::create_dir(&next)?;
            for (file, bytes) in files {
                self.list(&Path::new(name).join(file), bytes)?;
                super::write(&next.join(file), bytes)?;
            }
            // The atomic exchange fails on NFS, and when the folder does not exist yet.
            if renameat_with(CWD, &next, CWD, &path, RenameFlags::EXCHANGE).is_err() {
                let _ = std::fs::rename(&path, self.0.join(PREVIOUS));
                std::fs::rename(&next, &path)?;
            }
            self.recover_folder(name)
        };
        attempt().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Completes a `write_folder`, even one that was killed, by moving the user's files out of the
    /// old folder.
    pub fn recover_folder(self, name: &str) -> Result<()> {
        let path = self.0.join(name);
        if !exists_no_follow(&path) {
            let _ = std::fs::rename(self.0.join(PREVIOUS), &path);
        }
        for old in [NEXT, PREVIOUS].map(|old| self.0.join(old)) {
            let Ok(entries) = old.read_dir() else { continue };
            for entry in entries {
                let entry = entry?;
                let (name, from) = (Path::new(name).join(entry.file_name()), entry.path());
                if is_half_written(&entry) || self.is_ours(&name, &from) {
                    std::fs::remove_file(from)?;
                } else if path.is_dir() && !exists_no_follow(&self.0.join(&name)) {
                    std::fs::rename(from, self.0.join(&name))?;
                } else {
                    self.keep_edited(&name, &from)?;
                }
            }
            std::fs::remove_dir(&old)
                .with_context(|| format!("cannot remove {}", old.display()))?;
        }
        Ok(())
    }

    /// Copies the list of our files to `other`, a folder to which they are about to move.
    pub fn share_list_with(self, other: &Path) -> Result<()> {
        super::write(&other.join(LIST), std::fs::read(self.0.join(LIST)).unwrap_or_default())
    }

    /// Moves the file at `from` to `kept-N/name`, for the first N at which that name is free.
    pub fn keep(self, name: &Path, from: &Path) -> Result<PathBuf> {
        let mut number = 1;
        let destination = loop {
            let folder = self.0.join(format!("kept-{number}"));
            if !exists_no_follow(&folder.join(name))
                && (folder.is_dir() || !exists_no_follow(&folder))
            {
                break folder.join(name);
            }
            number += 1;
        };
        std::fs::create_dir_all(destination.with_file_name(""))
            .and_then(|()| std::fs::rename(from, &destination))
            .with_context(|| {
                format!("cannot move {} to {}", from.display(), destination.display())
            })?;
        Ok(destination)
    }

    fn keep_edited(self, name: &Path, from: &Path) -> Result<()> {
        let (destination, path) = (self.keep(name, from)?, self.0.join(name));
        remark!(
            "note: {} may hold your edits, so it is kept as {}",
            path.display(),
            destination.display()
        );
        Ok(())
    }

    fn list(self, name: &Path, bytes: &[u8]) -> Result<()> {
        let (path, line) = (self.0.join(LIST), line(name, blake3::hash(bytes)));
        if self.is_listed(&line) {
            return Ok(());
        }
        let list = File::options().create(true).append(true).open(&path);
        list.and_then(|mut list| list.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn is_listed(self, line: &str) -> bool {
        let list = std::fs::read(self.0.join(LIST)).unwrap_or_default();
        memchr::memmem::find(&list, line.as_bytes()).is_some()
    }

    /// Whether the file at `path` is one that we wrote as `name`.
    fn is_ours(self, name: &Path, path: &Path) -> bool {
        let contents = super::hash(path).filter(|_| !path.is_symlink());
        contents.is_some_and(|contents| self.is_listed(&line(name, contents)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_files_outlive_a_kill_between_the_steps() {
        for old in [NEXT, PREVIOUS] {
            let folder = tempfile::tempdir().unwrap();
            let (owned, at) = (OutputWriter(folder.path()), |name: &str| folder.path().join(name));
            owned.write_folder("sub", &[("a".into(), b"1".into())]).unwrap();
            std::fs::write(at("sub/notes"), "mine").unwrap();
            std::fs::rename(at("sub"), at(old)).unwrap();
            std::fs::create_dir(at("sub")).unwrap();
            owned.write_folder("sub", &[("b".into(), b"2".into())]).unwrap();
            assert_eq!(std::fs::read(at("sub/notes")).unwrap(), b"mine");
            assert!(at("sub/b").exists() && !at("sub/a").exists() && !at(old).exists());
        }
    }
}
