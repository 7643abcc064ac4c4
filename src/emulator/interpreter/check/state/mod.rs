//! The data that the checker keeps during a run. The rules that use it are in `check::rules`.

mod access;
mod checker;
mod conflict;
mod history;
mod origin;
mod publication;
mod restrict;

pub use access::MemoryAccess;
pub use checker::{Checker, PageSet};
pub use conflict::{Conflict, Contention};
pub use history::{
    AccessClass, AccessKind, AccessRecord, History, LastWrite, PlainAccesses, ShadowCell,
    StrongAccesses,
};
pub use origin::{Origin, OriginKind};
pub use publication::{Overwrites, Publications};
pub use restrict::{RestrictScope, RestrictState, ScopedAccess, ThreadScopes};
