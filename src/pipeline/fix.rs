//! Looks for a change to the user's source that removes the cause of a finding.

use super::launch_source::Program;
use super::prepare::PreparedInput;
use crate::findings::{Finding, Kind};
use crate::judge::experiment::{Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::slice::{Binding, Slicer};
use crate::judge::triage::fix::{self, Search};
use crate::judge::triage::patch;
use crate::shrink::case::Case;
use crate::support::cancel::{self, Reason};
use crate::support::exit::Interrupted;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, Findings, Fix, optional, shows};

pub struct FixSearch<'a> {
    pub prepared: PreparedInput<'a>,
    pub comparison: &'a Comparison,
    /// The case in which the first finding was made, if a single launch shows it.
    pub case: Option<Case>,
    /// The most thread-instructions for one launch, if the program has to run again.
    pub budget: u64,
}

impl FixSearch<'_> {
    /// Gives `findings` a tested fix for the first of them, if one is found.
    pub fn add_fix_to(self, findings: &mut Findings) -> Answer {
        let is_cpp = self.prepared.variants.first().and_then(Case::as_cpp).is_some();
        let Some(first) = findings.list.first().filter(|_| is_cpp) else { return Ok(()) };
        phase("looking for a fix");
        let search = || match first.kind {
            Kind::StreamRace | Kind::UnawaitedLaunch => self.between_launches(first),
            _ => self.within_a_launch(first),
        };
        match cancel::stage(None, search)? {
            (fix, None) => findings.fix = optional(fix)?.flatten().map(Box::new),
            // The finding is still reported, without a fix.
            (_, Some(Reason::TimeLimit)) => {}
            (_, Some(_)) => return Err(Interrupted.into()),
        }
        Ok(())
    }

    fn within_a_launch(self, finding: &Finding) -> Answer<Option<Fix>> {
        let Self { prepared: PreparedInput { tools, input, .. }, comparison, .. } = self;
        let Some(mut case) = self.case.filter(|case| fix::has_candidates(case, finding)) else {
            return Ok(None);
        };
        if case.source.tokens.len() > MAX_TOKENS_TO_INSTRUMENT {
            let slicer = Slicer::new(tools, &comparison.bad);
            let Some(slice) =
                slicer.slice(&slicer.with_nameable_kernels(&case)?, Binding::Exact)?
            else {
                return Ok(None);
            };
            case = slice;
        }
        let (validator, budget) = (&comparison.validator, comparison.first_budget());
        let before = &fix::examine(tools, validator, &case, budget)?;
        let search = Search { tools, validator, original: (&case, &input.origins), before, budget };
        Ok(search.run(finding.kind)?.map(|tested| tested.fix))
    }

    /// No single launch shows a race between launches, so the changed program has to run.
    fn between_launches(self, finding: &Finding) -> Answer<Option<Fix>> {
        let PreparedInput { input, variants, .. } = self.prepared;
        let Some(program) = Program::open(self.prepared, self.comparison, self.budget) else {
            return Ok(None);
        };
        let (original, file) = ((&variants[0], &input.origins), input.options.file.canonicalize()?);
        for change in fix::rewrites(original.0, &[finding]) {
            // Only the input's own text can be replaced for a build.
            let Some([changed]) = patch::changed_files(original, &change, None)
                .and_then(|it| <[_; 1]>::try_from(it).ok())
            else {
                continue;
            };
            if changed.path == file
                && input.companions.is_empty()
                && shows(program.run_with_text(&String::from_utf8_lossy(&changed.after)))?
            {
                return Ok(Some(patch::fix(original, &change, &[changed])));
            }
        }
        Ok(None)
    }
}
