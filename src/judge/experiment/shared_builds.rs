//! The builds of a whole source, which all launches of a running program share. Each is made once
//! and kept in memory, so that a launch costs only its own run.

use super::build::{Build, Built};
use super::builds::{self, Builds, KnownFacts, SourceFacts};
use super::instrument::Level;
use crate::emulator::interpreter::{Run, Settings, UnspecifiedBehaviour};
use crate::findings::{Finding, Site};
use crate::launches::describe::Declarations;
use crate::ptx::launch::{Buffer, Image, Plan};
use crate::ptx::{Definition, Module, Ptx, SplitModule, Usage, names};
use crate::shrink::case::Case;
use crate::support::cache::{self, Key};
use crate::support::sync::lock;
use crate::toolchain::answer::{Answer, NotShown, unusable};
use crate::toolchain::toolkit::{Compiled, Unit};
use crate::toolchain::tools::{Compiler, Tools};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

/// `None` until the module has been built.
type ModuleSlot = Option<Compiled<Arc<SharedModule>>>;

pub struct SharedBuilds {
    /// The source, with no launches.
    pub case: Case,
    known: KnownFacts,
    /// Each has its own lock, so that several can be built at once.
    modules: Mutex<HashMap<Key, Arc<Mutex<ModuleSlot>>>>,
    /// The copies of structs whose padding has been told from their members, by kernel.
    examined_copies: Mutex<HashSet<(String, Vec<Site>)>>,
}

pub struct SharedModule {
    pub split: SplitModule,
    flags: Vec<String>,
    index: OnceLock<(Declarations, Usage)>,
}

impl SharedModule {
    fn index(&self) -> &(Declarations, Usage) {
        self.index.get_or_init(|| {
            let module = Module::parse(&self.split.whole.text);
            let usage = Usage::of(&module);
            (Declarations::of(&module, &usage), usage)
        })
    }

    pub fn declarations(&self) -> &Declarations {
        &self.index().0
    }

    pub fn usage(&self) -> &Usage {
        &self.index().1
    }
}

/// One launch of a source with shared builds. Its runs report effects, and no buffers.
pub struct LaunchBuilds<'a> {
    pub tools: &'a Tools,
    pub shared: &'a SharedBuilds,
    /// The unoptimised build, whose symbols `plan` uses.
    pub unoptimised: &'a Build,
    pub plan: &'a Plan,
    pub deadline: Option<Instant>,
}

impl SharedBuilds {
    pub fn new(tools: &Tools, case: Case) -> Self {
        let known = KnownFacts::kept_in(&tools.common_cache, &case.source);
        let (modules, examined_copies) = Default::default();
        Self { case, known, modules, examined_copies }
    }

    pub fn source(&self) -> SourceFacts<'_> {
        SourceFacts { case: &self.case, known: &self.known }
    }

    /// The whole source. `instance` is an instance of a kernel template that it must have too.
    pub fn module(
        &self,
        tools: &Tools,
        (build, level): (&Build, Option<Level>),
        instance: Option<String>,
    ) -> Answer<Arc<SharedModule>> {
        let Build { toolkit, arch, flags, strict_floats, .. } = build;
        let key = cache::key(&(&toolkit.root, arch, flags, strict_floats, level, &instance));
        let slot = lock(&self.modules).entry(key).or_default().clone();
        let mut slot = lock(&slot);
        let compiled = match &*slot {
            Some(known) => known.clone(),
            None => {
                let symbols = Vec::from_iter(instance);
                let unit = Unit { symbols, ..self.source().unit(build, level) };
                let ptx = self.case.language.build(
                    tools,
                    (toolkit, Compiler::Nvcc),
                    &self.case,
                    &unit,
                )?;
                let module = |ptx| SharedModule {
                    split: SplitModule::new(ptx),
                    flags: unit.flags,
                    index: OnceLock::new(),
                };
                slot.insert(ptx.map(module).map(Arc::new)).clone()
            }
        };
        compiled.map_err(|log| NotShown::CannotTell(build.compile_error(&self.case, log)))
    }

    /// Finds a kernel or a variable by its symbol in any build of this source.
    pub fn definition(
        &self,
        tools: &Tools,
        build: (&Build, Option<Level>),
        symbol: &str,
    ) -> Answer<Option<(Arc<SharedModule>, Definition)>> {
        let mut module = self.module(tools, build, None)?;
        // NVRTC's user names the instances of a template apart from the source.
        if module.split.own_symbol(symbol).is_none()
            && let Some(instance) = names::in_source(symbol).filter(|name| name.ends_with('>'))
        {
            module = self.module(tools, build, Some(instance))?;
        }
        Ok(module.split.definition(symbol).map(|definition| (module, definition)))
    }
}

impl LaunchBuilds<'_> {
    /// Like `compile`, with the whole module, which ptxas and the debug information need.
    pub fn compile_whole(&self, build: &Build) -> Answer<Built> {
        let (module, built) = self.bind(build, None)?;
        Ok(Built { ptx: module.split.whole.clone(), ..built })
    }

    /// The final contents of the buffers, after a run that finished.
    pub fn results(&self, run: &Run) -> Vec<Image> {
        let buffers = run.effects.iter().zip(&self.plan.buffers);
        buffers.map(|(effects, before)| effects.applied_to(&before.image)).collect()
    }

    fn bind(&self, build: &Build, level: Option<Level>) -> Answer<(Arc<SharedModule>, Built)> {
        let mut plan = self.plan.clone();
        let entry = &mut plan.launches[0].entry;
        let Some((module, kernel)) = self.shared.definition(self.tools, (build, level), entry)?
        else {
            return unusable(format!("{} has no `{}`", build.title(), names::readable(entry)));
        };
        *entry = kernel.symbol;
        let mut is_in_the_part = true;
        for Buffer { symbol, .. } in &mut plan.buffers {
            // An optimised build lacks the variables that it does not read.
            *symbol = symbol.as_ref().and_then(|it| module.split.own_symbol(it)).map(Into::into);
            is_in_the_part &=
                symbol.as_ref().is_none_or(|it| kernel.ptx.size_of_variable(it).is_some());
        }
        let ptx = if is_in_the_part {
            Ptx::clone(&kernel.ptx)
        } else {
            let variables = plan.buffers.iter().filter_map(|buffer| buffer.symbol.as_deref());
            module.split.part(variables.chain([&plan.launches[0].entry[..]]))
        };
        let flags = module.flags.clone();
        Ok((module, Built { ptx, plan, flags }))
    }
}

impl Builds for LaunchBuilds<'_> {
    fn source(&self) -> SourceFacts<'_> {
        self.shared.source()
    }

    fn compile(&self, build: &Build, level: Option<Level>) -> Answer<Built> {
        self.bind(build, level).map(|(_, built)| built)
    }

    fn settings(&self) -> Settings {
        Settings { reports_effects: true, deadline: self.deadline, ..Settings::default() }
    }

    /// This reads all the debug information, so each copy in a kernel is examined only once.
    fn unwritten_member(&self, built: &Built, run: &Run) -> Option<Finding> {
        let sites = run.unspecified.get(&UnspecifiedBehaviour::UnwrittenBytes)?.clone();
        if !lock(&self.shared.examined_copies).insert((built.plan.launches[0].entry.clone(), sites))
        {
            return None;
        }
        builds::unwritten_member(
            &self.compile_whole(self.unoptimised).ok()?,
            run,
            &self.results(run),
        )
    }
}
