//! The ledger's files: a folder for each hash, with an entry for each build that made that code.
//! They outlive a run, because an incremental build or ccache does not run the compiler again.

use super::nvrtc::NvrtcProgram;
use crate::ptx::Module;
use crate::support::{cache, files};
use crate::toolchain::toolkit::flags;
use crate::toolchain::toolkit::{environment, include_graph};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// How one translation unit was compiled. All paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildRecord {
    /// The folder that holds the real `bin/nvcc`, or for PTX the ptxas. `None` if a library compiled it.
    pub toolkit: Option<PathBuf>,
    pub source: PathBuf,
    /// As `flags::read` returns them.
    pub flags: Vec<String>,
    /// The compiler's working folder.
    pub folder: PathBuf,
    /// A hash of the source and of the project's headers, as they were then.
    contents: blake3::Hash,
    /// A copy of the PTX. ptxas is mostly given a temporary file, and nvcc may reject what NVRTC took.
    pub ptx: Option<PathBuf>,
    pub program: Option<NvrtcProgram>,
}

pub enum Lookup {
    Found(Box<BuildRecord>),
    /// This source has changed, or has gone, since the code was built from it.
    Stale(PathBuf),
    Unknown,
}

/// Caches that would keep a compiler from running again belong in here too, so that they go with it.
pub fn folder() -> Result<PathBuf> {
    Ok(files::data_folder()?.join("ledger"))
}

fn folder_for(code: blake3::Hash) -> Result<PathBuf> {
    Ok(folder()?.join(&code.to_hex()[..32]))
}

/// Where a text that has no file is saved, so that the user can open the lines that a finding names.
pub(super) fn folder_for_text(contents: &impl Serialize) -> Result<PathBuf> {
    Ok(files::data_folder()?.join("sources").join(&cache::key(contents).to_hex()[..16]))
}

/// Saves PTX in a file that is named after its kernel, if it has only one.
pub fn save_ptx(text: &str) -> Result<PathBuf> {
    let module = Module::parse(text);
    let kernels = module.functions.iter().filter(|(_, it)| it.is_kernel).map(|(name, _)| *name);
    let name = match Vec::from_iter(kernels)[..] {
        [only] if files::is_plain_name(only) && !only.starts_with("_Z") => only,
        _ => "module",
    };
    let file = folder_for_text(&text)?.join(format!("{name}.ptx"));
    files::write(&file, text).map(|()| file)
}

impl BuildRecord {
    pub fn new(
        toolkit: Option<PathBuf>,
        source: PathBuf,
        flags: Vec<String>,
        folder: PathBuf,
    ) -> Self {
        let contents = blake3::hash(&[]);
        let record = Self { toolkit, source, flags, folder, contents, ptx: None, program: None };
        Self { contents: record.current_contents(), ..record }
    }

    pub fn is_of_ptx(&self) -> bool {
        self.source.extension().is_some_and(|it| it == "ptx")
    }

    /// The record with a source that is still what was compiled, if there is one.
    fn if_current(self) -> Option<Self> {
        if self.contents == self.current_contents() {
            return Some(self);
        }
        let copy = self.ptx.clone().filter(|copy| self.is_of_ptx() && copy.is_file())?;
        Some(Self { source: copy, ..self })
    }

    fn current_contents(&self) -> blake3::Hash {
        let is_the_toolkits = |folder: &PathBuf| {
            self.toolkit
                .iter()
                .any(|root| folder.canonicalize().is_ok_and(|it| it.starts_with(root)))
        };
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
/// the build whose folder is nearest to `user`, the program that has loaded it, and then the latest.
pub fn look_up(code: blake3::Hash, user: &Path) -> Result<Lookup> {
    let mut entries = Vec::from_iter(folder_for(code)?.read_dir().into_iter().flatten().flatten());
    entries.sort_by_cached_key(|it| {
        std::cmp::Reverse(it.metadata().and_then(|it| it.modified()).ok())
    });
    let read = |path: PathBuf| serde_json::from_slice(&std::fs::read(path).ok()?).ok();
    let mut records: Vec<BuildRecord> =
        entries.iter().filter_map(|entry| read(entry.path())).collect();
    let nearness =
        |it: &BuildRecord| it.folder.iter().zip(user).take_while(|(a, b)| a == b).count();
    records.sort_by_key(|record| (std::cmp::Reverse(nearness(record)), record.source.clone()));
    let nearest = records.first().map(|record| record.source.clone());
    Ok(match records.into_iter().find_map(BuildRecord::if_current) {
        Some(record) => Lookup::Found(Box::new(record)),
        None => nearest.map_or(Lookup::Unknown, Lookup::Stale),
    })
}

impl NvrtcProgram {
    /// Enters `code`, which a process that works in `working_folder` has got from this program. The source
    /// is the file that the program was read from, or else a copy of its text.
    pub fn enter(&self, code: blake3::Hash, ptx: &str, working_folder: &Path) -> Result<()> {
        let folder = folder_for_text(&(&self.name, &self.text, &self.headers))?;
        self.save(&folder)?;
        let mut words = flags::normalised(&self.nvcc_flags(), working_folder);
        words.extend((!self.headers.is_empty()).then(|| flags::including(&folder.join("include"))));
        let named = working_folder.join(&self.name);
        // NVRTC looks for headers beside the program's name, whether or not that is a file.
        let beside = named.with_file_name("");
        words.extend(beside.is_dir().then(|| flags::including(&beside)));
        let text = files::decoded(self.text.as_bytes());
        let is_the_file = named.is_file() && files::read_text(&named).is_ok_and(|it| it == text);
        let source = if is_the_file { named } else { folder.join(self.file_name()) };
        let mut record = BuildRecord::new(None, source, words, working_folder.into());
        record.ptx = (!ptx.is_empty()).then(|| save_ptx(ptx)).transpose()?;
        record.program = Some(self.clone());
        record.save(code)
    }
}
