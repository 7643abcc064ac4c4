//! The launches of a program while it runs on the stand-in device. Each is visited in memory, with
//! builds that all launches of its source share, and then its results go back to the program.

mod launch;
mod run;
mod source;
mod sources;
mod summary;

pub use launch::LiveLaunch;
pub use run::Run;
pub use source::LiveSource;
pub use sources::{Sources, input_for};
