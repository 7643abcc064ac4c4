//! Requires a candidate to keep the input's cause: the same accesses, on the input's own lines.
//!
//! With the symptom alone, the search can slip to another bug. It can delete a bounds check or a
//! barrier, and end with a bug of the same kind that the user never had.

use crate::emulator::interpreter::Deadlock;
use crate::findings::{Finding, Kind, Site};
use crate::judge::experiment::{Built, CheckedRun};
use crate::ptx::{Lexer, Ptx};
use crate::shrink::case::Case;
use crate::shrink::source::Source;
use crate::toolchain::answer::{Answer, does_not_show, fault_is_gone};
use serde::Serialize;
use std::collections::BTreeSet;

/// A finding, without the threads and offsets that change as a case shrinks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Accesses {
    kind: Kind,
    lines: BTreeSet<Site>,
    /// The violated `__restrict__`, and the name of its pointer.
    restrict: Option<(Site, String)>,
}

#[derive(Clone, Default, Serialize)]
pub struct Cause {
    /// The input's findings of undefined behaviour. `None` if it was not checked.
    known: Option<BTreeSet<Accesses>>,
    racing_writes: BTreeSet<[u32; 2]>,
    deadlock: Option<Deadlock>,
    uses_a_wild_pointer: bool,
    /// The input's cache policies come from `createpolicy`. What any other number means is not documented.
    creates_policies: bool,
    is_cooperative: bool,
    /// A candidate must keep one finding of each set.
    required: Vec<BTreeSet<Accesses>>,
    /// The synchronising calls that stand between the two lines of a required race, and do not prevent it.
    barriers: Vec<([Site; 2], BTreeSet<String>)>,
}

impl Accesses {
    fn of(finding: &Finding, checked: &CheckedRun) -> Self {
        let violated =
            checked.violated_restricts.iter().find(|violated| violated.is_violated_in(finding));
        Self {
            kind: finding.kind,
            lines: finding.lines(),
            restrict: violated.map(|violated| (violated.site.clone(), violated.pointer.clone())),
        }
    }

    fn all_in(checked: &CheckedRun) -> BTreeSet<Self> {
        let undefined = checked.run.findings.iter().filter(|it| it.kind.is_undefined());
        undefined.map(|finding| Self::of(finding, checked)).collect()
    }

    /// A run names only the latest access to a byte. Once that is deleted, an earlier one is named, so
    /// two known lines may form a new pair.
    fn is_explained_by(&self, known: &BTreeSet<Self>) -> bool {
        let alike =
            || known.iter().filter(|it| it.kind == self.kind && it.restrict == self.restrict);
        let is_known = |line| alike().any(|other| other.lines.contains(line));
        known.contains(self) || (self.lines.len() > 1 && self.lines.iter().all(is_known))
    }
}

impl Cause {
    /// `checked` is the input's run.
    pub fn new(checked: Option<&CheckedRun>) -> Self {
        let Some(checked) = checked else { return Self::default() };
        Self {
            known: Some(Accesses::all_in(checked)),
            racing_writes: checked.run.racing_writes.clone(),
            deadlock: checked.run.deadlock,
            uses_a_wild_pointer: uses_a_wild_pointer(checked),
            creates_policies: uses_a_created_policy(&checked.built.ptx),
            is_cooperative: is_cooperative(&checked.built),
            ..Self::default()
        }
    }

    /// Every candidate must keep one of the input's findings that `is_cause` picks.
    pub fn require_one_of(
        &mut self,
        input: &Case,
        checked: &CheckedRun,
        is_cause: impl Fn(&Finding) -> bool,
    ) {
        let findings = Vec::from_iter(checked.run.findings.iter().filter(|it| is_cause(it)));
        if let [Finding { kind: Kind::SharedRace | Kind::GlobalRace, sites, .. }] = &findings[..]
            && let Ok(sites) = <[Site; 2]>::try_from(sites.clone())
            && let Some(source) = input.as_cpp()
        {
            let between = barriers_between(source, &sites);
            self.barriers.push((sites, between));
        }
        if !findings.is_empty() {
            self.required
                .push(findings.iter().map(|finding| Accesses::of(finding, checked)).collect());
        }
    }

    pub fn requires_a_finding(&self) -> bool {
        !self.required.is_empty()
    }

    /// Needs no build. Without this, a race around a loop's back edge would lose the loop and the
    /// barrier within it, and become a race that the input does not have.
    pub fn require_barriers(&self, case: &Case) -> Answer {
        let Some(source) = case.as_cpp() else { return Ok(()) };
        let is_kept = |(sites, calls): &(_, BTreeSet<_>)| {
            calls.is_empty() || calls.is_subset(&barriers_between(source, sites))
        };
        if !self.barriers.iter().all(is_kept) {
            return does_not_show("it loses an access, or the barrier between the two");
        }
        Ok(())
    }

    /// Checks what a GPU needs of a kernel and the interpreter does not.
    pub fn require_valid_on_a_gpu(&self, built: &Built) -> Answer {
        let ptx = &built.ptx;
        // The driver passes the grid's barrier in these registers, and only to a cooperative launch.
        if self.is_cooperative && ptx.text.contains("%envreg") && !is_cooperative(built) {
            return does_not_show("it synchronises a grid whose launch is not cooperative");
        }
        if self.creates_policies && ptx.text.contains("::cache_hint") && !uses_a_created_policy(ptx)
        {
            return does_not_show("its cache policy no longer comes from createpolicy");
        }
        Ok(())
    }

    /// `checked` is a candidate's run, with the same checks as the input's.
    pub fn require_same(&self, checked: &CheckedRun) -> Answer {
        let Some(known) = &self.known else { return Ok(()) };
        let found = Accesses::all_in(checked);
        if self.required.iter().any(|required| required.is_disjoint(&found)) {
            return fault_is_gone("the input's cause is gone, so this is another fault");
        }
        if let Some(new) = found.iter().find(|it| !it.is_explained_by(known)) {
            return does_not_show(format!(
                "it gains {} on lines where the input has none",
                new.kind
            ));
        }
        if !checked.run.racing_writes.is_subset(&self.racing_writes) {
            return does_not_show("it gains a race between two writes");
        }
        if uses_a_wild_pointer(checked) && !self.uses_a_wild_pointer {
            return does_not_show("it uses a wild pointer, where the input overruns an object");
        }
        let is_required = |kind| self.required.iter().flatten().any(|it| it.kind == kind);
        if is_required(Kind::Deadlock) && checked.run.deadlock != self.deadlock {
            return fault_is_gone("its threads wait for another reason");
        }
        Ok(())
    }
}

fn uses_a_wild_pointer(checked: &CheckedRun) -> bool {
    checked.run.hit_unmapped_address || checked.run.hit_null_pointer
}

fn is_cooperative(built: &Built) -> bool {
    built.plan.launches.iter().any(|launch| launch.grouping.is_cooperative)
}

/// Whether the result of some `createpolicy` is named again.
fn uses_a_created_policy(ptx: &Ptx) -> bool {
    ptx.text.match_indices("createpolicy.").any(|(at, _)| {
        let mut tokens = Lexer::new(&ptx.text[at..]).into_tokens().skip(1);
        tokens.next().is_some_and(|result| tokens.any(|token| token == result))
    })
}

fn synchronises(word: &str) -> bool {
    word == "sync" || word.starts_with("__sync") || word.starts_with("__threadfence")
}

/// The synchronising calls that control passes on its way from one line to the other, as far as the
/// braces tell. Empty if the lines are not in one function.
fn barriers_between(source: &Source, sites: &[Site; 2]) -> BTreeSet<String> {
    let tokens = &source.tokens;
    let [Some(a), Some(b)] =
        sites.each_ref().map(|site| tokens.iter().position(|token| token.is_at(site)))
    else {
        return BTreeSet::new();
    };
    let (mut depth, mut min_depth, mut is_conditional) = (0, 0, false);
    let mut calls = BTreeSet::new();
    for token in &tokens[a.min(b)..a.max(b)] {
        match &token.text[..] {
            "{" => (depth, is_conditional) = (depth + 1, false),
            "}" => (depth, is_conditional) = (depth - 1, false),
            ";" => is_conditional = false,
            "if" | "else" | "while" => is_conditional = true,
            word if depth == min_depth && !is_conditional && synchronises(word) => {
                calls.insert(word.to_owned());
            }
            _ => {}
        }
        if depth < min_depth {
            min_depth = depth;
            calls.clear();
        }
    }
    calls
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between_first_and_last_line(text: &str) -> Vec<String> {
        let sites = [1, text.lines().count() as u32].map(|line| Site { file: "k.cu".into(), line });
        Vec::from_iter(barriers_between(&Source::new(text, "k.cu"), &sites))
    }

    #[test]
    fn a_policy_that_nothing_reads_is_not_used() {
        let with = |policy: &str| {
            let copy =
                format!("cp.async.cg.shared.global.L2::cache_hint [%r1], [%rd1], 16, {policy};");
            uses_a_created_policy(&Ptx::new(format!(
                "createpolicy.fractional.L2::evict_first.b64 %rd2, 1.0; {copy}"
            )))
        };
        assert!(with("%rd2") && !with("0") && !with("%rd1"));
    }

    #[test]
    fn only_a_barrier_on_the_way_counts() {
        let calls = between_first_and_last_line;
        assert_eq!(calls("s[t] = 1;\n__syncthreads();\nif (t) { x = s[0]; }"), ["__syncthreads"]);
        assert_eq!(calls("s[t] = 1; }\nblock.sync();\nx = s[0];"), ["sync"]);
        assert!(calls("s[t] = 1;\nif (n) __syncthreads();\nx = s[0];").is_empty());
        assert!(calls("s[t] = 1;\nif (n) { __syncthreads(); }\nx = s[0];").is_empty());
        assert!(calls("s[t] = 1; __syncwarp(); }\nvoid g() { __syncwarp();\nx = s[0];").is_empty());
    }
}
