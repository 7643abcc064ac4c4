//! Finds the user's private words and paths, and replaces them for `--anonymize`.
//!
//! A word is public if it occurs in the toolkit's or the system's headers, or in this program's own
//! strings (keywords, instructions, flags and messages). Any other word is treated as private.

use super::file_names;
use crate::shrink::case::Case;
use crate::shrink::source::Class;
use crate::support::process;
use crate::support::sync;
use crate::toolchain::toolkit::{Toolkit, environment, flags, included};
use anyhow::{Context, Result};
use indexmap::IndexSet;
use object::{Object, ObjectSection};
use regex::{Captures, Regex};
use rustc_hash::FxHashSet;
use std::path::Path;
use std::sync::{LazyLock, Mutex};

/// Names with these prefixes are public: they are built into compilers, and may be in no header.
const BUILT_IN_PREFIXES: [&str; 5] = ["__builtin_", "__nv", "__is_", "__has_", "__CUDA"];

/// Matches a word in group 2. Group 1 is a flag such as `-D` or an escape such as `\n` directly
/// before it. Numbers match too, so that their suffixes are not taken for words.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(-[DUILl]|\\[nrt])?([\p{Alphabetic}_$][\w$]*)|[0-9]\w*").unwrap()
});

pub struct Redactor {
    library_words: FxHashSet<Box<[u8]>>,
    own_strings: Vec<u8>,
    /// The identifiers of the input, and the words of its flags and paths.
    user_words: FxHashSet<String>,
    /// Paths and file names, which are private even where each of their words is public.
    path_patterns: Vec<(Regex, String)>,
    /// The stems of the words that have an alias. A stem's index is the number in its alias.
    aliased: Mutex<IndexSet<String>>,
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.captures_iter(text).filter_map(|found| Some(found.get(2)?.as_str()))
}

pub fn replace_words(text: &str, new_name: impl Fn(&str) -> Option<String>) -> String {
    let replace = |found: &Captures| match found.get(2).and_then(|word| new_name(word.as_str())) {
        Some(name) => found.get(1).map_or("", |prefix| prefix.as_str()).to_owned() + &name,
        None => found[0].to_owned(),
    };
    WORD.replace_all(text, replace).into_owned()
}

/// Strips trailing digits. Aliases keep them, because PTX declares `%r<9>` and then uses `%r3`.
fn stem(word: &str) -> &str {
    word.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// The read-only data of this executable.
fn own_strings() -> Result<Vec<u8>> {
    let binary = std::fs::read("/proc/self/exe")?;
    let elf = object::File::parse(&binary[..]).ok();
    let strings = elf.and_then(|elf| elf.section_by_name(".rodata")?.data().ok().map(Vec::from));
    strings.context("cannot read this program's own binary")
}

impl Redactor {
    /// `more_flags` are the flags of the good and the bad build, in addition to the input's.
    pub fn new(original: &Case, more_flags: &[String], toolkit: Option<&Toolkit>) -> Result<Self> {
        let mut library_words = FxHashSet::default();
        if let Some(source) = original.as_cpp() {
            let includes = source.includes();
            let names = Vec::from_iter(includes.iter().filter_map(|line| included(line)));
            // An absolute or relative include could name a private header, outside the libraries.
            let names = Vec::from_iter(names.into_iter().filter(|it| !it.starts_with(['/', '.'])));
            environment::library_headers(&names, &original.flags, toolkit, |path, text| {
                let header_name = path.to_string_lossy();
                let header_name =
                    header_name.rsplit_once("/include/").unwrap_or_default().1.as_bytes();
                let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
                for word in text.split(is_separator).chain(header_name.split(is_separator)) {
                    if !library_words.contains(word) {
                        library_words.insert(word.into());
                    }
                }
            })?;
        }

        let all_flags = [&original.flags, more_flags].concat();
        let arguments =
            Vec::from_iter(std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()));
        let mut texts =
            [&all_flags[..], &arguments, &original.files(), &original.setup.symbols()].concat();
        texts.extend(original.setup.buffers.keys().cloned());
        texts.extend(std::env::current_dir().map(|path| path.to_string_lossy().into_owned()));
        let variables = ["HOME", "USER", "TMPDIR", "PATH", "LD_LIBRARY_PATH"]
            .into_iter()
            .chain(process::SEARCH_PATHS);
        texts.extend(variables.flat_map(std::env::var));
        texts.push(rustix::system::uname().nodename().to_string_lossy().into_owned());
        let names = original.source.tokens.iter().filter(|token| token.class == Class::Name);
        let names = FxHashSet::from_iter(names.map(|token| &token.text));
        let user_words =
            texts.iter().chain(names).flat_map(|text| words(text)).map(String::from).collect();

        let paths = flags::parse(&all_flags).into_iter().filter_map(|flag| flag.value);
        let mut paths =
            Vec::from_iter(paths.filter(|value| value.starts_with('/') && value.len() > 1));
        paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        let mut path_patterns = Vec::new();
        for path in paths {
            for spelling in [minijinja::HtmlEscape(&path).to_string(), path] {
                path_patterns.push((Regex::new(&regex::escape(&spelling))?, "PATH".into()));
            }
        }
        // The input's file name is replaced too, unless an output file has the same name.
        if !file_names::names().any(|name| name == original.name) {
            let extension = Path::new(&original.name).extension().unwrap_or("cu".as_ref());
            let pattern =
                format!(r"\b{{start-half}}{}\b{{end-half}}", regex::escape(&original.name));
            path_patterns.push((Regex::new(&pattern)?, format!("kernel.{}", extension.display())));
        }
        Ok(Self {
            library_words,
            own_strings: own_strings()?,
            user_words,
            path_patterns,
            aliased: Mutex::default(),
        })
    }

    pub fn is_private(&self, word: &str) -> bool {
        let is_public = |word: &str| {
            self.library_words.contains(word.as_bytes())
                || memchr::memmem::find(&self.own_strings, word.as_bytes()).is_some()
        };
        !BUILT_IN_PREFIXES.iter().any(|start| word.starts_with(start))
            && !is_public(word)
            && !is_public(stem(word))
    }

    /// Whether `word` is private and comes from the input's identifiers, flags or paths.
    pub fn is_the_users(&self, word: &str) -> bool {
        self.user_words.contains(word) && self.is_private(word)
    }

    /// Replaces each word that `is_chosen` accepts by an alias, which is the same in every text.
    pub fn replace(&self, text: &str, is_chosen: impl Fn(&str) -> bool) -> String {
        replace_words(text, |word| is_chosen(word).then(|| self.alias(word)))
    }

    fn alias(&self, word: &str) -> String {
        let mut aliased = sync::lock(&self.aliased);
        let number = aliased.insert_full(stem(word).to_owned()).0;
        format!("id{number}_{}", &word[stem(word).len()..])
    }

    pub fn without_paths(&self, text: &str) -> String {
        let replace = |text: String, (pattern, replacement): &(Regex, String)| {
            pattern.replace_all(&text, regex::NoExpand(replacement)).into_owned()
        };
        self.path_patterns.iter().fold(text.to_owned(), replace)
    }
}
