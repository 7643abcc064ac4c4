//! Decoded SASS instructions: their sources, targets and actions.

use super::syntax::Register;
use crate::emulator::semantics::warp::{Shuffle, Vote};

/// The values of an instruction's sources, in the order in which they were decoded.
pub type Values = [u64; 6];
/// The values for an instruction's targets, in the same order as those.
pub type Results = [u64; 3];
pub type Eval = Box<dyn Fn(&Values) -> Results>;
/// A function of up to three operands. For an atomic, the first is the old value.
pub type TernaryOp = Box<dyn Fn(u64, u64, u64) -> u64>;

pub struct Instruction {
    /// The guard predicates, all of which must be true for a lane to execute the instruction.
    pub guards: Vec<Source>,
    pub sources: Vec<Source>,
    pub targets: Vec<Target>,
    pub action: Action,
    /// The instruction variants (opcode, modifiers, operand kinds) that must be validated before
    /// the simulation of this instruction can be trusted.
    pub variants: Vec<String>,
}

#[derive(Clone)]
pub struct Source {
    pub kind: SourceKind,
    pub is_wide: bool,
    pub part: RegisterPart,
    /// Masks that are applied in this order, for absolute values, negation and inversion.
    pub and: u64,
    pub xor: u64,
}

#[derive(Clone)]
pub enum SourceKind {
    Immediate(u64),
    Register(Register),
    Predicate(Register),
    /// All predicate registers, as the bits of a word.
    Predicates {
        is_uniform: bool,
    },
    Constant {
        bank: usize,
        offset: u64,
    },
    Special(Special),
    /// The lanes that a convergence barrier waits for.
    Barrier(usize),
    /// The sum of these registers, each times its scale.
    Address {
        terms: Vec<(Source, u64)>,
        offset: u64,
    },
}

/// Which bits of a register are meant.
#[derive(Clone, Copy, PartialEq)]
pub enum RegisterPart {
    Whole,
    From(u32),
    /// The sixteen bits from this one, copied into both halves.
    Twice(u32),
    /// A double, whose sign is left alone if it is a NaN.
    Double,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    Thread(usize),
    Block(usize),
    Lane,
    /// A mask of the lanes whose number compares with this lane's in one of these ways.
    Lanes(&'static [std::cmp::Ordering]),
    Warp,
    Clock,
    /// The result of the block's last reducing barrier.
    Reduced,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Nowhere,
    /// This many consecutive registers.
    Register(Register, usize),
    Predicate(Register),
    /// The predicate registers in this mask, set from the bits of a word.
    Predicates {
        is_uniform: bool,
        mask: u8,
    },
    Barrier(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Generic,
    Bank(usize),
}

#[derive(Clone, Copy)]
pub struct Access {
    pub space: Space,
    pub bytes: usize,
    pub is_signed: bool,
}

pub enum Action {
    Nothing,
    Compute(Eval),
    /// Like `Compute`, but only copies a value.
    Move(Eval),
    /// The first source of a memory action is its address.
    Load(Access),
    /// The sources after the address are the words to store.
    Store(Access),
    /// The targets are a predicate for success, and the old value.
    Atomic(Access, Atomic),
    /// `LDGSTS`: copies to a shared address from a global one, or writes zeros if the third source
    /// is false.
    Copy(Access),
    /// Whether a generic address is in this space.
    IsIn(Space),
    Collective(Collective),
    Control(Control),
    /// The instruction's text, which is reported only if a lane executes it.
    Unknown(String),
}

pub enum Atomic {
    Update(TernaryOp),
    /// Updates each word of a vector separately.
    EachWord(TernaryOp),
    /// A compare-and-swap that returns whether it swapped, instead of the old value.
    TrySwap,
}

/// A warp collective: the active lanes compute their results from one another's values.
pub enum Collective {
    Shuffle(Shuffle),
    /// The targets are the ballot and the vote's result.
    Vote(Vote),
    Match {
        needs_all: bool,
    },
    Reduce(TernaryOp),
    /// `R2UR`: the targets are whether the lanes' values differ, and the first active lane's value.
    First,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Control {
    /// Jumps to the sum of the sources.
    Jump,
    /// `BRA.CONV` (true) and `BRA.DIV` (false). The group is converged if the live lanes in the
    /// first source are exactly those whose guards are true. If that equals the flag, the whole
    /// group jumps to the second source.
    JumpIfConverged(bool),
    Exit,
    Trap,
    Yield,
    /// `BSSY`: the active lanes will reconverge at this convergence barrier.
    SetConvergence(usize),
    /// `BREAK`: the barrier no longer waits for the active lanes.
    LeaveConvergence(usize),
    /// `BSYNC`: waits at this convergence barrier.
    Converge(usize),
    /// `WARPSYNC`: waits for the lanes in the source's mask. With `is_collective`, they all go on
    /// to execute the same instruction.
    SyncWarp {
        is_collective: bool,
    },
    /// The sources are the barrier, the threads that it waits for (0 for all), and a vote.
    SyncBlock {
        waits: bool,
        reduction: Option<Vote>,
    },
}

impl Source {
    pub fn of(kind: SourceKind) -> Self {
        Self { kind, is_wide: false, part: RegisterPart::Whole, and: u64::MAX, xor: 0 }
    }

    pub fn immediate(value: u64) -> Self {
        Self::of(SourceKind::Immediate(value))
    }

    pub fn register(register: Register, is_wide: bool) -> Self {
        Self { is_wide, ..Self::of(SourceKind::Register(register)) }
    }
}
