//! Consumes an instruction's modifiers and operands one by one, so that none is silently ignored.

use crate::emulator::sass::instruction::{
    Action, Instruction, RegisterPart, Source, SourceKind, Target,
};
use crate::emulator::sass::syntax::{Line, Operand, OperandKind, Register};

pub const WORD: u64 = u32::MAX as u64;

/// What an instruction's text leaves out.
#[derive(Clone, Copy)]
pub struct Context {
    /// The instruction's address.
    pub address: u64,
    /// Adding this to a printed branch target gives its address in the simulator.
    pub shift: u64,
    /// The bits of its encoding that hold an immediate. A NaN is printed without its payload.
    pub immediate: u32,
    /// The value that a relocation substitutes for the immediate.
    pub relocated: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Float {
    Single,
    Double,
    F16Pair,
    Bf16Pair,
}

pub struct Reader<'a> {
    line: &'a Line<'a>,
    pub context: Context,
    modifiers: Vec<&'a str>,
    /// Consumed modifiers whose meaning does not depend on the others, such as a comparison operator.
    independent: Vec<&'a str>,
    operands: &'a [Operand<'a>],
    is_relocated: bool,
    pub guards: Vec<Source>,
    pub sources: Vec<Source>,
    pub targets: Vec<Target>,
}

fn is_plain(operand: &Operand) -> bool {
    !(operand.is_negated || operand.is_inverted || operand.is_absolute) && operand.suffix.is_empty()
}

fn predicate(operand: &Operand) -> Option<Source> {
    let OperandKind::Predicate(register) = operand.kind else { return None };
    Some(Source { xor: operand.is_inverted.into(), ..Source::of(SourceKind::Predicate(register)) })
}

impl<'a> Reader<'a> {
    pub fn new(line: &'a Line<'a>, context: Context) -> Option<Self> {
        let guards = line.guard.iter().map(predicate).collect::<Option<_>>()?;
        let (independent, sources, targets) = Default::default();
        let (modifiers, operands) = (line.modifiers.clone(), &line.operands[..]);
        let is_relocated = false;
        Some(Self {
            line,
            context,
            modifiers,
            independent,
            operands,
            is_relocated,
            guards,
            sources,
            targets,
        })
    }

    pub fn finish(self, opcode: &str, action: Action) -> Option<Instruction> {
        let is_consumed = self.modifiers.is_empty()
            && self.operands.is_empty()
            && self.is_relocated == self.context.relocated.is_some();
        let variants = is_consumed.then(|| self.variants(opcode))?;
        let Self { guards, sources, targets, .. } = self;
        Some(Instruction { guards, sources, targets, action, variants })
    }

    /// The instruction's variants: the mnemonic with the kinds of its operands, and then one for
    /// each independent modifier, sign, suffix and extra result.
    fn variants(&self, opcode: &str) -> Vec<String> {
        let own = self.line.modifiers.iter().filter(|it| !self.independent.contains(it));
        let mnemonic = own.fold(opcode.to_owned(), |name, modifier| name + "." + modifier);
        let kinds = self.line.operands.iter().map(|operand| match operand.kind {
            OperandKind::Predicate(_) => "p",
            OperandKind::Address(_) => "a",
            OperandKind::Name(name) if name.starts_with("SR") => name,
            OperandKind::Name(_) => "n",
            _ => "v",
        });
        let mut variants =
            vec![format!("{mnemonic} {}", Vec::from_iter(kinds).join(",")).trim_end().into()];
        variants.extend(self.independent.iter().map(|modifier| format!("{opcode} .{modifier}")));
        variants.extend((opcode != self.line.opcode).then(|| self.line.opcode.to_owned()));
        // A sign has a different meaning for each packed type.
        let owner = if mnemonic.contains('x') { &mnemonic } else { opcode };
        for operand in
            self.line.operands.iter().filter(|it| !matches!(it.kind, OperandKind::Predicate(_)))
        {
            let signs = [
                (operand.is_negated, "-v"),
                (operand.is_inverted, "~v"),
                (operand.is_absolute, "|v|"),
            ];
            variants.extend(signs.iter().filter(|it| it.0).map(|it| format!("{owner} {}", it.1)));
            variants.extend(
                (!operand.suffix.is_empty()).then(|| format!("{opcode} v.{}", operand.suffix)),
            );
        }
        let is_wide_immediate =
            |it: &Source| it.is_wide && matches!(it.kind, SourceKind::Immediate(1..));
        variants.extend(
            self.sources.iter().any(is_wide_immediate).then(|| format!("{opcode} wide immediate")),
        );
        let is_twice = |(at, target): (usize, &Target)| {
            *target != Target::Nowhere && self.targets[..at].contains(target)
        };
        variants.extend(
            self.targets
                .iter()
                .enumerate()
                .any(is_twice)
                .then(|| format!("{opcode} one target twice")),
        );
        let results = self.targets.iter().enumerate().skip(1).filter(|it| *it.1 != Target::Nowhere);
        variants.extend(results.map(|(at, _)| format!("{opcode} result {}", at + 1)));
        variants
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        let at = self.modifiers.iter().position(|modifier| names.contains(modifier))?;
        Some(self.modifiers.remove(at))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    /// Like `one_of`, for a modifier whose meaning does not depend on the others.
    pub fn option(&mut self, names: &[&str]) -> Option<&'a str> {
        self.one_of(names).inspect(|taken| self.independent.push(taken))
    }

    /// Like `option`, but in lower case, as PTX has it. Returns an empty string if the modifier is
    /// absent.
    pub fn word(&mut self, names: &[&str]) -> String {
        self.option(names).unwrap_or_default().to_lowercase()
    }

    /// Takes modifiers that change no value, such as cache hints.
    pub fn ignore(&mut self, names: &[&str]) {
        while self.option(names).is_some() {}
    }

    pub fn peek(&self) -> Option<&'a Operand<'a>> {
        self.operands.first()
    }

    pub fn take(&mut self) -> Option<&'a Operand<'a>> {
        self.operands.split_off_first()
    }

    pub fn is_at_predicate(&self) -> bool {
        self.peek().is_some_and(|operand| matches!(operand.kind, OperandKind::Predicate(_)))
    }

    pub fn name(&mut self) -> Option<&'a str> {
        match self.take().filter(|it| is_plain(it))?.kind {
            OperandKind::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn number(&mut self) -> Option<u64> {
        let OperandKind::Integer(number) = self.take()?.kind else { return None };
        self.is_relocated = self.context.relocated.is_some();
        Some(self.context.relocated.unwrap_or(number))
    }

    pub fn register(&mut self) -> Option<Register> {
        match self.take().filter(|it| is_plain(it))?.kind {
            OperandKind::Register(register) => Some(register),
            _ => None,
        }
    }

    pub fn target(&mut self, is_wide: bool) -> Option<()> {
        self.target_of(1 + usize::from(is_wide))
    }

    pub fn target_of(&mut self, words: usize) -> Option<()> {
        let register = self.register()?;
        self.targets.push(Target::Register(register, words));
        Some(())
    }

    /// Adds the next operand as a target if it is a predicate, and otherwise a target that discards
    /// the result.
    pub fn predicate_target(&mut self) {
        let mut target = Target::Nowhere;
        if let Some(&Operand {
            kind: OperandKind::Predicate(register), is_inverted: false, ..
        }) = self.peek()
        {
            self.take();
            if register.number != Register::TRUE {
                target = Target::Predicate(register);
            }
        }
        self.targets.push(target);
    }

    pub fn predicate(&mut self) -> Option<()> {
        let source = predicate(self.take()?)?;
        self.sources.push(source);
        Some(())
    }

    /// Consumes an optional predicate operand that acts as a second guard.
    pub fn extra_guard(&mut self) {
        let guard = self.peek().and_then(predicate).inspect(|_| _ = self.take());
        self.guards.extend(guard);
    }

    pub fn constant(&mut self, value: u64) {
        self.sources.push(Source::immediate(value));
    }

    /// The operand without its signs and suffix, which are the caller's to apply.
    fn bare(&mut self, is_wide: bool) -> Option<(Source, &'a Operand<'a>)> {
        let operand = self.peek()?;
        let kind = match &operand.kind {
            OperandKind::Integer(_) => {
                let number = self.number()?;
                let source = Source::immediate(if is_wide { number } else { number & WORD });
                return Some((Source { is_wide, ..source }, operand));
            }
            OperandKind::Register(register) => SourceKind::Register(*register),
            OperandKind::Constant { bank, address }
                if address.registers.iter().all(|it| it.0.number == Register::ZERO) =>
            {
                SourceKind::Constant { bank: *bank, offset: address.offset }
            }
            _ => return None,
        };
        self.take();
        Some((Source { is_wide, ..Source::of(kind) }, operand))
    }

    /// Adds an integer source, which may be inverted. Returns whether it is negated, which the
    /// caller must apply.
    pub fn signed(&mut self, is_wide: bool) -> Option<bool> {
        let (source, operand) = self.bare(is_wide)?;
        let part = match operand.suffix {
            _ if operand.is_absolute => return None,
            // A number says how many of the low bits are used.
            "" | "H0" | "B0" | "24" | "28" => RegisterPart::Whole,
            "B1" => RegisterPart::From(8),
            "H1" | "B2" => RegisterPart::From(16),
            "B3" => RegisterPart::From(24),
            "SIGN" => RegisterPart::From(31),
            _ => return None,
        };
        let all = if is_wide { u64::MAX } else { WORD };
        self.sources.push(Source {
            part,
            xor: if operand.is_inverted { all } else { 0 },
            ..source
        });
        Some(operand.is_negated)
    }

    pub fn bits(&mut self, is_wide: bool) -> Option<()> {
        (!self.signed(is_wide)?).then_some(())
    }

    pub fn words(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| self.bits(false))
    }

    /// Adds an addend as a source. A negated one is inverted, and the 1 that is still to be added
    /// is returned, since it can carry.
    pub fn addend(&mut self, is_wide: bool) -> Option<u64> {
        let is_negated = self.signed(is_wide)?;
        if is_negated {
            self.sources.last_mut()?.xor ^= if is_wide { u64::MAX } else { WORD };
        }
        Some(is_negated.into())
    }

    pub fn floats(&mut self, kind: Float, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| self.float(kind))
    }

    pub fn float(&mut self, kind: Float) -> Option<()> {
        if let OperandKind::Float(_) = self.peek()?.kind {
            let value = self.literal(kind)?;
            self.constant(value);
            return Some(());
        }
        let (source, operand) = self.bare(kind == Float::Double)?;
        let sign = match kind {
            Float::Single => 1 << 31,
            Float::Double => 1 << 63,
            Float::F16Pair | Float::Bf16Pair => 0x8000_8000,
        };
        let part = match (operand.suffix, kind) {
            _ if operand.is_inverted => return None,
            ("", Float::Double) => RegisterPart::Double,
            ("", _) => RegisterPart::Whole,
            (_, Float::Single | Float::Double) => return None,
            ("H0_H0" | "H0", _) => RegisterPart::Twice(0),
            ("H1_H1" | "H1", _) => RegisterPart::Twice(16),
            _ => return None,
        };
        let and = if operand.is_absolute { !sign } else { u64::MAX };
        self.sources.push(Source {
            part,
            and,
            xor: if operand.is_negated { sign } else { 0 },
            ..source
        });
        Some(())
    }

    fn take_float(&mut self) -> Option<f64> {
        if let OperandKind::Float(value) = self.take()?.kind { Some(value) } else { None }
    }

    /// A pair of halves is printed as two operands, the high one first.
    fn literal(&mut self, kind: Float) -> Option<u64> {
        let first = self.take_float()?;
        let second =
            if matches!(kind, Float::Single | Float::Double) { 0.0 } else { self.take_float()? };
        let pair = |bits: fn(f64) -> u16| (u64::from(bits(first)) << 16) | u64::from(bits(second));
        Some(match kind {
            Float::Double if first.is_nan() => u64::from(self.context.immediate) << 32,
            _ if first.is_nan() || second.is_nan() => self.context.immediate.into(),
            Float::Single => (first as f32).to_bits().into(),
            Float::Double => first.to_bits(),
            Float::F16Pair => pair(|value| half::f16::from_f64(value).to_bits()),
            Float::Bf16Pair => pair(|value| half::bf16::from_f64(value).to_bits()),
        })
    }
}
