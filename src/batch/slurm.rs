//! A batch as a Slurm job array, a shard for each task, and a job that merges their records.

use super::Folder;
use crate::support::{files, process};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::time::Duration;

/// `--sbatch=--wait` may take all night.
const SBATCH_LIMIT: Duration = Duration::MAX;

pub struct Submission<'a> {
    pub folder: &'a Folder,
    pub tasks: usize,
    pub cores_per_task: Option<usize>,
    /// The user's, for both jobs.
    pub sbatch_options: &'a [String],
    /// What follows `reduce batch` in each job.
    pub arguments: Vec<OsString>,
}

fn quoted(word: &std::ffi::OsStr) -> Result<Vec<u8>> {
    Ok(shlex::bytes::try_quote(word.as_bytes())?.into_owned())
}

impl Submission<'_> {
    /// Whether Slurm will give each task its default, which is one core.
    pub fn names_no_cores(&self) -> bool {
        let names_them = |option: &String| {
            ["-c", "--cpus-per-", "--exclusive"].iter().any(|it| option.starts_with(it))
        };
        self.cores_per_task.is_none() && !self.sbatch_options.iter().any(names_them)
    }

    /// Returns the numbers of the array and of the merge.
    pub fn submit(&self) -> Result<(String, String)> {
        let shard = format!("--shard \"$SLURM_ARRAY_TASK_ID/{}\"", self.tasks);
        let mut options = vec![format!("--array=1-{}", self.tasks), "--output=%A_%a.log".into()];
        options.extend(self.cores_per_task.map(|cores| format!("--cpus-per-task={cores}")));
        // The merge must be in the queue before anyone waits.
        let unwaited = self.sbatch_options.iter().filter(|it| !matches!(&it[..], "--wait" | "-W"));
        let array =
            self.sbatch("reduce", &shard, &Vec::from_iter(unwaited.cloned().chain(options)))?;
        // However the tasks end: the summary then says which cases are left.
        let options = [format!("--dependency=afterany:{array}"), "--output=%j.log".into()];
        let merge = self.sbatch("reduce-merge", "--merge", &[self.sbatch_options, &options].concat()).with_context(|| {
            format!("job array {array} is submitted, but not its merge; when it ends, use --merge for --slurm")
        })?;
        Ok((array, merge))
    }

    fn script(&self, role: &str) -> Result<Vec<u8>> {
        let (here, binary) = (std::env::current_dir()?, std::env::current_exe()?);
        let mut script = b"#!/bin/sh\ncd ".to_vec();
        script.extend(quoted(here.as_os_str())?);
        script.extend(b" && exec ");
        script.extend(quoted(binary.as_os_str())?);
        script.extend(format!(" batch {role}").bytes());
        for argument in &self.arguments {
            script.push(b' ');
            script.extend(quoted(argument)?);
        }
        script.push(b'\n');
        Ok(script)
    }

    fn sbatch(&self, name: &str, role: &str, options: &[String]) -> Result<String> {
        let folder = self.folder.path.join("slurm");
        let script = folder.join(format!("{name}.sh"));
        files::Owned(&self.folder.path).write(&format!("slurm/{name}.sh"), self.script(role)?)?;
        let program = which::which("sbatch").context(
            "there is no sbatch on the PATH; for another scheduler use --shard and --merge",
        )?;
        let mut sbatch = Command::new(program);
        sbatch.args(["--parsable", "--requeue", "--open-mode=append", "--job-name", name]);
        sbatch.args(options).arg("--chdir").arg(&folder).arg(&script);
        let run = process::run(&mut sbatch, SBATCH_LIMIT)?;
        ensure!(run.succeeded(), "sbatch failed: {}", run.log());
        // With several clusters, the cluster's name follows.
        let number = run.stdout.lines().last().and_then(|line| line.split(';').next());
        number.map(str::to_owned).context("sbatch gave no job number")
    }
}
