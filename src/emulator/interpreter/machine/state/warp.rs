//! The scheduling state of one warp.

use super::barrier::Arrival;
use crate::emulator::interpreter::program::{Barrier, Collective, Reg, SINK};

/// Each live lane is in exactly one of the other masks, unless it is running.
pub struct Warp<'p> {
    pub live: u32,
    pub ready: u32,
    pub yielded: u32,
    pub at_collective: u32,
    pub at_barrier: u32,
    pub at_matrix: u32,
    pub at_activemask: u32,
    /// The lanes' arrival at a barrier, until the whole warp is counted.
    pub arrival: Option<Arrival<'p>>,
    /// Its lanes wait at barriers of different numbers, and so for ever.
    pub is_split: bool,
    pub barriers: [Option<&'p Barrier>; 32],
    pub collectives: [Option<(&'p Collective, u32)>; 32],
    pub activemask_dst: [Reg; 32],
}

impl Warp<'_> {
    pub fn new(live: u32) -> Self {
        Self {
            live,
            ready: live,
            yielded: 0,
            at_collective: 0,
            at_barrier: 0,
            at_matrix: 0,
            at_activemask: 0,
            arrival: None,
            is_split: false,
            barriers: [None; 32],
            collectives: [None; 32],
            activemask_dst: [SINK; 32],
        }
    }

    pub fn wait_at_activemask(&mut self, lane: usize, dst: Reg) {
        self.at_activemask |= 1 << lane;
        self.activemask_dst[lane] = dst;
    }
}
