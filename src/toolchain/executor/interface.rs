//! What every executor can do, what only a GPU or a simulator can do, and what follows from an
//! executor's kind.

use crate::ptx::launch::divergence::{self, Divergence};
use crate::ptx::launch::{Outcome, Plan};
use crate::ptx::{Arch, Ptx};
use crate::support::cache::{self, Key};
use crate::toolchain::driver::Card;
use crate::toolchain::toolkit::Toolkit;
use anyhow::Result;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Runs the launches of a compiled case.
pub trait Executor: Send + Sync {
    fn kind(&self) -> ExecutorKind<'_>;

    /// The name for messages, where it follows "the".
    fn name(&self) -> &str;

    /// A cache key that is equal for executors that give the same results.
    fn identity(&self) -> Key {
        cache::key(&self.name())
    }

    /// Says exactly what ran where, so that no run is mistaken for one on other hardware.
    fn describe(&self, target: Arch) -> String;

    fn run(&self, code: &Code, plan: &Plan, options: RunOptions) -> Result<Outcome>;
}

#[derive(Clone, Copy)]
pub enum ExecutorKind<'a> {
    /// Runs PTX on the CPU.
    Interpreter,
    /// Runs machine code on the CPU.
    Simulator(&'a dyn Simulator),
    Gpu(&'a dyn Gpu),
}

/// What only an executor with a real card can do.
pub trait Gpu {
    fn card(&self) -> &Card;

    /// Starts a context ahead of the first run. An error is ignored, since that run meets it again.
    fn warm_up(&self);

    /// Executors for the other cards in this machine.
    fn other_cards(&self) -> Vec<Arc<dyn Executor>>;

    /// A command that makes this run in a process of its own, for compute-sanitizer to check. The
    /// command's input is saved in `folder`. Returns `None` if the card is in another machine.
    fn replay_command(
        &self,
        code: &Code,
        plan: &Plan,
        folder: &Path,
    ) -> Result<Option<Vec<OsString>>>;
}

/// What only a simulator of machine code can do.
pub trait Simulator {
    /// Says that `code` may soon be run. Disassembling many cubins together is much cheaper.
    fn prefetch(&self, code: &Code);

    /// The instruction variants that a run executes.
    fn executed_variants(
        &self,
        code: &Code,
        plan: &Plan,
        options: RunOptions,
    ) -> Result<BTreeSet<String>>;

    /// Finds the first instruction of the wrong build whose value differs from the right build's,
    /// on the way to the `output` bytes. Also returns that instruction's text.
    fn first_divergence(
        &self,
        wrong_and_right: [&Code; 2],
        plan: &Plan,
        output: divergence::Place,
    ) -> Result<Option<(Divergence, String)>>;
}

/// The components between a source and its result, in order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Component {
    FrontEnd,
    Ptxas,
    Card,
}

/// The compiled code that an executor runs.
#[derive(serde::Serialize)]
pub struct Code<'a> {
    #[serde(serialize_with = "text_only")]
    pub ptx: &'a Ptx,
    /// Empty for an executor that runs the PTX itself.
    #[serde(with = "serde_bytes")]
    pub cubin: &'a [u8],
    /// The toolkit that compiled the code.
    #[serde(skip)]
    pub toolkit: &'a Toolkit,
}

/// The options of one run. An executor applies the limit that it can measure, and a run that
/// exceeds it ends with `Outcome::TimedOut`.
#[derive(Clone, Copy, serde::Serialize)]
pub struct RunOptions {
    /// The limit on the CPU, in instructions summed over all threads.
    pub budget: u64,
    /// The limit on a GPU.
    pub time: Duration,
    /// Puts every object at another address than usual, if the executor chooses the addresses.
    pub is_relocated: bool,
}

/// What a whole program, with its own host code, needs in order to run on a given card.
pub struct ProgramHost {
    pub arch: Arch,
    pub environment: Vec<(&'static str, String)>,
}

impl dyn Executor + '_ {
    pub fn as_gpu(&self) -> Option<&dyn Gpu> {
        match self.kind() {
            ExecutorKind::Gpu(gpu) => Some(gpu),
            _ => None,
        }
    }

    pub fn as_simulator(&self) -> Option<&dyn Simulator> {
        match self.kind() {
            ExecutorKind::Simulator(simulator) => Some(simulator),
            _ => None,
        }
    }

    pub fn card(&self) -> Option<&Card> {
        self.as_gpu().map(Gpu::card)
    }

    /// Whether a bug in `component` can show in this executor's runs.
    pub fn exercises(&self, component: Component) -> bool {
        let last = match self.kind() {
            ExecutorKind::Interpreter => Component::FrontEnd,
            ExecutorKind::Simulator(_) => Component::Ptxas,
            ExecutorKind::Gpu(_) => Component::Card,
        };
        component <= last
    }

    /// The architecture that ptxas must assemble `target`'s PTX for, or `None` if the PTX itself is run.
    pub fn assembles_for(&self, target: Arch) -> Option<Arch> {
        match self.kind() {
            ExecutorKind::Interpreter => None,
            ExecutorKind::Simulator(_) => Some(target),
            ExecutorKind::Gpu(gpu) => {
                let card = gpu.card().arch.number;
                Some(if target.is_meant_for(card) { target } else { target.moved_to(card) })
            }
        }
    }

    /// Whether this executor runs the same machine code as a `target` card would.
    pub fn is_native(&self, target: Arch) -> bool {
        self.assembles_for(target) == Some(target)
    }

    pub fn is_simulation(&self) -> bool {
        self.as_simulator().is_some()
    }

    /// Whether a run always ends in the same way. If not, repeating a run adds evidence, and one
    /// that exceeds its time limit may only have been unlucky.
    pub fn is_deterministic(&self) -> bool {
        self.as_gpu().is_none()
    }

    /// Whether this executor can run cases that are too long for the interpreter, or that it does
    /// not support.
    pub fn runs_beyond_the_interpreter(&self) -> bool {
        self.as_gpu().is_some()
    }

    /// Returns `None` unless this executor is a card in this machine.
    pub fn program_host(&self) -> Option<ProgramHost> {
        let Card { ordinal, arch, host: None, .. } = *self.card()? else { return None };
        let selection = (ordinal != 0).then(|| ("CUDA_VISIBLE_DEVICES", ordinal.to_string()));
        Some(ProgramHost { arch, environment: Vec::from_iter(selection) })
    }

    /// Describes the limit in `options` that applies to this executor.
    pub fn describe_limit(&self, options: RunOptions) -> String {
        match self.kind() {
            ExecutorKind::Gpu(_) => format!("{} s on the GPU", options.time.as_secs()),
            _ => format!("{} instructions in the {}", options.budget, self.name()),
        }
    }
}

impl serde::Serialize for dyn Executor {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.identity().serialize(serializer)
    }
}

fn text_only<S: serde::Serializer>(ptx: &&Ptx, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&ptx.text)
}
