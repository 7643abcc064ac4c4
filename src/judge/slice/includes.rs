//! Decides which toolkit and system headers a slice keeps. A Thrust header costs seconds per
//! compile.

use crate::shrink::case::Edit;
use crate::shrink::source::{DeclKind, Outline, spell, words};
use crate::toolchain::toolkit::{Header, included};
use rustc_hash::FxHashSet;

/// The set of includes to keep. The sets are tried in this order until the slice compiles.
#[derive(Clone, Copy, PartialEq)]
pub enum Includes {
    /// Includes whose name matches a file that declares a used symbol.
    Named,
    /// `Named`, and all headers of the C++ standard library.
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

    /// Returns edits that delete the other includes. `used` are the files that declare what the
    /// slice uses.
    pub fn edits(self, outline: &Outline, used: &FxHashSet<&str>) -> Vec<Edit> {
        // `cuda_fp16.h` also matches `cuda_fp16.hpp`, and `cooperative_groups.h` matches a folder.
        let is_named = |name: &str| match name.rsplit_once('.') {
            Some((stem, _)) => used.iter().any(|path| {
                path.split(&format!("/{stem}")).skip(1).any(|rest| rest.starts_with(['.', '/']))
            }),
            None => used.iter().any(|path| path.ends_with(&format!("/{name}"))),
        };
        let (mut edits, mut kept) = (Vec::new(), FxHashSet::default());
        for decl in outline.decls.iter().filter(|decl| decl.kind == DeclKind::Directive) {
            let line = spell(&outline.tokens[decl.span.clone()]);
            let Some((name, header)) = included(&line).zip(Header::included_by(&line)) else {
                continue;
            };
            let is_kept = match (self, header) {
                (Includes::All, _) | (_, Header::Cheap) => true,
                (Includes::Standard, _) if !name.contains(['.', '/']) => true,
                _ => is_named(name),
            };
            if is_kept {
                kept.insert(name.to_owned());
            } else {
                edits.push(Edit::Splice(decl.span.clone(), Vec::new()));
            }
        }
        // A deleted header may have been the only one to include these indirectly.
        let lacking = INDIRECT_HEADERS.iter().filter(|(file, header)| {
            used.iter().any(|path| path.contains(file)) && kept.insert((*header).to_owned())
        });
        let lines: String = lacking.map(|(_, header)| format!("#include <{header}>\n")).collect();
        if let Some(Edit::Splice(_, with)) = edits.first_mut() {
            *with = words(&lines);
        }
        edits
    }
}

/// Pairs of a substring of a file's path and the standard header that provides the file.
const INDIRECT_HEADERS: [(&str, &str); 7] = [
    ("stdint", "cstdint"),
    ("stddef", "cstddef"),
    ("c++config", "cstddef"),
    ("/type_traits", "type_traits"),
    ("bits/move.h", "utility"),
    ("bits/utility.h", "utility"),
    ("bits/stl_pair.h", "utility"),
];
