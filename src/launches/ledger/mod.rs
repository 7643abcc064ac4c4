//! The ledger maps the hash of compiled device code to the source and flags that it was built from.
//! A command builds through a toolkit overlay, whose compilers add the entries.

mod entry;
pub mod image;
pub mod overlay;
pub mod wrapper;

pub use entry::{BuildRecord, Lookup, look_up};
