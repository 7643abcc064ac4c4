//! A program that NVRTC has compiled, as a source that nvcc can build.

use crate::support::files;
use crate::toolchain::toolkit::flags;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Component, Path};

/// Options that only NVRTC has, and that change nothing that nvcc needs to be told.
const NVRTC_ONLY: [&str; 12] = [
    "default-device",
    "device-as-default-execution-space",
    "device-int128",
    "device-float128",
    "builtin-",
    "minimal",
    "no-cache",
    "no-source-include",
    "pch",
    "create-pch",
    "use-pch",
    "instantiate-templates-in-pch",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NvrtcProgram {
    pub name: String,
    pub text: String,
    /// Names and texts.
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
}

impl NvrtcProgram {
    /// Its own name, where that is a plain one and no hash.
    pub fn file_name(&self) -> String {
        let stem = Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy();
        let stem = if files::is_plain_name(&stem) && stem.len() < 32 { &stem } else { "kernel" };
        format!("{stem}.cu")
    }

    /// Writes the source to `folder`, and its headers to `folder/include`. A header whose name leads
    /// out of that folder is left out.
    pub fn save(&self, folder: &Path) -> Result<()> {
        for (name, text) in self.headers_to_save() {
            files::write(&folder.join("include").join(name), text)?;
        }
        files::write(&folder.join(self.file_name()), &self.text)
    }

    fn headers_to_save(&self) -> impl Iterator<Item = &(String, String)> {
        self.headers.iter().filter(|(name, _)| {
            let mut parts = Path::new(name).components();
            !name.is_empty()
                && parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        })
    }

    pub fn nvcc_flags(&self) -> Vec<String> {
        let is_for_nvcc = |option: &&String| {
            let name = option.trim_start_matches('-');
            !NVRTC_ONLY.iter().any(|own| name.starts_with(own))
        };
        // NVRTC takes an option and its value in one string, with a space between.
        let words = self.options.iter().filter(is_for_nvcc).flat_map(|option| {
            let is_spaced = option.split_once(' ').is_some_and(|(name, _)| {
                !name.contains(['=', '/']) && (name.len() == 2 || !name.starts_with("-D"))
            });
            option.splitn(1 + usize::from(is_spaced), ' ').map(String::from)
        });
        let mut parsed = flags::parse(&words.collect::<Vec<_>>());
        // The folders are those of one machine, and most kernels need none of them.
        let includes = self.text.contains("include") || parsed.iter().any(|f| f.name == "-include");
        parsed.retain(|flag| includes || flag.name != "-I");
        parsed.iter().map(flags::Flag::word).collect()
    }
}
