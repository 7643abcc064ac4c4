//! Every header that a source may include, whatever its macros say.
//!
//! Each name is looked for in every folder, and not only up to the first that has it. So a header
//! that would now shadow another, or that `__has_include` would now find, changes the result.

use crate::files::LARGEST_TEXT;
use memchr::memmem;
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

/// Calls `visit` with the real path and the contents of each of `roots` and of the files that they
/// may include, once each and in a fixed order. `names` are included besides.
pub fn walk(
    roots: &[PathBuf],
    names: &[&str],
    folders: &[PathBuf],
    mut visit: impl FnMut(&Path, &[u8]),
) {
    let in_folders = |name: &str| Vec::from_iter(folders.iter().map(|folder| folder.join(name)));
    let mut waiting = roots.to_vec();
    waiting.extend(names.iter().flat_map(|name| in_folders(name)));
    let (mut seen_names, mut seen_paths) = (FxHashSet::default(), FxHashSet::default());
    let mut seen_files = FxHashSet::default();
    while let Some(path) = waiting.pop() {
        if !seen_paths.insert(path.clone()) || !path.is_file() {
            continue;
        }
        let Ok(real) = path.canonicalize() else { continue };
        if !seen_files.insert(real.clone()) {
            continue;
        }
        let Ok(bytes) = contents(&real) else { continue };
        visit(&real, &bytes);
        for name in named_in(&bytes) {
            waiting.push(path.with_file_name("").join(name));
            if seen_names.insert(name.to_owned()) {
                waiting.extend(in_folders(name));
            }
        }
    }
}

/// A macro may as well name a program's data. Of a large file, the size and the time stand in.
fn contents(path: &Path) -> std::io::Result<Vec<u8>> {
    let about = path.metadata()?;
    if about.len() > LARGEST_TEXT {
        return Ok(format!("{} {:?}", about.len(), about.modified()?).into());
    }
    std::fs::read(path)
}

/// The files that the directives of a text may name.
fn named_in(text: &[u8]) -> Vec<&str> {
    let mut names = Vec::new();
    let line_from = |at: usize| {
        let length = memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at);
        std::str::from_utf8(&text[at..at + length]).unwrap_or_else(|error| {
            std::str::from_utf8(&text[at..at + error.valid_up_to()]).unwrap_or_default()
        })
    };
    for hash in memchr::memchr_iter(b'#', text) {
        let directive = line_from(hash + 1).trim_start();
        if ["include", "import", "embed", "define"].iter().any(|it| directive.starts_with(it)) {
            names.extend(spelled_in(directive));
        }
    }
    for test in memmem::find_iter(text, b"__has_") {
        names.extend(spelled_in(line_from(test)));
    }
    names
}

/// What may name a header in a directive or a macro's value: `"a.h"`, `<a>`, or `a.h` in a call.
pub fn spelled_in(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for (open, close) in [('"', '"'), ('<', '>'), ('(', ')'), ('=', '\n')] {
        let enclosed = text.split(open).skip(1).filter_map(|rest| rest.split(close).next());
        let is_enclosed = matches!(open, '"' | '<');
        names.extend(enclosed.filter(|name| is_enclosed || is_a_file_name(name)));
    }
    names.extend(text.split_whitespace().last().filter(|name| is_a_file_name(name)));
    names.retain(|name| !name.is_empty() && !name.starts_with(' '));
    names
}

fn is_a_file_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
}
