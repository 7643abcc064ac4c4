//! Test cases, and the search for smaller ones.

pub mod case;
pub mod language;
pub mod passes;
pub mod search;
pub mod source;
pub mod types;

#[cfg(test)]
mod tests;
