//! Compiles the user's own files with a patch, without modifying them. The compiler reads a mirror of
//! the file system, in which the changed files are copies and all others are symbolic links.

use super::ChangedFile;
use crate::judge::experiment::Build;
use crate::shrink::case::Origins;
use crate::support::{cache, files, process};
use crate::toolchain::toolkit::flags::{self, Flag};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(600);

/// Whether the changed files compile for the host and the device. If the unchanged ones do not compile
/// for the host either, the device is enough.
pub fn compiles(
    tools: &Tools,
    build: &Build,
    origins: &Origins,
    files: &[ChangedFile],
) -> Result<bool> {
    let flags = flags::overridden(&origins.flags, &flags::macros(&build.flags));
    let compiles = |files: &[ChangedFile], phase: &str| {
        let changes = Vec::from_iter(files.iter().map(|it| (&it.path, &it.after)));
        let inputs = (&origins.sources, Vec::from_iter(origins.texts()), changes);
        let key = cache::key(&("patch", &build.toolkit, build.arch, &flags, phase, inputs));
        tools.cache.get_or(key, || {
            let mirror = Mirror::new(origins, files)?;
            let results = origins.sources.iter().map(|it| mirror.compile(build, it, &flags, phase));
            Ok(results.collect::<Result<Vec<_>>>()?.into_iter().all(|succeeded| succeeded))
        })
    };
    Ok(compiles(files, "-cuda")? || (!compiles(&[], "-cuda")? && compiles(files, "-ptx")?))
}

struct Mirror(tempfile::TempDir);

impl Mirror {
    fn new(origins: &Origins, changed: &[ChangedFile]) -> Result<Self> {
        let mirror = Self(files::scratch()?);
        // The folder of each header is a real one, so that `..` stays within the mirror.
        let paths = origins.paths().flat_map(|path| [path.to_owned(), path.with_file_name(".")]);
        let paths: Vec<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
        let folders: BTreeSet<_> =
            paths.iter().flat_map(|path| path.ancestors()).filter(|it| it.is_dir()).collect();
        for folder in &folders {
            std::fs::create_dir_all(mirror.of(folder))?;
        }
        // Write these before any link exists, through which a write could reach the user's file.
        for file in changed {
            std::fs::write(mirror.of(&file.path), &file.after)?;
        }
        for entry in folders.iter().filter_map(|it| it.read_dir().ok()).flatten().flatten() {
            let (path, is_a_link) =
                (entry.path(), entry.file_type().is_ok_and(|it| it.is_symlink()));
            let link = mirror.of(&path);
            if link.symlink_metadata().is_err() {
                symlink(if is_a_link { mirror.of_resolved(&path) } else { path }, link)?;
            }
        }
        Ok(mirror)
    }

    fn of(&self, canonical: &Path) -> PathBuf {
        self.0.path().join(canonical.strip_prefix("/").unwrap_or(canonical))
    }

    fn of_resolved(&self, path: &Path) -> PathBuf {
        path.canonicalize().map_or(path.to_owned(), |real| self.of(&real))
    }

    fn compile(&self, build: &Build, source: &Path, flags: &[String], phase: &str) -> Result<bool> {
        let (folder, mut links) = (files::scratch()?, 0);
        // nvcc hands paths to a shell, so it gets links with plain names.
        let mut link_to = |path: &Path| {
            links += 1;
            symlink(self.of_resolved(path), folder.path().join(links.to_string()))?;
            anyhow::Ok(links.to_string())
        };
        symlink(self.of_resolved(source), folder.path().join("unit.cu"))?;
        let mut nvcc = build.toolkit.nvcc(folder.path());
        nvcc.arg(Flag::new("-I", &link_to(&source.with_file_name("."))?).word());
        for mut flag in flags::parse(flags) {
            match (&flag.name[..], &mut flag.value) {
                ("-I" | "-isystem", Some(path)) => *path = link_to(Path::new(path))?,
                ("-include", Some(path)) if Path::new(path).is_absolute() => {
                    let header = Path::new(path);
                    let name = header.file_name().unwrap_or_default().to_string_lossy();
                    *path = format!("{}/{name}", link_to(&header.with_file_name("."))?);
                }
                ("-dc", _) => flag = Flag::new("-rdc", "true"),
                _ => {}
            }
            nvcc.arg(flag.word());
        }
        // Skip code generation, which can take minutes. The changed case has already been through it.
        nvcc.args((build.toolkit.release() >= (12, 8)).then_some("-fdevice-syntax-only"));
        nvcc.arg(build.arch.flag()).args([phase, "unit.cu"]);
        Ok(process::run(&mut nvcc, TIMEOUT)?.succeeded())
    }
}
