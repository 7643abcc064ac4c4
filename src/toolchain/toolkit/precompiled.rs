//! Which precompiled headers an NVRTC worker keeps. One of CUB takes 150 MB and seconds to write.

use super::Header;
use super::nvrtc::WITH_LIBCUDACXX;
use crate::support::files;
use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A worker builds for the target and the control, or with and without the validator's marks.
const MAX_KEPT: usize = 2;

/// The other workers, and nvcc, need room too.
const LEAST_ROOM: u64 = 1 << 30;

/// The options and the leading directives: all that a precompiled header depends on.
type Prefix = Vec<String>;

#[derive(Default)]
pub struct Precompiled {
    seen: HashSet<Prefix>,
    /// The latest last.
    kept: VecDeque<(Prefix, TempDir)>,
}

impl Precompiled {
    /// Where NVRTC is to find or make the header for `text`, if one is worth having.
    pub fn folder(&mut self, text: &str, options: &[String], scratch: &Path) -> Option<PathBuf> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let leading = lines.take_while(|line| line.starts_with('#') && !line.starts_with("#line"));
        let prefix: Prefix = options.iter().cloned().chain(leading.map(str::to_owned)).collect();
        // Loading a precompiled header costs more than reading the shims does.
        let is_heavy = |line: &String| {
            line == WITH_LIBCUDACXX || Header::included_by(line) == Some(Header::Other)
        };
        // A candidate that drops an include is mostly tried just once.
        if !prefix.iter().any(is_heavy) || self.seen.insert(prefix.clone()) {
            return None;
        }
        let known = self.kept.iter().position(|(kept, _)| *kept == prefix);
        let folder = match known.and_then(|at| self.kept.remove(at)) {
            Some((_, folder)) => folder,
            None if files::free_bytes_in(scratch) < LEAST_ROOM => return None,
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
    fn heavy_headers_that_come_again_get_a_folder_and_old_folders_go() {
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
