//! Generates the standalone reproducer of a reduced case, and confirms that it shows the fault.

use super::runtime_program::{self, LaunchStyle, ResultCheck};
use super::{driver_program, file_names};
use crate::judge::experiment::{Build, Comparison, Fault, Hazard, Validator};
use crate::ptx::Ptx;
use crate::shrink::case::{Case, CompilerProgram};
use crate::support::files::OutputWriter;
use crate::support::{cache, cancel, process};
use crate::toolchain::toolkit::Compiled;
use crate::toolchain::tools::Tools;
use anyhow::{Result, bail};
use std::path::Path;

pub struct Reproducer {
    pub file_name: String,
    pub text: String,
    /// The part of `text` that is the reduced source, without the generated `main`.
    pub reduced_source: String,
    /// `repro.cpp`, the host program that a PTX reproducer needs to launch its kernels.
    pub driver_program: Option<String>,
}

impl Reproducer {
    /// Fails if a CUDA reproducer does not show the wrong answer. It is then left in `folder`, for
    /// the user to inspect.
    pub fn generate(
        tools: &Tools,
        folder: &Path,
        fault: Fault,
        case: &Case,
        check: ResultCheck,
    ) -> Result<Self> {
        let mut reproducer = Self {
            file_name: file_names::reproducer_name(case),
            text: case.text(),
            reduced_source: case.text(),
            driver_program: None,
        };
        let has_launches = !case.setup.launches.is_empty();
        match case.language.compiler() {
            CompilerProgram::Nvcc => {
                if has_launches {
                    reproducer.text = with_main(tools, fault, case, check)?;
                    reproducer.reduced_source = case.source.tidy();
                }
                if let Fault::WrongAnswer(comparison) = fault {
                    confirm(tools, comparison, case, &reproducer.text).inspect_err(|_| {
                        drop(OutputWriter(folder).write(&reproducer.file_name, &reproducer.text))
                    })?;
                }
            }
            CompilerProgram::Ptxas if has_launches => {
                if let Fault::WrongAnswer(comparison) = fault {
                    reproducer.text = as_assembled(case, comparison).text;
                }
                reproducer.driver_program = Some(driver_program::source(case, check)?);
            }
            CompilerProgram::Ptxas => {}
        }
        Ok(reproducer)
    }
}

/// A PTX case with the `.target` that the bad build assembled it with.
pub fn as_assembled(case: &Case, comparison: &Comparison) -> Ptx {
    Ptx::new(Ptx::new(case.text()).for_ptxas(comparison.bad.arch))
}

/// Prefers `<<<...>>>` launches, unless they do not build: `main` may be unable to name a type.
fn with_main(tools: &Tools, fault: Fault, case: &Case, check: ResultCheck) -> Result<String> {
    let (Fault::WrongAnswer(Comparison { bad: build, .. })
    | Fault::Hazard(Hazard { validator: Validator { build, .. }, .. })) = fault
    else {
        return Ok(runtime_program::source(case, ResultCheck::default(), LaunchStyle::ApiCall));
    };
    let [chevrons, api_call] = [LaunchStyle::Chevrons, LaunchStyle::ApiCall]
        .map(|style| runtime_program::source(case, check, style));
    let use_chevrons = chevrons == api_call || link(tools, build, case, &chevrons)?.is_ok();
    Ok(if use_chevrons { chevrons } else { api_call })
}

fn link(tools: &Tools, build: &Build, case: &Case, program: &str) -> Result<Compiled<()>> {
    let flags = build.all_flags(case);
    let key = cache::key(&("link", &build.toolkit, program, build.arch, &flags));
    tools.cache.get_or(key, || build.toolkit.link(program, build.arch, &flags))
}

/// Puts the reproducer's slow builds in the cache, on spare threads while triage is running.
pub fn prefetch_builds(tools: &Tools, fault: Fault, case: &Case) {
    if let Fault::WrongAnswer(comparison) = fault
        && case.language.compiler() == CompilerProgram::Nvcc
        && process::has_spare_threads()
        && let Ok(seen) = comparison.observe(tools, case)
    {
        let check =
            ResultCheck { difference: Some(&seen.difference), tolerance: seen.allowed_error(case) };
        let program = runtime_program::source(case, check, LaunchStyle::Chevrons);
        drop(confirm(tools, comparison, case, &program));
    }
}

/// Checks that nvcc builds all of `repro.cu`, and that the fault shows in its device code.
fn confirm(tools: &Tools, comparison: &Comparison, case: &Case, program: &str) -> Result<()> {
    let whole = case.with_text(program, "repro.cu");
    let (linked, seen) = rayon::join(
        || link(tools, &comparison.bad, case, program),
        || comparison.observe(tools, &whole),
    );
    let failure = linked?.err().or(seen.err().map(|why| why.to_string()));
    cancel::check()?;
    if let Some(why) = failure {
        bail!("reduced/ shows the fault, but repro.cu, which adds a main to it, does not:\n{why}");
    }
    Ok(())
}
