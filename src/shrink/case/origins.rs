//! Maps the short file labels in tokens and findings back to the user's files.

use crate::findings::render::{Diagnostic, Occasion, SourceLine};
use crate::findings::{Finding, Site};
use crate::ptx::Producer;
use crate::shrink::source::{self, Source};
use crate::support::files;
use indexmap::IndexMap;
use std::path::{Component, Path, PathBuf};

/// Further findings usually have the same cause as the first ones.
const MAX_EXPLAINED_FINDINGS: usize = 5;
const MAX_QUOTED_CHARS: usize = 160;

/// The files that an input was read from.
#[derive(Clone, Default)]
pub struct Origins {
    by_label: IndexMap<String, PathBuf>,
    /// The files that the user compiles, and the flags that find their headers.
    pub sources: Vec<PathBuf>,
    pub flags: Vec<String>,
    /// What has generated the input, if that is PTX from a Python kernel language.
    pub producer: Option<Producer>,
}

impl Origins {
    /// Registers a file and returns its label: the shortest suffix of its path that has at least as
    /// many components as `name` and is not the label of another file.
    pub fn label(&mut self, path: &Path, name: &str) -> String {
        let path = without_parent_steps(path);
        let absolute = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        let (parts, min_parts) =
            (component_names(&absolute), component_names(Path::new(name)).len().max(1));
        let suffix =
            |count: usize| source::label(&parts[parts.len().saturating_sub(count)..].join("/"));
        let numbered = (2..).map(|number| format!("{number}/{}", suffix(min_parts)));
        let mut labels = (min_parts..=parts.len().max(min_parts)).map(suffix).chain(numbered);
        let label = labels
            .find(|label| self.by_label.get(label).is_none_or(|known| *known == path))
            .unwrap_or_default();
        self.by_label.insert(label.clone(), path);
        label
    }

    pub fn path(&self, label: &str) -> Option<&Path> {
        self.by_label.get(label).map(PathBuf::as_path)
    }

    /// The labels of the files other than the sources.
    pub fn headers(&self) -> Vec<String> {
        let sources = Vec::from_iter(self.sources.iter().map(|it| without_parent_steps(it)));
        let headers = self.by_label.iter().filter(|(_, path)| !sources.contains(path));
        headers.map(|(label, _)| label.clone()).collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.by_label.values().map(PathBuf::as_path)
    }

    /// The contents of the source and its headers, read from disk.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.paths().filter_map(|path| files::read_text(path).ok())
    }

    pub fn tokens(&self) -> usize {
        self.texts().map(|text| Source::new(&text, "").count()).sum()
    }

    /// The path of a site's file and the text of its line, which is empty if it cannot be read.
    pub fn quote<'a>(&'a self, Site { file, line }: &'a Site) -> (&'a Path, String) {
        // A site in another source of a command has its absolute path in place of a label.
        let path = self
            .path(file)
            .or(Some(Path::new(file)).filter(|path| path.is_absolute() && path.is_file()));
        let source = path.and_then(|path| files::read_text(path).ok()).unwrap_or_default();
        let text = source.lines().nth((*line as usize).wrapping_sub(1)).unwrap_or("").trim();
        (self.path(file).unwrap_or(Path::new(file)), text.chars().take(MAX_QUOTED_CHARS).collect())
    }

    /// Formats a site as `path:line`, with the user's path in place of the label.
    pub fn place(&self, Site { file, line }: &Site) -> String {
        format!("{}:{line}", shown(self.path(file).unwrap_or(Path::new(file))))
    }

    /// Looks up the source lines of a finding.
    pub fn diagnostic(&self, finding: &Finding, tested_fix: Option<&str>) -> Diagnostic {
        let mut sites = finding.sites.clone();
        sites.dedup();
        Diagnostic {
            kind: finding.kind,
            detail: finding.detail.clone(),
            lines: sites.iter().map(|site| self.source_line(site)).collect(),
            tested_fix: tested_fix.map(Into::into),
            occasion: Occasion::default(),
            producer: self.producer.clone(),
        }
    }

    pub fn source_line(&self, site: &Site) -> SourceLine {
        let (path, text) = self.quote(site);
        SourceLine { path: relative_to_current_dir(path).into(), line: site.line, text }
    }

    /// Renders the first few findings with their source lines, as part of a longer message.
    pub fn explain(&self, findings: &[Finding]) -> String {
        self.explain_with_fix(findings, None)
    }

    /// Like `explain`, with a tested fix for the first finding.
    pub fn explain_with_fix(&self, findings: &[Finding], mut tested_fix: Option<&str>) -> String {
        let render = |finding| self.diagnostic(finding, tested_fix.take()).render_compact();
        findings.iter().take(MAX_EXPLAINED_FINDINGS).map(render).collect()
    }
}

/// Returns `path` unchanged if it is not below the current directory.
fn relative_to_current_dir(path: &Path) -> &Path {
    path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path)
}

/// Formats a path for a message.
pub(super) fn shown(path: &Path) -> String {
    relative_to_current_dir(path).display().to_string()
}

/// The components of a path, after each `..` has cancelled the one before it.
fn component_names(path: &Path) -> Vec<String> {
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

/// Removes `..` from a path. After a symbolic link that cannot be done textually, so the path is
/// then canonicalised.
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
    fn a_label_is_a_suffix_of_a_path_that_exists() {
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

    #[test]
    fn a_long_line_is_cut_and_a_missing_line_is_empty() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("k.cu");
        std::fs::write(&path, "é".repeat(100_000)).unwrap();
        let mut origins = Origins::default();
        let file = origins.label(&path, "k.cu");
        let length = |line| origins.quote(&Site { file: file.clone(), line }).1.chars().count();
        assert_eq!([0, 1, 2].map(length), [0, MAX_QUOTED_CHARS, 0]);
        std::fs::remove_file(&path).unwrap();
        assert_eq!(length(1), 0);
    }
}
