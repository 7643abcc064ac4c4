//! The command line of `reduce batch`.

use super::Resources;
use crate::batch::slurm::Submission;
use crate::batch::{self, BatchFolder, CaseSettings, Runner, Shard, Summary};
use crate::judge::oracle;
use crate::support::exit::{Exit, Interrupted};
use crate::support::output::{answer, remark};
use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct Batch {
    /// A folder of .cu and .ptx files, or a TOML manifest of cases
    #[arg(value_name = "DIR|MANIFEST")]
    input: PathBuf,
    /// Flags for nvcc, for every case
    #[arg(last = true, value_name = "NVCC_FLAGS")]
    flags: Vec<String>,
    #[command(flatten)]
    oracle: OracleArguments,
    /// Where the results go [default: NAME-reduced]
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten)]
    resources: Resources,
    /// End within this long, such as 8h. Every case gets a short attempt before any gets a long one
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Resources")]
    time_limit: Option<Duration>,
    /// The time limit for one case, unless the manifest says otherwise
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Resources")]
    case_time_limit: Option<Duration>,
    /// Submit the batch to Slurm, as an array of this many tasks and a job that merges them
    #[arg(long, value_name = "TASKS", num_args = 0..=1, require_equals = true, default_missing_value = "16", group = "role", help_heading = "Cluster")]
    slurm: Option<NonZeroUsize>,
    /// An option for sbatch, as in --sbatch=--gpus=1. It can be repeated
    #[arg(
        long,
        value_name = "OPTION",
        require_equals = true,
        allow_hyphen_values = true,
        requires = "slurm",
        help_heading = "Cluster"
    )]
    sbatch: Vec<String>,
    /// Run only the Ith of N parts, counted from 1, and write no summary
    #[arg(long, value_name = "I/N", group = "role", help_heading = "Cluster")]
    shard: Option<Shard>,
    /// Run nothing, and write the summary of what has been done so far
    #[arg(long, group = "role", help_heading = "Cluster")]
    merge: bool,
}

/// The oracle options of the main command. They are validated here, and passed to each case's
/// process as they were typed.
struct OracleArguments(CaseSettings);

impl Args for OracleArguments {
    fn augment_args(command: clap::Command) -> clap::Command {
        oracle::Options::augment_args(command).mut_arg("choice", |oracle| oracle.required(false))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for OracleArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = CaseSettings::default();
        for arg in oracle::Options::augment_args(clap::Command::new("")).get_arguments() {
            let (id, long) = (arg.get_id().as_str(), arg.get_long().unwrap_or_default());
            let is_explicit = matches.value_source(id) == Some(ValueSource::CommandLine);
            for value in matches.get_raw(id).filter(|_| is_explicit).into_iter().flatten() {
                let value = value.to_string_lossy().into_owned();
                match long {
                    "oracle" => settings.oracle = Some(value),
                    "toolkit" => settings.toolkit = Some(value),
                    _ if arg.get_action().takes_values() => {
                        settings.options.push(format!("--{long}={value}"))
                    }
                    _ => settings.options.push(format!("--{long}")),
                }
            }
        }
        Ok(Self(settings))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|arguments| *self = arguments)
    }
}

impl Batch {
    pub fn run(self) -> Result<Exit> {
        let (flags, time_limit) = (self.flags.clone(), self.case_time_limit);
        let settings = CaseSettings { flags, time_limit, ..self.oracle.0.clone() };
        let cases = batch::read_cases(&self.input, &settings)?;
        let name = self.input.canonicalize()?.file_stem().unwrap_or_default().display().to_string();
        let output = self.output.clone().unwrap_or_else(|| format!("{name}-reduced").into());
        ensure!(!self.merge || output.is_dir(), "there is no {} to merge", output.display());
        let folder = BatchFolder::open(&output, &cases)?;
        if let Some(tasks) = self.slurm {
            return self.submit(&folder, tasks.get().min(cases.len()));
        }
        let shard = self.shard.unwrap_or(Shard::WHOLE);
        let result = if self.merge { Ok(()) } else { self.runner(&folder)?.run(&cases, shard) };
        let was_interrupted =
            result.as_ref().is_err_and(|error| Exit::of(error) == Exit::Interrupted);
        if self.shard.is_none() && (result.is_ok() || was_interrupted) {
            let summary = Summary::from_records(&folder, &cases);
            summary.write(&folder)?;
            answer!(
                "{summary}files:   {} (index.html, SUMMARY.md, summary.json)",
                output.display()
            )?;
        }
        if was_interrupted {
            return Err(Interrupted).context("interrupted; the same command goes on from here");
        }
        result.map(|()| Exit::Success)
    }

    fn runner<'a>(&self, folder: &'a BatchFolder) -> Result<Runner<'a>> {
        let Resources { jobs, memory_limit, cache } = &self.resources;
        self.resources.limit_memory();
        let mut resources: Vec<OsString> =
            vec!["--cache-dir".into(), cache.open()?.folder().into()];
        resources.push(format!("--cache-limit={}", cache.cache_limit.as_u64()).into());
        resources.extend(memory_limit.map(|it| format!("--memory-limit={}", it.as_u64()).into()));
        // Not every cluster pins a task to its cores, so the CPU affinity may overstate them.
        let allotted = || std::env::var("SLURM_CPUS_ON_NODE").ok()?.parse().ok();
        let cores = jobs.or_else(allotted).map_or_else(std::thread::available_parallelism, Ok)?;
        Ok(Runner { folder, cores: cores.get(), time_limit: self.time_limit, resources })
    }

    fn submit(&self, folder: &BatchFolder, tasks: usize) -> Result<Exit> {
        let mut arguments: Vec<_> = std::env::args_os().skip(2).collect();
        let options = arguments.iter().take_while(|word| *word != "--").count();
        let is_for_slurm = |word: &mut OsString| {
            matches!(word.to_string_lossy().split('=').next(), Some("--slurm" | "--sbatch"))
        };
        arguments.extract_if(..options, is_for_slurm).for_each(drop);
        let cores_per_task = self.resources.jobs.map(NonZeroUsize::get);
        let submission =
            Submission { folder, tasks, cores_per_task, sbatch_options: &self.sbatch, arguments };
        if submission.uses_default_cores() {
            remark!("note: Slurm gives each task one core, unless you ask for more with -j");
        }
        let (array, merge) = submission.submit()?;
        answer!("array:   job {array}, of {tasks} tasks")?;
        answer!("merge:   job {merge}, which writes {}", folder.path.join("index.html").display())?;
        Ok(Exit::Success)
    }
}
