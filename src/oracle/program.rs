//! A wrong answer in a whole program, for where recording cannot serve: the two builds differ in
//! their output or their exit status. It needs a GPU, and compute-sanitizer is its only guard.

use super::side::Side;
use super::sides::Sides;
use super::{Oracle, Question, Started, sanitizer};
use crate::cache::{self, Key};
use crate::case::Case;
use crate::exit::Stop;
use crate::lab::{Lab, NoAnswer};
use crate::search::Depth;
use crate::{files, process};
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub const BUILD_FUNCTION: &str = include_str!("../../kernels/repro/build.sh");
const FIRST_LIMIT: Duration = Duration::from_secs(600);
/// What the compilers can see of undefined behaviour, in host code too.
const STRICT: [&str; 2] =
    ["-diag-error=117,175,549,940", "-Xcompiler=-Werror=return-type,-Werror=uninitialized"];

#[derive(Clone, serde::Serialize)]
pub struct Program {
    pub sides: Sides,
    pub arguments: Vec<String>,
    /// The exit status of the good and of the bad build.
    statuses: (Option<i32>, Option<i32>),
    limit: Duration,
}

#[derive(PartialEq)]
struct Ending {
    status: Option<i32>,
    output: String,
}

impl Program {
    /// `processed` is used if its host code, too, builds and runs as the device's macros left it.
    pub fn start(
        sides: &Sides,
        arguments: &[String],
        unprocessed: Case,
        processed: &Case,
    ) -> Result<Started> {
        let mut program = Self {
            sides: sides.clone(),
            arguments: arguments.to_vec(),
            statuses: (None, None),
            limit: FIRST_LIMIT,
        };
        let folder = files::scratch()?;
        let (good, took) =
            program.run(&program.build(&sides.good, &unprocessed, folder.path(), "good")?)?;
        let (bad, _) =
            program.run(&program.build(&sides.bad, &unprocessed, folder.path(), "bad")?)?;
        if good == bad {
            bail!(Stop::NotShown(format!(
                "the fault does not show: both builds print the same and end alike ({})",
                sides.bad.describe()
            )));
        }
        (program.statuses, program.limit) =
            ((good.status, bad.status), took * 10 + Duration::from_secs(10));
        let case = match super::answered(program.judge(processed, Depth::Full))? {
            Some(()) => processed.clone(),
            None => program.judge(&unprocessed, Depth::Full).map(|()| unprocessed)?,
        };
        let evidence =
            format!("the two builds of the program end differently ({})", sides.bad.describe());
        Ok(Started { oracle: Box::new(program), case, evidence, notes: Vec::new() })
    }

    fn build(&self, side: &Side, case: &Case, folder: &Path, name: &str) -> Result<PathBuf> {
        let card = side.executor.card().filter(|card| card.host.is_none()).context(
"a whole program needs a GPU in this machine for both builds; for one elsewhere, write a launch file (reduce init)")?;
        std::fs::write(folder.join("unit.cu"), case.text())?;
        let mut shell = Command::new("sh");
        shell.current_dir(folder).env("TMPDIR", folder).args([
            "-c",
            &format!("{BUILD_FUNCTION}\nbuild \"$@\""),
            "sh",
        ]);
        shell.arg(side.toolkit.root.join("bin/nvcc")).args([
            "unit.cu",
            name,
            &side.arch.to_string(),
            &card.arch.to_string(),
        ]);
        let run = process::run(shell.args(side.all_flags(case)).args(STRICT), FIRST_LIMIT)?;
        if !run.succeeded() {
            bail!(Stop::Unfit(format!("{} does not build:\n{}", case.name, run.log())));
        }
        Ok(folder.join(name))
    }

    fn run(&self, executable: &Path) -> Result<(Ending, Duration)> {
        let mut command = Command::new(executable);
        std::os::unix::process::CommandExt::arg0(&mut command, "program").args(&self.arguments);
        command.envs(
            self.sides
                .bad
                .executor
                .card()
                .map(|card| ("CUDA_VISIBLE_DEVICES", card.ordinal.to_string()))
                .filter(|(_, ordinal)| ordinal != "0"),
        );
        let run = process::run(&mut command, self.limit)?;
        let status = run.status.ok_or(NoAnswer("the program did not end".into()))?;
        Ok((Ending { status: status.code(), output: run.stdout }, run.took))
    }

    fn judge(&self, case: &Case, depth: Depth) -> Result<()> {
        let (folder, sides) = (files::scratch()?, &self.sides);
        let ending = |side: &Side, name: &str| {
            Ok::<_, anyhow::Error>(self.run(&self.build(side, case, folder.path(), name)?)?.0)
        };
        let refuse = |why: &str| Err(Stop::NotShown(why.into()).into());
        let bad = ending(&sides.bad, "bad")?;
        if bad.status != self.statuses.1 {
            return refuse("the bad build ends in another way");
        }
        let good = ending(&sides.good, "good")?;
        if good.status != self.statuses.0 || good == bad {
            return refuse("the builds no longer differ as they did");
        }
        let executable = folder.path().join("good");
        if self.run(&executable)?.0 != good {
            return refuse(
                "the good build prints something else each time, such as a timing; remove that first",
            );
        }
        if depth == Depth::Screen {
            return Ok(());
        }
        let command: Vec<_> =
            [executable.into()].into_iter().chain(self.arguments.iter().map(Into::into)).collect();
        match sanitizer::of_command(&sides.good.toolkit, &command)?
            .into_iter()
            .find(|log| log.is_clean == Some(false))
        {
            Some(log) => bail!(Stop::SanitizerFault(log.text)),
            None => Ok(()),
        }
    }
}

impl Oracle for Program {
    fn key(&self) -> Key {
        cache::key(&("program", &self.sides, &self.arguments, self.statuses))
    }

    fn test(&self, _: &Lab, case: &Case, depth: Depth) -> Result<()> {
        self.judge(case, depth)
    }

    fn is_repeatable(&self) -> bool {
        false
    }

    fn subject(&self) -> Question<'_> {
        Question::Program(self)
    }
}
