//! The options of one interpreter run.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Whether to look for races and undefined behaviour. This is meant for `-G` PTX.
    pub checked: bool,
    /// Whether a checked run skips the other thread schedules.
    pub has_one_schedule: bool,
    /// The number of thread-instructions after which a run times out.
    pub budget: u64,
    /// The user's source files, as the PTX spells them. A site is the innermost frame, inlined
    /// or called, that lies in one of these.
    pub user_files: Vec<String>,
    /// Whether to imitate another machine: objects get other addresses, the clock runs at another
    /// rate, and blocks go to other multiprocessors.
    pub is_relocated: bool,
    /// Whether each shared variable gets only its declared alignment, or 16 bytes.
    pub shifts_shared: bool,
    /// Whether tensor cores and texture filters round more coarsely than on any GPU. This is for
    /// unchecked runs only.
    pub rounds_coarsely: bool,
    /// Whether decoding keeps the information that a `Probe` needs.
    pub is_probed: bool,
    /// Whether the result is `Run::effects`, in place of the buffers of `Outcome::Finished`. A run
    /// then costs nothing for memory that it does not touch. The plan must have one launch.
    pub reports_effects: bool,
    /// Only so many of a launch's first blocks run, unless they form clusters. Such a run has no
    /// results but its findings.
    pub max_blocks: Option<u32>,
    pub fast_paths: FastPathThresholds,
    /// The time at which the run times out. A run with a deadline also reports its progress.
    #[serde(skip)]
    pub deadline: Option<std::time::Instant>,
}

/// The sizes at which the interpreter uses its fast paths, which must not change results.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct FastPathThresholds {
    /// The minimum number of lanes to run as a lockstep group.
    pub min_lockstep_lanes: u32,
    /// The steps of the blocks that one core is given at a time.
    pub steps_per_shard: u64,
}

impl FastPathThresholds {
    /// `NEVER` and `ALWAYS` are for validating the fast paths against the slow ones.
    pub const NEVER: Self = Self { min_lockstep_lanes: u32::MAX, steps_per_shard: u64::MAX };

    pub const ALWAYS: Self = Self { min_lockstep_lanes: 1, steps_per_shard: 1 };
}

impl Default for FastPathThresholds {
    fn default() -> Self {
        Self { min_lockstep_lanes: 3, steps_per_shard: 1 << 22 }
    }
}
