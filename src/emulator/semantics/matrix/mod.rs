//! What tensor cores compute, and where in a warp's registers the elements lie.

mod element;
mod fragment;
mod product;

pub use element::Element;
pub use fragment::{Fragment, FragmentLayout};
pub use product::{Accumulation, Factor, Product, RegisterValue};
