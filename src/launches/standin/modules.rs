//! The modules that a process has loaded, with their kernels and variables. A module's source is
//! found and built only when one of those is needed.

use super::backend::{Backend, SourceId};
use super::device::Device;
use super::memory::{Memory, MemoryKind, Origin};
use super::requests::{INVALID_IMAGE, NOT_FOUND};
use crate::emulator::interpreter::{self, Settings};
use crate::launches::callers::ProcessInfo;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::ledger::image::{CodeImage, Symbols};
use crate::launches::server::{MALFORMED_REQUEST, Reply};
use crate::ptx::launch::{Buffer, Image, Outcome, Plan};
use crate::ptx::{Definition, Module, Ptx, Usage, names};
use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub struct Modules {
    loaded: Vec<LoadedModule>,
    kernels: Vec<Kernel>,
    /// By module, the image that defines it, and `names::stable`.
    variables: IndexMap<(usize, usize, String), Variable>,
}

/// One translation unit, or several that a device link has joined.
struct LoadedModule {
    images: Vec<Arc<CodeImage>>,
    /// `None` for an image whose symbols cannot be read.
    symbols: Vec<Option<Symbols>>,
    /// By the index of an image.
    sources: HashMap<usize, SourceId>,
}

pub struct Kernel {
    module: usize,
    /// As the program's own build spells it.
    symbol: String,
    code: Option<Arc<KernelCode>>,
    /// The dynamic shared memory that the host has opted in to.
    pub max_dynamic_shared: Option<u64>,
    pub allows_large_clusters: bool,
}

/// What the unoptimised build says of a kernel.
pub struct KernelCode {
    pub source: SourceId,
    pub definition: Definition,
    pub name: Arc<str>,
    pub files: Arc<[String]>,
    /// Where each parameter lies among the packed arguments.
    pub parameters: Vec<Range<usize>>,
    pub static_shared: u64,
    pub max_threads: u64,
    pub has_fixed_block: bool,
    pub cluster: Option<[u32; 3]>,
    /// From the program's own machine code, and whether that is for this very device.
    pub registers: Option<(u64, bool)>,
    pub calls_malloc: bool,
    pub calls_free: bool,
    /// Indices into `Modules::variables`.
    pub variables: Vec<usize>,
}

struct Variable {
    range: Range<u64>,
    /// Its pointers give indices into `Modules::variables`.
    initial: Image,
    holds_function_address: bool,
}

/// What finding a module's code takes.
pub struct Loader<'a> {
    pub backend: &'a dyn Backend,
    pub process: &'a ProcessInfo,
    pub memory: &'a mut Memory,
}

impl LoadedModule {
    /// The index of the image that defines `symbol`, or else of one that might.
    fn image_of(&self, symbol: &str) -> Option<usize> {
        let defines =
            |it: &Option<Symbols>| it.as_ref().is_some_and(|it| it.defined.contains(symbol));
        self.symbols
            .iter()
            .position(defines)
            .or_else(|| self.symbols.iter().position(Option::is_none))
    }

    /// Image `first`, and those whose symbols it needs, directly or not.
    fn with_dependencies(&self, first: usize) -> Vec<usize> {
        let (mut found, mut next) = (IndexSet::from([first]), 0);
        while let Some(&image) = found.get_index(next) {
            match &self.symbols[image] {
                Some(own) => found.extend(own.undefined.iter().filter_map(|it| self.image_of(it))),
                None => found.extend(0..self.images.len()),
            }
            next += 1;
        }
        found.into_iter().collect()
    }

    /// The image that defines a variable which the source of `image` names.
    fn owner_of(&self, stable_name: &str, image: usize) -> usize {
        let candidates = self.with_dependencies(image);
        let defines = |&it: &usize| {
            let mut defined = self.symbols[it].iter().flat_map(|it| &it.defined);
            defined.any(|it| names::stable(it) == stable_name)
        };
        // With no dependency there is no choice, and demangling every symbol is slow.
        if candidates.len() == 1 {
            image
        } else {
            candidates.into_iter().find(defines).unwrap_or(image)
        }
    }

    fn source_of(&mut self, image: usize, loader: &Loader) -> Result<SourceId> {
        if let Some(&source) = self.sources.get(&image) {
            return Ok(source);
        }
        let linked = self.with_dependencies(image);
        let images = Vec::from_iter(linked.iter().map(|&it| self.images[it].clone()));
        let source = loader.backend.open(&images, loader.process)?;
        self.sources.insert(image, source);
        Ok(source)
    }

    /// Also returns the index of the image that has the symbol, and that image's source.
    fn definition(
        &mut self,
        symbol: &str,
        loader: &Loader,
    ) -> Result<Option<(usize, SourceId, Definition)>> {
        // An optimised build lacks a variable that no kernel uses, though the host may.
        let image = self.image_of(symbol).unwrap_or(0);
        let source = self.source_of(image, loader)?;
        Ok(loader.backend.definition(source, symbol)?.map(|definition| (image, source, definition)))
    }
}

impl Modules {
    /// The reply is the module's number.
    pub fn load(&mut self, images: Vec<CodeImage>, device: Device) -> Reply {
        if images.is_empty() || !images.iter().all(CodeImage::is_well_formed) {
            return Reply::error(INVALID_IMAGE);
        }
        let symbols = images.iter().map(|image| image.symbols(device.arch.number)).collect();
        let images = images.into_iter().map(Arc::new).collect();
        self.loaded.push(LoadedModule { images, symbols, sources: HashMap::new() });
        Reply::value(self.loaded.len() as u64)
    }

    fn module_index(&self, number: u64) -> Result<usize> {
        Some((number as usize).wrapping_sub(1))
            .filter(|&it| it < self.loaded.len())
            .context(MALFORMED_REQUEST)
    }

    /// The reply is the kernel's number.
    pub fn find_kernel(&mut self, module: u64, symbol: String) -> Result<Reply> {
        let module = self.module_index(module)?;
        if self.loaded[module].image_of(&symbol).is_none() {
            return Ok(Reply::error(NOT_FOUND));
        }
        let known = self.kernels.iter().position(|it| it.module == module && it.symbol == symbol);
        let index = known.unwrap_or_else(|| {
            let (code, max_dynamic_shared, allows_large_clusters) = Default::default();
            self.kernels.push(Kernel {
                module,
                symbol,
                code,
                max_dynamic_shared,
                allows_large_clusters,
            });
            self.kernels.len() - 1
        });
        Ok(Reply::value(index as u64 + 1))
    }

    pub fn kernel(&mut self, number: u64) -> Result<&mut Kernel> {
        self.kernels.get_mut((number as usize).wrapping_sub(1)).context(MALFORMED_REQUEST)
    }

    pub fn code(&mut self, number: u64, loader: &mut Loader) -> Result<Arc<KernelCode>> {
        let kernel = self.kernel(number)?;
        if let Some(code) = &kernel.code {
            return Ok(code.clone());
        }
        let (module, symbol) = (kernel.module, kernel.symbol.clone());
        let name = names::readable(&symbol);
        let missing =
            || NotCovered(format!("`{name}`, which the unoptimised build of its source lacks"));
        let (image, source, definition) =
            self.loaded[module].definition(&symbol, loader)?.ok_or_else(missing)?;
        let (ptx, entry) = (definition.ptx.clone(), definition.symbol.clone());
        let parsed = Module::parse(&ptx.text);
        let (usage, function) =
            (Usage::of(&parsed), parsed.functions.get(&entry[..]).ok_or_else(missing)?);
        let mut end = 0usize;
        let parameters = ptx.parameters(&entry).ok_or_else(missing)?.iter().map(|parameter| {
            let start = end.next_multiple_of(parameter.alignment.max(1));
            end = start + parameter.size;
            start..end
        });
        let mut symbols = self.loaded[module].symbols.iter().flatten();
        let registers = symbols
            .find_map(|it| Some((u64::from(*it.registers.get(&symbol)?), it.is_for_the_card)));
        let code = Arc::new(KernelCode {
            source,
            definition,
            name: name.as_str().into(),
            files: loader.backend.files(source).into(),
            parameters: parameters.collect(),
            static_shared: usage.static_shared_bytes(&entry),
            max_threads: usage.max_threads(&entry),
            has_fixed_block: function.has_fixed_block,
            cluster: function.cluster,
            registers,
            calls_malloc: usage.kind("malloc").is_some(),
            calls_free: usage.kind("free").is_some(),
            variables: self.add_variables((module, image), &ptx, &usage, loader.memory)?,
        });
        self.kernel(number)?.code = Some(code.clone());
        Ok(code)
    }

    /// Returns the variable's addresses. If `managed` is not 0, the variable moves to that address in
    /// the process's own memory.
    pub fn find_variable(
        &mut self,
        module: u64,
        symbol: &str,
        managed: u64,
        loader: &mut Loader,
    ) -> Result<Option<Range<u64>>> {
        let module = self.module_index(module)?;
        let Some((image, _, Definition { symbol, ptx })) =
            self.loaded[module].definition(symbol, loader)?
        else {
            return Ok(None);
        };
        self.add_variables(
            (module, image),
            &ptx,
            &Usage::of(&Module::parse(&ptx.text)),
            loader.memory,
        )?;
        let Some((index, _, variable)) =
            self.variables.get_full_mut(&(module, image, names::stable(&symbol)))
        else {
            return Ok(None);
        };
        if managed != 0 && variable.range.start != managed {
            loader.memory.free(variable.range.start);
            variable.range = managed..managed + (variable.range.end - variable.range.start);
            loader.memory.add(
                variable.range.clone(),
                MemoryKind::Managed,
                Origin::Variable(symbol),
            );
            self.initialise(loader.memory, |other, initial| {
                other == index || initial.pointers.iter().any(|pointer| pointer.buffer == index)
            })?;
        }
        Ok(Some(self.variables[index].range.clone()))
    }

    /// Allocates those variables of `ptx` that have no memory yet. Returns the indices of all of them.
    fn add_variables(
        &mut self,
        (module, image): (usize, usize),
        ptx: &Ptx,
        usage: &Usage,
        memory: &mut Memory,
    ) -> Result<Vec<usize>> {
        let (known, mut indices) = (self.variables.len(), Vec::new());
        for (symbol, size) in usage.variables() {
            let name = names::stable(symbol);
            let entry =
                self.variables.entry((module, self.loaded[module].owner_of(&name, image), name));
            indices.push(entry.index());
            ensure!(
                size <= Device::MEMORY_BYTES,
                NotCovered(format!("a variable of {size} bytes"))
            );
            entry.or_insert_with(|| {
                let start = memory.new_address(size);
                let range = start..start + size.max(1);
                memory.add(range.clone(), MemoryKind::Device, Origin::Variable(symbol.into()));
                Variable {
                    range,
                    initial: Image::default(),
                    holds_function_address: usage.holds_function_address(symbol),
                }
            });
        }
        if self.variables.len() > known {
            for (&index, mut initial) in indices.iter().zip(initial_values(ptx, usage)?) {
                initial
                    .pointers
                    .iter_mut()
                    .for_each(|pointer| pointer.buffer = indices[pointer.buffer]);
                if index >= known {
                    self.variables[index].initial = initial;
                }
            }
            self.initialise(memory, |index, _| index >= known)?;
        }
        Ok(indices)
    }

    fn variable_ranges(&self) -> Vec<Range<u64>> {
        self.variables.values().map(|variable| variable.range.clone()).collect()
    }

    /// Writes the initial value of each variable that `is_chosen` accepts.
    pub fn initialise(
        &self,
        memory: &mut Memory,
        is_chosen: impl Fn(usize, &Image) -> bool,
    ) -> Result<()> {
        let ranges = self.variable_ranges();
        for (index, Variable { range, initial, .. }) in self.variables.values().enumerate() {
            if is_chosen(index, initial) {
                memory.store(range.start, &initial.relocated(&ranges), &[])?;
                memory.mark_unmodified(range.start);
            }
        }
        Ok(())
    }

    pub fn address_of_variable(&self, index: usize) -> u64 {
        self.variables[index].range.start
    }

    /// Whether the variable at `start` is one that the kernel names. Any other is plain memory to it.
    pub fn is_named_by(&self, start: u64, code: &KernelCode) -> bool {
        code.variables.iter().any(|&index| self.address_of_variable(index) == start)
    }

    /// Whether the managed variable at `start` still has its initial value, given its `bytes`.
    pub fn is_initial_value(&self, start: u64, bytes: &[u8]) -> bool {
        let mut variables = self.variables.values();
        variables.any(|it| {
            it.range.start == start && it.initial.relocated(&self.variable_ranges()) == bytes
        })
    }

    /// The symbol of the variable at `address`, if it holds the address of a function.
    pub fn table_of_functions_at<'a>(&self, memory: &'a Memory, address: u64) -> Option<&'a str> {
        let allocation = memory.at(address)?;
        let Origin::Variable(symbol) = &allocation.origin else { return None };
        let mut variables = self.variables.values();
        variables
            .any(|it| it.range == allocation.range && it.holds_function_address)
            .then_some(symbol)
    }
}

/// The initial values of the variables of `ptx`, in order, found by running a plan with no launches.
fn initial_values(ptx: &Ptx, usage: &Usage) -> Result<Vec<Image>> {
    let buffer = |(symbol, _): (&str, u64)| Buffer {
        name: symbol.into(),
        symbol: Some(symbol.into()),
        image: Image::default(),
    };
    let plan = Plan { buffers: usage.variables().map(buffer).collect(), ..Plan::default() };
    match interpreter::run(ptx, &plan, &Settings::default()).outcome {
        Outcome::Finished { buffers, .. } => Ok(buffers),
        Outcome::Refused(why) | Outcome::Trapped(_, why) => bail!(NotCovered(why)),
        Outcome::TimedOut => bail!("the program's device code takes too long to load"),
    }
}
