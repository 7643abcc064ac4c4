//! Oracles: whether a case still shows the fault.
//!
//! To add one, implement `Oracle` in a file of its own and give it a `Spec` and a line in `Plan`.

pub mod compare;
pub mod crash;
pub mod guard;
pub mod hazard;
pub mod marks;
mod options;
pub mod program;
pub mod sanitizer;
mod script;
pub mod side;
pub mod sides;
pub mod signature;
pub mod unchecked;
mod wrong_answer;

pub use options::{Options, Spec};

use crate::cache::Key;
use crate::case::Case;
use crate::exit::Stop;
use crate::lab::{Lab, NoAnswer};
use crate::search::Depth;
use crate::toolkit::{self, Arch};
use anyhow::Result;
use sides::Sides;

pub trait Oracle: Send + Sync {
    /// Stands for all that its answers depend on, but for the case.
    fn key(&self) -> Key;

    /// An error unless the case shows the fault. `answered` tells a no from the machine's trouble.
    fn test(&self, lab: &Lab, case: &Case, depth: Depth) -> Result<()>;

    /// `case` is the best so far: later ones are held to it, and may be tested by quicker means.
    fn adopt(&mut self, _lab: &Lab, _case: &Case) -> Result<()> {
        Ok(())
    }

    /// The same oracle with the real nvcc for every build, if it ever uses less.
    fn without_shortcuts(&self) -> Option<Box<dyn Oracle>> {
        None
    }

    /// `case` is the result: what only the input needed can go.
    fn settle(&mut self, _lab: &Lab, _case: &Case) -> Result<()> {
        Ok(())
    }

    /// Whether `Depth` makes no difference.
    fn has_one_depth(&self) -> bool {
        false
    }

    /// Whether an answer holds beyond the run that got it.
    fn is_repeatable(&self) -> bool {
        true
    }

    fn subject(&self) -> Question<'_>;
}

/// What an oracle asks, for triage to ask more about.
pub enum Question<'a> {
    WrongAnswer(&'a Sides),
    Program(&'a program::Program),
    Hazard(&'a hazard::Hazard),
    Crash(&'a crash::Crash),
    Script,
}

/// An oracle that has seen the fault in the input.
pub struct Started {
    pub oracle: Box<dyn Oracle>,
    pub case: Case,
    /// How the fault shows, in a line.
    pub evidence: String,
    /// What the user should know before the search begins.
    pub notes: Vec<String>,
}

/// `None` where the case is to blame, or no answer was had. Other errors stop the run.
pub fn answered<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is::<NoAnswer>() => Ok(None),
        Err(error)
            if error.downcast_ref().is_some_and(|stop| !matches!(stop, Stop::Interrupted)) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The options, with their toolkits and executors found.
pub struct Plan {
    pub options: Options,
    pub target: Option<Arch>,
    /// Only where the oracle launches kernels.
    pub sides: Option<Sides>,
}

impl Plan {
    pub fn new(options: &Options, target: Option<Arch>) -> Result<Self> {
        let launches = matches!(options.spec, Spec::BadOn(_) | Spec::Differs | Spec::Hazard);
        Ok(Self {
            options: options.clone(),
            target,
            sides: launches.then(|| options.sides(target)).transpose()?,
        })
    }

    /// Asks the oracle about the input. The error says why the fault does not show.
    pub fn start(&self, lab: &Lab, case: Case) -> Result<Started> {
        let options = &self.options;
        match (&options.spec, &self.sides) {
            (Spec::Script(path), _) => script::Script::start(path, case),
            (Spec::Hazard, Some(sides)) => hazard::Hazard::start(lab, sides.guard.clone(), case),
            (_, Some(sides)) => wrong_answer::WrongAnswer::start(lab, sides.clone(), case),
            (spec, None) => {
                let build = (toolkit::find(options.toolkit.as_deref())?, self.target);
                let hang_after = (*spec == Spec::Hang).then_some(options.hang_after);
                crash::Crash::start(lab, build, options.pattern.as_ref(), hang_after, case)
            }
        }
    }
}
