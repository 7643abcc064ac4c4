//! Walks the statements of one function: declarations, labels, guard predicates and scopes.

use super::arg::Arg;
use super::decoder::Decoder;
use super::linker::Linker;
use super::scope::Binding;
use super::{modifiers, registers};
use crate::emulator::interpreter::program::{
    Body, Function, GlobalKind, Instr, Operand, Slow, low_bits,
};
use crate::emulator::semantics::Watch;
use crate::ptx::{self, Lexer, Parsed, Token, Variable};

pub fn decode<'a>(linker: &mut Linker<'a>, index: usize, text: &ptx::Function<'a>) -> Parsed<()> {
    let start = linker.program.code.len();
    let function = Function {
        name: linker.program.functions[index].name.clone(),
        body: Body::At(start as u32),
        max_threads: text.max_threads,
        has_fixed_block: text.has_fixed_block,
        cluster: text.cluster,
        narrow_atomic: narrow_atomic(&linker.program.functions[index].name),
        ..Function::default()
    };
    let mut decoder = Decoder::new(linker, function);
    decoder.signature(text)?;
    let mut lexer = Lexer::new(text.body.unwrap_or_default());
    while lexer.peek() != Token::End {
        decoder.in_asm = lexer.in_asm;
        let text = decoder.linker.is_probed.then(|| lexer.statement());
        if let Err(what) = decoder.statement(&mut lexer) {
            decoder.emit_slow(Slow::Refuse(what));
            lexer.skip_statement();
        }
        let program = &mut decoder.linker.program;
        text.into_iter().for_each(|text| program.texts.resize(program.code.len(), text));
    }
    linker.program.functions[index] = decoder.finish(text.is_kernel);
    let (code, function) =
        (&mut linker.program.code[start..], &mut linker.program.functions[index]);
    if let (Some(slot), Some(Variable { is_array: false, .. })) = (function.result, text.result) {
        function.may_omit_return = registers::may_omit_return(code, slot);
    }
    (function.unwritten_registers, function.registers) =
        registers::compact(code, start, function.registers);
    Ok(())
}

fn narrow_atomic(symbol: &str) -> Option<u8> {
    let types =
        symbol.contains("__cuda_atomic_").then(|| ptx::names::parameter_types(symbol))??;
    let words: Vec<_> = types.first()?.strip_suffix('*')?.split(' ').collect();
    let sizes = [("char", 1), ("bool", 1), ("short", 2), ("__half", 2), ("__nv_bfloat16", 2)];
    let is_scalar = !types[0].contains('<');
    sizes.into_iter().find(|(name, _)| is_scalar && words.contains(name)).map(|(_, size)| size)
}

impl<'a> Decoder<'_, 'a> {
    fn signature(&mut self, text: &ptx::Function<'a>) -> Parsed<()> {
        if text.params.iter().chain(&text.result).any(|param| param.space != "param") {
            return Err("a function with `.reg` parameters".into());
        }
        for (number, param) in text.params.iter().enumerate() {
            if text.is_kernel {
                let name = format!("kernel parameter {}", number + 1);
                let object = self.linker.add_global(name, GlobalKind::Parameter, param.size)?;
                self.function.kernel_params.push(object);
                let address = Operand::constant(self.linker.program.layout.global(object));
                self.scopes.bind(param.name, Binding::Address(address));
            } else {
                self.function.params.push(self.scopes.declare_in_frame(param)?);
            }
        }
        if let Some(result) = &text.result {
            self.function.result = Some(self.scopes.declare_in_frame(result)?);
        }
        Ok(())
    }

    fn statement(&mut self, lexer: &mut Lexer<'a>) -> Parsed<()> {
        let unexpected = lexer.clone();
        match lexer.take() {
            Token::Mark(b';') => {}
            Token::Mark(b'{') => self.scopes.enter(),
            Token::Mark(b'}') => self.scopes.leave(),
            Token::Mark(b'@') => {
                let when = !lexer.eat(b'!');
                let predicate = lexer.word()?;
                let opcode = lexer.word()?;
                self.guarded(Some((predicate, when)), opcode, lexer)?;
            }
            Token::Directive(directive) => self.directive(directive, lexer)?,
            Token::Word(name) if lexer.eat(b':') => self.label(name, lexer)?,
            Token::Word(opcode) => self.guarded(None, opcode, lexer)?,
            _ => return Err(unexpected.unexpected()),
        }
        Ok(())
    }

    fn directive(&mut self, directive: &'a str, lexer: &mut Lexer<'a>) -> Parsed<()> {
        match directive {
            "loc" => {
                self.end_sequence();
                self.lines.advance(lexer, &mut self.linker.sites)?;
            }
            "pragma" => {
                if let Token::Text(text) = lexer.peek()
                    && let Some(mask) = text.strip_prefix("used_bytes_mask ")
                    && let Ok(mask) = Lexer::new(mask).integer()
                {
                    self.needed_bytes = Some((u64::BITS - mask.leading_zeros()) as u8);
                }
                lexer.skip_statement();
            }
            "reg" | "local" | "param" | "shared" | "global" | "const" => {
                for variable in ptx::declarations(directive, lexer)? {
                    self.declare(&variable)?;
                }
            }
            _ => return Err(format!("the directive `.{directive}`")),
        }
        Ok(())
    }

    fn declare(&mut self, variable: &Variable<'a>) -> Parsed<()> {
        let address = match variable.space {
            "reg" => return self.scopes.declare_register(variable),
            "local" | "param" => {
                let slot = self.scopes.declare_in_frame(variable)?;
                if variable.name.starts_with(ptx::DEPOT) {
                    (self.depot, self.depot_name) = (Some(slot), variable.name);
                }
                return Ok(());
            }
            "shared" => self.shared_address(variable)?,
            _ => self.linker.program.layout.global(self.linker.add_variable(variable)?),
        };
        self.scopes.bind(variable.name, Binding::Address(Operand::constant(address)));
        Ok(())
    }

    fn label(&mut self, name: &'a str, lexer: &mut Lexer<'a>) -> Parsed<()> {
        match lexer.peek() {
            Token::Directive("callprototype" | "calltargets") => lexer.skip_statement(),
            Token::Directive("branchtargets") => {
                lexer.take();
                let mut targets = vec![lexer.word()?];
                while lexer.eat(b',') {
                    targets.push(lexer.word()?);
                }
                self.jump_tables.insert(name, targets);
            }
            _ => {
                // The other labels only mark ranges for the debugger.
                if name.contains("BB") {
                    self.end_sequence();
                }
                self.labels.insert((self.scopes.current, name), self.here() as u32);
            }
        }
        Ok(())
    }

    fn guarded(
        &mut self,
        guard: Option<(&'a str, bool)>,
        opcode: &'a str,
        lexer: &mut Lexer<'a>,
    ) -> Parsed<()> {
        let mut opcode = std::borrow::Cow::Borrowed(opcode);
        while let Token::Directive(modifier) = lexer.peek() {
            opcode = format!("{opcode}.{modifier}").into();
            lexer.take();
        }
        let args = Arg::list(lexer);
        let guard = match guard {
            Some((name, when)) => Some((self.register(&Arg::Name(name, 0))?, when)),
            None => None,
        };
        if let ("bra" | "bra.uni", Ok([Arg::Name(label, 0)])) = (&*opcode, args.as_deref()) {
            self.unresolved.push((self.here(), self.scopes.current, label));
            self.emit(match guard {
                Some((predicate, when)) => Instr::Branch { predicate, when, target: 0 },
                None => Instr::Jump { target: 0 },
            });
            return Ok(());
        }
        if let (true, Ok([first, ..])) = (guard.is_some() && self.in_asm, args.as_deref()) {
            self.asm_outputs(first);
        }
        let (skip, first_temporary) = (self.here(), self.scopes.next_register);
        if let Some((predicate, when)) = guard {
            self.emit(Instr::Branch { predicate, when: !when, target: 0 });
        }
        let decode = |args: Vec<_>| {
            let start = self.here();
            self.instruction(&opcode, &args)?;
            self.require_unused_operands(start, &args);
            self.emit_probe(&opcode, &args);
            Ok(())
        };
        if let Err(why) = args.and_then(decode) {
            let why = if why.is_empty() { why } else { format!(" ({why})") };
            self.emit_slow(Slow::Refuse(format!("the instruction `{opcode}`{why}")));
        }
        lexer.skip_statement();
        self.scopes.next_register = first_temporary;
        let after = self.here() as u32;
        if let Some(Instr::Branch { target, .. }) = self.linker.program.code.get_mut(skip) {
            *target = after;
        }
        Ok(())
    }

    /// A cache policy or a prefetched address changes no result here, but the hardware reads it.
    /// The instruction's code begins at `start`.
    fn require_unused_operands(&mut self, start: usize, args: &[Arg<'a>]) {
        for arg in args {
            if let Arg::Name(name, _) | Arg::Memory(Some(name), _) | Arg::Indexed(name, ..) = arg
                && let Some(Binding::Register { reg, size }) = self.scopes.find(name)
                && *name != "%SP"
                && !registers::is_mentioned(&mut self.linker.program.code[start..], reg)
            {
                let mask = low_bits((8 * u32::from(size)).max(1));
                self.emit_slow(Slow::RequireDefined { src: Operand::register(reg), mask });
            }
        }
    }

    fn asm_outputs(&mut self, outputs: &Arg<'a>) {
        match outputs {
            Arg::List(parts) => parts.iter().for_each(|part| self.asm_outputs(part)),
            Arg::Name(name, 0) if self.linker.program.is_debug => {
                if let Some(Binding::Register { reg, size: ..=8 }) = self.scopes.find(name) {
                    self.emit_slow(Slow::AsmOutput { dst: reg });
                }
            }
            _ => {}
        }
    }

    /// Passes an instruction's result to the probe, unless it is only a copy of a value computed
    /// elsewhere.
    fn emit_probe(&mut self, opcode: &str, args: &[Arg<'a>]) {
        let is_computed = || match opcode.split('.').next() {
            Some("mov") => matches!(args, [_, Arg::Literal(_)]),
            Some("ld") => !opcode.starts_with("ld.param") && !opcode.starts_with("ld.local"),
            Some("cvta" | "call" | "bar" | "barrier" | "brx" | "nanosleep" | "stackrestore") => {
                false
            }
            _ => true,
        };
        if let (true, Some(Arg::Name(name, 0))) =
            (self.linker.is_probed && is_computed(), args.first())
            && let Some(Binding::Register { reg, size: size @ ..=8 }) = self.scopes.find(name)
        {
            self.emit_slow(Slow::ProbeResult { dst: reg, size });
        }
    }

    /// An empty error means that the opcode itself is unknown.
    fn instruction(&mut self, opcode: &str, args: &[Arg<'a>]) -> Parsed<()> {
        let (name, modifiers) = opcode.split_once('.').unwrap_or((opcode, ""));
        if let Some(word) = modifiers::first_unknown(name, modifiers) {
            return Err(format!("with `.{word}`"));
        }
        let words = || modifiers.split('.').filter(|word| !word.is_empty()).collect::<Vec<_>>();
        match name {
            "mov" => self.mov(modifiers, args),
            "ld" | "ldu" => self.load(&words(), args),
            "st" | "red" if modifiers.starts_with("async.") => {
                self.async_store(name, &words(), args)
            }
            "st" if modifiers.starts_with("bulk") => self.clear(false, &words(), args),
            "discard" => self.clear(true, &words(), args),
            "st" => self.store(&words(), args),
            "atom" | "red" => self.atomic(name == "atom", &words(), args),
            "cvta" => self.convert_address(&words(), args),
            "isspacep" => self.is_space(modifiers, args),
            "fence" | "membar" => self.fence(&words()),
            "mbarrier" => self.mbarrier(&words(), args),
            "cp" if modifiers.starts_with("async.mbarrier.") => self.mbarrier(&words(), args),
            "cp" if modifiers.contains(".bulk.") => self.bulk(&words(), args),
            "cp" => self.copy(&words(), args),
            "tensormap" => self.edit_tensor_map(&words(), args),
            "barrier" if modifiers.starts_with("cluster.") => self.cluster_barrier(&words()),
            "mapa" | "getctarank" => self.map_address(&words(), args),
            "clusterlaunchcontrol" => self.launch_control(&words(), args),
            "mma" => self.mma(&words(), args),
            "wgmma" => self.wgmma(&words(), args),
            "wmma" if modifiers.starts_with("mma.") => self.wmma(&words(), args),
            "wmma" => self.strided_tile(&words(), args),
            "ldmatrix" | "stmatrix" | "movmatrix" => self.tile(name, &words(), args),
            "tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq" => {
                self.texture_instruction(name, &words(), args)
            }
            "bar" | "barrier" => self.barrier(name == "bar", &words(), args),
            "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
                self.collective(name, &words(), args)
            }
            "call" | "ret" | "exit" | "trap" | "brkpt" | "brx" | "alloca" | "stacksave"
            | "stackrestore" | "nanosleep" | "prefetch" | "prefetchu" | "pmevent"
            | "setmaxnreg" | "createpolicy" | "applypriority" | "griddepcontrol" => {
                self.control(name, &words(), args)
            }
            _ if name.starts_with('v') => self.video(opcode, args),
            _ => self.compute(opcode, args),
        }
    }

    /// Ends a straight-line sequence, and flags the instructions in it that the compiler expanded
    /// from one operation.
    fn end_sequence(&mut self) {
        let program = &mut self.linker.program;
        let start = std::mem::replace(&mut self.sequence_start, program.code.len());
        let sequence = &program.code[start..];
        let is_store = |instr: &Instr| matches!(instr, Instr::Store { .. });
        let is_long_shift = |instr: &Instr| {
            matches!(instr, Instr::Compute { pure, src, .. }
                if matches!(pure.watch, Watch::Shift) && pure.bits == 64 && src[1].reg != 0)
        };
        let count =
            |wanted: &dyn Fn(&Instr) -> bool| sequence.iter().filter(|one| wanted(one)).count();
        let loops = self.unresolved.iter().rev().take_while(|jump| jump.0 >= start).any(|jump| {
            self.labels.get(&(jump.1, jump.2)).is_some_and(|&target| target as usize == start)
        });
        let is_load = |instr: &Instr| {
            matches!(instr, Instr::Load { .. } | Instr::LoadOne { .. } | Instr::LoadFrame { .. })
        };
        let copies = (loops || count(&is_store) > 1) && count(&is_load) > 0;
        // A 128-bit shift is four 64-bit shifts, some of them too wide, and a select.
        let shifts_halves = count(&is_long_shift) > 2
            && count(&|instr| matches!(instr, Instr::Compute { pure, .. } if pure.bits == 1)) > 0;
        for (instr, source) in sequence.iter().zip(&mut program.sources[start..]) {
            source.expanded = copies && (is_load(instr) || is_store(instr))
                || shifts_halves && is_long_shift(instr);
        }
    }

    fn finish(mut self, is_kernel: bool) -> Function {
        self.end_sequence();
        // A kernel needs no `ret`.
        self.emit_slow(if is_kernel { Slow::Exit } else { Slow::FellOff });
        for &(at, scope, label) in &self.unresolved {
            let found = self.scopes.outwards(scope).find_map(|up| self.labels.get(&(up, label)));
            match (&mut self.linker.program.code[at], found) {
                (Instr::Jump { target } | Instr::Branch { target, .. }, Some(&found)) => {
                    *target = found;
                }
                (Instr::JumpTable { targets, .. }, Some(&found)) => targets.push(found),
                (instr, _) => {
                    *instr = Instr::Slow(Box::new(Slow::Refuse(format!("no label `{label}`"))));
                }
            }
        }
        // Each local variable extends to the next, even if that one's address is never taken.
        if let Some(depot) = self.depot {
            let named = self.linker.ptx.locals(self.depot_name).iter().map(|local| local.start);
            for start in named.filter(|start| (1..depot.size).contains(start)) {
                self.local_address(depot, start);
            }
        }
        let mut starts: Vec<_> = self.local_starts.into_iter().collect();
        starts.sort_unstable();
        for pair in starts.windows(2) {
            self.function.locals[pair[0].1].end = self.function.locals[pair[1].1].start;
        }
        Function {
            registers: self.scopes.registers as usize,
            frame_bytes: self.scopes.frame_bytes,
            frame_align: self.scopes.frame_align,
            ..self.function
        }
    }
}
