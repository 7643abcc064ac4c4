//! Takes one input from the command line to its answer.

mod draft;
mod fix;
pub mod input;
pub mod job;
mod launch_source;
mod prepare;
pub mod record;
pub mod reproduce;
pub mod sanitize;
mod task;

pub use launch_source::TimeLimit;
pub use task::Task;
