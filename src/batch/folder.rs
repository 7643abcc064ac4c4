//! A batch's output folder: its layout, its locks and the records of its cases.

use super::MARKER_FILE;
use super::manifest::BatchCase;
use super::record::CaseRecord;
use crate::support::files;
use crate::support::lock::{self, Lock};
use crate::support::output::remark;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// The version of the folder's layout and of the records.
const FORMAT: u64 = 1;

/// A part of a batch: every `count`th case, starting at case `number` (counted from 1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shard = text.split_once('/').and_then(|(number, count)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        });
        let shard = shard.filter(|shard| (1..=shard.count).contains(&shard.number));
        shard.ok_or("expected I/N with I from 1 to N, such as 3/8".into())
    }
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    pub fn select(self, cases: &[BatchCase]) -> impl Iterator<Item = &BatchCase> {
        cases.iter().skip(self.number - 1).step_by(self.count)
    }
}

pub struct BatchFolder {
    pub path: PathBuf,
}

impl BatchFolder {
    /// Refuses a folder that holds anything but a batch's results.
    pub fn open(path: &Path, cases: &[BatchCase]) -> Result<Self> {
        let advice = "name another folder with -o";
        std::fs::create_dir_all(path)
            .with_context(|| format!("cannot make {}; {advice}", path.display()))?;
        let (canonical, shown) = (path.canonicalize()?, path.display());
        let is_empty = canonical.read_dir()?.flatten().all(|file| files::is_half_written(&file));
        // The marker is checked after the listing, because another shard may be writing it now.
        if is_empty && !canonical.join(MARKER_FILE).exists() {
            files::write(
                &canonical.join(MARKER_FILE),
                serde_json::json!({ "format": FORMAT }).to_string(),
            )?;
        }
        let marker = std::fs::read(canonical.join(MARKER_FILE)).ok();
        let marker = marker
            .with_context(|| format!("{shown} holds files that are not a batch's; {advice}"))?;
        let marker: serde_json::Value = serde_json::from_slice(&marker).unwrap_or_default();
        ensure!(
            marker["format"].as_u64() <= Some(FORMAT),
            "a newer reduce wrote {shown}; {advice}"
        );
        let lies_within = |case: &BatchCase| {
            case.file()
                .and_then(|file| file.canonicalize().ok())
                .is_some_and(|file| file.starts_with(&canonical))
        };
        ensure!(
            !cases.iter().any(lies_within),
            "an input lies in the output folder {shown}, where it could be written over; {advice}"
        );
        Ok(Self { path: canonical })
    }

    /// Locks one shard. Shards with the same `count` may use the folder at once. Others may not,
    /// because their cases would overlap.
    pub fn lock(&self, Shard { number, count }: Shard) -> Result<Lock> {
        let split = format!("-of-{count}");
        let lock = Lock::take_at(self.path.join(format!("{}-{number}{split}", lock::NAME)))?;
        for file in self.path.read_dir()?.flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            let rest = name.strip_prefix(lock::NAME).filter(|rest| !rest.contains('.'));
            if rest.is_some_and(|rest| !rest.ends_with(&split)) {
                lock::require_free(&file.path())?;
            }
        }
        if count == 1 {
            files::remove_half_written(&self.path.join("records"));
        }
        Ok(lock)
    }

    /// The output folder of the case's `reduce` process.
    pub fn results(&self, case: &BatchCase) -> PathBuf {
        self.path.join("cases").join(&case.name)
    }

    pub fn log(&self, case: &BatchCase) -> PathBuf {
        self.path.join("logs").join(format!("{}.log", case.name))
    }

    fn record_file(&self, case: &BatchCase) -> PathBuf {
        self.path.join("records").join(format!("{}.json", case.name))
    }

    /// Returns `None` if the record is missing or damaged.
    pub fn record(&self, case: &BatchCase) -> Option<CaseRecord> {
        serde_json::from_slice(&std::fs::read(self.record_file(case)).ok()?).ok()
    }

    pub fn save(&self, case: &BatchCase, record: &CaseRecord) -> Result<()> {
        files::write(&self.record_file(case), serde_json::to_vec(record)?)
    }

    /// Moves the results of a case that has changed into a subfolder.
    pub fn archive_results(&self, case: &BatchCase) -> Result<()> {
        if let Some(archive) = crate::pipeline::job::set_aside(&self.results(case))? {
            // The log moves with the results. If there were none, it stays and is appended to.
            let _ = std::fs::rename(self.log(case), archive.join("run.log"));
            remark!(
                "note: {} has changed, and its earlier result is now in {}",
                case.name,
                archive.display()
            );
        }
        Ok(())
    }
}
