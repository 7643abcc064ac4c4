//! Reads the cases of a batch from a folder or a TOML manifest.

use super::MARKER_FILE;
use crate::pipeline::job;
use crate::shrink::case::CompilerProgram;
use crate::shrink::{language, source};
use crate::support::files;
use crate::support::output::printable_command;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The newest version of the manifest that can be read.
const FORMAT: u32 = 1;
/// Leaves space for suffixes within the 255 bytes of a file name.
const MAX_NAME_LEN: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    format: Option<u32>,
    #[serde(default)]
    defaults: CaseSettings,
    #[serde(default)]
    case: Vec<CaseSettings>,
}

/// The settings from the command line, from `[defaults]` or from one `[[case]]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaseSettings {
    pub file: Option<PathBuf>,
    /// In place of `file`.
    pub command: Option<Vec<String>>,
    pub name: Option<String>,
    pub oracle: Option<String>,
    pub toolkit: Option<String>,
    /// Flags for nvcc.
    pub flags: Vec<String>,
    /// Options for `reduce`.
    pub options: Vec<String>,
    #[serde(deserialize_with = "duration")]
    pub time_limit: Option<Duration>,
}

/// One case of a batch, with all its settings resolved.
pub struct BatchCase {
    /// Unique within the batch, and safe to use in a file name or a link.
    pub name: String,
    pub input: CaseInput,
    pub options: Vec<String>,
    /// The limit on the total time of all attempts.
    pub time_limit: Option<Duration>,
    /// The folder that the case's paths are relative to.
    pub base: PathBuf,
}

pub enum CaseInput {
    /// A source, and its flags for nvcc.
    File(PathBuf, Vec<String>),
    Command(Vec<String>),
}

impl std::fmt::Display for CaseInput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(file, _) => file.display().fmt(f),
            Self::Command(words) => f.write_str(&printable_command(words)),
        }
    }
}

impl BatchCase {
    /// The source's full path. `None` for a command.
    pub fn file(&self) -> Option<PathBuf> {
        match &self.input {
            CaseInput::File(file, _) => Some(self.base.join(file)),
            CaseInput::Command(_) => None,
        }
    }
}

/// Every value that `arguments` give to `option`, as `--option value` or as `--option=value`.
pub fn option_values<'a>(
    arguments: &'a [String],
    option: &'a str,
) -> impl Iterator<Item = &'a str> {
    arguments.iter().enumerate().filter_map(move |(at, word)| match word.strip_prefix(option)? {
        "" => arguments.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(from)?)
        .map(Some)
        .map_err(serde::de::Error::custom)
}

impl CaseSettings {
    /// Lists are concatenated. For other settings, `self` overrides `defaults`.
    fn with_defaults(self, defaults: &Self) -> Self {
        Self {
            oracle: self.oracle.or(defaults.oracle.clone()),
            toolkit: self.toolkit.or(defaults.toolkit.clone()),
            flags: [&defaults.flags[..], &self.flags].concat(),
            options: [&defaults.options[..], &self.options].concat(),
            time_limit: self.time_limit.or(defaults.time_limit),
            ..self
        }
    }

    /// Resolves relative paths against `here`, so that the settings work from any folder.
    fn with_absolute_paths(&self, here: &Path) -> Self {
        let absolute = |path: &str| here.join(path).display().to_string();
        let script = self.oracle.as_deref().and_then(|oracle| oracle.strip_prefix("script:"));
        let folder = self.toolkit.as_deref().filter(|toolkit| Path::new(toolkit).is_dir());
        Self {
            oracle: script.map(|path| format!("script:{}", absolute(path))).or(self.oracle.clone()),
            toolkit: folder.map(absolute).or(self.toolkit.clone()),
            flags: crate::toolchain::toolkit::flags::normalised(&self.flags, here),
            ..self.clone()
        }
    }
}

/// Reads the cases of a folder or a manifest. `command_line` holds the defaults for all of them.
pub fn read_cases(input: &Path, command_line: &CaseSettings) -> Result<Vec<BatchCase>> {
    let here = std::env::current_dir()?;
    let (cases, base) = if input.is_dir() {
        (cases_in_folder(input, command_line)?, here)
    } else {
        (
            cases_in_manifest(input, &command_line.with_absolute_paths(&here))?,
            here.join(input).with_file_name(""),
        )
    };
    ensure!(
        !cases.is_empty(),
        "there is no .cu file, .ptx file or [[case]] in {}",
        input.display()
    );
    let mut taken = HashSet::new();
    let resolve = |(index, case): (usize, CaseSettings)| {
        let (wanted, input) = match (case.file, case.command) {
            (Some(file), None) => {
                let name = file
                    .strip_prefix(input)
                    .unwrap_or(&file)
                    .with_extension("")
                    .display()
                    .to_string();
                (name, CaseInput::File(file, case.flags))
            }
            (None, Some(words)) if !words.is_empty() => {
                (words.join("-"), CaseInput::Command(words))
            }
            _ => bail!("case {} needs a `file` or a `command`, and not both", index + 1),
        };
        let oracle = case.oracle.with_context(|| {
            format!("{input} has no oracle; give --oracle, or `oracle` in a manifest")
        })?;
        let mut options = vec![format!("--oracle={oracle}")];
        options.extend(case.toolkit.map(|toolkit| format!("--toolkit={toolkit}")));
        options.extend(case.options);
        let (name, base) = (unique_name(&case.name.unwrap_or(wanted), &mut taken), base.clone());
        Ok(BatchCase { name, input, options, time_limit: case.time_limit, base })
    };
    cases.into_iter().enumerate().map(resolve).collect()
}

fn cases_in_manifest(path: &Path, command_line: &CaseSettings) -> Result<Vec<CaseSettings>> {
    let manifest: Manifest = toml::from_str(&files::read_text(path)?)
        .with_context(|| format!("{} is not a manifest of cases", path.display()))?;
    ensure!(manifest.format <= Some(FORMAT), "{} is for a newer reduce", path.display());
    let defaults = manifest.defaults.with_defaults(command_line);
    ensure!(
        defaults.file.is_none() && defaults.command.is_none() && defaults.name.is_none(),
        "`file`, `command` and `name` belong in a [[case]], not in [defaults]"
    );
    ensure!(
        manifest.case.iter().all(|case| case.command.is_none() || case.flags.is_empty()),
        "`flags` go with a `file`; a command has those of its own build"
    );
    Ok(manifest.case.into_iter().map(|case| case.with_defaults(&defaults)).collect())
}

/// A PTX file beside a CUDA source of the same name was most likely compiled from it.
fn is_compiler_output(path: &Path) -> bool {
    language::of(path).compiler() == CompilerProgram::Ptxas && path.with_extension("cu").exists()
}

/// Finds the sources at any depth, except in hidden files and in the output folders of `reduce`.
fn cases_in_folder(folder: &Path, command_line: &CaseSettings) -> Result<Vec<CaseSettings>> {
    let listed = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut listed = listed.with_context(|| format!("cannot read {}", folder.display()))?;
    listed.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    listed.sort_by_key(std::fs::DirEntry::file_name);
    let mut cases = Vec::new();
    for entry in listed {
        let path = entry.path();
        if !entry.file_type()?.is_dir() {
            if language::has_known_extension(&path) && !is_compiler_output(&path) {
                cases.push(CaseSettings { file: Some(path), ..command_line.clone() });
            }
        } else if ![job::STATE_FILE, MARKER_FILE].iter().any(|it| path.join(it).exists()) {
            cases.extend(cases_in_folder(&path, command_line)?);
        }
    }
    Ok(cases)
}

fn unique_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let safe = source::label(wanted).replace('/', "-");
    let safe = safe[safe.len().saturating_sub(MAX_NAME_LEN)..].trim_start_matches(['.', '-']);
    let safe = if safe.is_empty() { "case" } else { safe };
    let numbered = (2..).map(|number| format!("{safe}-{number}"));
    let mut names = std::iter::once(safe.to_owned()).chain(numbered);
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn names_are_distinct_and_stay_in_their_folder() {
        let mut taken = HashSet::new();
        let names =
            ["a/b", "a-b", "../../x", "..", "<é> $(x)"].map(|it| unique_name(it, &mut taken));
        assert_eq!(names, ["a-b", "a-b-2", "x", "case", "______x_"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_manifest_is_read_back_with_distinct_safe_names(
            written in prop::collection::vec(("\\PC{0,250}|[a./-]{0,3}", "\\PC{0,20}", 0..1u64 << 40), 1..6),
        ) {
            let tables = written.iter().map(|(name, flag, millis)| {
                let limit = humantime::format_duration(Duration::from_millis(*millis)).to_string();
                serde_json::json!({ "file": "k.cu", "name": name, "flags": [flag], "time_limit": limit })
            });
            let manifest = serde_json::json!({
                "defaults": { "oracle": "hazard", "flags": ["-G"] },
                "case": Vec::from_iter(tables),
            });
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, toml::to_string(&manifest).unwrap()).unwrap();
            let cases = read_cases(file.path(), &CaseSettings::default()).unwrap();
            let names: HashSet<_> = cases.iter().map(|case| &case.name).collect();
            prop_assert_eq!(names.len(), written.len());
            for (case, (_, flag, millis)) in cases.iter().zip(&written) {
                prop_assert!(matches!(&case.input, CaseInput::File(_, flags) if flags == &["-G", flag]));
                prop_assert_eq!(case.time_limit, Some(Duration::from_millis(*millis)));
                prop_assert!(!case.name.contains('/') && !case.name.starts_with(['.', '-']));
                prop_assert!((1..250).contains(&case.name.len()));
            }
        }
    }
}
