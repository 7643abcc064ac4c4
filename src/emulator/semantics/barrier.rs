//! Counts arrivals at a block's named barriers (`bar.sync`) and at mbarriers.

/// The number of named barriers in a block.
pub const BARRIERS: usize = 16;

/// The arrivals at a named barrier since it last completed. As on hardware, whole warps are counted.
#[derive(Clone, Copy, Default)]
pub struct Arrivals {
    pub warps: u32,
    /// The thread count that the last arrival gave. `None` waits for every warp that has not exited.
    pub expected_threads: Option<u32>,
}

impl Arrivals {
    /// Counts one warp, all of whose live lanes have arrived.
    #[inline]
    pub fn arrive(&mut self, expected_threads: Option<u32>) {
        *self = Self { warps: self.warps + 1, expected_threads };
    }

    #[inline]
    pub fn is_complete(self, live_warps: u32) -> bool {
        let needed = self.expected_threads.map_or(live_warps, |threads| threads.div_ceil(32));
        self.warps != 0 && self.warps >= needed
    }
}

/// The state of an mbarrier, or of a cluster's barrier. A phase completes when no arrival and no
/// transaction byte is outstanding. Each method that can complete it returns whether it did.
#[derive(Clone, Copy, Default)]
pub struct MbarrierCounter {
    phase: u32,
    /// The arrivals that each phase needs.
    expected: u32,
    /// The arrivals that the current phase still needs.
    pending: u32,
    /// PTX's tx-count: the bytes that were expected, minus those that have been transferred.
    transaction_bytes: i64,
}

impl MbarrierCounter {
    pub fn new(expected: u32) -> Self {
        Self { expected, pending: expected, ..Self::default() }
    }

    #[inline]
    pub fn pending(&self) -> u32 {
        self.pending
    }

    /// The opaque state that `mbarrier.arrive` returns. Its low word is the phase.
    #[inline]
    pub fn state(&self) -> u64 {
        u64::from(self.pending) << 32 | u64::from(self.phase)
    }

    /// The number of completed phases, modulo 2^32.
    #[inline]
    pub fn phase(&self) -> u32 {
        self.phase
    }

    /// `mbarrier.test_wait`: whether this phase, or with `by_parity` the phase of this parity, is complete.
    #[inline]
    pub fn has_completed(&self, phase: u32, by_parity: bool) -> bool {
        if by_parity { (self.phase ^ phase) & 1 == 1 } else { self.phase != phase }
    }

    /// `count` must not exceed [`Self::pending`]. With `drops`, later phases need `count` fewer arrivals.
    #[inline]
    pub fn arrive(&mut self, count: u32, drops: bool) -> bool {
        if drops {
            self.expected = self.expected.saturating_sub(count);
        }
        self.pending -= count;
        self.try_complete()
    }

    /// Removes a thread that exits. It counts as arriving, unless it has already arrived in this phase.
    #[inline(always)]
    pub fn drop_out(&mut self, has_arrived: bool) -> bool {
        self.expected -= 1;
        !has_arrived && self.arrive(1, false)
    }

    /// `bytes` is positive for `expect_tx` and negative for `complete_tx`.
    #[inline]
    pub fn add_transaction_bytes(&mut self, bytes: i64) -> bool {
        self.transaction_bytes += bytes;
        self.try_complete()
    }

    #[inline]
    fn try_complete(&mut self) -> bool {
        let is_complete = self.pending == 0 && self.transaction_bytes == 0;
        if is_complete {
            (self.phase, self.pending) = (self.phase.wrapping_add(1), self.expected);
        }
        is_complete
    }

    /// Says why the phase is incomplete, in words that follow "a barrier that".
    pub fn describe_shortfall(&self) -> String {
        match (self.pending, self.transaction_bytes) {
            (0, bytes @ 1..) => format!("expects {bytes} bytes more than it gets"),
            (0, bytes) => format!("gets {} bytes more than it expects", -bytes),
            (pending, _) => {
                let arrived = self.expected.saturating_sub(pending);
                format!("gets {arrived} of its {} arrivals", self.expected)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_barrier_waits_for_its_thread_count_or_else_for_all_live_warps() {
        let mut arrivals = Arrivals::default();
        assert!(!arrivals.is_complete(0));
        arrivals.arrive(None);
        assert!(arrivals.is_complete(1) && !arrivals.is_complete(2));
        arrivals.arrive(Some(96));
        assert!(!arrivals.is_complete(2));
        arrivals.arrive(Some(96));
        assert!(arrivals.is_complete(8));
    }

    #[test]
    fn a_phase_needs_all_arrivals_and_all_bytes() {
        let mut counter = MbarrierCounter::new(2);
        assert!(!counter.add_transaction_bytes(16) && !counter.arrive(1, false));
        assert_eq!(counter.describe_shortfall(), "gets 1 of its 2 arrivals");
        assert!(!counter.arrive(1, true) && !counter.has_completed(0, true));
        assert_eq!(counter.describe_shortfall(), "expects 16 bytes more than it gets");
        assert!(counter.add_transaction_bytes(-16) && counter.has_completed(0, false));
        assert_eq!((counter.phase(), counter.pending()), (1, 1));
    }
}
