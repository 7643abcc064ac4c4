//! Executors: the ways to run a build, and what each can tell.
//!
//! To add one, implement `Executor` in a file of its own, and give its `Place` a line in `PLACES`.

mod gpu;
mod interpreter;
mod simulator;

pub use gpu::{GPU_SEAT, cards, local as local_gpu};
pub use interpreter::interpreter;
pub use simulator::for_target as simulator;

use crate::ptx::launch::divergence::{self, Divergence};
use crate::ptx::launch::{Outcome, Plan};
use crate::ptx::{Arch, Ptx};
use crate::support::cache::Key;
use crate::support::output::one_of;
use crate::toolchain::driver::Card;
use crate::toolchain::toolkit::Toolkit;
use anyhow::Result;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

const PLACES: &[Place] = &[AUTO, interpreter::CPU, simulator::SASS, gpu::LOCAL, gpu::REMOTE];

const AUTO: Place = Place {
    usage: &["auto"],
    parse: |text| {
        let choose = |target| Ok(gpu::local(None, target).unwrap_or_else(|_| interpreter()));
        (text == "auto").then(|| Ok(RunOn { is_auto: true, ..RunOn::new(choose) }))
    },
};

/// The parts that lie between a source and its result, in their order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Witness {
    FrontEnd,
    Ptxas,
    Card,
}

/// A build, as far as its executor needs it.
#[derive(serde::Serialize)]
pub struct Code<'a> {
    #[serde(serialize_with = "text_only")]
    pub ptx: &'a Ptx,
    /// Empty unless the executor names an architecture to assemble for.
    #[serde(with = "serde_bytes")]
    pub cubin: &'a [u8],
    /// What made them.
    #[serde(skip)]
    pub toolkit: &'a Toolkit,
}

/// An executor keeps to the limit that it can measure. Past it, a run is `Outcome::Endless`.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Terms {
    /// Thread-instructions.
    pub budget: u64,
    pub time: Duration,
    /// Put each object at another address than usual, where that is the executor's choice.
    pub is_relocated: bool,
}

/// The defaults are those of an executor that imitates a GPU on the CPU.
pub trait Executor: Send + Sync {
    /// The same for executors that give the same answers, so that one can go on from another's.
    fn identity(&self) -> Key;

    /// Says exactly what ran, so that no run passes for hardware that it was not on.
    fn describe(&self, target: Arch) -> String;

    /// Whether a fault of this part shows in a run.
    fn witnesses(&self, part: Witness) -> bool;

    fn run(&self, code: &Code, plan: &Plan, terms: Terms) -> Result<Outcome>;

    /// What ptxas must assemble `target`'s PTX for. `None` if the PTX itself is run.
    fn assembles_for(&self, _target: Arch) -> Option<Arch> {
        None
    }

    /// The target to build for when the user names none.
    fn usual_target(&self) -> Option<Arch> {
        None
    }

    /// Whether a run always ends in the same way. If not, repeats are evidence, and a run that
    /// passes its time limit may only have been unlucky.
    fn is_deterministic(&self) -> bool {
        true
    }

    /// Whether it can run what is too long or too exotic for the validator's interpreter.
    fn outruns_the_validator(&self) -> bool {
        false
    }

    /// A command that makes this run in a process of its own, for compute-sanitizer to check.
    /// What the command needs is saved in `folder`.
    fn sanitizable(&self, _: &Code, _: &Plan, _folder: &Path) -> Result<Option<Vec<OsString>>> {
        Ok(None)
    }

    /// How a whole program, with its own host code, is made to run here.
    fn program_host(&self) -> Option<ProgramHost> {
        None
    }

    /// Gets ready for the first run. Any trouble shows again there.
    fn warm_up(&self) {}

    /// This build may soon be run. A simulation costs much less if many are announced first.
    fn announce(&self, _: &Code) {}

    /// The forms of instruction that a run executes; `None` if the executor imitates none.
    fn forms_executed(&self, _: &Code, _: &Plan, _: Terms) -> Result<Option<BTreeSet<String>>> {
        Ok(None)
    }

    /// Where the first build's values part from the second's, which is right, and that instruction's text.
    fn first_divergence(
        &self,
        _: [&Code; 2],
        _: &Plan,
        _: divergence::Place,
    ) -> Result<Option<(Divergence, String)>> {
        Ok(None)
    }

    /// The others of its kind on this machine, for experiments.
    fn siblings(&self) -> Vec<Arc<dyn Executor>> {
        Vec::new()
    }

    /// For a report's list of versions, and for no decision.
    fn card(&self) -> Option<&Card> {
        None
    }

    /// As a message names it, after "the".
    fn name(&self) -> &str;

    /// The limit that binds it, in words.
    fn describe_limit(&self, terms: Terms) -> String {
        format!("{} instructions in the {}", terms.budget, self.name())
    }
}

pub struct ProgramHost {
    pub arch: Arch,
    pub environment: Vec<(&'static str, String)>,
}

impl dyn Executor {
    /// Whether it runs machine code with no card.
    pub fn is_simulation(&self) -> bool {
        self.witnesses(Witness::Ptxas) && !self.witnesses(Witness::Card)
    }

    /// Whether it runs the very machine code that `target`'s cards would.
    pub fn is_native(&self, target: Arch) -> bool {
        self.assembles_for(target) == Some(target)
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

/// Values of `--run-on` that lead to one kind of executor.
struct Place {
    usage: &'static [&'static str],
    /// `None` if the text is for another place.
    parse: fn(&str) -> Option<Result<RunOn, String>>,
}

/// A value of `--run-on`. It is parsed at once, and finds its executor when the target is known.
#[derive(Clone)]
pub struct RunOn {
    choose: Arc<Choose>,
    /// The user has left the choice to us.
    pub is_auto: bool,
}

type Choose = dyn Fn(Arch) -> Result<Arc<dyn Executor>> + Send + Sync;

impl RunOn {
    fn new(choose: impl Fn(Arch) -> Result<Arc<dyn Executor>> + Send + Sync + 'static) -> Self {
        Self { choose: Arc::new(choose), is_auto: false }
    }

    pub fn cpu() -> Self {
        Self::new(|_| Ok(interpreter()))
    }

    pub fn choose(&self, target: Arch) -> Result<Arc<dyn Executor>> {
        (self.choose)(target)
    }

    pub fn usage() -> String {
        one_of(PLACES.iter().flat_map(|place| place.usage).copied(), "or")
    }
}

impl FromStr for RunOn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = PLACES.iter().find_map(|place| (place.parse)(text));
        parsed.unwrap_or_else(|| Err(format!("expected {}", Self::usage())))
    }
}
