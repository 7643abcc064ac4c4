//! What tensor cores compute, and where in a warp's registers the elements lie.

mod element;
mod fragment;
mod product;

pub use element::Element;
pub use fragment::{Fragment, Placement};
pub use product::{Factor, Product, RegisterValue, Summing};
