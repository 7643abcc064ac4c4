//! Collects the findings in the user's source that the verdict does not rest on, so that the report can
//! still mention them.

use super::{Request, fix};
use crate::findings::Finding;
use crate::judge::diagnosis::{Diagnosis, Quoted, Reason, Suppressed};
use crate::judge::experiment::{Comparison, Validator};
use crate::shrink::case::Origins;
use crate::toolchain::answer::optional;
use crate::toolchain::tools::Compiler;
use anyhow::Result;
use indexmap::IndexMap;

/// The findings of the launch that was reduced. Its builds and runs are mostly in the cache.
pub fn in_the_original(request: &Request, comparison: &Comparison) -> Result<Vec<Finding>> {
    let Request { tools, original, .. } = *request;
    if original.setup.launches.is_empty() {
        return Ok(Vec::new());
    }
    let (validator, budget) = (&comparison.validator, comparison.first_budget());
    let checked = match request.is_thorough {
        true => fix::examine(tools, validator, original, budget),
        false => validator.run_checks(tools, Compiler::Nvcc, original, budget),
    };
    Ok(optional(checked)?.map_or(Vec::new(), |checked| checked.run.findings))
}

/// Adds the `findings` that are waived, or whose kind the diagnosis does not quote already.
pub fn add_to(
    diagnosis: &mut Diagnosis,
    findings: &[Finding],
    validator: &Validator,
    origins: &Origins,
) {
    let mut groups = IndexMap::<_, Vec<Finding>>::new();
    for finding in findings {
        let reason = match finding.kind {
            _ if validator.waives(finding) => Reason::Waived,
            kind if diagnosis.source_findings.iter().any(|it| it.kind == kind) => continue,
            kind if kind.is_fatal() => Reason::PassedOver,
            _ => Reason::Lesser,
        };
        let group = groups.entry((finding.kind, reason)).or_default();
        if group.iter().all(|known| known.sites != finding.sites) {
            group.push(finding.clone());
        }
    }
    groups.sort_by_key(|(kind, _), _| (!kind.is_fatal(), !kind.is_error()));
    diagnosis.suppressed.extend(groups.into_iter().map(|((kind, reason), group)| Suppressed {
        kind,
        reason,
        count: group.len(),
        quoted: Quoted::all(&group, origins),
    }));
}
