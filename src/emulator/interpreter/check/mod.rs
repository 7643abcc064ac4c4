//! The dynamic checker: the shadow state of a checked run, and the rules that turn accesses into findings.
//!
//! From the bottom up: `ids`, `shadow` (which bits are undefined, as in MemorySanitizer), `order`
//! (happens-before, by vector clocks), `report` (the findings), `state` (shadow memory and the
//! `Checker`), and then `rules` and `merge`. Nothing here knows how instructions are executed.

mod footprint;
mod ids;
mod merge;
mod order;
mod report;
mod rules;
mod shadow;
mod state;

pub use footprint::{Footprint, Use};
pub use ids::{Agent, Object, Stamp, ThreadId, coordinate};
pub use merge::Harvest;
pub use order::{Actor, Knowledge, Ordering, Phases};
pub use report::Report;
pub use shadow::{Note, Shadow, Value, flow};
pub use state::{Cause, Checker, Contest, History, Routine, Touch};
