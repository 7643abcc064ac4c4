//! The user's files behind the labels that tokens and findings carry.

use crate::findings::{Finding, Site};
use crate::shrink::source::{self, Source};
use crate::support::files;
use indexmap::IndexMap;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

/// More than this are mostly the same fault again.
const MOST_FINDINGS: usize = 5;

#[derive(Clone, Default)]
pub struct Origins {
    by_label: IndexMap<String, PathBuf>,
    /// The files that the user compiles, and the flags that find their headers.
    pub sources: Vec<PathBuf>,
    pub flags: Vec<String>,
}

impl Origins {
    /// A label that no other file has: the end of the file's path, with as many parts as `name`
    /// or as few more as it takes.
    pub fn label(&mut self, path: &Path, name: &str) -> String {
        let path = without_parent_steps(path);
        let whole = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        let (parts, least) = (names_in(&whole), names_in(Path::new(name)).len().max(1));
        let ending =
            |count: usize| source::label(&parts[parts.len().saturating_sub(count)..].join("/"));
        let numbered = (2..).map(|number| format!("{number}/{}", ending(least)));
        let mut labels = (least..=parts.len().max(least)).map(ending).chain(numbered);
        let label = labels
            .find(|label| self.by_label.get(label).is_none_or(|known| *known == path))
            .unwrap_or_default();
        self.by_label.insert(label.clone(), path);
        label
    }

    pub fn path(&self, label: &str) -> Option<&Path> {
        self.by_label.get(label).map(PathBuf::as_path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.by_label.values().map(PathBuf::as_path)
    }

    /// The source and its headers, as they are on disk.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.paths().filter_map(|path| files::read_text(path).ok())
    }

    pub fn tokens(&self) -> usize {
        self.texts().map(|text| Source::new(&text, "").count()).sum()
    }

    /// The user's file of a site, and its line there, which is empty if it cannot be read.
    pub fn quote<'a>(&'a self, Site { file, line }: &'a Site) -> (&'a Path, String) {
        let source =
            self.path(file).and_then(|path| files::read_text(path).ok()).unwrap_or_default();
        let quoted = source.lines().nth((*line as usize).wrapping_sub(1)).unwrap_or("").trim();
        (self.path(file).unwrap_or(Path::new(file)), format!("{quoted:.160}"))
    }

    /// As `path:line`, with the user's path.
    pub fn place(&self, Site { file, line }: &Site) -> String {
        format!("{}:{line}", shown(self.path(file).unwrap_or(Path::new(file))))
    }

    /// Each finding with the lines that it speaks of.
    pub fn explain(&self, findings: &[Finding]) -> String {
        let mut text = String::new();
        for Finding { kind, detail, sites, .. } in findings.iter().take(MOST_FINDINGS) {
            let _ = writeln!(text, "{kind}: {detail}");
            for site in sites {
                let _ = writeln!(text, "  {}: {}", self.place(site), self.quote(site).1);
            }
        }
        text
    }
}

/// From the working folder, if it lies below that.
pub(super) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

/// The names that are left once each `..` has cancelled the one before it.
fn names_in(path: &Path) -> Vec<String> {
    let parts = lexically_normal(path);
    let names = parts.components().filter(|part| matches!(part, Component::Normal(_)));
    names.map(|name| name.as_os_str().to_string_lossy().into_owned()).collect()
}

fn lexically_normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && normal.file_name().is_some() {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}

/// After a symbolic link, `..` leads elsewhere than the spelling suggests.
pub(super) fn without_parent_steps(path: &Path) -> PathBuf {
    let normal = lexically_normal(path);
    if normal == path {
        return path.to_owned();
    }
    match path.canonicalize() {
        Ok(real) if normal.canonicalize().is_ok_and(|it| it == real) => normal,
        Ok(real) => real,
        Err(_) => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_the_end_of_a_path_that_exists() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["inc/lib/stage/a.h", "inc/lib/b.h", "far/b.h", "far/deep/c.h"] {
            std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            std::fs::write(root.join(name), "").unwrap();
        }
        std::os::unix::fs::symlink(root.join("far/deep"), root.join("inc/link")).unwrap();
        let mut origins = Origins::default();
        let mut label = |name: &str| {
            let label = origins.label(&root.join("inc").join(name), name);
            let path = origins.path(&label).unwrap().strip_prefix(&root).unwrap();
            format!("{label} is {}", path.display())
        };
        assert_eq!(label("lib/stage/../b.h"), "lib/b.h is inc/lib/b.h");
        assert_eq!(label("lib/b.h"), "lib/b.h is inc/lib/b.h");
        assert_eq!(label("link/../b.h"), "b.h is far/b.h");
        assert_eq!(label("../far/deep/c.h"), "far/deep/c.h is far/deep/c.h");
        assert_eq!(origins.label(&root.join("inc/lib/b.h"), "b.h"), "lib/b.h");
    }
}
