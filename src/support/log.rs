//! The debug log: every command that is run, and why each candidate was rejected.
//!
//! Code logs with `tracing::debug!`. The lines go to stderr under `-v`, and to `debug.log` if the
//! command has an output folder.

use super::progress;
use crate::support::sync;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

pub const FILE_NAME: &str = "debug.log";
/// Keeps a long run from filling the disk with its log.
const MAX_BYTES: u64 = 64 << 20;

static FILE: Mutex<LogFile> = Mutex::new(LogFile::Disabled);

enum LogFile {
    Disabled,
    /// Lines that are buffered until the output folder exists, which is only once there is a
    /// result.
    Pending(Vec<u8>),
    Open {
        file: File,
        written: u64,
    },
}

impl LogFile {
    fn write(&mut self, line: &[u8]) {
        match self {
            Self::Disabled => {}
            Self::Pending(lines) if lines.len() as u64 > MAX_BYTES => {}
            Self::Pending(lines) => lines.extend(line),
            Self::Open { file, written } => {
                // A log that cannot be written is no reason to end the run.
                let _ = file.write_all(line);
                *written += line.len() as u64;
                if *written > MAX_BYTES {
                    let _ = writeln!(
                        file,
                        "the log has reached {} MiB; -v prints the rest",
                        MAX_BYTES >> 20
                    );
                    *self = Self::Disabled;
                }
            }
        }
    }

    fn open(&mut self, path: &Path) {
        let Self::Pending(lines) = self else { return };
        let lines = std::mem::take(lines);
        // Append, so that an earlier run's log or a file of the user's is not overwritten.
        let no_link = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
        let file = File::options().create(true).append(true).custom_flags(no_link).open(path);
        *self = file.map_or(Self::Disabled, |file| Self::Open { file, written: 0 });
        self.write(&lines);
    }
}

fn file() -> MutexGuard<'static, LogFile> {
    sync::lock(&FILE)
}

/// The output of `tracing`, which passes one whole line to each `write`.
struct LineWriter {
    is_verbose: bool,
}

impl Write for LineWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        file().write(line);
        if self.is_verbose {
            progress::print_line(String::from_utf8_lossy(line).trim_end());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Starts the log. With `will_have_folder`, lines are kept until `write_to`.
pub fn start(is_verbose: bool, will_have_folder: bool) {
    if will_have_folder {
        *file() = LogFile::Pending(Vec::new());
    }
    if is_verbose || will_have_folder {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_timer(tracing_subscriber::fmt::time::uptime())
            .with_level(false)
            .with_target(false)
            .with_writer(move || LineWriter { is_verbose })
            .init();
    }
}

/// Writes the log to `folder` from now on, with the lines so far. Only the first call counts.
pub fn write_to(folder: &Path) {
    file().open(&folder.join(FILE_NAME));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn early_lines_are_kept_and_the_file_is_only_added_to_up_to_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE_NAME);
        std::fs::write(&path, "earlier\n").unwrap();
        let mut log = LogFile::Pending(Vec::new());
        log.write(b"one\n");
        log.open(&path);
        if let LogFile::Open { written, .. } = &mut log {
            *written = MAX_BYTES;
        }
        log.write(b"two\n");
        log.write(b"three\n");
        let expected = "earlier\none\ntwo\nthe log has reached 64 MiB; -v prints the rest\n";
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    }

    #[test]
    fn a_link_is_not_written_through() {
        let folder = tempfile::tempdir().unwrap();
        let (link, target) = (folder.path().join(FILE_NAME), folder.path().join("kernel.cu"));
        std::fs::write(&target, "mine").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        LogFile::Pending(b"one\n".to_vec()).open(&link);
        assert_eq!(std::fs::read_to_string(target).unwrap(), "mine");
    }
}
