//! One source of a running program, with its builds.

use crate::findings::{Finding, Site};
use crate::judge::experiment::instrument::Level;
use crate::judge::experiment::{Build, Comparison, SharedBuilds, SharedModule};
use crate::judge::oracle::{Method, OracleConfig};
use crate::pipeline::input::Input;
use crate::pipeline::prepare::PreparedInput;
use crate::shrink::case::Case;
use crate::support::process;
use crate::toolchain::answer::{Answer, NotShown, Obstacle};
use crate::toolchain::tools::Tools;
use anyhow::Context;
use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

pub struct LiveSource {
    pub input: Input,
    pub config: OracleConfig,
    pub tools: Tools,
    pub comparison: Comparison,
    variants: Vec<Case>,
    /// Of the first variant that builds.
    pub builds: SharedBuilds,
    /// Whether it is the file that the user named. The task then knows the labels in its findings.
    pub is_the_input: bool,
    /// The kernels, each with a number of threads, that are known to have enough registers.
    pub(super) launchable: Mutex<HashSet<(String, u64)>>,
    /// What the unoptimised build has taken for launches that were not checked.
    pub(super) unchecked_steps: AtomicU64,
}

impl LiveSource {
    pub fn new(prepared: PreparedInput, is_the_input: bool) -> Answer<Self> {
        let PreparedInput { tools, config, input, variants } = prepared;
        let comparison = config.builds()?;
        let mut failure = anyhow::anyhow!("there is no source").into();
        for variant in variants {
            let builds =
                SharedBuilds::new(tools, Case { shares_its_build: true, ..variant.clone() });
            match build_ahead(&builds, prepared, comparison) {
                Ok(()) => {
                    return Ok(Self {
                        input: input.clone(),
                        config: config.clone(),
                        tools: tools.clone(),
                        comparison: comparison.clone(),
                        variants: variants.to_vec(),
                        builds,
                        is_the_input,
                        launchable: Mutex::default(),
                        unchecked_steps: AtomicU64::new(0),
                    });
                }
                Err(error @ NotShown::CannotTell(Obstacle::DoesNotCompile { .. })) => {
                    failure = error
                }
                Err(other) => return Err(other),
            }
        }
        Err(failure)
    }

    pub fn prepared(&self) -> PreparedInput<'_> {
        PreparedInput {
            tools: &self.tools,
            config: &self.config,
            input: &self.input,
            variants: &self.variants,
        }
    }

    /// An optimised build that is not under suspicion.
    pub(super) fn trusted_optimised_build(&self) -> Option<&Build> {
        match self.config.method() {
            Method::Compares => self.comparison.control.as_ref(),
            _ => Some(&self.comparison.bad),
        }
    }

    /// The unoptimised module that has this kernel.
    pub(in crate::pipeline::launch_source) fn module_of(
        &self,
        kernel: &str,
    ) -> Answer<Arc<SharedModule>> {
        let found = self.builds.definition(
            &self.tools,
            (&self.comparison.validator.build, None),
            kernel,
        )?;
        Ok(found.context("a kernel is missing from its own build")?.0)
    }

    /// The site as the task can name it: by its absolute path, unless this source is the task's input.
    pub fn locate(&self, mut site: Site) -> Site {
        site.use_label(self.builds.source().files());
        let path = self.input.origins.path(&site.file).filter(|_| !self.is_the_input);
        if let Some(path) = path.and_then(|path| std::path::absolute(path).ok()) {
            site.file = path.to_string_lossy().into_owned();
        }
        site
    }

    pub fn located(&self, finding: Finding) -> Finding {
        Finding {
            sites: finding.sites.into_iter().map(|site| self.locate(site)).collect(),
            ..finding
        }
    }
}

/// Makes the unoptimised build. The program waits meanwhile, so another core makes the build that its
/// first launch will need next.
fn build_ahead(builds: &SharedBuilds, prepared: PreparedInput, comparison: &Comparison) -> Answer {
    let unoptimised = &comparison.validator.build;
    let next = match prepared.config.method() {
        Method::Compares => Some((&comparison.bad, None)),
        _ => builds.source().instrumentable().map(|_| (unoptimised, Some(Level::Complete))),
    };
    std::thread::scope(|scope| {
        if let Some(next) = next.filter(|_| rayon::current_num_threads() > 1) {
            drop(process::begin(scope, move || {
                builds.module(prepared.tools, next, None).map(drop)
            }));
        }
        builds.module(prepared.tools, (unoptimised, None), None).map(drop)
    })
}
