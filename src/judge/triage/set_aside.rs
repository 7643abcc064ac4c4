//! The findings in the user's source that are not what the report is about.

use super::{Request, cure};
use crate::findings::Finding;
use crate::judge::diagnosis::{Diagnosis, Quoted, Reason, SetAside};
use crate::judge::experiment::{Comparison, Guard};
use crate::shrink::case::Origins;
use crate::toolchain::answer::reached;
use crate::toolchain::lab::Compiler;
use anyhow::Result;
use indexmap::IndexMap;

/// Those of the launch that was reduced. Its builds and runs are mostly in the cache.
pub fn in_the_original(request: &Request, comparison: &Comparison) -> Result<Vec<Finding>> {
    let Request { lab, original, .. } = *request;
    if original.setup.launches.is_empty() {
        return Ok(Vec::new());
    }
    let (guard, budget) = (&comparison.guard, comparison.first_budget());
    let exam = match request.is_thorough {
        true => cure::examine(lab, guard, original, budget),
        false => guard.glance(lab, Compiler::Nvcc, original, budget),
    };
    Ok(reached(exam)?.map_or(Vec::new(), |exam| exam.run.findings))
}

/// Adds those of `findings` whose kind the diagnosis does not quote already.
pub fn add_to(diagnosis: &mut Diagnosis, findings: &[Finding], guard: &Guard, origins: &Origins) {
    let mut groups = IndexMap::<_, Vec<Finding>>::new();
    for finding in findings {
        let reason = match finding.kind {
            _ if guard.waives(finding) => Reason::Waived,
            kind if diagnosis.own_findings.iter().any(|it| it.kind == kind) => continue,
            kind if kind.is_fault() => Reason::PassedOver,
            _ => Reason::Lesser,
        };
        let group = groups.entry((finding.kind, reason)).or_default();
        if group.iter().all(|known| known.sites != finding.sites) {
            group.push(finding.clone());
        }
    }
    groups.sort_by_key(|(kind, _), _| (!kind.is_fault(), !kind.is_error()));
    diagnosis.set_aside.extend(groups.into_iter().map(|((kind, reason), group)| SetAside {
        kind,
        reason,
        count: group.len(),
        quoted: Quoted::all(&group, origins),
    }));
}
