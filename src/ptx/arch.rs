//! The architectures that code is built for.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A real architecture, such as `sm_120` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arch {
    pub number: u32,
    pub suffix: Option<char>,
    /// The older architecture whose PTX it is assembled from, as in `arch=compute_80,code=sm_90`.
    older_ptx: Option<u32>,
}

impl Arch {
    /// No supported toolkit builds for an older one, though ptxas still reads its PTX.
    pub const OLDEST: u32 = 50;

    pub const fn plain(number: u32) -> Self {
        Self { number, suffix: None, older_ptx: None }
    }

    /// The architecture that the front end generates PTX for.
    pub fn front_end(self) -> Self {
        Self { number: self.older_ptx.unwrap_or(self.number), older_ptx: None, ..self }
    }

    /// The target that assembles the same PTX for another architecture.
    pub fn assembled_for(self, number: u32) -> Self {
        let older_ptx = Some(self.front_end().number).filter(|&ptx| ptx != number);
        Self { number, older_ptx, ..self }
    }

    /// Another architecture, with the closest suffix to this one's that exists for it.
    pub fn moved_to(self, number: u32) -> Self {
        let suffix = match number {
            90 => self.suffix.and(Some('a')),
            _ => self.suffix.filter(|_| number >= 100),
        };
        Self { suffix, ..Self::plain(number) }
    }

    pub fn as_virtual(self) -> String {
        self.front_end().to_string().replace("sm_", "compute_")
    }

    /// nvcc's flag for this target. `-arch=sm_120a` would also build plain compute_120, and
    /// preprocess for that.
    pub fn flag(self) -> String {
        match self == Self::plain(self.number) {
            true => format!("-arch={self}"),
            false => format!("-gencode=arch={},code={self}", self.as_virtual()),
        }
    }

    /// Whether a cubin for this target is meant for a GPU of architecture `card`, exactly or
    /// through its family.
    pub fn is_meant_for(self, card: u32) -> bool {
        let is_in_the_family = self.number / 10 == card / 10 && self.number < card;
        self.number == card || (self.suffix == Some('f') && is_in_the_family)
    }

    /// The target that the driver would choose among `targets` for a GPU of architecture `card`.
    pub fn best_for(targets: &[Self], card: u32) -> Option<Self> {
        let rank = |it: &Self| {
            (it.number, it.suffix == Some('a'), it.suffix.is_some(), it.front_end().number)
        };
        targets.iter().copied().filter(|it| it.is_meant_for(card)).max_by_key(rank)
    }

    /// The first CUDA release that supports this target.
    pub fn first_release(self) -> [u32; 2] {
        match (self.number, self.suffix) {
            (88 | 110, _) => [13, 0],
            (103 | 121, _) | (_, Some('f')) => [12, 9],
            (100.., _) => [12, 8],
            _ => [12, 0],
        }
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let prefixes = ["sm_", "sm", "compute_"];
        let rest = prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let suffix = rest.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        let digits = &rest[..rest.len() - usize::from(suffix.is_some())];
        let number = digits.parse().ok().filter(|number| (Self::OLDEST..1000).contains(number));
        let number = number.ok_or(format!("`{text}` is not an architecture such as sm_120"))?;
        Ok(Self { suffix, ..Self::plain(number) })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, self.suffix.map(String::from).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_gets_the_most_specific_target_that_is_meant_for_it() {
        let targets =
            ["sm_90", "sm_120a", "sm_120f", "sm_120", "sm_100f"].map(|it| it.parse().unwrap());
        let best = |card| Arch::best_for(&targets, card).map(|arch| arch.to_string());
        let expected = [Some("sm_120a"), Some("sm_120f"), Some("sm_100f"), Some("sm_90"), None];
        assert_eq!([120, 121, 103, 90, 110].map(best), expected.map(|it| it.map(String::from)));
    }
}
