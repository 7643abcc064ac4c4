//! `--run-on sass`: the cubin's machine code, simulated.

use super::{Code, Executor, Place, RunOn, Terms, Witness};
use crate::emulator::sass::{self, Listing, MachineCode, Program};
use crate::ptx::Arch;
use crate::ptx::launch::divergence::{self, Divergence};
use crate::ptx::launch::{Outcome, Plan};
use crate::support::cache::{self, Key};
use crate::support::cancel;
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// One PTX instruction, such as a 64-bit division, can become a hundred. Most become fewer than one.
const STEPS_PER_PTX_STEP: u64 = 32;
/// The code whose listings are kept, beyond that of the latest batch.
const KEPT_BYTES: usize = 16 << 20;

pub const SASS: Place =
    Place { usage: &["sass"], parse: |text| (text == "sass").then(|| Ok(RunOn::new(for_target))) };

#[derive(Default)]
struct Simulator {
    announced: Mutex<Vec<MachineCode>>,
    listings: Mutex<HashMap<MachineCode, Option<Listing>>>,
}

pub fn for_target(target: Arch) -> Result<Arc<dyn Executor>> {
    static SIMULATOR: LazyLock<Arc<Simulator>> = LazyLock::new(Arc::default);
    ensure!(
        sass::simulates(target.number),
        "--run-on sass simulates {}, and not {target}; name one with -arch, or use a card",
        sass::ARCHITECTURES
    );
    Ok(SIMULATOR.clone())
}

impl Simulator {
    /// `None` for an architecture that is not simulated. `nvdisasm` takes longer to start than to
    /// list a hundred small kernels, so it gets all that have been announced.
    fn program<'a>(&self, code: &Code<'a>) -> Result<Option<Program<'a>>> {
        let own =
            MachineCode::of(code.cubin).context("ptxas has made a cubin that cannot be read")?;
        let architecture = own.architecture;
        if !sass::simulates(architecture) {
            return Ok(None);
        }
        // Whoever holds the lock may be about to start it.
        self.announce(code);
        let mut listings = self.listings.lock().unwrap_or_else(PoisonError::into_inner);
        if !listings.contains_key(&own) {
            if listings.keys().map(|it| it.bytes.len()).sum::<usize>() > KEPT_BYTES {
                listings.clear();
            }
            let mut announced = self.announced.lock().unwrap_or_else(PoisonError::into_inner);
            let mut batch =
                Vec::from_iter(announced.extract_if(.., |it| it.architecture == architecture));
            drop(announced);
            batch.retain(|it| !listings.contains_key(it) && *it != own);
            batch.push(own.clone());
            let joined = Vec::from_iter(batch.iter().flat_map(|it| &it.bytes).copied());
            let printed = code.toolkit.disassemble_bare(&joined, architecture)?;
            let split = Listing::split(&printed, batch.iter().map(|it| it.bytes.len()));
            listings.extend(batch.into_iter().zip(split));
        }
        let listing = listings.get(&own).cloned().flatten().with_context(|| {
            format!(
                "nvdisasm leaves out instructions of this cubin, so it is too old for CUDA {}; \
                 `reduce toolkit install` brings the newest",
                code.toolkit.version
            )
        })?;
        Ok(Some(Program { cubin: code.cubin, listing }))
    }

    fn simulate(&self, code: &Code, plan: &Plan, terms: Terms) -> Result<sass::Run> {
        let run = match self.program(code)? {
            Some(program) => program.run(plan, terms.budget.saturating_mul(STEPS_PER_PTX_STEP)),
            None => sass::Run {
                outcome: Outcome::Refused(format!("only {} are simulated", sass::ARCHITECTURES)),
                forms: BTreeSet::new(),
            },
        };
        cancel::check().map(|()| run)
    }
}

impl Executor for Simulator {
    fn identity(&self) -> Key {
        cache::key(&self.name())
    }

    fn name(&self) -> &str {
        "simulator"
    }

    fn describe(&self, target: Arch) -> String {
        format!("{target} machine code in the simulator, on no GPU")
    }

    fn witnesses(&self, part: Witness) -> bool {
        part <= Witness::Ptxas
    }

    fn run(&self, code: &Code, plan: &Plan, terms: Terms) -> Result<Outcome> {
        Ok(self.simulate(code, plan, terms)?.outcome)
    }

    fn assembles_for(&self, target: Arch) -> Option<Arch> {
        Some(target)
    }

    fn announce(&self, code: &Code) {
        let mut announced = self.announced.lock().unwrap_or_else(PoisonError::into_inner);
        let new = MachineCode::of(code.cubin).filter(|it| !announced.contains(it));
        announced.extend(new);
    }

    fn forms_executed(
        &self,
        code: &Code,
        plan: &Plan,
        terms: Terms,
    ) -> Result<Option<BTreeSet<String>>> {
        Ok(Some(self.simulate(code, plan, terms)?.forms))
    }

    fn first_divergence(
        &self,
        [wrong, right]: [&Code; 2],
        plan: &Plan,
        place: divergence::Place,
    ) -> Result<Option<(Divergence, String)>> {
        self.announce(right);
        let programs = self.program(wrong)?.zip(self.program(right)?);
        Ok(programs.and_then(|(wrong, right)| wrong.first_divergence(&right, plan, place)))
    }
}
