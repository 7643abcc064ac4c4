//! The compilation stage at which a case goes wrong.

/// Where the right answer is lost.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Stage {
    /// The optimised PTX is already wrong.
    Ptx,
    /// The optimised PTX is right, and the machine code's run is wrong.
    Machine,
    /// The interpreter cannot run the optimised PTX.
    Unknown,
}
