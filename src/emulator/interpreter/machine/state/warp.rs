//! The scheduling state of one warp.

use super::barrier::Arrival;
use crate::emulator::interpreter::program::{Barrier, Collective, Reg, SINK};

/// Each live lane is in exactly one of the other masks, unless it is running.
pub struct Warp<'p> {
    pub live: u32,
    pub ready: u32,
    pub yielded: u32,
    pub meeting: u32,
    pub at_barrier: u32,
    pub at_matrix: u32,
    pub converging: u32,
    /// The lanes' arrival at a barrier, until the whole warp is counted.
    pub arrival: Option<Arrival<'p>>,
    /// Its lanes wait at barriers of different numbers, and so for ever.
    pub is_split: bool,
    pub barriers: [Option<&'p Barrier>; 32],
    pub collectives: [Option<(&'p Collective, u32)>; 32],
    pub wants_mask_in: [Reg; 32],
}

impl Warp<'_> {
    pub fn new(live: u32) -> Self {
        Self {
            live,
            ready: live,
            yielded: 0,
            meeting: 0,
            at_barrier: 0,
            at_matrix: 0,
            converging: 0,
            arrival: None,
            is_split: false,
            barriers: [None; 32],
            collectives: [None; 32],
            wants_mask_in: [SINK; 32],
        }
    }

    pub fn ask_for_mask(&mut self, lane: usize, dst: Reg) {
        self.converging |= 1 << lane;
        self.wants_mask_in[lane] = dst;
    }
}
