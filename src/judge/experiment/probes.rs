//! Tests whether the compiler exploits a rule of C++ at all. Each probe is a small kernel that breaks
//! one rule in several ways. If both of its builds agree, that rule cannot be why a case's builds
//! differ.

use super::{Comparison, SourceDoubt};
use crate::shrink::case::{Case, launch_file};
use crate::toolchain::answer::{NotShown, optional};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use std::path::Path;

struct Probe {
    doubt: SourceDoubt,
    rules: &'static str,
    source: &'static str,
    launch: &'static str,
}

const PROBES: [Probe; 4] = [
    Probe {
        doubt: SourceDoubt::PointerCast,
        rules: "the aliasing rules",
        source: include_str!("../../../kernels/probes/aliasing.cu"),
        launch: include_str!("../../../kernels/probes/aliasing.launch.toml"),
    },
    Probe {
        doubt: SourceDoubt::Conversion,
        rules: "the range of a float that becomes an integer",
        source: include_str!("../../../kernels/probes/conversions.cu"),
        launch: include_str!("../../../kernels/probes/ranges.launch.toml"),
    },
    Probe {
        doubt: SourceDoubt::ValueRange,
        rules: "the ranges of `bool` and `enum`",
        source: include_str!("../../../kernels/probes/values.cu"),
        launch: include_str!("../../../kernels/probes/ranges.launch.toml"),
    },
    Probe {
        doubt: SourceDoubt::MemberBounds,
        rules: "the bounds of a member or a row that a pointer runs past",
        source: include_str!("../../../kernels/probes/members.cu"),
        launch: include_str!("../../../kernels/probes/ranges.launch.toml"),
    },
];

impl Comparison {
    /// Names the rules that a doubt is about, if the bad build's compiler does not exploit them. The
    /// probe is compiled with the flags of `like`.
    pub fn ignored_rules(
        &self,
        tools: &Tools,
        like: &Case,
        doubt: SourceDoubt,
    ) -> Result<Option<&'static str>> {
        let Some(probe) = PROBES.iter().find(|it| it.doubt == doubt) else { return Ok(None) };
        let setup = launch_file::parse(probe.launch, Path::new(""))?;
        let case =
            Case { setup, shares_its_build: false, ..like.with_text(probe.source, &like.name) };
        match self.require_difference(tools, &case) {
            Err(NotShown::Absent(_)) => Ok(Some(probe.rules)),
            other => optional(other).map(|_| None),
        }
    }
}
