//! The options of one interpreter run.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Look for hazards. Meant for `-G` PTX.
    pub checked: bool,
    /// A checked run tries no other schedule.
    pub has_one_schedule: bool,
    /// Thread-instructions after which a run counts as endless.
    pub budget: u64,
    /// The user's source files, as the PTX spells them. A site is the innermost frame, inlined
    /// or called, that lies in one of these.
    pub user_files: Vec<String>,
    /// As on another machine: each object lies elsewhere, the clock runs at another rate, and
    /// blocks go to other multiprocessors.
    pub is_relocated: bool,
    /// Each shared variable is aligned no better than it is declared, or to 16 bytes.
    pub shifts_shared: bool,
    /// Tensor cores and texture filters round worse than on any card. Not for a checked run.
    pub rounds_coarsely: bool,
    /// It is decoded with what a probe needs.
    pub is_probed: bool,
    pub fast_paths: FastPathThresholds,
    /// When it counts as endless too. It then says how far it has come as it goes.
    #[serde(skip)]
    pub deadline: Option<std::time::Instant>,
}

/// From what size the ways that only save time are taken.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct FastPathThresholds {
    /// Lanes that run together.
    pub min_lockstep_lanes: u32,
    /// The steps of the blocks that one core is given at a time.
    pub steps_per_shard: u64,
}

impl FastPathThresholds {
    /// These two are for holding one to the other.
    pub const NEVER: Self = Self { min_lockstep_lanes: u32::MAX, steps_per_shard: u64::MAX };

    pub const ALWAYS: Self = Self { min_lockstep_lanes: 1, steps_per_shard: 1 };
}

impl Default for FastPathThresholds {
    fn default() -> Self {
        Self { min_lockstep_lanes: 3, steps_per_shard: 1 << 22 }
    }
}
