//! Doubts about the source: constructs that may allow two correct builds to give different results.

use crate::emulator::interpreter::UnspecifiedBehaviour;
use crate::findings::Kind;
use crate::judge::experiment::stage::Stage;
use serde::Serialize;
use std::fmt;

/// Possibly undefined or unspecified behaviour in the source. The most serious come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourceDoubt {
    /// A finding that is too common in working code to be fatal, or that the user waived.
    Finding(Kind),
    Assumption,
    UndeclaredAssembly,
    Approximation,
    Convergence,
    /// Under another thread schedule, the run trapped or exceeded its limit.
    Schedule,
    ReadOnlyLoad,
    UnspecifiedBehaviour(UnspecifiedBehaviour),
    /// Arithmetic wrapped in the instrumented build, in an expression that is not instrumented.
    Wrap,
    /// The kernel computes with floats, and the wrong and the right bits are both those of a NaN.
    NanBits,
    /// The optimised PTX makes a misaligned access, as it may if a pointer's type overstates its alignment.
    Alignment,
    /// Matters only to a compiler that exploits the aliasing rules.
    PointerCast,
    /// Matters only to a compiler that exploits the range of a float that is converted to an integer.
    Conversion,
    /// Matters only to a compiler that exploits the ranges of `bool` and `enum`.
    ValueRange,
    /// Matters only to a compiler that exploits the bounds of members and rows.
    MemberBounds,
    ConstCast,
    /// An object or a function may be used as a type that it does not have, or no longer has.
    DynamicType,
    /// The bytes of a struct with padding can be accessed as other types.
    Padding,
    /// A front-end warning about undefined behaviour, identified by its number.
    Warning(u32),
}

impl SourceDoubt {
    /// Whether this doubt could explain a right answer that is lost at `stage`.
    pub fn matters_at(self, stage: Stage) -> bool {
        // If the PTX is right, the meaning of the source's arithmetic and types is already fixed.
        let affects_only_the_front_end = match self {
            Self::Finding(kind) if !kind.is_undefined() => return false,
            // Bytes that nothing wrote are not compared.
            Self::Finding(Kind::UnwrittenMember) => return false,
            Self::Finding(Kind::SignedOverflow | Kind::IndeterminateValue) => true,
            Self::Finding(Kind::MemberOverrun | Kind::InvalidValue) => true,
            Self::Conversion | Self::ValueRange | Self::MemberBounds | Self::DynamicType => true,
            Self::Assumption | Self::UndeclaredAssembly | Self::Wrap => true,
            Self::PointerCast | Self::ConstCast | Self::Warning(_) => true,
            _ => false,
        };
        !affects_only_the_front_end || stage != Stage::Machine
    }

    /// Whether the source is known to have an error there, so that only its effect is in question.
    pub fn is_proven(self) -> bool {
        matches!(self, Self::Finding(_) | Self::UndeclaredAssembly | Self::Wrap)
    }

    /// Whether this doubt is about undefined behaviour, and not about a choice between right answers.
    pub fn is_undefined(self) -> bool {
        self.is_proven()
            || matches!(self, Self::Assumption | Self::Warning(_) | Self::DynamicType)
            || matches!(self, Self::PointerCast | Self::ConstCast)
            || matches!(self, Self::Conversion | Self::ValueRange | Self::MemberBounds)
    }

    pub fn breaks_restrict(self) -> bool {
        matches!(self, Self::Finding(kind) if kind.breaks_restrict())
    }

    /// The name in `report.json`.
    pub fn name(self) -> String {
        match self {
            Self::Finding(kind) => kind.to_string(),
            Self::UnspecifiedBehaviour(UnspecifiedBehaviour::Placement) => "placement".into(),
            Self::UnspecifiedBehaviour(UnspecifiedBehaviour::SignOfZero) => "sign-of-zero".into(),
            Self::Warning(_) => "warning".into(),
            other => serde_json::json!(other).as_str().unwrap_or_default().into(),
        }
    }
}

/// Writes a clause that can follow "but".
impl fmt::Display for SourceDoubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finding(kind) => return write!(f, "the checker still finds {kind}"),
            Self::Assumption => "it has an assumption or an attribute that the compiler takes on trust",
            Self::UndeclaredAssembly => {
                "it has inline PTX that does more than it declares (is `volatile` or \"memory\" missing?)"
            }
            Self::Approximation => "it has an approximate function, which a compiler may round otherwise",
            Self::Convergence => "it has an `__activemask()`, whose lanes the compiler may choose",
            Self::Schedule => "it traps or takes too long when its threads run in another order",
            Self::ReadOnlyLoad => "it has an `__ldg`, whose memory nothing may write while the kernel runs",
            Self::UnspecifiedBehaviour(UnspecifiedBehaviour::SignOfZero) => {
                "it has a minimum or maximum of -0 and +0, of which a compiler may take either"
            }
            Self::UnspecifiedBehaviour(_) => {
                "it has arithmetic on the address of a variable, which the compiler may place elsewhere"
            }
            Self::Wrap => "it has integer arithmetic that wraps, and may be signed",
            Self::NanBits => "both results may be NaNs, whose bits are unspecified",
            Self::Alignment => "a pointer may be less aligned than its type requires",
            Self::PointerCast => {
                "it may reach one address as two types, against the aliasing rules"
            }
            Self::Conversion => "it converts a float to an integer type, whose range it may pass",
            Self::ValueRange => "a `bool` or an `enum` in it may get a value that its type lacks",
            Self::MemberBounds => "a pointer into a member or a row may run on into the next",
            Self::ConstCast => "it casts `const` away, and may write a constant",
            Self::DynamicType => {
                "it may use an object or a function as a type that it does not have, or has no more"
            }
            Self::Padding => "it may look at the padding of a struct, whose bytes are unspecified",
            Self::Warning(_) => "the compiler warns of undefined behaviour in it",
        })
    }
}
