//! Submits a batch to Slurm: a job array with one shard per task, and a job that merges the records.

use super::folder::BatchFolder;
use crate::support::{files, process};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::time::Duration;

/// With `--sbatch=--wait`, sbatch runs as long as the batch does.
const SBATCH_TIME_LIMIT: Duration = Duration::MAX;

pub struct Submission<'a> {
    pub folder: &'a BatchFolder,
    pub tasks: usize,
    pub cores_per_task: Option<usize>,
    /// The user's options for sbatch, which apply to both jobs.
    pub sbatch_options: &'a [String],
    /// The arguments of `reduce batch` in each job.
    pub arguments: Vec<OsString>,
}

fn quoted(word: &std::ffi::OsStr) -> Result<Vec<u8>> {
    Ok(shlex::bytes::try_quote(word.as_bytes())?.into_owned())
}

impl Submission<'_> {
    /// Whether no option sets a core count, so that each task gets Slurm's default of one core.
    pub fn uses_default_cores(&self) -> bool {
        let sets_cores = |option: &String| {
            ["-c", "--cpus-per-", "--exclusive"].iter().any(|it| option.starts_with(it))
        };
        self.cores_per_task.is_none() && !self.sbatch_options.iter().any(sets_cores)
    }

    /// Returns the job ids of the array and of the merge job.
    pub fn submit(&self) -> Result<(String, String)> {
        let shard = format!("--shard \"$SLURM_ARRAY_TASK_ID/{}\"", self.tasks);
        let mut options = vec![format!("--array=1-{}", self.tasks), "--output=%A_%a.log".into()];
        options.extend(self.cores_per_task.map(|cores| format!("--cpus-per-task={cores}")));
        // Only the merge job gets `--wait`, so that it is queued before sbatch blocks.
        let without_wait =
            self.sbatch_options.iter().filter(|it| !matches!(&it[..], "--wait" | "-W"));
        let array =
            self.sbatch("reduce", &shard, &Vec::from_iter(without_wait.cloned().chain(options)))?;
        // The merge runs even if tasks fail. The summary then says which cases are left.
        let options = [format!("--dependency=afterany:{array}"), "--output=%j.log".into()];
        let merge = self.sbatch("reduce-merge", "--merge", &[self.sbatch_options, &options].concat()).with_context(|| {
            format!("job array {array} is submitted, but not its merge; when it ends, use --merge for --slurm")
        })?;
        Ok((array, merge))
    }

    fn script(&self, mode_option: &str) -> Result<Vec<u8>> {
        let (here, binary) = (std::env::current_dir()?, std::env::current_exe()?);
        let mut script = b"#!/bin/sh\ncd ".to_vec();
        script.extend(quoted(here.as_os_str())?);
        script.extend(b" && exec ");
        script.extend(quoted(binary.as_os_str())?);
        script.extend(format!(" batch {mode_option}").bytes());
        for argument in &self.arguments {
            script.push(b' ');
            script.extend(quoted(argument)?);
        }
        script.push(b'\n');
        Ok(script)
    }

    fn sbatch(&self, name: &str, mode_option: &str, options: &[String]) -> Result<String> {
        let folder = self.folder.path.join("slurm");
        let script = folder.join(format!("{name}.sh"));
        files::OutputWriter(&self.folder.path)
            .write(&format!("slurm/{name}.sh"), self.script(mode_option)?)?;
        let program = which::which("sbatch").context(
            "there is no sbatch on the PATH; for another scheduler use --shard and --merge",
        )?;
        let mut sbatch = Command::new(program);
        sbatch.args(["--parsable", "--requeue", "--open-mode=append", "--job-name", name]);
        sbatch.args(options).arg("--chdir").arg(&folder).arg(&script);
        let run = process::run(&mut sbatch, SBATCH_TIME_LIMIT)?;
        ensure!(run.succeeded(), "sbatch failed: {}", run.log());
        // With several clusters, `;` and the cluster's name follow the job id.
        let job_id = run.stdout.lines().last().and_then(|line| line.split(';').next());
        job_id.map(str::to_owned).context("sbatch gave no job number")
    }
}
