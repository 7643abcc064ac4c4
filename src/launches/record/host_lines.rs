//! The lines of a recorded program's host code, from the addresses of its calls.

use crate::findings::Site;
use crate::support::process;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(60);

pub struct HostLines<'a> {
    pub executable: &'a Path,
    pub user_files: &'a [String],
}

impl HostLines<'_> {
    /// The innermost call in the user's source, but for the stub that nvcc makes of `kernel`.
    pub fn site(&self, callers: &[u64], kernel: Option<&str>) -> Option<Site> {
        let mut addr2line = Command::new("addr2line");
        addr2line.args(["--functions", "--inlines", "--exe"]).arg(self.executable);
        addr2line.args(callers.iter().map(|address| format!("{address:#x}")));
        let listing = process::run(&mut addr2line, LIMIT).ok()?.stdout;
        let lines: Vec<_> = listing.lines().collect();
        lines.as_chunks().0.iter().find_map(|[function, place]| {
            let (path, line) = place.split(" (discriminator").next()?.rsplit_once(':')?;
            let ours = self.user_files.iter().filter(|file| Path::new(path).ends_with(file));
            let is_stub = Some(*function) == kernel || function.contains("__device_stub_");
            let file = ours.max_by_key(|file| file.len()).filter(|_| !is_stub)?.clone();
            Some(Site { file, line: line.parse().ok()? })
        })
    }
}
