//! Tests which state space an address is in (`isspacep`), and converts 32-bit addresses to generic ones.

use crate::emulator::interpreter::machine::state::{ExecResult, ThreadContext, Word, refused};
use crate::emulator::interpreter::program::{GlobalKind, Window};
use crate::emulator::semantics::address::Target;

impl<W: Word> ThreadContext<'_, '_, W> {
    /// An address that has more than 32 bits is generic already.
    pub fn widen(&self, address: u64, window: Window) -> ExecResult<u64> {
        let (Ok(short), layout) = (u32::try_from(address), self.machine.layout) else {
            return Ok(address);
        };
        if window == Window::Local {
            let position = short.wrapping_sub(layout.local(0, 0) as u32) as usize;
            let locals = self.thread.calls.locals.iter().enumerate();
            let below = locals.filter(|(_, local)| local.bytes.start <= position);
            let nearest = below.max_by_key(|(_, local)| local.bytes.start);
            return Ok(layout.local(nearest.map_or(0, |(object, _)| object), position));
        }
        match layout.of_short_constant(short) {
            wide if self.lies_in(wide, window) => Ok(wide),
            _ => refused("a 32-bit address that leads to no constant or parameter"),
        }
    }

    pub fn lies_in(&self, address: u64, window: Window) -> bool {
        match self.machine.layout.resolve(address) {
            Target::Shared { .. } => matches!(window, Window::Shared | Window::Cluster),
            Target::Remote { .. } => window == Window::Cluster,
            Target::Local { .. } => window == Window::Local,
            Target::Nothing => window == Window::Global,
            Target::Global { object, .. } => {
                match self.machine.program.globals.get(object).map(|global| global.kind) {
                    Some(GlobalKind::Constant) => window == Window::Constant,
                    Some(GlobalKind::Parameter) => {
                        matches!(window, Window::Parameter | Window::Global)
                    }
                    _ => window == Window::Global,
                }
            }
        }
    }
}
