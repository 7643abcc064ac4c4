//! Addresses that have been resolved to an object and an offset.

use crate::emulator::interpreter::check::{Object, Tag};

/// Where an access lands.
#[derive(Clone, Copy)]
pub struct ResolvedAddress {
    pub object: Object,
    /// For a local, from the bottom of the stack.
    pub offset: usize,
    pub address: u64,
    pub provenance: Tag,
}

/// The object that an address belongs to, and how far from its start the address lies.
pub struct Bounds {
    pub object: Object,
    pub start: usize,
    pub offset: u64,
    pub size: u64,
    pub is_writable: bool,
    pub align: u8,
}

/// An object, and an offset in it.
pub type ObjectOffset = (Object, usize);
