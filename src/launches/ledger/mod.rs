//! The ledger maps the hash of compiled device code to the source and flags that it was built from.
//! nvcc adds its entries through a toolkit overlay, and `compilers` those of NVRTC, nvJitLink and ptxas.

pub mod assembly;
mod code;
mod entry;
pub mod image;
pub mod nvrtc;
pub mod overlay;
pub mod wrapper;

pub use code::{Code, Unknown};
pub use entry::{BuildRecord, folder, save_ptx};
