//! A case: one source, the flags that build it, and how it is launched.

pub mod launch_file;
pub mod launch_text;
mod plan;
mod scalar;
mod setup;

pub use scalar::{Number, Scalar};
pub use setup::{Address, Arg, Buffer, Data, Fill, Launch, Setup};
