//! Allocates the functions and variables that the launches refer to, and initialises the variables.

use super::arg;
use super::source::Sites;
use crate::emulator::interpreter::program::{
    Body, Builtin, Function, Global, GlobalKind, Mark, Program, Pure, Shared, SharedKind, WIDEST,
};
use crate::emulator::interpreter::{Settings, limits};
use crate::emulator::semantics;
use crate::emulator::semantics::address::{self, Layout};
use crate::ptx::launch::Plan;
use crate::ptx::{self, Lexer, Module, Parsed, Ptx, Token, Variable};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Assigns an index and an address to each function and variable when it is first referred to.
pub struct Linker<'a> {
    pub ptx: &'a Ptx,
    pub module: &'a Module<'a>,
    pub program: Program,
    pub sites: Sites<'a>,
    functions: FxHashMap<&'a str, usize>,
    globals: FxHashMap<&'a str, usize>,
    shared: FxHashMap<&'a str, usize>,
    /// A cache of pure instructions by opcode. The second map has those with three sources.
    pure_ops: [FxHashMap<String, Arc<Pure>>; 2],
    pub undecoded: Vec<(usize, &'a ptx::Function<'a>)>,
    pub uninitialised: Vec<(usize, Variable<'a>)>,
    global_bytes: u64,
    pub is_probed: bool,
    shifts_shared: bool,
}

fn defined_elsewhere(symbol: &str) -> String {
    let name = ptx::names::readable(symbol);
    format!("`{name}`, which another source defines (name that source after `--`, with -rdc=true)")
}

fn declared_alignment(variable: &Variable) -> u8 {
    variable.align.clamp(1, WIDEST.into()) as u8
}

impl<'a> Linker<'a> {
    pub fn new(ptx: &'a Ptx, module: &'a Module<'a>, settings: &'a Settings) -> Self {
        let Settings { is_relocated, ref user_files, .. } = *settings;
        let layout = if is_relocated { Layout::DISPLACED } else { Layout::default() };
        Self {
            ptx,
            module,
            program: Program {
                is_debug: module.debug && !ptx.is_user_ptx(),
                layout,
                ..Program::default()
            },
            sites: Sites::new(&module.files, user_files),
            functions: FxHashMap::default(),
            globals: FxHashMap::default(),
            shared: FxHashMap::default(),
            pure_ops: Default::default(),
            undecoded: Vec::new(),
            uninitialised: Vec::new(),
            global_bytes: 0,
            is_probed: settings.is_probed,
            shifts_shared: settings.shifts_shared,
        }
    }

    pub fn add_plan(&mut self, plan: &Plan) -> Parsed<()> {
        for buffer in &plan.buffers {
            let Some(symbol) = &buffer.symbol else {
                let size = buffer.image.bytes.len() as u64;
                self.add_global(buffer.name.clone(), GlobalKind::Writable, size)?;
                continue;
            };
            let variable = self.module.variables.get(symbol.as_str());
            let variable = variable.ok_or_else(|| format!("no variable `{symbol}` in the PTX"))?;
            if self.variable(variable)? + 1 != self.program.globals.len() {
                return Err(format!("the variable `{symbol}` given twice"));
            }
        }
        for launch in &plan.launches {
            let entry = launch.entry.as_str();
            let known = self.module.functions.get(entry).is_some_and(|found| found.is_kernel);
            let kernel = known.then(|| self.function(entry)).flatten();
            self.program.kernels.push(kernel.ok_or(format!("no kernel `{entry}` in the PTX"))?);
        }
        Ok(())
    }

    pub fn function(&mut self, name: &str) -> Option<usize> {
        let name = self.module.aliases.get(name).copied().unwrap_or(name);
        let (&name, declared) = self.module.functions.get_key_value(name)?;
        if let Some(&index) = self.functions.get(name) {
            return Some(index);
        }
        let index = self.program.functions.len();
        let builtin = Mark::named(name).map(Builtin::Mark).or(match (name, declared.body) {
            ("vprintf", None) => Some(Builtin::Printf),
            ("__assertfail", None) => Some(Builtin::AssertFail),
            ("malloc", None) => Some(Builtin::Malloc),
            ("free", None) => Some(Builtin::Free),
            ("cudaGraphSetConditional", None) => Some(Builtin::SetCondition),
            _ => None,
        });
        let body = match (builtin, declared.body) {
            (Some(builtin), _) => Body::Builtin(builtin),
            (_, None) if name.starts_with("_Z") => Body::Refused(defined_elsewhere(name)),
            (_, None) => Body::Refused(format!("a call of `{}`", ptx::names::readable(name))),
            _ if declared.has_clusters_for_blocks => {
                Body::Refused("`__block_size__` with clusters".into())
            }
            _ => {
                self.undecoded.push((index, declared));
                Body::Undecoded
            }
        };
        self.functions.insert(name, index);
        self.program.functions.push(Function { name: name.into(), body, ..Function::default() });
        Some(index)
    }

    pub fn add_global(&mut self, name: String, kind: GlobalKind, size: u64) -> Parsed<usize> {
        self.reserve(size)?;
        let (size, start) = (size as usize, Vec::new());
        self.program.globals.push(Global { name, align: WIDEST, kind, size, start });
        Ok(self.program.globals.len() - 1)
    }

    fn reserve(&mut self, size: u64) -> Parsed<()> {
        let total = self.global_bytes.saturating_add(size);
        if total > limits::GLOBAL_BYTES {
            return Err(limits::exceeded("global memory", limits::GLOBAL_BYTES));
        }
        self.global_bytes = total;
        Ok(())
    }

    /// A variable of the module in global or constant memory.
    pub fn variable(&mut self, variable: &Variable<'a>) -> Parsed<usize> {
        if let Some(&index) = self.globals.get(variable.name) {
            return Ok(index);
        }
        let index = self.add_variable(variable)?;
        self.globals.insert(variable.name, index);
        Ok(index)
    }

    pub fn add_variable(&mut self, variable: &Variable<'a>) -> Parsed<usize> {
        let kind = match variable.space {
            "global" if variable.name.starts_with("$str") => GlobalKind::Literal,
            "global" if !variable.element.ends_with("ref") => GlobalKind::Writable,
            "const" => GlobalKind::Constant,
            "extern" => return Err(defined_elsewhere(variable.name)),
            _ => return Err(format!("the variable `{}`", variable.name)),
        };
        let index = self.add_global(variable.name.into(), kind, variable.size)?;
        self.program.globals[index].align = declared_alignment(variable);
        if variable.initialiser.is_some() {
            self.uninitialised.push((index, *variable));
        }
        Ok(index)
    }

    /// Memory that the driver gives a cooperative launch for its grid-wide barrier.
    pub fn grid_workspace(&mut self) -> Parsed<usize> {
        let name = "the grid's workspace";
        let variable =
            Variable { name, space: "global", size: 64, align: 64, ..Variable::default() };
        let index = self.variable(&variable)?;
        self.program.grid_workspace = Some(index);
        Ok(index)
    }

    pub fn shared_variable(&mut self, variable: &Variable<'a>) -> Parsed<usize> {
        if variable.size > limits::SHARED_BYTES {
            return Err(limits::exceeded("shared memory", limits::SHARED_BYTES));
        }
        // Every `extern __shared__` array is the same memory.
        let known = self.program.shared.len();
        let index = if variable.is_unsized {
            self.shared_object("", variable.name, SharedKind::Dynamic)?
        } else {
            let kind = SharedKind::Static(variable.size as usize);
            let index = self.shared_object(variable.name, variable.name, kind)?;
            self.program.shared[index].align = declared_alignment(variable);
            index
        };
        if self.shifts_shared && index == known {
            self.program.shared[index].lead += variable.align.max(16).wrapping_neg() % 1024;
        }
        Ok(index)
    }

    pub fn shared_object(&mut self, key: &'a str, name: &str, kind: SharedKind) -> Parsed<usize> {
        let objects = &mut self.program.shared;
        if let Some(&index) = self.shared.get(key).filter(|&&index| objects[index].kind == kind) {
            return Ok(index);
        }
        if objects.len() == address::MAX_SHARED_OBJECTS {
            return Err(format!("more than {} shared variables", objects.len()));
        }
        self.shared.insert(key, objects.len());
        // Dynamic shared memory starts at the bottom of a matrix descriptor's range, and the other
        // objects are placed downwards from the top.
        let padded_size = |kind: SharedKind| kind.bytes(0).next_multiple_of(1024);
        let above: u64 = objects.iter().map(|it| it.kind).chain([kind]).map(padded_size).sum();
        let start_offset = if kind == SharedKind::Dynamic {
            0
        } else {
            above.wrapping_neg() % address::DESCRIBED_BYTES
        };
        objects.push(Shared { name: name.into(), align: WIDEST, kind, lead: start_offset });
        Ok(objects.len() - 1)
    }

    /// The caller checks the number of operands: `sources` only selects among variants.
    pub fn pure(&mut self, opcode: &str, sources: usize) -> Option<Arc<Pure>> {
        let known = &mut self.pure_ops[usize::from(sources == 3)];
        if let Some(pure) = known.get(opcode) {
            return Some(pure.clone());
        }
        let words: Vec<_> = opcode.split('.').collect();
        let pure = Arc::new(Pure::from(semantics::lookup_with_sources(&words, sources)?));
        known.insert(opcode.into(), pure.clone());
        Some(pure)
    }

    pub fn initialise(&mut self, index: usize, variable: Variable<'a>) -> Parsed<()> {
        let mut lexer = Lexer::new(variable.initialiser.unwrap_or_default());
        let width = usize::from(ptx::size_of(variable.element).unwrap_or(1));
        let input = arg::input_of(variable.element);
        let mut bytes = Vec::new();
        let mut depth = 0;
        while lexer.peek() != Token::End {
            if lexer.eat(b'{') {
                depth += 1;
                if depth > 1 {
                    return Err("nested braces".into());
                }
            } else if !lexer.eat(b',') && !lexer.eat(b'}') {
                let value = self.initial_value(&mut lexer, input)?;
                bytes.extend_from_slice(&u128::from(value).to_le_bytes()[..width]);
            }
        }
        if variable.is_unsized {
            self.reserve(bytes.len() as u64)?;
            self.program.globals[index].size = bytes.len();
        }
        let global = &mut self.program.globals[index];
        bytes.truncate(global.size);
        global.start = bytes;
        Ok(())
    }

    fn initial_value(&mut self, lexer: &mut Lexer<'a>, input: semantics::Input) -> Parsed<u64> {
        if matches!(lexer.peek(), Token::Word(_)) {
            return self.initial_address(lexer);
        }
        let value = arg::encode(lexer.literal()?, input);
        if !lexer.eat(b'(') {
            return Ok(value);
        }
        // `0xFF00(name)` picks one byte of an address.
        let address = self.initial_address(lexer)?;
        lexer.expect(b')')?;
        Ok((address & value).unbounded_shr(value.trailing_zeros()))
    }

    fn initial_address(&mut self, lexer: &mut Lexer<'a>) -> Parsed<u64> {
        let mut name = lexer.word()?;
        if name == "generic" && lexer.eat(b'(') {
            name = lexer.word()?;
            lexer.expect(b')')?;
        }
        let start = match self.module.variables.get(name) {
            Some(variable) => self.program.layout.global(self.variable(variable)?),
            None => self
                .program
                .layout
                .function(self.function(name).ok_or(format!("the name `{name}`"))?),
        };
        Ok(start.wrapping_add(lexer.displacement()?))
    }
}
