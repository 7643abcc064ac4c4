//! What keeps a source from being called valid. The validator lists a case's doubts, the search lets no
//! candidate gain one, and the verdict blames no compiler while one is left.

use super::Stage;
use super::validator::SEEN_BY_MARKS;
use crate::emulator::interpreter::UnspecifiedBehaviour;
use crate::findings::{Kind, Site};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// A finding of the checker that is too common to be a fault by itself, or that was waived.
    Finding(Kind),
    Assumption,
    UndeclaredAssembly,
    Approximation,
    Convergence,
    /// Under another schedule the run faulted, or was given up.
    Schedule,
    ReadOnlyLoad,
    UnspecifiedBehaviour(UnspecifiedBehaviour),
    /// Arithmetic wrapped in the instrumented build, at a place that has no mark.
    Wrap,
    /// The kernel computes with floats, and the wrong and the right bits are both those of a NaN.
    NanBits,
    /// The optimised PTX makes a misaligned access, as it may if a pointer's type promises too much.
    Alignment,
    /// The instrumented build did not compile or run, so what only it can see went unchecked.
    NotInstrumented,
    /// The fault needs a `__restrict__` of a form that the instrumented build cannot follow.
    UncheckedPromise,
    /// It matters only to a compiler that makes use of the aliasing rules.
    PointerCast,
    /// As that, these three matter only to a compiler that makes use of ranges and bounds.
    Conversion,
    ValueRange,
    MemberBounds,
    ConstCast,
    /// An object or a function may be used as a type that it does not have, or has no more.
    DynamicType,
    /// The bytes of a struct with padding can be reached as other types.
    Padding,
    /// By the front end's number for it.
    Warning(u32),
    // The rest are about the experiment, and have no line of their own.
    /// The builds differ even when neither is optimised.
    DifferentPrograms,
    /// The builds agree once contraction and fast maths are off.
    Rounding,
    /// The interpreter cannot run the unoptimised PTX.
    Unchecked,
    /// It cannot run the optimised PTX.
    UnknownStage,
    /// PTX, or simulated code, is wrong at `ptxas -O0` too.
    Unconfirmed,
    /// The fault shows only on a card that is not the target.
    ForeignCard,
    /// It shows in the simulator, in a run with a form of instruction that was held to nothing.
    UnheldForm,
    /// The host compiler's build of the same code does not give the expected value.
    HostDisagrees,
    /// No other architecture, toolkit or host compiler makes an optimised build that is right.
    NoRightBuild,
    /// The oracle is one that has no validator.
    Unguarded,
    /// The compiler refuses the source, and does not crash.
    OrdinaryError,
    Unfinished,
}

/// Each doubt of a case, with its places in the source where they are known.
#[derive(Clone, Debug, Default)]
pub struct Doubts(BTreeMap<Doubt, Vec<Site>>);

impl Doubt {
    /// Whether it could explain a right answer that is lost at `stage`.
    pub fn matters_at(self, stage: Stage) -> bool {
        // Right PTX has already settled what the source's arithmetic and types mean.
        let is_about_the_source = match self {
            Self::Finding(kind) if !kind.is_undefined() => return false,
            // Bytes that nothing wrote are not compared.
            Self::Finding(Kind::UnwrittenMember) => return false,
            Self::Finding(Kind::SignedOverflow | Kind::IndeterminateValue) => true,
            Self::Finding(Kind::MemberOverrun | Kind::InvalidValue) => true,
            Self::Conversion | Self::ValueRange | Self::MemberBounds => true,
            Self::DynamicType | Self::NoRightBuild => true,
            Self::Assumption | Self::UndeclaredAssembly | Self::Wrap => true,
            Self::PointerCast | Self::ConstCast | Self::Warning(_) | Self::HostDisagrees => true,
            _ => false,
        };
        !is_about_the_source || stage != Stage::Machine
    }

    /// Whether the source is known to be wrong there, and only the harm is in question.
    pub fn is_proven(self) -> bool {
        matches!(self, Self::Finding(_) | Self::UndeclaredAssembly | Self::Wrap)
    }

    /// Whether it is about undefined behaviour, and not about a choice between right answers.
    pub fn is_undefined(self) -> bool {
        self.is_proven()
            || matches!(self, Self::Assumption | Self::Warning(_) | Self::DynamicType)
            || matches!(self, Self::PointerCast | Self::ConstCast)
            || matches!(self, Self::Conversion | Self::ValueRange | Self::MemberBounds)
    }

    /// As `report.json` has it.
    pub fn name(self) -> String {
        match self {
            Self::Finding(kind) => kind.to_string(),
            Self::UnspecifiedBehaviour(UnspecifiedBehaviour::Placement) => "placement".into(),
            Self::UnspecifiedBehaviour(UnspecifiedBehaviour::SignOfZero) => "sign-of-zero".into(),
            Self::Warning(_) => "warning".into(),
            plain => serde_json::json!(plain).as_str().unwrap_or_default().into(),
        }
    }

    pub fn breaks_restrict(self) -> bool {
        matches!(self, Self::Finding(kind) if kind.breaks_restrict())
    }
}

impl Doubts {
    pub fn add(&mut self, doubt: Doubt, sites: impl IntoIterator<Item = Site>) {
        self.0.entry(doubt).or_default().extend(sites);
    }

    /// Adds nothing where there is no place.
    pub fn add_at(&mut self, doubt: Doubt, sites: impl IntoIterator<Item = Site>) {
        sites.into_iter().for_each(|site| self.add(doubt, [site]));
    }

    pub fn only(doubt: Doubt) -> Self {
        Self([(doubt, Vec::new())].into())
    }

    pub fn retain(&mut self, is_left: impl Fn(Doubt) -> bool) {
        self.0.retain(|doubt, _| is_left(*doubt));
    }

    pub fn sites(&self, doubt: Doubt) -> &[Site] {
        self.0.get(&doubt).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, doubt: Doubt) -> bool {
        self.0.contains_key(&doubt)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Doubt, &[Site])> {
        self.0.iter().map(|(doubt, sites)| (*doubt, &sites[..]))
    }

    /// What the search compares. Most real code has a cast, so casts are counted.
    fn tally(&self) -> impl Iterator<Item = (Doubt, usize)> {
        self.iter().map(|(it, sites)| {
            (it, if matches!(it, Doubt::PointerCast | Doubt::ConstCast) { sites.len() } else { 1 })
        })
    }

    /// The first that this has and `allowed` lacks.
    pub fn gained_over(&self, allowed: &Doubts) -> Option<Doubt> {
        // A case that was too long for the marks may have had these all along.
        let was_unseen = |doubt| {
            allowed.has(Doubt::NotInstrumented)
                && matches!(doubt, Doubt::Finding(kind) if SEEN_BY_MARKS.contains(&kind))
        };
        let is_allowed = |doubt, count| {
            was_unseen(doubt)
                || allowed.tally().any(|(other, most)| other == doubt && count <= most)
        };
        self.tally().find(|&(doubt, count)| !is_allowed(doubt, count)).map(|(doubt, _)| doubt)
    }

    pub fn forget_broken_promises(&mut self) {
        self.0.retain(|doubt, _| !doubt.breaks_restrict());
    }
}

/// For an oracle's key, which must not change when only the lines do.
impl Serialize for Doubts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Vec::from_iter(self.tally()).serialize(serializer)
    }
}

/// A clause that can follow "but".
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finding(kind) => return write!(f, "the checker still finds {kind}"),
            Self::Assumption => "it has an assumption or an attribute that the compiler takes on trust",
            Self::UndeclaredAssembly => {
                "it has inline PTX that does more than it declares (is `volatile` or \"memory\" missing?)"
            }
            Self::Approximation => "it has an approximate function, which a compiler may round otherwise",
            Self::Convergence => "it has an `__activemask()`, whose lanes the compiler may choose",
            Self::Schedule => "it faults or takes too long when its threads run in another order",
            Self::ReadOnlyLoad => "it has an `__ldg`, whose memory nothing may write while the kernel runs",
            Self::UnspecifiedBehaviour(UnspecifiedBehaviour::SignOfZero) => {
                "it has a minimum or maximum of -0 and +0, of which a compiler may take either"
            }
            Self::UnspecifiedBehaviour(_) => {
                "it has arithmetic on the address of a variable, which the compiler may place elsewhere"
            }
            Self::Wrap => "it has integer arithmetic that wraps, and may be signed",
            Self::NanBits => "both results may be NaNs, whose bits are not promised",
            Self::Alignment => "a pointer may be less aligned than its type promises",
            Self::NotInstrumented => {
                "overflow, the bounds and lives of locals and `__restrict__` promises could not all be checked in it"
            }
            Self::UncheckedPromise => "it needs a `__restrict__` whose promise could not be checked",
            Self::PointerCast => {
                "it may reach one address as two types, against the aliasing rules"
            }
            Self::Conversion => "it converts a float to an integer type, whose range it may pass",
            Self::ValueRange => "a `bool` or an `enum` in it may get a value that its type lacks",
            Self::MemberBounds => "a pointer into a member or a row may run on into the next",
            Self::DynamicType => {
                "it may use an object or a function as a type that it does not have, or has no more"
            }
            Self::NoRightBuild => {
                "no optimised build of it is right, for any architecture or with any compiler here"
            }
            Self::ConstCast => "it casts `const` away, and may write a constant",
            Self::Padding => "it may look at the padding of a struct, whose bytes are not promised",
            Self::DifferentPrograms => "the builds are different programs",
            Self::Rounding => "the difference may be mere rounding",
            Self::Unchecked => "the interpreter cannot check it",
            Self::UnknownStage => "the interpreter cannot run its optimised PTX",
            Self::Unconfirmed => "the unoptimised cubin is wrong too, and only the interpreter says what is right",
            Self::ForeignCard => "the card is not the target",
            Self::UnheldForm => "the simulator has never been held to a reference on one of its instructions",
            Self::HostDisagrees => "its build for the host does not give the expected value either",
            Self::Unguarded => "nothing checked that it is a valid program",
            Self::OrdinaryError => "the compiler's message is an ordinary error",
            Self::Unfinished => "the run has not ended",
            Self::Warning(_) => "the compiler warns of undefined behaviour in it",
        })
    }
}
