//! Writes the results of a run to its output folder: the reduced case, the reproducer, the reports
//! and an archive of them.

mod archive;
mod arguments;
mod c_syntax;
mod descriptors;
mod driver_program;
mod file_names;
mod json;
mod markup;
mod pages;
pub mod redact;
mod reproducer;
mod run_script;
mod runtime_program;
mod tables;

pub use file_names::{ARCHIVE, SECOND_STAGE, names};
pub use json::{PassReport, Report};
pub use markup::render;
pub use reproducer::prefetch_builds;

use crate::findings::Site;
use crate::judge::diagnosis::Diagnosis;
use crate::judge::experiment::Fault;
use crate::shrink::case::{Case, launch_text};
use crate::support::files::OutputWriter;
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use pages::{Audience, Reproduction};
use redact::Redactor;
use reproducer::Reproducer;
use runtime_program::ResultCheck;
use std::path::Path;
use std::time::Instant;

/// The names and contents of the files in `reduced/`.
fn reduced_files(case: &Case) -> Vec<(String, Vec<u8>)> {
    let mut files = Vec::new();
    if !case.setup.launches.is_empty() {
        let (text, data) = launch_text::render(&case.setup);
        files.extend(data);
        files.push((
            Path::new(&case.name).with_extension("launch.toml").display().to_string(),
            text.into(),
        ));
    }
    files.push((case.name.clone(), case.text().into()));
    files
}

/// Replaces `reduced/` atomically, so that the source and its launch file always match.
pub fn write_reduced(folder: &Path, case: &Case) -> Result<()> {
    OutputWriter(folder).write_folder("reduced", &reduced_files(case))
}

pub fn write_report(folder: &Path, report: &Report) -> Result<()> {
    OutputWriter(folder).write("report.json", report.json()?)
}

/// Writes the reports for an input that was not reduced, because the fault is in its source.
pub fn write_source_fault(
    folder: &Path,
    mut report: Report,
    diagnosis: Diagnosis,
    build: Option<(&Toolkit, &[String])>,
) -> Result<()> {
    report.set_versions(build);
    report.set_diagnosis(&diagnosis, None);
    write_patch(folder, &diagnosis)?;
    report.complete = true;
    for (name, text) in pages::pages(&report, &diagnosis, Reproduction::default(), Audience::Owner)?
    {
        OutputWriter(folder).write(&name, text)?;
    }
    write_report(folder, &report)
}

/// Writes the reproducer, the reports and the archive of a case that has been triaged.
pub fn write(
    tools: &Tools,
    folder: &Path,
    (fault, case): (Fault, &Case),
    diagnosis: Diagnosis,
    report: &mut Report,
    began: Instant,
    redactor: Option<&Redactor>,
) -> Result<()> {
    let (toolkit, card) = match fault {
        Fault::WrongAnswer(builds) | Fault::WholeProgram(builds, _) => {
            (Some(&builds.bad.toolkit), builds.bad.executor.card())
        }
        Fault::Hazard(hazard) => (Some(&hazard.validator.build.toolkit), None),
        Fault::Crash(crash) => (Some(&crash.toolkit), None),
        Fault::Unexplained { .. } => (None, None),
    };
    // The reproducer omits the user's comments, even if a test script needed them.
    let case = Case { is_verbatim: false, ..case.clone() };
    let check = ResultCheck {
        difference: diagnosis.difference.as_ref(),
        tolerance: diagnosis.allowed_error,
    };
    let reproducer = Reproducer::generate(tools, folder, fault, &case, check)?;
    let script = run_script::script(fault, &case, diagnosis.is_flaky)?;
    let kernel = case.source.tokens.iter().find(|token| token.text == "__global__");
    let start = Site { file: case.name.clone(), line: 1 };
    report.set_diagnosis(&diagnosis, Some(kernel.map_or(start, |token| token.site())));
    write_patch(folder, &diagnosis)?;
    report.flags.clone_from(&case.flags);
    report.set_versions(toolkit.map(|toolkit| (toolkit, &case.flags[..])));
    report.seconds = (began.elapsed().as_secs_f64() * 10.0).round() / 10.0;
    let reproduction = Reproduction {
        text: &reproducer.text,
        file_name: &reproducer.file_name,
        reduced_source: &reproducer.reduced_source,
        commands: &script.commands,
        card,
    };
    let private_pages = pages::pages(report, &diagnosis, reproduction, Audience::Owner)?;
    let public_pages = pages::pages(report, &diagnosis, reproduction, Audience::Public)?;

    let mut texts = vec![(reproducer.file_name, reproducer.text), ("run.sh".into(), script.text)];
    texts.extend(reproducer.driver_program.map(|text| ("repro.cpp".into(), text)));
    texts.extend(diagnosis.attachments);
    for listing in diagnosis.listings {
        let language = listing.language;
        texts.extend([
            (format!("code/good.{language}"), listing.good),
            (format!("code/bad.{language}"), listing.bad),
            (format!("code/{language}.diff"), listing.diff),
        ]);
    }
    texts.extend(
        diagnosis
            .logs
            .into_iter()
            .map(|(log, text)| (format!("logs/{}", log.file_name()), text + "\n")),
    );
    for (name, text) in texts.iter().chain(&private_pages) {
        OutputWriter(folder).write(name, text)?;
    }
    texts.extend(public_pages);
    texts.push(("report.json".into(), report.json()?));
    OutputWriter(folder)
        .write(ARCHIVE, archive::pack(texts, reduced_files(&case), toolkit, redactor)?)?;
    // `report.json` is written last, because it tells readers that the other files are complete.
    write_report(folder, report)
}

fn write_patch(folder: &Path, diagnosis: &Diagnosis) -> Result<()> {
    let patch = diagnosis.workaround.as_ref().and_then(|fix| fix.patch.as_ref());
    patch.map_or(Ok(()), |patch| OutputWriter(folder).write("workaround.patch", patch))
}
