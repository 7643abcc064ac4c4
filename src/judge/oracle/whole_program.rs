//! The oracle for a wrong answer in a whole program, used when its launches cannot be recorded: the
//! two builds differ in their output or exit status. It needs a GPU, and compute-sanitizer is its
//! only validator.

use super::interface::{CachePolicy, Oracle, Reproduced};
use crate::judge::experiment::{BUILD_FUNCTION, Build, Comparison, Fault, sanitizer};
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::support::{files, process};
use crate::toolchain::answer::{
    Answer, NotShown, SourceFault, does_not_show, no_answer, optional, unusable,
};
use crate::toolchain::tools::Tools;
use anyhow::Context;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

const FIRST_RUN_TIMEOUT: Duration = Duration::from_secs(600);
/// Turns the compilers' warnings about undefined behaviour into errors, in host code too.
const STRICT: [&str; 2] =
    ["-diag-error=117,175,549,940", "-Xcompiler=-Werror=return-type,-Werror=uninitialized"];

#[derive(Clone, serde::Serialize)]
pub struct WholeProgram {
    comparison: Comparison,
    arguments: Vec<String>,
    /// The exit status of the good and of the bad build.
    statuses: (Option<i32>, Option<i32>),
    limit: Duration,
}

#[derive(PartialEq)]
struct ProgramResult {
    status: Option<i32>,
    output: String,
}

impl WholeProgram {
    /// `processed` was preprocessed for the device. It becomes the case if it also shows the fault.
    /// Otherwise `unprocessed` does.
    pub fn start(
        comparison: &Comparison,
        arguments: &[String],
        unprocessed: Case,
        processed: &Case,
    ) -> Answer<Reproduced> {
        let mut program = Self {
            comparison: comparison.clone(),
            arguments: arguments.to_vec(),
            statuses: (None, None),
            limit: FIRST_RUN_TIMEOUT,
        };
        let folder = files::scratch()?;
        let (good, elapsed) = program.run(&program.build(
            &comparison.good,
            &unprocessed,
            folder.path(),
            "good",
        )?)?;
        let (bad, _) =
            program.run(&program.build(&comparison.bad, &unprocessed, folder.path(), "bad")?)?;
        if good == bad {
            return does_not_show(format!(
                "the fault does not show: both builds print the same and end alike ({})",
                comparison.bad.describe()
            ));
        }
        (program.statuses, program.limit) =
            ((good.status, bad.status), elapsed * 10 + Duration::from_secs(10));
        let case = match optional(program.compare(processed, Depth::Full))? {
            Some(()) => processed.clone(),
            None => program.compare(&unprocessed, Depth::Full).map(|()| unprocessed)?,
        };
        let evidence = format!(
            "the two builds of the program end differently ({})",
            comparison.bad.describe()
        );
        Ok(Reproduced { oracle: Arc::new(program), case, evidence, notes: Vec::new() })
    }

    fn build(&self, build: &Build, case: &Case, folder: &Path, name: &str) -> Answer<PathBuf> {
        let host = build.executor.program_host().context(
"a whole program needs a GPU in this machine for both builds; for one elsewhere, write a launch file (reduce init)")?;
        std::fs::write(folder.join("unit.cu"), case.text())?;
        let mut shell = process::tool_in(folder, "sh");
        shell.args(["-c", &format!("{BUILD_FUNCTION}\nbuild \"$@\""), "sh"]);
        shell.arg(build.toolkit.root.join("bin/nvcc")).args([
            "unit.cu",
            name,
            &build.arch.as_virtual(),
            &build.arch.to_string(),
            &host.arch.to_string(),
        ]);
        let run = process::run(shell.args(build.all_flags(case)).args(STRICT), FIRST_RUN_TIMEOUT)?;
        if !run.succeeded() {
            return unusable(format!("{} does not build:\n{}", case.name, run.log()));
        }
        Ok(folder.join(name))
    }

    fn run(&self, executable: &Path) -> Answer<(ProgramResult, Duration)> {
        let mut command = Command::new(executable);
        std::os::unix::process::CommandExt::arg0(&mut command, "program").args(&self.arguments);
        command.envs(
            self.comparison
                .bad
                .executor
                .program_host()
                .into_iter()
                .flat_map(|host| host.environment),
        );
        let run = process::run(&mut command, self.limit)?;
        let Some(status) = run.status else { return no_answer("the program did not end") };
        Ok((ProgramResult { status: status.code(), output: run.stdout }, run.elapsed))
    }

    fn compare(&self, case: &Case, depth: Depth) -> Answer {
        let (folder, comparison) = (files::scratch()?, &self.comparison);
        let result_of = |build: &Build, name: &str| {
            Answer::Ok(self.run(&self.build(build, case, folder.path(), name)?)?.0)
        };
        let bad = result_of(&comparison.bad, "bad")?;
        if bad.status != self.statuses.1 {
            return does_not_show("the bad build ends in another way");
        }
        let good = result_of(&comparison.good, "good")?;
        if good.status != self.statuses.0 || good == bad {
            return does_not_show("the builds no longer differ as they did");
        }
        let executable = folder.path().join("good");
        if self.run(&executable)?.0 != good {
            return does_not_show(
                "the good build prints something else each time, such as a timing; remove that first",
            );
        }
        if depth == Depth::Quick {
            return Ok(());
        }
        let command: Vec<_> =
            [executable.into()].into_iter().chain(self.arguments.iter().map(Into::into)).collect();
        match sanitizer::of_command(&comparison.good.toolkit, &command)?
            .into_iter()
            .find(|log| log.is_clean == Some(false))
        {
            Some(log) => Err(NotShown::SourceFault(SourceFault::Sanitizer(log.text))),
            None => Ok(()),
        }
    }
}

impl Oracle for WholeProgram {
    fn cache_policy(&self) -> CachePolicy {
        let inputs = ("program", &self.comparison, &self.arguments, self.statuses);
        CachePolicy { is_repeatable: false, ..CachePolicy::keyed_by(&inputs) }
    }

    fn test(&self, _: &Tools, case: &Case, depth: Depth) -> Answer {
        self.compare(case, depth)
    }

    fn fault(&self) -> Fault<'_> {
        Fault::WholeProgram(&self.comparison, &self.arguments)
    }
}
