//! The cases of a batch, from a folder or a TOML manifest.

use crate::pipeline::job;
use crate::shrink::source;
use crate::support::files;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

const FORMAT: u32 = 1;
/// Leaves room for endings within the 255 bytes of a file's name.
const LONGEST_NAME: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    format: Option<u32>,
    #[serde(default)]
    defaults: Settings,
    #[serde(default)]
    case: Vec<Settings>,
}

/// What the command line, `[defaults]` or a `[[case]]` says.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub file: Option<PathBuf>,
    pub name: Option<String>,
    pub oracle: Option<String>,
    pub toolkit: Option<String>,
    /// For nvcc.
    pub flags: Vec<String>,
    /// For `reduce`.
    pub options: Vec<String>,
    #[serde(deserialize_with = "duration")]
    pub time_limit: Option<Duration>,
}

/// One case.
pub struct Entry {
    /// Its own within the batch, and fit for a file's name and a link.
    pub name: String,
    pub file: PathBuf,
    pub options: Vec<String>,
    pub flags: Vec<String>,
    /// Over all of its attempts.
    pub time_limit: Option<Duration>,
    /// What its relative paths start from.
    pub base: PathBuf,
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(from)?)
        .map(Some)
        .map_err(serde::de::Error::custom)
}

impl Settings {
    /// Lists add up; of the rest, `self` has the last word.
    fn over(self, general: &Self) -> Self {
        Self {
            oracle: self.oracle.or(general.oracle.clone()),
            toolkit: self.toolkit.or(general.toolkit.clone()),
            flags: [&general.flags[..], &self.flags].concat(),
            options: [&general.options[..], &self.options].concat(),
            time_limit: self.time_limit.or(general.time_limit),
            ..self
        }
    }

    /// The same, when read from any folder.
    fn anchored(&self, here: &Path) -> Self {
        let anchor = |path: &str| here.join(path).display().to_string();
        let script = self.oracle.as_deref().and_then(|oracle| oracle.strip_prefix("script:"));
        let folder = self.toolkit.as_deref().filter(|toolkit| Path::new(toolkit).is_dir());
        Self {
            oracle: script.map(|path| format!("script:{}", anchor(path))).or(self.oracle.clone()),
            toolkit: folder.map(anchor).or(self.toolkit.clone()),
            flags: crate::toolchain::toolkit::flags::normalised(&self.flags, here),
            ..self.clone()
        }
    }
}

/// `given` is what the command line says.
pub fn entries(input: &Path, given: &Settings) -> Result<Vec<Entry>> {
    let here = std::env::current_dir()?;
    let (cases, base) = if input.is_dir() {
        (in_folder(input, given)?, here)
    } else {
        (in_manifest(input, &given.anchored(&here))?, here.join(input).with_file_name(""))
    };
    ensure!(
        !cases.is_empty(),
        "there is no .cu file, .ptx file or [[case]] in {}",
        input.display()
    );
    let mut taken = HashSet::new();
    let entry = |(index, case): (usize, Settings)| {
        let file = case.file.with_context(|| format!("case {} has no `file`", index + 1))?;
        let oracle = case.oracle.with_context(|| {
            format!("{} has no oracle; give --oracle, or `oracle` in a manifest", file.display())
        })?;
        let mut options = vec![format!("--oracle={oracle}")];
        options.extend(case.toolkit.map(|toolkit| format!("--toolkit={toolkit}")));
        options.extend(case.options);
        let wanted = case.name.unwrap_or_else(|| {
            file.strip_prefix(input).unwrap_or(&file).with_extension("").display().to_string()
        });
        let (name, base) = (free_name(&wanted, &mut taken), base.clone());
        Ok(Entry { name, file, options, flags: case.flags, time_limit: case.time_limit, base })
    };
    cases.into_iter().enumerate().map(entry).collect()
}

fn in_manifest(path: &Path, given: &Settings) -> Result<Vec<Settings>> {
    let manifest: Manifest = toml::from_str(&files::read_text(path)?)
        .with_context(|| format!("{} is not a manifest of cases", path.display()))?;
    ensure!(manifest.format <= Some(FORMAT), "{} is for a newer reduce", path.display());
    let defaults = manifest.defaults.over(given);
    ensure!(
        defaults.file.is_none() && defaults.name.is_none(),
        "`file` and `name` belong in a [[case]], not in [defaults]"
    );
    Ok(manifest.case.into_iter().map(|case| case.over(&defaults)).collect())
}

/// PTX beside the CUDA source of its name was most likely made of that.
fn is_a_by_product(path: &Path) -> bool {
    !crate::shrink::language::of(path).has_front_end() && path.with_extension("cu").exists()
}

/// Every source at any depth, but for hidden ones and our own results.
fn in_folder(folder: &Path, given: &Settings) -> Result<Vec<Settings>> {
    let listed = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut listed = listed.with_context(|| format!("cannot read {}", folder.display()))?;
    listed.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    listed.sort_by_key(std::fs::DirEntry::file_name);
    let mut cases = Vec::new();
    for entry in listed {
        let path = entry.path();
        if !entry.file_type()?.is_dir() {
            let is_source = crate::shrink::language::is_claimed(&path) && !is_a_by_product(&path);
            cases.extend(is_source.then(|| Settings { file: Some(path), ..given.clone() }));
        } else if ![job::STATE_FILE, super::folder::MARK].iter().any(|it| path.join(it).exists()) {
            cases.extend(in_folder(&path, given)?);
        }
    }
    Ok(cases)
}

fn free_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let plain = source::label(wanted).replace('/', "-");
    let plain = plain[plain.len().saturating_sub(LONGEST_NAME)..].trim_start_matches(['.', '-']);
    let plain = if plain.is_empty() { "case" } else { plain };
    let numbered = (2..).map(|number| format!("{plain}-{number}"));
    let mut names = std::iter::once(plain.to_owned()).chain(numbered);
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_distinct_and_stay_in_their_folder() {
        let mut taken = HashSet::new();
        let names = ["a/b", "a-b", "../../x", "..", "<é> $(x)"].map(|it| free_name(it, &mut taken));
        assert_eq!(names, ["a-b", "a-b-2", "x", "case", "______x_"]);
    }
}
