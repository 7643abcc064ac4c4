//! What an oracle can say about a case. A "no" is an answer like any other: errors are for bad input
//! and for failures of the machine that end the run.

use crate::findings::Finding;
use crate::ptx::Arch;
use crate::support::exit::NoAnswer;
use anyhow::Result;
use std::fmt;

/// Why the fault does not show.
#[derive(Debug, Default)]
pub struct Absence {
    pub why: String,
    /// Undefined behaviour that did no harm in these builds.
    pub non_fatal: Findings,
    /// The case is valid and could be tested. It only lacks the fault.
    pub is_valid_without_fault: bool,
}

/// The source is wrong whatever the compiler does.
#[derive(Debug)]
pub enum SourceFault {
    Checked(Findings, RunEnd),
    /// The log of compute-sanitizer.
    Sanitizer(String),
}

#[derive(Debug, Default)]
pub struct Findings {
    pub list: Vec<Finding>,
    /// A fix for the first finding.
    pub fix: Option<Box<Fix>>,
    /// The recorded launch that has them, such as "launch 3 of the program, of scan".
    pub launch: Option<String>,
}

/// How far the run that made the findings came.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunEnd {
    /// It ran to its end, so a waiver would leave a result to compare.
    Finished,
    Stopped,
    /// The target would not have launched it.
    NotBegun,
    /// It stopped at an unmapped address. That is the last finding.
    UnmappedAddress,
    /// The findings involve the host or two launches, so no single case has them.
    BetweenLaunches,
}

/// A change that was tested on the user's own source.
#[derive(Clone, Debug)]
pub struct Fix {
    /// What to do, with nothing of the user's source in it, so that it can go in the archive.
    pub action: String,
    /// What to do, with the user's files and lines.
    pub advice: String,
    /// `None` if the change is a compiler flag.
    pub patch: Option<Vec<u8>>,
    /// The source may be at fault, and this is not known to remove the cause.
    pub may_only_hide: bool,
}

/// Why a case could not be tested.
#[derive(Debug)]
pub enum Obstacle {
    /// The source does not compile. `advice` is one line, and `log` is the compiler's.
    DoesNotCompile { advice: String, log: String },
    /// ptxas refuses the PTX for the card at hand.
    DoesNotAssemble { advice: String, log: String },
    /// The kernel can be checked where it stands, but no reproducer could launch it.
    Unnameable(String),
    /// The source does not match its launch, or cannot be run here.
    Unusable(String),
    /// The launch would take about so many thread-instructions, which is too many to interpret.
    TooLong(u64),
    /// The program does something that a recording cannot hold.
    NotCovered(String),
    /// The machine is the reason and not the case, so this is never cached.
    Machine(String),
}

/// `Ok` if the fault shows. Each step towards an answer returns one, so that `?` skips the steps that
/// are left.
pub type Answer<T = ()> = Result<T, NotShown>;

/// Every other answer, or an error that ends the run.
#[derive(Debug)]
pub enum NotShown {
    Absent(Absence),
    SourceFault(SourceFault),
    CannotTell(Obstacle),
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for NotShown {
    fn from(error: E) -> Self {
        match error.into().downcast() {
            Ok(NoAnswer(why)) => NotShown::CannotTell(Obstacle::Machine(why)),
            Err(error) => NotShown::Error(error),
        }
    }
}

impl NotShown {
    /// The reason in one line, for the log.
    pub fn summary(&self) -> String {
        if let Self::CannotTell(obstacle) = self
            && let Some(error) = obstacle.first_error()
        {
            return format!("it does not build: {}", error.trim());
        }
        if let Self::SourceFault(fault) = self
            && let Some(finding) = fault.findings().first()
        {
            return finding.to_string();
        }
        self.to_string().lines().next().unwrap_or_default().to_owned()
    }

    /// For a step that is known to succeed, so that any other answer is an error.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Error(error) => error,
            answer => anyhow::anyhow!("{answer}"),
        }
    }
}

impl Obstacle {
    pub fn does_not_assemble(target: Arch, executor: &str, log: String) -> Self {
        Self::DoesNotAssemble {
            advice: format!("ptxas cannot assemble the {target} PTX for the {executor}"),
            log,
        }
    }

    /// The line of a compiler's log that holds its first error.
    pub fn first_error(&self) -> Option<&str> {
        let (Self::DoesNotCompile { log, .. } | Self::DoesNotAssemble { log, .. }) = self else {
            return None;
        };
        log.lines().find(|line| line.contains("error") || line.contains("fatal"))
    }
}

impl SourceFault {
    pub fn checked(list: Vec<Finding>, reach: RunEnd) -> Self {
        Self::Checked(Findings { list, ..Findings::default() }, reach)
    }

    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Checked(findings, _) => &findings.list,
            Self::Sanitizer(_) => &[],
        }
    }

    /// The access to an unmapped address that ended the run. Memory that a recording lacks may cause one.
    pub fn unmapped_access(&self) -> Option<&Finding> {
        self.findings().last().filter(|_| matches!(self, Self::Checked(_, RunEnd::UnmappedAddress)))
    }
}

impl Absence {
    /// Merges the answer for a later launch of the same program.
    pub fn add(&mut self, later: Absence) {
        self.why = later.why;
        for finding in later.non_fatal.list {
            if !self
                .non_fatal
                .list
                .iter()
                .any(|it| (it.kind, &it.sites) == (finding.kind, &finding.sites))
            {
                self.non_fatal.list.push(finding);
            }
        }
    }
}

/// `None` for any other answer. Unlike `Result::ok`, it passes an error on.
pub fn optional<T>(answer: Answer<T>) -> Result<Option<T>> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(NotShown::Error(error)) => Err(error),
        Err(_) => Ok(None),
    }
}

pub fn shows<T>(answer: Answer<T>) -> Result<bool> {
    Ok(optional(answer)?.is_some())
}

pub fn does_not_show<T>(why: impl Into<String>) -> Answer<T> {
    Err(NotShown::Absent(Absence { why: why.into(), ..Absence::default() }))
}

pub fn fault_is_gone<T>(why: impl Into<String>) -> Answer<T> {
    Err(NotShown::Absent(Absence {
        why: why.into(),
        is_valid_without_fault: true,
        ..Absence::default()
    }))
}

pub fn cannot_tell<T>(obstacle: Obstacle) -> Answer<T> {
    Err(NotShown::CannotTell(obstacle))
}

pub fn unusable<T>(why: impl Into<String>) -> Answer<T> {
    cannot_tell(Obstacle::Unusable(why.into()))
}

pub fn no_answer<T>(why: impl Into<String>) -> Answer<T> {
    cannot_tell(Obstacle::Machine(why.into()))
}

/// As `anyhow::bail!`, in a function that returns an `Answer`.
macro_rules! fail {
    ($($text:tt)*) => { return Err($crate::toolchain::answer::NotShown::Error(anyhow::anyhow!($($text)*))) };
}
pub(crate) use fail;

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DoesNotCompile { advice, log } if log.is_empty() => f.write_str(advice),
            Self::DoesNotCompile { advice, log } | Self::DoesNotAssemble { advice, log } => {
                write!(f, "{advice}\n{log}")
            }
            Self::TooLong(steps) => write!(
                f,
                "the launch would take about {:.0e} instructions in the interpreter, and the blocks that were \
                 tried show no fault. Make it smaller, or use a GPU. `reduce sanitize` checks it whole",
                *steps as f64
            ),
            Self::NotCovered(what) => write!(f, "recording does not cover {what}"),
            Self::Unnameable(why) | Self::Unusable(why) | Self::Machine(why) => f.write_str(why),
        }
    }
}

impl fmt::Display for SourceFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the source has a fault of its own")?;
        match self {
            Self::Checked(..) => Ok(()),
            Self::Sanitizer(log) => {
                write!(f, ", which compute-sanitizer found in its unoptimised build:\n{log}")
            }
        }
    }
}

impl fmt::Display for NotShown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent(absence) => f.write_str(&absence.why),
            Self::SourceFault(fault) => fault.fmt(f),
            Self::CannotTell(obstacle) => obstacle.fmt(f),
            Self::Error(error) => write!(f, "{error:#}"),
        }
    }
}
