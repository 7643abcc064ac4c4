//! Finds out whether a violated `__restrict__` causes the fault, by removing the annotation.

use super::comparison::{Comparison, FIRST_RUNS, Observation};
use super::instrument::RestrictAnnotation;
use crate::shrink::case::Case;
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::{Compiler, Tools};

/// The limit for a run that only predicts which build will be needed next.
const MAX_STEPS_TO_PREFETCH: u64 = 1 << 24;

impl Comparison {
    /// The violated annotations whose removal makes the case right: a single one if that is enough, and
    /// otherwise all of them. The list is empty if they do not cause the fault.
    pub fn responsible_restricts(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        observation: &Observation,
    ) -> Answer<Vec<RestrictAnnotation>> {
        let Some(checked) =
            observation.checked.as_ref().filter(|checked| !checked.violated_restricts.is_empty())
        else {
            return Ok(Vec::new());
        };
        for (restricts, without) in without_restricts(case, &checked.violated_restricts) {
            if Self::is_right(
                tools,
                (&self.bad, compiler),
                &without,
                observation,
                (checked.budget(), FIRST_RUNS),
            )? {
                return Ok(restricts.to_vec());
            }
        }
        Ok(Vec::new())
    }

    /// Puts NVRTC's builds of the input in the cache. They show sooner than nvcc's which annotations
    /// are violated, so a build that `responsible_restricts` will need can start early too.
    pub fn prefetch_for_search(&self, tools: &Tools, case: &Case) -> Answer {
        let prefetch_without_restrict = || {
            let mut checked =
                self.validator.examine(tools, Compiler::Nvrtc, case, MAX_STEPS_TO_PREFETCH)?;
            self.validator.require_valid(&checked)?;
            self.validator.run_instrumented(tools, Compiler::Nvrtc, case, &mut checked)?;
            let first = without_restricts(case, &checked.violated_restricts).next();
            first.map_or(Ok(()), |(_, without)| self.bad.prefetch(tools, Compiler::Nvcc, &without))
        };
        rayon::join(prefetch_without_restrict, || {
            self.prefetch_builds(tools, Compiler::Nvrtc, case)
        })
        .0
    }
}

/// The case without each annotation in turn, and then without all of them.
fn without_restricts<'a>(
    case: &'a Case,
    violated: &'a [RestrictAnnotation],
) -> impl Iterator<Item = (&'a [RestrictAnnotation], Case)> {
    let all = (violated.len() > 1).then_some(violated);
    let without = |some: &[RestrictAnnotation]| {
        case.edited(&Vec::from_iter(some.iter().map(RestrictAnnotation::removal)))
    };
    violated.chunks(1).chain(all).map(move |some| (some, without(some)))
}
