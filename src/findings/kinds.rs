//! Every kind of finding, with its name, severity, message, help and documentation.
//! `docs/findings.md` and the SARIF rules are generated from the table in this file.

use crate::ptx::Producer;
use serde::{Deserialize, Serialize};
use std::fmt;

/// How much a finding counts against a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Enough by itself to blame the source, and not the compiler.
    Fatal,
    /// Undefined behaviour that is common in working code.
    Error,
    /// Formally undefined behaviour that working libraries rely on.
    Warning,
    /// Defined behaviour that is often a mistake.
    Suspicious,
}

/// One row of the table of kinds.
pub struct KindInfo {
    /// The stable name, as in `--waive` and in JSON.
    pub name: &'static str,
    pub severity: Severity,
    /// A one-line description.
    pub message: &'static str,
    /// What usually fixes the problem. It is shown when no fix has been tested.
    pub help: &'static str,
    /// Exactly when the kind is reported.
    pub documentation: &'static str,
    /// The label of every site but the one at which the problem was detected.
    pub related_label: &'static str,
    /// A page under `docs/` that says more.
    pub see_also: Option<&'static str>,
}

/// Defines `Kind` and `Kind::info`. A row's doc comment becomes its `documentation`.
macro_rules! kinds {
    (@or $default:expr) => { $default };
    (@or $default:expr, $given:expr) => { $given };
    ($(
        $(#[doc = $documentation:literal])+
        $variant:ident($name:literal, $severity:ident) {
            message: $message:literal,
            help: $help:literal,
            $(related_label: $related_label:literal,)?
            $(see_also: $see_also:literal,)?
        }
    )+) => {
        /// `Ord` only gives sets and reports a stable order. For importance, use `severity`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, clap::ValueEnum)]
        pub enum Kind {$(
            #[doc = $message]
            #[serde(rename = $name)]
            #[value(name = $name)]
            $variant,
        )+}

        impl Kind {
            pub fn info(self) -> &'static KindInfo {
                match self {$(
                    Self::$variant => const {
                        &KindInfo {
                            name: $name,
                            severity: Severity::$severity,
                            message: $message,
                            help: $help,
                            documentation: concat!($($documentation),+).trim_ascii_start(),
                            related_label: kinds!(@or "the other access is here" $(, $related_label)?),
                            see_also: kinds!(@or None $(, Some($see_also))?),
                        }
                    },
                )+}
            }
        }
    };
}

kinds! {
    /// Two accesses to one byte, one of them a write, have no happens-before order. Barriers,
    /// `__syncwarp`, fences with flags, acquire and release, and launch order establish one.
    SharedRace("shared-race", Fatal) {
        message: "Data race in shared memory",
        help: "order the two accesses with `__syncthreads()` or `__syncwarp()`, or make both atomic",
    }

    /// Two accesses to one byte, one of them a write, have no happens-before order. Barriers,
    /// `__syncwarp`, fences with flags, acquire and release, and launch order establish one.
    GlobalRace("global-race", Fatal) {
        message: "Data race in global memory",
        help: "give each thread bytes of its own, make both accesses atomic, or order them with a barrier or another launch",
    }

    /// An access lies outside its own buffer, variable, local or allocation. This includes a use
    /// after `free`, after a local's scope or after a temporary's statement, a write to a constant,
    /// and a stack overflow. It ends the run.
    OutOfBounds("out-of-bounds", Fatal) {
        message: "Out-of-bounds access",
        help: "check the index against the object's size, or make the object larger",
    }

    /// An access is not aligned to its size, which ends the run. Or it is wider than the alignment
    /// that its variable's declaration guarantees, wherever this build put the variable. A shared
    /// variable that the target's build aligns is only `under-aligned`.
    Misaligned("misaligned", Fatal) {
        message: "Misaligned access",
        help: "align the object with `alignas`, or use a narrower access",
        related_label: "and here",
    }

    /// A bit that nothing wrote reaches a branch, an address, printed text, a final buffer, or an
    /// operand such as a cache policy or a descriptor. Copies of padding do not count.
    Uninitialised("uninitialised", Fatal) {
        message: "Use of an uninitialised value",
        help: "give it a value before it is read",
        related_label: "the value comes from here",
    }

    /// Threads wait at different `__syncthreads()` calls, or at a barrier that never gets all its
    /// arrivals.
    DivergentBarrier("divergent-barrier", Fatal) {
        message: "Threads do not reach the same barrier",
        help: "have every thread reach the same barrier",
        related_label: "and here",
    }

    /// A lane is not in its own mask, waits for lanes that never come, or uses a value shuffled
    /// from an absent lane. Or a matrix instruction lacks a lane.
    BadWarpMask("bad-warp-mask", Fatal) {
        message: "Wrong lane mask in a warp operation",
        help: "name in the mask exactly the lanes that make the call, and read from those alone",
        related_label: "the value comes from here",
    }

    /// The divisor of an integer division or remainder is zero.
    DivisionByZero("division-by-zero", Fatal) {
        message: "Integer division by zero",
        help: "check the divisor",
    }

    /// A function with a result ends without `return`.
    MissingReturn("missing-return", Fatal) {
        message: "Missing `return`",
        help: "return a value on every path",
    }

    /// An `assert` fails, or a thread executes `trap`, as in a grid-wide barrier of a launch that
    /// is not cooperative.
    Trap("trap", Fatal) {
        message: "The kernel traps",
        help: "find out why the condition fails",
    }

    /// Another schedule gives another result. The cause is `volatile` accesses in no order with
    /// each other or with atomics, a plain read before an atomic, or a block that signals too
    /// early.
    ScheduleDependent("schedule-dependent", Fatal) {
        message: "The result depends on thread scheduling",
        help: "order the accesses with a barrier, or with atomics and fences",
        see_also: "interpreter.md#scheduling",
    }

    /// Memory is used while an asynchronous copy or a `wgmma` may still be accessing it. That
    /// includes a copy's source and its tensor map.
    UnawaitedCopy("unawaited-copy", Fatal) {
        message: "Memory is used before an asynchronous operation completes",
        help: "wait for the copy, and then at a barrier, before its memory is used",
    }

    /// A bulk copy or a `wgmma` reads what a thread wrote, with no `fence.proxy.async` for that
    /// state space between. Or it uses a tensor map that was written and not released and acquired.
    MissingProxyFence("missing-proxy-fence", Fatal) {
        message: "Missing proxy fence before an asynchronous read",
        help: "put `fence.proxy.async` between the write and the copy",
    }

    /// An `mbarrier` gets other bytes or arrivals than it expects, and so never completes, which
    /// ends the run. Or a warp arrives twice at a named barrier before it completes.
    BarrierCount("barrier-count", Fatal) {
        message: "Wrong arrival or byte count at a barrier",
        help: "make the barrier expect exactly the arrivals and bytes that it gets",
        related_label: "and here",
    }

    /// The shared memory of another block is used when that block may not have started, or may have
    /// exited.
    AbsentBlock("absent-block", Fatal) {
        message: "Access to the shared memory of a block that may not be running",
        help: "synchronise the cluster before the first such access, and after the last",
    }

    /// The source and destination ranges of a `memcpy` overlap.
    OverlappingCopy("overlapping-copy", Fatal) {
        message: "Overlapping `memcpy`",
        help: "copy through a temporary",
    }

    /// A programmatic dependent launch uses a byte in no order with the kernel before it, because
    /// it has not yet waited for that kernel.
    UnawaitedLaunch("unawaited-launch", Fatal) {
        message: "A dependent launch does not wait for the previous kernel",
        help: "call `cudaGridDependencySynchronize()` before the access",
        see_also: "programs.md#streams",
    }

    /// Operations in two streams, or in a stream and on the host, use one byte in no order.
    StreamRace("stream-race", Fatal) {
        message: "Data race between streams",
        help: "order the two with an event, or synchronise the first",
        see_also: "programs.md#streams",
    }

    /// The condition of a `__builtin_assume` is false, or a `__builtin_unreachable` is reached.
    FalseAssumption("false-assumption", Fatal) {
        message: "False assumption",
        help: "remove the assumption, or make it true",
    }

    /// The target architecture cannot make the launch.
    LaunchLimit("launch-limit", Fatal) {
        message: "The launch exceeds a limit of the target",
        help: "keep the launch within that limit",
        see_also: "oracles.md#targets",
    }

    /// Every thread waits at a barrier, or polls memory that no thread changes any more. It ends
    /// the run.
    Deadlock("deadlock", Fatal) {
        message: "Deadlock",
        help: "have every thread that is waited for arrive, or write what is polled",
        related_label: "a thread waits here, or wrote last",
        see_also: "interpreter.md#deadlocks",
    }

    /// CUDA rejects a program's launch, copy, fill or free, and the program never asks for the
    /// error.
    InvalidCall("invalid-call", Fatal) {
        message: "CUDA rejects a call, and the error is ignored",
        help: "give the call arguments that CUDA accepts",
        see_also: "programs.md",
    }

    /// An integer is shifted by its width or more. Shifts count only in the user's own C++.
    WideShift("wide-shift", Fatal) {
        message: "Shift count out of range",
        help: "keep the count below the value's width",
    }

    /// Signed arithmetic overflows, also in `abs` and the toolkit's `plus` and `accumulate`, or the
    /// minimum integer is divided by -1.
    SignedOverflow("signed-overflow", Error) {
        message: "Signed integer overflow",
        help: "compute in an unsigned or a wider type",
    }

    /// A variable that nothing wrote is computed with, or stored outside its thread, and no result
    /// depends on it. An output of inline assembly counts as written.
    IndeterminateValue("indeterminate-value", Error) {
        message: "Use of an uninitialised value that affects no result",
        help: "give it a value before it is read",
    }

    /// Unordered stores write one value. Stores that the toolkit makes in its own shared memory do
    /// not count.
    SameValueRace("same-value-race", Warning) {
        message: "Data race between stores of the same value",
        help: "let one thread store it, or make the stores atomic",
    }

    /// Only a flag with no fence after it, a shuffle or a vote orders two accesses. None of those
    /// orders memory.
    UnfencedRead("unfenced-read", Error) {
        message: "Accesses are ordered without a memory fence",
        help: "put `__syncwarp()` or `__threadfence()` before the second access",
    }

    /// A flag publishes `volatile` data with no fence before it, or with one of too narrow a scope.
    MissingFence("missing-fence", Error) {
        message: "Missing fence before a flag is set",
        help: "put `__threadfence()` between the data's store and the flag's",
    }

    /// `volatile` or atomic data is read after its flag, with a fence on the writer's side only.
    UnfencedVolatile("unfenced-volatile", Warning) {
        message: "Missing fence after a flag is read",
        help: "put `__threadfence()` between the flag's load and the data's use",
    }

    /// A plain read races with atomics, and the thread goes on to a compare-and-swap, `min`, `max`,
    /// `and` or `or` of that word.
    RacyRead("racy-read", Warning) {
        message: "A plain read races with atomics",
        help: "make the read an atomic load",
    }

    /// In PTX input, a load races with one thread's store to global memory, and the results stay the
    /// same when it reads zero or a large value of either sign instead.
    UnusedRacyRead("unused-racy-read", Warning) {
        message: "A load that affects no result races with a store",
        help: "leave the load out in the threads that do not use it",
    }

    /// `volatile` or atomic accesses of different sizes overlap in no order.
    MixedSizeRace("mixed-size-race", Warning) {
        message: "Race between accesses of different sizes",
        help: "access these bytes with one size",
    }

    /// A lane overwrites what another read before a shuffle or a vote. Or only `ldmatrix`,
    /// `stmatrix`, `wmma` or `wgmma` lies between two lanes' accesses.
    MissingSyncwarp("missing-syncwarp", Warning) {
        message: "Missing `__syncwarp()`",
        help: "put `__syncwarp()` between the two accesses",
    }

    /// An arrival, a wait or a fence with the scope of a block orders the accesses of two blocks.
    NarrowScope("narrow-scope", Warning) {
        message: "Synchronisation scope is too narrow",
        help: "give the arrival and the wait, or the fence, the scope `.cluster`",
    }

    /// An `mbarrier` is used after a relaxed arrival, with no fence after its `init`.
    UnfencedInit("unfenced-init", Warning) {
        message: "Missing fence after `mbarrier.init`",
        help: "put `fence.mbarrier_init.release.cluster` after the initialisation",
    }

    /// A bulk copy overwrites what threads have read or written, with no `fence.proxy.async`
    /// between.
    MissingProxyFenceOnReuse("missing-proxy-fence-on-reuse", Warning) {
        message: "Missing proxy fence before an asynchronous write",
        help: "put `fence.proxy.async` between the access and the copy",
    }

    /// A thread exits while its bulk store may still be reading shared memory.
    ExitDuringCopy("exit-during-copy", Warning) {
        message: "A thread exits before its bulk store completes",
        help: "commit the store, and wait with `cp.async.bulk.wait_group.read`",
    }

    /// Some threads exit, and the others go on to a barrier. Or a lane exits after one warp
    /// collective, and a later one names it in its mask.
    ExitBeforeBarrier("exit-before-barrier", Suspicious) {
        message: "Threads exit before a barrier",
        help: "have every thread reach the same barrier",
    }

    /// The order of atomics changes the result under another schedule.
    AtomicOrder("atomic-order", Suspicious) {
        message: "The result depends on the order of atomics",
        help: "order the accesses with a barrier, or with atomics and fences",
    }

    /// One thread accesses memory through a `__restrict__` pointer, and another writes it within
    /// that pointer's scope.
    RestrictExchange("restrict-exchange", Error) {
        message: "Threads exchange data through a `__restrict__` pointer",
        help: "remove the `__restrict__`",
    }

    /// Modified memory is reached both through a `__restrict__` pointer and otherwise.
    RestrictAlias("restrict-alias", Error) {
        message: "A `__restrict__` pointer is aliased",
        help: "remove the `__restrict__`",
    }

    /// Pointer arithmetic wraps, starts from null, goes before its object, or comes back from past
    /// its end.
    PointerOverflow("pointer-overflow", Warning) {
        message: "Pointer arithmetic leaves its object",
        help: "compare or check the index, before it is added to the pointer",
    }

    /// A pointer outside its object is compared or subtracted.
    PointerComparison("pointer-comparison", Warning) {
        message: "Comparison of an out-of-bounds pointer",
        help: "compare or check the index, before it is added to the pointer",
    }

    /// A kernel uses two `extern __shared__` arrays. They start at one address, but the compiler
    /// takes them for two objects.
    StrictAliasing("strict-aliasing", Warning) {
        message: "Two `extern __shared__` arrays alias",
        help: "declare one `extern __shared__` array, and derive the others from it",
    }

    /// An index runs from a struct member or an array row into the next.
    MemberOverrun("member-overrun", Warning) {
        message: "An index overruns a member or a row",
        help: "check the index against the size of that member or row",
    }

    /// A signed left shift overflows, `__builtin_clz` or `__builtin_ctz` gets 0, or a reference or
    /// `this` is null or misaligned.
    InvalidValue("invalid-value", Warning) {
        message: "Invalid operand value",
        help: "check the value against the range of its type",
    }

    /// A struct is copied to a buffer with a member that nothing wrote. Those bytes are not
    /// compared, so this is no doubt.
    UnwrittenMember("unwritten-member", Warning) {
        message: "A struct is stored with an uninitialised member",
        help: "give the struct an initialiser",
    }

    /// A kernel of the toolkit's, such as one of Thrust's, uses one of its own locals that nothing
    /// wrote. CUB does so for lanes whose results it drops. If such a value ends up in a buffer, it is
    /// `uninitialised`.
    LibraryUninitialised("library-uninitialised", Warning) {
        message: "The toolkit's code uses its own uninitialised variable",
        help: "the variable is not yours; if it has your type, a default constructor that sets every member helps",
    }

    /// An access or a cast is wider than its variable's declaration allows, but the target's build
    /// aligns that shared variable, or no access is seen.
    UnderAligned("under-aligned", Warning) {
        message: "An access relies on undeclared alignment",
        help: "align the variable with `alignas`",
    }

    /// CUDA rejects a call, and the program asks for the error.
    HandledError("handled-error", Suspicious) {
        message: "CUDA rejects a call, and the error is handled",
        help: "give the call arguments that CUDA accepts",
    }
}

impl Kind {
    pub fn severity(self) -> Severity {
        self.info().severity
    }

    /// Whether this kind alone is enough to blame the source. The other kinds are common in working
    /// code, so an input may have them, but reduction may not introduce them.
    pub fn is_fatal(self) -> bool {
        self.severity() == Severity::Fatal
    }

    /// Whether the behaviour is undefined, so that two correct builds may differ.
    pub fn is_undefined(self) -> bool {
        self.severity() != Severity::Suspicious
    }

    /// Whether this kind makes `reduce sanitize` fail.
    pub fn is_error(self) -> bool {
        matches!(self.severity(), Severity::Fatal | Severity::Error)
    }

    /// The diagnostic level, as text output, JSON and SARIF spell it.
    pub fn level(self) -> &'static str {
        if self.is_error() { "error" } else { "warning" }
    }

    /// In the language of the kernel, if a compiler has generated its PTX from Python.
    pub fn advice(self, producer: Option<&Producer>) -> &'static str {
        producer.and_then(|it| super::python::advice(self, it.language)).unwrap_or(self.info().help)
    }

    pub fn is_by_design_of(self, producer: Option<&Producer>) -> bool {
        producer.is_some_and(|it| super::python::is_by_design(self, it.language))
    }

    pub fn breaks_restrict(self) -> bool {
        matches!(self, Kind::RestrictExchange | Kind::RestrictAlias)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.info().name)
    }
}
