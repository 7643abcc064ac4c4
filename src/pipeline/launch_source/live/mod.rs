//! A launch of a program that is running on the stand-in device. It is visited in memory, with builds
//! that all launches of its source share.

mod launch;
mod source;

pub use launch::LiveLaunch;
pub use source::LiveSource;
