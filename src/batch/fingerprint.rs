//! Identifies the inputs and toolkits that a case's result depends on, so that a finished case is
//! run again only if one of them has changed.

use super::manifest::{BatchCase, CaseInput, option_values};
use crate::pipeline::input::{self, Input};
use crate::pipeline::job;
use crate::shrink::case::launch_file;
use crate::support::cache::{self, Key};
use crate::toolchain::toolkit::{self, Toolkit, environment, include_graph};
use regex::Regex;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The names of a project's sources and build files.
static PROJECT_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let extensions = "cuh?|c|cc|cpp|cxx|h|hh|hpp|inl|inc|rs|py|sh|cmake|mk|bzl";
    let names =
        r"(GNUm|[Mm])akefile|CMakeLists\.txt|(Cargo|pyproject)\.toml|meson\.build|BUILD(\.bazel)?";
    Regex::new(&format!(r"\.({extensions})$|^({names})$")).unwrap()
});
/// A folder with one of these holds the output of a build, or our own.
const OUTPUT_MARKERS: [&str; 5] =
    ["CMakeCache.txt", "CACHEDIR.TAG", "build.ninja", job::STATE_FILE, super::MARKER_FILE];

/// The arguments within `--good` and `--bad`.
fn build_arguments(case: &BatchCase) -> Vec<String> {
    let builds =
        option_values(&case.options, "--good").chain(option_values(&case.options, "--bad"));
    builds.filter_map(shlex::split).flatten().collect()
}

/// Hashes the options, flags, source, headers, launch file and test script of a case. The hash is
/// the same on every machine that sees the files.
pub fn hash_input(case: &BatchCase) -> Key {
    match &case.input {
        CaseInput::File(file, flags) => hash_file(case, case.base.join(file), flags),
        CaseInput::Command(words) => {
            let mut sources = BTreeMap::new();
            hash_project(&case.base, &mut sources);
            cache::key(&(&case.options, words, Vec::from_iter(sources.into_values())))
        }
    }
}

/// What a command reads is not known before it runs, so every source below `folder` counts.
fn hash_project(folder: &Path, found: &mut BTreeMap<PathBuf, Option<Key>>) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let (path, is_hidden) =
            (entry.path(), entry.file_name().to_string_lossy().starts_with('.'));
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            if !is_hidden && !OUTPUT_MARKERS.iter().any(|marker| path.join(marker).exists()) {
                hash_project(&path, found);
            }
        } else if PROJECT_FILE.is_match(&entry.file_name().to_string_lossy()) {
            found.insert(path.clone(), cache::key_of_file(&path));
        }
    }
}

fn hash_file(case: &BatchCase, file: PathBuf, given_flags: &[String]) -> Key {
    let path =
        |option| option_values(&case.options, option).last().map(|path| case.base.join(path));
    let launch = path("--launch").unwrap_or_else(|| file.with_extension("launch.toml"));
    let script =
        option_values(&case.options, "--oracle").last().and_then(|it| it.strip_prefix("script:"));
    let options = input::Options {
        compile_commands: path("--compile-commands"),
        flags: toolkit::flags::normalised(given_flags, &case.base),
        ..Default::default()
    };
    let mut flags = Input::read(&file, &options).map_or(Vec::new(), |input| input.flags);
    // Any flag may name a further source, object or library.
    let mut files = Vec::from_iter(given_flags.iter().map(|word| case.base.join(word)));
    files.push(file);
    flags.extend(toolkit::flags::normalised(&build_arguments(case), &case.base));
    cache::key(&(
        (&case.options, given_flags, &flags),
        hash_sources(files, &flags).into_values().collect::<Vec<_>>(),
        launch_file::read(&launch).ok(),
        script.and_then(|script| cache::key_of_file(&case.base.join(script))),
    ))
}

/// Hashes `files`, and every header of the user's that they may include.
fn hash_sources(mut files: Vec<PathBuf>, flags: &[String]) -> BTreeMap<PathBuf, Key> {
    let named = toolkit::flags::parse(flags).into_iter();
    let named = named.filter(|flag| matches!(&flag.name[..], "-include" | "-optf"));
    files.extend(named.filter_map(|flag| flag.value).map(PathBuf::from));
    let mut found = BTreeMap::new();
    include_graph::walk(&files, &[], &environment::user_folders(flags), |path, bytes| {
        let is_text = !bytes.contains(&0);
        let key = if is_text {
            cache::key(&crate::support::files::decoded(bytes))
        } else {
            blake3::hash(bytes)
        };
        found.insert(path.canonicalize().unwrap_or_default(), key);
    });
    found
}

/// Caches toolkit lookups, because each one starts processes.
#[derive(Default)]
pub struct ToolkitCache(HashMap<Option<String>, Option<Toolkit>>);

impl ToolkitCache {
    /// The toolkit versions that a case would be built with on this machine.
    pub fn versions(&mut self, case: &BatchCase) -> Vec<Option<String>> {
        let builds = build_arguments(case);
        let own = option_values(&case.options, "--toolkit").last();
        let version = |wanted: Option<&str>| {
            let folder = wanted.map(|it| case.base.join(it)).filter(|folder| folder.is_dir());
            let wanted = folder.map(|it| it.display().to_string()).or(wanted.map(Into::into));
            let found =
                self.0.entry(wanted).or_insert_with_key(|it| toolkit::find(it.as_deref()).ok());
            found.as_ref().map(|toolkit| toolkit.version.clone())
        };
        std::iter::once(own)
            .chain(option_values(&builds, "--toolkit").map(Some))
            .map(version)
            .collect()
    }
}
