//! Decodes loads, stores, atomics, fences and address conversions.

use super::arg::{Arg, DOUBLE_WORD, WORD, input_of, unknown, wrong_operands};
use super::decoder::Decoder;
use super::modifiers::CACHE_HINTS;
use super::scope::Binding;
use crate::emulator::interpreter::program::{
    Access, Atomic, Fence, Instr, Operand, Order, Pure, Queue, Reg, SINK, Scope, Slow, Space,
    Strength, Update, Window,
};
use crate::emulator::semantics;
use crate::emulator::semantics::address;
use crate::ptx::{self, Literal, Parsed};

/// The modifiers that memory instructions have in common.
struct Modifiers<'w> {
    space: Space,
    /// Set for a space other than shared memory whose addresses may have 32 bits.
    short: Option<Window>,
    order: Order,
    lanes: u8,
    element: &'w str,
    element_size: u8,
    /// The modifiers that are not interpreted here, including the type.
    rest: Vec<&'w str>,
}

impl<'w> Modifiers<'w> {
    fn parse(words: &[&'w str]) -> Parsed<Self> {
        let (mut space, mut order, mut lanes) = (Space::Generic, Order::default(), 1);
        let mut rest = Vec::new();
        for &word in words {
            match word {
                "global" | "const" => space = Space::Global,
                "shared" | "shared::cta" | "shared::cluster" => space = Space::Shared,
                "local" => space = Space::Local,
                "param" | "param::entry" | "param::func" | "weak" => {}
                "volatile" => order.strength = Strength::Volatile,
                "relaxed" | "acquire" | "release" | "acq_rel" | "mmio" => {
                    order.strength = Strength::Atomic;
                    order.acquire |= matches!(word, "acquire" | "acq_rel");
                    order.release |= matches!(word, "release" | "acq_rel");
                }
                "cta" => order.scope = Scope::Block,
                "cluster" => order.scope = Scope::Cluster,
                "gpu" | "sys" => order.scope = Scope::Device,
                "v2" => lanes = 2,
                "v4" => lanes = 4,
                "v8" => lanes = 8,
                // Before PTX had a memory model, these were the way to poll and to signal.
                "cv" | "wt" => order.strength = Strength::Volatile,
                _ if CACHE_HINTS.contains(&word) => {}
                _ => rest.push(word),
            }
        }
        let element = rest.last().copied().unwrap_or_default();
        match ptx::size_of(element) {
            Some(element_size) if u32::from(element_size) * u32::from(lanes) <= 32 => {
                let short = words.iter().find_map(|word| short_window(word));
                Ok(Self { space, short, order, lanes, element, element_size, rest })
            }
            _ => unknown(),
        }
    }

    fn access(&self, address: Operand) -> Access {
        let Self { space, order, .. } = *self;
        let size = self.element_size * self.lanes;
        Access { address, space, element: self.element_size.min(8), size, needed: size, order }
    }
}

impl<'a> Decoder<'_, 'a> {
    pub fn load(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let needed = self.needed_bytes.take();
        let modifiers = Modifiers::parse(words)?;
        let ([_], [dst, from, ..]) = (&modifiers.rest[..], args) else { return unknown() };
        let dst = self.destinations(dst, &modifiers)?;
        let signed = modifiers.element.starts_with('s');
        if let Some(start) = self.frame_offset(from, &modifiers) {
            let size = modifiers.element_size.min(8);
            for (dst, offset) in dst.into_iter().zip((start..).step_by(size.into())) {
                self.emit(Instr::LoadFrame { dst, offset, size, signed });
            }
            return Ok(());
        }
        let mut access = self.access_at(from, &modifiers)?;
        access.needed = needed.unwrap_or(access.size).clamp(1, access.size);
        self.emit(match (&dst[..], access.order.strength) {
            (&[dst], Strength::Plain) => Instr::LoadOne { access, dst, signed },
            _ => Instr::Load { access, dst: dst.into(), signed },
        });
        Ok(())
    }

    pub fn store(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let modifiers = Modifiers::parse(words)?;
        let ([_], [to, src, ..]) = (&modifiers.rest[..], args) else { return unknown() };
        if src.members().iter().any(|member| matches!(member, Arg::Name("_", _))) {
            return self.store_with_gaps(&modifiers, to, src.members());
        }
        let src = self.sources(src, &modifiers)?;
        if let Some(start) = self.frame_offset(to, &modifiers) {
            let size = modifiers.element_size.min(8);
            for (src, offset) in src.into_iter().zip((start..).step_by(size.into())) {
                self.emit(Instr::StoreFrame { src, offset, size });
            }
            return Ok(());
        }
        let access = self.access_at(to, &modifiers)?;
        self.emit(Instr::Store { access, src: src.into() });
        Ok(())
    }

    fn access_at(&mut self, arg: &Arg<'a>, modifiers: &Modifiers) -> Parsed<Access> {
        self.linker.program.has_volatile |= modifiers.order.strength == Strength::Volatile;
        let address = self.address(arg)?;
        let (Some(window), Arg::Memory(Some(base), _)) = (modifiers.short, arg) else {
            return Ok(modifiers.access(address));
        };
        let Some(Binding::Register { size: 4, .. }) = self.scopes.find(base) else {
            return Ok(modifiers.access(address));
        };
        let (src, dst) = (self.emit_temporary("cvt.u64.u32", &[address])?, self.temporary()?);
        self.emit_slow(Slow::WidenAddress { dst, src, window });
        Ok(modifiers.access(Operand::register(dst)))
    }

    fn store_with_gaps(&mut self, shape: &Modifiers, to: &Arg<'a>, src: &[Arg<'a>]) -> Parsed<()> {
        let whole = self.access_at(to, shape)?;
        for (index, member) in src.iter().enumerate() {
            if !matches!(member, Arg::Name("_", _)) {
                let address = whole.address.offset(index as u64 * u64::from(whole.element));
                let access =
                    Access { address, size: whole.element, needed: whole.element, ..whole };
                let src = [self.value(member, input_of(shape.element))?].into();
                self.emit(Instr::Store { access, src });
            }
        }
        Ok(())
    }

    fn destinations(&self, arg: &Arg<'a>, modifiers: &Modifiers) -> Parsed<Vec<Reg>> {
        match arg.members() {
            members if members.len() != usize::from(modifiers.lanes) => wrong_operands(),
            members if modifiers.element_size == 16 => {
                Ok(members.iter().map(|one| self.halves(one)).collect::<Parsed<Vec<_>>>()?.concat())
            }
            members => members.iter().map(|member| self.register(member)).collect(),
        }
    }

    fn sources(&mut self, arg: &Arg<'a>, modifiers: &Modifiers) -> Parsed<Vec<Operand>> {
        if modifiers.element_size == 16 || arg.members().len() != usize::from(modifiers.lanes) {
            let halves = self.destinations(arg, modifiers)?;
            return Ok(halves.into_iter().map(Operand::register).collect());
        }
        arg.members().iter().map(|one| self.value(one, input_of(modifiers.element))).collect()
    }

    /// Where in the frame an access falls, if it is sure to be inside its variable and aligned.
    fn frame_offset(&self, arg: &Arg<'a>, modifiers: &Modifiers) -> Option<u32> {
        let Arg::Memory(Some(base), displacement) = *arg else { return None };
        let slot = match self.scopes.find(base)? {
            Binding::Frame(slot) => slot,
            _ if base == "%SP" => self.depot?,
            _ => return None,
        };
        let size = u64::from(modifiers.element_size * modifiers.lanes);
        let align = if base == "%SP" { size } else { modifiers.element_size.min(8).into() };
        let inside = displacement.checked_add(size)? <= slot.size as u64;
        let offset = displacement.wrapping_add(slot.offset as u64);
        (inside && offset.is_multiple_of(align)).then_some(offset as u32)
    }

    pub fn atomic(&mut self, returns: bool, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let mut modifiers = Modifiers::parse(words)?;
        modifiers.order.strength = Strength::Atomic;
        let update = match modifiers.rest[..] {
            ["exch", _] => Update::Exchange,
            ["cas", _] => Update::CompareAndSwap,
            _ => {
                let pure = |global| {
                    semantics::atomic(&modifiers.rest, global).map(|op| Pure::from(op).into())
                };
                let (Some(global), Some(shared)) = (pure(true), pure(false)) else {
                    return unknown();
                };
                Update::Apply { global, shared }
            }
        };
        let (dst, to, operands) = match args {
            [dst, to, operands @ ..] if returns => (Some(dst), to, operands),
            [to, operands @ ..] => (None, to, operands),
            [] => return wrong_operands(),
        };
        let (first, second) = match (&update, operands) {
            (Update::CompareAndSwap, [expected, new, ..]) => (expected, new),
            (Update::Exchange | Update::Apply { .. }, [only, ..]) => (only, only),
            _ => return wrong_operands(),
        };
        let (first, second) = (self.sources(first, &modifiers)?, self.sources(second, &modifiers)?);
        let dst = match dst {
            None | Some(Arg::Name("_", _)) => vec![SINK; first.len()],
            Some(dst) => self.destinations(dst, &modifiers)?,
        };
        let operands = first.into_iter().zip(second).map(Into::into);
        let elements = dst.into_iter().zip(operands).collect();
        let access = modifiers.access(self.address(to)?);
        let tolerates_stale_read =
            matches!(modifiers.rest[0], "cas" | "min" | "max" | "and" | "or");
        let commutes = match modifiers.rest[0] {
            "add" => !modifiers.element.contains('f'),
            name => matches!(name, "min" | "max" | "and" | "or" | "xor"),
        };
        self.emit_slow(Slow::Atomic(Atomic {
            access,
            elements,
            update,
            rechecks: tolerates_stale_read,
            commutes,
        }));
        Ok(())
    }

    pub fn fence(&mut self, words: &[&str]) -> Parsed<()> {
        let mut order = Order { acquire: true, release: true, ..Order::default() };
        let mut rest = Vec::new();
        for &word in words {
            match word {
                "cta" => order.scope = Scope::Block,
                "cluster" => order.scope = Scope::Cluster,
                "acquire" => order.release = false,
                "release" => order.acquire = false,
                "gl" | "gpu" | "sys" | "sc" | "acq_rel" => {}
                "sync_restrict::shared::cta" | "sync_restrict::shared::cluster" => {
                    rest.push("sync_restrict")
                }
                _ => rest.push(word),
            }
        }
        self.emit_slow(match rest[..] {
            [] => Slow::Fence(Fence::All(order)),
            ["sync_restrict"] => Slow::Fence(Fence::OfSharedMemory(order)),
            ["mbarrier_init"] => Slow::Fence(Fence::OfBarrierInit),
            ["proxy", "async"]
            | ["proxy", "async", "global" | "shared::cta" | "shared::cluster"] => {
                Slow::Fence(Fence::AsyncProxy(space_of(&rest)))
            }
            ["proxy", "async::generic", "sync_restrict"] => {
                Slow::Fence(Fence::AsyncProxy(Space::Shared))
            }
            ["proxy", "tensormap::generic"] if order.release => {
                Slow::Fence(Fence::ReleaseTensorMap)
            }
            ["proxy", "tensormap::generic"] => Slow::Fence(Fence::AcquireTensorMap),
            // The interpreter has no virtual aliases, so there is nothing to order.
            ["proxy", "alias"] => Slow::Nothing,
            _ => return unknown(),
        });
        Ok(())
    }

    pub fn copy(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let hints = match words {
            ["async", step @ ("commit_group" | "wait_group" | "wait_all")] => {
                return self.group(Queue::Copies, &[step], args);
            }
            ["async", "ca" | "cg", "shared" | "shared::cta", "global", hints @ ..] => hints,
            _ => return unknown(),
        };
        if !hints.iter().all(|hint| CACHE_HINTS.contains(hint)) {
            return unknown();
        }
        let policies = usize::from(hints.contains(&"L2::cache_hint"));
        let [to, from, Arg::Literal(Literal::Integer(size @ (4 | 8 | 16))), rest @ ..] =
            &args[..args.len().saturating_sub(policies)]
        else {
            return wrong_operands();
        };
        let filled = match rest {
            [] => Operand::constant(*size),
            [ignore] if self.is_predicate(ignore) => {
                let ignore = self.value(ignore, WORD)?;
                self.emit_temporary(
                    "selp.b32",
                    &[Operand::constant(0), Operand::constant(*size), ignore],
                )?
            }
            [filled] => self.value(filled, WORD)?,
            _ => return wrong_operands(),
        };
        let (size, order) = (*size as u8, Order::default());
        let access =
            |address, space| Access { address, space, element: 4, size, needed: size, order };
        let to = access(self.address(to)?, Space::Shared);
        let from = access(self.address(from)?, Space::Global);
        self.emit_slow(Slow::Copy { to, from, filled });
        Ok(())
    }

    fn is_predicate(&self, arg: &Arg<'a>) -> bool {
        match arg {
            Arg::Name(name, _) => {
                matches!(self.scopes.find(name), Some(Binding::Register { size: 0, .. }))
            }
            _ => matches!(arg, Arg::Not(_)),
        }
    }

    /// Only shared memory has addresses of its own; all others are generic already.
    pub fn convert_address(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let shift = match words {
            ["to", "shared" | "shared::cta" | "shared::cluster", "u64"] => {
                address::SHARED_WINDOW.wrapping_neg()
            }
            ["shared" | "shared::cta" | "shared::cluster", "u64"] => address::SHARED_WINDOW,
            ["to", space, "u64"] | [space, "u64"] if window(space).is_some() => 0,
            _ => return unknown(),
        };
        let [dst, src] = args else { return wrong_operands() };
        let (dst, src) = (self.register(dst)?, self.value(src, DOUBLE_WORD)?.offset(shift));
        // nvcc's own `-G` code has no short addresses, and converts one at each call.
        match short_window(words[0]).filter(|_| !self.linker.program.is_debug) {
            Some(window) => self.emit_slow(Slow::WidenAddress { dst, src, window }),
            None => self.emit(Instr::Mov { dst, src }),
        }
        Ok(())
    }

    pub fn is_space(&mut self, space: &str, args: &[Arg<'a>]) -> Parsed<()> {
        let (Some(window), [dst, address]) = (window(space), args) else { return unknown() };
        let (dst, address) = (self.register(dst)?, self.value(address, DOUBLE_WORD)?);
        self.emit_slow(Slow::IsSpace { dst, address, window });
        Ok(())
    }
}

fn window(space: &str) -> Option<Window> {
    Some(match space {
        "global" => Window::Global,
        "shared" | "shared::cta" => Window::Shared,
        "shared::cluster" => Window::Cluster,
        "local" => Window::Local,
        "const" => Window::Constant,
        "param" | "param::entry" => Window::Parameter,
        _ => return None,
    })
}

fn short_window(space: &str) -> Option<Window> {
    window(space).filter(|it| matches!(it, Window::Local | Window::Constant | Window::Parameter))
}

/// The space that these modifiers name.
pub fn space_of(words: &[&str]) -> Space {
    match words.iter().find(|word| word.starts_with("shared") || **word == "global") {
        None => Space::Generic,
        Some(&"global") => Space::Global,
        Some(_) => Space::Shared,
    }
}
