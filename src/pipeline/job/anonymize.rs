//! `--anonymize`: the result with none of the user's names, and none of the flags that it can spare.

use crate::judge::diagnosis::{Cell, Diagnosis};
use crate::judge::oracle::Oracle;
use crate::report::redact::{self, Redactor};
use crate::shrink::case::CompilerProgram;
use crate::shrink::case::{Arg, Case, Edit};
use crate::shrink::search::Depth;
use crate::shrink::source::{Class, Lexeme, Token, ptx};
use crate::toolchain::answer::shows;
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::{Result, bail};
use regex::{Captures, Regex};
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock};

/// Their values are the user's own, whichever words they are made of.
const PRIVATE_FLAGS: [&str; 10] =
    ["-D", "-U", "-I", "-isystem", "-include", "-L", "-l", "-ccbin", "-Xcompiler", "-Xlinker"];

pub struct Anonymizer {
    pub redactor: Redactor,
    /// The flags that tell the oracle's builds apart. The case cannot change them.
    pub build_flags: Vec<String>,
}

impl Anonymizer {
    /// The most anonymous variant of `case` that still shows the fault.
    pub fn apply(&self, tools: &Tools, oracle: &dyn Oracle, case: &Case) -> Result<Case> {
        let shows = |case: &Case| anyhow::Ok(shows(oracle.test(tools, case, Depth::Full))?);
        let case = self.with_fewest_flags(case, shows)?;
        let case = match case.language.compiler() {
            CompilerProgram::Nvcc => case,
            CompilerProgram::Ptxas => self.bare_ptx(&case),
        };
        let (variants, mut tried) = (case.language.renamed(&case, true), Vec::new());
        // A test script may need the file's name, and a fault may need a string.
        for (keeps_name, keeps_strings) in
            [(false, false), (true, false), (false, true), (true, true)]
        {
            for variant in &variants {
                let mut variant = self.without_private_words(variant, keeps_strings);
                if keeps_name {
                    variant.name.clone_from(&case.name);
                }
                if !tried.contains(&variant.key()) && shows(&variant)? {
                    return Ok(variant);
                }
                tried.push(variant.key());
            }
        }
        bail!(
            "the fault does not show once the names are changed, so no bundle was written; run again without --anonymize"
        )
    }

    /// A search that is cut short leaves flags that nothing needs.
    fn with_fewest_flags(
        &self,
        case: &Case,
        shows: impl Fn(&Case) -> Result<bool>,
    ) -> Result<Case> {
        let is_private = |word: &&String| {
            let parsed = flags::parse(std::slice::from_ref(word));
            parsed.iter().any(|flag| PRIVATE_FLAGS.contains(&&flag.name[..]))
                || redact::words(word).any(|word| self.redactor.is_private(word))
        };
        let drops =
            Vec::from_iter(case.flags.iter().filter(is_private).cloned().map(Edit::DropFlag));
        let mut best = case.edited(&drops);
        if drops.is_empty() || shows(&best)? {
            return Ok(best);
        }
        best = case.clone();
        for edit in &drops {
            let smaller = best.edited([edit]);
            if shows(&smaller)? {
                best = smaller;
            }
        }
        Ok(best)
    }

    /// The PTX without its debug data, and without the names in the strings of `assert` and `printf`.
    fn bare_ptx(&self, case: &Case) -> Case {
        let tokens = &case.source.tokens;
        let cuts = ptx::debug_spans(tokens).into_iter().map(|span| Edit::Splice(span, Vec::new()));
        let mut edits = Vec::from_iter(cuts);
        let is_a_string =
            |token: &Token| token.text.starts_with("$str") || token.text.starts_with("__unnamed_");
        for start in (0..tokens.len()).filter(|&at| is_a_string(&tokens[at])) {
            let statement = (start..tokens.len()).take_while(|&at| tokens[at].text != ";");
            let values = statement.skip_while(|&at| tokens[at].text != "=");
            let bytes = Vec::from_iter(
                values.filter_map(|at| Some((at, tokens[at].text.parse::<u8>().ok()?))),
            );
            let is_a_letter =
                |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
            for word in bytes.split(|(_, byte)| !is_a_letter(*byte)) {
                let text = Vec::from_iter(word.iter().map(|(_, byte)| *byte));
                if self.redactor.is_private(&String::from_utf8_lossy(&text)) {
                    let mask = |at: usize| ptx::words_at(&b'x'.to_string(), &tokens[at]);
                    edits.extend(word.iter().map(|&(at, _)| Edit::Splice(at..at + 1, mask(at))));
                }
            }
        }
        case.edited(&edits)
    }

    /// Renames what the language's own pass cannot know: macros, labels, undeclared names, strings.
    fn without_private_words(&self, case: &Case, keeps_strings: bool) -> Case {
        let redactor = &self.redactor;
        // These are replaced in the archive only, where the flags are text too.
        let in_flags = Vec::from_iter(
            case.flags.iter().chain(&self.build_flags).flat_map(|it| redact::words(it)),
        );
        let rename = |text: &str| {
            redactor.replace(text, |word| !in_flags.contains(&word) && redactor.is_private(word))
        };
        let mut case = case.clone();
        let has_strings = case.as_cpp().is_some();
        let mut known = FxHashMap::default();
        for token in &mut case.source.tokens {
            let text = match token.class {
                Class::Name => {
                    known.entry(token.text.clone()).or_insert_with(|| rename(&token.text)).clone()
                }
                Class::Text if keeps_strings => {
                    redactor.replace(&token.text, |word| redactor.is_the_users(word))
                }
                Class::Text if has_strings => rename(&token.text),
                _ => continue,
            };
            *token = Arc::new(Lexeme { text, ..Lexeme::clone(token) });
        }
        for (name, mut buffer) in std::mem::take(&mut case.setup.buffers) {
            buffer.links.iter_mut().for_each(|(_, to)| to.buffer = rename(&to.buffer));
            case.setup.buffers.insert(rename(&name), buffer);
        }
        for launch in &mut case.setup.launches {
            launch.kernel = rename(&launch.kernel);
            for leaf in launch.args.iter_mut().flat_map(Arg::leaves_mut) {
                if let Arg::Pointer(to) | Arg::TensorMap(to, _) = leaf {
                    to.buffer = rename(&to.buffer);
                }
            }
        }
        // A test script's case may have kept the user's comments.
        Case { is_verbatim: false, ..case }
    }
}

/// Puts the anonymous names into the diagnosis. Fixes are tried on the `named` case, which knows the
/// user's lines, so their descriptions have the user's names.
pub fn rename_in(diagnosis: &mut Diagnosis, named: &Case, anonymous: &Case) {
    /// An element of a buffer, or a quoted pragma or attribute.
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?<buffer>[\w:]+)\[|`[^`\s]*[(#][^`]*`").unwrap());
    let sources = named.as_cpp().zip(anonymous.as_cpp());
    let sources = sources.filter(|(old, new)| old.tokens.len() == new.tokens.len());
    let pairs = sources.into_iter().flat_map(|(old, new)| old.tokens.iter().zip(&new.tokens));
    let names = FxHashMap::from_iter(pairs.map(|(old, new)| (&old.text[..], &new.text[..])));
    let [old, new] = [named, anonymous].map(|case| {
        case.setup.buffers.iter().filter(|(_, it)| !it.is_variable).map(|(name, _)| &name[..])
    });
    let buffers = FxHashMap::from_iter(old.zip(new));
    let rename = |text: &mut String| {
        let renamed = CODE.replace_all(text, |code: &Captures| {
            match code.name("buffer").and_then(|name| buffers.get(name.as_str())) {
                Some(buffer) => format!("{buffer}["),
                None => {
                    redact::replace_words(&code[0], |word| names.get(word).map(|&it| it.into()))
                }
            }
        });
        *text = renamed.into_owned();
    };
    for row in diagnosis.tables.iter_mut().flat_map(|table| &mut table.rows) {
        rename(&mut row.what);
        if let Cell::Wrong(detail) | Cell::NotRun(detail) = &mut row.cell {
            rename(detail);
        }
    }
    let action = diagnosis.workaround.as_mut().map(|fix| &mut fix.action);
    diagnosis
        .triggers
        .iter_mut()
        .chain(action)
        .chain([&mut diagnosis.title, &mut diagnosis.reason])
        .for_each(rename);
}
