//! What `reduce sanitize` has found, and what it could not check.

use crate::emulator::interpreter::Extent;
use crate::findings::render::Diagnostic;
use indexmap::IndexSet;

#[derive(Default)]
pub struct SanitizeResults {
    /// One for each kind and set of lines.
    pub findings: Vec<Diagnostic>,
    pub waived: Vec<Diagnostic>,
    pub launches: Vec<Coverage>,
    /// What was not checked, each in a sentence. With any, the input is not known to be clean.
    pub gaps: IndexSet<String>,
    /// Checks that ran only in part, each in a sentence.
    pub notes: IndexSet<String>,
}

#[derive(serde::Serialize)]
pub struct Coverage {
    pub kernel: String,
    /// Its place among the launches on a card, which are not checked in their order.
    #[serde(skip)]
    pub number: Option<usize>,
    pub blocks: u64,
    /// Blocks are checked in the order of x, y and z, so these are the first ones.
    pub blocks_checked: u64,
}

impl SanitizeResults {
    /// Takes the kernel and the grid of each launch of one run. `stopped_at` is how far that run came,
    /// if it did not finish.
    pub(super) fn add_coverage(
        &mut self,
        launches: Vec<(String, [u32; 3])>,
        number: Option<usize>,
        stopped_at: Option<Extent>,
    ) {
        for (index, (kernel, grid)) in launches.into_iter().enumerate() {
            let blocks = grid.into_iter().map(u64::from).product();
            let blocks_checked = match stopped_at {
                Some(stop) if index == stop.launch => stop.blocks.into(),
                Some(stop) if index > stop.launch => 0,
                _ => blocks,
            };
            self.launches.push(Coverage { kernel, number, blocks, blocks_checked });
        }
    }
}
