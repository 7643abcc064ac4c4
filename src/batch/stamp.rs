//! Hashes of all that a case's result rests on, so that a finished case need not be run again to
//! see whether anything has changed.

use super::Entry;
use crate::pipeline::input::{self, Input};
use crate::shrink::case::launch_file;
use crate::support::cache::{self, Key};
use crate::toolchain::toolkit::{self, Toolkit, environment, include_graph};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

/// Each value that `words` give an option.
pub fn values<'a>(words: &'a [String], option: &'a str) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(at, word)| match word.strip_prefix(option)? {
        "" => words.get(at + 1).map(String::as_str),
        glued => glued.strip_prefix('='),
    })
}

/// The words of `--good` and `--bad`.
fn of_builds(entry: &Entry) -> Vec<String> {
    let builds = values(&entry.options, "--good").chain(values(&entry.options, "--bad"));
    builds.filter_map(shlex::split).flatten().collect()
}

/// The options, the flags, the source, its headers, its launch and its script. Every machine that
/// sees the files gets the same hash.
pub fn of_input(entry: &Entry) -> Key {
    let path = |option| values(&entry.options, option).last().map(|path| entry.base.join(path));
    let file = entry.base.join(&entry.file);
    let launch = path("--launch").unwrap_or_else(|| file.with_extension("launch.toml"));
    let script =
        values(&entry.options, "--oracle").last().and_then(|it| it.strip_prefix("script:"));
    let options = input::Options {
        file: file.clone(),
        compile_commands: path("--compile-commands"),
        flags: toolkit::flags::normalised(&entry.flags, &entry.base),
        ..Default::default()
    };
    let mut flags = Input::read(&options).map_or(Vec::new(), |input| input.flags);
    // Further sources, objects and libraries.
    let mut files = Vec::from_iter(entry.flags.iter().map(|word| entry.base.join(word)));
    files.push(file);
    flags.extend(toolkit::flags::normalised(&of_builds(entry), &entry.base));
    cache::key(&(
        (&entry.options, &entry.flags, &flags),
        sources(files, &flags).into_values().collect::<Vec<_>>(),
        launch_file::read(&launch).ok(),
        script.and_then(|script| cache::key_of_file(&entry.base.join(script))),
    ))
}

/// `files`, and every header of the user's that they may include.
fn sources(mut files: Vec<PathBuf>, flags: &[String]) -> BTreeMap<PathBuf, Key> {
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

/// Finding a toolkit starts processes, so each is looked for once.
#[derive(Default)]
pub struct Toolkits(HashMap<Option<String>, Option<Toolkit>>);

impl Toolkits {
    /// The releases that a case would be built with on this machine.
    pub fn of(&mut self, entry: &Entry) -> Vec<Option<String>> {
        let builds = of_builds(entry);
        let own = values(&entry.options, "--toolkit").last();
        let version = |wanted: Option<&str>| {
            let folder = wanted.map(|it| entry.base.join(it)).filter(|folder| folder.is_dir());
            let wanted = folder.map(|it| it.display().to_string()).or(wanted.map(Into::into));
            let found =
                self.0.entry(wanted).or_insert_with_key(|it| toolkit::find(it.as_deref()).ok());
            found.as_ref().map(|toolkit| toolkit.version.clone())
        };
        std::iter::once(own).chain(values(&builds, "--toolkit").map(Some)).map(version).collect()
    }
}
