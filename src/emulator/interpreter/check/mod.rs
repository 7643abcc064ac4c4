//! The dynamic checker: the shadow state of a checked run, and the rules that turn accesses into findings.
//!
//! From the bottom up: `ids`, `shadow` (which bits are undefined, as in MemorySanitizer), `order`
//! (happens-before, by vector clocks), `report` (the findings), `state` (shadow memory and the
//! `Checker`), and then `rules` and `merge`. Nothing here knows how instructions are executed.

mod footprint;
mod ids;
pub mod launch_races;
mod merge;
mod order;
mod racy_loads;
mod report;
mod rules;
mod shadow;
mod state;

pub use footprint::{Footprint, Use};
pub use ids::{AgentKind, Epoch, Object, ThreadId, coordinate};
pub use merge::CheckerResults;
pub use order::{Ordering, PhaseClocks, SyncClocks, ThreadSync};
pub use racy_loads::RacyLoads;
pub use report::Report;
pub use shadow::{Shadow, Tag, Value, propagate_shadow};
pub use state::{Checker, Contention, History, MemoryAccess, OriginKind, PlainAccesses};
