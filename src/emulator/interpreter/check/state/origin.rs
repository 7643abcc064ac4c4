//! The origin of an undefined value: what made it undefined, and where.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::program::{NO_SITE, SiteId};
use crate::findings::Kind;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum OriginKind {
    Register,
    Memory(Object),
    /// A local that the toolkit's templates read, with none of the user's functions under way.
    LibraryLocal,
    /// Inline assembly skipped the instruction that writes it.
    AsmOutput,
    /// A shuffle read from a lane that took no part.
    AbsentLane,
    /// It is defined, and only followed to see what it decides.
    Taint,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    pub cause: OriginKind,
    pub created_at: SiteId,
    /// The store that put it in global memory, and whether that may have been a copy of padding.
    pub stored: Option<(SiteId, bool)>,
}

impl Origin {
    pub const REGISTER: Origin =
        Origin { cause: OriginKind::Register, created_at: NO_SITE, stored: None };

    pub fn kind(self) -> Kind {
        match self.cause {
            OriginKind::Register
            | OriginKind::Memory(_)
            | OriginKind::LibraryLocal
            | OriginKind::AsmOutput
            | OriginKind::Taint => Kind::Uninitialised,
            OriginKind::AbsentLane => Kind::BadWarpMask,
        }
    }
}
