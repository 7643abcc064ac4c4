//! The languages that an input can be written in.
//!
//! To add one, implement `Language` in a file of its own and give it a line in `LANGUAGES`.

mod cuda;
mod ptx;

use crate::shrink::case::Language;
use std::path::Path;

const LANGUAGES: &[&dyn Language] = &[&cuda::Cuda, &ptx::PtxSource];

fn by_extension(file: &Path) -> Option<&'static dyn Language> {
    let extension = file.extension()?;
    LANGUAGES.iter().copied().find(|language| extension == language.extension())
}

pub fn is_claimed(file: &Path) -> bool {
    by_extension(file).is_some()
}

/// Projects build kernels from files of any name, with `-x cu`. So what no language claims is CUDA.
pub fn of(file: &Path) -> &'static dyn Language {
    by_extension(file).unwrap_or(&cuda::Cuda)
}
