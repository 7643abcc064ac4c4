//! The languages that an input can be written in.
//!
//! To add one, implement `Language` in a new file, and list it in `LANGUAGES`. `pipeline::input`
//! has a `Loader` for each language, which reads the user's files.

mod cuda;
mod ptx;

use crate::shrink::case::Language;
use std::path::Path;

const LANGUAGES: &[&dyn Language] = &[&cuda::Cuda, &ptx::PtxSource];

pub fn cuda() -> &'static dyn Language {
    &cuda::Cuda
}

fn by_extension(file: &Path) -> Option<&'static dyn Language> {
    let extension = file.extension()?;
    LANGUAGES.iter().copied().find(|language| extension == language.extension())
}

/// Whether the file's extension belongs to a known language.
pub fn has_known_extension(file: &Path) -> bool {
    by_extension(file).is_some()
}

/// The language of `file`. An unknown extension means CUDA, since projects use `-x cu` to compile
/// files of any name.
pub fn of(file: &Path) -> &'static dyn Language {
    by_extension(file).unwrap_or(&cuda::Cuda)
}
