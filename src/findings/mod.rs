//! What a checked run can hold against a program.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// One sentence: which threads did what to which object.
    pub detail: String,
    /// Where, in the user's source. Two entries where two accesses are involved.
    pub sites: Vec<Site>,
    /// For a broken `__restrict__` promise, the number that its marker was given.
    pub promise: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    pub line: u32,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    SharedRace,
    GlobalRace,
    OutOfBounds,
    Misaligned,
    Uninitialised,
    DivergentBarrier,
    BadWarpMask,
    DivisionByZero,
    MissingReturn,
    /// A failed `assert`, or a `trap`.
    Trap,
    /// Unordered `volatile` accesses decide the result.
    ScheduleDependent,
    /// Memory is used while an asynchronous copy or product may still be at work on it.
    UnawaitedCopy,
    /// A bulk copy or a product reads what a thread wrote, with no proxy fence between.
    MissingProxyFence,
    /// A barrier in memory is promised other bytes or arrivals than it gets.
    BarrierCount,
    /// The shared memory of a block that may not have begun, or may have exited.
    AbsentBlock,
    OverlappingCopy,
    /// A dependent launch uses memory before it has waited for the kernel before it.
    UnawaitedLaunch,
    /// Work in two streams, or in a stream and on the host, uses memory in no order.
    StreamRace,
    FalseAssumption,
    /// The target cannot make the launch.
    LaunchLimit,
    /// No thread can go on.
    Deadlock,
    /// A launch or a copy that CUDA refuses, and whose error the program never asks for.
    InvalidCall,
    WideShift,
    SignedOverflow,
    /// A variable that nothing wrote is computed with or stored, though no result may depend on it.
    IndeterminateValue,
    /// Unordered stores of one and the same value.
    SameValueRace,
    /// Data is read after its flag, with a fence on the writer's side only.
    UnfencedRead,
    /// Volatile data is handed over by a flag, with no fence before the flag or too narrow a one.
    MissingFence,
    /// Volatile or atomic data is used after its flag, with a fence on the writer's side only.
    UnfencedVolatile,
    /// A plain read races with atomics, and only seeds or spares one.
    RacyRead,
    /// Volatile or atomic accesses of different sizes meet in no order.
    MixedSizeRace,
    /// Only a shuffle, a vote or a matrix instruction orders the accesses of two lanes.
    MissingSyncwarp,
    /// A barrier or a fence with the scope of a block orders the accesses of two blocks.
    NarrowScope,
    /// A barrier in memory is used with no fence after its initialisation.
    UnfencedInit,
    /// A bulk copy overwrites what threads have used, with no proxy fence between.
    MissingProxyFenceOnReuse,
    /// A thread exits while its bulk store may still be reading shared memory.
    ExitDuringCopy,
    /// Some threads exit while the others go on to a barrier or a collective.
    ExitBeforeBarrier,
    /// The order in which atomics land decides the result.
    AtomicOrder,
    /// Threads exchange data through a `__restrict__` pointer.
    RestrictExchange,
    /// A `__restrict__` pointer aliases another.
    RestrictAlias,
    /// Pointer arithmetic wraps, or leaves its object in a way that an access can follow.
    PointerOverflow,
    /// A pointer that lies outside its object is compared or subtracted.
    PointerComparison,
    /// One address is reached through two arrays, which the compiler takes for two objects.
    StrictAliasing,
    /// An index runs from one member or row into the next.
    MemberOverrun,
    /// An operation gets a value for which C++ does not define it, such as a null reference.
    InvalidValue,
    /// A struct is copied to a buffer with a member that nothing wrote.
    UnwrittenMember,
    /// An access is wider than its variable's declaration allows, but the target's builds align it.
    UnderAligned,
    /// A launch or a copy that CUDA refuses, and whose error the program asks for.
    HandledError,
}

/// How much a finding counts against a program.
#[derive(Clone, Copy, PartialEq)]
enum Severity {
    /// It alone makes the input the guilty party.
    Fatal,
    /// Undefined behaviour that is common in working code.
    Error,
    /// Undefined by the letter, but working libraries rely on it.
    Warning,
    /// Defined, but often a mistake.
    Suspicious,
}

impl Kind {
    fn severity(self) -> Severity {
        use Kind::*;
        match self {
            SharedRace | GlobalRace | OutOfBounds | Misaligned | Uninitialised
            | DivergentBarrier | BadWarpMask | DivisionByZero | MissingReturn | Trap
            | ScheduleDependent | UnawaitedCopy | MissingProxyFence | BarrierCount
            | AbsentBlock | OverlappingCopy | UnawaitedLaunch | StreamRace | FalseAssumption
            | LaunchLimit | Deadlock | InvalidCall | WideShift => Severity::Fatal,
            SignedOverflow | IndeterminateValue | UnfencedRead | MissingFence
            | RestrictExchange | RestrictAlias => Severity::Error,
            UnfencedVolatile
            | RacyRead
            | MixedSizeRace
            | MissingSyncwarp
            | NarrowScope
            | UnfencedInit
            | MissingProxyFenceOnReuse
            | ExitDuringCopy
            | SameValueRace
            | PointerOverflow
            | PointerComparison
            | StrictAliasing
            | MemberOverrun
            | InvalidValue
            | UnwrittenMember
            | UnderAligned => Severity::Warning,
            ExitBeforeBarrier | AtomicOrder | HandledError => Severity::Suspicious,
        }
    }

    /// Whether this alone makes the input the guilty party. The other kinds are common in
    /// working code: an input may have them, and a candidate may not gain them.
    pub fn is_fatal(self) -> bool {
        self.severity() == Severity::Fatal
    }

    /// Whether the behaviour is undefined, so that two right builds may differ.
    pub fn is_undefined(self) -> bool {
        self.severity() != Severity::Suspicious
    }

    /// Whether it fails a check that asks for nothing but findings.
    pub fn is_error(self) -> bool {
        matches!(self.severity(), Severity::Fatal | Severity::Error)
    }

    /// What mostly mends it, for where no change has been tested.
    pub fn advice(self) -> &'static str {
        use Kind::*;
        match self {
            SharedRace => {
                "order the two accesses with `__syncthreads()` or `__syncwarp()`, or make both atomic"
            }
            GlobalRace => {
                "give each thread bytes of its own, make both accesses atomic, or order them with a barrier or another launch"
            }
            OutOfBounds => "check the index against the object's size, or make the object larger",
            Misaligned => "align the object with `alignas`, or use a narrower access",
            Uninitialised | IndeterminateValue => "give it a value before it is read",
            DivergentBarrier | ExitBeforeBarrier => "have every thread reach the same barrier",
            BadWarpMask => {
                "name in the mask exactly the lanes that make the call, and read from those alone"
            }
            DivisionByZero => "check the divisor",
            MissingReturn => "return a value on every path",
            Trap => "find out why the condition fails",
            ScheduleDependent | AtomicOrder => {
                "order the accesses with a barrier, or with atomics and fences"
            }
            UnawaitedCopy => "wait for the copy, and then at a barrier, before its memory is used",
            MissingProxyFence => "put `fence.proxy.async` between the write and the copy",
            BarrierCount => "promise the barrier exactly the arrivals and bytes that it gets",
            AbsentBlock => {
                "synchronise the cluster before the first such access, and after the last"
            }
            OverlappingCopy => "copy through a temporary",
            UnawaitedLaunch => "call `cudaGridDependencySynchronize()` before the access",
            StreamRace => "order the two with an event, or synchronise the first",
            FalseAssumption => "remove the assumption, or make it true",
            LaunchLimit => "keep the launch within that limit",
            Deadlock => "have every thread that is waited for arrive, or write what is polled",
            InvalidCall | HandledError => "give the call arguments that CUDA accepts",
            PointerOverflow | PointerComparison => {
                "compare or check the index, before it is added to the pointer"
            }
            StrictAliasing => {
                "declare one `extern __shared__` array, and derive the others from it"
            }
            MemberOverrun => "check the index against the size of that member or row",
            InvalidValue => "check the value against the range of its type",
            UnwrittenMember => "give the struct an initialiser",
            UnderAligned => "align the variable with `alignas`",
            WideShift => "keep the count below the value's width",
            SignedOverflow => "compute in an unsigned or a wider type",
            SameValueRace => "let one thread store it, or make the stores atomic",
            UnfencedRead => "put `__syncwarp()` or `__threadfence()` before the second access",
            MissingFence => "put `__threadfence()` between the data's store and the flag's",
            UnfencedVolatile => "put `__threadfence()` between the flag's load and the data's use",
            RacyRead => "make the read an atomic load",
            MixedSizeRace => "access these bytes with one size",
            MissingSyncwarp => "put `__syncwarp()` between the two accesses",
            NarrowScope => "give the arrival and the wait, or the fence, the scope `.cluster`",
            UnfencedInit => "put `fence.mbarrier_init.release.cluster` after the initialisation",
            MissingProxyFenceOnReuse => "put `fence.proxy.async` between the access and the copy",
            ExitDuringCopy => "commit the store, and wait with `cp.async.bulk.wait_group.read`",
            RestrictExchange | RestrictAlias => "remove the `__restrict__`",
        }
    }

    pub fn breaks_restrict(self) -> bool {
        matches!(self, Kind::RestrictExchange | Kind::RestrictAlias)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Finding {
    /// Its sites, whichever access came first.
    pub fn lines(&self) -> BTreeSet<Site> {
        self.sites.iter().cloned().collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sites: Vec<_> = self.sites.iter().map(Site::to_string).collect();
        write!(f, "{} at {}: {}", self.kind, sites.join(" and "), self.detail)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
