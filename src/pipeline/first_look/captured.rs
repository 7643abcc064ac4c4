//! Replays what `reduce capture` recorded, to find the first launch that goes wrong.

use super::launch::{FirstLook, Origin};
use crate::emulator::interpreter::Settings;
use crate::findings::Kind;
use crate::judge::experiment::{Build, Built, Comparison, Difference, Reference};
use crate::judge::oracle::Started;
use crate::launches::capture::manifest::{self, Ending, Entry, Manifest};
use crate::launches::capture::pool::Recording;
use crate::launches::record::describe::{self, Declarations};
use crate::ptx::launch::{Buffer, Image, Outcome};
use crate::ptx::{Arch, Feature, Module, Ptx, Usage, names};
use crate::shrink::case::{Case, Setup, launch_file};
use crate::support::files;
use crate::toolchain::answer::{Absence, Answer, NotShown, Obstacle, fail};
use crate::toolchain::toolkit::Unit;
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// An allocation of this size or more may be a pool.
const SMALLEST_POOL: usize = 1 << 20;
/// Thread-instructions. A longer launch keeps its pools whole.
const DIVISION_BUDGET: u64 = 1 << 28;

/// Captured launches, in order.
pub struct Captured {
    folder: PathBuf,
    entries: Vec<Entry>,
    /// What the capture could not record.
    omissions: Vec<String>,
    /// One of the kernels that were launched, and that the user chose not to record.
    unrecorded: Option<String>,
}

/// A captured launch, fitted to the source.
struct Replay {
    setup: Setup,
    /// One for each of the setup's buffers.
    results: Option<Vec<Image>>,
}

/// Why a launch is not one to replay from this source.
#[derive(PartialEq, Eq, Hash)]
enum Misfit {
    /// The name of the source.
    NotDefinedIn(String),
    Textures,
}

impl std::fmt::Display for Misfit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotDefinedIn(source) => write!(f, "{source} does not define it"),
            Self::Textures => f.write_str(
                "its textures were not recorded, as those in a struct or in memory are not",
            ),
        }
    }
}

/// For each reason, the kernels that it keeps from being replayed.
#[derive(Default)]
struct PassedOver<'a>(IndexMap<Misfit, IndexSet<&'a str>>);

impl PassedOver<'_> {
    /// An application has dozens of kernels from other sources, with names that fill a screen.
    fn notes(&self) -> impl Iterator<Item = String> {
        const MOST_NAMED: usize = 3;
        self.0.iter().flat_map(|(why, kernels)| {
            let named = kernels.iter().take(MOST_NAMED);
            let more = (kernels.len() > MOST_NAMED)
                .then(|| format!("the same goes for {} more", kernels.len() - MOST_NAMED));
            named.map(move |kernel| format!("{kernel} is passed over: {why}")).chain(more)
        })
    }
}

impl Captured {
    /// `path` is a capture's folder, or one of its launch files. `None` for any other file.
    pub fn at(path: &Path, source: &Path) -> Result<Option<Self>> {
        let folder = manifest::folder_of(path);
        if !path.is_dir() && !folder.join(manifest::NAME).is_file() {
            return Ok(None);
        }
        let Manifest { launches: mut entries, kernels, omissions, .. } = Manifest::read(&folder)?;
        let mut omissions = Vec::from_iter(omissions.into_keys());
        let is_unrecorded = |name: &String| entries.iter().all(|it| it.kernel != *name);
        let unrecorded = kernels.into_keys().find(is_unrecorded).filter(|_| path.is_dir());
        let is_the_source = |entry: &Entry| {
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
            folder,
            entries,
            omissions,
            unrecorded,
        }))
    }

    pub fn first_wrong_launch(&self, look: &FirstLook, comparison: &Comparison) -> Answer<Started> {
        let FirstLook { tools, forms, .. } = *look;
        let (mut why_not, mut checked) = (None::<Absence>, 0);
        let (mut mismatches, mut passed_over) = (Vec::new(), PassedOver::default());
        let lacks = self.omissions.iter().map(|what| format!("the capture lacks {what}"));
        let unrecorded = self
            .unrecorded
            .iter()
            .map(|name| format!("the capture leaves out kernels, such as `{name}`"));
        if let Some(surveying) = look.surveying {
            let mut survey = surveying.survey.borrow_mut();
            survey.gaps.extend(lacks.clone());
            survey.notes.extend(unrecorded.clone());
        }
        for entry in &self.entries {
            let Entry { number, kernel, .. } = entry;
            crate::support::progress::phase(format!("fitting launch {number} to the source"));
            let (form, replay) = match self.fit(tools, comparison, forms, entry)? {
                Ok(fitted) => fitted,
                Err(why) => {
                    if let Some(surveying) = look.surveying {
                        let (mut survey, note) = (
                            surveying.survey.borrow_mut(),
                            format!("{kernel} is passed over: {why}"),
                        );
                        match why {
                            Misfit::NotDefinedIn(_) => survey.note(note),
                            Misfit::Textures => survey.gaps.push(note),
                        }
                    }
                    passed_over.0.entry(why).or_default().insert(kernel);
                    continue;
                }
            };
            let started = look.at(&replay.setup, Origin::Recording);
            match &started {
                Ok(_) | Err(NotShown::Absent(_)) => {}
                Err(NotShown::SourceFault(fault))
                    if !entry.cut.is_empty()
                        && fault.findings().iter().any(|f| f.kind == Kind::OutOfBounds) =>
                {
                    fail!(
                        "launch {number}, of {kernel}, goes outside the recorded memory, which is only \
                         a part of a large allocation. Capture again with a larger --reach"
                    )
                }
                Err(NotShown::CannotTell(_) | NotShown::Error(_)) => return started,
                Err(NotShown::SourceFault(fault)) => match (fault.wild_finding(), &entry.ending) {
                    (Some(finding), Ending::Results(_)) => fail!(
                        "launch {number}, of {kernel}, ended well on the card, but its replay goes astray ({finding}). \
                         It may use what a recording cannot hold: memory from a kernel's `malloc`, a pointer that \
                         lies outside its allocation, or a stored function's address. Write a launch file (reduce init)"
                    ),
                    _ => return started,
                },
            }
            let mismatch = match look.surveying {
                Some(_) => None,
                None => replay.mismatch(tools, comparison, form, entry)?,
            };
            checked += 1;
            match started {
                Ok(mut started) => {
                    let found = format!(
                        "launch {number} of the application, of {kernel}, is the first to go wrong"
                    );
                    let matched =
                        format!("its replay matches the recording from the {}", entry.card);
                    let notes =
                        [found, mismatch.unwrap_or(matched)].into_iter().chain(passed_over.notes());
                    started.notes.splice(0..0, notes);
                    return Ok(started);
                }
                Err(NotShown::Absent(here)) => why_not.get_or_insert_default().add(here),
                other => return other,
            }
            mismatches.extend(mismatch);
        }
        // Later mismatches mostly repeat the first.
        let notes = mismatches
            .into_iter()
            .take(1)
            .chain(passed_over.notes())
            .chain(lacks)
            .chain(unrecorded);
        let notes: String = notes.map(|note| format!("\n{note}")).collect();
        match why_not {
            Some(mut absence) => {
                absence.why += &format!(" Launches checked: {checked}.{notes}");
                Err(NotShown::Absent(absence))
            }
            None => fail!(
                "no launch in {} can be replayed from this source.{notes}",
                self.folder.display()
            ),
        }
    }

    fn fit<'a>(
        &self,
        tools: &Tools,
        comparison: &Comparison,
        forms: &'a [Case],
        entry: &Entry,
    ) -> Answer<Result<(&'a Case, Replay), Misfit>> {
        let mut setup = launch_file::read(&files::inside(&self.folder, &entry.launch_file)?)?;
        // A launch file of format 1 could not say so.
        setup.launches[0].grouping.is_cooperative |= entry.is_cooperative;
        let Some((form, ptx)) = unoptimised(tools, &comparison.validator.build, forms, &setup)?
        else {
            return Ok(Err(Misfit::NotDefinedIn(forms[0].name.clone())));
        };
        let module = Module::parse(&ptx.text);
        let (usage, kernel) = (Usage::of(&module), &ptx.symbols[0]);
        if usage.features(kernel).contains(&Feature::Textures) && !setup.has_textures() {
            return Ok(Err(Misfit::Textures));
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

        // A table of functions is the source's to fill: the addresses differ in every build.
        let used = usage.used_by(kernel);
        let is_data = |symbol: &str| used.contains(symbol) && !usage.holds_function_address(symbol);
        let recording =
            Recording { plan, results }.keeping(|b| b.symbol.as_deref().is_some_and(is_data));
        // A card reads all that a texture describes, so its texels cannot be cut short.
        let is_described = usage.features(kernel).contains(&Feature::Textures);
        let is_pool = |buffer: &Buffer| {
            let is_large = buffer.image.bytes.len() >= SMALLEST_POOL;
            buffer.symbol.is_none()
                && !is_described
                && (is_large || entry.cut.contains(&buffer.name))
        };
        let settings = Settings { budget: DIVISION_BUDGET, ..Settings::default() };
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
        Ok(Ok((form, Replay { setup, results: recording.results })))
    }
}

/// The first form of the source that has the kernel, and its PTX.
fn unoptimised<'a>(
    tools: &Tools,
    build: &Build,
    forms: &'a [Case],
    setup: &Setup,
) -> Answer<Option<(&'a Case, Ptx)>> {
    let mut failure = None;
    for form in forms {
        let kernel_only = Setup { launches: setup.launches.clone(), ..Setup::default() };
        let unit =
            Case { setup: kernel_only, ..form.clone() }.unit(build.arch, build.all_flags(form));
        // An application launches kernels of many sources, and a probe for each would cost a build.
        let name = names::readable(&setup.launches[0].kernel);
        let stem = name.split('<').next().and_then(|it| it.rsplit("::").next()).unwrap_or_default();
        let may_be_here = !names::is_nameless(&name)
            && form.cpp().tokens.iter().any(|token| token.text == stem || token.text == "##");
        let bare = Unit { symbols: Vec::new(), ..unit.clone() };
        let alone = Case { shares_its_build: false, ..form.clone() };
        let built =
            match form.language.build(tools, (&build.toolkit, Compiler::Nvcc), &alone, &bare)? {
                Ok(_) if may_be_here => tools.compile_shared(&build.toolkit, &unit)?,
                bare => bare.and_then(|ptx| ptx.with_symbols(&unit.symbols)),
            };
        if let Ok(ptx) = built {
            return Ok(Some((form, ptx)));
        }
        match build.compile(tools, Compiler::Nvcc, form) {
            Ok(_) => return Ok(None),
            Err(error) => failure = Some(error),
        }
    }
    failure.map_or(Ok(None), Err)
}

impl Replay {
    /// How a build like the application's differs from the recording, and what that may mean.
    fn mismatch(
        &self,
        tools: &Tools,
        comparison: &Comparison,
        form: &Case,
        entry: &Entry,
    ) -> Answer<Option<String>> {
        let Entry { number, card, .. } = entry;
        let mut build = Build { strict_floats: false, ..comparison.bad.clone() };
        if build.arch.number != entry.architecture {
            build.arch = Arch::plain(entry.architecture);
        }
        let case = Case { setup: self.setup.clone(), shares_its_build: true, ..form.clone() };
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
