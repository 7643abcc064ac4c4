//! Waivers: findings that the user knows to be benign.

use crate::findings::{Finding, Kind};
use serde::Serialize;
use std::str::FromStr;

/// A finding that the user knows to be benign: `KIND` or `KIND@FILE:LINE`.
#[derive(Clone, Debug, Serialize)]
pub struct Waiver {
    kind: Kind,
    location: Option<(String, u32)>,
}

impl FromStr for Waiver {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, location) =
            text.split_once('@').map_or((text, None), |(kind, location)| (kind, Some(location)));
        let kinds = || {
            <Kind as clap::ValueEnum>::value_variants()
                .iter()
                .map(Kind::to_string)
                .collect::<Vec<_>>()
        };
        let kind = <Kind as clap::ValueEnum>::from_str(kind, true)
            .map_err(|_| format!("the kinds are {}", kinds().join(", ")))?;
        let line = |location: &str| {
            location
                .rsplit_once(':')
                .and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)))
        };
        let location = location
            .map(|location| line(location).ok_or("expected KIND or KIND@FILE:LINE"))
            .transpose()?;
        Ok(Self { kind, location })
    }
}

impl Waiver {
    pub(super) fn drop_location(&mut self) {
        self.location = None;
    }

    pub(super) fn covers(&self, finding: &Finding) -> bool {
        let name =
            |path: &str| crate::shrink::source::label(path.rsplit('/').next().unwrap_or(path));
        let is_at = |(file, line): &(String, u32)| {
            finding.sites.iter().any(|site| site.line == *line && name(&site.file) == name(file))
        };
        self.kind == finding.kind && self.location.as_ref().is_none_or(is_at)
    }
}
