//! Compiles and runs code, through the cache.

pub mod answer;
pub mod driver;
pub mod executor;
pub mod lab;
pub mod toolkit;
pub mod worker;
