//! `capture.json`: what a folder of captured launches holds, and what it lacks.

use crate::findings::Site;
use crate::launches::placed::PlacedLaunch;
use crate::shrink::case::launch_file;
use crate::support::files;
use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const NAME: &str = "capture.json";
pub const FORMAT: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// How often each kernel was launched, by C++ name, recorded or not.
    pub kernels: IndexMap<String, usize>,
    pub launches: Vec<CapturedLaunch>,
    /// What is not recorded, and how often it was met.
    pub omissions: IndexMap<String, usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlaps: Vec<CapturedOverlap>,
    /// Some launch may overlap work that it was not compared with.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_overlaps: bool,
}

/// A `card::Overlap`, with the numbers of its launches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CapturedOverlap {
    pub launches: [usize; 2],
    pub is_dependent: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub between: Vec<usize>,
}

/// Paths are from the manifest's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CapturedLaunch {
    /// Among all of the application's launches, from 1.
    pub number: usize,
    pub kernel: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The hashes by which a ledger may know the kernel's source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<String>,
    pub card: String,
    /// The card's, as 90 for sm_90.
    pub architecture: u32,
    pub launch_file: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cooperative: bool,
    #[serde(flatten)]
    pub ending: Ending,
    /// The buffers that are only a part of their allocation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut: Vec<String>,
    /// Each buffer is known to be one array of a pool.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_array_bounds: bool,
    /// Where each buffer lay, by its name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub addresses: IndexMap<String, u64>,
    /// What NVRTC built the kernel from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ptx: Option<String>,
    /// The ptxas that assembled that, on the machine of the capture. It is only ever shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ptxas: Option<String>,
    /// Its options, as nvcc takes them. These too are only shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ptxas_flags: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launched_at: Option<Site>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// A launch file with the same buffers in the same order, as the kernel left them.
    Results(String),
    /// The driver's name for the kernel's trap, or why the kernel did not end.
    Failure(String),
}

impl CapturedLaunch {
    /// Its kernel and its variables have their C++ names.
    pub fn read(&self, folder: &Path) -> Result<PlacedLaunch> {
        let setup = launch_file::read(&files::inside(folder, &self.launch_file)?)?;
        ensure!(setup.launches.len() == 1, "{} must have one launch", self.launch_file);
        let mut plan = setup.unbound_plan();
        // Format 1 of launch files has no such field.
        plan.launches[0].grouping.is_cooperative |= self.is_cooperative;
        let ranges = setup.buffers.iter().map(|(name, buffer)| {
            let start = self.addresses.get(name).copied().unwrap_or(0);
            start..start.saturating_add(buffer.size() as u64)
        });
        Ok(PlacedLaunch { plan, ranges: ranges.collect() })
    }
}

impl Manifest {
    pub fn is_in(folder: &Path) -> bool {
        folder.join(NAME).is_file()
    }

    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let path = files::inside(folder, NAME)?;
        let text = files::read_text(&path)?;
        let attempt = || -> Result<Self> {
            let Version { format } = serde_json::from_str(&text)?;
            ensure!(
                format == FORMAT,
                "it has format {format}, and this release reads {FORMAT}; upgrade reduce"
            );
            Ok(serde_json::from_str(&text)?)
        };
        attempt().with_context(|| format!("in {}", path.display()))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join(NAME), serde_json::to_string_pretty(self)? + "\n")
    }
}

/// `launch` is a capture's folder, or a file in it.
pub fn folder_of(launch: &Path) -> std::path::PathBuf {
    if launch.is_dir() { launch.to_owned() } else { launch.with_file_name("") }
}
