//! Doubts about the evidence: checks that could not be made, or that did not support a verdict.

use crate::judge::experiment::stage::Stage;
use serde::Serialize;
use std::fmt;

/// Evidence that a verdict needs and lacks. The most serious come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EvidenceGap {
    /// The instrumented build did not compile or run, so the errors that only it finds went unchecked.
    #[serde(rename = "unmarked")]
    NotInstrumented,
    /// The fault needs a `__restrict__` that the instrumented build cannot check.
    #[serde(rename = "unchecked-promise")]
    UncheckedRestrict,
    /// The builds differ even when neither is optimised.
    DifferentPrograms,
    /// The builds agree once contraction and fast maths are off.
    Rounding,
    /// The interpreter cannot run the unoptimised PTX.
    Unchecked,
    /// The interpreter cannot run the optimised PTX.
    UnknownStage,
    /// A PTX input, or simulated machine code, is wrong at `ptxas -O0` too.
    Unconfirmed,
    /// The fault shows only on a card of another architecture than the target.
    #[serde(rename = "foreign-card")]
    NonTargetCard,
    /// The fault shows in the simulator, in a run with an instruction variant that was never validated.
    #[serde(rename = "unheld-form")]
    UnvalidatedVariant,
    /// The host compiler's build of the same code does not give the expected value.
    HostDisagrees,
    /// No other architecture, toolkit or host compiler makes an optimised build that is right.
    NoRightBuild,
    /// The oracle does not validate its cases.
    #[serde(rename = "unguarded")]
    NoValidator,
    /// The compiler rejects the source, and does not crash.
    OrdinaryError,
}

impl EvidenceGap {
    /// Whether this gap stands in the way of a verdict on a right answer that is lost at `stage`.
    pub fn matters_at(self, stage: Stage) -> bool {
        // These two question what the source means, which is already fixed if the PTX is right.
        !matches!(self, Self::HostDisagrees | Self::NoRightBuild) || stage != Stage::Machine
    }

    /// The name in `report.json`.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

/// Writes a clause that can follow "but".
impl fmt::Display for EvidenceGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotInstrumented => {
                "overflow, the bounds and lifetimes of locals and `__restrict__` contracts could not all be checked in it"
            }
            Self::UncheckedRestrict => "it needs a `__restrict__` whose contract could not be checked",
            Self::DifferentPrograms => "the builds are different programs",
            Self::Rounding => "the difference may be mere rounding",
            Self::Unchecked => "the interpreter cannot check it",
            Self::UnknownStage => "the interpreter cannot run its optimised PTX",
            Self::Unconfirmed => "the unoptimised cubin is wrong too, and only the interpreter says what is right",
            Self::NonTargetCard => "the card is not the target",
            Self::UnvalidatedVariant => "the simulator has never been validated against a reference on one of its instructions",
            Self::HostDisagrees => "its build for the host does not give the expected value either",
            Self::NoRightBuild => {
                "no optimised build of it is right, for any architecture or with any compiler here"
            }
            Self::NoValidator => "nothing checked that it is a valid program",
            Self::OrdinaryError => "the compiler's message is an ordinary error",
        })
    }
}
