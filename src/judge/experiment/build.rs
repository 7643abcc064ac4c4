//! One way to build and run a case: a toolkit, an architecture, flags and an executor.

use crate::emulator::interpreter::Settings;
use crate::emulator::sass;
use crate::ptx::Feature;
use crate::ptx::launch::Image;
use crate::ptx::launch::{Outcome, Plan};
use crate::ptx::{Arch, Ptx};
use crate::shrink::case::{Case, CompilerProgram, Language, with_users_paths};
use crate::toolchain::answer::{Answer, NotShown, Obstacle, unusable};
use crate::toolchain::executor::{self, Code, Executor, RunOptions};
use crate::toolchain::toolkit::{Toolkit, Unit, flags};
use crate::toolchain::tools::{Compiler, Tools};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// A kernel that runs for longer on a GPU counts as endless.
const GPU_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, serde::Serialize)]
pub struct Build {
    pub toolkit: Toolkit,
    pub arch: Arch,
    /// Flags that are added to the case's own.
    pub flags: Vec<String>,
    pub executor: Arc<dyn Executor>,
    /// Turns off contraction and fast maths, so that every build rounds alike.
    pub strict_floats: bool,
}

/// A case compiled to PTX, with the plan of its launches and all the flags that were used.
pub struct Built {
    pub ptx: Ptx,
    pub plan: Plan,
    pub flags: Vec<String>,
}

fn run_options(budget: u64) -> RunOptions {
    RunOptions { budget, time: GPU_TIMEOUT, is_relocated: false }
}

impl Build {
    pub fn with_flags(&self, more: &[&str]) -> Self {
        let flags = self.flags.iter().cloned().chain(more.iter().map(|flag| (*flag).to_owned()));
        Self { flags: flags.collect(), ..self.clone() }
    }

    pub fn unoptimised(&self, language: &dyn Language) -> Self {
        let flag = language.unoptimising_flag();
        self.with_flags(if self.flags.last().is_some_and(|last| last == flag) {
            &[]
        } else {
            std::slice::from_ref(&flag)
        })
    }

    pub fn interpreted(&self) -> Self {
        Self { executor: executor::interpreter(), ..self.clone() }
    }

    /// All flags for the compiler, except the architecture.
    pub fn all_flags(&self, case: &Case) -> Vec<String> {
        let mut all = flags::optimised(&case.flags);
        if self.strict_floats {
            all = flags::strict_floats(&all);
        }
        all = case.language.flags(&flags::overridden(&all, &self.flags));
        if flags::is_debug(&all) { flags::unoptimised(&all) } else { all }
    }

    pub fn compile(&self, tools: &Tools, compiler: Compiler, case: &Case) -> Answer<Built> {
        self.compile_unit(tools, compiler, case, case.unit(self.arch, self.all_flags(case)))
    }

    pub fn compile_unit(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        unit: Unit,
    ) -> Answer<Built> {
        let compiled = case.language.build(tools, (&self.toolkit, compiler), case, &unit)?;
        let ptx = compiled.map_err(|log| NotShown::CannotTell(self.compile_error(case, log)))?;
        let plan = case
            .setup
            .plan(&ptx)
            .or_else(|why| unusable(format!("{why:#}; fix the launch file")))?;
        Ok(Built { ptx, plan, flags: unit.flags })
    }

    pub fn compile_error(&self, case: &Case, log: String) -> Obstacle {
        let (name, version, arch) = (&case.name, &self.toolkit.version, self.arch);
        if self.toolkit.lacks(arch) {
            let advice = format!(
                "CUDA {version} does not build for {arch}; name another with --toolkit, or \
                 fetch one with `reduce toolkit install`"
            );
            return Obstacle::DoesNotCompile { advice, log: String::new() };
        }
        let verb = match case.language.compiler() {
            CompilerProgram::Nvcc => "compile",
            CompilerProgram::Ptxas => "assemble",
        };
        let advice = format!(
            "{name} does not {verb} for {arch} with CUDA {version}. Give the flags that it \
             needs after `--`, or use --oracle compiler-crash if this is a compiler bug."
        );
        Obstacle::DoesNotCompile { advice, log: with_users_paths(&log, name.as_ref(), &[]) }
    }

    /// Assembles the PTX. The result is empty if the executor runs the PTX itself.
    pub fn cubin(&self, tools: &Tools, built: &Built) -> Answer<Vec<u8>> {
        let (arch, executor) = (self.arch, &*self.executor);
        tools.assemble(&self.toolkit, &built.ptx, (arch, &built.flags), executor)?.map_err(|log| {
            NotShown::CannotTell(Obstacle::does_not_assemble(arch, executor.name(), log))
        })
    }

    pub fn code<'a>(&'a self, built: &'a Built, cubin: &'a [u8]) -> Code<'a> {
        Code { ptx: &built.ptx, cubin, toolkit: &self.toolkit }
    }

    /// Puts everything that a run needs in the cache, and lets a simulator prepare.
    pub fn prefetch(&self, tools: &Tools, compiler: Compiler, case: &Case) -> Answer {
        let built = self.compile(tools, compiler, case)?;
        let cubin = self.cubin(tools, &built)?;
        if let Some(simulator) = self.executor.as_simulator() {
            simulator.prefetch(&self.code(&built, &cubin));
        }
        Ok(())
    }

    /// The instruction variants that a simulated run executes, and that the simulator was never
    /// validated on.
    pub fn unvalidated_variants(
        &self,
        tools: &Tools,
        built: &Built,
        budget: u64,
    ) -> Answer<BTreeSet<String>> {
        let cubin = self.cubin(tools, built)?;
        let Some(simulator) = self.executor.as_simulator() else { return Ok(BTreeSet::new()) };
        let mut variants = simulator.executed_variants(
            &self.code(built, &cubin),
            &built.plan,
            run_options(budget),
        )?;
        variants.retain(|variant| !sass::is_validated(variant));
        Ok(variants)
    }

    /// `budget` counts instructions over all threads, and does not limit a GPU.
    pub fn run(&self, tools: &Tools, built: &Built, budget: u64) -> Answer<Outcome> {
        let cubin = self.cubin(tools, built)?;
        match tools.run(
            &*self.executor,
            &self.code(built, &cubin),
            &built.plan,
            run_options(budget),
        )? {
            Outcome::Refused(why) => unusable(format!("cannot run {}: {why}", self.describe())),
            outcome => Ok(outcome),
        }
    }

    pub fn describe(&self) -> String {
        self.executor.describe(self.arch)
    }

    /// A label that tells the builds of a comparison apart.
    pub fn title(&self) -> String {
        let flags = self.flags.iter().map(|flag| format!(" {flag}")).collect::<String>();
        format!("CUDA {} {}{flags}", self.toolkit.version, self.arch.flag())
    }
}

impl Built {
    /// The result if tensor cores and texture filters rounded more coarsely than on any card. Returns
    /// `None` if the code uses neither.
    pub fn coarsely_rounded(
        &self,
        tools: &Tools,
        budget: u64,
    ) -> anyhow::Result<Option<Vec<Image>>> {
        if !self.ptx.has(Feature::UnspecifiedRounding) {
            return Ok(None);
        }
        let settings = Settings { budget, rounds_coarsely: true, ..Settings::default() };
        Ok(match tools.interpret(&self.ptx, &self.plan, &settings)?.outcome {
            Outcome::Finished { buffers, .. } => Some(buffers),
            _ => None,
        })
    }
}
