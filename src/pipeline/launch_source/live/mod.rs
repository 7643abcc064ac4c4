//! A launch of a running program, or one that was recorded on a card. It is visited in memory, with
//! builds that all launches of its source share.

mod launch;
mod source;

pub use launch::{LiveLaunch, Runner};
pub use source::LiveSource;
