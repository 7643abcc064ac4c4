//! `--run-on sass`: simulates the cubin's machine code on the CPU.

use super::interface::{Code, Executor, ExecutorKind, RunOptions, Simulator};
use super::run_on::{RunOn, RunOnSyntax};
use crate::emulator::sass::{self, Listing, MachineCode, Program};
use crate::ptx::Arch;
use crate::ptx::launch::divergence::{self, Divergence};
use crate::ptx::launch::{Outcome, Plan};
use crate::support::cancel;
use crate::support::sync;
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex};

/// Scales a budget of PTX instructions to machine instructions. A 64-bit division can become a hundred
/// of them, though the average is below one.
const STEPS_PER_PTX_STEP: u64 = 32;
/// The cache of listings is cleared once their machine code exceeds this size.
const MAX_CACHED_BYTES: usize = 16 << 20;

pub const SASS: RunOnSyntax = RunOnSyntax {
    usage: &["sass"],
    parse: |text| (text == "sass").then(|| Ok(RunOn::new(for_target))),
};

#[derive(Default)]
struct SassSimulator {
    /// Machine code that will be disassembled with the next batch.
    pending: Mutex<Vec<MachineCode>>,
    listings: Mutex<HashMap<MachineCode, Option<Listing>>>,
}

pub fn for_target(target: Arch) -> Result<Arc<dyn Executor>> {
    static SIMULATOR: LazyLock<Arc<SassSimulator>> = LazyLock::new(Arc::default);
    ensure!(
        sass::simulates(target.number),
        "--run-on sass simulates {}, and not {target}; name one with -arch, or use a card",
        sass::ARCHITECTURES
    );
    Ok(SIMULATOR.clone())
}

impl SassSimulator {
    /// Disassembles `code`, or returns `None` if its architecture is not simulated. `nvdisasm` takes
    /// longer to start than to list a hundred small kernels, so it gets all pending code at once.
    fn program<'a>(&self, code: &Code<'a>) -> Result<Option<Program<'a>>> {
        let requested =
            MachineCode::of(code.cubin).context("ptxas has made a cubin that cannot be read")?;
        let architecture = requested.architecture;
        if !sass::simulates(architecture) {
            return Ok(None);
        }
        // A thread that holds the lock may be about to start `nvdisasm`, and can include this code.
        self.prefetch(code);
        let mut listings = sync::lock(&self.listings);
        if !listings.contains_key(&requested) {
            if listings.keys().map(|it| it.bytes.len()).sum::<usize>() > MAX_CACHED_BYTES {
                listings.clear();
            }
            let mut pending = sync::lock(&self.pending);
            let mut batch =
                Vec::from_iter(pending.extract_if(.., |it| it.architecture == architecture));
            drop(pending);
            batch.retain(|it| !listings.contains_key(it) && *it != requested);
            batch.push(requested.clone());
            let joined = Vec::from_iter(batch.iter().flat_map(|it| &it.bytes).copied());
            let printed = code.toolkit.disassemble_bare(&joined, architecture)?;
            let split = Listing::split(&printed, batch.iter().map(|it| it.bytes.len()));
            listings.extend(batch.into_iter().zip(split));
        }
        let listing = listings.get(&requested).cloned().flatten().with_context(|| {
            format!(
                "nvdisasm leaves out instructions of this cubin, so it is too old for CUDA {}; \
                 `reduce toolkit install` brings the newest",
                code.toolkit.version
            )
        })?;
        Ok(Some(Program { cubin: code.cubin, listing }))
    }

    fn simulate(&self, code: &Code, plan: &Plan, options: RunOptions) -> Result<sass::Run> {
        let run = match self.program(code)? {
            Some(program) => program.run(plan, options.budget.saturating_mul(STEPS_PER_PTX_STEP)),
            None => sass::Run {
                outcome: Outcome::Refused(format!("only {} are simulated", sass::ARCHITECTURES)),
                forms: BTreeSet::new(),
            },
        };
        cancel::check().map(|()| run)
    }
}

impl Executor for SassSimulator {
    fn kind(&self) -> ExecutorKind<'_> {
        ExecutorKind::Simulator(self)
    }

    fn name(&self) -> &str {
        "simulator"
    }

    fn describe(&self, target: Arch) -> String {
        format!("{target} machine code in the simulator, on no GPU")
    }

    fn run(&self, code: &Code, plan: &Plan, options: RunOptions) -> Result<Outcome> {
        Ok(self.simulate(code, plan, options)?.outcome)
    }
}

impl Simulator for SassSimulator {
    fn prefetch(&self, code: &Code) {
        let mut pending = sync::lock(&self.pending);
        let new = MachineCode::of(code.cubin).filter(|it| !pending.contains(it));
        pending.extend(new);
    }

    fn executed_variants(
        &self,
        code: &Code,
        plan: &Plan,
        options: RunOptions,
    ) -> Result<BTreeSet<String>> {
        Ok(self.simulate(code, plan, options)?.forms)
    }

    fn first_divergence(
        &self,
        [wrong, right]: [&Code; 2],
        plan: &Plan,
        output: divergence::Place,
    ) -> Result<Option<(Divergence, String)>> {
        self.prefetch(right);
        let programs = self.program(wrong)?.zip(self.program(right)?);
        Ok(programs.and_then(|(wrong, right)| wrong.first_divergence(&right, plan, output)))
    }
}
