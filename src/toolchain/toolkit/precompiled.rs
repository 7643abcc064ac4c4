//! Decides which precompiled headers an NVRTC worker keeps. CUB's is 150 MB, and takes seconds to
//! write.

use super::Header;
use super::headers::WITH_LIBCUDACXX;
use crate::support::files;
use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A worker alternates between two builds: the target and the control architecture, or instrumented
/// and plain.
const MAX_KEPT: usize = 2;

/// The other workers and nvcc need disk space too.
const MIN_FREE_BYTES: u64 = 1 << 30;

/// The options and the leading directives: all that a precompiled header depends on.
type Prefix = Vec<String>;

#[derive(Default)]
pub struct Precompiled {
    seen: HashSet<Prefix>,
    /// The most recently used is last.
    kept: VecDeque<(Prefix, TempDir)>,
}

impl Precompiled {
    /// Returns the folder for the precompiled header of `text`, or `None` if precompiling would not
    /// save time.
    pub fn folder(&mut self, text: &str, options: &[String], scratch: &Path) -> Option<PathBuf> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let leading = lines.take_while(|line| line.starts_with('#') && !line.starts_with("#line"));
        let prefix: Prefix = options.iter().cloned().chain(leading.map(str::to_owned)).collect();
        // Loading a precompiled header costs more than reading the shims does.
        let is_heavy = |line: &String| {
            line == WITH_LIBCUDACXX || Header::included_by(line) == Some(Header::Other)
        };
        // Precompile only when a prefix repeats: a candidate that drops an include is usually tried
        // just once.
        if !prefix.iter().any(is_heavy) || self.seen.insert(prefix.clone()) {
            return None;
        }
        let known = self.kept.iter().position(|(kept, _)| *kept == prefix);
        let folder = match known.and_then(|at| self.kept.remove(at)) {
            Some((_, folder)) => folder,
            None if files::free_bytes_in(scratch) < MIN_FREE_BYTES => return None,
            None => tempfile::tempdir_in(scratch).ok()?,
        };
        self.kept.drain(..self.kept.len().saturating_sub(MAX_KEPT - 1));
        self.kept.push_back((prefix, folder));
        self.kept.back().map(|(_, folder)| folder.path().to_owned())
    }

    pub fn clear(&mut self) {
        self.kept.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shrink::source::Source;

    #[test]
    fn repeated_heavy_headers_are_precompiled_and_old_ones_are_evicted() {
        let (scratch, mut precompiled) = (tempfile::tempdir().unwrap(), Precompiled::default());
        let mut twice = |header: &str| {
            ["int a;", "int b;"].map(|code| {
                let source =
                    Source::new(&format!("// A comment\n#include <{header}>\n{code}"), "k.cu");
                precompiled.folder(&source.located(), &[], scratch.path())
            })
        };
        assert_eq!(twice("cstdint"), [None, None]);
        let [first, cub] = twice("cub/cub.cuh");
        assert!(first.is_none() && cub.is_some());
        let [_, half] = twice("cuda_fp16.h");
        assert_eq!(twice("cub/cub.cuh"), [cub.clone(), cub.clone()]);
        twice("cuda_bf16.h");
        assert!(cub.unwrap().exists() && !half.unwrap().exists());
    }
}
