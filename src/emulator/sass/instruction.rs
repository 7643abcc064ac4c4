//! Decoded instructions.

use super::syntax::Register;
use crate::emulator::semantics::warp::{Shuffle, Vote};

/// The values of an instruction's sources, in the order in which they were decoded.
pub type Values = [u64; 6];
/// Likewise, of its targets.
pub type Results = [u64; 3];
pub type Eval = Box<dyn Fn(&Values) -> Results>;
/// From the old value and up to two operands, the new one.
pub type Update = Box<dyn Fn(u64, u64, u64) -> u64>;

pub struct Instruction {
    /// All must hold for a lane to take part.
    pub guards: Vec<Source>,
    pub sources: Vec<Source>,
    pub targets: Vec<Target>,
    pub action: Action,
    /// What the simulator must be right about to be right about this instruction.
    pub forms: Vec<String>,
}

#[derive(Clone)]
pub struct Source {
    pub origin: Origin,
    pub is_wide: bool,
    pub part: Part,
    /// Applied in this order, for absolute values, negation and inversion.
    pub and: u64,
    pub xor: u64,
}

#[derive(Clone)]
pub enum Origin {
    Immediate(u64),
    Register(Register),
    Predicate(Register),
    /// All of them, as the bits of a word.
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
pub enum Part {
    Whole,
    From(u32),
    /// The sixteen from this bit, in both halves.
    Twice(u32),
    /// A double, whose sign is left alone if it is a NaN.
    Double,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    Thread(usize),
    Block(usize),
    Lane,
    /// A bit for each lane whose number compares so with this lane's.
    Lanes(&'static [std::cmp::Ordering]),
    Warp,
    Clock,
    /// What the block's last barrier with a reduction gave.
    Reduced,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Nowhere,
    /// So many words, from this register on.
    Register(Register, usize),
    Predicate(Register),
    /// Those of this mask, from the bits of a word.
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
    /// As `Compute`, but it only passes a value on.
    Move(Eval),
    /// The first source of a memory action is its address.
    Load(Access),
    /// The further sources are its words.
    Store(Access),
    /// The targets are a predicate for success, and the old value.
    Atomic(Access, Atomic),
    /// To the shared address, from the global one if the third source holds; else zeros.
    Copy(Access),
    /// Whether a generic address is in this space.
    IsIn(Space),
    Together(Together),
    Flow(Flow),
    /// Its text, which is reported only if a lane comes to it.
    Unknown(String),
}

pub enum Atomic {
    Update(Update),
    /// Each word of a vector by itself.
    EachWord(Update),
    /// A compare-and-swap that gives whether it swapped, in place of the old value.
    TrySwap,
}

/// What the active lanes work out from one another's values.
pub enum Together {
    Shuffle(Shuffle),
    /// The targets are the ballot and the vote's result.
    Vote(Vote),
    Match {
        needs_all: bool,
    },
    Reduce(Update),
    /// The first lane's values.
    First,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// To the sum of the sources.
    Jump,
    /// The whole group jumps to the second source, if it is this that the first's lanes are just
    /// those whose guards hold.
    JumpIfConverged(bool),
    Exit,
    Trap,
    Yield,
    /// The active lanes will meet again at this convergence barrier.
    Expect(usize),
    Leave(usize),
    Converge(usize),
    /// With the source's lanes. A collective one goes on to an instruction that they share.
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
    pub fn of(origin: Origin) -> Self {
        Self { origin, is_wide: false, part: Part::Whole, and: u64::MAX, xor: 0 }
    }

    pub fn immediate(value: u64) -> Self {
        Self::of(Origin::Immediate(value))
    }

    pub fn register(register: Register, is_wide: bool) -> Self {
        Self { is_wide, ..Self::of(Origin::Register(register)) }
    }
}
