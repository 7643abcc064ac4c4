//! The data that the checker keeps during a run. The rules that use it are in `check::rules`.

mod access;
mod checker;
mod conflict;
mod history;
mod origin;
mod publication;
mod restrict;

pub use access::Touch;
pub use checker::{Checker, Pages};
pub use conflict::{Clash, Contest};
pub use history::{Cell, Class, History, LastWrite, Manner, Record, Routine, Strong};
pub use origin::{Cause, Origin};
pub use publication::{Handovers, Overwrites};
pub use restrict::{Mark, Pledges, Promise, Promises};
