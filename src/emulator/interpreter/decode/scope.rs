//! The names inside one function, and the registers and frame bytes behind them.

use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::program::{FIXED_REGISTERS, Operand, Reg, Slot};
use crate::ptx::{Parsed, Variable};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub enum Binding {
    /// `size` is in bytes, and 0 for a predicate. A 16-byte register has its upper half in the next
    /// one.
    Register {
        reg: Reg,
        size: u8,
    },
    Frame(Slot),
    Address(Operand),
}

#[derive(Clone, Copy)]
struct Declaration {
    binding: Binding,
    /// How many registers a numbered name stands for.
    count: u32,
    scope: usize,
}

/// A name, and whether it is the stem of numbered registers.
type Key<'a> = (&'a str, bool);

/// What to restore when a scope closes.
struct OpenScope {
    shadowed: usize,
    next_register: Reg,
    next_byte: usize,
}

#[derive(Default)]
pub struct Scopes<'a> {
    names: FxHashMap<Key<'a>, Declaration>,
    shadowed: Vec<(Key<'a>, Option<Declaration>)>,
    open: Vec<OpenScope>,
    /// Labels can be used before they are defined, so closed scopes keep their identity.
    parents: Vec<usize>,
    pub current: usize,
    pub next_register: Reg,
    next_byte: usize,
    pub registers: Reg,
    pub frame_bytes: usize,
    pub frame_align: usize,
}

impl<'a> Scopes<'a> {
    pub fn new() -> Self {
        Self {
            parents: vec![0],
            next_register: FIXED_REGISTERS,
            registers: FIXED_REGISTERS,
            frame_align: 16,
            ..Self::default()
        }
    }

    pub fn enter(&mut self) {
        let Self { next_register, next_byte, .. } = *self;
        self.open.push(OpenScope { shadowed: self.shadowed.len(), next_register, next_byte });
        self.parents.push(self.current);
        self.current = self.parents.len() - 1;
    }

    pub fn leave(&mut self) {
        let Some(open) = self.open.pop() else { return };
        for (key, earlier) in self.shadowed.drain(open.shadowed..).rev() {
            match earlier {
                Some(declared) => self.names.insert(key, declared),
                None => self.names.remove(&key),
            };
        }
        (self.next_register, self.next_byte) = (open.next_register, open.next_byte);
        self.current = self.parents[self.current];
    }

    /// `scope` and those around it, innermost first.
    pub fn outwards(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |&scope| (scope != 0).then(|| self.parents[scope]))
    }

    pub fn fresh_registers(&mut self, count: u64) -> Parsed<Reg> {
        let first = self.next_register;
        if count.saturating_add(first.into()) > limits::REGISTERS {
            return Err(format!("more than {} registers in a function", limits::REGISTERS));
        }
        self.next_register += count as Reg;
        self.registers = self.registers.max(self.next_register);
        Ok(first)
    }

    pub fn declare_register(&mut self, variable: &Variable<'a>) -> Parsed<()> {
        let size = if variable.element == "pred" { 0 } else { variable.size.min(16) as u8 };
        let count = variable.numbered.unwrap_or(1);
        // Do not reuse the number of a register that has gone out of scope: the new one would seem
        // initialised.
        self.next_register = self.registers;
        let reg = self.fresh_registers(count.saturating_mul(1 + u64::from(size == 16)))?;
        let key = (variable.name, variable.numbered.is_some());
        self.insert(key, Binding::Register { reg, size }, count as u32);
        Ok(())
    }

    pub fn declare_in_frame(&mut self, variable: &Variable<'a>) -> Parsed<Slot> {
        let align = (variable.align as usize).next_power_of_two();
        let offset = self.next_byte.next_multiple_of(align.max(8));
        if variable.size.saturating_add(offset as u64) > limits::STACK_BYTES as u64 {
            return Err(limits::exceeded("local memory", limits::STACK_BYTES as u64));
        }
        let slot = Slot { offset, size: variable.size as usize };
        self.next_byte = offset + slot.size;
        self.frame_bytes = self.frame_bytes.max(self.next_byte);
        self.frame_align = self.frame_align.max(align);
        self.bind(variable.name, Binding::Frame(slot));
        Ok(slot)
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding) {
        self.insert((name, false), binding, 1);
    }

    fn insert(&mut self, key: Key<'a>, binding: Binding, count: u32) {
        let earlier = self.names.insert(key, Declaration { binding, count, scope: self.current });
        self.shadowed.push((key, earlier));
    }

    pub fn find(&self, name: &'a str) -> Option<Binding> {
        let exact = self.names.get(&(name, false)).copied();
        let candidates = exact.into_iter().chain(self.find_numbered(name));
        candidates.max_by_key(|declared| declared.scope).map(|declared| declared.binding)
    }

    fn find_numbered(&self, name: &'a str) -> Option<Declaration> {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let number: u32 = name[stem.len()..].parse().ok()?;
        let declared = self.names.get(&(stem, true)).filter(|found| number < found.count)?;
        let Binding::Register { reg, size } = declared.binding else { return None };
        let reg = reg + number * (1 + u32::from(size == 16));
        Some(Declaration { binding: Binding::Register { reg, size }, ..*declared })
    }
}
