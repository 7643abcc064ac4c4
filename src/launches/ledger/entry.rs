//! The ledger's files: a folder for each hash, with an entry for each build that made that code.
//! They outlive a run, because an incremental build or ccache does not run the compiler again.

use crate::support::{cache, files};
use crate::toolchain::toolkit::flags;
use crate::toolchain::toolkit::{environment, include_graph};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// How one translation unit was compiled. All paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildRecord {
    /// The folder that holds the real `bin/nvcc`.
    pub toolkit: PathBuf,
    pub source: PathBuf,
    /// As `flags::read` returns them.
    pub flags: Vec<String>,
    /// The compiler's working folder.
    pub folder: PathBuf,
    /// A hash of the source and of the project's headers, as they were then.
    contents: blake3::Hash,
}

pub enum Lookup {
    Found(BuildRecord),
    /// This source has changed, or has gone, since the code was built from it.
    Stale(PathBuf),
    Unknown,
}

fn folder_for(code: blake3::Hash) -> Result<PathBuf> {
    Ok(files::data_folder()?.join("ledger").join(&code.to_hex()[..32]))
}

impl BuildRecord {
    pub fn new(toolkit: PathBuf, source: PathBuf, flags: Vec<String>, folder: PathBuf) -> Self {
        let contents = blake3::hash(&[]);
        let record = Self { toolkit, source, flags, folder, contents };
        Self { contents: record.current_contents(), ..record }
    }

    fn current_contents(&self) -> blake3::Hash {
        let is_the_toolkits =
            |folder: &PathBuf| folder.canonicalize().is_ok_and(|it| it.starts_with(&self.toolkit));
        let mut folders = environment::include_folders(&self.flags);
        folders.retain(|folder| !is_the_toolkits(folder));
        let parsed = flags::parse(&self.flags);
        let forced = parsed.iter().filter(|flag| flag.name == "-include");
        let forced = Vec::from_iter(forced.filter_map(|flag| flag.value.as_deref()));
        let mut hasher = blake3::Hasher::new();
        include_graph::walk(std::slice::from_ref(&self.source), &forced, &folders, |_, bytes| {
            hasher.update(blake3::hash(bytes).as_bytes());
        });
        hasher.finalize()
    }

    pub fn save(&self, code: blake3::Hash) -> Result<()> {
        let name = cache::key(&(&self.source, &self.folder, &self.flags)).to_hex();
        files::write(
            &folder_for(code)?.join(format!("{}.json", &name[..16])),
            serde_json::to_vec(self)?,
        )
    }
}

/// Finds how `code` was built. Several copies of a project can build the same code, so this prefers
/// the build whose folder is nearest to `user`, the program that has loaded it.
pub fn look_up(code: blake3::Hash, user: &Path) -> Result<Lookup> {
    let entries = folder_for(code)?.read_dir().into_iter().flatten().flatten();
    let read = |path: PathBuf| serde_json::from_slice(&std::fs::read(path).ok()?).ok();
    let mut records: Vec<BuildRecord> = entries.filter_map(|entry| read(entry.path())).collect();
    let nearness =
        |it: &BuildRecord| it.folder.iter().zip(user).take_while(|(a, b)| a == b).count();
    records.sort_by_key(|record| (std::cmp::Reverse(nearness(record)), record.source.clone()));
    let nearest = records.first().map(|record| record.source.clone());
    Ok(match records.into_iter().find(|record| record.contents == record.current_contents()) {
        Some(record) => Lookup::Found(record),
        None => nearest.map_or(Lookup::Unknown, Lookup::Stale),
    })
}
