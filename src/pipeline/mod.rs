//! Takes one input from the command line to its answer.

mod draft;
mod fix;
pub mod input;
pub mod job;
mod launch_source;
pub mod prepare;
pub mod reproduce;
pub mod sanitize;
