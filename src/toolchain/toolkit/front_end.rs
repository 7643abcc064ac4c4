//! Reads the cross-reference listing of the compiler's front end.
//!
//! cicc writes the listing for `--xref`. Each line has a symbol's id, its name, a letter for the
//! kind of reference, and the file, line and column. The listing reflects overload resolution and
//! template instantiation, and is written even if the source has errors. It only guides the
//! reduction, and no verdict depends on it.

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

/// The name prefix of the templates whose instances are collected.
pub const WATCHED: &str = "__reduce_";

/// A parsed listing. The unit's lines and the symbols are both numbered from 0.
#[derive(Default, Serialize, Deserialize)]
pub struct CrossReferences {
    /// Pairs of a line and a symbol that it declares.
    pub declarations: Vec<(u32, u32)>,
    /// Pairs of a line and a symbol that it uses.
    pub uses: Vec<(u32, u32)>,
    /// The symbols that the expressions in `Unit::symbols` use.
    pub launched: Vec<u32>,
    /// The unit's symbols that included headers use, as when a library template calls a function
    /// object.
    pub used_by_headers: Vec<u32>,
    /// For each symbol, its index in `headers` if an included header declares it.
    pub declaring_headers: Vec<Option<u32>>,
    pub headers: IndexSet<String>,
    /// For each line, the furthest line that the compiler had reached when it last visited that
    /// line. Only a template instantiation makes it go back.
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
    /// Returns `None` if the front end wrote no listing. No code is generated, so this takes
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
        read.errors = parse_errors(&run.log(), &unit.name);
        Ok((run.succeeded() || !read.errors.is_empty()).then_some(read))
    }
}

fn parse_errors(log: &str, file: &str) -> Vec<CompilerMessage> {
    static ERROR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(\S.*)\((\d+)\): (?:catastrophic )?error(.*)").unwrap());
    let message = |found: regex::Captures| CompilerMessage {
        line: found[2].parse::<u32>().ok().filter(|_| &found[1] == file).map(|n| n.max(1) - 1),
        text: found[3].to_owned(),
    };
    ERROR.captures_iter(log).map(message).collect()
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
            // An id is an address, which may be reused for a later symbol.
            let hash =
                |text: &str| std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, text);
            let fresh = numbers.len() as u32;
            let symbol = *numbers.entry((hash(id), hash(name))).or_insert(fresh);
            read.declaring_headers.resize(numbers.len(), None);
            // `D` is a definition and `d` a declaration. `T` and `t` are the same for a template
            // instance.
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
                let header = read.headers.get_index_of(file);
                let header = header.unwrap_or_else(|| read.headers.insert_full(file.to_owned()).0);
                read.declaring_headers[symbol as usize] = Some(header as u32);
            } else if read.declaring_headers[symbol as usize].is_none()
                && seen.insert((u32::MAX, symbol, false))
            {
                read.used_by_headers.push(symbol);
            }
        }
        Ok(read)
    }
}
