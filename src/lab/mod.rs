//! Compiles and runs on behalf of the oracles, through the cache and the workers.

mod executor;

pub use crate::exit::NoAnswer;
pub use executor::{Executor, GPU_TURN, RunOn, cards};

use crate::cache::{self, Cache};
use crate::execution::{Outcome, Plan};
use crate::gpu::Card;
use crate::interpreter::{self, Run, Settings};
use crate::toolkit::{Arch, Compiled, CrossReferences, Ptx, Toolkit, Unit, flags};
use crate::worker::{Answer, Pool, Remote, Reply, Request};
use anyhow::{Result, bail};
use serde::Serialize;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const COMPILE_LIMIT: Duration = Duration::from_secs(600);
/// A run takes microseconds, and contexts are slow to start and take turns on the card.
const CONTEXTS_PER_CARD: usize = 3;
/// Results larger than this are quicker to compute again than to store for every candidate.
const LARGEST_CACHED_PLAN: usize = 1 << 20;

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

pub struct Lab {
    pub cache: Cache,
    pub counters: Counters,
    pools: ByPurpose<Pool>,
    remotes: ByPurpose<Remote>,
}

type ByPurpose<T> = Mutex<HashMap<cache::Key, Arc<T>>>;

fn one_for<T>(all: &ByPurpose<T>, purpose: &impl Serialize, new: impl FnOnce() -> T) -> Arc<T> {
    let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
    all.entry(cache::key(purpose)).or_insert_with(|| Arc::new(new())).clone()
}

impl Lab {
    pub fn new(cache: Cache) -> Self {
        Self {
            cache,
            counters: Counters::default(),
            pools: Mutex::default(),
            remotes: Mutex::default(),
        }
    }

    pub fn compile(
        &self,
        toolkit: &Toolkit,
        compiler: Compiler,
        unit: &Unit,
    ) -> Result<Compiled<Ptx>> {
        self.cache.get_or(cache::key(&("compile", toolkit, compiler, unit)), || {
            self.counters.compiles.fetch_add(1, Relaxed);
            if compiler == Compiler::Nvcc {
                return toolkit.compile(unit, COMPILE_LIMIT);
            }
            let Some(job) = toolkit.nvrtc_job(unit) else {
                return Ok(Err("this toolkit has no NVRTC that takes these flags".into()));
            };
            // A debug compile can spoil later optimised ones in the same process.
            let purpose = ("nvrtc", toolkit, flags::is_debug(&unit.flags));
            let pool = one_for(&self.pools, &purpose, || Pool::new(usize::MAX, None));
            match pool.ask(&Request::Compile(job), COMPILE_LIMIT)? {
                Answer::Reply(Reply::Compiled(compiled)) => Ok(compiled),
                _ => Err(NoAnswer("NVRTC crashed or did not finish".into()).into()),
            }
        })
    }

    /// The same for a unit whose host code instantiates its kernels. Without probes, all of its
    /// launches share one build.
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
            self.counters.compiles.fetch_add(1, Relaxed);
            toolkit.cross_references(unit, COMPILE_LIMIT)
        })
    }

    /// A cubin that `card` can run: native if the PTX is for its architecture.
    pub fn assemble(
        &self,
        toolkit: &Toolkit,
        ptx: &Ptx,
        (target, nvcc_flags): (Arch, &[String]),
        card: &Card,
    ) -> Result<Compiled<Vec<u8>>> {
        let arch = if target.number == card.arch.number { target } else { card.arch };
        self.assemble_for(toolkit, ptx, arch, nvcc_flags)
    }

    pub fn assemble_for(
        &self,
        toolkit: &Toolkit,
        ptx: &Ptx,
        arch: Arch,
        nvcc_flags: &[String],
    ) -> Result<Compiled<Vec<u8>>> {
        let text = ptx.retargeted(arch);
        let question = ("assemble", toolkit, &text, flags::for_ptxas(nvcc_flags));
        self.cache.get_or(cache::key(&question), || {
            self.counters.compiles.fetch_add(1, Relaxed);
            toolkit.assemble(&text, arch, nvcc_flags, COMPILE_LIMIT)
        })
    }

    pub fn interpret(&self, ptx: &Ptx, plan: &Plan, settings: &Settings) -> Result<Run> {
        let run = || {
            let run = interpreter::run(&ptx.text, plan, settings);
            crate::process::stop_if_interrupted().map(|()| run)
        };
        let size: usize = plan.buffers.iter().map(|buffer| buffer.image.bytes.len()).sum();
        if size > LARGEST_CACHED_PLAN {
            return run();
        }
        self.cache.get_or(cache::key(&("interpret", &ptx.text, plan, settings)), run)
    }

    fn contexts(&self, ordinal: u32) -> Arc<Pool> {
        let new = || Pool::new(CONTEXTS_PER_CARD, Some(Request::Open(ordinal)));
        one_for(&self.pools, &("gpu", ordinal), new)
    }

    /// Has a context ready for the first launch. Any trouble shows again there.
    pub fn open_ahead(&self, card: &Card) {
        if card.host.is_none() {
            drop(self.contexts(card.ordinal).ask(&Request::ListCards, COMPILE_LIMIT));
        }
    }

    /// Not cached: a run costs less than a look-up, and whether it repeats is itself evidence.
    pub fn launch(
        &self,
        card: &Card,
        cubin: &[u8],
        plan: &Plan,
        limit: Duration,
    ) -> Result<Outcome> {
        let (request, ordinal) =
            (Request::Run { cubin: cubin.to_vec(), plan: plan.clone() }, card.ordinal);
        let answer = match &card.host {
            Some(host) => {
                let new = || Remote::new(host, Some(ordinal), CONTEXTS_PER_CARD);
                one_for(&self.remotes, &(host, ordinal), new).ask(&request, limit)
            }
            None => self.contexts(ordinal).ask(&request, limit),
        };
        match answer? {
            Answer::Reply(Reply::Ran(outcome)) => Ok(outcome),
            Answer::TimedOut => Ok(Outcome::Endless),
            _ => bail!(NoAnswer("the GPU's worker process died".into())),
        }
    }
}
