//! If ptxas miscompiles a CUDA source, its PTX is reduced too, since that is what ptxas's maintainers need.

use super::Job;
use crate::judge::experiment::{Build, Comparison, Fault};
use crate::pipeline::Task;
use crate::pipeline::input::{self, Input};
use crate::report;
use crate::shrink::case::{Case, CompilerProgram, launch_text};
use crate::support::cancel;
use crate::support::files;
use crate::support::output::remark;
use crate::toolchain::answer::{Answer, shows};
use crate::toolchain::tools::Compiler;
use std::time::Instant;

impl Job {
    /// Returns files for the bundle, as names and texts. Empty if the PTX alone does not show the fault.
    pub(super) fn reduce_ptx(
        &self,
        fault: Fault,
        case: &Case,
        deadline: Option<Instant>,
    ) -> Answer<Vec<(String, String)>> {
        let Fault::WrongAnswer(Comparison { bad, .. }) = fault else { return Ok(Vec::new()) };
        if case.language.compiler() == CompilerProgram::Ptxas || cancel::was_signalled() {
            return Ok(Vec::new());
        }
        remark!("ptxas is at fault, so its input is reduced too");
        let (built, folder) =
            (bad.compile(&self.task.tools, Compiler::Nvcc, case)?, files::scratch()?);
        let mut setup = case.setup.clone();
        for (launch, entry) in setup.launches.iter_mut().zip(&built.ptx.symbols) {
            launch.kernel.clone_from(entry);
        }
        let (launch_file, mut contents) = launch_text::render(&setup);
        contents.push(("repro.launch.toml".into(), launch_file.into()));
        contents.push(("repro.ptx".into(), built.ptx.text.into()));
        contents
            .iter()
            .try_for_each(|(name, bytes)| files::write(&folder.path().join(name), bytes))?;
        let mut input = Input::read(&folder.path().join("repro.ptx"), &input::Options::default())?;
        let options = bad.toolkit.ptxas_options(bad.arch, &built.flags)?;
        input.flags =
            Vec::from_iter((!options.is_empty()).then(|| format!("-Xptxas={}", options.join(","))));
        let config = self
            .task
            .config
            .about_ptxas(&Build { strict_floats: false, ..bad.clone() }, input.language)?;
        let mut job = Job {
            task: Task::of_source(input, config, &self.task.tools)?,
            output: folder.path().join("out"),
            time_limit: deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
            bisects_toolkits: false,
            runs_all_experiments: false,
            ..*self
        };
        if !shows(job.run())? {
            remark!(
                "note: the PTX does not show the fault by itself, so the bundle has no repro.ptx"
            );
            return Ok(Vec::new());
        }
        let read = |(theirs, ours): (&str, &str)| {
            Ok((ours.into(), files::read_text(&job.output.join(theirs))?))
        };
        report::SECOND_STAGE.into_iter().map(read).collect()
    }
}
