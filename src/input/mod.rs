//! From what the user typed to a case that shows the fault.

mod amalgam;
mod captured;
mod compile_commands;
mod draft;
mod first_look;
mod joined;
mod origins;
mod ownership;
mod preprocess;

pub use draft::draft_launch_file;
pub use origins::Origins;

use crate::case::{Case, Setup, launch_file};
use crate::execution::Finding;
use crate::exit::Stop;
use crate::files;
use crate::lab::Lab;
use crate::oracle::{self, Plan, Spec, Started, sides::Sides};
use crate::progress::phase;
use crate::record::{self, Next, NotCovered};
use crate::source::{self, Source};
use crate::toolkit::{self, Arch, flags};
use anyhow::{Result, bail, ensure};
use captured::Captured;
use first_look::{FirstLook, Origin};
use std::path::{Path, PathBuf};

const MOST_TO_HOLD_TWICE: usize = 200_000;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Input")]
pub struct Options {
    /// The CUDA source: kernels with a launch file, or a program with main. It is never changed
    pub file: PathBuf,
    /// How the kernels are launched: a launch file, or a folder from `reduce capture` [default:
    /// NAME.launch.toml beside the source]
    #[arg(long, value_name = "FILE|DIR")]
    pub launch: Option<PathBuf>,
    /// Take the source's flags from a compile_commands.json, or from the folder that holds one
    #[arg(long, value_name = "FILE")]
    pub compile_commands: Option<PathBuf>,
    /// Reduce into the toolkit's own headers too, such as CUB's. This is slow
    #[arg(long)]
    pub inline_toolkit_headers: bool,
    /// An argument for the program's main
    #[arg(long = "arg", value_name = "ARG", allow_hyphen_values = true)]
    pub arguments: Vec<String>,
    /// Flags for nvcc
    #[arg(last = true, value_name = "NVCC_FLAGS")]
    pub flags: Vec<String>,
}

#[derive(Clone)]
pub struct Input {
    pub options: Options,
    pub name: String,
    /// The file's, and that of the further sources that are joined to it.
    text: String,
    /// Only an answer is wanted, and no reproducer.
    pub is_only_asking: bool,
    /// One word each, with no architecture among them.
    pub flags: Vec<String>,
    /// Other sources, objects and archives that a program is linked with.
    companions: Vec<String>,
    pub target: Option<Arch>,
    pub origins: Origins,
}

impl Input {
    pub fn read(options: &Options) -> Result<Self> {
        let file = &options.file;
        ensure!(
            !file.is_dir(),
            "{} is a folder; for many cases use `reduce batch`",
            file.display()
        );
        let text = read_source(file)?;
        let mut all = match (&options.compile_commands, &options.launch) {
            (Some(database), _) => compile_commands::flags_of(database, file)?,
            (_, Some(launch)) => captured::saved_flags(launch, file)?,
            _ => Vec::new(),
        };
        all =
            flags::overridden(&all, &flags::normalised(&options.flags, &std::env::current_dir()?));
        let (companions, all): (Vec<_>, _) =
            all.into_iter().partition(|word| Path::new(word).is_file());
        let absolute = |word| Ok(std::path::absolute(word)?.to_string_lossy().into_owned());
        let companions = companions.into_iter().map(absolute).collect::<Result<_>>()?;
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut origins = Origins::default();
        origins.label(file, &name);
        Ok(Self {
            options: options.clone(),
            name,
            text,
            is_only_asking: false,
            flags: flags::without_target(&all),
            companions,
            target: flags::target(&all),
            origins,
        })
    }

    fn case(&self, source: Source, flags: Vec<String>) -> Case {
        Case { name: self.name.clone(), source, flags, ..Case::default() }
    }

    /// The same input, with the device code of its further CUDA sources as a part of it.
    fn joined(&self) -> Result<Option<Self>> {
        let (further, companions): (Vec<_>, _) =
            self.companions.iter().cloned().partition(|path| path.ends_with(".cu"));
        if further.is_empty() {
            return Ok(None);
        }
        let mut joined = Self { companions, ..self.clone() };
        let mut sources = vec![(source::label(&self.name), self.text.clone())];
        for path in further.iter().map(Path::new) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            sources.push((joined.origins.label(path, &name), read_source(path)?));
            joined.flags.push(format!("-I{}", path.with_file_name("").display()));
        }
        Ok(Some(Self { text: joined::join(&sources), ..joined }))
    }

    /// The source as it stands, for where preprocessing fails or hides the fault.
    fn unprocessed(&self) -> Result<Case> {
        let folder = std::path::absolute(&self.options.file)?.with_file_name("");
        let has_local_include = self.text.lines().any(|line| {
            line.trim_start().starts_with('#') && line.contains("include") && line.contains('"')
        });
        let beside = has_local_include.then(|| format!("-I{}", folder.display()));
        Ok(self.case(
            Source::new(&self.text, &source::label(&self.name)),
            beside.into_iter().chain(self.flags.clone()).collect(),
        ))
    }

    /// The forms in which the source may be reduced, best first.
    fn forms(&mut self, plan: &Plan) -> Result<Vec<Case>> {
        phase("reading the headers");
        let (toolkit, arch, more) = match plan.sides.as_ref().map(|sides| sides.bad.clone()) {
            Some(bad) => (Some(bad.toolkit), Some(bad.arch), bad.flags),
            None => (toolkit::find(plan.options.toolkit.as_deref()).ok(), self.target, Vec::new()),
        };
        // Macros that tell the two builds apart have to stay macros.
        let macros_agree = (plan.sides.as_ref()).is_none_or(|sides| {
            flags::macros(&sides.good.flags) == flags::macros(&sides.bad.flags)
        });
        let expands = macros_agree && (self.text.contains('#') || !self.flags.is_empty());
        let expanded = match toolkit.as_ref().filter(|_| expands) {
            Some(toolkit) => preprocess::run(self, toolkit, arch, &more)?,
            None => None,
        };
        let standalone = |input: &Self, text: String| {
            let source = Source::new(&text, &source::label(&input.name));
            input.case(source, flags::without_user_headers(&input.flags))
        };
        let mut forms = Vec::from_iter(expanded.map(|text| standalone(self, text)));
        // A large source is not held twice for the sake of a form that is seldom needed.
        if forms.first().is_none_or(|form| form.source.tokens.len() < MOST_TO_HOLD_TWICE) {
            forms.extend(amalgam::of(self, toolkit.as_ref()).map(|text| standalone(self, text)));
        }
        forms.push(self.unprocessed()?);
        if matches!(plan.options.spec, Spec::Script(_)) {
            forms.push(Case { is_verbatim: true, ..self.unprocessed()? });
            forms.iter_mut().for_each(|form| form.flags.clear());
        }
        Ok(forms)
    }

    /// The error says why the fault does not show.
    pub fn start(&mut self, lab: &Lab, plan: &Plan) -> Result<Started> {
        if let Some(mut joined) = self.joined()?.filter(|_| plan.sides.is_some()) {
            let started = joined.start_as_it_is(lab, plan);
            let is_unbuilt =
                |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Stop::Unbuilt(_)));
            // Sources that do not build as one can still be linked, if their device code stands alone.
            if flags::is_relocatable(&self.flags) || !started.as_ref().is_err_and(is_unbuilt) {
                *self = joined;
                return started;
            }
        }
        self.start_as_it_is(lab, plan)
    }

    fn start_as_it_is(&mut self, lab: &Lab, plan: &Plan) -> Result<Started> {
        let forms = self.forms(plan)?;
        let look = FirstLook { lab, plan, forms: &forms, is_only_asking: self.is_only_asking };
        let Some(sides) = &plan.sides else {
            return look.at(&Setup::default(), Origin::LaunchFile);
        };
        let beside = self.options.file.with_extension("launch.toml");
        if let Some(path) = self.options.launch.clone().or(beside.is_file().then(|| beside.clone()))
        {
            return match Captured::at(&path, &self.options.file)? {
                Some(captured) => captured.first_wrong_launch(&look, sides),
                None => look.at(&launch_file::read(&path)?, Origin::LaunchFile),
            };
        }
        let has_main = forms[0]
            .source
            .tokens
            .windows(2)
            .any(|pair| pair[0].text == "main" && pair[1].text == "(");
        ensure!(
            has_main,
            "{} has no main, and there is no {} to say how it is launched. Draft one with: reduce init {}",
            self.name,
            beside.display(),
            shlex::try_quote(&self.options.file.to_string_lossy())?
        );
        match self.first_wrong_launch(&look, sides) {
            Err(error)
                if error.is::<NotCovered>()
                    && sides.bad.executor.card().is_some()
                    && plan.options.spec != Spec::Hazard =>
            {
                let mut whole = self.unprocessed()?;
                whole.flags.extend(self.companions.clone());
                let mut started = oracle::program::Program::start(
                    sides,
                    &self.options.arguments,
                    whole,
                    &forms[0],
                )?;
                started.notes.insert(0, format!("{error}, so the whole program is reduced, which is slow and less well guarded"));
                Ok(started)
            }
            Err(error) if error.is::<NotCovered>() => bail!(
                "{error}. With a GPU the whole program can be reduced; without one, write a launch file (reduce init)"
            ),
            other => other,
        }
    }

    fn first_wrong_launch(&self, look: &FirstLook, sides: &Sides) -> Result<Started> {
        let mut flags = flags::overridden(&self.flags, &flags::macros(&sides.good.flags));
        flags.extend(self.companions.clone());
        let (file, args) = (&self.options.file, &self.options.arguments);
        let program = record::Program {
            file,
            text: &self.text,
            flags: &flags,
            arch: sides.good.arch,
            toolkit: &sides.good.toolkit,
            args,
        };
        let (mut found, mut why_not) = (None, None);
        let ended =
            record::record(look.lab, &sides.good.executor, &program, |recorded| {
                match look.at(&recorded.setup, Origin::Recording) {
                    Ok(mut started) => {
                        let kernel = &recorded.setup.launches[0].kernel;
                        started.notes.insert(
                            0,
                            format!(
                                "launch {} of the program, of {kernel}, is the first to go wrong",
                                recorded.number
                            ),
                        );
                        found = Some(started);
                        Ok(Next::Stop)
                    }
                    Err(error) if matches!(error.downcast_ref(), Some(Stop::NotShown(_))) => {
                        why_not = Some(error);
                        Ok(Next::Continue)
                    }
                    Err(error) => match (recorded.may_lack, wild_finding(&error)) {
                        (Some(gap), Some(finding)) => bail!(NotCovered(format!(
                            "{gap}, which may be why launch {} goes astray ({finding})",
                            recorded.number
                        ))),
                        _ => Err(error),
                    },
                }
            })?;
        match (found, why_not) {
            (Some(started), _) => Ok(started),
            (_, Some(why)) => {
                bail!(Stop::NotShown(format!("{why} Launches checked: {}.", ended.launches)))
            }
            _ => bail!(
                "the program launched no kernel. If it needs arguments, give each with --arg. It printed:\n{}",
                ended.output
            ),
        }
    }
}

fn read_source(file: &Path) -> Result<String> {
    let text = files::read_text(file)?;
    ensure!(!text.contains('\0'), "{} is not text; give the CUDA source", file.display());
    source::require_readable(&text).map_err(|why| anyhow::anyhow!("{} {why}", file.display()))?;
    Ok(text)
}

/// A fault that may be the recording's, and not the source's.
fn wild_finding(error: &anyhow::Error) -> Option<&Finding> {
    let Some(Stop::SourceFault(findings)) = error.downcast_ref() else { return None };
    findings.iter().find(|finding| finding.is_wild())
}
