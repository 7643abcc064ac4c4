//! The state of the rule that finds volatile data published without fences.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::program::SiteId;
use crate::findings::Kind;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

#[derive(Default)]
pub struct Publications {
    /// The lines that use flags of an object.
    pub flags: FxHashSet<(SiteId, Object)>,
    /// Each with the detail of its finding.
    pub suspects: IndexMap<(Kind, [SiteId; 2], Object), String, FxBuildHasher>,
}

/// By buffer and offset, where a volatile store and another write come in no order: the size, and their lines.
pub type Overwrites = IndexMap<(usize, usize), (usize, [SiteId; 2]), FxBuildHasher>;

impl Publications {
    pub fn has_suspects(&self) -> bool {
        self.suspects.keys().any(|(_, sites, object)| !self.has_a_flag(*sites, *object))
    }

    pub fn has_a_flag(&self, sites: [SiteId; 2], object: Object) -> bool {
        sites.iter().any(|&site| self.flags.contains(&(site, object)))
    }

    pub fn extend(&mut self, other: Publications) {
        self.flags.extend(other.flags);
        for (key, finding) in other.suspects {
            self.suspects.entry(key).or_insert(finding);
        }
    }
}
