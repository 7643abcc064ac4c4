//! The code that a process has loaded on the card, known by the handles that the driver gave it.

use crate::launches::channel::Channel;
use crate::launches::ledger::Code;
use crate::launches::ledger::image::{self, CodeImage};
use crate::ptx::{self, ItemKind, Usage};
use anyhow::Result;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

pub struct Kernel {
    pub symbol: String,
    /// Its C++ name.
    pub name: String,
    pub card: String,
    /// The card's, as 90 for sm_90.
    pub architecture: u32,
    pub module: Arc<Module>,
}

pub struct Module {
    pub code: Code,
    pub variables: Vec<Variable>,
    pub functions: Vec<String>,
}

/// A `__device__` or `__constant__` variable.
pub struct Variable {
    pub symbol: String,
    pub is_writable: bool,
    /// The value of its initialiser, which is empty for zeros. `None` if there is no cubin to tell.
    initial: Option<Vec<u8>>,
}

impl Variable {
    pub fn has_initial_value(&self, bytes: &[u8]) -> bool {
        let is_zero = || bytes.iter().all(|&byte| byte == 0);
        self.initial.as_ref().is_some_and(|it| it == bytes || (it.is_empty() && is_zero()))
    }
}

impl Module {
    /// With no variables, for a recording whose launches have their own.
    pub fn of(code: Code) -> Self {
        Self { code, variables: Vec::new(), functions: Vec::new() }
    }

    /// A library's code is large, so its variables are read only if `is_for_later`.
    pub(super) fn read(
        images: &[Arc<CodeImage>],
        user: &Path,
        card: u32,
        is_for_later: bool,
    ) -> Result<Self> {
        let mut module = Self::of(Code::of(images, user, card, CodeImage::ptx_run_by)?);
        for image in images.iter().filter(|_| is_for_later || module.code.can_be_checked()) {
            if let Some(cubin) = image.cubin(card) {
                module.functions.extend(cubin.function_names().map(String::from));
                module.variables.extend(cubin.variables().map(|it| Variable {
                    symbol: it.symbol,
                    is_writable: it.is_writable,
                    initial: Some(it.initial),
                }));
            } else if let Some(text) = image.ptx(card) {
                let usage = Usage::of(&ptx::Module::parse(&text));
                module.functions.extend(usage.kernels().map(String::from));
                module.variables.extend(usage.variables().map(|(symbol, _)| Variable {
                    symbol: symbol.into(),
                    is_writable: usage.kind(symbol) == Some(ItemKind::Global),
                    initial: None,
                }));
            }
        }
        Ok(module)
    }
}

pub enum Loaded {
    /// The address of an image that has not been read yet.
    Lasting(u64),
    Images(Vec<Arc<CodeImage>>),
    /// For a card of this architecture.
    Read(u32, Arc<Module>),
    SameAs(u64),
}

#[derive(Default)]
pub struct LoadedModules(HashMap<u64, Loaded>);

impl Loaded {
    pub fn of(images: Vec<CodeImage>) -> Self {
        Self::Images(images.into_iter().map(Arc::new).collect())
    }
}

impl LoadedModules {
    pub fn insert(&mut self, handle: u64, loaded: Loaded) {
        self.0.insert(handle, loaded);
    }

    /// `read` gets no images if the module was not seen to load.
    pub fn find(
        &mut self,
        mut handle: u64,
        card: u32,
        channel: &mut Channel,
        read: impl FnOnce(&[Arc<CodeImage>]) -> Result<Arc<Module>>,
    ) -> Result<Arc<Module>> {
        if let Some(Loaded::SameAs(library)) = self.0.get(&handle) {
            handle = *library;
        }
        let images = match self.0.get(&handle) {
            Some(Loaded::Read(own, module)) if *own == card => return Ok(module.clone()),
            Some(Loaded::Lasting(address)) => {
                image::load(channel, *address)?.into_iter().map(Arc::new).collect()
            }
            Some(Loaded::Images(images)) => images.clone(),
            _ => Vec::new(),
        };
        let module = read(&images)?;
        self.0.insert(handle, Loaded::Read(card, module.clone()));
        Ok(module)
    }
}
