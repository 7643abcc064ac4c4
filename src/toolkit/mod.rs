//! CUDA toolkits: finding one, and running its compilers.

mod find;
pub mod flags;
mod front_end;
mod headers;
mod nvcc;
pub mod nvrtc;
mod precompiled;
mod ptx;
pub mod spelling;
pub mod wheels;

pub use find::{find, in_python, installed, newest_first, python_wheels};
pub use front_end::{Complaint, CrossReferences, WATCHED};
pub use headers::{Header, included};
pub use ptx::{Parameter, Ptx};

use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Toolkit {
    /// The folder that holds `bin/nvcc`.
    pub root: PathBuf,
    /// With its patch level, as `13.2.51`.
    pub version: String,
    /// Sizes and times of the compilers: wheels of different releases can share one folder.
    stamp: Vec<(u64, std::time::SystemTime)>,
}

/// A real architecture, such as `sm_120` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arch {
    pub number: u32,
    pub suffix: Option<char>,
}

/// A source to compile for the device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub name: String,
    pub text: String,
    /// C++ expressions for the addresses of kernels and variables, whose PTX names are wanted.
    pub symbols: Vec<String>,
    pub arch: Arch,
    /// As nvcc takes them.
    pub flags: Vec<String>,
}

/// What a compiler made, or its complaint.
pub type Compiled<T> = Result<T, String>;

impl Arch {
    pub const fn plain(number: u32) -> Self {
        Self { number, suffix: None }
    }

    pub fn as_virtual(self) -> String {
        self.to_string().replace("sm_", "compute_")
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let prefixes = ["sm_", "sm", "compute_"];
        let rest = prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let suffix = rest.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        let digits = &rest[..rest.len() - usize::from(suffix.is_some())];
        let number = digits.parse().ok().filter(|number| (50..1000).contains(number));
        let number = number.ok_or(format!("`{text}` is not an architecture such as sm_120"))?;
        Ok(Self { number, suffix })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, self.suffix.map(String::from).unwrap_or_default())
    }
}
