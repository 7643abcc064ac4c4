//! The languages that an input can be written in.
//!
//! To add one, implement `Language` in a file of its own and give it a line in `LANGUAGES`.

mod cuda;
mod ptx;

use crate::shrink::case::Language;
use std::path::Path;

const LANGUAGES: &[&dyn Language] = &[&cuda::Cuda, &ptx::PtxSource];

pub fn is_claimed(file: &Path) -> bool {
    LANGUAGES.iter().any(|language| language.claims(file))
}

/// Projects build kernels from files of any name, with `-x cu`. So what no language claims is CUDA.
pub fn of(file: &Path) -> &'static dyn Language {
    LANGUAGES.iter().copied().find(|language| language.claims(file)).unwrap_or(&cuda::Cuda)
}
