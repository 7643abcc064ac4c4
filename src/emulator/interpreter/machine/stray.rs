//! Runs on past stray accesses, as a card mostly does: it checks addresses only by the page.

use super::access::{Bounds, Spot};
use super::region::Region;
use super::step::Core;
use super::{Machine, Schedule, Shortcuts, Word};
use crate::emulator::interpreter::address::Target;
use crate::emulator::interpreter::check::{Note, Object};
use crate::emulator::interpreter::program::{Access, GlobalKind};
use crate::emulator::interpreter::{Settings, decode};
use crate::ptx::Ptx;
use crate::ptx::launch::{Outcome, Plan};
use std::collections::BTreeMap;
use std::sync::Arc;

/// This far from its object, an access is taken to meet no mapped page.
const FAR: u64 = 1 << 30;

/// The stray accesses of one run.
#[derive(Default)]
pub struct Strays {
    /// Each byte that a stray load reads.
    filler: u8,
    /// The object that stands in for all memory outside the program's.
    scratch: Option<usize>,
    /// A load was misaligned or far from its object. A card faults on it, unless ptxas drops it.
    pub has_faulting_load: bool,
    /// The writable global objects that were overrun, by their index in the plan where they have one.
    pub overruns: BTreeMap<usize, Overrun>,
}

impl Strays {
    pub fn is_empty(&self) -> bool {
        self.scratch.is_none()
    }
}

pub struct Overrun {
    pub symbol: String,
    pub size: u64,
    /// The size that would hold every access.
    pub needed: u64,
}

/// Stray loads give `filler` in each byte, and stray stores are lost, unless a card would fault on them.
pub fn run_past_strays(ptx: &Ptx, plan: &Plan, budget: u64, filler: u8) -> (Outcome, Strays) {
    // Machines that share a launch would each have strays of their own.
    let shortcuts = Shortcuts { share: u64::MAX, ..Shortcuts::default() };
    let settings = Settings { budget, shortcuts, ..Settings::default() };
    let program = match decode::decode(ptx, plan, &settings) {
        Ok(program) => program,
        Err(what) => return (Outcome::Refused(what), Strays::default()),
    };
    let mut machine =
        Machine::<u64>::new(&program, plan, Schedule::Lockstep, budget).with(&settings);
    machine.strays = Some(Strays { filler, ..Strays::default() });
    (machine.run(), machine.strays.unwrap_or_default())
}

impl<W: Word> Core<'_, '_, W> {
    /// Where a stray access lands, if the run goes on past it.
    #[cold]
    pub fn tolerated(&mut self, access: &Access, address: u64, writes: bool) -> Option<Spot> {
        self.machine.strays.as_ref()?;
        let bounds = self.bounds(access.space, address);
        let is_near = match &bounds {
            Some(Bounds { offset, size, .. }) => offset.wrapping_add(FAR) < size + 2 * FAR,
            None => matches!(self.machine.layout.resolve(address), Target::Local { .. }),
        };
        let is_refused = writes && bounds.as_ref().is_some_and(|bounds| !bounds.is_writable);
        let faults = !is_near || is_refused || !address.is_multiple_of(access.size.into());
        if faults && writes {
            return None;
        }
        let Machine { program, globals, strays: Some(strays), .. } = &mut *self.machine else {
            return None;
        };
        strays.has_faulting_load |= faults;
        if let Some(Bounds { object: Object::Global(index), offset, size, .. }) = bounds
            && let Some(global) = program.globals.get(index)
            && global.kind == GlobalKind::Writable
        {
            let new = || Overrun { symbol: global.name.clone(), size, needed: size };
            let overrun = strays.overruns.entry(index).or_insert_with(new);
            overrun.needed = overrun.needed.max(offset.saturating_add(access.size.into()));
        }
        let size = usize::from(access.size);
        let filled = Region::new(size, Arc::new(vec![strays.filler; size]), &[]);
        let scratch = *strays.scratch.get_or_insert(globals.len());
        match globals.get_mut(scratch) {
            Some(region) => *region = filled,
            None => globals.push(filled),
        }
        Some(Spot { object: Object::Global(scratch), offset: 0, address, through: Note::NONE })
    }
}
