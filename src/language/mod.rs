//! The languages that an input can be written in.
//!
//! To add one, implement `Language` in a file of its own and give it a line in `LANGUAGES`.

mod cuda;

use crate::case::Language;
use std::path::Path;

const LANGUAGES: &[&dyn Language] = &[&cuda::Cuda];

/// Projects build kernels from files of any name, with `-x cu`. So what no language claims is CUDA.
pub fn of(file: &Path) -> &'static dyn Language {
    LANGUAGES.iter().copied().find(|language| language.claims(file)).unwrap_or(&cuda::Cuda)
}
