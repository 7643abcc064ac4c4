//! From what the user typed to a case that shows the fault.

mod captured;
mod compile_commands;
mod draft;
mod origins;
mod preprocess;

pub use draft::draft_launch_file;
pub use origins::Origins;

use crate::case::{Case, Setup, launch_file};
use crate::execution::Finding;
use crate::exit::Stop;
use crate::files;
use crate::lab::Lab;
use crate::oracle::{self, Plan, Spec, Started, sides::Sides};
use crate::record::{self, Next, NotCovered};
use crate::source::{self, Source};
use crate::toolkit::{self, Arch, flags};
use anyhow::{Result, bail, ensure};
use captured::Captured;
use std::path::{Path, PathBuf};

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

pub struct Input {
    pub options: Options,
    pub name: String,
    text: String,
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
        let text = files::read_text(file)?;
        ensure!(!text.contains('\0'), "{} is not text; give the CUDA source", file.display());
        source::require_readable(&text)
            .map_err(|why| anyhow::anyhow!("{} {why}", file.display()))?;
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
            flags: flags::without_target(&all),
            companions,
            target: flags::target(&all),
            origins,
        })
    }

    fn case(&self, source: Source, flags: Vec<String>) -> Case {
        Case { name: self.name.clone(), source, flags, setup: Setup::default(), is_verbatim: false }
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
        let build = match &plan.sides {
            // Macros that tell the two builds apart have to stay macros.
            Some(sides) if flags::macros(&sides.good.flags) != flags::macros(&sides.bad.flags) => {
                None
            }
            Some(sides) => {
                Some((sides.bad.toolkit.clone(), Some(sides.bad.arch), sides.bad.flags.clone()))
            }
            None => toolkit::find(plan.options.toolkit.as_deref())
                .ok()
                .map(|toolkit| (toolkit, self.target, Vec::new())),
        };
        let mut forms = Vec::new();
        if let Some((toolkit, arch, more)) =
            build.filter(|_| self.text.contains('#') || !self.flags.is_empty())
            && let Some(text) = preprocess::run(self, &toolkit, arch, &more)?
        {
            forms.push(self.case(
                Source::new(&text, &source::label(&self.name)),
                flags::without_user_headers(&self.flags),
            ));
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
        let forms = self.forms(plan)?;
        let Some(sides) = &plan.sides else {
            return first_that_starts(lab, plan, &forms, &Setup::default());
        };
        let beside = self.options.file.with_extension("launch.toml");
        if let Some(path) = self.options.launch.clone().or(beside.is_file().then(|| beside.clone()))
        {
            return match Captured::at(&path, &self.options.file)? {
                Some(captured) => captured.first_wrong_launch(lab, plan, sides, &forms),
                None => first_that_starts(lab, plan, &forms, &launch_file::read(&path)?),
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
        match self.first_wrong_launch(lab, plan, sides, &forms) {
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

    fn first_wrong_launch(
        &self,
        lab: &Lab,
        plan: &Plan,
        sides: &Sides,
        forms: &[Case],
    ) -> Result<Started> {
        let mut flags = flags::overridden(&self.flags, &flags::macros(&sides.good.flags));
        flags.extend(self.companions.clone());
        let (file, args) = (&self.options.file, &self.options.arguments);
        let program = record::Program {
            file,
            flags: &flags,
            arch: sides.good.arch,
            toolkit: &sides.good.toolkit,
            args,
        };
        let (mut found, mut why_not) = (None, None);
        let ended =
            record::record(
                lab,
                &sides.good.executor,
                &program,
                |recorded| match first_that_starts(lab, plan, forms, &recorded.setup) {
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
                },
            )?;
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

fn first_that_starts(lab: &Lab, plan: &Plan, forms: &[Case], setup: &Setup) -> Result<Started> {
    let may_try_next = |error: &anyhow::Error| match error.downcast_ref() {
        Some(Stop::Unfit(_)) => true,
        // A wrong answer that only shows before preprocessing is a macro's doing, and no fault.
        Some(Stop::NotShown(_)) => plan.sides.is_none(),
        _ => false,
    };
    let mut failure = None;
    for form in forms {
        match plan.start(lab, Case { setup: setup.clone(), ..form.clone() }) {
            Ok(mut started) => {
                started.notes.extend(failure.as_ref().map(why_unprocessed));
                return Ok(started);
            }
            Err(error) if may_try_next(&error) => failure = Some(error),
            Err(error) => return Err(error),
        }
    }
    Err(failure.unwrap_or_else(|| anyhow::anyhow!("there is no source")))
}

/// A fault that may be the recording's, and not the source's.
fn wild_finding(error: &anyhow::Error) -> Option<&Finding> {
    let Some(Stop::SourceFault(findings)) = error.downcast_ref() else { return None };
    findings.iter().find(|finding| finding.is_wild())
}

fn why_unprocessed(failure: &anyhow::Error) -> String {
    let text = failure.to_string();
    let why = match failure.downcast_ref() {
        Some(Stop::NotShown(_)) => "the fault is gone",
        _ => text.lines().find(|line| line.contains("error")).unwrap_or(&text),
    };
    format!(
        "the source is reduced as it stands, with its includes and macros; once preprocessed, {why}"
    )
}
