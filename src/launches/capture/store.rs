//! The output folder: launch files, their data, and the sources of NVRTC's kernels.

use super::manifest;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::ledger::nvrtc::NvrtcProgram;
use crate::shrink::case::{Setup, launch_text};
use crate::support::cache::{self, Key};
use crate::support::files;
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub struct Store {
    pub folder: PathBuf,
    size_limit: u64,
    bytes_left: u64,
    /// Named by their contents, so launches share them.
    data_files: HashSet<String>,
    /// By the program's hash: its path, and its entry in `compile_commands.json`.
    sources: IndexMap<Key, (String, serde_json::Value)>,
    /// The path of each module of PTX, by its text.
    modules: IndexMap<blake3::Hash, String>,
}

impl Store {
    pub fn create(folder: &Path, size_limit: u64) -> Result<Self> {
        let is_empty = folder.read_dir().map_or(!folder.exists(), |mut all| all.next().is_none());
        let what = match folder.join(manifest::NAME).exists() {
            true => "holds an earlier capture",
            false => "is not an empty folder",
        };
        ensure!(is_empty, "{} {what}; remove it, or name another with -o", folder.display());
        let (data_files, sources, modules) = Default::default();
        Ok(Self {
            folder: folder.to_owned(),
            size_limit,
            bytes_left: size_limit,
            data_files,
            sources,
            modules,
        })
    }

    /// The share of the size limit that is used.
    pub fn filled(&self) -> f64 {
        1.0 - self.bytes_left as f64 / self.size_limit as f64
    }

    pub fn save_setup(&mut self, name: &str, setup: &Setup) -> Result<()> {
        let (text, data) = launch_text::render(setup);
        let mut data: IndexMap<_, _> = data.into_iter().collect();
        data.retain(|name, _| !self.data_files.contains(name));
        let size = (text.len() + data.values().map(Vec::len).sum::<usize>()) as u64;
        ensure!(
            size <= self.bytes_left,
            NotCovered("more than --size-limit in all; raise that, or choose with --kernel".into())
        );
        self.bytes_left -= size;
        for (name, bytes) in data {
            files::write(&self.folder.join(&name), bytes)?;
            self.data_files.insert(name);
        }
        files::write(&self.folder.join(name), text)
    }

    /// The module's path in the folder, unless there is no room for it.
    pub fn save_ptx(&mut self, kernel: &str, text: &str) -> Result<Option<String>> {
        let hash = blake3::hash(text.as_bytes());
        if !self.modules.contains_key(&hash) && text.len() as u64 <= self.bytes_left {
            let name = if files::is_plain_name(kernel) { kernel } else { "kernel" };
            let path = format!("ptx/{}/{name}.ptx", self.modules.len() + 1);
            files::write(&self.folder.join(&path), text)?;
            self.bytes_left -= text.len() as u64;
            self.modules.insert(hash, path);
        }
        Ok(self.modules.get(&hash).cloned())
    }

    /// The source's path in the folder.
    pub fn save_source(&mut self, program: &NvrtcProgram) -> Result<String> {
        let key = cache::key(program);
        if let Some((path, _)) = self.sources.get(&key) {
            return Ok(path.clone());
        }
        let subfolder = format!("nvrtc/{}", self.sources.len() + 1);
        let path = format!("{subfolder}/{}", program.file_name());
        let mut arguments = vec!["nvcc".to_owned()];
        program.save(&self.folder.join(&subfolder))?;
        arguments.extend((!program.headers.is_empty()).then(|| format!("-I{subfolder}/include")));
        arguments.extend(program.nvcc_flags().into_iter().chain(["-c".into(), path.clone()]));
        files::write(
            &self.folder.join(&subfolder).join("options.txt"),
            program.options.join("\n") + "\n",
        )?;

        let command = serde_json::json!({ "directory": ".", "file": path, "arguments": arguments });
        self.sources.insert(key, (path.clone(), command));
        let commands: Vec<_> = self.sources.values().map(|(_, command)| command).collect();
        let text = serde_json::to_string_pretty(&commands)? + "\n";
        files::write(&self.folder.join("compile_commands.json"), text)?;
        Ok(path)
    }
}
