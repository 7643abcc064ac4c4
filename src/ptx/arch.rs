//! The architectures that code is built for.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A real architecture, such as `sm_120` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arch {
    pub number: u32,
    pub suffix: Option<char>,
}

impl Arch {
    pub const fn plain(number: u32) -> Self {
        Self { number, suffix: None }
    }

    pub fn as_virtual(self) -> String {
        self.to_string().replace("sm_", "compute_")
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let prefixes = ["sm_", "sm", "compute_"];
        let rest = prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let suffix = rest.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        let digits = &rest[..rest.len() - usize::from(suffix.is_some())];
        let number = digits.parse().ok().filter(|number| (50..1000).contains(number));
        let number = number.ok_or(format!("`{text}` is not an architecture such as sm_120"))?;
        Ok(Self { number, suffix })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, self.suffix.map(String::from).unwrap_or_default())
    }
}
