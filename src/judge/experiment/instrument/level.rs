//! How thoroughly a source is instrumented.

/// Each level includes the instrumentation of those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd, serde::Serialize)]
pub enum Level {
    /// Only what adds little to the length of a run.
    Light,
    /// Checks signed arithmetic and prevents inlining. This is the fallback where `Complete` does not
    /// compile.
    Arithmetic,
    /// Adds pointer arithmetic, shifts, casts and lifetimes.
    Complete,
    /// Also checks small pointer offsets, to find where a pointer returns into its object.
    EveryStep,
}
