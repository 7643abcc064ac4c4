//! Compiles and runs on behalf of the oracles, through the cache and the workers.

use crate::emulator::interpreter::{self, Run, Settings};
use crate::ptx::launch::{Outcome, Plan};
use crate::ptx::{Arch, Ptx};
use crate::support::cache::{self, Cache};
use crate::support::cancel;
use crate::support::exit::NoAnswer;
use crate::support::sync;
use crate::toolchain::executor::{Code, Executor, RunOptions};
use crate::toolchain::toolkit::{Compiled, CrossReferences, Toolkit, Unit, environment, flags};
use crate::toolchain::worker::{Pool, Reply, Request, Response, Slot, Slots};
use anyhow::Result;
use serde::Serialize;
use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const COMPILE_LIMIT: Duration = Duration::from_secs(600);
/// Results larger than this are quicker to compute again than to store for every candidate.
const MAX_CACHED_BYTES: usize = 1 << 20;
/// A larger result is still cached if its run took this many steps for each byte.
const STEPS_PER_CACHED_BYTE: u64 = 32;
const MAX_CACHED_BYTES_OF_LONG_RUN: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compiler {
    Nvrtc,
    Nvcc,
}

#[derive(Default)]
pub struct Counters {
    pub compiles: AtomicU64,
    pub cache_hits: AtomicU64,
}

/// The compilers and the interpreter, behind the cache. Clones share their workers and counters.
#[derive(Clone)]
pub struct Tools {
    /// Its keys depend on the input's headers as they are now.
    pub cache: Cache,
    /// For builds of our own code, which includes none of those headers.
    pub common_cache: Cache,
    pub counters: Arc<Counters>,
    /// When runs in the interpreter stop, with what they have found by then.
    pub deadline: Option<Instant>,
    /// Workers that have loaded NVRTC, by toolkit and by whether they make debug builds.
    compilers: Arc<Mutex<HashMap<cache::Key, Arc<Pool>>>>,
    /// Limits how many compilers run at once.
    compile_slots: Arc<Slots<()>>,
}

fn bytes_of(plan: &Plan) -> usize {
    plan.buffers.iter().map(|buffer| buffer.image.bytes.len()).sum()
}

fn is_worth_caching(plan: &Plan) -> bool {
    bytes_of(plan) <= MAX_CACHED_BYTES
}

impl Tools {
    pub fn new(cache: Cache) -> Self {
        let compile_slots = Arc::new(Slots::new(rayon::current_num_threads()));
        let environment = environment::key();
        Self {
            cache: cache.scoped(environment),
            common_cache: cache.scoped(environment),
            counters: Arc::default(),
            deadline: None,
            compilers: Arc::default(),
            compile_slots,
        }
    }

    /// Tools whose cache gives only results that were computed with the same `headers`.
    pub fn depending_on(&self, headers: cache::Key) -> Self {
        Self { cache: self.common_cache.scoped(headers), ..self.clone() }
    }

    pub fn compile(
        &self,
        toolkit: &Toolkit,
        compiler: Compiler,
        unit: &Unit,
    ) -> Result<Compiled<Ptx>> {
        self.cache.get_or(cache::key(&("compile", toolkit, compiler, unit)), || {
            let _slot = self.begin_a_compile();
            if compiler == Compiler::Nvcc {
                return toolkit.compile(unit, COMPILE_LIMIT);
            }
            let Some(job) = toolkit.nvrtc_job(unit) else {
                return Ok(Err("this toolkit has no NVRTC that takes these flags".into()));
            };
            tracing::debug!(
                "compile {} for {} with NVRTC {}: {:?}",
                unit.name,
                unit.arch,
                toolkit.version,
                unit.flags
            );
            let request = Request::Compile(postcard::to_stdvec(&job)?);
            match self.compilers_for(toolkit, unit).ask(&request, COMPILE_LIMIT)? {
                Response::Reply(Reply::Compiled(bytes)) => Ok(postcard::from_bytes(&bytes)?),
                _ => Err(NoAnswer("NVRTC crashed or did not finish".into()).into()),
            }
        })
    }

    fn begin_a_compile(&self) -> Slot<'_, ()> {
        self.counters.compiles.fetch_add(1, Relaxed);
        self.compile_slots.take()
    }

    /// A debug compile can spoil later optimised ones in the same process.
    fn compilers_for(&self, toolkit: &Toolkit, unit: &Unit) -> Arc<Pool> {
        let mut all = sync::lock(&self.compilers);
        let pool = all.entry(cache::key(&(toolkit, flags::is_debug(&unit.flags))));
        pool.or_insert_with(|| Arc::new(Pool::new(usize::MAX, None))).clone()
    }

    /// Like `compile`, for a unit whose host code instantiates its kernels. Nothing is added to name
    /// the launched kernel, so all launches share one build.
    pub fn compile_shared(&self, toolkit: &Toolkit, unit: &Unit) -> Result<Compiled<Ptx>> {
        let bare = Unit { symbols: Vec::new(), ..unit.clone() };
        match self
            .compile(toolkit, Compiler::Nvcc, &bare)?
            .map(|ptx| ptx.with_symbols(&unit.symbols))
        {
            Ok(Err(_)) => self.compile(toolkit, Compiler::Nvcc, unit),
            found => Ok(found.flatten()),
        }
    }

    pub fn cross_references(
        &self,
        toolkit: &Toolkit,
        unit: &Unit,
    ) -> Result<Option<CrossReferences>> {
        self.cache.get_or(cache::key(&("cross-references", toolkit, unit)), || {
            let _slot = self.begin_a_compile();
            toolkit.cross_references(unit, COMPILE_LIMIT)
        })
    }

    /// The cubin that `executor` needs for this PTX, which is empty if it needs none.
    pub fn assemble(
        &self,
        toolkit: &Toolkit,
        ptx: &Ptx,
        (target, nvcc_flags): (Arch, &[String]),
        executor: &dyn Executor,
    ) -> Result<Compiled<Vec<u8>>> {
        match executor.assembles_for(target) {
            Some(arch) => self.assemble_for(toolkit, ptx, arch, nvcc_flags),
            None => Ok(Ok(Vec::new())),
        }
    }

    pub fn assemble_for(
        &self,
        toolkit: &Toolkit,
        ptx: &Ptx,
        arch: Arch,
        nvcc_flags: &[String],
    ) -> Result<Compiled<Vec<u8>>> {
        let text = ptx.for_ptxas(arch);
        let inputs = ("assemble", toolkit, &text, arch, flags::affecting_ptxas(nvcc_flags));
        self.cache.get_or(cache::key(&inputs), || {
            let _slot = self.begin_a_compile();
            toolkit.assemble(&text, arch, nvcc_flags, COMPILE_LIMIT)
        })
    }

    pub fn registers_and_spills(
        &self,
        toolkit: &Toolkit,
        ptx: &Ptx,
        arch: Arch,
        nvcc_flags: &[String],
    ) -> Result<Option<(u32, u32)>> {
        let inputs = ("resources", toolkit, &ptx.text, arch, flags::affecting_ptxas(nvcc_flags));
        self.cache.get_or(cache::key(&inputs), || {
            toolkit.registers_and_spills(&ptx.text, arch, nvcc_flags)
        })
    }

    pub fn interpret(&self, ptx: &Ptx, plan: &Plan, settings: &Settings) -> Result<Run> {
        let run = || {
            let deadline = settings.deadline.or(self.deadline);
            let run = interpreter::run(ptx, plan, &Settings { deadline, ..settings.clone() });
            cancel::check().map(|()| run)
        };
        // A key would hash all the memory that such a run is meant not to pay for.
        if settings.reports_effects || bytes_of(plan) > MAX_CACHED_BYTES_OF_LONG_RUN {
            return run();
        }
        let is_worth_keeping = |run: &Run| {
            let is_long = run.steps / STEPS_PER_CACHED_BYTE > bytes_of(plan) as u64;
            let may_be_cut_short = self.deadline.is_some() && run.outcome == Outcome::TimedOut;
            (is_worth_caching(plan) || is_long) && !may_be_cut_short
        };
        self.cache.get_or_if(
            cache::key(&("interpret", &ptx.text, plan, settings)),
            run,
            is_worth_keeping,
        )
    }

    /// A run that can vary is not cached: whether it repeats is itself evidence.
    pub fn run(
        &self,
        executor: &dyn Executor,
        code: &Code,
        plan: &Plan,
        terms: RunOptions,
    ) -> Result<Outcome> {
        let run = || executor.run(code, plan, terms);
        if !executor.is_deterministic() || !is_worth_caching(plan) {
            return run();
        }
        self.cache.get_or(cache::key(&("run", executor.identity(), code, plan, terms)), run)
    }
}
