//! `reduce __compare`: runs each launch by itself in the interpreter and on another executor, and
//! prints a line of JSON for it. It serves `scripts/validate-simulator`, and is not a stable
//! interface.

use crate::judge::experiment::{Reference, Tolerance};
use crate::ptx::Arch;
use crate::ptx::launch::Outcome;
use crate::shrink::case::{Setup, launch_file};
use crate::support::cache::Cache;
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::output::answer;
use crate::toolchain::executor::{self, Code, RunOn, RunOptions};
use crate::toolchain::toolkit::{self, Unit, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Result, anyhow};
use std::path::PathBuf;
use std::time::Duration;

const LIMITS: RunOptions =
    RunOptions { budget: 1 << 30, time: Duration::from_secs(10), is_relocated: false };

#[derive(clap::Args)]
pub struct Compare {
    file: PathBuf,
    /// Launch files
    #[arg(required = true)]
    launches: Vec<PathBuf>,
    #[arg(long)]
    toolkit: Option<String>,
    #[arg(long)]
    arch: Arch,
    #[arg(long)]
    run_on: RunOn,
    #[arg(long)]
    cache_dir: PathBuf,
    #[arg(last = true)]
    flags: Vec<String>,
}

/// A hash of the final bytes, or why there are none.
fn summary(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Finished { buffers, printed } => {
            let mut hasher = blake3::Hasher::new();
            buffers.iter().for_each(|image| _ = hasher.update(&image.bytes));
            hasher.update(printed.as_bytes()).finalize().to_hex()[..16].to_owned()
        }
        other => format!("{other:?}"),
    }
}

impl Compare {
    pub fn run(self) -> Result<Exit> {
        let toolkit = &toolkit::find(self.toolkit.as_deref())?;
        let (tools, executor) =
            (Tools::new(Cache::open(&self.cache_dir)?), self.run_on.choose(self.arch)?);
        let setups =
            self.launches.iter().map(|path| launch_file::read(path)).collect::<Result<Vec<_>>>()?;
        let mut flags = flags::normalised(&self.flags, &std::env::current_dir()?);
        flags.push(flags::including(&std::path::absolute(&self.file)?.with_file_name("")));
        let (name, text) = ("unit.cu".into(), files::read_text(&self.file)?);
        let whole = Unit { name, text, symbols: Vec::new(), arch: self.arch, flags };
        for setup in &setups {
            for launch in &setup.launches {
                let setup = Setup { launches: vec![launch.clone()], ..setup.clone() };
                let unit = Unit { symbols: setup.symbols(), ..whole.clone() };
                let ptx = &tools.compile_shared(toolkit, &unit)?.map_err(|log| anyhow!(log))?;
                let cubin = tools.assemble(toolkit, ptx, (self.arch, &unit.flags), &*executor)?;
                let code = Code { ptx, cubin: &cubin.map_err(|log| anyhow!(log))?, toolkit };
                let plan = setup.plan(ptx)?;
                let expected = executor::interpreter().run(&code, &plan, LIMITS)?;
                let actual = executor.run(&code, &plan, LIMITS)?;
                let difference = match (expected.clone(), &actual) {
                    (Outcome::Finished { buffers, printed }, Outcome::Finished { .. }) => {
                        Reference::new(&setup, (buffers, printed), &[], Tolerance::default())
                            .difference(&setup, &actual)
                    }
                    _ => None,
                };
                let mut divergence = None;
                let simulator = executor.as_simulator();
                if let Some(simulator) = simulator
                    && let Some(place) = difference.as_ref().and_then(|it| it.place(&setup))
                {
                    let flags = flags::overridden(&unit.flags, &[flags::PTXAS_UNOPTIMISED.into()]);
                    let cubin = tools.assemble(toolkit, ptx, (self.arch, &flags), &*executor)?;
                    let right = Code { cubin: &cubin.map_err(|log| anyhow!(log))?, ..code };
                    divergence = simulator.first_divergence([&code, &right], &plan, place)?;
                }
                let divergence = divergence.map(|(at, text)| {
                    format!("`{text}` gives {:#x}, not {:#x}", at.actual, at.expected)
                });
                let row = serde_json::json!({
                    "kernel": launch.kernel,
                    "interpreter": summary(&expected),
                    "executor": summary(&actual),
                    "finished": matches!(actual, Outcome::Finished { .. }),
                    "difference": difference.map(|it| it.to_string()),
                    "parting": divergence,
                    "forms": simulator.map(|it| it.executed_variants(&code, &plan, LIMITS)).transpose()?,
                });
                answer!("{row}")?;
            }
        }
        Ok(Exit::Success)
    }
}
