//! The validator: a checked run of the unoptimised build, which keeps every candidate a valid program.

use super::doubt::FOUND_ONLY_BY_INSTRUMENTATION;
use super::instrument::expressions::indexes_a_part;
use super::instrument::{self, Level, Promise};
use super::{Build, Built, Doubts, Reference, SourceDoubt, Tolerance, shared_memory, suspects};
use crate::emulator::interpreter::{Run, Settings, UnspecifiedBehaviour};
use crate::findings::{Finding, Kind};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::shrink::types::padding;
use crate::toolchain::answer::{
    Answer, NotShown, Obstacle, Reach, SourceFault, cannot_tell, optional, unfit,
};
use crate::toolchain::toolkit::Unit;
use crate::toolchain::tools::{Compiler, Tools};
use serde::Serialize;
use std::str::FromStr;

/// What a `-G` build can hide, and the instrumented build shows.
const HIDDEN_FAULTS: [Kind; 5] = [
    Kind::OutOfBounds,
    Kind::MissingReturn,
    Kind::Misaligned,
    Kind::OverlappingCopy,
    Kind::FalseAssumption,
];

/// Thorough marks make a run many times longer, so a larger case waits for them until it has shrunk.
const MOST_STEPS_TO_MARK: u64 = 1 << 27;
/// Most tiled kernels have rows, and an overrun of one is only a warning.
const MOST_STEPS_TO_MARK_ROWS: u64 = 1 << 24;

/// A finding that the user knows to be benign: `KIND` or `KIND@FILE:LINE`.
#[derive(Clone, Debug, Serialize)]
pub struct Waiver {
    kind: Kind,
    place: Option<(String, u32)>,
}

#[derive(Clone, Serialize)]
pub struct Validator {
    /// A `-G` build in the interpreter.
    pub build: Build,
    pub waivers: Vec<Waiver>,
}

/// A kind of finding, and how a case is checked for it.
#[derive(Clone, Serialize)]
pub struct Hazard {
    pub validator: Validator,
    pub kind: Kind,
    /// Only the instrumented build shows it.
    pub needs_instrumentation: bool,
    pub budget: u64,
}

pub struct CheckedRun {
    pub built: Built,
    pub run: Run,
    pub doubts: Doubts,
    /// The promises that the instrumented build found broken.
    pub broken: Vec<Promise>,
    /// A finding ended the run, or that of the instrumented build.
    has_stopped: bool,
    /// Then it gets the marks even where nothing hints that they are needed.
    supports_a_verdict: bool,
}

impl FromStr for Waiver {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, place) =
            text.split_once('@').map_or((text, None), |(kind, place)| (kind, Some(place)));
        let kinds = || {
            <Kind as clap::ValueEnum>::value_variants()
                .iter()
                .map(Kind::to_string)
                .collect::<Vec<_>>()
        };
        let kind = <Kind as clap::ValueEnum>::from_str(kind, true)
            .map_err(|_| format!("the kinds are {}", kinds().join(", ")))?;
        let line = |place: &str| {
            place
                .rsplit_once(':')
                .and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)))
        };
        let place =
            place.map(|place| line(place).ok_or("expected KIND or KIND@FILE:LINE")).transpose()?;
        Ok(Self { kind, place })
    }
}

impl Waiver {
    fn covers(&self, finding: &Finding) -> bool {
        let name =
            |path: &str| crate::shrink::source::label(path.rsplit('/').next().unwrap_or(path));
        let is_at = |(file, line): &(String, u32)| {
            finding.sites.iter().any(|site| site.line == *line && name(&site.file) == name(file))
        };
        self.kind == finding.kind && self.place.as_ref().is_none_or(is_at)
    }
}

impl Hazard {
    pub fn examine(&self, tools: &Tools, compiler: Compiler, case: &Case) -> Answer<CheckedRun> {
        let mut checked = self.validator.examine(tools, compiler, case, self.budget)?;
        if self.needs_instrumentation {
            self.validator.run_instrumented(tools, compiler, case, &mut checked)?;
        }
        Ok(checked)
    }
}

impl Validator {
    /// For a result that has passed under the waivers, and whose lines are about to change.
    pub fn forget_lines(&mut self) {
        self.waivers.iter_mut().for_each(|waiver| waiver.place = None);
    }

    /// The checked run alone. Its doubts are empty, so it can support no verdict.
    pub fn glance(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        budget: u64,
    ) -> Answer<CheckedRun> {
        let built = self.build.compile(tools, compiler, case)?;
        let settings = Settings { budget, ..Settings::default() };
        let mut run = self.run_as_placed(tools, compiler, (case, &built), settings)?;
        run.findings.extend(shared_memory::overlaid_arrays(case.cpp(), &built));
        run.findings.extend(unwritten_member(&built, &run));
        let has_stopped = !matches!(run.outcome, Outcome::Finished { .. });
        let (doubts, broken) = Default::default();
        Ok(CheckedRun { built, run, doubts, broken, has_stopped, supports_a_verdict: false })
    }

    /// A checked run. An access that is too wide for the declaration of a shared variable is only a
    /// warning if the target's build puts the variable where it is aligned.
    fn run_as_placed(
        &self,
        tools: &Tools,
        compiler: Compiler,
        (case, built): (&Case, &Built),
        settings: Settings,
    ) -> Answer<Run> {
        let mut run = checked_run(tools, case, built, settings.clone())?;
        let is_misaligned = |finding: &Finding| finding.kind == Kind::Misaligned;
        if !(run.findings.iter().any(is_misaligned) && case.language.has_front_end()) {
            return Ok(run);
        }
        let Some(placed) = shared_memory::as_placed(tools, compiler, &self.build, (case, built))?
        else {
            return Ok(run);
        };
        let again = checked_run(tools, case, &placed, in_one_schedule(settings.budget))?;
        if std::mem::discriminant(&again.outcome) != std::mem::discriminant(&run.outcome) {
            return Ok(run);
        }
        for finding in run.findings.iter_mut().filter(|it| is_misaligned(it)) {
            let is_left = |it: &Finding| is_misaligned(it) && it.sites == finding.sites;
            if !again.findings.iter().any(is_left) {
                finding.kind = Kind::UnderAligned;
                finding.detail += &format!("; the build for {} aligns it", self.build.arch);
            }
        }
        Ok(run)
    }

    pub fn examine(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        budget: u64,
    ) -> Answer<CheckedRun> {
        let checked = self.glance(tools, compiler, case, budget)?;
        let doubts = suspects::found_in(case.cpp(), &checked.built.ptx, &checked.run);
        Ok(CheckedRun { doubts, supports_a_verdict: true, ..checked })
    }

    /// Adds what only the instrumented build can see: signed and pointer overflow, broken promises, the ends
    /// of members and of lives, and the faults that folding and inlining hide.
    pub fn run_instrumented(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        checked: &mut CheckedRun,
    ) -> Answer {
        if !instrument::has_device_code(case.cpp()) {
            return Ok(());
        }
        // A run lists no wrap of a carry chain.
        let is_wide = case.source.tokens.iter().any(|token| token.text.starts_with("__int128"));
        let may_overflow = is_wide || !checked.run.wraps.is_empty();
        if may_overflow
            || checked.supports_a_verdict
            || instrument::may_be_blurred(case.cpp(), &checked.built.ptx)
            || (checked.run.steps <= MOST_STEPS_TO_MARK_ROWS && indexes_a_part(&case.cpp().parse()))
        {
            let is_affordable = may_overflow || checked.run.steps <= MOST_STEPS_TO_MARK;
            for level in [Level::Complete, Level::Arithmetic] {
                if is_affordable
                    && let Some(run) = self.marked_run(tools, compiler, (case, checked), level)?
                {
                    checked.doubts.add_at(SourceDoubt::Wrap, run.wraps.clone());
                    checked.take_in(case, run);
                    return Ok(());
                }
                checked.doubts.lacks_instrumentation = true;
            }
        }
        self.run_lightly_instrumented(tools, compiler, case, checked)
    }

    /// The part of that which adds little to the length of a run.
    pub fn run_lightly_instrumented(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        checked: &mut CheckedRun,
    ) -> Answer {
        if instrument::has_light_marks(case.cpp()) {
            match self.marked_run(tools, compiler, (case, checked), Level::Light)? {
                Some(run) => checked.take_in(case, run),
                None => checked.doubts.lacks_instrumentation = true,
            }
        }
        Ok(())
    }

    pub(super) fn marked_run(
        &self,
        tools: &Tools,
        compiler: Compiler,
        (case, checked): (&Case, &CheckedRun),
        level: Level,
    ) -> Answer<Option<Run>> {
        let Some(mut built) = optional(self.marked(tools, compiler, case, level))? else {
            return Ok(None);
        };
        // This spares a second run.
        if checked.run.findings.iter().any(|finding| finding.kind == Kind::UnderAligned) {
            let placed = shared_memory::as_placed(tools, compiler, &self.build, (case, &built))?;
            built = placed.unwrap_or(built);
        }
        let budget = checked.run.steps.saturating_mul(100) + 100_000;
        let run = self.run_as_placed(tools, compiler, (case, &built), in_one_schedule(budget))?;
        let is_finished = matches!(run.outcome, Outcome::Finished { .. });
        let is_astray = run.findings.iter().any(|found| HIDDEN_FAULTS.contains(&found.kind));
        Ok((is_finished || is_astray).then_some(run))
    }

    fn marked(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        level: Level,
    ) -> Answer<Built> {
        let unit = Unit {
            text: instrument::marked(case, level),
            ..case.unit(self.build.arch, self.build.all_flags(case))
        };
        self.build.compile_unit(tools, compiler, case, unit)
    }

    /// Puts the builds that `run_instrumented` most often needs in the cache.
    pub fn prefetch_instrumented(&self, tools: &Tools, compiler: Compiler, case: &Case) {
        let marked = || {
            if instrument::has_device_code(case.cpp()) {
                drop(self.marked(tools, compiler, case, Level::Complete));
            }
        };
        drop(rayon::join(|| self.build.compile(tools, compiler, case), marked));
    }

    pub fn waives(&self, finding: &Finding) -> bool {
        self.waivers.iter().any(|waiver| waiver.covers(finding))
    }

    /// Undefined behaviour that a run goes on after, and that working code has. The gravest first.
    pub fn lesser_findings(&self, checked: &CheckedRun) -> Vec<Finding> {
        let is_one = |finding: &&Finding| {
            (!finding.kind.is_fatal() || checked.is_harmless_here(finding)) && !self.waives(finding)
        };
        let mut lesser: Vec<_> = checked.run.findings.iter().filter(is_one).cloned().collect();
        lesser
            .sort_by_key(|finding| (!finding.kind.is_fatal(), finding.kind != Kind::UnfencedRead));
        lesser
    }

    /// The findings that make the source itself the guilty party.
    pub fn faults<'a>(&self, checked: &'a CheckedRun) -> Vec<&'a Finding> {
        let is_fatal = |finding: &&Finding| finding.kind.is_fatal() && !self.waives(finding);
        checked.run.findings.iter().filter(is_fatal).collect()
    }

    /// Goes on only if the run finished with no fault of the source's own.
    pub fn require_valid(&self, checked: &CheckedRun) -> Answer {
        let faults = self.faults(checked);
        if !faults.iter().all(|fault| checked.is_harmless_here(fault)) {
            let reach = match (checked.run.went_wild, checked.has_stopped) {
                (true, _) => Reach::Wild,
                (_, true) => Reach::Stopped,
                _ => Reach::Finished,
            };
            return Err(NotShown::SourceFault(SourceFault::checked(
                faults.into_iter().cloned().collect(),
                reach,
            )));
        }
        if let Some(steps) = checked.run.extent.needs {
            return cannot_tell(Obstacle::TooLong(steps));
        }
        let why = match &checked.run.outcome {
            Outcome::Finished { .. } => return Ok(()),
            Outcome::Trapped(_, why) => format!(
                "the unoptimised build faults, so there is no right answer to compare with: {why}"
            ),
            Outcome::Endless => format!(
                "the unoptimised build has not ended after {} instructions in the interpreter. If it does end, \
                 make the launch smaller or use a GPU",
                checked.run.steps
            ),
            Outcome::Refused(why) if checked.built.ptx.is_incomplete() => {
                format!("the kernel uses {why}")
            }
            Outcome::Refused(why) => {
                format!("the interpreter cannot run this: {why}. It needs a GPU (--run-on gpu)")
            }
        };
        unfit(why)
    }
}

impl CheckedRun {
    fn take_in(&mut self, case: &Case, marked: Run) {
        let (has_stopped, known) =
            (!matches!(marked.outcome, Outcome::Finished { .. }), self.run.findings.clone());
        for finding in &marked.findings {
            if finding.kind == Kind::IndeterminateValue {
                // The marks look at every operand, so the program need not.
                self.doubts.add(SourceDoubt::Finding(finding.kind), finding.sites.clone());
            } else if is_news(finding, &known, &marked.findings) {
                self.doubts.add(SourceDoubt::Finding(finding.kind), finding.sites.clone());
                self.run.findings.push(finding.clone());
                self.has_stopped |= has_stopped;
            }
        }
        let is_broken = |promise: &Promise| {
            self.run.findings.iter().any(|finding| promise.is_broken_in(finding))
        };
        self.broken = instrument::promises(case.cpp()).into_iter().filter(is_broken).collect();
    }

    /// An access that is wider than its variable's declaration allows, where the variable happens to
    /// lie well. It is a fault, but must not hide another that makes the builds differ.
    pub fn is_harmless_here(&self, finding: &Finding) -> bool {
        finding.kind == Kind::Misaligned && !self.has_stopped
    }

    /// The interpreter gave up, which says nothing against the source.
    pub fn is_beyond_the_interpreter(&self) -> bool {
        matches!(self.run.outcome, Outcome::Refused(_) | Outcome::Endless)
    }

    /// Whether another build of the same case stops at a misaligned access.
    pub fn is_misaligned_in(&self, tools: &Tools, case: &Case, built: &Built) -> Answer<bool> {
        let findings = checked_run(tools, case, built, in_one_schedule(self.budget()))?.findings;
        Ok(findings.iter().any(|finding| finding.kind == Kind::Misaligned))
    }

    /// Whether the result changes once shared variables are aligned no better than they are declared.
    pub fn depends_on_shared_addresses(
        &self,
        tools: &Tools,
        case: &Case,
        reference: &Reference,
    ) -> Answer<bool> {
        let Some(reference) = reference.in_the_interpreter(self) else { return Ok(false) };
        let settings =
            Settings { budget: self.budget(), shifts_shared: true, ..Settings::default() };
        let shifted = tools.interpret(&self.built.ptx, &self.built.plan, &settings)?.outcome;
        Ok(reference.difference(&case.setup, &shifted).is_some())
    }

    /// The right answer, from a run that is valid. With `spans_machines` it is to be held against
    /// results from another, whose tensor cores and filters may round otherwise.
    pub fn reference(
        &self,
        tools: &Tools,
        case: &Case,
        tolerance: Tolerance,
        spans_machines: bool,
    ) -> Answer<Reference> {
        let settings =
            Settings { budget: self.budget(), is_relocated: true, ..Settings::default() };
        let displaced = tools.interpret(&self.built.ptx, &self.built.plan, &settings)?.outcome;
        let (
            Outcome::Finished { buffers, printed },
            Outcome::Finished { buffers: other, printed: text },
        ) = (&self.run.outcome, &displaced)
        else {
            return unfit(
                "whether the unoptimised build ends depends on where its objects lie, or on the clock, \
                 so there is no right answer to compare with. Look for an address that is used as a number",
            );
        };
        let result = (buffers.clone(), printed.clone());
        let mut others = self.run.rescheduled.results.clone();
        if spans_machines {
            others.extend(self.built.coarsely_rounded(tools, self.budget())?);
        }
        Ok(Reference::new(&case.setup, result, &others, tolerance)
            .without_accidents(other, text)
            .without(padding::of_buffers(&self.built.ptx, &self.built.plan)))
    }

    /// What a smaller case may spend before it counts as endless.
    pub fn budget(&self) -> u64 {
        // Rounded, so that runs of the same code share a cache entry.
        (self.run.steps.saturating_mul(4) + 100_000).next_power_of_two()
    }
}

/// Whether a finding of a marked run adds to those `known` without it, and to the others `beside` it.
fn is_news(finding: &Finding, known: &[Finding], beside: &[Finding]) -> bool {
    let has = |list: &[Finding], kind| list.iter().any(|it| it.kind == kind);
    let has_here = |list: &[Finding], kind| {
        let is_here = |it: &Finding| it.sites.first() == finding.sites.first();
        list.iter().any(|it| it.kind == kind && is_here(it))
    };
    match finding.kind {
        Kind::Uninitialised => !has(known, Kind::Uninitialised),
        // A cast says no more than an access through it, and a step no more than one that strays.
        Kind::UnderAligned => {
            !has(known, Kind::UnderAligned)
                && !has(known, Kind::Misaligned)
                && !has(beside, Kind::Misaligned)
        }
        Kind::PointerOverflow if has_here(beside, Kind::OutOfBounds) => false,
        kind => {
            let is_same = |it: &Finding| {
                (it.kind, &it.sites, it.promise) == (kind, &finding.sites, finding.promise)
            };
            let is_theirs = kind == Kind::SignedOverflow
                || kind.breaks_restrict()
                || HIDDEN_FAULTS.contains(&kind)
                || FOUND_ONLY_BY_INSTRUMENTATION.contains(&kind);
            is_theirs && !known.iter().any(is_same)
        }
    }
}

/// To the interpreter, such a member looks like padding. The types tell them apart.
fn unwritten_member(built: &Built, run: &Run) -> Option<Finding> {
    let sites = run.unspecified.get(&UnspecifiedBehaviour::UnwrittenBytes)?.clone();
    let Outcome::Finished { buffers, .. } = &run.outcome else { return None };
    let (buffer, byte, name) = padding::unwritten_member(&built.ptx, &built.plan, buffers)?;
    let member = name.map_or("a member".into(), |name| format!("the member `{name}`"));
    let buffer = &built.plan.buffers[buffer].name;
    let detail =
        format!("nothing wrote {member} of a struct that is copied to byte {byte} of `{buffer}`");
    Some(Finding { kind: Kind::UnwrittenMember, detail, sites, promise: None })
}

/// For a second build of a case, whose first has shown what the schedule decides.
fn in_one_schedule(budget: u64) -> Settings {
    Settings { budget, has_one_schedule: true, ..Settings::default() }
}

fn checked_run(tools: &Tools, case: &Case, built: &Built, settings: Settings) -> Answer<Run> {
    let user_files = case.source.files();
    let mut run = tools.interpret(
        &built.ptx,
        &built.plan,
        &Settings { checked: true, user_files: user_files.clone(), ..settings },
    )?;
    // nvcc puts its working folder before a name.
    for site in run.findings.iter_mut().flat_map(|finding| &mut finding.sites) {
        let ours = user_files
            .iter()
            .filter(|file| std::path::Path::new(&site.file).ends_with(file))
            .max_by_key(|file| file.len());
        ours.into_iter().for_each(|file| site.file.clone_from(file));
    }
    Ok(run)
}
