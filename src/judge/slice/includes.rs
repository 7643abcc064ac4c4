//! Which of the toolkit's and the system's headers a slice keeps. One of Thrust costs seconds a compile.

use crate::shrink::case::Edit;
use crate::shrink::source::{Outline, Shape, spell, words};
use crate::toolchain::toolkit::{Header, included};
use rustc_hash::FxHashSet;

/// Tried in this order, until the slice compiles.
#[derive(Clone, Copy, PartialEq)]
pub enum Includes {
    /// Those that are named like a file that declares something in use.
    Named,
    /// Also all of C++'s own.
    Standard,
    All,
}

impl Includes {
    pub fn more(self) -> Option<Self> {
        match self {
            Includes::Named => Some(Includes::Standard),
            Includes::Standard => Some(Includes::All),
            Includes::All => None,
        }
    }

    /// `used` are the files that declare what the slice uses.
    pub fn edits(self, outline: &Outline, used: &FxHashSet<&str>) -> Vec<Edit> {
        // `cuda_fp16.h` stands for `cuda_fp16.hpp` too, and `cooperative_groups.h` for a folder.
        let is_named = |name: &str| match name.rsplit_once('.') {
            Some((stem, _)) => used.iter().any(|path| {
                path.split(&format!("/{stem}")).skip(1).any(|rest| rest.starts_with(['.', '/']))
            }),
            None => used.iter().any(|path| path.ends_with(&format!("/{name}"))),
        };
        let (mut edits, mut kept) = (Vec::new(), FxHashSet::default());
        for part in outline.parts.iter().filter(|part| part.shape == Shape::Directive) {
            let line = spell(&outline.tokens[part.span.clone()]);
            let Some((name, header)) = included(&line).zip(Header::included_by(&line)) else {
                continue;
            };
            let is_kept = match (self, header) {
                (Includes::All, _) | (_, Header::Light) => true,
                (Includes::Standard, _) if !name.contains(['.', '/']) => true,
                _ => is_named(name),
            };
            if is_kept {
                kept.insert(name.to_owned());
            } else {
                edits.push(Edit::Splice(part.span.clone(), Vec::new()));
            }
        }
        // A header that goes may have been the one to bring these along.
        let lacking = BROUGHT_ALONG.iter().filter(|(file, header)| {
            used.iter().any(|path| path.contains(file)) && kept.insert((*header).to_owned())
        });
        let lines: String = lacking.map(|(_, header)| format!("#include <{header}>\n")).collect();
        if let Some(Edit::Splice(_, with)) = edits.first_mut() {
            *with = words(&lines);
        }
        edits
    }
}

/// A part of a file's path, and the standard header that stands for the file.
const BROUGHT_ALONG: [(&str, &str); 7] = [
    ("stdint", "cstdint"),
    ("stddef", "cstddef"),
    ("c++config", "cstddef"),
    ("/type_traits", "type_traits"),
    ("bits/move.h", "utility"),
    ("bits/utility.h", "utility"),
    ("bits/stl_pair.h", "utility"),
];
