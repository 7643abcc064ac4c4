//! Finds every header that a source may include, regardless of conditional compilation.
//!
//! Each name is looked for in every folder, and not only up to the first that has it. So a header
//! that would now shadow another, or that `__has_include` would now find, changes the result.

use crate::support::files::LARGEST_TEXT;
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Calls `visit` with the path and the contents of each of `roots` and of the files that they may
/// include, once each and in a fixed order. The headers in `names` count as included too.
pub fn walk(
    roots: &[PathBuf],
    names: &[&str],
    folders: &[PathBuf],
    mut visit: impl FnMut(&Path, &[u8]),
) {
    let mut listings = Listings::default();
    let folders = Vec::from_iter(folders.iter().map(|folder| (folder, listings.of(folder))));
    let in_folders = |name: &str| {
        let likely = folders.iter().filter(|(_, listing)| may_have(listing, name));
        Vec::from_iter(likely.map(|(folder, _)| folder.join(name)))
    };
    let mut pending = roots.to_vec();
    pending.extend(names.iter().flat_map(|name| in_folders(name)));
    let (mut seen_names, mut seen_files) = (FxHashSet::default(), FxHashSet::default());
    while let Some(path) = pending.pop() {
        let Some(metadata) = path.metadata().ok().filter(Metadata::is_file) else { continue };
        if !seen_files.insert((metadata.dev(), metadata.ino())) {
            continue;
        }
        let Ok(bytes) = contents(&path, &metadata) else { continue };
        visit(&path, &bytes);
        let parent = path.parent().unwrap_or(Path::new(""));
        let listing = listings.of(parent);
        for name in named_in(&bytes) {
            pending.extend(may_have(&listing, name).then(|| parent.join(name)));
            if !seen_names.contains(name) {
                seen_names.insert(name.to_owned());
                pending.extend(in_folders(name));
            }
        }
    }
}

/// The names in a folder, or `None` if it can be searched but not listed.
type Listing = Option<Rc<FxHashSet<OsString>>>;

/// Most names are in no folder, and one listing is far cheaper than a `stat` for each.
#[derive(Default)]
struct Listings(FxHashMap<OsString, Listing>);

impl Listings {
    fn of(&mut self, folder: &Path) -> Listing {
        let list = || {
            Some(Rc::new(
                folder.join(".").read_dir().ok()?.flatten().map(|it| it.file_name()).collect(),
            ))
        };
        self.0.entry(folder.into()).or_insert_with(list).clone()
    }
}

fn may_have(listing: &Listing, name: &str) -> bool {
    let first = name.split('/').next().unwrap_or_default();
    matches!(first, "" | "." | "..")
        || listing.as_ref().is_none_or(|all| all.contains(OsStr::new(first)))
}

/// Reads a file. A macro may name a large data file, for which the size and the modification time
/// are used instead.
fn contents(path: &Path, metadata: &Metadata) -> std::io::Result<Vec<u8>> {
    if metadata.len() > LARGEST_TEXT {
        return Ok(format!("{} {:?}", metadata.len(), metadata.modified()?).into());
    }
    std::fs::read(path)
}

/// The files that the directives of a text may name.
fn named_in(text: &[u8]) -> Vec<&str> {
    let line_from = |at: usize| {
        let length = memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at);
        text[at..at + length].trim_ascii_start()
    };
    let may_name_one = |directive: &&[u8]| match directive {
        [b'd', b'e', b'f', b'i', ..] => memchr::memchr3(b'"', b'<', b'.', directive).is_some(),
        _ => [b"inclu", b"impor", b"embed"].iter().any(|start| directive.starts_with(*start)),
    };
    let directives =
        memchr::memchr_iter(b'#', text).map(|at| line_from(at + 1)).filter(may_name_one);
    let tests = memmem::find_iter(text, b"__has_include").map(line_from);
    let lines = directives.chain(tests).filter_map(|line| Some(line.utf8_chunks().next()?.valid()));
    lines.flat_map(spelled_in).collect()
}

/// Returns the possible header names in a directive or a macro's value: `"a.h"`, `<a>`, or `a.h` in
/// a macro call.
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
