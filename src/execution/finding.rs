//! What a checked run can hold against a program.

use serde::{Deserialize, Serialize};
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
    WideShift,
    SignedOverflow,
    /// A variable that nothing wrote is computed with or stored, though no result may depend on it.
    IndeterminateValue,
    /// Unordered stores of one and the same value.
    SameValueRace,
    /// Data is read after its flag, with a fence on the writer's side only.
    UnfencedRead,
    /// Some threads exit while the others go on to a barrier.
    ExitBeforeBarrier,
    /// The order in which atomics land decides the result.
    AtomicOrder,
    /// Threads exchange data through a `__restrict__` pointer.
    RestrictExchange,
    /// A `__restrict__` pointer aliases another.
    RestrictAlias,
}

impl Kind {
    /// Whether this alone makes the input the guilty party. The other kinds are common in
    /// working code: an input may have them, and a candidate may not gain them.
    pub fn is_fault(self) -> bool {
        self <= Kind::WideShift
    }

    /// Whether the behaviour is undefined, though it is no fault by itself.
    pub fn is_lesser_hazard(self) -> bool {
        !self.is_fault() && !matches!(self, Kind::ExitBeforeBarrier | Kind::AtomicOrder)
    }

    /// Whether it fails a check that asks for nothing but findings.
    pub fn is_error(self) -> bool {
        self.is_fault() || (self.is_lesser_hazard() && self != Kind::SameValueRace)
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
            WideShift => "keep the count below the value's width",
            SignedOverflow => "compute in an unsigned or a wider type",
            SameValueRace => "let one thread store it, or make the stores atomic",
            UnfencedRead => "put `__syncwarp()` or `__threadfence()` before the second access",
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
