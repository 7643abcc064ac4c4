//! The shape of one launch, and the orders in which its threads can be scheduled.

use crate::ptx::launch::Launch;

#[derive(Clone, Copy, PartialEq)]
pub enum Schedule {
    /// In order, with the lanes of a warp taking turns at volatile accesses, as on hardware.
    Lockstep,
    /// In order, each thread running for as long as it can.
    Forwards,
    /// Last block, warp and lane first, each running for as long as it can. While a crowd of blocks
    /// waits, the first ones run, in batches that are each reversed.
    Backwards,
    /// Every thread of several blocks gets a turn after each volatile or atomic access.
    Interleaved,
    /// Each of several blocks runs until one of its threads has given a signal after a fence. Then the
    /// last goes on first, and so overtakes the threads that those signals did not wait for.
    Overtaking,
}

/// What the blocks of a launch have in common.
#[derive(Clone, Copy)]
pub struct Grid<'p> {
    pub launch: &'p Launch,
    pub number: usize,
    pub kernel: usize,
    pub threads: u32,
    /// Static and dynamic.
    pub shared_bytes: u64,
    pub cluster: [u32; 3],
    /// The kernel or the launch names that size.
    pub has_clusters: bool,
}

impl Grid<'_> {
    pub fn ranks(&self) -> usize {
        volume(self.cluster) as usize
    }

    pub fn clusters(&self) -> u32 {
        volume(self.launch.grid) as u32 / self.ranks() as u32
    }
}

pub fn volume(extent: [u32; 3]) -> u64 {
    extent.into_iter().fold(1, |volume, side| volume.saturating_mul(side.into()))
}
