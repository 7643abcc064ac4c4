//! CUDA toolkits: finding one, and running its compilers.

mod conda;
pub mod environment;
mod find;
pub mod flags;
mod front_end;
mod headers;
pub mod include_graph;
pub mod layout;
mod nvcc;
mod nvdisasm;
pub mod nvrtc;
mod precompiled;
mod probes;
pub mod releases;
mod wheels;

pub use find::{
    OVERLAID_TOOLKIT, OwnHeaders, download_folder, find, find_cupti, installed, newest_first,
};
pub use front_end::{CompilerMessage, CrossReferences, WATCHED};
pub use headers::{Header, included};

use crate::ptx::Arch;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Toolkit {
    /// The folder that holds `bin/nvcc`.
    pub root: PathBuf,
    /// The full version, such as `13.2.51`.
    pub version: String,
    /// A standalone ptxas that the user named. Such a toolkit has no nvcc.
    lone_ptxas: Option<PathBuf>,
    /// The sizes and modification times of the compilers. The path alone does not identify them,
    /// since wheels of different releases can share one folder.
    stamp: Vec<(u64, std::time::SystemTime)>,
}

/// A source to compile for the device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub name: String,
    pub text: String,
    /// C++ expressions for the addresses of kernels and variables, whose PTX names are wanted.
    pub symbols: Vec<String>,
    pub arch: Arch,
    /// The flags, in nvcc's syntax.
    pub flags: Vec<String>,
}

/// A compiler's output, or its error messages.
pub type Compiled<T> = Result<T, String>;
