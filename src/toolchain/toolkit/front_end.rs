//! What the compiler's front end knows of a source, from its cross-reference listing.
//!
//! cicc writes one for `--xref`. Each line is a symbol's id, its name, a letter for the kind of
//! mention, and the file, line and column. It comes after overloads are resolved and templates are
//! instantiated, and even if the source has errors. Nothing here is evidence: it only guides cuts.

use super::{Toolkit, Unit, probes::PROBE_FILE};
use crate::support::{files, process};
use anyhow::Result;
use indexmap::IndexSet;
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;
use std::time::Duration;

/// The templates whose instances are listed begin so.
pub const WATCHED: &str = "__reduce_";

/// Lines are those of the unit, from 0. Symbols are numbered from 0.
#[derive(Default, Serialize, Deserialize)]
pub struct CrossReferences {
    /// Lines, each with a symbol that it declares.
    pub declarations: Vec<(u32, u32)>,
    /// Lines, each with a symbol that it uses.
    pub uses: Vec<(u32, u32)>,
    /// What the unit's symbols use.
    pub launched: Vec<u32>,
    /// What included headers use of the unit, as a library's template calls a function object.
    pub used_by_headers: Vec<u32>,
    /// For each symbol, its place in `headers` if an included header declares it.
    pub declaring_headers: Vec<Option<u32>>,
    pub headers: IndexSet<String>,
    /// For each line, how far the compiler had read when it last came back to it. Only an
    /// instantiation brings it back.
    pub revisits: Vec<u32>,
    /// The instances of `WATCHED` templates, with their arguments.
    pub instances: Vec<String>,
    pub errors: Vec<CompilerMessage>,
}

#[derive(Serialize, Deserialize)]
pub struct CompilerMessage {
    /// `None` in an included header.
    pub line: Option<u32>,
    pub text: String,
}

impl Toolkit {
    /// `None` if the front end did not get as far as a listing. It generates no code, so this takes
    /// seconds where a build takes minutes.
    pub fn cross_references(
        &self,
        unit: &Unit,
        limit: Duration,
    ) -> Result<Option<CrossReferences>> {
        let folder = files::scratch()?;
        let mut nvcc = self.nvcc_on(unit, folder.path())?;
        nvcc.arg(if self.release() >= (12, 8) { "-fdevice-syntax-only" } else { "-G" });
        let run =
            process::run(nvcc.args(["-w", "-Xcicc=--xref,listing,--error_limit,99999"]), limit)?;
        let (Some(_), Ok(listing)) =
            (run.status, std::fs::File::open(folder.path().join("listing")))
        else {
            return Ok(None);
        };
        let mut read = CrossReferences::read(BufReader::new(listing), &unit.name)?;
        read.errors = complaints(&run.log(), &unit.name);
        Ok((run.succeeded() || !read.errors.is_empty()).then_some(read))
    }
}

fn complaints(log: &str, file: &str) -> Vec<CompilerMessage> {
    static ERROR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(\S.*)\((\d+)\): (?:catastrophic )?error(.*)").unwrap());
    let first_error = |found: regex::Captures| CompilerMessage {
        line: found[2].parse::<u32>().ok().filter(|_| &found[1] == file).map(|n| n.max(1) - 1),
        text: found[3].to_owned(),
    };
    ERROR.captures_iter(log).map(first_error).collect()
}

impl CrossReferences {
    fn read(listing: impl BufRead, own_file: &str) -> Result<Self> {
        let (mut read, mut reached) = (Self::default(), 0);
        let mut numbers = FxHashMap::<(u64, u64), u32>::default();
        let mut seen = FxHashSet::default();
        for entry in listing.split(b'\n') {
            let entry = entry?;
            let entry = String::from_utf8_lossy(&entry);
            let fields: Vec<_> = entry.split('\t').collect();
            let [id, name, kind, file, line, _] = fields[..] else { continue };
            // An id is an address, which a later symbol may get again.
            let hash =
                |text: &str| std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, text);
            let fresh = numbers.len() as u32;
            let symbol = *numbers.entry((hash(id), hash(name))).or_insert(fresh);
            read.declaring_headers.resize(numbers.len(), None);
            // Definition, declaration, and the same for an instance.
            let declares = matches!(kind, "D" | "d" | "T" | "t");
            if kind == "T" && name.starts_with(WATCHED) {
                read.instances.push(name.to_owned());
            }
            let line = line.parse::<u32>().unwrap_or(1).max(1) - 1;
            if file == own_file {
                reached = reached.max(line);
                read.revisits.resize(read.revisits.len().max(line as usize + 1), 0);
                read.revisits[line as usize] = reached;
                if seen.insert((line, symbol, declares)) {
                    if declares { &mut read.declarations } else { &mut read.uses }
                        .push((line, symbol));
                }
            } else if file == PROBE_FILE {
                reached = u32::MAX;
                read.launched.push(symbol);
            } else if declares {
                let home = read.headers.get_index_of(file);
                let home = home.unwrap_or_else(|| read.headers.insert_full(file.to_owned()).0);
                read.declaring_headers[symbol as usize] = Some(home as u32);
            } else if read.declaring_headers[symbol as usize].is_none()
                && seen.insert((u32::MAX, symbol, false))
            {
                read.used_by_headers.push(symbol);
            }
        }
        Ok(read)
    }
}
