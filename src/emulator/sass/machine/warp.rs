//! A warp's registers, and the groups into which its lanes have diverged.

use super::memory::POISON;
use crate::emulator::sass::instruction::Target;
use crate::emulator::sass::layout::{CONVERGENCE_BARRIERS, LANES};
use crate::emulator::sass::syntax::Register;

const UNWRITTEN: u32 = u32::from_ne_bytes([POISON; 4]);

/// Lanes that execute together.
#[derive(Clone, Copy)]
pub struct Group {
    /// The index of their next instruction.
    pub next: usize,
    pub lanes: u32,
    pub wait: Wait,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Ready,
    /// At a convergence barrier, for these lanes.
    Converge {
        barrier: usize,
        lanes: u32,
    },
    Warp {
        lanes: u32,
        is_collective: bool,
    },
    Block(usize),
}

pub struct Warp {
    /// The number of the warp's first thread within its block.
    pub first_thread: usize,
    pub live: u32,
    /// The last group is the one that runs.
    pub groups: Vec<Group>,
    /// For each convergence barrier and lane, the lanes that it must wait for there.
    pub barriers: [[u32; LANES]; CONVERGENCE_BARRIERS],
    /// How often groups have yielded since any was last released from a barrier.
    pub yields: u32,
    pub has_yielded: bool,
    /// The result of the last reducing barrier.
    pub reduced: u64,
    registers: Vec<[u32; LANES]>,
    uniform: [u32; 256],
    /// For each predicate register, the lanes in which it is true. The second array has the uniform
    /// ones.
    predicates: [[u32; 8]; 2],
}

impl Warp {
    pub fn new(first_thread: usize, lanes: usize, next: usize) -> Self {
        let live = u32::MAX >> (LANES - lanes);
        let mut warp = Self {
            first_thread,
            live,
            groups: vec![Group { next, lanes: live, wait: Wait::Ready }],
            barriers: Default::default(),
            yields: 0,
            has_yielded: false,
            reduced: 0,
            registers: vec![[UNWRITTEN; LANES]; 256],
            uniform: [UNWRITTEN; 256],
            predicates: [[u32::MAX; 8]; 2],
        };
        (warp.registers[usize::from(Register::ZERO)], warp.uniform[usize::from(Register::ZERO)]) =
            ([0; LANES], 0);
        warp
    }

    pub fn word(&self, register: Register, lane: usize) -> u64 {
        let number = usize::from(register.number);
        u64::from(if register.is_uniform {
            self.uniform[number]
        } else {
            self.registers[number][lane]
        })
    }

    pub fn predicate(&self, register: Register, lane: usize) -> u64 {
        (self.predicates[usize::from(register.is_uniform)][usize::from(register.number)] >> lane
            & 1)
        .into()
    }

    pub fn all_predicates(&self, is_uniform: bool, lane: usize) -> u64 {
        (0..Register::TRUE)
            .map(|number| self.predicate(Register { number, is_uniform }, lane) << number)
            .sum()
    }

    pub fn write(&mut self, target: Target, lane: usize, value: u128) {
        match target {
            Target::Nowhere => {}
            Target::Register(first, words) => {
                for word in 0..words {
                    let (number, bits) = (first.plus(word).number, (value >> (32 * word)) as u32);
                    match (number, first.is_uniform) {
                        (Register::ZERO, _) => {}
                        (_, true) => self.uniform[usize::from(number)] = bits,
                        (_, false) => self.registers[usize::from(number)][lane] = bits,
                    }
                }
            }
            Target::Predicate(Register { number, is_uniform }) => {
                let lanes = if is_uniform { u32::MAX } else { 1 << lane };
                let true_lanes = &mut self.predicates[usize::from(is_uniform)][usize::from(number)];
                *true_lanes =
                    if value & 1 == 1 { *true_lanes | lanes } else { *true_lanes & !lanes };
            }
            Target::Predicates { is_uniform, mask } => {
                for number in (0..Register::TRUE).filter(|number| mask >> number & 1 == 1) {
                    self.write(
                        Target::Predicate(Register { number, is_uniform }),
                        lane,
                        value >> number,
                    );
                }
            }
            Target::Barrier(barrier) => self.barriers[barrier][lane] = value as u32,
        }
    }
}
