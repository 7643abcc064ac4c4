//! Takes one input from the command line to its answer.

pub mod first_look;
pub mod input;
pub mod job;
