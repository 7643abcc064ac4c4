//! `reduce init`: drafts a launch file from the kernels' signatures.

use super::{DraftSetup, Input, loader};
use crate::shrink::case::{launch_file, launch_text};
use anyhow::{Result, ensure};
use indexmap::IndexSet;

// The sizes that a draft guesses: of a block, of a buffer, and of dynamic shared memory.
pub const THREADS: u32 = 128;
pub const ELEMENTS: usize = 1024;
pub const SHARED_BYTES: u32 = 16 << 10;

pub struct Draft {
    pub text: String,
    /// Notes on what the draft guesses or leaves out.
    pub caveats: IndexSet<String>,
}

pub fn draft_launch_file(input: &mut Input, toolkit: Option<&str>) -> Result<Draft> {
    let DraftSetup { setup, mut caveats } = (loader(input.language).draft)(input, toolkit)?;
    ensure!(!setup.launches.is_empty(), "{} defines no __global__ function", input.name);
    if setup.launches.iter().any(|launch| launch.shared_bytes > 0) {
        caveats.insert("there is dynamic shared memory, and `shared_bytes` is a guess".into());
    }
    let advice = "# A draft. Set the template arguments, sizes and values of the launch that fails,\n# and remove the launches that are not wanted.\n";
    let notes = String::from_iter(caveats.iter().map(|caveat| format!("# Note: {caveat}.\n")));
    let launches = launch_text::render(&setup).0;
    Ok(Draft {
        text: format!("{advice}{notes}{}{launches}", launch_file::draft_hash_comment(&launches)),
        caveats,
    })
}
