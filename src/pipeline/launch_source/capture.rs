//! The launches that `reduce capture` recorded, fitted to the source that the user gives.

use super::interface::{LaunchSource, Next, SourceSummary, StoredLaunch, Visitor};
use super::omission::{self, Omission, SkipReason};
use super::race::order_for;
use super::recording::{self, Claim, Replay};
use crate::emulator::interpreter::Settings;
use crate::findings::Kind;
use crate::judge::experiment::{Build, Built, Comparison, Difference, Reference};
use crate::launches::capture::manifest::{self, CapturedLaunch, CapturedOverlap, Ending, Manifest};
use crate::launches::capture::pool::Recording;
use crate::launches::describe::{self, Declarations};
use crate::pipeline::prepare::PreparedInput;
use crate::ptx::launch::{Buffer, Image, Outcome};
use crate::ptx::{Arch, Feature, Module, Ptx, Usage, names};
use crate::shrink::case::{Case, Setup, launch_file};
use crate::support::files;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, NotShown, Obstacle, fail, unusable};
use crate::toolchain::toolkit::Unit;
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// An allocation of this size or more may be a framework's memory pool.
const MIN_POOL_BYTES: usize = 1 << 20;
/// Pools are split into arrays by trial runs. A launch of more thread-instructions keeps them whole.
const MAX_STEPS_TO_SPLIT: u64 = 1 << 28;

pub struct Capture<'a> {
    prepared: PreparedInput<'a>,
    comparison: &'a Comparison,
    folder: PathBuf,
    /// The launches, in order.
    entries: Vec<CapturedLaunch>,
    overlaps: Vec<CapturedOverlap>,
    omissions: Vec<Omission>,
}

/// A captured launch, fitted to the source.
struct FittedLaunch<'a> {
    capture: &'a Capture<'a>,
    entry: &'a CapturedLaunch,
    /// The variant of the source that defines the kernel.
    variant: &'a Case,
    setup: Setup,
    /// The recorded contents of each of the setup's buffers after the launch.
    results: Option<Vec<Image>>,
}

impl<'a> Capture<'a> {
    /// `path` is a capture's folder, or one of its launch files. `None` for any other file.
    pub fn open(
        path: &Path,
        prepared: PreparedInput<'a>,
        comparison: &'a Comparison,
    ) -> Result<Option<Self>> {
        let source = &prepared.input.file;
        let folder = manifest::folder_of(path);
        if !path.is_dir() && !Manifest::is_in(&folder) {
            return Ok(None);
        }
        let manifest = Manifest::read(&folder)?;
        let mut omissions = omission::of_a_capture(&manifest);
        let Manifest { launches: mut entries, overlaps, .. } = manifest;
        let is_the_source = |entry: &CapturedLaunch| {
            let saved = entry.source.iter().chain(&entry.ptx);
            saved
                .flat_map(|saved| folder.join(saved).canonicalize())
                .any(|it| source.canonicalize().is_ok_and(|own| own == it))
        };
        if !path.is_dir() {
            omissions.clear();
            entries.retain(|entry| path.ends_with(&entry.launch_file));
        } else if entries.iter().any(is_the_source) {
            // Two of NVRTC's programs can give their kernels one name.
            entries.retain(is_the_source);
        }
        Ok((path.is_dir() || !entries.is_empty()).then_some(Self {
            prepared,
            comparison,
            folder,
            entries,
            overlaps,
            omissions,
        }))
    }

    fn fit<'b>(
        &'b self,
        entry: &'b CapturedLaunch,
    ) -> Answer<Result<FittedLaunch<'b>, SkipReason>> {
        let (PreparedInput { tools, variants, .. }, comparison) = (self.prepared, self.comparison);
        let mut setup = launch_file::read(&files::inside(&self.folder, &entry.launch_file)?)?;
        // Format 1 of launch files has no such field, so the manifest holds it.
        setup.launches[0].grouping.is_cooperative |= entry.is_cooperative;
        let Some((variant, ptx)) =
            variant_with_kernel(tools, &comparison.validator.build, variants, &setup)?
        else {
            return Ok(Err(SkipReason::NotDefinedIn(variants[0].name.clone())));
        };
        let module = Module::parse(&ptx.text);
        let (usage, kernel) = (Usage::of(&module), &ptx.symbols[0]);
        if usage.features(kernel).contains(&Feature::Textures) && !setup.has_textures() {
            return Ok(Err(SkipReason::TexturesNotRecorded));
        }
        let variables: HashMap<_, _> =
            usage.variables().map(|(symbol, _)| (names::readable(symbol), symbol)).collect();
        let plan_of = |mut setup: Setup| {
            setup
                .buffers
                .retain(|name, buffer| !buffer.is_variable || variables.contains_key(name));
            let own = setup.buffers.iter().filter(|(_, buffer)| buffer.is_variable);
            let own = own.map(|(name, _)| variables[name].to_owned());
            let kernels = setup.launches.iter().map(|_| kernel.clone());
            let mut named = ptx.clone();
            named.symbols = kernels.chain(own).collect();
            setup.plan(&named).with_context(|| {
                format!("launch {} does not fit this source and its flags", entry.number)
            })
        };
        let plan = plan_of(setup)?;
        let results = match &entry.ending {
            Ending::Results(file) => {
                let after =
                    plan_of(launch_file::read(&files::inside(&self.folder, file)?)?)?.buffers;
                let is_same =
                    after.iter().map(|b| &b.name).eq(plan.buffers.iter().map(|b| &b.name));
                if !is_same {
                    fail!("{file} and {} have different buffers", entry.launch_file);
                }
                Some(after.into_iter().map(|buffer| buffer.image).collect())
            }
            Ending::Failure(_) => None,
        };

        // A table of function pointers keeps its initialiser, since the addresses differ in every build.
        let used = usage.used_by(kernel);
        let is_data = |symbol: &str| used.contains(symbol) && !usage.holds_function_address(symbol);
        let recording =
            Recording { plan, results }.keeping(|b| b.symbol.as_deref().is_some_and(is_data));
        // A card reads all that a texture describes, so its texels cannot be cut short.
        let has_textures = usage.features(kernel).contains(&Feature::Textures);
        let is_pool = |buffer: &Buffer| {
            let is_large = buffer.image.bytes.len() >= MIN_POOL_BYTES;
            buffer.symbol.is_none()
                && !has_textures
                && (is_large || entry.cut.contains(&buffer.name))
        };
        let settings = Settings { budget: MAX_STEPS_TO_SPLIT, ..Settings::default() };
        let recording = recording.divided(is_pool, |plan| {
            Ok(match tools.interpret(&ptx, plan, &settings)?.outcome {
                Outcome::Finished { buffers, .. } => Some(buffers),
                _ => None,
            })
        })?;

        let declarations = Declarations::of(&module, &usage);
        let (_, names) = describe::setup_and_names(&recording.plan, &declarations)?;
        let recording = recording.keeping_only(|index| names[index].is_some());
        let setup = describe::setup(&recording.plan, &declarations)?;
        Ok(Ok(FittedLaunch { capture: self, entry, variant, setup, results: recording.results }))
    }

    /// Both launches as one setup, in which they may overlap. `None` unless the source has both kernels.
    fn fit_pair(&self, entries: [&CapturedLaunch; 2], is_dependent: bool) -> Answer<Option<Setup>> {
        let PreparedInput { tools, variants, .. } = self.prepared;
        let mut launches = Vec::new();
        for entry in entries {
            launches.extend(
                launch_file::read(&files::inside(&self.folder, &entry.launch_file)?)?.launches,
            );
        }
        let kernels = Setup { launches, ..Setup::default() };
        let Some((_, ptx)) =
            variant_with_kernel(tools, &self.comparison.validator.build, variants, &kernels)?
        else {
            return Ok(None);
        };
        let module = Module::parse(&ptx.text);
        let usage = Usage::of(&module);
        let read = |at: usize| {
            anyhow::Ok(entries[at].read(&self.folder)?.for_build(&ptx.symbols[at], &usage))
        };
        let (first, later) = (read(0)?, read(1)?);
        let used = first.whole();
        let plan = first.followed_by(later, order_for(is_dependent), &used);
        Ok(Some(describe::setup(&plan, &Declarations::of(&module, &usage))?))
    }
}

impl LaunchSource for Capture<'_> {
    fn for_each_launch(&self, visitor: &dyn Visitor) -> Answer<SourceSummary> {
        let (mut omissions, mut visited, mut next) = (self.omissions.clone(), 0, Next::Continue);
        let options = &self.prepared.input.options;
        if let Some(left_out) = self.entries.iter().find(|entry| !options.selects(&entry.kernel)) {
            omissions.push(Omission::NotMatched(left_out.kernel.clone()));
        }
        for entry in self.entries.iter().filter(|entry| options.selects(&entry.kernel)) {
            phase(format!("fitting launch {} to the source", entry.number));
            match self.fit(entry)? {
                Ok(launch) => {
                    visited += 1;
                    let (prepared, setup) = (self.prepared, &launch.setup);
                    next = visitor.stored(StoredLaunch {
                        prepared,
                        setup,
                        recording: Some(&launch),
                    })?;
                    if next != Next::Continue {
                        break;
                    }
                }
                Err(reason) => {
                    omissions.push(Omission::Skipped { kernel: entry.kernel.clone(), reason })
                }
            }
        }
        for overlap in &self.overlaps {
            let entry = |number| {
                self.entries.iter().find(|it| it.number == number && options.selects(&it.kernel))
            };
            let ([Some(first), Some(later)], Next::Continue) = (overlap.launches.map(entry), next)
            else {
                continue;
            };
            if !overlap.between.is_empty() {
                omissions.push(Omission::UncheckedOverlap);
            } else if let Some(setup) = &self.fit_pair([first, later], overlap.is_dependent)? {
                let pair = &Pair([first, later]);
                next = visitor.stored(StoredLaunch {
                    prepared: self.prepared,
                    setup,
                    recording: Some(pair),
                })?;
            }
        }
        let summary =
            SourceSummary { launches: Some(visited), rejected_calls: Vec::new(), omissions };
        if visited == 0 {
            let (folder, why) = (self.folder.display(), summary.omissions_text());
            fail!("no launch in {folder} can be replayed from this source.{why}");
        }
        Ok(summary)
    }
}

/// Two captured launches that may overlap. Each has been visited alone.
struct Pair<'a>([&'a CapturedLaunch; 2]);

impl recording::Recording for Pair<'_> {
    fn title(&self) -> String {
        let [first, later] = self.0;
        format!(
            "launch {} of the application, of {}, with launch {}",
            later.number, later.kernel, first.number
        )
    }

    fn confirm(&self, claim: Claim) -> Answer {
        let is_between_them = |kind| matches!(kind, Kind::StreamRace | Kind::UnawaitedLaunch);
        match claim {
            Claim::Hazard(kind) if is_between_them(kind) => Ok(()),
            Claim::SourceFault(fault)
                if fault.findings().iter().any(|it| is_between_them(it.kind)) =>
            {
                Ok(())
            }
            // What ran between them, or in the rest of a pool, is missing.
            _ => unusable(format!("{}, cannot be replayed as a pair", self.title())),
        }
    }
}

impl recording::Recording for FittedLaunch<'_> {
    fn title(&self) -> String {
        format!("launch {} of the application, of {}", self.entry.number, self.entry.kernel)
    }

    fn confirm(&self, claim: Claim) -> Answer {
        let Claim::SourceFault(fault) = claim else { return Ok(()) };
        let CapturedLaunch { number, kernel, cut, ending, .. } = self.entry;
        if !cut.is_empty() && fault.findings().iter().any(|it| it.kind == Kind::OutOfBounds) {
            fail!(
                "launch {number}, of {kernel}, goes outside the recorded memory, which is only \
                 a part of a large allocation. Capture again with a larger --reach"
            )
        }
        if let (Some(finding), Ending::Results(_)) = (fault.unmapped_access(), ending) {
            fail!(
                "launch {number}, of {kernel}, ended well on the card, but its replay accesses invalid memory ({finding}). \
                 It may use what a recording cannot hold: memory from a kernel's `malloc`, a pointer that \
                 lies outside its allocation, or a stored function's address. Write a launch file (reduce init)"
            )
        }
        Ok(())
    }

    fn replay(&self) -> Answer<Option<Replay>> {
        Ok(Some(match self.mismatch()? {
            Some(note) => Replay::Differs(note),
            None => Replay::Matches(format!(
                "its replay matches the recording from the {}",
                self.entry.card
            )),
        }))
    }
}

/// The first variant of the source that has the kernel, and its unoptimised PTX.
fn variant_with_kernel<'a>(
    tools: &Tools,
    build: &Build,
    variants: &'a [Case],
    setup: &Setup,
) -> Answer<Option<(&'a Case, Ptx)>> {
    let mut failure = None;
    for variant in variants {
        let kernel_only = Setup { launches: setup.launches.clone(), ..Setup::default() };
        let unit = Case { setup: kernel_only, ..variant.clone() }
            .unit(build.arch, build.all_flags(variant));
        // Asking the compiler for a kernel costs a build, so ask only if its name is in this source.
        let name = names::readable(&setup.launches[0].kernel);
        let stem = name.split('<').next().and_then(|it| it.rsplit("::").next()).unwrap_or_default();
        let may_be_here = !names::is_unnameable(&name)
            && variant.as_cpp().is_some_and(|source| {
                source.tokens.iter().any(|it| it.text == stem || it.text == "##")
            });
        let bare = Unit { symbols: Vec::new(), ..unit.clone() };
        let alone = Case { shares_its_build: false, ..variant.clone() };
        let built =
            match variant.language.build(tools, (&build.toolkit, Compiler::Nvcc), &alone, &bare)? {
                Ok(_) if may_be_here => tools.compile_shared(&build.toolkit, &unit)?,
                bare => bare.and_then(|ptx| ptx.with_symbols(&unit.symbols)),
            };
        if let Ok(ptx) = built {
            return Ok(Some((variant, ptx)));
        }
        match build.compile(tools, Compiler::Nvcc, variant) {
            Ok(_) => return Ok(None),
            Err(error) => failure = Some(error),
        }
    }
    failure.map_or(Ok(None), Err)
}

impl FittedLaunch<'_> {
    /// How a build like the application's differs from the recording, and what that may mean.
    fn mismatch(&self) -> Answer<Option<String>> {
        let Self { capture, entry, variant, .. } = *self;
        let (tools, comparison) = (capture.prepared.tools, capture.comparison);
        let CapturedLaunch { number, card, .. } = entry;
        let mut build = Build { strict_floats: false, ..comparison.bad.clone() };
        if build.arch.number != entry.architecture {
            build.arch = Arch::plain(entry.architecture);
        }
        let case = Case { setup: self.setup.clone(), shares_its_build: true, ..variant.clone() };
        let built = build.compile(tools, Compiler::Nvcc, &case);
        let budget = comparison.first_budget();
        let run = |built: Built| {
            Ok((build.run(tools, &built, budget)?, built.coarsely_rounded(tools, budget)?))
        };
        let (outcome, coarse) = match built.and_then(run) {
            Err(NotShown::CannotTell(error)) if !matches!(error, Obstacle::Machine(_)) => {
                return Ok(Some(format!(
                    "launch {number} cannot be checked against its recording: {error}"
                )));
            }
            other => other?,
        };
        let difference = match (&self.results, &entry.ending, &outcome) {
            (Some(results), ..) => {
                let recorded = (results.clone(), String::new());
                let reference =
                    Reference::new(&self.setup, recorded, coarse.as_slice(), comparison.tolerance);
                // What kernels print is not recorded.
                let difference = reference.difference(&self.setup, &outcome);
                difference
                    .filter(|d| !matches!(d, Difference::Printed { .. }))
                    .map(|d| d.to_string())
            }
            (_, Ending::Failure(how), Outcome::Finished { .. }) => {
                Some(format!("it ends well, but there {how}"))
            }
            _ => None,
        };
        let Some(difference) = difference else { return Ok(None) };
        let mut text = format!(
            "the replay of launch {number} ({}) does not match the recording from the {card}: {difference}. \
             The source, flags or toolkit may not be the application's, or the result may depend on timing",
            build.describe()
        );
        if !build.executor.is_native(build.arch) {
            let oracle = format!("bad-on-sm{}", entry.architecture);
            text += &format!(
                ". If not, it is a fault of the back end: reduce it on such a card, with --oracle {oracle}"
            );
        }
        Ok(Some(text))
    }
}
