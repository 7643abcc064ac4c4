//! The user's files behind the labels that tokens and findings carry.

use crate::execution::{Finding, Site};
use crate::files;
use crate::source::{self, Source};
use indexmap::IndexMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// More than this are mostly the same fault again.
const MOST_FINDINGS: usize = 5;

#[derive(Clone, Default)]
pub struct Origins(IndexMap<String, PathBuf>);

impl Origins {
    /// A label that no other file has, as near to `name` as may be.
    pub fn label(&mut self, path: &Path, name: &str) -> String {
        let name = source::label(name).replace("../", "");
        let mut labels =
            std::iter::once(name.clone()).chain((2..).map(|number| format!("{number}/{name}")));
        let label = labels
            .find(|label| self.0.get(label).is_none_or(|known| known == path))
            .unwrap_or_default();
        self.0.insert(label.clone(), path.to_owned());
        label
    }

    pub fn path(&self, label: &str) -> Option<&Path> {
        self.0.get(label).map(PathBuf::as_path)
    }

    /// The source and its headers, as they are on disk.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.0.values().filter_map(|path| files::read_text(path).ok())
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

    /// Each finding with the lines that it speaks of.
    pub fn explain(&self, findings: &[Finding]) -> String {
        let mut text = String::new();
        for Finding { kind, detail, sites, .. } in findings.iter().take(MOST_FINDINGS) {
            let _ = writeln!(text, "{kind}: {detail}");
            for site in sites {
                let (path, quoted) = self.quote(site);
                let _ = writeln!(text, "  {}:{}: {quoted}", path.display(), site.line);
            }
        }
        text
    }
}
