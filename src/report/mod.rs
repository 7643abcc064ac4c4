//! The output folder's files, and the archive that is safe to share.

mod arguments;
mod descriptors;
mod driver_program;
mod json;
mod markup;
mod pages;
pub mod redact;
mod repro;
mod run_script;
mod tables;

pub use json::{PassReport, Report};
pub use markup::render;

use crate::findings::Site;
use crate::judge::diagnosis::Diagnosis;
use crate::judge::experiment::{Build, Comparison, Difference, Fault, Hazard, Validator};
use crate::shrink::case::{Case, launch_text};
use crate::support::cancel;
use crate::support::files::Owned;
use crate::toolchain::toolkit::{Compiled, Toolkit};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use pages::{Exhibits, Reader};
use redact::Redactor;
use repro::Style;
use std::path::Path;
use std::time::Instant;

/// The files of a bundle for PTX, each with its name in the bundle of the CUDA source that it came from.
pub const SECOND_STAGE: [(&str, &str); 3] =
    [("repro.ptx", "repro.ptx"), ("repro.cpp", "repro.cpp"), ("run.sh", "run-ptx.sh")];
pub const ARCHIVE: &str = "bundle.tar.gz";
const FILES: [&str; 10] = [
    "repro.ptx",
    "repro.cpp",
    "run-ptx.sh",
    "report.json",
    "repro.cu",
    "run.sh",
    "REPORT.md",
    "report.html",
    "workaround.patch",
    ARCHIVE,
];
const FOLDERS: [&str; 3] = ["reduced", "code", "logs"];

/// The names of all that a run may write.
pub fn names() -> impl Iterator<Item = &'static str> {
    FILES.into_iter().chain(FOLDERS)
}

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

/// The source and its launch file change together, or not at all.
pub fn write_reduced(folder: &Path, case: &Case) -> Result<()> {
    Owned(folder).write_folder("reduced", &reduced_files(case))
}

pub fn write_report(folder: &Path, report: &Report) -> Result<()> {
    Owned(folder).write("report.json", report.json()?)
}

pub fn write_source_fault(
    folder: &Path,
    mut report: Report,
    diagnosis: Diagnosis,
    build: Option<(&Toolkit, &[String])>,
) -> Result<()> {
    report.note_versions(build);
    report.take_in(&diagnosis, None);
    write_patch(folder, &diagnosis)?;
    report.complete = true;
    for (name, text) in pages::pages(&report, &diagnosis, Exhibits::default(), Reader::Owner)? {
        Owned(folder).write(&name, text)?;
    }
    write_report(folder, &report)
}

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
    // With no comment of the user's, whatever the oracle made of them.
    let case = Case { is_verbatim: false, ..case.clone() };
    let is_cuda = case.language.has_front_end();
    let gets_a_main = is_cuda && !case.setup.launches.is_empty();
    let repro = match fault {
        _ if !gets_a_main => case.text(),
        Fault::WrongAnswer(Comparison { bad: build, .. })
        | Fault::Hazard(Hazard { validator: Validator { build, .. }, .. }) => {
            plainest(tools, build, &case, (diagnosis.difference.as_ref(), diagnosis.slack))?
        }
        _ => repro::source(&case, (None, 0.0), Style::General),
    };
    if let Fault::WrongAnswer(comparison) = fault
        && is_cuda
    {
        confirm(tools, comparison, &case, &repro)
            .inspect_err(|_| drop(Owned(folder).write("repro.cu", &repro)))?;
    }
    let script = run_script::script(fault, &case, diagnosis.is_flaky)?;
    let kernel = case.source.tokens.iter().find(|token| token.text == "__global__");
    let start = Site { file: case.name.clone(), line: 1 };
    report.take_in(&diagnosis, Some(kernel.map_or(start, |token| token.site())));
    write_patch(folder, &diagnosis)?;
    report.flags.clone_from(&case.flags);
    report.note_versions(toolkit.map(|toolkit| (toolkit, &case.flags[..])));
    report.seconds = (began.elapsed().as_secs_f64() * 10.0).round() / 10.0;
    let source = if gets_a_main { case.source.tidy() } else { case.text() };
    let exhibits = Exhibits {
        repro: &repro,
        repro_name: repro_name(&case),
        source: &source,
        commands: &script.commands,
        card,
    };
    let for_the_owner = pages::pages(report, &diagnosis, exhibits, Reader::Owner)?;
    let for_anyone = pages::pages(report, &diagnosis, exhibits, Reader::Anyone)?;

    let mut texts = vec![(repro_name(&case).to_owned(), repro), ("run.sh".into(), script.text)];
    if !is_cuda && !case.setup.launches.is_empty() {
        let program =
            driver_program::source(&case, diagnosis.difference.as_ref(), diagnosis.slack)?;
        texts.push(("repro.cpp".into(), program));
    }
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
    for (name, text) in texts.iter().chain(&for_the_owner) {
        Owned(folder).write(name, text)?;
    }
    texts.extend(for_anyone);
    texts.push(("report.json".into(), report.json()?));
    let shareable = |text: &str| match redactor {
        None => without_private_paths(text, toolkit),
        Some(redactor) => {
            let text = without_private_paths(&redactor.without_paths(text), toolkit);
            redactor.replace(&text, |word| redactor.is_the_users(word))
        }
    };
    let public = texts.into_iter().map(|(name, text)| (name, shareable(&text).into_bytes()));
    let reduced = reduced_files(&case).into_iter().map(|(name, bytes)| {
        let name = format!("reduced/{name}");
        match redactor.is_some() && !name.ends_with(".bin") {
            true => (shareable(&name), shareable(&String::from_utf8_lossy(&bytes)).into_bytes()),
            false => (name, bytes),
        }
    });
    Owned(folder).write(ARCHIVE, archive(public.chain(reduced))?)?;
    // Last, since it is what says that the rest is there.
    write_report(folder, report)
}

fn repro_name(case: &Case) -> &'static str {
    if case.language.has_front_end() { "repro.cu" } else { "repro.ptx" }
}

fn write_patch(folder: &Path, diagnosis: &Diagnosis) -> Result<()> {
    let patch = diagnosis.workaround.as_ref().and_then(|cure| cure.patch.as_ref());
    patch.map_or(Ok(()), |patch| Owned(folder).write("workaround.patch", patch))
}

fn mode(name: &str) -> u32 {
    if name.ends_with(".sh") { 0o755 } else { 0o644 }
}

fn link(tools: &Tools, bad: &Build, case: &Case, repro: &str) -> Result<Compiled<()>> {
    let flags = bad.all_flags(case);
    let question = crate::support::cache::key(&("link", &bad.toolkit, repro, bad.arch, &flags));
    tools.cache.get_or(question, || bad.toolkit.link(repro, bad.arch, &flags))
}

/// `repro.cu` with `<<<...>>>`, unless that does not build: `main` may not be able to name a type.
fn plainest(
    tools: &Tools,
    build: &Build,
    case: &Case,
    check: (Option<&Difference>, f64),
) -> Result<String> {
    let [plain, general] =
        [Style::Plain, Style::General].map(|style| repro::source(case, check, style));
    Ok(if plain == general || link(tools, build, case, &plain)?.is_ok() { plain } else { general })
}

/// Puts the slow builds of `write` in the cache, while triage is still at work.
pub fn build_ahead(tools: &Tools, fault: Fault, case: &Case) {
    if let Fault::WrongAnswer(comparison) = fault
        && case.language.has_front_end()
        && crate::support::process::has_spare_threads()
        && let Ok(seen) = comparison.sight(tools, case)
    {
        let repro = repro::source(case, (Some(&seen.difference), seen.slack(case)), Style::Plain);
        drop(confirm(tools, comparison, case, &repro));
    }
}

/// The real nvcc builds the whole of `repro.cu`, and the fault shows in its device code.
fn confirm(tools: &Tools, comparison: &Comparison, case: &Case, repro: &str) -> Result<()> {
    let (bad, whole) = (&comparison.bad, case.with_text(repro, "repro.cu"));
    let (linked, seen) =
        rayon::join(|| link(tools, bad, case, repro), || comparison.sight(tools, &whole));
    let trouble = linked?.err().or(seen.err().map(|why| why.to_string()));
    cancel::check()?;
    trouble.map_or(Ok(()), |why| {
        anyhow::bail!(
            "reduced/ shows the fault, but repro.cu, which adds a main to it, does not:\n{why}"
        )
    })
}

fn without_private_paths(text: &str, toolkit: Option<&Toolkit>) -> String {
    let folders = [
        (toolkit.map(|toolkit| toolkit.root.clone()), "CUDA_HOME"),
        (std::env::current_dir().ok(), "."),
        (std::env::home_dir(), "HOME"),
    ];
    let folders = folders.into_iter().filter_map(|(folder, name)| {
        Some((folder.filter(|folder| folder.parent().is_some())?, name))
    });
    folders.fold(text.to_owned(), |text, (folder, name)| {
        let folder = format!("{}/", folder.display());
        text.replace(&folder, &format!("{name}/"))
            .replace(&minijinja::HtmlEscape(&folder).to_string(), &format!("{name}/"))
    })
}

/// With no owner and no times in it.
fn archive(entries: impl Iterator<Item = (String, Vec<u8>)>) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, bytes) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(mode(&name));
        header.set_uid(0);
        header.set_gid(0);
        // Tools warn of a time of zero.
        header.set_mtime(1_000_000_000);
        archive.append_data(&mut header, name, &bytes[..])?;
    }
    Ok(archive.into_inner()?.finish()?)
}
