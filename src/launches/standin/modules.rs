//! The modules that a process has loaded, with their kernels and variables. A module's source is
//! found and built only when one of those is needed.

use super::backend::{Backend, SourceId};
use super::callers::ProcessInfo;
use super::device::Device;
use super::memory::{Memory, MemoryKind, Origin};
use super::requests::{INVALID_IMAGE, NOT_FOUND};
use crate::emulator::interpreter::{self, Settings};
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
    /// By module, source and `names::stable`.
    variables: IndexMap<(usize, SourceId, String), Variable>,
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

    /// The images that are connected with image `first` by the symbols that they need of each other.
    fn linked_with(&self, first: usize) -> Vec<usize> {
        let needs = |user: usize, other: usize| match (&self.symbols[user], &self.symbols[other]) {
            (Some(user), Some(_)) => {
                user.undefined.iter().any(|it| self.image_of(it) == Some(other))
            }
            _ => true,
        };
        let (mut found, mut next) = (IndexSet::from([first]), 0);
        while let Some(&image) = found.get_index(next) {
            found.extend(
                (0..self.images.len())
                    .filter(|&it| it != image && (needs(image, it) || needs(it, image))),
            );
            next += 1;
        }
        found.sort();
        found.into_iter().collect()
    }

    fn source_of(&mut self, symbol: &str, loader: &Loader) -> Result<SourceId> {
        // An optimised build lacks a variable that no kernel uses, though the host may.
        let image = self.image_of(symbol).unwrap_or(0);
        if let Some(&source) = self.sources.get(&image) {
            return Ok(source);
        }
        let linked = self.linked_with(image);
        let images = Vec::from_iter(linked.iter().map(|&it| self.images[it].clone()));
        let source = loader.backend.open(&images, loader.process)?;
        self.sources.extend(linked.into_iter().map(|image| (image, source)));
        Ok(source)
    }

    /// Whether another image of the same source has a static symbol of the same name.
    fn has_namesake(&self, symbol: &str, source: SourceId) -> bool {
        let linked =
            Vec::from_iter(self.sources.iter().filter(|it| *it.1 == source).map(|it| *it.0));
        let mut defined =
            linked.iter().flat_map(|&it| &self.symbols[it]).flat_map(|it| &it.defined);
        let is_static = |it: &str| it.starts_with("__nv_static_");
        linked.len() > 1
            && is_static(symbol)
            && defined.any(|it| {
                it != symbol && is_static(it) && names::stable(it) == names::stable(symbol)
            })
    }

    fn definition(
        &mut self,
        symbol: &str,
        loader: &Loader,
    ) -> Result<Option<(SourceId, Definition)>> {
        let source = self.source_of(symbol, loader)?;
        ensure!(
            !self.has_namesake(symbol, source),
            NotCovered(format!(
                "`{}`, which two linked sources each define as static",
                names::readable(symbol)
            ))
        );
        Ok(loader.backend.definition(source, symbol)?.map(|definition| (source, definition)))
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
        let (source, definition) =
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
            variables: self.add_variables((module, source), &ptx, &usage, loader.memory)?,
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
        let Some((source, Definition { symbol, ptx })) =
            self.loaded[module].definition(symbol, loader)?
        else {
            return Ok(None);
        };
        self.add_variables(
            (module, source),
            &ptx,
            &Usage::of(&Module::parse(&ptx.text)),
            loader.memory,
        )?;
        let Some((index, _, variable)) =
            self.variables.get_full_mut(&(module, source, names::stable(&symbol)))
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
        (module, source): (usize, SourceId),
        ptx: &Ptx,
        usage: &Usage,
        memory: &mut Memory,
    ) -> Result<Vec<usize>> {
        let (known, mut indices) = (self.variables.len(), Vec::new());
        for (symbol, size) in usage.variables() {
            let entry = self.variables.entry((module, source, names::stable(symbol)));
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
