//! Compiles and runs code, through the cache.

pub mod answer;
pub mod driver;
pub mod executor;
pub mod toolkit;
pub mod tools;
pub mod worker;
