//! One way to build and run a case: a toolkit, an architecture, flags and an executor.

use crate::emulator::interpreter::Settings;
use crate::emulator::sass;
use crate::ptx::Feature;
use crate::ptx::launch::Image;
use crate::ptx::launch::{Outcome, Plan};
use crate::ptx::{Arch, Ptx};
use crate::shrink::case::{Case, Language, with_users_paths};
use crate::toolchain::answer::{Answer, NotShown, Obstacle, unfit};
use crate::toolchain::executor::{self, Code, Executor, Terms};
use crate::toolchain::toolkit::{Toolkit, Unit, flags};
use crate::toolchain::tools::{Compiler, Tools};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// A kernel that runs for longer on a GPU counts as endless.
const GPU_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, serde::Serialize)]
pub struct Build {
    pub toolkit: Toolkit,
    pub arch: Arch,
    /// Added to the case's own.
    pub flags: Vec<String>,
    pub executor: Arc<dyn Executor>,
    /// Contraction and fast maths are off, so that every build rounds alike.
    pub strict_floats: bool,
}

pub struct Built {
    pub ptx: Ptx,
    pub plan: Plan,
    pub flags: Vec<String>,
}

fn terms(budget: u64) -> Terms {
    Terms { budget, time: GPU_LIMIT, is_relocated: false }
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

    /// All that nvcc is given, but for the architecture.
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
        let ptx = compiled.map_err(|log| NotShown::CannotTell(self.refusal(case, log)))?;
        let plan =
            case.setup.plan(&ptx).or_else(|why| unfit(format!("{why:#}; mend the launch file")))?;
        Ok(Built { ptx, plan, flags: unit.flags })
    }

    fn refusal(&self, case: &Case, log: String) -> Obstacle {
        let (name, version, arch) = (&case.name, &self.toolkit.version, self.arch);
        if self.toolkit.lacks(arch) {
            let advice = format!(
                "CUDA {version} does not build for {arch}; name another with --toolkit, or \
                 fetch one with `reduce toolkit install`"
            );
            return Obstacle::Unbuilt { advice, log: String::new() };
        }
        let verb = if case.language.has_front_end() { "compile" } else { "assemble" };
        let advice = format!(
            "{name} does not {verb} for {arch} with CUDA {version}. Give the flags that it \
             needs after `--`, or use --oracle compiler-crash if the compiler is at fault."
        );
        Obstacle::Unbuilt { advice, log: with_users_paths(&log, name.as_ref(), &[]) }
    }

    /// Empty if the executor runs the PTX itself.
    pub fn cubin(&self, tools: &Tools, built: &Built) -> Answer<Vec<u8>> {
        let (arch, executor) = (self.arch, &*self.executor);
        tools
            .assemble(&self.toolkit, &built.ptx, (arch, &built.flags), executor)?
            .map_err(|log| NotShown::CannotTell(Obstacle::unassembled(arch, executor.name(), log)))
    }

    pub fn code<'a>(&'a self, built: &'a Built, cubin: &'a [u8]) -> Code<'a> {
        Code { ptx: &built.ptx, cubin, toolkit: &self.toolkit }
    }

    /// Builds all that a run needs, and tells the executor.
    pub fn announce(&self, tools: &Tools, compiler: Compiler, case: &Case) -> Answer {
        let built = self.compile(tools, compiler, case)?;
        let cubin = self.cubin(tools, &built)?;
        if let Some(simulator) = self.executor.as_simulator() {
            simulator.prefetch(&self.code(&built, &cubin));
        }
        Ok(())
    }

    /// The forms of instruction in a run that the simulator has never been held to.
    pub fn unheld_forms(
        &self,
        tools: &Tools,
        built: &Built,
        budget: u64,
    ) -> Answer<BTreeSet<String>> {
        let cubin = self.cubin(tools, built)?;
        let Some(simulator) = self.executor.as_simulator() else { return Ok(BTreeSet::new()) };
        let mut variants =
            simulator.executed_variants(&self.code(built, &cubin), &built.plan, terms(budget))?;
        variants.retain(|variant| !sass::is_held(variant));
        Ok(variants)
    }

    /// `budget` is in thread-instructions, and does not bind a GPU.
    pub fn run(&self, tools: &Tools, built: &Built, budget: u64) -> Answer<Outcome> {
        let cubin = self.cubin(tools, built)?;
        match tools.run(&*self.executor, &self.code(built, &cubin), &built.plan, terms(budget))? {
            Outcome::Refused(why) => unfit(format!("cannot run {}: {why}", self.describe())),
            outcome => Ok(outcome),
        }
    }

    pub fn describe(&self) -> String {
        self.executor.describe(self.arch)
    }

    /// Tells the builds of a comparison apart.
    pub fn title(&self) -> String {
        let flags = self.flags.iter().map(|flag| format!(" {flag}")).collect::<String>();
        format!("CUDA {} {}{flags}", self.toolkit.version, self.arch.flag())
    }
}

impl Built {
    /// Its result if tensor cores and filters rounded worse than on any card. `None` if it has neither.
    pub fn coarsely_rounded(
        &self,
        tools: &Tools,
        budget: u64,
    ) -> anyhow::Result<Option<Vec<Image>>> {
        if !self.ptx.has(Feature::OpenRounding) {
            return Ok(None);
        }
        let settings = Settings { budget, is_coarse: true, ..Settings::default() };
        Ok(match tools.interpret(&self.ptx, &self.plan, &settings)?.outcome {
            Outcome::Finished { buffers, .. } => Some(buffers),
            _ => None,
        })
    }
}
