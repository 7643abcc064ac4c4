//! Replaces `#include` lines by the project's headers, and leaves macros and `#if` as they are.
//!
//! The real preprocessor (`preprocess.rs`) is preferred, but it evaluates every `#if` for one
//! build, even with `-fdirectives-only`, and GCC has no `-frewrite-includes`. That loses the fault
//! where the two builds take different branches (on `__CUDA_ARCH__` or a `-D` flag), or where a
//! test script passes flags that we do not know. Preprocessing once per build would give two texts,
//! but a case has one. This module also works without a toolkit.

use super::Input;
use crate::support::files;
use crate::toolchain::toolkit::{Toolkit, flags, included};
use regex::Regex;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Maximum include depth. An unguarded include cycle stops here, and the compiler then reports it.
const MAX_DEPTH: usize = 40;
const MAX_BYTES: usize = 16 << 20;

struct Inliner<'a> {
    input: &'a mut Input,
    folders: Vec<PathBuf>,
    /// The headers with an include guard that have been inlined already.
    guarded: HashSet<PathBuf>,
    text: String,
    headers: usize,
}

/// Returns the input's text with its headers inlined, or `None` if it includes no project header.
pub fn run(input: &mut Input, toolkit: Option<&Toolkit>) -> Option<String> {
    let flags = flags::parse(&input.flags);
    let values = |names: &'static [&str]| {
        flags
            .iter()
            .filter(move |flag| names.contains(&&flag.name[..]))
            .flat_map(|it| it.value.clone())
    };
    let folders = values(&["-I", "-isystem"]).map(PathBuf::from);
    let toolkits = toolkit.map(Toolkit::own_headers).unwrap_or_default();
    let folders = folders
        .filter(|folder| !toolkits.contains(folder) && !flags::holds_python_headers(folder))
        .collect();
    let first: String =
        values(&["-include"]).map(|path| format!("#include \"{path}\"\n")).collect();
    let (file, text) = (input.file.clone(), input.text.clone());
    let label = crate::shrink::source::label(&input.name);
    let mut inliner =
        Inliner { input, folders, guarded: HashSet::new(), text: String::new(), headers: 0 };
    inliner.add(&first, &file, &label, 0);
    inliner.add(&text, &file, &label, 0);
    (inliner.headers > 0).then_some(inliner.text)
}

impl Inliner<'_> {
    fn add(&mut self, text: &str, file: &Path, label: &str, depth: usize) {
        static GUARD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^\s*#\s*(pragma\s+once|(ifndef|if\s*!).*\s*#\s*define\s+\w+\s*1?\s*$)")
                .unwrap()
        });
        let mut label = label.to_owned();
        let mut number = 0;
        self.text += &format!("#line 1 \"{label}\"\n");
        for line in text.lines() {
            number += 1;
            // `join.rs` starts each further source with this directive.
            if let Some(name) = line.strip_prefix("#line 1 \"").and_then(|it| it.strip_suffix('"'))
            {
                (label, number) = (name.to_owned(), 0);
            }
            let directive =
                line.split("//").next().and_then(|it| it.split("/*").next()).unwrap_or(line);
            let header =
                included(directive).filter(|_| depth < MAX_DEPTH && self.text.len() < MAX_BYTES);
            let beside = line.contains('"').then(|| file.with_file_name(""));
            let found = header.and_then(|name| {
                let mut paths = beside.iter().chain(&self.folders).map(|folder| folder.join(name));
                paths.find_map(|path| {
                    Some((name, files::read_text(&path).ok()?, path.canonicalize().ok()?))
                })
            });
            match found {
                Some((name, text, path)) if !self.guarded.contains(&path) => {
                    self.guarded.extend(GUARD.is_match(&text).then(|| path.clone()));
                    self.headers += 1;
                    let own = self.input.origins.label(&path, name);
                    self.add(&text, &path, &own, depth + 1);
                    self.text += &format!("#line {} \"{label}\"", number + 1);
                }
                None if !directive.split_whitespace().eq(["#pragma", "once"]) => self.text += line,
                _ => {}
            }
            self.text.push('\n');
        }
    }
}
