//! One way to build and run a case: a toolkit, an architecture, flags and an executor.

use crate::case::Case;
use crate::execution::{Outcome, Plan};
use crate::exit::Stop;
use crate::interpreter::Settings;
use crate::lab::{Compiler, Executor, Lab};
use crate::slice::Slicer;
use crate::toolkit::{Arch, Ptx, Toolkit, Unit, flags};
use anyhow::Result;
use std::time::Duration;

/// A kernel that runs for longer on a GPU counts as endless.
pub const GPU_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Side {
    pub toolkit: Toolkit,
    pub arch: Arch,
    /// Added to the case's own.
    pub flags: Vec<String>,
    pub executor: Executor,
    /// Contraction and fast maths are off, so that every build rounds alike.
    pub strict_floats: bool,
}

pub struct Built {
    pub ptx: Ptx,
    pub plan: Plan,
    pub flags: Vec<String>,
}

impl Side {
    pub fn with_flags(&self, more: &[&str]) -> Self {
        let flags = self.flags.iter().cloned().chain(more.iter().map(|flag| (*flag).to_owned()));
        Self { flags: flags.collect(), ..self.clone() }
    }

    pub fn interpreted(&self) -> Self {
        Self { executor: Executor::Interpreter, ..self.clone() }
    }

    /// All that nvcc is given, but for the architecture.
    pub fn all_flags(&self, case: &Case) -> Vec<String> {
        let mut all = flags::optimised(&case.flags);
        if self.strict_floats {
            all = flags::strict_floats(&all);
        }
        all = flags::overridden(&all, &self.flags);
        if flags::is_debug(&all) { flags::unoptimised(&all) } else { all }
    }

    pub fn build(&self, lab: &Lab, compiler: Compiler, case: &Case) -> Result<Built> {
        self.build_unit(lab, compiler, case, case.unit(self.arch, self.all_flags(case)))
    }

    pub fn build_unit(
        &self,
        lab: &Lab,
        compiler: Compiler,
        case: &Case,
        unit: Unit,
    ) -> Result<Built> {
        let compiled = match compiler {
            Compiler::Nvcc if case.shares_its_build => lab.compile_shared(&self.toolkit, &unit),
            _ => lab.compile(&self.toolkit, compiler, &unit),
        };
        let ptx = compiled?.map_err(|log| {
            let (name, version, arch) = (&case.name, &self.toolkit.version, self.arch);
            Stop::Unbuilt(if log.contains("Unsupported gpu architecture") {
                format!(
                    "CUDA {version} does not build for {arch}; name another with --toolkit, or \
                     fetch one with `reduce toolkit install`"
                )
            } else {
                format!(
                    "{name} does not compile for {arch} with CUDA {version}. Give the flags that it \
                     needs after `--`, or use --oracle compiler-crash if the compiler is at fault.\n{log}"
                )
            })
        })?;
        let plan = case
            .setup
            .plan(&ptx)
            .map_err(|error| Stop::Unfit(format!("{error:#}; mend the launch file")))?;
        Ok(Built { ptx, plan, flags: unit.flags })
    }

    pub fn cubin(&self, lab: &Lab, built: &Built) -> Result<Option<Vec<u8>>> {
        let Some(card) = self.executor.card() else { return Ok(None) };
        let cubin = lab.assemble(&self.toolkit, &built.ptx, (self.arch, &built.flags), card)?;
        Ok(Some(cubin.map_err(|log| {
            let (arch, name) = (self.arch, &card.name);
            Stop::Unfit(format!(
                "ptxas cannot assemble the {arch} PTX for the {name}; try --run-on cpu\n{log}"
            ))
        })?))
    }

    /// `budget` is in thread-instructions, and binds the interpreter only.
    pub fn run(&self, lab: &Lab, built: &Built, budget: u64) -> Result<Outcome> {
        let outcome = match (self.executor.card(), self.cubin(lab, built)?) {
            (Some(card), Some(cubin)) => lab.launch(card, &cubin, &built.plan, GPU_LIMIT)?,
            _ => {
                let settings = Settings { budget, ..Settings::default() };
                lab.interpret(&built.ptx, &built.plan, &settings)?.outcome
            }
        };
        match outcome {
            Outcome::Refused(why) => {
                Err(Stop::Unfit(format!("cannot run {}: {why}", self.describe())).into())
            }
            outcome => Ok(outcome),
        }
    }

    pub fn slicer<'a>(&'a self, lab: &'a Lab) -> Slicer<'a> {
        Slicer { lab, toolkit: &self.toolkit, arch: self.arch, flags: &self.flags }
    }

    pub fn describe(&self) -> String {
        self.executor.describe(self.arch)
    }

    /// Tells the sides of a comparison apart.
    pub fn title(&self) -> String {
        let flags = self.flags.iter().map(|flag| format!(" {flag}")).collect::<String>();
        format!("CUDA {} -arch={}{flags}", self.toolkit.version, self.arch)
    }
}
